import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, processors

import shardline
from shardline.transforms.text import Tokenize

LETTERS = "abeé\u03c3ς中.'"
PIECES = ["[UNK]", "[CLS]", "[SEP]", "ab", *LETTERS, *(f"##{each}" for each in LETTERS)]
PARTS = [
    *LETTERS,
    *"AÉΣİ\t\n\x00\x1f\xa0\u0301\u200b\u3000",
    " ",
    " ",
    "[SEP]",
    "<x>",
    "ba",
    "b" * 101,
]
TEXTS = st.lists(st.lists(st.sampled_from(PARTS), max_size=12).map("".join), max_size=6)


def bert(folder, *added, template="[CLS] $A [SEP]"):
    vocabulary = {piece: id_ for id_, piece in enumerate(PIECES)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    marks = [("[CLS]", 1), ("[SEP]", 2)]
    tokenizer.post_processor = processors.TemplateProcessing(template, "$A [SEP] $B", marks)
    tokenizer.add_special_tokens(PIECES[:3])
    tokenizer.add_tokens(list(added))
    tokenizer.save(path := str(folder / "tokenizer.json"))
    return path


def own_ids(path, texts, max_length=None, special_tokens=True):
    tokenizer = Tokenizer.from_file(path)
    if max_length:
        tokenizer.enable_truncation(max_length)
    return [row.ids for row in tokenizer.encode_batch(texts, add_special_tokens=special_tokens)]


@pytest.mark.parametrize("special_tokens", [True, False])
@pytest.mark.parametrize("max_length", [None, 3, 6])
def test_remembering_words_gives_the_tokenizers_own_ids(tmp_path, max_length, special_tokens):
    path = bert(tmp_path, AddedToken("<x>", lstrip=True), AddedToken("ba", single_word=True))
    options = {"max_length": max_length, "special_tokens": special_tokens}
    tokenize = Tokenize(path, **options)
    assert tokenize.by_word

    @given(TEXTS)
    def check(texts):
        assert tokenize({"text": texts})["input_ids"] == own_ids(path, texts, **options)

    check()


@pytest.mark.parametrize(
    ("added", "template", "max_length", "text"),
    [
        (["a b"], "[CLS] $A", None, "a b e"),
        ([], "$A [SEP] $A", None, "a b"),
        ([], "[CLS] $A [SEP]", 2, "a b"),
        ([], "[CLS] $A", None, ("a b", "e")),
    ],
    ids=["a token with a space", "the text twice", "no room for text", "a pair of texts"],
)
def test_other_cases_are_left_to_the_tokenizer(tmp_path, added, template, max_length, text):
    path = bert(tmp_path, *added, template=template)
    ids = Tokenize(path, max_length=max_length)({"text": [text]})["input_ids"]
    assert ids == own_ids(path, [text], max_length)


def test_what_it_remembers_reruns_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tokenize = Tokenize(bert(tmp_path))

    def status():
        rows = shardline.read(pa.table({"text": ["a b"]}), store=tmp_path / "s", cluster="inline")
        return shardline.materialize(rows.map(tokenize)).stages[-1].status

    assert status() == "ran"
    tokenize({"text": ["e ab"]})
    assert status() == "cached"
