"""What a map function may return, and what becomes of it."""

import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from shardline import ConfigError, DataError, ShardlineError, StageError
from shardline.formats.arrow import read_arrow
from tests.projects import ran, save_tokenizer

ROWS = [{"v": v} for v in range(4)]


@pytest.fixture(params=["batches", "shards"])
def halves(request, project):
    """Four rows that a function meets as two batches of one shard, or as two shards."""
    project.data(*([ROWS] if request.param == "batches" else [ROWS[:2], ROWS[2:]]))

    def mapped(first, second, **options):
        code = f"def f(b): return {first} if b['v'][0] == 0 else {second}"
        return project.map(code, batch_size=2, **options).table()

    return mapped


@pytest.mark.parametrize(
    ("first", "second", "kind"),
    [
        ([None, None], ["x", "x"], pa.string()),
        ([[], []], [[2], [3]], pa.list_(pa.int64())),
        ([1, 2], [2.5, None], pa.float64()),
        ([{"a": None}] * 2, [{"a": "x"}] * 2, pa.struct({"a": pa.string()})),
    ],
)
def test_types_widen_across_batches_and_shards(halves, project, first, second, kind):
    column = halves({"w": first}, {"w": second})["w"]
    assert (column.type, column.to_pylist()) == (kind, first + second)
    assert {read_arrow(path)["w"].type for path in project.open().files("arrow")} == {kind}
    assert project.materialize().is_cached


def test_a_column_that_some_batches_lack_is_null_there(halves):
    assert halves({}, {"w": [1, 2]})["w"].to_pylist() == [None, None, 1, 2]


def test_floats_under_the_name_of_an_integer_column_are_floats(halves):
    assert halves({"v": [0.0, 1.0]}, {"v": [2.0, 3.0]})["v"].type == pa.float64()


def test_no_rows_for_a_batch_or_a_shard_drops_just_those(halves):
    assert halves({"w": []}, {"w": ["a", "b"]}).to_pydict() == {"v": [2, 3], "w": ["a", "b"]}
    assert halves({"v": []}, {"v": []}).to_pydict() == {"v": []}


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ({"w": [1, 2]}, {"w": ["007", "8"]}, "column 'w' is int64 in some rows and string in"),
        ({"w": [2**53 + 1, 0]}, {"w": [0.5, 1]}, "column 'w' .* would lose data"),
        ({}, {"w": [1, "007"]}, "column 'w' cannot be stored. It holds int and str"),
        ({}, {"w": [1.5, True]}, "column 'w' cannot be stored. It holds bool and float"),
        ({}, {"w": ["a", b"b"]}, "column 'w' cannot be stored. It holds bytes and str"),
        ({}, {"v": [], "w": [5, 6]}, "'v' has 0, 'w' has 2"),
        ({}, {"w": [1, 2, 3]}, r"3 rows from 2.*remove_columns: \[v\]"),
        ({}, {"w": "ab"}, "column 'w' is one str"),
        ({}, [1, 2], "returned list"),
        ({}, {"w": [{"a"}, {"b"}]}, "a set has no order"),
    ],
)
def test_what_cannot_be_kept_is_an_error(halves, first, second, message):
    with pytest.raises(DataError, match=rf"Stage m \(train\): .*{message}"):
        halves(first, second)


