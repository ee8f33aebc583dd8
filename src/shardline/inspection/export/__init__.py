"""A version as a folder of Parquet files with a card, for programs other than Shardline."""

from shardline.inspection.export.parquet import Export, export_parquet

__all__ = ["Export", "export_parquet"]
