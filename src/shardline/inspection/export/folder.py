"""Replaces an earlier export, and never a file that somebody else wrote."""

import fcntl
import json
import os
import re
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from shardline.digests import digest_bytes
from shardline.errors import ConfigError

CARD = "README.md"
LEDGER = ".shardline-export.json"
_DRAFTS = ".shardline-export.tmp"
_PART = re.compile(r"[\w-]+/part-\d+-of-\d+\.parquet")


def part_name(split: str, number: int, count: int) -> str:
    return f"{split}/part-{number:05}-of-{count:05}.parquet"


class Folder:
    """An export's folder. Its ledger lists the parts that exports wrote, and each card's digest."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._drafts: dict[str, Path] = {}
        try:
            ledger = json.loads((path / LEDGER).read_bytes())
            self._parts, self._cards = {*filter(_PART.fullmatch, ledger["parts"])}, ledger["cards"]
        except (FileNotFoundError, ValueError, LookupError, TypeError):  # then nothing is ours
            self._parts, self._cards = set(), []

    def draft(self, name: str) -> Path:
        """Where to write the file of this name, out of every reader's sight until `publish`."""
        return self._drafts.setdefault(name, self.path / _DRAFTS / str(len(self._drafts)))

    def require_room(self, splits: Collection[str]) -> None:
        """Refuse if a file would be lost, or be read as a part of the export."""
        card = self.path / CARD
        found = [each for split in splits for each in (self.path / split).glob("*.parquet")]
        others = [each for each in found if f"{each.parent.name}/{each.name}" not in self._parts]
        others += [self.path / split for split in splits if (self.path / split).is_file()]
        if card.exists() and digest_bytes(card.read_bytes()) not in self._cards:
            others.append(card)
        if others:
            raise ConfigError(
                f"{min(others)} is in the way: no export wrote it, or it was edited since. Move "
                "it, or export to another folder. Nothing was changed."
            )

    def publish(self) -> None:
        """Old parts go before new ones come, so that no reader gets the rows of both."""
        parts = self._drafts.keys() - {CARD}
        card = digest_bytes(self._drafts[CARD].read_bytes())
        self._record(self._parts | parts, [*self._cards, card])
        for name in self._parts:
            (self.path / name).unlink(missing_ok=True)
        for name, draft in self._drafts.items():
            (self.path / name).parent.mkdir(exist_ok=True)
            draft.replace(self.path / name)
        for split in {(self.path / name).parent for name in self._parts}:
            with suppress(OSError):  # it still holds something
                split.rmdir()
        self._record(parts, [card])

    def _record(self, parts: Collection[str], cards: list[str]) -> None:
        draft = self.path / _DRAFTS / LEDGER
        draft.write_text(json.dumps({"parts": sorted(parts), "cards": cards}))
        draft.replace(self.path / LEDGER)


@contextmanager
def replacing(path: Path, splits: Collection[str]) -> Iterator[Folder]:
    """The folder's export is replaced by the block's drafts, if the block ends well."""
    path.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)  # one export at a time
        folder = Folder(path)
        folder.require_room(splits)
        (path / _DRAFTS).mkdir(exist_ok=True)  # a killed export may have left it
        try:
            yield folder
            folder.publish()
        finally:
            shutil.rmtree(path / _DRAFTS)
    finally:
        os.close(descriptor)
