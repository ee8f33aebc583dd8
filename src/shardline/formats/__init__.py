"""How rows are laid out in files: Arrow shards and TFRecord."""
