"""What an environment needs to load a bundle: pinned libraries, and Shardline as a wheel.

That wheel asks for nothing, so it brings neither Ray nor Prefect. Its version has a local part,
which no package index takes, so an installer cannot mistake another package for it.
"""

import base64
import hashlib
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from shardline.cluster.shipping.package import LIBRARY, write_archive
from shardline.digests import digest_bytes
from shardline.lineage.importing.libraries import versions
from shardline.lineage.syntax.references import Dotted

REQUIREMENTS, WHEELS = "requirements.txt", "wheels"

RUNTIME = ("filelock", "numpy", "pathspec", "platformdirs", "pyarrow", "pydantic", "ruamel.yaml")
"""The modules that `api.serving` imports, itself or through the rest of the library."""


def write_requirements(folder: Path, libraries: Iterable[Dotted]) -> None:
    pins = versions([*libraries, *(tuple(name.split(".")) for name in RUNTIME)])
    lines = [f"# Made with Python {pins.pop('python')}.", f"--find-links {WHEELS}"]
    lines += [_pin(name, number) for name, number in pins.items()]
    lines.append(f"shardline=={_write_wheel(folder / WHEELS)}")
    (folder / REQUIREMENTS).write_text("\n".join(lines) + "\n")


def _pin(name: str, number: str) -> str:
    """A requirement without a local part such as `+cpu`, which only some package indexes have."""
    if not number[0].isdigit():
        return f"# Install the module {name} yourself: it came from no package."
    return f"{name}=={number.partition('+')[0]}"


def _write_wheel(folder: Path) -> str:
    """Writes this library as a wheel, and returns the wheel's version."""
    files = {
        file.relative_to(LIBRARY.parent).as_posix(): file.read_bytes()
        for file in sorted(LIBRARY.rglob("*.py"))
        if not file.is_relative_to(LIBRARY / "template")
    }
    release = version("shardline").partition("+")[0]
    number = f"{release}+serving.h{digest_bytes(b''.join(files.values()))[:12]}"
    info = f"shardline-{number}.dist-info"
    files[f"{info}/METADATA"] = _headers(Metadata_Version="2.1", Name="shardline", Version=number)
    files[f"{info}/WHEEL"] = _headers(
        Wheel_Version="1.0", Generator="shardline", Root_Is_Purelib="true", Tag="py3-none-any"
    )
    record = [f"{name},sha256={_sha256(data)},{len(data)}\n" for name, data in files.items()]
    files[f"{info}/RECORD"] = "".join([*record, f"{info}/RECORD,,\n"]).encode()
    folder.mkdir()
    write_archive(folder / f"shardline-{number}-py3-none-any.whl", files)
    return number


def _headers(**values: str) -> bytes:
    return "".join(f"{key.replace('_', '-')}: {value}\n" for key, value in values.items()).encode()


def _sha256(data: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
