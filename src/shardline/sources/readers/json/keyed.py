"""Rows that a JSON object holds under a key, as in {"version": 2, "data": [rows]}."""

from collections.abc import Iterator
from typing import Any

from shardline.errors import DataError
from shardline.sources.readers import text
from shardline.sources.readers.json.cursor import Cursor
from shardline.sources.readers.text import Window, excerpt

_KEYS_NAMED = 20
_HINT = "If its rows are under a key, name that with `source.rows_key`"


def values_under(cursor: Cursor, key: str) -> Iterator[tuple[int, Any]]:
    """The members of the array under `key`, in each object of the file. Dots lead inwards."""
    while cursor.peek():
        seen: list[str] = []
        found = False
        if cursor.peek() != "{":
            raise cursor.error(
                f"expected an object with the key {key!r} here. Remove `source.rows_key`, or give "
                "it by split."
            )
        for _ in _places(cursor, key, "", seen):
            if found:
                raise cursor.error(f"the key {key!r} appears twice in one object. Keep one.")
            if not cursor.skip("["):
                raise cursor.error(
                    f"{key!r} holds no array. Set `source.rows_key` to the key of the rows, with "
                    f"a dot before a key further in, as in {key}.rows."
                )
            found = True
            yield from (cursor.value() for _ in cursor.items())
        if not found:
            raise cursor.error(
                f"the object has no key {key!r}, which `source.rows_key` names. "
                f"It has {', '.join(map(excerpt, seen)) or 'none'}."
            )


def _places(cursor: Cursor, wanted: str, above: str, seen: list[str]) -> Iterator[None]:
    """Stop before the wanted value, and pass over the others."""
    cursor.skip("{")
    for key in cursor.keys():  # noqa: SIM118
        path = above + key
        if len(seen) < _KEYS_NAMED:
            seen.append(path)
        if path == wanted:
            yield
        elif wanted.startswith(f"{path}.") and cursor.peek() == "{":
            yield from _places(cursor, wanted, f"{path}.", seen)
        else:
            cursor.pass_over()


def check_not_wrapped(window: Window) -> None:
    """Refuse {"data": [rows]} and {"column": {"0": value}}, which would pass for one row."""
    cursor = Cursor(window)
    if cursor.peek() != "{":
        return
    try:
        line, values = cursor.value()
    except DataError:
        if window.ended or len(window.text) <= text.MAX_ROW_CHARACTERS:
            raise
        raise cursor.error(
            f"the object is longer than the limit for a row, {text.MAX_ROW_CHARACTERS:,} "
            f"characters. {_HINT}."
        ) from None
    if any(isinstance(value, list | dict) for value in values.values()) and cursor.is_at_end():
        raise window.error(
            line,
            f"the file is one object, with the keys {excerpt(list(values))}. {_HINT}, or give "
            "each split its own, as in `rows_key: {train: train, validation: dev}`. Otherwise "
            "save the rows as an array of objects (orient='records' in pandas). If the object is "
            "the only row, set `source.format: jsonl`.",
        )
