"""Prefect's side of a run: its server, and what a run shows there."""
