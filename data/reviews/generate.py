"""Writes the synthetic reviews beside this file. No person wrote or labelled any of them."""

import csv
import random
from pathlib import Path

THINGS = ["coffee", "soup", "bread", "service", "room", "queue", "dessert", "music", "terrace"]
WORDS = {
    "positive": ["great", "lovely", "fresh", "friendly", "superb", "quick", "charming", "tasty"],
    "negative": ["awful", "stale", "slow", "rude", "bland", "noisy", "greasy", "overpriced"],
}
OPENERS = ["", "Honestly, ", "On Sunday ", "At the café, ", "This time ", "As always, "]
DEGREES = ["", "very ", "rather ", "really ", "a bit "]
ENDINGS = [".", "!", ", I think.", ". We came by bike.", ". Table for two."]
FILES = ["train/part-1.csv", "train/part-2.csv", "train/part-3.csv", "validation.csv"]


def review(rng: random.Random) -> tuple[str, str]:
    """One or three remarks, of which most agree with the sentiment."""
    sentiment, other = rng.sample(sorted(WORDS), 2)
    moods = rng.choice([[sentiment], [sentiment, sentiment, other]])
    rng.shuffle(moods)
    remarks = " and ".join(
        f"the {rng.choice(THINGS)} was {rng.choice(DEGREES)}{rng.choice(WORDS[mood])}"
        for mood in moods
    )
    text = rng.choice(OPENERS) + remarks + rng.choice(ENDINGS)
    return text[0].upper() + text[1:], sentiment


if __name__ == "__main__":
    rng = random.Random(0)
    for name in FILES:
        path = Path(__file__).parent / name
        path.parent.mkdir(exist_ok=True)
        with path.open("w", encoding="utf-8", newline="") as file:
            rows = [("text", "sentiment"), *(review(rng) for _ in range(300))]
            csv.writer(file, lineterminator="\n").writerows(rows)
