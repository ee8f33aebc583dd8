"""Where a store's files are: in a folder, or in a bucket behind a local cache."""
