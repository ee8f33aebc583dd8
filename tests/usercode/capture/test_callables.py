"""Each case defines `f`, whose result depends on the number written as NUMBER."""

import sys

import pytest

CASES = {
    "a constant in another cell": ["K = NUMBER", "def f(x): return x * K"],
    "a redefined helper": [
        "def helper(x): return -1",
        "def f(x): return helper(x)",
        "def helper(x): return x + NUMBER",
    ],
    "a constant in a pandas query": [
        "import pandas as pd",
        "K = NUMBER",
        "def f(x): return len(pd.DataFrame({'n': range(99)}).query('n < @K + @x'))",
    ],
    "a character that IPython takes for the end of a line": [
        "def f(x): return len('a\u2028\x0c\x85b') + NUMBER"
    ],
    "a mutated list": ["L = [1]", "f = lambda x: x + sum(L)", "L.append(NUMBER)"],
    "a default whose name has moved on": ["K = NUMBER", "def f(x, k=K): return x * k", "K = 99"],
    "a keyword default that was set later": [
        "def f(x, *, k=1): return x * k",
        "f.__kwdefaults__['k'] = NUMBER",
    ],
    "the second lambda of a line": ["g, f = (lambda x: x + 1), (lambda x: x + NUMBER)"],
    "a lambda in a lambda": ["f = (lambda k: lambda x: x * k)(NUMBER)"],
    "lambdas of a loop": ["f = [lambda x, i=i: x + i for i in range(9)][NUMBER]"],
    "closures of a loop": [
        """
        def times(k):
            def scale(x): return x * k
            return scale
        steps = [times(k) for k in (2, NUMBER)]
        def f(x): return [step(x) for step in steps]
        """
    ],
    "a closure that calls itself": [
        """
        def make(k):
            def down(x): return k if x == 0 else down(x - 1) + 1
            return down
        f = make(NUMBER)
        """
    ],
    "functions that call each other through a table": [
        "def f(x): return TABLE['g'](x) if x else 0",
        "def g(x): return f(x - 1) + NUMBER",
        "TABLE = {'f': f, 'g': g}",
    ],
    "an old and a new version of a function": [
        "def g(x): return x + NUMBER\nold = g",
        "def g(x): return x * 100",
        "def f(x): return g(x), old(x)",
    ],
    "a default that a closure's variable would hide": [
        """
        def g(x): return x + NUMBER
        def make(g, old):
            return lambda x, h=old: (g(x), h(x))
        f = make(abs, g)
        """
    ],
    "a decorator": [
        """
        import functools
        def plus(k):
            def decorate(function):
                @functools.wraps(function)
                def wrapper(*args): return function(*args) + k
                return wrapper
            return decorate
        K = NUMBER
        """,
        "@plus(K)\ndef f(x): return f(x - 1) if x else 0",
        "K = 99",
    ],
    "a library's decorators": [
        """
        from contextlib import contextmanager
        from functools import cache, lru_cache, singledispatch
        SIZE = 4
        @cache
        def a(x): return a(x - 1) + 1 if x else NUMBER
        @lru_cache(maxsize=SIZE)
        def b(x): return a(x)
        @contextmanager
        def c(x): yield b(x)
        def f(x):
            with c(x) as y: return y
        f(1)
        """
    ],
    "a function that dispatches on types": [
        """
        from functools import singledispatch
        @singledispatch
        def f(x): return None
        @f.register
        def _(x: int): return x + NUMBER
        """
    ],
    "a library's function under a wrapper": [
        """
        import functools, statistics
        @functools.wraps(statistics.mean)
        def f(x): return statistics.mean([x, NUMBER])
        """
    ],
    "an attribute of a function": ["def f(x): return x + f.k", "f.k = NUMBER"],
    "a partial": [
        "from functools import partial\ndef g(x, k): return x * k",
        "f = partial(g, k=NUMBER)",
    ],
    "a library's callable": ["import operator\nf = operator.methodcaller('__add__', NUMBER)"],
    "a method of a dict": ["f = {3: NUMBER}.get"],
    "a bound method": [
        """
        class Base:
            def __init__(self, k): self.__k = k
            def apply(self, x): return x * self.__k
        class Scale(Base):
            def apply(self, x): return super().apply(x) + 1
        f = Scale(NUMBER).apply
        """
    ],
    "an instance that was fitted": [
        """
        import numpy as np
        class Centre:
            def fit(self, values): self.mean = np.mean(values)
            def __call__(self, x): return float(x - self.mean)
        f = Centre()
        """,
        "f.fit([1, NUMBER])",
    ],
    "class attributes": [
        """
        K = NUMBER
        class C:
            a = K
            b = 1
            @property
            def p(self): return self._p
            @p.setter
            def p(self, value): self._p = value
            @classmethod
            def total(cls, x, k=K): return x + cls.a + cls.b + cls.c + k
        def f(x): return C.total(x)
        """,
        "K = 99; C.b = 10; C.c = 100",
    ],
    "a patched method": [
        "class C:\n    def m(self, x): return 0",
        "C.m = lambda self, x: x + NUMBER\nf = C().m",
    ],
    "a class made by a function": [
        """
        def make(k):
            class C:
                start = k
                def __call__(self, x): return x * k + self.start
            return C
        f = make(NUMBER)()
        """
    ],
    "dataclasses, enums and named tuples": [
        """
        import collections, enum, typing
        from dataclasses import dataclass, field
        K = NUMBER
        T = typing.TypeVar("T")
        class Colour(enum.Enum):
            RED = K
            BLUE = enum.auto()
        @dataclass(frozen=True)
        class Options(typing.Generic[T]):
            colour: Colour = Colour.RED
            tags: list = field(default_factory=list)
            size: int = field(default=K)
        class Pair(typing.NamedTuple):
            a: int
            b: int = K
        Point = collections.namedtuple("Point", "x y", defaults=[K])
        OPTIONS = Options(Colour.BLUE)
        def f(x): return OPTIONS.colour.value, repr(Options()), tuple(Pair(x)), tuple(Point(x))
        """,
        "K = 99",
    ],
    "arrays and frames": [
        """
        import numpy as np, pandas as pd
        W = np.arange(5000)
        FRAME = pd.DataFrame({"word": ["a", None], "count": [1, 2]})
        def f(x): return int(W[4000] + FRAME["count"].sum())
        """,
        "W[4000] = NUMBER",
    ],
    "patterns, sets and odd numbers": [
        """
        import re
        from collections import defaultdict
        WORD = re.compile("a{NUMBER}", re.I)
        SMALL, LARGE = frozenset({"a", "b"}), {str(n) for n in range(999)}
        ODD = [float("inf"), -0.0, 2j, (1,), set(), b"\\xff", "'\\n"]
        COUNTS = defaultdict(lambda: 7)
        def f(x): return WORD.findall("A" * 9), SMALL, LARGE, repr(ODD), COUNTS[x]
        """
    ],
    "a list that holds itself": ["L = [NUMBER]; L.append(L)", "def f(x): return L[1][1][0]"],
    "globals named as builtins and modules are": [
        "import re as regex\nP = regex.compile('a'); re = NUMBER; float = 1; N = 1e999",
        "def f(x): return P.pattern, re, float, N",
    ],
    "a submodule": [
        "import xml.dom.minidom",
        "def f(x): return xml.dom.minidom.parseString('<a>NUMBER</a>').toxml()",
    ],
    "a global that the function sets": [
        "TABLE = None",
        """
        def f(x):
            global TABLE
            TABLE = TABLE or {x: NUMBER}
            return TABLE[x]
        """,
    ],
}


