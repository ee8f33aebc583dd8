"""Transforms for text: label ids, a fitted vocabulary, and tokenizers from the hub."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from tokenizers import Tokenizer

from shardline.transforms.word_pieces import WordByWord

Batch = Mapping[str, list[Any]]
Labels = Mapping[str, Any]

PAD, UNKNOWN = 0, 1
WORD = re.compile(r"\w+(?:'\w+)?|[^\w\s]")


def clean(batch: Batch, column: str = "text") -> Batch:
    """Lower-case the text, and collapse its white space."""
    return {column: [" ".join(text.lower().split()) for text in texts(batch, column)]}


class LabelIds:
    """Fits the sorted names of the labels in `column`. A label's id is its place among them."""

    def __init__(self, column: str) -> None:
        self.column = column

    def partial(self, batch: Batch) -> set[Any]:
        return set(batch[self.column]) - {None}

    def merge(self, parts: list[set[Any]]) -> set[Any]:
        return set().union(*parts)

    def finish(self, names: set[Any]) -> Labels:
        return {"column": self.column, "names": sorted(names)}


class Vocabulary:
    """Fits ids for the commonest words. `size` counts the ids for padding and unknown words."""

    def __init__(self, column: str = "text", size: int = 20_000, min_count: int = 1) -> None:
        self.column, self.size, self.min_count = column, size, min_count

    def partial(self, batch: Batch) -> Counter[str]:
        return Counter(word for text in texts(batch, self.column) for word in WORD.findall(text))

    def merge(self, parts: list[Counter[str]]) -> Counter[str]:
        total: Counter[str] = Counter()
        for part in parts:
            total.update(part)
        return total

    def finish(self, counts: Counter[str]) -> dict[str, int]:
        common = [word for word, count in counts.items() if count >= self.min_count]
        common.sort(key=lambda word: (-counts[word], word))
        # Ids go by spelling, so new rows that only shift the counts leave every id as it was.
        return {word: id_ for id_, word in enumerate(sorted(common[: self.size - 2]), UNKNOWN + 1)}


def encode_words(
    batch: Batch,
    vocabulary: Mapping[str, int],
    labels: Labels | None = None,
    column: str = "text",
    max_length: int = 64,
) -> Batch:
    """Adds `input_ids` by a fitted `Vocabulary`, and `label` by fitted `LabelIds`."""
    rows = (WORD.findall(text)[:max_length] for text in texts(batch, column))
    ids = [[vocabulary.get(word, UNKNOWN) for word in words] for words in rows]
    return {"input_ids": ids, **encode_labels(batch, labels)}


class Tokenize:
    """Adds `input_ids` by a `tokenizer.json`, and `label` by fitted `LabelIds`.

    Nothing is padded here: the feed pads each batch to its own longest row.
    """

    def __init__(
        self,
        tokenizer: str,
        labels: Labels | None = None,
        column: str = "text",
        max_length: int | None = None,
        special_tokens: bool = True,
    ) -> None:
        self.labels, self.column, self.special_tokens = labels, column, special_tokens
        self.tokenizer = Tokenizer.from_file(tokenizer)
        self.tokenizer.no_padding()
        self.tokenizer.no_truncation()
        if max_length:
            self.tokenizer.enable_truncation(max_length)
        self.by_word = WordByWord.of(self.tokenizer, special_tokens, max_length)

    def __call__(self, batch: Batch) -> Batch:
        ids = self.encode(texts(batch, self.column))
        return {"input_ids": ids, **encode_labels(batch, self.labels)}

    def encode(self, rows: list[str]) -> list[list[int]]:
        if self.by_word and all(isinstance(row, str) for row in rows):  # and not pairs of texts
            return self.by_word(rows)
        encoded = self.tokenizer.encode_batch_fast(rows, add_special_tokens=self.special_tokens)
        return [row.ids for row in encoded]


def encode_labels(batch: Batch, labels: Labels | None) -> Batch:
    """Adds `label` by fitted `LabelIds`, if there are any."""
    if labels is None:
        return {}
    ids = {name: id_ for id_, name in enumerate(labels["names"])}
    names = batch[labels["column"]]
    if unknown := [name for name in names if name not in ids]:
        raise ValueError(f"the label {unknown[0]!r} is not in the split that labels were fitted on")
    return {"label": [ids[name] for name in names]}


def texts(batch: Batch, column: str) -> list[str]:
    """A column of text, in which a missing value is an empty text."""
    return ["" if text is None else text for text in batch[column]]
