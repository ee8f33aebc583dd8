"""Images, audio or any files as rows: the bytes as they are, the folder's name, and the path."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import pyarrow as pa

from shardline.config.source import Source
from shardline.errors import DataError
from shardline.sources.finding.groups import Group
from shardline.sources.opening import read_whole
from shardline.sources.readers import MEDIA
from shardline.sources.readers.typed import conformed, survey_of
from shardline.sources.typing.surveys import Survey

SCHEMAS = {
    "images": pa.schema({"image": pa.binary(), "label": pa.string(), "path": pa.string()}),
    "audio": pa.schema({"audio": pa.binary(), "label": pa.string(), "path": pa.string()}),
    "files": pa.schema({"path": pa.string(), "bytes": pa.binary()}),
}


def survey(root: Path, piece: Group, source: Source) -> Survey:
    return survey_of(piece.name, SCHEMAS[piece.format], source)


def read(root: Path, piece: Group, source: Source, schema: pa.Schema) -> Iterator[pa.Table]:
    """One table, since a group is small. A file that lies in no sub-folder has no label."""
    columns = {
        MEDIA[piece.format]: read_whole(root, piece.files),
        "label": [PurePosixPath(path).parent.name or None for path in piece.paths],
        "path": piece.paths,
    }
    try:
        table = pa.table(columns, schema=SCHEMAS[piece.format])
    except UnicodeEncodeError as error:
        raise DataError(
            f"{piece.name}: the name {error.object!a} is not UTF-8. Rename it."
        ) from None
    return conformed(piece.name, [table], schema)
