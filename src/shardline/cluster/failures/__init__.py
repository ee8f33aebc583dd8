"""Calls that hang, crash or raise: how each is noticed and named, and what follows."""
