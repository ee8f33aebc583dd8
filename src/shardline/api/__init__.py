"""Pipelines and their store from Python, with no Prefect."""
