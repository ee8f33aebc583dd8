"""The `source` section: where each split's rows come from, and how to read them."""

import io
import os
import re
from functools import cached_property
from typing import Annotated, Any, Literal, Self

import pyarrow as pa
from pydantic import BeforeValidator, Field, field_validator, model_validator

from shardline.config.base import Call, DistinctNames, Section, SomeNames, Target


class Generator(Call):
    """Project code that yields rows. With `each`, it is called with the path of each file there."""

    generator: Target
    each: SomeNames | None = None

    @property
    def target(self) -> str:
        return self.generator

    @model_validator(mode="after")
    def _check_uses_nothing(self) -> Self:
        if self.uses:
            raise ValueError("a generator runs before any fit stage. Remove `uses`.")
        return self


class HubDataset(Section):
    """A dataset on the Hugging Face Hub. `split` defaults to the split that it is listed under."""

    huggingface: str = Field(pattern=r"^[\w.-]+(/[\w.-]+)?$")
    config: str | None = None
    split: str | None = None
    revision: str = Field(default="main", min_length=1)


class Memory(Section):
    """Rows that `shardline.read` was given in memory, by the digest of each shard."""

    memory: SomeNames


def _entry(value: Any) -> Any:
    """Picks the kind of an entry, so that a mistake in it is not reported for every kind."""
    if isinstance(value, dict):
        kind = HubDataset if "huggingface" in value else Memory if "memory" in value else Generator
        return kind.model_validate(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "shape"):
        raise ValueError(f"a config cannot hold a {type(value).__name__}. Use `shardline.read`.")
    if not isinstance(value, str | Section) or not value:
        raise ValueError(f"{value!r} is not a path. Give a file, glob or folder.")
    return value


Entry = Annotated[str | Generator | HubDataset | Memory, BeforeValidator(_entry)]
Entries = Annotated[tuple[Entry, ...], Field(min_length=1)]
Format = Literal[
    "csv", "tsv", "json", "jsonl", "text", "parquet", "arrow", "tfrecord", "numpy",
    "webdataset", "images", "audio", "files",
]  # fmt: skip


