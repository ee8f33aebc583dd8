"""Image files as rows: the bytes as they are, the name of the folder, and the path."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import pyarrow as pa

from shardline.config.source import Source
from shardline.errors import DataError
from shardline.sources.finding.image_folders import ImagePiece
from shardline.sources.opening import read_whole
from shardline.sources.readers.typed import conformed, survey_of
from shardline.sources.typing.surveys import Survey

SCHEMA = pa.schema({"image": pa.binary(), "label": pa.string(), "path": pa.string()})


def survey(root: Path, piece: ImagePiece, source: Source) -> Survey:
    return survey_of(piece.name, SCHEMA, source)


def read(root: Path, piece: ImagePiece, source: Source, schema: pa.Schema) -> Iterator[pa.Table]:
    """One table, since a piece is small. An image that lies in no sub-folder has no label."""
    images = read_whole(root, piece.files)
    labels = [PurePosixPath(path).parent.name or None for path in piece.paths]
    try:
        table = pa.table([images, labels, piece.paths], schema=SCHEMA)
    except UnicodeEncodeError as error:
        raise DataError(
            f"{piece.name}: the name {error.object!a} is not UTF-8. Rename it."
        ) from None
    return conformed(piece.name, [table], schema)
