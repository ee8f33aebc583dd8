"""Texts as runs of words, hashed."""

from shardline.tables.words.ngrams import Ngrams, ngrams_of

__all__ = ["Ngrams", "ngrams_of"]
