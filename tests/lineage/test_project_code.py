import os
import pickle
import py_compile
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata

import pytest

from shardline.errors import ConfigError
from shardline.lineage import ProjectCode

LATE_IMPORT = "def f():\n  from tasks import h\n  return h.N"


def test_a_new_view_sees_an_edit_that_the_bytecode_cache_would_hide(tmp_path, write):
    path = write(tmp_path, {"tasks/s.py": "def f(): return 1"}) / "tasks/s.py"
    py_compile.compile(path)
    old, stat = ProjectCode(tmp_path), path.stat()
    fingerprint = old.fingerprint("tasks.s:f")
    path.write_text("def f(): return 2")
    os.utime(path, ns=(stat.st_atime_ns, stat.st_mtime_ns))

    new = ProjectCode(tmp_path)
    assert new.load("tasks.s:f")() == 2
    assert new.fingerprint("tasks.s:f").changes_since(fingerprint) == ["tasks/s.py: f changed"]
    assert old.load("tasks.s:f")() == 1


def test_functions_keep_their_own_project_in_any_thread(tmp_path, write):
    def run(number):
        files = {"tasks/s.py": LATE_IMPORT, "tasks/h.py": f"N = [{number}]"}
        code = ProjectCode(write(tmp_path / str(number), files))
        function = code.load("tasks.s:f")
        code.fingerprint("tasks.s:f")
        return function

    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda function: function(), list(pool.map(run, range(8))))
        assert list(results) == [[number] for number in range(8)]


def test_loaded_classes_pickle_after_a_fingerprint(tmp_path, write):
    code = ProjectCode(write(tmp_path, {"tasks/s.py": "class C: words = []"}))
    cls = code.load("tasks.s:C")
    code.fingerprint("tasks.s:C")
    assert type(pickle.loads(pickle.dumps(cls()))) is cls


def test_what_was_loaded_or_run_before_does_not_count(tmp_path, write):
    files = {
        "tasks/s.py": "SEEN = []\ndef f(): SEEN.append(1)",
        "tasks/other.py": "from .s import SEEN\nSEEN.append(2)\ndef g(): pass",
    }
    expected = ProjectCode(write(tmp_path, files)).fingerprint("tasks.s:f")
    code = ProjectCode(tmp_path)
    code.fingerprint("tasks.other:g")
    code.load("tasks.other:g")
    code.load("tasks.s:f")()
    assert code.fingerprint("tasks.s:f") == expected


def test_a_path_spelt_in_the_source_is_the_same_in_a_shipped_copy(tmp_path, write):
    files = {"tasks/s.py": f"P = ['{tmp_path}/a/words.txt']\ndef f(): return P"}
    here, there = (ProjectCode(write(tmp_path / name, files)) for name in "ab")
    assert here.fingerprint("tasks.s:f") == there.fingerprint("tasks.s:f")


@pytest.mark.slow
def test_a_torch_tensor_counts_by_its_elements(tmp_path, write):
    pytest.importorskip("torch")
    source = "import torch\nX = torch.tensor([[int(open('n').read()), 0]]).T\ndef f(): return X"
    first, same, other = (
        ProjectCode(write(tmp_path, {"s.py": source, "n": n})).fingerprint("s:f") for n in "112"
    )
    assert first == same != other


def test_a_model_is_fingerprinted_without_importing_its_libraries(tmp_path, write):
    source = """
        import os
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
        import keras
        WIDTH = 2 * 32
        UNRELATED = {}
        @keras.saving.register_keras_serializable("x")
        class Mean(keras.layers.Layer):
            def call(self, x): return x
        def build(width=WIDTH): return keras.Sequential([Mean()])
    """
    script = (
        "import sys, pathlib; from shardline.lineage import ProjectCode;"
        "print(*ProjectCode(pathlib.Path()).fingerprint('models:build').libraries,"
        "{'keras', 'tensorflow', 'numpy'} & set(sys.modules))"
    )
    write(tmp_path, {"models.py": source})
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.strip() == "keras python tensorflow set()"


def test_libraries_count_by_their_distributions(tmp_path, write):
    source = """
        import yaml, shardline.digests
        from google.protobuf import message
        def f(): return yaml.dump, message.Message, shardline.digests.digest_of
    """
    code = ProjectCode(write(tmp_path, {"s.py": source, "yaml/a.yaml": "", "shardline/x.py": ""}))
    expected = {name: metadata.version(name) for name in ["protobuf", "pyyaml", "shardline"]}
    python = "{}.{}".format(*sys.version_info)
    assert code.fingerprint("s:f").libraries == expected | {"python": python}
    assert code.fingerprint("yaml:dump").libraries["pyyaml"] == expected["pyyaml"]
    assert code.fingerprint("yaml:dump").digest != code.fingerprint("yaml:load").digest


def test_an_argument_names_a_file_only_for_a_native_reader(tmp_path, write):
    source = "import sqlite3\ndef f(db): return sqlite3.connect(db)\ndef g(db): return open(db)"
    code = ProjectCode(write(tmp_path, {"s.py": source, "assets/a.db": ""}))
    args = {"db": ["./assets/a.db", "missing.db", "assets"]}
    assert list(code.fingerprint("s:f", args).files) == ["assets/a.db"]
    assert not code.fingerprint("s:f").files
    assert not code.fingerprint("s:g", args).files


@pytest.mark.parametrize("method", ["load", "fingerprint"])
@pytest.mark.parametrize(
    ("target", "source", "message"),
    [
        ("tasks.text.clean", "", "Write module:name"),
        ("task.text:clean", "", "no module task .* Did you mean tasks"),
        ("tasks.txt:clean", "", "no module tasks.txt .* Did you mean text"),
        ("tasks.text:claen", "def clean(): pass", "has no claen. Did you mean clean"),
        ("tasks.text:C.rn", "class C:\n  def run(): pass", "C has no rn. Did you mean run"),
        ("json:dumbs", "", "Did you mean dumps"),
        ("tasks.text:f", "\ndef f(:", "Syntax error in tasks/text.py, line 2"),
        ("tasks.text:f", "import absent\ndef f(): pass", r"(?s)text.py, line 1: .*named '?absent"),
        ("tasks.text:f", "import tasks.gone\ndef f(): pass", "named '?tasks.gone"),
        (
            "tasks.text:f",
            "import json\nf = json.loads('')",
            r"failed:\n  tasks/text.py, line 2: f = json.loads\(''\)\njson.decoder.JSONDecodeError",
        ),
    ],
)
def test_a_bad_target_gets_one_clear_message(tmp_path, write, method, target, source, message):
    code = ProjectCode(write(tmp_path, {"tasks/__init__.py": "", "tasks/text.py": source}))
    with pytest.raises(ConfigError, match=message):
        getattr(code, method)(target)


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("X = {'a': (n for n in [])}", "holds a builtins.generator"),
        ("with open(__file__) as file: X = (n for n in file); Y = X", "holds a builtins.generator"),
        ("import os\nX = os.environ", "whole environment"),
        ("import random\nX = random.Random()", "differs each time"),
        ("import uuid\nX = uuid.uuid4().hex", "differs each time"),
        ("X = []\nfor _ in range(5000): X = [X]", "nested more than 100 levels"),
    ],
)
def test_a_value_without_a_stable_digest_is_refused_by_name(tmp_path, write, source, problem):
    code = ProjectCode(write(tmp_path, {"tasks/s.py": f"{source}\ndef f(): return X"}))
    with pytest.raises(ConfigError, match=f"tasks/s.py: X .*{problem}.*__init__.*`version:`"):
        code.fingerprint("tasks.s:f")
