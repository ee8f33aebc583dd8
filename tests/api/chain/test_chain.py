from functools import partial

import numpy as np
import pyarrow as pa
import pytest

import shardline
from shardline import ConfigError
from shardline.stages import KINDS
from shardline.transforms.text import Tokenize
from tests.projects import ran


def double(batch, by=2):
    return {"twice": [n * by for n in batch["n"]]}


class Total:
    def partial(self, batch):
        return sum(batch["n"])

    def merge(self, parts):
        return sum(parts)


def names(chain):
    return [stage["name"] for stage in chain.config["stages"]]


def rows(chain, split=None):
    return chain.dataset(split).to_arrow().to_pylist()


def test_every_kind_of_stage_has_a_method():
    assert [kind.key for kind in KINDS if not hasattr(shardline.Chain, kind.key)] == []


def test_a_chain_is_the_config_that_a_file_would_hold_and_shares_its_cache(project, read):
    project.write({"mine.py": "def double(batch): return {'m': [2 * n for n in batch['n']]}"})
    project.data([{"n": 1}, {"n": 2}, {"n": 2}]).configure(
        stages=[
            {"name": "double", "map": "mine:double", "reads": ["n"]},
            {"name": "dedup", "dedup": {"key": ["n"]}, "splits": ["train"]},
        ],
        feed={"batch_size": 4, "seed": 1},
    )
    chain = read("in/*.jsonl", name="test").map("mine:double", reads=["n"]).feed(batch_size=4)
    chain = chain.dedup(key=["n"], splits=["train"]).feed(seed=1)

    assert chain.config == project.settings
    assert rows(chain) == [{"n": 1, "m": 2}, {"n": 2, "m": 4}]
    assert ran(project.plan()) == ran(chain.plan()) == ran(shardline.plan(chain)) == {}


def test_a_report_prints_as_the_table_of_a_command(read):
    chain = read(pa.table({"n": [1, 2]})).where("n > 1", name="big")

    planned, done = repr(chain.plan()).splitlines(), str(chain.run()).splitlines()

    assert planned[0].split() == ["stage", "split", "status", "shards", "rows", "time", "why"]
    assert planned[-1].split() == ["big", "train", "stale", "1/1", "never", "built"]
    assert done[-1] == "Dropped by big (train): 1 row"


def test_nothing_changes_a_chain(read):
    columns = ["n"]
    chain = read("a.csv").map(double, reads=columns)
    before = repr(chain)

    chain.where("n > 1").feed(seed=3)
    columns.append("m")
    chain.config["stages"].clear()

    assert repr(chain) == before
    assert "map: double\n" in before


def test_stages_are_named_after_their_code_or_else_their_kind(read):
    chain = read("a.csv").map(double).map(partial(double, by=3)).map(lambda batch: batch)
    chain = (
        chain.map(Tokenize, files={"tokenizer": "t.json"})
        .fit(Total)
        .fit(Total)
        .where("n > 1")
        .where("n > 2", name="big")
    )

    assert " ".join(names(chain)) == "double double_2 map tokenize total total_2 where big"


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda c: c.map(double, read=["n"]), "Did you mean reads"),
        (lambda c: c.map(double, args={"times": 3}), "unexpected keyword argument 'times'"),
        (lambda c: c.map(double, args={"by": np.ones(2)}), "this ndarray is not a JSON value"),
        (lambda c: c.fit(double), "double must be a class with partial"),
        (lambda c: c.map(3), "takes a function"),
        (lambda c: c.map(double, uses=["total"]), "not an earlier fit"),
        (lambda c: c.fit(Total).map(double, uses=["total"]), "Rename the fit total to one of"),
        (lambda c: c.where("n >"), "stages.where"),
        (lambda c: c.dedup(), "either `key`"),
        (lambda c: c.dedup("n", splits=["test"]), "needs a split named 'test'"),
        (lambda c: c.holdout("n", fraction=2), "less than 1"),
        (lambda c: c.join(pa.table({"n": [1]}), on="n"), "other side is a Table"),
        (lambda c: c.concat("b.csv"), "other side is 'b.csv'"),
        (lambda c: c.where("n > 1", name="a").where("n > 2", name="a"), "'a' is taken"),
        (lambda c: c.feed(batch=3), "Did you mean batch_size"),
        (lambda c: c.train(epochs=2), "give either `model`"),
        (lambda c: c.export("out/"), "For Parquet files"),
        (lambda c: shardline.read("a.csv", delimeter=";"), "Did you mean delimiter"),
        (lambda c: shardline.read([{"n": 1}]), "pandas.DataFrame"),
        (lambda c: shardline.read(), "its data once"),
    ],
)
def test_a_mistake_is_reported_by_the_call_that_made_it(read, mistake, message):
    with pytest.raises(ConfigError, match=message):
        mistake(read("a.csv"))


