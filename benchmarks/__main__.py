"""Runs the benchmarks, and writes a table and a plot: python -m benchmarks [NAME...]

Each runs in a process of its own, so that none inherits another's threads, Ray or TensorFlow.
A missed target is marked in the table. Sides that give different rows end the run.
"""

import argparse
import sys
import time

from benchmarks import corpus
from benchmarks.report import OUTPUT, draw, markdown
from benchmarks.results import Result, in_new_process, results_of

NAMES = (
    *("changes", "one_row", "reruns", "commands", "preprocess", "overlap", "columns", "tfrecord"),
    *("feed", "feed_tf", "ladder", "curation", "serving", "small_files", "bucket", "scale"),
)


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(NAMES)}")
    names = parser.parse_args().names or NAMES
    if unknown := set(names).difference(NAMES):
        parser.error(f"there is no benchmark {min(unknown)!r}. There are {', '.join(NAMES)}.")

    corpus.banking77_files()  # either says now that its files are missing
    corpus.fashion_mnist_files()
    results: dict[str, list[Result]] = {}
    OUTPUT.mkdir(exist_ok=True)
    for name in names:
        began = time.monotonic()
        results[name] = in_new_process(results_of, name)
        print(f"{name} took {time.monotonic() - began:.0f} s.", file=sys.stderr)
        (OUTPUT / "results.md").write_text(markdown(results))
    draw(results, OUTPUT / "ratios.png")
    print(markdown(results))


if __name__ == "__main__":
    main()
