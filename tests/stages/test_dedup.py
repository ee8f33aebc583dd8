"""`dedup` and `decontaminate`, against brute force."""

import random
import re
import unicodedata
from pathlib import Path

import pytest

from shardline import ConfigError
from shardline.stages.dedup import decisions
from shardline.tables import exchange
from tests.projects import jsonl, ran


def staged(project, kind, *files, **options):
    counter = iter(range(10**9))
    project.data(*([{"id": next(counter), "text": text} for text in file] for file in files))
    return project.configure(stages=[{"name": "s", kind: options}])


def matches(project):
    project.materialize()
    return {row["id"]: row["_matched"]["id"] for row in project.open().dropped().to_pylist()}


def test_the_first_of_equal_keys_stays_and_returns_the_next_when_deleted(project, partitions):
    staged(project, "dedup", ["a", "b", None, "a"], ["", "b", "b", None], ["a"], key=["text"])
    assert matches(project) == {3: 0, 5: 1, 6: 1, 7: 2, 8: 0}
    assert [row["id"] for row in project.rows()] == [0, 1, 2, 4]
    first = project.open().dropped().to_pylist()[0]
    assert (first["_reason"], first["_matched_row"]) == ("repeats the text of an earlier row", 0)
    (project.root / "in/000.jsonl").unlink()
    assert [row["id"] for row in project.rows()] == [4, 5, 7, 8]


def test_keys_are_equal_as_in_sql(project):
    rows = [[0.0, "a"], [-0.0, "a"], [1.5, "a"], [0.0, "b"]]
    project.data([{"x": x, "y": y} for x, y in rows])
    project.configure(stages=[{"name": "s", "dedup": {"key": ["x", "y"]}}])
    assert len(project.rows()) == 3


@pytest.mark.parametrize("options", [{"key": "text"}, {"near": "text"}], ids=str)
def test_a_new_file_is_the_only_one_hashed_and_later_stages_keep_their_shards(project, options):
    files = [["a", "b", "a"], ["c", "b"], ["d"]]
    staged(project, "dedup", *files, **options).write({"steps.py": "def f(b): return b"})
    project.configure(stages=[*project.settings["stages"], {"name": "m", "map": "steps:f"}])
    project.materialize()
    project.write({"in/new.jsonl": jsonl([{"id": 9, "text": "a"}, {"id": 10, "text": "e"}])})
    assert ran(project.plan())["s"] == 1
    assert ran(project.materialize()) == {"source": 1, "s": 1, "m": 1}
    assert project.plan().is_cached


@pytest.mark.parametrize("options", [{"key": "text"}, {"near": "text", "ngram": 1}], ids=str)
def test_files_added_at_the_end_give_what_one_build_does(project, monkeypatch, options):
    monkeypatch.setattr(exchange, "PARTITION_ENTRIES", 700 if "near" in options else 60)
    draw = random.Random(0).sample
    files = [[" ".join(sorted(draw("abcdefghijk", 9))) for _ in range(9)] for _ in range(12)]
    for count in (9, 10, 12):
        staged(project, "dedup", *files[:count], **options)
        grown = project.materialize().stages[-1]
    assert 0 < grown.rows_dropped < 108
    fresh = project.materialize({"store": "fresh"}).stages[-1]
    assert Path(grown.manifest).name == Path(fresh.manifest).name


def test_a_large_bucket_is_compared_in_pieces_with_the_same_result(project, monkeypatch):
    draw, common = random.Random(0).sample, [f"w{n}" for n in range(60)]
    texts = [" ".join([*common, *map(str, draw(range(99), 11))]) for _ in range(900)]
    staged(project, "dedup", texts, near="text", ngram=1, threshold=0.84)
    whole = matches(project)
    assert 0 < len(whole) < 890
    monkeypatch.setattr(decisions, "COMPARED_BYTES", 50_000)
    assert matches(project.configure(store="pieces")) == whole


def jaccard(one, other, size):
    grams = [set(zip(*(text.split()[at:] for at in range(size)))) for text in (one, other)]  # noqa: B905
    return len(grams[0] & grams[1]) / len(grams[0] | grams[1])


