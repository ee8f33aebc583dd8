"""The code and the values that a target can reach, each with its digest."""
