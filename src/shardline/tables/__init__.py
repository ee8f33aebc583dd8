"""Shards as Arrow tables."""