@pytest.mark.parametrize("threshold", [0.4, 0.6, 0.8])
def test_near_pairs_are_found_and_distant_ones_are_not(project, threshold):
    chance, size = random.Random(0), 3

    def pair(similarity, rounded):
        length = chance.randint(40, 90)
        shared = int(2 * length * similarity / (1 + similarity)) + rounded + size - 1
        words = [f"w{chance.getrandbits(40)}" for _ in range(2 * (length + size - 1) - shared)]
        return " ".join(words[: length + size - 1]), " ".join(words[-(length + size - 1) :])

    near = [pair(threshold + 0.1, 1) for _ in range(500)]
    far = [pair(threshold - 0.25, 0) for _ in range(1500)]
    assert all(threshold + 0.1 <= jaccard(*own, size) < threshold + 0.16 for own in near)
    assert all(threshold - 0.3 < jaccard(*own, size) <= threshold - 0.249 for own in far)
    staged(
        project,
        "dedup",
        *zip(*near, *far, strict=True),
        near="text",
        threshold=threshold,
        ngram=size,
    )
    found = matches(project)
    assert len(found) >= 0.99 * len(near)
    assert all(row == 2000 + match and match < len(near) for row, match in found.items())


CHINESE = (
    "今天天气很好我们一起去公园散步然后在湖边的小餐馆吃午饭下午再去图书馆看书晚上回家做饭看电影"
)


def test_odd_texts_match_only_what_they_should(project, partitions):
    texts = {
        "short": "Hello, World", "other": "hello there", "longer": "hello world again",
        "empty": "", "null": None, "marks": "!!!", "other marks": "???", "chinese": CHINESE,
        "reversed": CHINESE[::-1], "accent": "Café STRASSE", "hindi": "किताब", "vowel": "कीताब",
    }  # fmt: skip
    again = {
        "short": "hello_world!", "empty": "", "marks": "!!!", "chinese": CHINESE + "吧",
        "accent": unicodedata.normalize("NFD", "CAFÉ Straße"), "null": None,
    }  # fmt: skip
    staged(project, "dedup", texts.values(), again.values(), near="text")
    expected = {len(texts) + at: [*texts].index(name) for at, name in enumerate([*again][:-1])}
    assert matches(project) == expected


def test_many_copies_of_one_text_enter_no_bucket_but_once_a_shard(project):
    project.write({"a.txt": "one and the same text\n" * 60_000})
    source = {"splits": {"train": "a.txt"}, "shard_rows": 20_000}
    project.configure(source=source, stages=[{"name": "s", "dedup": {"near": "text"}}])
    assert len(project.rows()) == 1
    assert set(project.open().dropped()["_matched_row"].to_pylist()) == {0}


def test_a_column_that_is_not_text_is_refused(project):
    with pytest.raises(ConfigError, match=r"dedup\.near names 'id', which is int64"):
        staged(project, "dedup", ["a"], near="id").materialize()


@pytest.mark.parametrize("against", ["spam", "exam"])
def test_a_split_is_cleaned_of_some_of_its_own_rows(project, against):
    korean = "오늘 날씨가 좋습니다"
    del project.data([{"text": unicodedata.normalize("NFD", korean)}, {"text": "ok"}]).settings[
        "source"
    ]
    project.write({"exam.jsonl": jsonl([{"text": korean}])})
    splits = {"web": {"train": "in/*", "test": "in/*"}, "exam": {"train": "exam.jsonl"}}
    clean = {"column": "text", "against": {"from": against, "split": "train"}}
    stages = [
        {"name": "all", "concat": ["web", "exam"]},
        {"name": "spam", "where": "text != 'ok'"},
        {"name": "clean", "from": "all", "decontaminate": clean},
    ]
    project.configure(sources={n: {"splits": own} for n, own in splits.items()}, stages=stages)
    assert project.rows() == [{"text": "ok"}]


def grams(text, size):
    words = re.findall(r"[^\W_]+", (text or "").casefold())
    return {tuple(words[at : at + size]) for at in range(max(len(words) - size + 1, 1)) if words}


def test_decontamination_drops_what_brute_force_does(project, partitions):
    chance = random.Random(0)

    def texts(count):
        words = ["a", "B", "b", "é", "É.", "42", "x-y"]
        return [" ".join(chance.choices(words, k=chance.randint(0, 8))) for _ in range(count)]

    exam, train = [*texts(12), None], [*texts(300), None]
    against = {"from": "source", "split": "test", "column": "question"}
    staged(
        project, "decontaminate", train[:99], train[99:], column="text", against=against, ngram=4
    )
    project.write({"exam.jsonl": jsonl({"id": i, "question": t} for i, t in enumerate(exam))})
    project.configure(source={"splits": {"train": "in/*", "test": "exam.jsonl"}, "shard_rows": 70})
    hits = {
        row: [at for at, other in enumerate(exam) if grams(text, 4) & grams(other, 4)]
        for row, text in enumerate(train)
    }
    expected = {row: own[0] for row, own in hits.items() if own}
    assert 10 < len(expected) < 200
    assert matches(project) == expected
    assert len(project.open("test")) == len(exam)
    project.write({"in/new.jsonl": jsonl([{"id": 999, "text": "new"}])})
    assert ran(project.materialize()) == {"source": 1, "s": 1}
