"""What the stages that call a function of the project on batches of rows share."""
