"""What a run shows in the Prefect UI, and the buttons there that it obeys."""