@pytest.mark.parametrize(
    ("body", "options", "expected"),
    [
        ("return {'w': b['v']}", {"remove_columns": "v"}, {"w": [1, 2]}),
        ("return {'v': [9, 9]}", {"remove_columns": "v"}, {"v": [9, 9]}),
        ("return {'v': b['v']}", {"remove_columns": "v"}, {"v": [1, 2]}),
        ("return {'v': min(b['v'], 1)}", {"batched": False, "remove_columns": "v"}, {"v": [1, 1]}),
        ("b['w'] = [3, 4]; return b", {"remove_columns": "v"}, {"w": [3, 4]}),
        ("return {**b, 'w': (b | {})['v'] + []}", {}, {"v": [1, 2], "w": [1, 2]}),
        ("import json; return {'v': [json.dumps(b)]}", {}, {"v": ['{"v": [1, 2]}']}),
        (
            "import copy; return {'w': copy.deepcopy(b)['v'] + b.copy()['v'][:0]}",
            {},
            {"v": [1, 2], "w": [1, 2]},
        ),
        (
            "import pandas; return pandas.DataFrame(b).assign(w=['a', None])",
            {},
            {"v": [1, 2], "w": ["a", None]},
        ),
        ("assert b['v']", {}, {"v": [1, 2]}),
        ("b['w'] = b.pop('v'); return b", {}, {"w": [1, 2]}),
        ("return {'v': [v for v in b['v'] for _ in range(v)]}", {}, {"v": [1, 2, 2]}),
        ("return {'w': b['v'] * 2}", {"batch_format": "numpy"}, {"v": [1, 2], "w": [2, 4]}),
        ("return b.slice(1)", {"batch_format": "arrow"}, {"v": [2]}),
        ("return b.to_pandas().assign(v=0)", {"batch_format": "arrow"}, {"v": [0, 0]}),
        ("return {'w': b['v'] * 2}", {"batched": False}, {"v": [1, 2], "w": [2, 4]}),
        ("return [b] * (b['v'] - 1) * 2", {"batched": False}, {"v": [2, 2]}),
        ("return {'w': 0}", {"batched": False, "remove_columns": "v"}, {"w": [0, 0]}),
    ],
)
def test_results_join_the_input_as_in_datasets(project, body, options, expected):
    project.data([{"v": 1}, {"v": 2}]).map(f"def f(b): {body}", **options)
    assert project.table().to_pydict() == expected


def test_a_column_to_remove_must_exist(project):
    with pytest.raises(ConfigError, match="names 'x', and the columns here are: v"):
        project.data(ROWS).map("def f(b): return b", remove_columns=["x"]).materialize()


def parquet(project, table):
    pq.write_table(table, project.root / "t.parquet")
    return project.configure(source={"splits": {"train": "t.parquet"}})


@pytest.mark.parametrize("batch_format", ["python", "numpy"])
def test_filtering_keeps_every_type_and_value(project, batch_format):
    table = pa.table(
        {
            "small": pa.array([1, None, 3], pa.int8()),
            "huge": pa.array([2**64 - 1, 1, 2], pa.uint64()),
            "single": pa.array([0.1, 0.2, 0.3], pa.float32()),
            "ids": pa.array([[1], [], [2]], pa.list_(pa.int32())),
            "at": pa.array([1, 2, 3], pa.timestamp("ms")),
            "image": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((3, 2, 2), np.uint8)),
        }
    )
    code = "def f(b): return {name: values[:2] for name, values in b.items()}"
    assert parquet(project, table).map(code, batch_format=batch_format).table() == table[:2]


def test_a_time_zone_is_kept_and_never_guessed(project):
    parquet(project, pa.table({"at": pa.array([0, 0], pa.timestamp("s"))}))
    code = "from datetime import UTC\ndef f(b): return {'at': [b['at'][0].replace(tzinfo=UTC), %s]}"
    assert project.map(code % "None").table()["at"].type.tz == "UTC"
    with pytest.raises(DataError, match="some have a time zone"):
        project.map(code % "b['at'][1]").materialize()


def test_numpy_and_arrow_batches_are_views_of_the_shard(project):
    code = """
        import pyarrow as pa
        def f(b):
            before = pa.total_allocated_bytes()
            image = b["image"]
            copied = image.flags.writeable or pa.total_allocated_bytes() > before
            return {"copied": [copied] * len(image), "half": image[:, ::2]}
    """
    images = np.arange(6 * 4 * 3, dtype=np.float32).reshape(6, 4, 3)
    table = pa.table({"image": pa.FixedShapeTensorArray.from_numpy_ndarray(images)})
    result = parquet(project, table).map(code, batch_format="numpy", batch_size=4).table()
    assert result["copied"].to_pylist() == [False] * 6
    np.testing.assert_array_equal(result["half"].chunk(0).to_numpy_ndarray(), images[:, ::2])


@pytest.mark.slow
def test_a_tokenizers_batch_encoding_is_a_result(project):
    save_tokenizer(project.root / "t.json", ["a", "b"])
    code = """
        from transformers import PreTrainedTokenizerFast
        class f:
            def __init__(self, path):
                self.tokenizer = PreTrainedTokenizerFast(tokenizer_file=path)
            def __call__(self, batch):
                return self.tokenizer(batch["text"])
    """
    [row] = project.data([{"text": "b a"}]).map(code, files={"path": "t.json"}).rows()
    assert (row["input_ids"], row["attention_mask"]) == ([3, 2], [1, 1])


