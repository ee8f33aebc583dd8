"""Measures of a text's quality, as columns for `where`. It is fastest on `batch_format: arrow`."""

import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shardline.transforms.arrays import AnyBatch, array_of

KINDS = {"L": 0, "M": 0, "N": 1}  # by Unicode category; any other is a symbol
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]\pM*"


def measure(
    batch: AnyBatch, column: str = "text", ngram: int = 5, prefix: str = ""
) -> dict[str, np.ndarray]:
    """Adds each text's length, and its shares of symbols, digits and repeats. A null is empty.

    Words are separated by white space. In a script without spaces, each letter is a word. A line or
    a run of `ngram` words is repeated if it occurs earlier in the same text. An empty text's shares
    are 0.
    """
    if ngram < 1:
        raise ValueError(f"ngram is a number of words, so it must be 1 or more, not {ngram}")
    texts = _texts(batch, column)
    words = _Pieces(pc.utf8_split_whitespace(texts))
    if pc.any(pc.match_substring_regex(words.distinct, UNSPACED)).as_py():
        wide = pc.invert(pc.string_is_ascii(texts))
        spaced = pc.replace_substring_regex(texts.filter(wide), UNSPACED, r" \0 ")
        words = _Pieces(pc.utf8_split_whitespace(pc.replace_with_mask(texts, wide, spaced)))
    lines = _Pieces(pc.split_pattern(texts, "\n"), trim=True)
    letters, digits, symbols = map(words.total, _letters_digits_symbols(words.distinct))
    visible = letters + digits + symbols
    measures = {
        "chars": pc.utf8_length(texts).to_numpy(),
        "words": words.counts,
        "lines": lines.counts,
        "word_length": _share(visible, words.counts),
        "symbols": _share(symbols, visible),
        "digits": _share(digits, visible),
        "repeated_lines": lines.repeated(1),
        "repeated_ngrams": words.repeated(ngram),
    }
    return {prefix + name: values for name, values in measures.items()}


class _Pieces:
    """The words or lines of all rows that are not blank. Each distinct one is measured once."""

    def __init__(self, lists: pa.Array, trim: bool = False) -> None:
        pieces = pc.utf8_trim_whitespace(lists.flatten()) if trim else lists.flatten()
        encoded = pieces.dictionary_encode()
        present = pc.binary_length(pieces).to_numpy() > 0
        self.distinct = encoded.dictionary
        self.ids = encoded.indices.to_numpy()[present]
        self.rows = pc.list_parent_indices(lists).to_numpy()[present]
        self.counts = np.bincount(self.rows, minlength=len(lists))

    def total(self, of_distinct: np.ndarray) -> np.ndarray:
        return _sums(of_distinct[self.ids], self.counts)

    def repeated(self, size: int) -> np.ndarray:
        """The share of each row's runs of `size` pieces that equal an earlier one."""
        runs = max(len(self.ids) - size + 1, 0)
        ids, hashes = self.ids.astype(np.uint64), np.ones(runs, np.uint64)
        for place in range(size):
            hashes ^= hashes >> 31
            hashes += ids[place : place + runs]
            hashes *= 0x9E3779B97F4A7C15
        # The row's number takes the top bits, so that one sort brings its equal runs together.
        bits, rows = max(len(self.counts).bit_length(), 1), self.rows[:runs]
        keys = (rows.astype(np.uint64) << (64 - bits)) | (hashes >> bits)
        keys = np.sort(keys[rows == self.rows[size - 1 :]])
        again = (keys[1:][keys[1:] == keys[:-1]] >> (64 - bits)).astype(np.int64)
        return _share(np.bincount(again, minlength=len(self.counts)), self.counts - size + 1)


def _texts(batch: AnyBatch, column: str) -> pa.Array:
    values = array_of(batch, column)
    if values.type not in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        raise ValueError(f"{column} holds {values.type}. Name a column of text as `column`")
    return values.cast(pa.large_string()).fill_null("")


def _letters_digits_symbols(words: pa.Array) -> list[np.ndarray]:
    """How many of each are in each word. Accents count as letters."""
    codes = np.frombuffer("".join(words.to_pylist()).encode("utf-32-le"), np.uint32)
    seen = np.bincount(codes)
    kinds = np.zeros(len(seen), np.uint8)
    for code in np.flatnonzero(seen):
        kinds[code] = KINDS.get(unicodedata.category(chr(code))[0], 2)
    each, lengths = kinds[codes], pc.utf8_length(words).to_numpy()
    return [_sums(each == kind, lengths) for kind in range(3)]


def _sums(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The sums of consecutive runs of `values`, which have these `lengths`."""
    sums, filled = np.zeros(len(lengths), np.int64), lengths > 0
    sums[filled] = np.add.reduceat(values, (np.cumsum(lengths) - lengths)[filled], dtype=np.int64)
    return sums


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.maximum(whole, 1)
