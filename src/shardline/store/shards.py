"""A shard: columns that lie in one or more blobs, each perhaps under a selection of its rows."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from sys import intern
from typing import Any, NamedTuple, Self

from shardline.digests import digest_of


@dataclass(frozen=True, slots=True)
class Blob:
    """A file in the store, named after the checksum of its bytes."""

    path: str
    size: int
    checksum: str

    def to_json(self) -> dict[str, Any]:
        return {"path": self.path, "size": self.size, "checksum": self.checksum}


@dataclass(frozen=True, slots=True)
class Selection:
    """A blob of one column: a boolean for each row, or the numbers of the rows to take."""

    blob: Blob
    inverted: bool = False

    def to_json(self) -> dict[str, Any]:
        return {"blob": self.blob.to_json(), "inverted": self.inverted}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        return cls(Blob(**data["blob"]), data["inverted"])


@dataclass(frozen=True, slots=True)
class Part:
    """A blob of columns. Each of `selections` picks from the rows that the one before left.

    `heading` is the digest of the names of the blob's columns, or empty if they are not known.
    """

    blob: Blob
    selections: tuple[Selection, ...] = ()
    heading: str = ""

    @classmethod
    def holding(cls, blob: Blob, names: Iterable[str]) -> Self:
        return cls(blob, heading=digest_of(*names))

    def under(self, selection: Selection | None) -> "Part":
        return replace(self, selections=(*self.selections, selection)) if selection else self

    def to_json(self) -> dict[str, Any]:
        return {"blob": self.blob.to_json(), "selections": self.selections, "heading": self.heading}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        selections = tuple(map(Selection.from_json, data["selections"]))
        return cls(Blob(**data["blob"]), selections, intern(data.get("heading", "")))


class Column(NamedTuple):
    """Which of a shard's parts holds a column, and the digest of its type and selected values.

    The digest is empty until it has been taken.
    """

    part: int | None
    digest: str


@dataclass(frozen=True, slots=True)
class Shard:
    """Rows. `digest` is of their values, however those are laid out in bytes.

    A TFRecord file and a shard of format 1 are one whole blob, and list no `columns`.

    In a record, a column with no part is that of the job's input, at the rows that are `taken`.

    In a manifest, `origin` names the source file, and `first_row` counts the rows before these in
    it, for as long as every stage has given one row for one.
    """

    parts: tuple[Part, ...]
    digest: str
    rows: int
    origin: str = ""
    first_row: int | None = None
    columns: Mapping[str, Column] = field(default_factory=dict, hash=False)
    taken: Selection | None = None

    @classmethod
    def whole(cls, blob: Blob, digest: str, rows: int) -> Self:
        return cls((Part(blob),), digest, rows)

    @property
    def blob(self) -> Blob:
        """The one blob of a whole shard."""
        [part] = self.parts
        return part.blob

    @property
    def is_whole(self) -> bool:
        """Whether one blob is known to hold just these rows and columns, in this order."""
        return not self.columns or self.parts == (Part.holding(self.parts[0].blob, self.columns),)

    def blobs(self) -> Iterator[Blob]:
        for part in self.parts:
            yield part.blob
            yield from (selection.blob for selection in part.selections)
        if self.taken:
            yield self.taken.blob

    @property
    def size(self) -> int:
        """The bytes of the files that reading it opens."""
        return sum(part.blob.size for part in self.parts)

    @property
    def has_digests(self) -> bool:
        return bool(self.columns) and all(column.digest for column in self.columns.values())

    @property
    def is_digested_by_column(self) -> bool:
        """Whether `digest` follows from those of the columns. If not, it is format 1's."""
        return self.digest == digest_of_columns(self.columns)

    def place(self, name: str) -> tuple[Part, str]:
        """A column's part and digest."""
        part, digest = self.columns[name] if self.columns else (0, "")
        assert part is not None
        return self.parts[part], digest

    def with_columns(self, places: Mapping[str, tuple[Part, str]], digest: str = "") -> "Shard":
        """The same rows with just these columns. By default their digests give the shard's."""
        parts: list[Part] = []
        columns = {}
        for name, (part, own) in places.items():
            if part not in parts:
                parts.append(part)
            columns[name] = Column(parts.index(part), own)
        digest = digest or digest_of_columns(columns)
        return Shard(tuple(parts), digest, self.rows, self.origin, self.first_row, columns)

    def at(self, origin: str, first_row: int | None) -> "Shard":
        """A plan calls it for every shard, where `replace` would take twice as long."""
        return Shard(
            self.parts, self.digest, self.rows, origin, first_row, self.columns, self.taken
        )

    def only(self, names: Iterable[str]) -> "Shard":
        return self.with_columns({name: self.place(name) for name in names})

    def to_json(self) -> dict[str, Any]:
        facts = {name: getattr(self, name) for name in ("digest", "rows", "origin", "first_row")}
        if not self.columns:
            return {"blob": self.blob.to_json(), **facts}
        parts = [part.to_json() for part in self.parts]
        taken = {"taken": self.taken} if self.taken else {}
        return {"parts": parts, **facts, "columns": self.columns, **taken}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self:
        facts = data["digest"], data["rows"], data["origin"], data["first_row"]
        if "blob" in data:
            return cls((Part(Blob(**data["blob"])),), *facts)
        return cls(
            tuple(map(Part.from_json, data["parts"])),
            *facts,
            {intern(name): Column(*column) for name, column in data["columns"].items()},
            Selection.from_json(data["taken"]) if "taken" in data else None,
        )


def digest_of_columns(columns: Mapping[str, Column]) -> str:
    return digest_of("columns", [(name, column.digest) for name, column in columns.items()])
