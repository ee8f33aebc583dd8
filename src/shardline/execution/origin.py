"""What a job's driver is told about the machine that submitted it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from shardline.execution.declared import fetch, find_here
from shardline.execution.package import COPIED_ROOT
from shardline.sources import DeclaredFile
from shardline.store import Store

ORIGIN_FILE = "origin.json"


@dataclass(frozen=True)
class Origin:
    """The project's root there, and its declared files by the text that names them."""

    root: Path
    declared: Mapping[str, DeclaredFile]

    @classmethod
    def of(cls, root: Path) -> Self | None:
        """Where the project at `root` came from, if it is a job's copy."""
        if root != COPIED_ROOT:
            return None
        fields = json.loads((root.parent / ORIGIN_FILE).read_bytes())
        files = fields["declared"].items()
        declared = {uri: DeclaredFile(Path(file["path"]), file["digest"]) for uri, file in files}
        return cls(Path(fields["root"]), declared)

    def encode(self) -> bytes:
        return json.dumps(asdict(self), default=str, sort_keys=True).encode()

    def resolve(self, uri: str, store: Store) -> DeclaredFile:
        """A declared file as the submitter had it, whatever its name would mean on this node."""
        file = self.declared[uri]
        return find_here(file, self.root, COPIED_ROOT) or fetch(store, file)
