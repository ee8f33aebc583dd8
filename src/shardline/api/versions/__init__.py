"""A pipeline's versions: its log, its tags, and the data behind a model."""
