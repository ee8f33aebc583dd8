"""The Prefect flows. `shardline run`, `preprocess` and `train` call them."""
