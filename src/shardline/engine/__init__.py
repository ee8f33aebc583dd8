"""From a config to built stages: what is stale, why, and doing just that."""
