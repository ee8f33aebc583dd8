"""What each file's columns could be typed as, and the one type that they agree on."""
