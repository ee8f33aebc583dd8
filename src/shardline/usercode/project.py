"""A project as one plan or run sees it."""

import os
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from shardline.cluster.shipping.origin import Origin
from shardline.config import Call
from shardline.lineage import Fingerprint, ProjectCode, Unfollowed
from shardline.lineage.importing.captured import steady, unsaved_files
from shardline.lineage.surroundings.variables import variable_digests
from shardline.sources import DeclaredFile, resolve_declared
from shardline.store import Store

T = TypeVar("T")


@dataclass(frozen=True)
class Inspected:
    """What a call depends on. `code` is falsy if the stage is pinned or never cached."""

    code: Fingerprint | None
    files: dict[str, DeclaredFile]
    fingerprint: Fingerprint


class Project:
    """Looks at each file and each stage's code once, so that the whole run sees the same version.

    `name` is the pipeline's. If `first_files` is set, a source reads only the start of that many
    files.
    """

    retries_set_aside = False
    first_files: int | None = None

    def __init__(self, name: str, root: Path, store: str) -> None:
        self.name = name
        self.root = root
        self.origin = Origin.of(root)
        self.store = Store.at(store, root)
        self.code = ProjectCode(root)
        self.declared: dict[str, DeclaredFile] = {}
        self.captured: set[Path] = set()
        self._inspected: dict[str, Inspected] = {}
        self._seen: dict[Hashable, Any] = {}

    def once(self, key: Hashable, look: Callable[[], T]) -> T:
        if key not in self._seen:
            self._seen.setdefault(key, look())
        return self._seen[key]

    def inspect(self, name: str, call: Call) -> Inspected:
        if name not in self._inspected:
            self._inspected[name] = self._inspect(call)
        return self._inspected[name]

    @property
    def code_fingerprints(self) -> list[Fingerprint]:
        """The fingerprints of the calls inspected so far. Their files are in `declared`."""
        return [found.code for found in self._inspected.values() if found.code]

    def portable(self, path: str) -> str:
        """A file's name in a manifest, which holds no absolute path."""
        root = (self.origin or self).root
        return os.path.relpath(path, root) if path.startswith("/") else path

    def _declare(self, uri: str) -> DeclaredFile:
        if uri not in self.declared:
            origin = self.origin
            file = origin.resolve(uri, self.store) if origin else resolve_declared(self.root, uri)
            self.declared[uri] = file
        return self.declared[uri]

    def _inspect(self, call: Call) -> Inspected:
        self.captured.update(unsaved_files(self.root, call.target))
        by_hand = call.version is not None or not call.cache
        code = None if by_hand else self.code.fingerprint(call.target, call.args)
        if not all(name in os.environ for name in call.env):
            self.code.load(call.target)  # which may set them, as load_dotenv() does
        env = variable_digests(call.env)
        if self.origin:
            self.origin.check_variables(env)
        files = {name: self._declare(uri) for name, uri in call.files.items()}
        settings = {f"args.{name}": value for name, value in call.args.items()}
        fingerprint = (
            (code or Fingerprint())
            .with_settings({"code": steady(call.target), "version": call.version, **settings})
            .with_variables(env)
            .with_files({name: file.digest for name, file in files.items()})
        )
        if call.cache:
            code = replace(code or Unfollowed(), env=env)
        return Inspected(code, files, fingerprint)
