import runpy

import pytest

from shardline.errors import ConfigError
from shardline.usercode.capture import target_of, values

SHARED = """
def make():
    count = 0
    def up():
        nonlocal count
        count += 1
    return up, lambda: count
THING = make()
"""


@pytest.mark.parametrize(
    ("cell", "problem"),
    [
        ("import threading; THING = threading.Lock()", "`THING`.* cannot be copied.*lock"),
        ("THING = {'log': open('/dev/null')}; THING['log'].close()", "`THING`.* holds a file"),
        ("THING = (n for n in range(3))", "`THING`.* cannot be copied.*generator"),
        ("THING = eval('lambda: 1')", "`THING`.* has no source"),
        ("THING = type('Made', (), {})", "`THING`.* has no source"),
        ("import types; THING = types.ModuleType('loose')", "`THING`.* module loose"),
        ("import numpy; THING = numpy.zeros(1 << 18)", "`THING`.* too large.* 1 MiB"),
        ("THING = lambda: globals().get('K', 1)", "`THING`.* calls `globals"),
        (SHARED, "`count`.* shared by functions"),
    ],
)
def test_what_cannot_be_captured_is_named_with_the_way_to_it(cells, monkeypatch, cell, problem):
    monkeypatch.setattr(values, "MAX_BYTES", 1 << 20)
    cells.run(cell, "def helper(): return THING", "def f(x): return helper()")
    with pytest.raises(ConfigError, match=problem) as error:
        cells.target()
    assert "Cannot capture f" in str(error.value)
    assert "through helper" in str(error.value)


def test_a_script_that_was_edited_since_it_started_is_refused(tmp_path):
    script = tmp_path / "script.py"
    script.write_text("def f(x): return x + 1")
    function = runpy.run_path(str(script), run_name="__main__")["f"]
    assert target_of(function, tmp_path).endswith(":f")

    script.write_text("def f(x): return x + 100")
    with pytest.raises(ConfigError, match="If you edited that file, run it again"):
        target_of(function, tmp_path)
