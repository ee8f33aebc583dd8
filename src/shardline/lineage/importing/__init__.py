"""Finding the project's modules and the installed libraries, and importing the former."""
