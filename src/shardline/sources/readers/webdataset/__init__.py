"""WebDataset: tar files in which neighbours with one name are a sample."""
