"""Where a store's files are: in a folder, or on S3 behind a local cache."""
