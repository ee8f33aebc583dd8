"""The project's code: how it is loaded, what it gets, and what it may return."""
