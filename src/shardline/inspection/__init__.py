"""Ways to look at a stage without changing the store."""
