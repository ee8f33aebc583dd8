"""Each edit, fingerprinted before and after in processes of their own.

In a case, «a|b» reads a before the edit and b after it. The two processes also differ in the
project's location, PYTHONHASHSEED and the variables MODE, API_KEY and OMP_NUM_THREADS. The stage is
run too, to show that the edit does or does not alter its result.
"""

import json
import os
import re
import subprocess
import sys

import pytest

from shardline.lineage import Fingerprint

HELPER = "def g(): return «1|2»"
REGISTRY = "R = {}\ndef register(f):\n  R[f.__name__] = f\n  return f\n"
G_CHANGED = "tasks/h.py: g changed"
MODE_CHANGED = "environment variable MODE changed"


def case(stage, helper="", reason=None, **others):
    files = {"tasks/__init__.py": "", "tasks/s.py": stage, "tasks/h.py": helper}
    return files | others.get("files", {}), reason


def through(stage, **others):
    return case(stage, HELPER, G_CHANGED, **others)


def from_file(stage, **others):
    """The edit is to tasks/n.txt, and READ in the stage stands for its text."""
    stage = stage.replace("READ", "open('tasks/n.txt').read()")
    return case(stage, files={"tasks/n.txt": "«0|1»"}, **others)


def library(version):
    return {
        "site-packages/acme.py": f"V = '{version}'",
        "site-packages/acme_kit-0.dist-info/RECORD": "acme.py,,",
        "site-packages/acme_kit-0.dist-info/METADATA": f"Name: Acme_Kit\nVersion: {version}",
    }


