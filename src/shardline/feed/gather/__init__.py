"""From rows' places in memory to padded arrays."""
