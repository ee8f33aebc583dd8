"""What every kind of stage is built from."""
