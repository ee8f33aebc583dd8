"""Finding a store's damage and its garbage."""
