"""Running a bundle. Nothing here needs a store, a config, a project, Ray or Prefect."""

from shardline.api.serving.bundle import Bundle, load_bundle

__all__ = ["Bundle", "load_bundle"]
