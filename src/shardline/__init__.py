"""Shardline: never stale, never redone, never starved."""
