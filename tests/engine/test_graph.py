"""Several sources, `from`, and `concat`."""

import pytest

from shardline import ConfigError, DataError
from tests.projects import jsonl, ran

SOURCES = {
    "web": {"splits": {"train": "web/*.jsonl", "validation": "held.jsonl"}},
    "books": {"splits": {"train": "books.jsonl"}},
}
FILES = {
    "web/1.jsonl": jsonl([{"text": "w1", "n": 1}]),
    "web/2.jsonl": jsonl([{"text": "w2", "n": 2}]),
    "held.jsonl": jsonl([{"text": "h", "n": 3}]),
    "books.jsonl": jsonl([{"n": 0.5, "text": "b", "title": "t"}]),
    "steps.py": """
        def upper(b): return {"text": [text.upper() for text in b["text"]]}
        def train(session):
            print(session.data["train"].to_arrow()["text"].to_pylist())
            open("../model.txt", "w").close()
            return "../model.txt"
    """,
}
UPPER = {"name": "upper", "map": "steps:upper"}


@pytest.fixture
def graph(project):
    del project.settings["source"]
    return project.write(FILES).configure(sources=SOURCES)


def texts(project, split="train", stage=None):
    return project.open(split, stage).to_arrow()["text"].to_pylist()


def test_a_stage_reads_the_one_before_or_the_first_source_unless_it_says(graph):
    stages = [UPPER, {**UPPER, "name": "loud", "from": "books"}, {"name": "all", "where": "true"}]
    graph.configure(stages=stages).materialize()
    assert (texts(graph, stage="upper"), texts(graph)) == (["W1", "W2"], ["B"])
    with pytest.raises(ConfigError, match=r"last stage gives no validation rows.*web, upper"):
        graph.open("validation")
    graph.edit("books.jsonl", '"b"', '"c"')
    assert ran(graph.materialize()) == {"books": 1, "loud": 1}


def test_a_stage_may_read_one_that_is_listed_after_it(graph):
    stages = [{"name": "all", "concat": ["upper", "books"]}, {**UPPER, "from": "web"}]
    graph.configure(stages=stages).materialize()
    assert texts(graph, stage="all") == ["W1", "W2", "b"]


def test_concat_widens_types_and_labels_each_row(graph):
    graph.configure(stages=[{"name": "all", "concat": ["web", "books"], "label": "origin"}])
    assert graph.rows() == [
        {"text": "w1", "n": 1.0, "title": None, "origin": "web"},
        {"text": "w2", "n": 2.0, "title": None, "origin": "web"},
        {"text": "b", "n": 0.5, "title": "t", "origin": "books"},
    ]
    assert graph.rows("validation") == [{"text": "h", "n": 3, "origin": "web"}]
    assert graph.plan().is_cached
    with pytest.raises(ConfigError, match="`label` is 'text'"):
        graph.materialize({"stages.all.label": "text"})


def test_concat_copies_no_rows_and_later_stages_keep_their_results(graph):
    graph.write({"books.jsonl": jsonl([{"text": "b", "n": 4}])})
    graph.configure(stages=[UPPER]).materialize()
    before = set(graph.store.glob("blobs/*/*"))
    graph.configure(stages=[{"name": "all", "concat": ["books", "web"]}]).materialize()
    assert set(graph.store.glob("blobs/*/*")) == before
    graph.configure(stages=[*graph.settings["stages"], UPPER])
    assert ran(graph.materialize()) == {"upper": 1}


def test_concat_names_a_column_whose_types_clash(graph):
    graph.write({"books.jsonl": jsonl([{"n": "x"}])})
    with pytest.raises(DataError, match=r"rows of books: column 'n' is int64 .* and string"):
        graph.configure(stages=[{"name": "all", "concat": ["web", "books"]}]).materialize()


def test_the_export_and_training_may_name_their_stage(graph, capsys):
    export, train = {"format": "tfrecord", "from": "web"}, {"function": "steps:train"}
    graph.configure(stages=[UPPER], export=[export], train={**train, "from": "books"})
    graph.configure(feed={"batch_size": 1})
    graph.materialize(train=True)
    assert "['b']" in capsys.readouterr().out
    assert len(graph.open(stage="web").files("tfrecord")) == 2
    with pytest.raises(ConfigError, match="no TFRecord files"):
        graph.open().files("tfrecord")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"stages": [{**UPPER, "from": "wbe"}]}, "stages.upper: there is no source or stage 'wbe'"),
        ({"stages": [{**UPPER, "from": "upper"}]}, "cycle: upper → upper"),
        ({"stages": [{**UPPER, "from": "b"}, {"name": "b", "where": "true"}]}, "cycle"),
        ({"stages": [{**UPPER, "name": "web"}]}, "the name 'web' is taken"),
        ({"stages": [{**UPPER, "from": "tfrecord"}], "export": ["tfrecord"]}, "cycle|no source"),
        ({"stages": [{**UPPER, "from": "books", "splits": "validation"}]}, "a split named"),
        ({"stages": [{"name": "all", "concat": ["web"], "from": "web"}]}, "Remove `from`"),
        ({"train": {"function": "steps:train", "from": "x"}}, "train: there is no source or"),
        ({"source": SOURCES["web"]}, "not both"),
        ({"sources": {"web": {"splits": {"train": "none/*"}}}}, r"sources\.web\.splits\.train"),
    ],
)
def test_a_bad_graph_is_refused_by_name(graph, settings, message):
    with pytest.raises(ConfigError, match=message):
        graph.configure(**settings).plan()


def test_branches_run_side_by_side(graph, ray_address, tmp_path):
    code = """
        import os, time
        def meet(batch, own, other):
            os.makedirs(own, exist_ok=True)
            for _ in range(1200):
                if os.path.exists(other):
                    return batch
                time.sleep(0.1)
            raise TimeoutError
    """
    places = [str(tmp_path / "a"), str(tmp_path / "b")]
    stages = [
        {"name": name, "map": "steps:meet", "from": "books", "args": {"own": own, "other": other}}
        for name, own, other in [("a", *places), ("b", *places[::-1])]
    ]
    graph.write({"steps.py": code}).configure(stages=stages, cluster=ray_address)
    assert {"a", "b"} <= set(ran(graph.materialize()))