def run(cells, case, number):
    return cells.run(*(cell.replace("NUMBER", str(number)) for cell in CASES[case]))


@pytest.mark.parametrize("case", CASES)
def test_a_worker_gets_what_the_cells_hold_and_an_edit_alone_changes_the_fingerprint(cells, case):
    first = run(cells, case, 4).fingerprint()
    assert cells.captured()(3) == (result := cells.names["f"](3))

    assert run(cells, case, 5).fingerprint().digest != first.digest
    assert cells.captured()(3) == cells.names["f"](3) != result

    assert run(cells, case, 4).fingerprint().changes_since(first) == []


def test_comments_hints_and_what_is_not_reached_do_not_count(cells):
    first = cells.run("K = 2\ndef f(x): return x * K").fingerprint()
    cells.run("import threading\nx = Hint = threading.Lock()")
    cells.run("def f(x: Hint):\n    'Doubles.'\n    return x * K  # twice")
    assert cells.fingerprint().digest == first.digest


def test_what_is_held_counts_the_same_once_its_cell_has_run_again(cells):
    cell = "def g(x): return x\nclass B: pass\nclass C(B):\n    def __call__(self, x): return g(x)"
    cells.run(cell, "held, instance = g, C()")
    first = [cells.fingerprint(name).digest for name in ("held", "instance")]
    assert [cells.run(cell).fingerprint(name).digest for name in ("held", "instance")] == first


