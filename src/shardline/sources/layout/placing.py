"""Gives each of a split's files its place, and notes what the user should be warned of."""

import posixpath
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pyarrow as pa

from shardline.config.source import Source
from shardline.errors import DataError
from shardline.sources.finding.oversights import some_of
from shardline.sources.layout.metadata import KEY, NAMES, normalised, read_metadata
from shardline.sources.layout.partitions import names_in, partitions_of
from shardline.sources.pieces import Piece, Place, Row, SourceFile


def is_on(option: bool | None, medium: str | None) -> bool:
    """Only audio has these columns by default, so that other formats keep their stored results."""
    return medium == "audio" if option is None else option


@dataclass
class Layout:
    """The layout of one split. `unused` has an example folder for each column that is not taken."""

    medium: str | None = None
    unused: dict[str, str] = field(default_factory=dict)
    unread: list[str] = field(default_factory=list)
    metadata: Sequence[SourceFile] = ()
    rows_without_file: list[str] = field(default_factory=list)
    files_without_row: list[str] = field(default_factory=list)
    of_cells: list[str] = field(default_factory=list)

    def place(
        self, root: Path, files: Mapping[str, SourceFile], source: Source
    ) -> dict[str, SourceFile]:
        folders = self._folders(files.values(), source)
        rows = self._rows(root, files.values(), source) if self.metadata else {}

        def placed(file: SourceFile) -> SourceFile:
            own = folders.get(posixpath.dirname(file.path), ())
            place = Place(own, rows.get(file.path), source.file_column and file.path)
            return file if place == Place() else replace(file, place=place)

        if not (folders or rows or source.file_column):
            return dict(files)
        return {path: placed(file) for path, file in files.items()}

    def _folders(
        self, files: Collection[SourceFile], source: Source
    ) -> dict[str, tuple[tuple[str, str | None], ...]]:
        folders = dict.fromkeys(posixpath.dirname(file.path) for file in files if "=" in file.path)
        if not is_on(source.partitions, self.medium):
            for folder in folders if source.partitions is None else ():
                for name in filter(source.selects, names_in(folder)):
                    self.unused.setdefault(name, folder)
            return {}
        found = {folder: partitions_of(folder) for folder in folders}
        if self.medium:  # which files share a group must not decide what columns they have
            nulls = dict.fromkeys(name for own in found.values() for name in own)
            every = (posixpath.dirname(file.path) for file in files) if nulls else ()
            found = {folder: nulls | found.get(folder, {}) for folder in every}
        return {
            folder: tuple(
                (name, None if text in source.null_values_of(name) else text)
                for name, text in own.items()
                if source.selects(name)
            )
            for folder, own in found.items()
        }

    def _rows(self, root: Path, files: Iterable[SourceFile], source: Source) -> dict[str, Row]:
        try:
            metadata = read_metadata(root, self.metadata, source)
        except DataError as error:
            raise DataError(
                f"{error} To leave the metadata unread, set `source.metadata: false`."
            ) from None
        rows = {f.path: metadata.rows.pop(normalised(f.path), metadata.blank) for f in files}
        self.rows_without_file = list(metadata.rows)
        self.files_without_row = [path for path, row in rows.items() if row is metadata.blank]
        self.of_cells = metadata.warnings
        return rows

    def warnings(
        self, schema: pa.Schema | None, read: Sequence[Piece], source: Source
    ) -> list[str]:
        """`read` has the pieces of all splits, which may share one file of metadata."""
        found = list(self.of_cells)
        # A table may hold its folders' columns too, which only its survey tells.
        held = () if self.medium else self.unused if schema is None else schema.names
        if names := [name for name in self.unused if name not in held]:
            found.append(
                f"Hive folders such as {self.unused[names[0]]} give no column. To get "
                f"{some_of(list(map(repr, names)))} from them, set `source.partitions: true`. "
                "If they are plain folders, set it to false."
            )
        if self.unread:
            found.append(
                f"the columns of {some_of(self.unread)} are left out. To add them, set "
                "`source.metadata: true`. To do without them, set it to false."
            )
        if source.metadata and not any(piece.metadata for piece in read):
            found.append(
                f"`source.metadata` is set, and none of {', '.join(NAMES)} lies beside the files."
            )
        if self.files_without_row:
            found.append(
                f"the metadata has no row for {some_of(self.files_without_row)}, so its columns "
                f"are null there. Add a row with that {KEY!r}, or leave the file out."
            )
        if self.rows_without_file:
            taken = {normalised(file.path) for piece in read for file in piece.files}
            if paths := [path for path in self.rows_without_file if path not in taken]:
                found.append(
                    f"the metadata has a row for {some_of(paths)}, which no split reads, so the "
                    f"row is left out. Add the file, mend its {KEY!r}, or remove the row."
                )
        return found
