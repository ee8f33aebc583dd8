"""From a config's paths, globs and folders to files that are known by their content."""
