"""A generator that is called for each file of a glob, and cached for each."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from shardline.cluster.job import Site
from shardline.config import Source
from shardline.config.source import Generator
from shardline.sources import Discovered, Piece, SourceFile, discover
from shardline.sources.opening import open_stream
from shardline.sources.reading import unchanged
from shardline.stages.source.jobs import generate
from shardline.store import Record
from shardline.usercode.code import UserCode
from shardline.usercode.project import Project


def found_for(project: Project, source: Source, split: str, generator: Generator) -> Discovered:
    """A piece for each file under the generator's `each`, found as for `format: files`."""
    each = generator.each or ()

    def find() -> Discovered:
        listing = Source(splits={split: each}, format="files", cuts=source.cuts)
        start = bool(project.first_files)
        found = discover(project.root, listing, split, only_start=start, grouped=False)
        first = found[: project.first_files or None]
        packed = (replace(p, files=(replace(p.files[0], compression=None),)) for p in first)
        return Discovered(packed, found.passed_over, found.layout)

    return project.once((each, source.cuts, "each"), find)


@dataclass(frozen=True)
class EachFileJob:
    source: Source
    code: UserCode

    def __call__(self, piece: Piece, site: Site) -> Record:
        with unchanged(site.root, piece, self.source), _local(site.root, piece.files[0]) as path:
            return generate(self.code, self.source, site, {piece.name: path})


@contextmanager
def _local(root: Path, file: SourceFile) -> Iterator[str]:
    """The file's path. An object is copied for as long as that, with its last folder and name."""
    if file.etag is None:
        yield file.path
        return
    with tempfile.TemporaryDirectory(prefix="shardline-") as folder:
        names = (name for name in file.path.split("/")[-2:] if name.strip("."))
        copy = Path(folder, *names)
        copy.parent.mkdir(exist_ok=True)
        with open_stream(root, file) as stream, copy.open("wb") as target:
            shutil.copyfileobj(stream, target)
        yield str(copy)
