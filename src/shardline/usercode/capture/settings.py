"""What a script or a cell has set in a module of the project, as with `helpers.LIMIT = 5`.

A worker imports that module from its file, which does not hold the new value.
"""

import ast
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from types import ModuleType
from typing import Any

from shardline.lineage.syntax.references import Dotted, dotted
from shardline.usercode.capture.addresses import Addresses, look_up
from shardline.usercode.capture.texts import texts_of


def settings(
    namespace: Mapping[str, Any], reached: Iterable[Any], addresses: Addresses
) -> Iterator[tuple[ModuleType, str]]:
    """The attributes that were set on project modules, if the code reaches any project module."""
    homes = (
        value.__name__ if isinstance(value, ModuleType) else (addresses.of(value) or [""])[0]
        for value in reached
    )
    if addresses.holds(namespace) or not any(map(addresses.is_the_projects, filter(None, homes))):
        return
    paths = {path for text in texts_of(str(namespace.get("__name__"))) for path in _assigned(text)}
    for *way, attribute in sorted(paths):
        owner = look_up(namespace, way)
        if not isinstance(owner, ModuleType):
            continue
        if attribute in vars(owner) and addresses.is_the_projects(owner.__name__):
            yield owner, attribute


@lru_cache(maxsize=1024)
def _assigned(text: str) -> set[Dotted]:
    """The dotted names that a text assigns to, or assigns an item of."""
    try:
        nodes = ast.walk(ast.parse(text))
    except SyntaxError:
        return set()
    targets = (node for node in nodes if isinstance(getattr(node, "ctx", None), ast.Store))
    paths = (dotted(each.value if isinstance(each, ast.Subscript) else each) for each in targets)
    return {path for path in paths if len(path) > 1}
