"""The text of a captured module, and the files beside it."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from shardline.errors import ConfigError
from shardline.lineage.importing.captured import value_suffix

HEADER = '"""Code that Shardline captured from a script or a notebook."""'


@dataclass
class Listing:
    """The parts of a module, each keyed by the global that it binds. `statements` run in order."""

    imports: dict[str, str] = field(default_factory=dict)
    constants: dict[str, str] = field(default_factory=dict)
    statements: dict[str, str] = field(default_factory=dict)
    pickles: dict[str, bytes] = field(default_factory=dict)

    def source(self) -> str:
        imports = sorted(self.imports.values(), key=lambda line: (line.startswith("from"), line))
        top = [HEADER, "\n".join(imports), "\n".join(self.constants.values())]
        return "\n\n\n".join(["\n\n".join(filter(None, top)), *self.statements.values()]) + "\n"

    def joined(self, other: Self) -> Self | None:
        """One module with the globals of both. None if they give a name different meanings."""
        mine, theirs = self._meanings(), other._meanings()
        if any(mine[name] != theirs[name] for name in mine.keys() & theirs.keys()):
            return None
        return type(self)(**{part: own | vars(other)[part] for part, own in vars(self).items()})

    def files(self, module: Path) -> dict[Path, bytes]:
        """The files to write. The module comes last, so its values exist as soon as it does."""
        files = {module.with_suffix(value_suffix(n)): data for n, data in self.pickles.items()}
        return {**files, module: self.source().encode()}

    def _meanings(self) -> dict[str, tuple[str, bytes | None]]:
        texts = self.imports | self.constants | self.statements
        return {name: (text, self.pickles.get(name)) for name, text in texts.items()}


def write_files(files: Mapping[Path, bytes]) -> None:
    """Write each file atomically, so that several runs may write the same one at once."""
    for path, content in files.items():
        try:
            if not path.is_file() or path.read_bytes() != content:
                path.parent.mkdir(parents=True, exist_ok=True)
                draft = path.with_name(f".{uuid.uuid4().hex}")
                draft.write_bytes(content)
                draft.replace(path)
        except OSError as error:
            raise ConfigError(
                f"Cannot write {path}: {error.strerror}. Use a folder that you can write to."
            ) from None
