"""The checks in bulk must give what the grammar and the patterns give."""

import random

import numpy as np
import pyarrow as pa

from shardline.config.source import Source
from shardline.errors import DataError
from shardline.sources import agree, discover, read, survey_facts
from shardline.sources.readers import text
from shardline.sources.readers.csv import cells, dialect, reader, tally
from shardline.sources.readers.csv.numbers import plain_numbers

NUMBERS = ["1", "-7", "0", "-0", "12.5", "0.25", "1.", ".5", "-.5", "", "1e-05", "2E3", "-999"]
ODD = [
    *("007", "-01.5", "+4", "0x10", "1-2", "-", ".", "-.", "1.2.3", "--1", " 5", "1/2", "nan"),
    *(
        "9007199254740993",
        "1" * 20,
        "1000000000000000.5",
        "1e999",
        "1e1000",
        "0." + "0" * 400 + "1",
    ),
    *("n/a", "Total", "infinity", "a longer sentence", "é", "\ufeffx", " "),
]
QUOTED = ['"a,b"', '"a\nb"', '"a\r\n""b"""', '""', '"5"']
BROKEN = ['5" nail', ' "a" ', '"open', '"a"b', "a,b", 'a"",b"']


def test_numbers_in_bulk_are_those_that_the_patterns_find():
    draw, taken = random.Random(0), 0
    for _ in range(600):
        column = pa.array([*draw.sample(NUMBERS, 3), draw.choice(ODD + NUMBERS)])
        if found := plain_numbers(column):
            kinds, numbers = found
            assert kinds == cells.kinds_of(cells.trimmed(column)), column
            assert numbers == cells.trimmed(column).cast(numbers.type)
            taken += 1
    assert 100 < taken < 500


def outcome(root, source):
    [piece], poured = discover(root, source, "train"), []
    try:
        facts = survey_facts(root, piece, source, poured.append)
        schema = agree({"": [(piece, facts["survey"])]}, source)[""]
        rows = [row for table in read(root, piece, source, schema) for row in table.to_pylist()]
    except DataError as error:
        return str(error)
    if sum(map(len, poured)) == len(rows):
        assert repr([row for table in poured for row in table.to_pylist()]) == repr(rows)
    return facts, repr(rows)


def test_files_read_in_bulk_give_the_same_rows_surveys_and_errors(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    monkeypatch.setattr(tally, "_MANY_WORDS", 2)
    draw, errors = random.Random(0), 0
    for _ in range(40):
        pools = [draw.sample(NUMBERS, 3) * 4 + draw.sample(ODD, draw.randrange(2)) for _ in "ab"]
        pools.append((QUOTED + ["a longer sentence"] * 8) * 2 + draw.sample(BROKEN, 1))
        draw.shuffle(pools)
        lines = ["a,b,c", *(",".join(map(draw.choice, pools)) for _ in range(12))]
        end = draw.choice(["\n", "\r\n", "\r"])
        (tmp_path / "a.csv").write_bytes((end.join(lines) + draw.choice(["", end])).encode())
        source = Source(splits={"train": "a.csv"}, null_values=draw.choice([[], ["-999", "n/a"]]))
        with monkeypatch.context() as exact:
            exact.setattr(dialect, "strict_rows", lambda *given: 0)
            exact.setattr(reader, "plain_numbers", lambda column: None)
            for module in (cells, tally):
                exact.setattr(module, "long_words", lambda values: np.zeros(len(values), bool))
            expected = outcome(tmp_path, source)
        assert outcome(tmp_path, source) == expected, lines
        errors += isinstance(expected, str)
    assert 2 < errors < 25
