"""Real rows for the benchmarks: Banking77's queries, and Fashion-MNIST's pictures.

The environment variables BANKING77 and FASHION_MNIST name the folders that hold them.
"""

import os
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
from huggingface_hub import hf_hub_download
from pyarrow import csv
from tokenizers import Tokenizer

from tasks.sources import idx_images

PACKED_LENGTH = 512


def banking77_files() -> list[Path]:
    return _find("BANKING77", "data/banking77", "train.csv", "test.csv")


def fashion_mnist_files() -> list[Path]:
    names = "train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz"
    return _find("FASHION_MNIST", "/usr/share/datasets/fashion-mnist", *names)


def tokenizer_file() -> str:
    return hf_hub_download("google-bert/bert-base-uncased", "tokenizer.json")


def minilm_files() -> dict[str, str]:
    """all-MiniLM-L6-v2 in ONNX."""
    names = {"weights": "onnx/model.onnx", "tokenizer": "tokenizer.json"}
    return {key: hf_hub_download("Xenova/all-MiniLM-L6-v2", name) for key, name in names.items()}


def queries(count: int) -> pa.Table:
    """`text` and `category` drawn from the 13,083 queries. An `id` makes every row distinct."""
    table = _banking77()
    return table.take(_draw(len(table), count)).append_column("id", [np.arange(count)])


def short_rows(count: int) -> pa.ListArray:
    """The word pieces of one query in each row: about 16 ids."""
    encoded = Tokenizer.from_file(tokenizer_file()).encode_batch(_banking77()["text"].to_pylist())
    return pa.array([row.ids for row in encoded], pa.list_(pa.int32())).take(
        _draw(len(encoded), count)
    )


def packed_rows(count: int) -> pa.ListArray:
    """Queries end to end, cut into rows of 512 ids."""
    ids = short_rows(count * PACKED_LENGTH // 12).flatten()[: count * PACKED_LENGTH]
    return pa.ListArray.from_arrays(np.arange(count + 1) * PACKED_LENGTH, ids)


def image_rows(count: int) -> pa.FixedShapeTensorArray:
    """Pictures of 28 × 28 bytes."""
    pixels = np.stack([row["image"][..., 0] for row in idx_images(*fashion_mnist_files())])
    return pa.FixedShapeTensorArray.from_numpy_ndarray(pixels[_draw(len(pixels), count)])


def _banking77() -> pa.Table:
    parsing = csv.ParseOptions(newlines_in_values=True)
    return pa.concat_tables(csv.read_csv(path, parse_options=parsing) for path in banking77_files())


def _draw(available: int, count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(available, size=count)


def _find(variable: str, default: str, *names: str) -> list[Path]:
    paths = [Path(os.environ.get(variable, default), name) for name in names]
    for path in paths:
        if not path.is_file():
            sys.exit(f"{path} is missing. Set {variable} to its folder: see docs/benchmarks.md.")
    return paths