RERUN = {
    "body": case("def f(): return «1|2»", reason="tasks/s.py: f changed"),
    "int to float": case("N = «1|1.0»\ndef f(): return N", reason="tasks/s.py: N changed"),
    "helper": case(f"{HELPER}\ndef f(): return g()", reason="tasks/s.py: g changed"),
    "from import": through("from tasks.h import g\ndef f(): return g()"),
    "aliased": through("from tasks.h import g as k\ndef f(): return k()"),
    "relative": through("from .h import g\ndef f(): return g()"),
    "star": through("from .h import *\ndef f(): return g()"),
    "module.attr": through("import tasks.h\ndef f(): return tasks.h.g()"),
    "aliased module": through("import tasks.h as k\ndef f(): return k.g()"),
    "inside a function": through("def f():\n  from . import h\n  return h.g()"),
    "in an outer function": through("def f():\n  import tasks.h as k\n  return (lambda: k.g())()"),
    "imported as a global": through(
        "def setup():\n  global g\n  from .h import g\ndef f():\n  setup()\n  return g()"
    ),
    "imported in a class": through("class C:\n  from .h import g\ndef f(): return C.g()"),
    "re-exported": through(
        "from tasks import k\ndef f(): return k()",
        files={"tasks/__init__.py": "from .h import g as k"},
    ),
    "named like its module": case(
        "from tasks import h\ndef f(): return h()",
        "def h(): return «1|2»",
        files={"tasks/__init__.py": "from .h import h"},
    ),
    "target re-exported": through("from .h import g as f"),
    "optional import": through(
        "try:\n  from .h import g\nexcept ImportError:\n  g = None\ndef f(): return g()"
    ),
    "import_module": through(
        "import importlib\ndef f(): return importlib.import_module('tasks.h').g()"
    ),
    "getattr": through("from . import h\ndef f(): return getattr(h, 'g')()"),
    "globals()": through("from .h import g\ndef f(): return globals()['g']()"),
    "module in a value": through("from . import h\nM = {'a': h}\ndef f(): return M['a'].g()"),
    "module __getattr__": case(
        "from . import h\ndef f(): return h.n",
        "def __getattr__(name):\n  return {'n': «1|2»}.get(name)",
    ),
    "circular imports": case(
        "from . import h\ndef f(n=1): return h.g(n)",
        "def g(n):\n  from .s import f\n  return f(0) if n else «1|2»",
        G_CHANGED,
    ),
    "imports swapped": case(
        "from .h import «a, b|a as b, b as a»\ndef f(): return a() - b()",
        "def a(): return 1\ndef b(): return 2",
    ),
    "library import swapped": case("from math import «floor|ceil» as r\ndef f(): return r(1.5)"),
    "comprehension over its own name": case("x = («1|2»,)\ndef f(): return [x for x in x]"),
    "default named as its parameter": case("n = «1|2»\ndef f(n=n): return n"),
    "base class": case(
        "from .h import B\nclass C(B): pass\ndef f(): return C().m()",
        "class B:\n  def m(self): return «1|2»",
        "tasks/h.py: B changed",
    ),
    "subclasses": case(
        "class B: pass\nclass C(B): n = «1|2»\ndef f(): return B.__subclasses__()[0].n"
    ),
    "decorator": case(
        "from .h import d\n@d\ndef f(): return 0", "def d(fn): return lambda: fn() + «1|2»"
    ),
    "under a library's decorator": through(
        "import functools\nfrom .h import g\nk = functools.cache(g)\ndef f(): return k()"
    ),
    "default": case("def f(n=«1|2»): return n"),
    "closure": case("def make(n): return lambda: n\nf = make(«1|2»)"),
    "partial": case("from functools import partial\ndef g(n): return n\nf = partial(g, «1|2»)"),
    "instance": case(
        "class C:\n  def __init__(s, n): s.n = n\n  def __call__(s): return s.n\nf = C(«1|2»)"
    ),
    "enum": case("import enum\nclass E(enum.Enum): A = «1|2»\nX = E.A\ndef f(): return X.value"),
    "regex flags": case("import re\nR = re.compile('a', «0|2»)\ndef f(): return R.findall('A')"),
    "dict order": case("D = «{1: 1, 2: 2}|{2: 2, 1: 1}»\ndef f(): return list(D)"),
    "constant from the environment": case("import os\nM = os.environ['MODE']\ndef f(): return M"),
    "class attribute from the environment": case(
        "import os\nclass C: m = dict(os.environ)['MO' + 'DE']\ndef f(): return C.m"
    ),
    "environment": case("import os\ndef f(): return os.getenv('MODE')", reason=MODE_CHANGED),
    "environment through a helper": case(
        "from os import environ\ndef env(k): return environ[k]\ndef f(): return env('MODE')",
        reason=MODE_CHANGED,
    ),
    "array read at import": case(
        "import numpy as np\nA = np.loadtxt('n.txt')\ndef f(): return A",
        reason="tasks/s.py: A changed",
        files={"n.txt": "1 " * 2000 + "«1|2»"},
    ),
    "lambda picked by a file": from_file("f = [lambda: 1, lambda: 2][int(READ)]"),
    "function picked by a file": from_file(
        "if READ == '0':\n  def f(): return 1\nelse:\n  def f(): return 2"
    ),
    "default read from a file": from_file("def f(n=READ): return n"),
    "default of a dataclass with slots": from_file(
        "from dataclasses import dataclass\n"
        "@dataclass(slots=True)\nclass C: n: str = READ\ndef f(): return C()"
    ),
    "default of a pydantic model": from_file(
        "import pydantic\nclass C(pydantic.BaseModel): n: str = READ\ndef f(): return C()"
    ),
    "a table that DuckDB finds by its name": case(
        "import duckdb, pyarrow\nprices = pyarrow.table({'p': [«1|2»]})\n"
        "SQL = 'select p FROM prices'\ndef f(): return duckdb.sql(SQL).fetchall()",
        reason="tasks/s.py: prices changed",
    ),
    "an imported table that DuckDB finds by its name": case(
        "import duckdb\nfrom tasks.h import prices\n"
        "def f(): return duckdb.connect().execute(f'from prices limit {9}').fetchall()",
        "import pyarrow\nprices = pyarrow.table({'p': [«1|2»]})",
    ),
    "a variable in a pandas query that is a constant": case(
        "import pandas\nK = «1|2»\nQUERY = 'n < @K'\n"
        "def f(): return len(pandas.DataFrame({'n': range(9)}).query(QUERY))"
    ),
    "code compiled from a file": from_file("f = eval('lambda: ' + READ, {})"),
    "read in a with block": from_file(
        "import csv\nwith open('tasks/n.txt') as file:\n"
        "  rows = csv.reader(file)\n  N = list(rows)\ndef f(): return N",
        reason="tasks/s.py: N changed",
    ),
    "read from a file since closed": from_file(
        "file = open('tasks/n.txt')\nN = file.read()\nfile.close()\ndef f(): return N"
    ),
    "library set up in a with block": from_file(
        "import random\nwith open('tasks/n.txt') as file:\n  n = file.read()\n  random.seed(n)\n"
        "def f(): return random.random()"
    ),
    "library filled from an open file": from_file(
        "import mimetypes\nwith open('tasks/n.txt') as file:\n"
        "  mimetypes.types_map.update(n=file.read())\ndef f(): return mimetypes.types_map['n']"
    ),
    "library set from a name that is bound again": case(
        "import csv\nn = «1|2»\nif True:\n  n *= 1000\n  csv.field_size_limit(n)\ndel n\n"
        "def f(): return csv.field_size_limit()"
    ),
    "package resource": from_file(
        "from importlib.resources import files\nN = (files('tasks') / 'n.txt').read_text()\n"
        "def f(): return N"
    ),
    "package data": from_file(
        "import pkgutil\nN = pkgutil.get_data('tasks', 'n.txt')\ndef f(): return N"
    ),
    "patched from a file by a call": from_file(
        "from . import h\ndef load(): h.N = READ\nload()\ndef f(): return h.N", helper="N = 0"
    ),
    "patched from a file by name": from_file("N = 0\nglobals().update(N=READ)\ndef f(): return N"),
    "registry": case(f"{REGISTRY}@register\n{HELPER}\ndef f(): return R['g']()"),
    "registry filled elsewhere": through(
        "from . import h\nfrom .r import R\ndef f(): return R['g']()",
        files={"tasks/r.py": REGISTRY, "tasks/h.py": f"from .r import *\n@register\n{HELPER}"},
    ),
    "registry filled by discovery": through(
        "import importlib\nfrom .r import R\n"
        "_ = [importlib.import_module('tasks.' + n) for n in 'h']\n"
        "def f(): return R['g']()",
        files={"tasks/r.py": REGISTRY, "tasks/h.py": f"from .r import *\n@register\n{HELPER}"},
    ),
    "singledispatch": case(
        "import functools\n@functools.singledispatch\ndef g(x): return 0\n"
        "@g.register\ndef _(x: int): return «1|2»\ndef f(): return g(1)"
    ),
    "patched from another module": case(
        "from . import h\nh.N = «1|2»\ndef f(): return h.g()", "N = 0\ndef g(): return N"
    ),
    "patched in a loop": case(
        "class C: n = 0\nfor c in [C]: c.n = «1|2»\ndef f(): return C.n",
    ),
    "set up by a call": case(
        "N = 0\ndef setup():\n  global N\n  N = «1|2»\n_ = setup()\ndef f(): return N"
    ),
    "library set up at import": case(
        "import random\nrandom.seed(«1|2»)\ndef f(): return random.random()"
    ),
    "library version": case(
        "import acme\ndef f(): return acme.V",
        reason="acme-kit 1.0 → 1.1",
        files=library("«1.0|1.1»"),
    ),
    "library with an empty namesake": case(
        "import acme\ndef f(): return acme.V",
        reason="acme-kit 1.0 → 1.1",
        files=library("«1.0|1.1»")
        | {"site-packages/acme-0.dist-info/METADATA": "Name: acme\nVersion: 0"}
        | {"site-packages/acme-0.dist-info/RECORD": ""},
    ),
    "code on PYTHONPATH": case(
        "import shared\ndef f(): return shared.g()",
        reason="shared.py: g changed",
        files={"../outside/shared.py": HELPER},
    ),
    "file of a native reader": case(
        "import pathlib, sqlite3\nROOT = pathlib.Path(__file__).parents[1]\n"
        "def f(): return sqlite3.paramstyle, (ROOT / 'assets' / 'a.db').read_text()",
        reason="file assets/a.db changed",
        files={"assets/a.db": "«1|2»"},
    ),
    "file beside a native reader's module": from_file(
        "import pathlib, sqlite3\n"
        "def f(): return sqlite3.paramstyle, pathlib.Path(__file__).with_name('n.txt').read_text()",
        reason="file tasks/n.txt changed",
    ),
}

