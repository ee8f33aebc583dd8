import pyarrow as pa
import pytest

from shardline.errors import ConfigError, DataError, StageError
from tests.projects import ran, reasons

COUNT = """
    def square(n):
        return n * n

    def rows(stop, start=0):
        for n in range(start, stop):
            yield {"n": square(n)}
"""


def generate(project, code, *entries, **options):
    train = [{"generator": "make:rows", **entry} for entry in entries or [{}]]
    return project.write({"make.py": code}).source(train, **options)


def test_rows_and_tables_keep_their_order_and_widen(project):
    code = """
        import pyarrow as pa
        def rows():
            yield {"a": 1}
            yield pa.table({"a": [2.5], "b": ["x"]})
            yield {"b": "y"}
    """
    assert generate(project, code, shard_rows=1).table().to_pydict() == {
        "a": [1.0, 2.5, None],
        "b": [None, "x", "y"],
    }


def test_arrays_become_tensors_even_from_one_reused_buffer(project):
    code = """
        import numpy as np
        def rows():
            row = {"x": np.zeros((2, 2), np.uint8)}
            for n in range(3):
                row["x"][:] = n
                yield row
    """
    column = generate(project, code).table()["x"]
    assert column.type == pa.fixed_shape_tensor(pa.uint8(), [2, 2])
    assert column.to_pylist() == [[0] * 4, [1] * 4, [2] * 4]


def test_an_edit_reruns_with_its_reason_and_a_comment_does_not(project):
    assert generate(project, COUNT, {"args": {"stop": 3}}).rows() == [{"n": n} for n in (0, 1, 4)]
    project.edit("make.py", "n * n", "n * n  # area")
    assert ran(project.plan()) == {}
    project.edit("make.py", "n * n", "n + n")
    assert reasons(project.plan(), "source") == ["make.py: square changed"]
    assert project.rows()[1] == {"n": 2}


def test_each_generator_of_a_list_is_cached_apart(project):
    first = {"args": {"stop": 2}}
    generate(project, COUNT, first, {"args": {"start": 2, "stop": 3}}).materialize()
    generate(project, COUNT, first, {"args": {"start": 2, "stop": 4}})
    assert reasons(project.plan(), "source") == ["stop (#2) 3 → 4"]
    assert ran(project.materialize()) == {"source": 1}
    assert [row["n"] for row in project.rows()] == [0, 1, 4, 9]


def test_a_declared_file_is_tracked_and_an_undeclared_one_refused(project):
    code = "def rows(words=None):\n    yield {'w': open(words or 'words.txt').read()}"
    project.write({"words.txt": "a"})
    with pytest.raises(StageError, match=r"read words\.txt"):
        generate(project, code).materialize()
    assert generate(project, code, {"files": {"words": "words.txt"}}).rows() == [{"w": "a"}]
    project.write({"words.txt": "b"})
    assert reasons(project.plan(), "source") == ["1 file changed: words.txt"]
    assert project.rows() == [{"w": "b"}]


def test_cache_false_runs_every_time_and_a_version_pins(project):
    code = "import time\ndef rows():\n    yield {'t': time.time_ns()}"
    generate(project, code, {"cache": False})
    assert project.rows() != project.rows()
    assert reasons(project.plan(), "source") == ["cache: false"]
    before = generate(project, code, {"version": 1}).rows()
    project.edit("make.py", "'t'", "'u'")
    assert project.rows() == before


def test_random_rows_are_the_same_on_a_forced_rerun(project):
    code = "import random\ndef rows(rng):\n    yield {'a': random.random(), 'b': rng.random()}"
    before = generate(project, code).rows()
    assert ran(project.materialize(force=["source"])) == {"source": 1}
    assert project.rows() == before


def test_columns_and_types_apply(project):
    code = "def rows():\n    yield {'a': 1, 'b': 2, 'c': 3}"
    table = generate(project, code, columns=["c", "a"], types={"a": "int8"}).table()
    assert table.schema == pa.schema({"c": pa.int64(), "a": pa.int8()})
    with pytest.raises(DataError, match="no column 'd'"):
        generate(project, code, columns=["a", "d"]).materialize()


@pytest.mark.parametrize(
    ("body", "entry", "error", "message"),
    [
        ("yield {'a': 1 / 0}", {}, StageError, r'(?s)make\.py", line 2.*ZeroDivisionError'),
        ("yield 1", {}, DataError, "make:rows: it yielded int"),
        ("return {'a': [1]}", {}, DataError, "it returned dict"),
        ("yield from [{'a': 1}, {'a': 'x'}]", {}, DataError, "'a' .* int and str"),
        ("yield {}", {"args": {"n": 1}}, ConfigError, "unexpected keyword argument 'n'"),
        ("yield {}", {"arg": {}}, ConfigError, r"unknown key source\.splits\.train\.0\.arg\."),
    ],
)
def test_a_mistake_is_named(project, body, entry, error, message):
    with pytest.raises(error, match=message) as caught:
        generate(project, f"def rows():\n    {body}", entry).materialize()
    assert "src/shardline/" not in str(caught.value)
