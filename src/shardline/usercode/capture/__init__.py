"""Code from a script or a notebook, as a module of the project.

That module is then found, fingerprinted and sent to workers like any other.
"""

from pathlib import Path
from typing import Any

from shardline.digests import digest_bytes, digest_of
from shardline.lineage.captured import FOLDER, PREFIX
from shardline.usercode.capture.addresses import Addresses
from shardline.usercode.capture.listing import Listing
from shardline.usercode.capture.namespace import capture

__all__ = ["Listing", "listing_of", "target_of"]


def target_of(code: Any, root: Path) -> str:
    """The `module:name` of a callable. One that cannot be imported is captured as it is now."""
    listing, name = listing_of(code, root)
    if listing is None:
        return name
    pickles = {name: digest_bytes(data) for name, data in listing.pickles.items()}
    module = PREFIX + digest_of(listing.source(), pickles)
    listing.write(root / FOLDER / f"{module}.py")
    return f"{module}:{name}"


def listing_of(code: Any, root: Path) -> tuple[Listing | None, str]:
    """A module for a callable and its name there, or else no module and its whole target."""
    addresses = Addresses(root)
    if address := addresses.of(code):
        return None, ":".join(address)
    return capture(code, addresses)