KEEP = {
    "a function that has the name of a column in SQL": case(
        "import duckdb\ndef n(): return «1|2»\n"
        "def f(): return duckdb.sql('select n from range(2) t(n)').fetchall()"
    ),
    "comments": case("«|# above\n»def f(): return 1«|  # beside»"),
    "formatting": case("def f():«return ['a',1]|\n\n    return [\n  u\"a\",\n  (0x1),\n]»"),
    "docstrings": case("«|'m'\n»class C:\n  «pass|'c'»\ndef f():\n  «|'f'\n  »return C.__name__"),
    "docstring in a registry": case(
        f"{REGISTRY}«|\n\n»@register\ndef g():\n  '«a|b»'\n  return 1\ndef f(): return R['g']()"
    ),
    "type hints": case("def f(n«|: int»=1)«| -> int»: return n"),
    "unrelated function": case(f"{HELPER}\ndef f(): return 0"),
    "unrelated function of a used module": case(
        "from . import h\ndef f(): return h.k()", f"{HELPER}\ndef k(): return 0"
    ),
    "unrelated function named as a local": case(f"{HELPER}\ndef f(g=0): return [g for g in [g]]"),
    "unrelated computed constant": case("import re\n«|R = re.compile('a')»\ndef f(): return 0"),
    "unrelated registry": case(f"{REGISTRY}@register\n{HELPER}\nR['k'] = «1|2»\ndef f(): return 0"),
    "unrelated unhashable value": case("G = (n for n in [«1|2»])\ndef f(): return 0"),
    "functions reordered": case(
        "«def g(): return 0\n|»def f(): return g()\n«|def g(): return 0»",
    ),
    "imports reordered": case("import «os, re|re, os, json»\ndef f(): return os.sep, re.I"),
    "script block": case("def f(): return 0\nif __name__ == '__main__': f(«1|2»)"),
    "logging set up": case("import logging\nlogging.captureWarnings(«0|1»)\ndef f(): return 0"),
    "unused library": case("import acme\ndef f(): return 0", files=library("«1.0|1.1»")),
    "secret and thread count": case(
        "import os\ndef f(): return bool(os.environ['API_KEY'] and os.getenv('OMP_NUM_THREADS'))"
    ),
    "variable given a default at import": case(
        "import os\nos.environ.setdefault('LEVEL', '1')\ndef f(): return os.environ['LEVEL']"
    ),
    "paths from __file__": case(
        "from pathlib import Path\nROOT = Path(__file__).parent\nA = [str(ROOT / 'a')]\n"
        "def f(): return ROOT.name, len(A)"
    ),
    "sets": case(
        "S = {*'abcdefgh', frozenset('xyz'), ('p', 'q')}\nf = lambda: 'a' in {'a', 'b'} and len(S)"
    ),
    "cycle": case("A = []\nA.append({'a': A})\ndef f(): return len(A)"),
    "loggers, locks and sentinels": case(
        "import logging, random, sys, threading\n"
        "X = [logging.getLogger('x'), threading.Lock(), object(), sys.stderr, random.choice]\n"
        "def f(): return len(X)"
    ),
    "seeded generators and arrays": case(
        "import numpy as np\nX = [np.random.default_rng(0), np.eye(2), np.random.rand, np.log]\n"
        "def f(): return len(X)"
    ),
    "classes of every kind": case(
        """
        import abc, collections, dataclasses, enum, functools, typing, pydantic
        T = typing.TypeVar('T')
        class A(abc.ABC, typing.Generic[T]):
            '''«a|b»'''
            words = {'a', 'b', 'c'}
            @abc.abstractmethod
            def m(self): ...
            @property
            def p(self): return 1
            @functools.cached_property
            def c(self): return super().m()
            @classmethod
            @functools.cache
            def k(cls): return 1
        @dataclasses.dataclass(frozen=True, slots=True)
        class D:
            '''«a|b»'''
            n: list[int] | None = dataclasses.field(default_factory=list)
        class E(enum.Flag): X = enum.auto()
        class N(typing.NamedTuple): n: int = 0
        class P(typing.Protocol):
            def m(self): ...
        class Y(typing.TypedDict): n: int
        class M(pydantic.BaseModel): n: list[str] = ['a']
        X = [A, D(), E.X, N(), P, Y, M(), collections.namedtuple('Q', 'a')(1), dict[str, T] | None,
             collections.defaultdict(list), collections.Counter('aa'), str.lower, ' '.join]
        def f(): return len(X)
        """
    ),
}

