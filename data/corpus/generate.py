"""Writes the synthetic corpus beside this file. No person wrote any of it.

Among the sound pages are poor ones, copies, near copies, and pages that quote the exam.
"""

import json
import random
from pathlib import Path

PEOPLE = ["the miller", "a sailor", "her uncle", "the nurse", "an old judge", "our guide", "a boy"]
DEEDS = ["found", "mended", "sold", "painted", "lost", "carried", "hid", "borrowed", "weighed"]
KINDS = ["green", "heavy", "broken", "tiny", "wet", "costly", "plain", "crooked", "warm", "odd"]
THINGS = ["lamp", "boat", "ladder", "coat", "map", "kettle", "drum", "basket", "clock", "rope"]
PLACES = ["by the river", "at dawn", "in town", "near the gate", "last winter", "on the hill"]


def sentence(rng: random.Random) -> str:
    who, did, kind, thing, place = map(rng.choice, (PEOPLE, DEEDS, KINDS, THINGS, PLACES))
    return f"{who.capitalize()} {did} the {kind} {thing} {place}."


def prose(rng: random.Random, lines: int) -> str:
    return "\n".join(" ".join(sentence(rng) for _ in range(3)) for _ in range(lines))


def poor(rng: random.Random) -> list[str]:
    return [
        sentence(rng),  # too short
        " ".join(f"<#{rng.choice(THINGS)}|$$>" for _ in range(40)),  # symbols
        "\n".join([sentence(rng)] * 6 + [prose(rng, 1)]),  # one line, over and over
        " ".join([f"buy a {rng.choice(THINGS)} now"] * 15),  # one phrase, over and over
    ]


def corpus(rng: random.Random) -> dict[str, list[str]]:
    exam = [prose(rng, 1) for _ in range(20)]
    books = [prose(rng, rng.randint(6, 10)) for _ in range(30)]
    pages = [prose(rng, rng.randint(2, 4)) for _ in range(160)]
    web = [
        *pages,
        *(text for _ in range(5) for text in poor(rng)),
        *pages[:12],
        *(f"{text} Share this page." for text in pages[12:20]),
        *(f"{prose(rng, 2)}\n{question}" for question in exam[:5]),
    ]
    rng.shuffle(web)
    return {"web/part-1": web[::2], "web/part-2": web[1::2], "books/part-1": books, "exam": exam}


if __name__ == "__main__":
    for name, texts in corpus(random.Random(0)).items():
        path = Path(__file__).parent / f"{name}.jsonl"
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
