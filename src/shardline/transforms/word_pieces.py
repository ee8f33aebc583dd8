"""Gives the ids of a tokenizer like BERT's, several times as fast as it does.

Such a tokenizer splits text at spaces, and gives a word the same ids wherever it stands. Most words
of a text are common ones, so their ids are remembered.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any, Self

from tokenizers import Tokenizer
from tokenizers.models import WordPiece
from tokenizers.normalizers import BertNormalizer
from tokenizers.pre_tokenizers import BertPreTokenizer

WITHIN_A_WORD = re.compile(r"[!-~]+")
MOST_WORDS, LONGEST_WORD = 100_000, 32  # that are remembered, in about 25 MB


@dataclass(frozen=True)
class WordByWord:
    """A row is at most `room` ids of its words, between the special tokens `before` and `after`."""

    tokenizer: Tokenizer
    before: list[int]
    after: list[int]
    room: int | None

    @classmethod
    def of(cls, tokenizer: Tokenizer, special_tokens: bool, max_length: int | None) -> Self | None:
        """None, unless the ids are sure to be the tokenizer's own."""
        added = tokenizer.get_added_tokens_decoder().values()
        if not (
            isinstance(tokenizer.normalizer, BertNormalizer)
            and isinstance(tokenizer.pre_tokenizer, BertPreTokenizer)
            and isinstance(tokenizer.model, WordPiece)
            and all(WITHIN_A_WORD.fullmatch(token.content) for token in added)
        ):
            return None
        sample = tokenizer.encode("a", add_special_tokens=special_tokens)
        if sample.special_tokens_mask.count(0) != 1:
            return None
        place = sample.special_tokens_mask.index(0)
        before, after = sample.ids[:place], sample.ids[place + 1 :]
        room = max_length - len(before) - len(after) if max_length else None
        return cls(tokenizer, before, after, room) if room is None or room > 0 else None

    def __call__(self, texts: list[str]) -> list[list[int]]:
        rows = [text.replace("\n", " ").split(" ") for text in texts]
        ids_of = self._ids(set(chain.from_iterable(rows))).__getitem__
        return [
            [*self.before, *islice(chain.from_iterable(map(ids_of, row)), self.room), *self.after]
            for row in rows
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        """Leaves out what it remembers, so that using it does not change a fingerprint."""
        return type(self), (self.tokenizer, self.before, self.after, self.room)

    def _ids(self, words: set[str]) -> dict[str, list[int]]:
        known = self._known
        ids = {word: known[word] for word in words if word in known}
        new = list(words.difference(ids))
        encoded = self.tokenizer.encode_batch_fast(new, add_special_tokens=False)
        for word, each in zip(new, encoded, strict=True):
            ids[word] = each.ids
            if len(known) < MOST_WORDS and len(word) <= LONGEST_WORD:
                known[word] = ids[word]
        return ids

    @cached_property
    def _known(self) -> dict[str, list[int]]:
        return {}