def test_a_change_is_named_by_its_variable(cells):
    first = cells.run("K = 2\ndef f(x): return x * K").fingerprint()
    assert cells.run("K = 3").fingerprint().changes_since(first) == ["captured.py: K changed"]


def test_the_global_generator_is_not_frozen_into_the_fingerprint(cells):
    cells.run("from random import random\nfrom numpy.random import rand")
    first = cells.run("def f(x): return random() + rand()").fingerprint()
    assert cells.run("f(0)").fingerprint().digest == first.digest


def test_what_can_be_imported_keeps_its_name(cells, monkeypatch):
    monkeypatch.syspath_prepend(cells.root)
    (cells.root / "own_words.py").write_text("def clean(x): return x")
    cells.run("from own_words import clean\nfrom json import dumps")
    cells.run("from shardline.transforms.text import Tokenize")
    assert [cells.target(name) for name in ("clean", "dumps", "Tokenize")] == [
        "own_words:clean",
        "json:dumps",
        "shardline.transforms.text:Tokenize",
    ]
    assert not (cells.root / ".shardline").exists()


def test_an_edit_to_a_module_that_a_cell_uses_counts(cells, monkeypatch):
    monkeypatch.syspath_prepend(cells.root)
    module = cells.root / "own_scales.py"
    module.write_text("K = 2\ndef make(k): return lambda x: x * k * K\nclass C:\n    pass")
    cells.run("from own_scales import C, make\ng, c = make(5), C()\nf = lambda x: c and g(x)")
    first = cells.fingerprint()
    assert cells.captured()(1) == 10
    assert cells.fingerprint().digest == first.digest

    module.write_text(module.read_text().replace("K = 2", "K = 3"))
    assert "own_scales.py: K changed" in cells.fingerprint().changes_since(first)


@pytest.mark.parametrize("way", ["own_limits.scaled", "scaled"])
def test_what_a_cell_sets_in_a_module_of_the_project_counts(cells, monkeypatch, way):
    monkeypatch.syspath_prepend(cells.root)
    monkeypatch.delitem(sys.modules, "own_limits", raising=False)
    (cells.root / "own_limits.py").write_text("K = 2\ndef scaled(x): return x * K")
    cells.run("import own_limits\nfrom own_limits import scaled", f"def f(x): return {way}(x)")
    first = cells.run("own_limits.K = 3").fingerprint()
    assert cells.captured()(1) == 3
    assert cells.run("own_limits.K = 4").fingerprint().digest != first.digest
    assert cells.captured()(1) == 4
