"""A stage whose progress another process can watch."""

from pathlib import Path

from shardline.transforms.text import Batch, Tokenize


class Tallied(Tokenize):
    """Adds a byte to the file `marks` for each batch that it has tokenised."""

    def __init__(self, tokenizer: str, marks: str | Path) -> None:
        super().__init__(tokenizer)
        self.marks = Path(marks)

    def __call__(self, batch: Batch) -> Batch:
        result = super().__call__(batch)
        with self.marks.open("a") as file:
            file.write(".")
        return result
