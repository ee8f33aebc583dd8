"""Warnings of files that give no rows: those that are empty, and those that were passed over."""

from collections.abc import Iterable, Sequence

from shardline.sources.finding.groups import Group
from shardline.sources.pieces import Piece

MAX_NAMES = 3


def empty_files(pieces: Sequence[Piece], rows: Sequence[int | None]) -> list[str]:
    """One warning or none. `rows` has the count of each piece, or None if it is yet to be read."""
    names = []
    for piece, count in zip(pieces, rows, strict=True):
        files = piece.files if isinstance(piece, Group) else piece.files[:1]
        names += [file.path for file in files if count == 0 or not file.size]
    if not names:
        return []
    are, them = ("are", "them") if len(names) > 1 else ("is", "it")
    return [f"{some_of(names)} {are} empty. Check what wrote {them}, or leave {them} out."]


def passed_over(paths: Sequence[str], read: Iterable[Piece]) -> list[str]:
    """Warnings of those among `paths` that no entry of any split reads."""
    if not paths:
        return []
    taken = {file.path for piece in read for file in piece.files}
    for folder in {path.rpartition("/")[0] for path in taken}:
        while folder:
            taken.add(f"{folder}/")
            folder = folder.rpartition("/")[0]
    names = [path for path in paths if path not in taken]
    logs = [path for path in names if f"/{path}".endswith("/_delta_log/")]
    warnings = []
    if others := [path for path in names if path not in logs]:
        warnings.append(
            f"{some_of(others)} {'are' if len(others) > 1 else 'is'} passed over, as are names "
            "that start with _ and files among images or audio that lack their extension. To read "
            "one, rename it, or list a name with _ as an entry of its own. Otherwise move it away."
        )
    if logs:
        warnings.append(
            f"{logs[0]} belongs to a Delta table. The log is not read, so rows that the table has "
            "deleted or replaced are read too. Export the table as plain Parquet. If it was only "
            "ever appended to, name its files with a glob such as part-*.parquet."
        )
    return warnings


def some_of(names: Sequence[str]) -> str:
    more = len(names) - MAX_NAMES
    return ", ".join(names[:MAX_NAMES]) + (f" and {more:,} more" if more > 0 else "")
