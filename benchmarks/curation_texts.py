"""Real text from this machine: the installed packages' source code, and the system's documents.

The environment variable DOCUMENTS names the folder of the second.
"""

import gzip
import json
import os
import random
import re
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from pathlib import Path

LONGEST_FILE = 100_000
PASSAGE = 3000
_PROSE = re.compile(r"(README|NEWS|FAQ|changelog)[^/]*$|\.(txt|rst|md|pod)(\.gz)?$", re.IGNORECASE)


def source_code() -> Iterator[str]:
    """A text for each Python file."""
    for text in _read(Path(sysconfig.get_path("purelib")).rglob("*.py")):
        if 0 < len(text) < LONGEST_FILE:
            yield text


def prose() -> Iterator[str]:
    """Manuals, release notes and change logs, in passages of about a web page's length."""
    folder = Path(os.environ.get("DOCUMENTS", "/usr/share/doc"))
    for text in _read(path for path in folder.rglob("*") if _PROSE.search(path.name)):
        yield from re.findall(rf"(?s).{{1,{PASSAGE}}}[^\n]*", text[:LONGEST_FILE])


def first_bytes(texts: Iterable[str], size: int) -> list[str]:
    taken, left = [], size
    for text in texts:
        taken.append(text)
        if (left := left - len(text.encode())) <= 0:
            return taken
    sys.exit(f"There are under {size / 1e6:.0f} MB of text here. See docs/benchmarks.md.")


def write_jsonl(path: Path, texts: Iterable[str]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps({"text": text}, ensure_ascii=False) + "\n" for text in texts)


def _read(paths: Iterable[Path]) -> Iterator[str]:
    """In a shuffled order, so that the first few megabytes are a fair sample."""
    files = sorted(path for path in paths if path.is_file() and not path.is_symlink())
    random.Random(0).shuffle(files)
    for path in files:
        data = path.read_bytes()
        yield (gzip.decompress(data) if path.suffix == ".gz" else data).decode(errors="replace")