@pytest.mark.parametrize("by", [np.int64(3), np.uint8(3), np.float32(1.5), np.True_])
def test_a_numpy_number_is_an_argument_like_pythons(read, by):
    chain = read(pa.table({"n": [200]})).map(double, args={"by": by})
    assert rows(chain) == [{"n": 200, "twice": 200 * float(by)}]


def test_other_chains_are_the_other_side(read):
    events = read(pa.table({"user": [1, 1, 2], "paid": [3, 4, 5]}))
    totals = events.where("paid > 0").group("user", {"most": "max(paid)"})
    web = read(pa.table({"user": [1, 3], "text": ["a b", "c d"]}), name="web")
    books = read(pa.table({"user": [2], "text": ["e f"]}), name="books")
    exam = read({"test": pa.table({"text": ["C d"]})})

    chain = web.concat(books, label="origin").where("user > 0").join(totals, on="user")
    chain = chain.decontaminate("text", against=exam).check(unique="user")

    assert rows(chain) == [
        {"user": 1, "text": "a b", "origin": "web", "most": 4},
        {"user": 2, "text": "e f", "origin": "books", "most": 5},
    ]
    assert names(chain) == ["concat", "where", "where_2", "group", "join", "decontaminate", "check"]


def test_branches_share_the_stages_above_them(read):
    above = read(pa.table({"n": [1, 2, 3]})).where("n > 1")

    chain = above.where("n = 3").concat(above.where("n = 2"))

    assert names(chain) == ["where", "where_2", "where_3", "concat"]
    assert rows(chain) == [{"n": 3}, {"n": 2}]


def test_a_name_that_rows_or_code_depend_on_is_never_numbered(read):
    with pytest.raises(ConfigError, match="'total' is taken"):
        read("a.csv").fit(Total).concat(read("b.csv").fit(Total))
    with pytest.raises(ConfigError, match="'origin' holds the name 'source'"):
        read("a.csv").concat(read("b.csv").concat(read("c.csv"), label="origin"))


def test_a_whole_source_section_can_be_given(read):
    section = {"splits": {"train": "a.csv", "test": ["b.csv", "c.csv"]}, "delimiter": ";"}

    assert read(section).config["source"] == read(**section).config["source"] == section


def test_sections_add_their_stages_and_settings(read):
    chain = read(pa.table({"n": [1]})).export(round_floats=True).schedule(interval="1d")
    config = chain.train("models:build").train(epochs=2).checked()

    assert [step.name for step in config.graph.steps] == ["source", "tfrecord", "train"]
    assert (config.train.model, config.train.epochs) == ("models:build", 2)
    assert config.export[0].round_floats
    assert config.schedule.interval.days == 1


def test_a_built_chain_is_tagged_compared_and_bundled(read):
    def chain(*values):
        return read(pa.table({"n": values})).fit(Total).map(double)

    (old := chain(1, 2)).run()
    old.tag("first")
    (new := chain(1, 2, 4)).run()

    assert (new.fitted("total"), new.fitted("total", version="first")) == (7, 3)
    assert len(new.log()) == 2
    assert new.diff("first") == shardline.diff(new.config, "first")
    assert shardline.load_bundle(new.bundle("served")).transform({"n": [5]})["twice"] == [10]
