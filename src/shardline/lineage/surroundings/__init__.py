"""What code can read besides its arguments: files, the working folder and the environment."""