SCRIPT = """
import json, os, sys
from pathlib import Path
from shardline.lineage import ProjectCode

results, path = {}, list(sys.path)
for folder in Path(sys.argv[1]).iterdir():
    root = folder / "project"
    os.chdir(root)
    sys.path[:] = [str(root / "site-packages"), str(folder / "outside"), *path]
    sys.modules.pop("acme", None)
    code = ProjectCode(root)
    try:
        fingerprint = code.fingerprint("tasks.s:f").to_json()
        result = code.load("tasks.s:f")()
        results[folder.name] = fingerprint, repr(getattr(result, "tolist", lambda: result)())
    except Exception as error:
        results[folder.name] = None, repr(error)
print(json.dumps(results))
"""


@pytest.fixture(scope="module")
def outcome(tmp_path_factory, write):
    sides = []
    for side in ("1", "2"):
        folder = tmp_path_factory.mktemp("side")
        for name, (files, _) in (RERUN | KEEP).items():
            texts = {
                path: re.sub(r"«([^|]*)\|([^»]*)»", rf"\{side}", text)
                for path, text in files.items()
            }
            write(folder / name / "project", texts)
        variables = dict.fromkeys(["PYTHONHASHSEED", "MODE", "API_KEY", "OMP_NUM_THREADS"], side)
        command = [sys.executable, "-c", SCRIPT, folder]
        sides.append(json.loads(subprocess.check_output(command, env=os.environ | variables)))

    def of(name):
        (before, old_result), (after, new_result) = (side[name] for side in sides)
        assert before, old_result
        assert after, new_result
        return Fingerprint.from_json(before), Fingerprint.from_json(after), old_result != new_result

    return of


@pytest.mark.parametrize("name", RERUN)
def test_an_edit_that_alters_the_result_alters_the_fingerprint(outcome, name):
    before, after, result_changed = outcome(name)
    assert result_changed
    assert after.digest != before.digest
    if reason := RERUN[name][1]:
        assert after.changes_since(before) == [reason]


@pytest.mark.parametrize("name", KEEP)
def test_an_edit_beside_the_point_keeps_the_fingerprint(outcome, name):
    before, after, result_changed = outcome(name)
    assert not result_changed
    assert after.changes_since(before) == []
    assert after.digest == before.digest
