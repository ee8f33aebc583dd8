"""Cells that run in this process as a notebook's do: in `__main__`, with text in linecache."""

import linecache
import sys
import uuid
from textwrap import dedent
from types import ModuleType

from shardline.lineage import ProjectCode
from shardline.usercode.capture import target_of


class Cells:
    def __init__(self, root, monkeypatch):
        root.mkdir(parents=True, exist_ok=True)
        self.root, self._monkeypatch = root, monkeypatch
        self.restart()

    def restart(self):
        module = ModuleType("__main__")
        self._monkeypatch.setitem(sys.modules, "__main__", module)
        self.names = vars(module)
        self.names["_ih"] = []

    def run(self, *cells):
        for text in map(dedent, cells):
            file = f"<cell-{uuid.uuid4().hex}>"
            entry = len(text), None, [f"{line}\n" for line in text.splitlines()], file  # as IPython
            self._monkeypatch.setitem(linecache.cache, file, entry)
            self.names["_ih"].append(text)
            exec(compile(text, file, "exec"), self.names)
        return self

    def target(self, name="f"):
        return target_of(self.names[name], self.root)

    def captured(self, name="f"):
        """What a worker gets. It cannot lean on the cells: `__main__` is empty meanwhile."""
        target = self.target(name)
        with self._monkeypatch.context() as patch:
            patch.setitem(sys.modules, "__main__", ModuleType("__main__"))
            return ProjectCode(self.root).load(target)

    def fingerprint(self, name="f"):
        return ProjectCode(self.root).fingerprint(self.target(name))
