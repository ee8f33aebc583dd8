"""What a node needs before it works: the library, the project, the store and declared files."""
