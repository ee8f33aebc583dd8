import unicodedata

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from shardline.transforms.quality import measure

pieces = st.sampled_from(["a", "b ", "a ", "é", "7", "#", " ", "\n", "\r\n", "\t", "🙂", "a b\n"])
texts = st.lists(st.none() | st.lists(pieces, max_size=20).map("".join), max_size=5)


def repeats(items):
    return (len(items) - len(set(items))) / max(len(items), 1)


def plainly(text, ngram):
    words, lines = text.split(), [line.strip() for line in text.split("\n") if line.strip()]
    kinds = [unicodedata.category(char)[0] for char in "".join(words)]
    runs = [tuple(words[at : at + ngram]) for at in range(len(words) - ngram + 1)]
    return {
        "chars": len(text),
        "words": len(words),
        "lines": len(lines),
        "word_length": len(kinds) / max(len(words), 1),
        "symbols": sum(kind not in "LMN" for kind in kinds) / max(len(kinds), 1),
        "digits": kinds.count("N") / max(len(kinds), 1),
        "repeated_lines": repeats(lines),
        "repeated_ngrams": repeats(runs),
    }


@settings(max_examples=40)
@given(texts, st.integers(1, 4))
def test_each_text_is_measured_on_its_own(rows, ngram):
    expected = [plainly(text or "", ngram) for text in rows]
    sliced = pa.table({"text": ["before", *rows]})[1:]
    for batch in ({"text": rows}, sliced):
        assert pa.table(measure(batch, ngram=ngram)).to_pylist() == expected


def test_each_letter_of_a_script_without_spaces_is_a_word():
    measures = measure(
        {"title": ["今日は晴れ today", "买买买买"]}, "title", ngram=1, prefix="title_"
    )
    assert measures["title_words"].tolist() == [6, 4]
    assert measures["title_repeated_ngrams"].tolist() == [0, 0.75]


@pytest.mark.parametrize(
    ("batch", "args", "error"),
    [
        ({"text": [1]}, {}, "text holds int64"),
        ({"body": ["a"]}, {}, "no column 'text'. The columns are: body"),
        ({"text": ["a"]}, {"ngram": 0}, "1 or more"),
    ],
)
def test_what_cannot_be_measured_is_refused(batch, args, error):
    with pytest.raises(ValueError, match=error):
        measure(batch, **args)
