"""Your transforms for text. `clean` shows how to write one."""

from shardline.transforms.text import (  # noqa: F401 - a config may name these through this module
    PAD,
    UNKNOWN,
    WORD,
    Batch,
    LabelIds,
    Labels,
    Tokenize,
    Vocabulary,
    encode_labels,
    encode_words,
    texts,
)


def clean(batch: Batch, column: str = "text") -> Batch:
    """Lower-case the text, and collapse its white space."""
    return {column: [" ".join(text.lower().split()) for text in texts(batch, column)]}
