"""The function that every side of the preprocessing benchmarks runs."""

from pathlib import Path

from shardline.transforms.text import Batch, Tokenize


class Plain(Tokenize):
    """Leaves every text to the tokenizer, as a user's own function would."""

    def __init__(self, tokenizer: str) -> None:
        super().__init__(tokenizer)
        self.by_word = None


class Tallied(Plain):
    """Adds a byte to the file `marks` for each batch that it has tokenised."""

    def __init__(self, tokenizer: str, marks: str | Path) -> None:
        super().__init__(tokenizer)
        self.marks = Path(marks)

    def __call__(self, batch: Batch) -> Batch:
        result = super().__call__(batch)
        with self.marks.open("a") as file:
            file.write(".")
        return result