@pytest.mark.slow
def test_a_column_may_pass_two_gigabytes_in_one_batch(project):
    project.data([{"v": v} for v in range(34)])
    project.map("def f(b): return {'blob': [bytes(1 << 26)] * len(b['v'])}")
    table = project.table()
    assert table["v"].to_pylist() == list(range(34))
    assert table["blob"].nbytes > 2**31
    shutil.rmtree(project.store)


def test_a_stage_may_be_limited_to_some_splits(project):
    project.data([{"v": 1}], [{"v": 2}]).map("def f(b): return {'v': [0]}", splits=["train"])
    project.configure(source={"splits": {"train": "in/000.jsonl", "test": "in/001.jsonl"}})
    assert (project.rows(), project.rows("test")) == ([{"v": 0}], [{"v": 2}])


def test_random_numbers_are_the_same_on_every_rerun_and_differ_by_batch(project):
    code = """
        import random, numpy as np
        def f(b, rng):
            return {"a": [rng.random()], "b": [random.random()], "c": [np.random.rand()]}
    """
    first = project.data(ROWS[:2], ROWS[2:]).map(code, batch_size=1).table()
    project.materialize(force=["m"])
    assert project.table() == first
    assert all(len(first[name].unique()) == 4 for name in "abc")
    assert project.map(code, batch_size=1, seed=1).table() != first


def test_retries_repeat_a_batch_that_raises(project):
    code = """
        class f:
            calls = 0
            def __call__(self, batch):
                self.calls += 1
                assert self.calls > 2
                return batch
    """
    with pytest.raises(StageError, match="AssertionError"):
        project.data(ROWS).map(code, retries=1).materialize()
    assert project.map(code, retries=2).rows() == ROWS


class TestErrorBudget:
    CODE = "def f(b): return {'w': [12 // (v % 5) for v in b['v']]}"

    @pytest.fixture
    def project(self, project):
        return project.data([{"v": v} for v in range(7)], [{"v": v} for v in range(7, 12)])

    @pytest.mark.parametrize("budget", [3, 0.25])
    def test_bad_rows_are_set_aside_with_their_reason(self, project, budget):
        report = project.map(self.CODE, max_bad_rows=budget).materialize()
        project.configure(export=["tfrecord"])
        assert (report.stages[1].rows, report.stages[1].rows_set_aside) == (9, 3)
        assert [row["v"] for row in project.rows()] == [1, 2, 3, 4, 6, 7, 8, 9, 11]
        aside = project.open().set_aside().to_pydict()
        assert aside["v"] == [0, 5, 10]
        assert aside["_error"][0] == "ZeroDivisionError: integer division or modulo by zero"

    @pytest.mark.parametrize("budget", [0, 1, 2])
    def test_too_many_fail_the_stage_even_when_they_are_cached(self, project, budget):
        with pytest.raises(StageError):
            project.map(self.CODE, max_bad_rows=budget).materialize()
        project.map(self.CODE, max_bad_rows=3).materialize()
        with pytest.raises(StageError, match="max_bad_rows"):
            project.map(self.CODE, max_bad_rows=budget).materialize()

    def test_an_undeclared_file_is_no_bad_row(self, project):
        project.write({"x.txt": ""}).map("def f(b): open('x.txt'); return b", max_bad_rows=99)
        with pytest.raises(ShardlineError, match=r"x\.txt"):
            project.materialize()


class TestHoldout:
    @pytest.fixture
    def project(self, project):
        stage = {"name": "cut", "holdout": {"key": "id", "fraction": 0.2}}
        return project.data([{"id": i // 2} for i in range(2000)]).configure(stages=[stage])

    def ids(self, project):
        return [project.table(split)["id"].to_pylist() for split in ("train", "validation")]

    def test_every_key_is_on_one_side(self, project):
        train, validation = self.ids(project)
        assert len(train) + len(validation) == 2000
        assert not set(train) & set(validation)
        assert 320 < len(validation) < 480

    def test_no_row_moves_when_data_is_added(self, project):
        _, before = self.ids(project)
        project.write({"in/new.jsonl": '{"id": 5000}'})
        assert ran(project.materialize()) == {"source": 1, "cut": 2}
        project.write({"in/wider.jsonl": '{"id": 0.5}'})
        assert self.ids(project)[1][: len(before)] == before