class Source(Section):
    splits: dict[str, Entries] = Field(min_length=1)
    format: Format | None = None
    types: dict[str, str] = Field(default_factory=dict)
    columns: DistinctNames | None = None
    delimiter: str | None = None
    quotes: bool = True
    encoding: str | None = None
    skip_rows: int = Field(default=0, ge=0)
    names: DistinctNames | None = None
    null_values: tuple[str, ...] | dict[str, tuple[str, ...]] = ()
    decimal: Literal[".", ","] = "."
    thousands: Literal[",", ".", " ", "'"] | None = None
    rows_key: str | dict[str, str] | None = None
    row_per: Literal["line", "paragraph", "file"] = "line"
    features: str | None = None
    partitions: bool | None = None
    metadata: bool | None = None
    file_column: str | None = Field(default=None, min_length=1)
    shard_rows: int = Field(default=50_000, gt=0)
    cuts: Literal["rows", "content"] = "rows"

    def paths(self, split: str) -> list[str]:
        return [entry for entry in self.splits[split] if isinstance(entry, str)]

    def patterns(self, split: str) -> list[str]:
        """The split's paths, and the paths under its generators' `each`."""
        return [*self.paths(split), *(p for own in self.generators(split) for p in own.each or ())]

    def generators(self, split: str) -> list[Generator]:
        return [entry for entry in self.splits[split] if isinstance(entry, Generator)]

    def hub_datasets(self, split: str) -> list[HubDataset]:
        return [entry for entry in self.splits[split] if isinstance(entry, HubDataset)]

    def memories(self, split: str) -> list[Memory]:
        return [entry for entry in self.splits[split] if isinstance(entry, Memory)]

    def selects(self, column: str) -> bool:
        return self.columns is None or column in self._selected

    @cached_property
    def _selected(self) -> frozenset[str]:
        return frozenset(self.columns or ())

    def null_values_of(self, column: str) -> tuple[str, ...]:
        given = self.null_values
        return given.get(column, ()) if isinstance(given, dict) else given

    def rows_key_of(self, split: str) -> str | None:
        return self.rows_key.get(split) if isinstance(self.rows_key, dict) else self.rows_key

    def declared_types(self) -> dict[str, pa.DataType]:
        return {column: _parse_type(alias) for column, alias in self.types.items()}

    @field_validator("splits", mode="before")
    @classmethod
    def _as_lists(cls, splits: Any) -> Any:
        if not isinstance(splits, dict):
            return splits
        return {
            name: own if isinstance(own, list | tuple) else [own] for name, own in splits.items()
        }

    @field_validator("splits")
    @classmethod
    def _check_splits(cls, splits: dict[str, Entries]) -> dict[str, Entries]:
        for name, entries in splits.items():
            if not re.fullmatch(r"[A-Za-z0-9_-]+", name):
                raise ValueError(f"{name!r} cannot name a split. Use letters, digits, _ and -.")
            if len(set(map(type, entries))) > 1:
                raise ValueError(f"split {name!r} mixes kinds of entry. Give it only one kind.")
        return splits

    @field_validator("types")
    @classmethod
    def _check_types(cls, types: dict[str, str]) -> dict[str, str]:
        for alias in types.values():
            _parse_type(alias)
        return types

    @field_validator("null_values", mode="before")
    @classmethod
    def _check_null_values(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return {column: _spellings(own) for column, own in given.items()} or ()
        return _spellings(given)

    @field_validator("delimiter")
    @classmethod
    def _check_delimiter(cls, delimiter: str | None) -> str | None:
        if delimiter == r"\t":  # YAML leaves the escape alone outside double quotes.
            return "\t"
        if delimiter is not None and not re.fullmatch(r'(?!["\r\n])[\x01-\x7f]', delimiter):
            raise ValueError(
                f"{delimiter!r} cannot be a delimiter. "
                "Give one ASCII character other than a quote or a line break."
            )
        return delimiter

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, encoding: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")
        except LookupError:
            raise ValueError(
                f"{encoding!r} is not a text encoding. Give one such as cp1252."
            ) from None
        return encoding

    @model_validator(mode="after")
    def _check_declared_are_selected(self) -> Self:
        for column in self.types:
            if not self.selects(column):
                raise ValueError(f"`types` declares {column!r}, which `columns` leaves out.")
        if self.file_column and not self.selects(self.file_column):
            raise ValueError(f"`columns` leaves out the `file_column`. Add {self.file_column!r}.")
        return self

    @model_validator(mode="after")
    def _check_keys_are_of_splits(self) -> Self:
        for split in self.rows_key if isinstance(self.rows_key, dict) else ():
            if split not in self.splits:
                raise ValueError(
                    f"`rows_key` names the split {split!r}, which `splits` lacks. Write each as "
                    "split: key, with the file's own key on the right."
                )
        return self

    @model_validator(mode="after")
    def _check_marks_differ(self) -> Self:
        if self.decimal == self.thousands:
            raise ValueError(
                f"`decimal` and `thousands` are both {self.decimal!r}. For 1.234,5 set "
                '`decimal: ","` and `thousands: "."`, and for 1,234.5 only `thousands: ","`.'
            )
        return self


def _spellings(given: Any) -> tuple[str, ...]:
    values = given if isinstance(given, list | tuple) else [given]
    for value in values:
        if type(value) not in (str, int):
            raise ValueError(
                f'{value!r} is not text. Put it in quotes as the file spells it, such as "NULL".'
            )
    return tuple(str(value).strip() for value in values)


def _parse_type(alias: str) -> pa.DataType:
    """The Arrow type that an alias such as `int32` or `list<string>` stands for."""
    if nested := re.fullmatch(r"list<(.+)>", alias.strip()):
        return pa.list_(_parse_type(nested[1]))
    try:
        return pa.type_for_alias(alias.strip())
    except ValueError:
        raise ValueError(
            f"{alias!r} is not a type. Use an Arrow alias such as string, bool, int32, float32, "
            "date32 or timestamp[s], or list<...> of one."
        ) from None
