"""What the text of a module says: its statements, and the names that each one refers to."""
