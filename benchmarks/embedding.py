"""A stage that embeds text with all-MiniLM-L6-v2. `one_row` copies this file into its project."""

import json
import zlib
from pathlib import Path

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

WIDTH = 384
TEXTS_AT_ONCE = 32


class Model:
    """The mean of the word pieces' vectors, at unit length. Texts of like length run together."""

    def __init__(self, weights: str, tokenizer: str) -> None:
        self.session = onnxruntime.InferenceSession(weights, providers=["CPUExecutionProvider"])
        self.tokenizer = Tokenizer.from_file(tokenizer)
        self.tokenizer.enable_padding()

    def __call__(self, texts: list[str]) -> np.ndarray:
        vectors = np.empty((len(texts), WIDTH), np.float32)
        order = np.argsort(list(map(len, texts)))
        for rows in np.split(order, range(TEXTS_AT_ONCE, len(texts), TEXTS_AT_ONCE)):
            vectors[rows] = self._embed([texts[row] for row in rows])
        return vectors

    def _embed(self, texts: list[str]) -> np.ndarray:
        encoded = self.tokenizer.encode_batch(texts)
        ids = np.array([each.ids for each in encoded])
        mask = np.array([each.attention_mask for each in encoded])
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        sums = (self.session.run(None, inputs)[0] * mask[..., None]).sum(axis=1)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)


def stand_ins(texts: list[str]) -> np.ndarray:
    """Vectors of the model's size and type that cost next to nothing."""
    numbers = np.array([zlib.crc32(text.encode()) for text in texts], np.float32)
    return np.outer(numbers, np.linspace(1, 2, WIDTH, dtype=np.float32))


class Embed:
    """Gives stand-ins until the file `log` exists. Then the model runs, and its texts are logged.

    The log lies outside the project, so the stage has the same fingerprint either way.
    """

    def __init__(self, weights: str, tokenizer: str, log: str) -> None:
        self.log = Path(log)
        self.model = Model(weights, tokenizer) if self.log.exists() else None

    def __call__(self, batch: dict[str, list[str]]) -> dict[str, np.ndarray]:
        if self.model is None:
            return {"vector": stand_ins(batch["text"])}
        with self.log.open("a") as file:
            file.writelines(f"{json.dumps(text)}\n" for text in batch["text"])
        return {"vector": self.model(batch["text"])}
