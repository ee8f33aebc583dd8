"""What a job's driver is told about the machine that submitted it."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from shardline.cluster.shipping.declared import fetch, find_here
from shardline.cluster.shipping.package import COPIED_ROOT
from shardline.errors import ConfigError
from shardline.sources import DeclaredFile
from shardline.store import Store

ORIGIN_FILE = "origin.json"


@dataclass(frozen=True)
class Origin:
    """The project's root there, its declared files by the text that names them, and a digest of
    each declared environment variable.
    """

    root: Path
    declared: Mapping[str, DeclaredFile]
    variables: Mapping[str, str]

    @classmethod
    def of(cls, root: Path) -> Self | None:
        """Where the project at `root` came from, if it is a job's copy."""
        if root != COPIED_ROOT:
            return None
        fields = json.loads((root.parent / ORIGIN_FILE).read_bytes())
        files = fields["declared"].items()
        declared = {uri: DeclaredFile(Path(file["path"]), file["digest"]) for uri, file in files}
        return cls(Path(fields["root"]), declared, fields["variables"])

    def encode(self) -> bytes:
        return json.dumps(asdict(self), default=str, sort_keys=True).encode()

    def check_variables(self, digests: Mapping[str, str]) -> None:
        """Refuse to build, under these digests, something else than was submitted."""
        if names := [name for name, digest in digests.items() if self.variables[name] != digest]:
            raise ConfigError(
                f"The job has another value of {', '.join(names)} than `shardline submit` had. One "
                "that is unset there, or may be a secret, is not passed on. Give it the same value "
                "on the cluster, or pass it under `args`."
            )

    def resolve(self, uri: str, store: Store) -> DeclaredFile:
        """A declared file as the submitter had it, whatever its name would mean on this node."""
        file = self.declared[uri]
        return find_here(file, self.root, COPIED_ROOT) or fetch(store, file)
