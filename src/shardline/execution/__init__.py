"""One shard's work, and its fan-out over a cluster."""
