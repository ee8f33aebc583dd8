"""Writing a bundle: which stages it serves, what they need, and a trial on rows from training."""

from shardline.api.bundling.writing import bundle

__all__ = ["bundle"]
