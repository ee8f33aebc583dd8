"""Which rows each rank gets at each step."""
