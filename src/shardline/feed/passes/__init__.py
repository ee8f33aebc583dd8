"""One pass over a feed: reading ahead, its position, and its timing."""
