"""A stage with `reads` depends on those columns alone, and stores only what it makes."""

import pytest

from shardline import ConfigError, DataError, StageError
from shardline.tables import writer
from tests.projects import ran

SCORE = """
    def f(batch, log, rng):
        print(len(batch["text"]), file=open(log, "a"))
        scores = [len(text) for text in batch["text"]]
        return {"score": scores, "noise": rng.random(len(scores))}
"""


def rows(note="a", count=6):
    return [{"id": i, "text": "x" * i, "note": f"{note}{i}"} for i in range(count)]


def arrow_bytes(project):
    return sum(path.stat().st_size for path in project.store.glob("blobs/*/*.arrow"))


def test_an_edit_to_another_column_reruns_nothing_and_keeps_the_random_numbers(project, calls):
    project.data(rows()).map(SCORE, reads=["text"], args={"log": calls.path})
    before = project.table()
    assert (before.schema.names, calls.rows()) == (["id", "text", "note", "score", "noise"], 6)
    report = project.data(rows("b")).materialize()
    assert ran(report) == {"source": 1}
    assert (calls.rows(), report.stages[1].rows_run, report.stages[1].rows_reused) == (0, 0, 6)
    after = project.table()
    assert after["note"][0].as_py() == "b0"
    assert after.drop_columns("note") == before.drop_columns("note")
    assert ran(project.materialize({"stages.m.remove_columns": ["note"]})) == {}


def test_the_function_gets_no_other_column(project):
    project.data(rows()).map("def f(b): return {'n': b['note']}", reads=["text"])
    with pytest.raises(StageError, match=r"note \(the columns are: text\)"):
        project.materialize()
    with pytest.raises(ConfigError, match="reads names 'txt', and the columns here are: id, text"):
        project.materialize({"stages.m.reads": ["txt"]})


@pytest.mark.parametrize(
    ("code", "options"),
    [
        ("return {'text': [t + '!' for t in b['text']], 'n': [1] * len(b['text'])}", {}),
        ("return {'note': b['text']}", {}),
        ("b['n'] = b.pop('text'); return b", {}),
        ("return {'n': b['text']}", {"remove_columns": ["text", "id"]}),
        ("return {'text': b['text']}", {"remove_columns": ["text"]}),
        ("return {'text': b['text'] * 2}", {"remove_columns": ["id", "note"]}),
        ("return [{'n': n} for n in range(len(b['text']) % 3)]", {"batched": False}),
        ("return {'n': [12 // len(t) for t in b['text']]}", {"max_bad_rows": 1}),
        ("return {'n': [len(t) / 2 if t > 'xx' else None for t in b['text']]}", {}),
    ],
)
def test_the_rows_are_those_of_the_same_function_without_reads(project, code, options):
    project.data(rows()[:3], rows()[3:]).map(f"def f(b): {code}", batch_size=2, **options)
    expected, aside = project.table(), project.open().set_aside()
    project.map(f"def f(b): {code}", batch_size=2, reads=["text"], **options)
    assert project.table() == expected
    assert project.open().set_aside() == aside


def test_other_rows_than_it_got_cannot_join_the_unread_columns(project):
    code = "def f(b): return {'text': b['text'][::-1] * 2}"
    project.data([{"text": "a"}]).map(code, reads=["text"]).materialize()
    for text in ("a", "b"):  # from the cache, and not
        with pytest.raises(DataError, match=r"remove_columns: \[id\]"):
            project.data([{"text": text, "id": 1}]).materialize()


@pytest.mark.parametrize("reads", [{}, {"reads": ["id"]}], ids=str)
@pytest.mark.parametrize("shard_bytes", [writer.SHARD_BYTES, 41_000])
def test_a_map_stores_only_the_columns_that_it_made(project, monkeypatch, reads, shard_bytes):
    monkeypatch.setattr(writer, "SHARD_BYTES", shard_bytes)
    data = [{"id": i, "text": f"{i:1000}"} for i in range(200)]
    project.data(data).materialize()
    before = arrow_bytes(project)
    project.map("def f(b): return {**b, 'w': ['w' * 50] * len(b['id'])}", **reads)
    assert project.rows() == [row | {"w": "w" * 50} for row in data]
    assert arrow_bytes(project) < 1.15 * before


def test_a_fit_with_reads_is_not_fitted_again(project):
    code = "class N:\n def partial(s, b): return list(b)\n def merge(s, p): return p[0]"
    project.data(rows()).write({"steps.py": code})
    project.configure(stages=[{"name": "n", "fit": "steps:N", "reads": ["text"]}]).materialize()
    assert ran(project.data(rows("b")).materialize()) == {"source": 1}
