"""Code from a script or a notebook, as a module of the project.

That module is then found, fingerprinted and sent to workers like any other.
"""

from pathlib import Path
from typing import Any

from shardline.digests import digest_bytes, digest_of
from shardline.lineage.importing.captured import FOLDER, PREFIX
from shardline.usercode.capture.addresses import Addresses
from shardline.usercode.capture.listing import Listing, write_files
from shardline.usercode.capture.namespace import capture

__all__ = ["Listing", "keep", "listing_of", "target_of", "write_files"]


def target_of(code: Any, root: Path) -> str:
    """The `module:name` of a callable. One that cannot be imported is captured as it is now."""
    listing, name = listing_of(code, root)
    return f"{keep(listing, root)}:{name}" if listing else name


def keep(listing: Listing, root: Path) -> str:
    """Write a module where the project's code is looked for, and give its name."""
    pickles = {name: digest_bytes(data) for name, data in listing.pickles.items()}
    module = PREFIX + digest_of(listing.source(), pickles)
    write_files(listing.files(root / FOLDER / f"{module}.py"))
    return module


def listing_of(code: Any, root: Path) -> tuple[Listing | None, str]:
    """A module for a callable and its name there, or None and a target if it can be imported."""
    addresses = Addresses(root)
    if address := addresses.of(code):
        return None, ":".join(address)
    return capture(code, addresses)
