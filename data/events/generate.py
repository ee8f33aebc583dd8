"""Writes the synthetic users and events beside this file. None of them is real.

Each user has a hidden keenness, which makes both early visits and later purchases likelier.
"""

import csv
import random
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

FIRST, LAST = date(2024, 1, 1), date(2024, 6, 30)  # the days that the log covers
Row = tuple[object, ...]


def user(rng: random.Random, id_: int, keenness: float) -> tuple[int, date, str, str, int | None]:
    signed_up = FIRST + timedelta(rng.randint(0, (LAST - FIRST).days))
    plan = "plus" if rng.random() < keenness * 0.6 else "free"
    opened = ["pt"] if signed_up >= date(2024, 5, 1) else []  # a country that training never sees
    country = rng.choice(["de", "fr", "fr", "nl", "", *opened])
    return id_, signed_up, plan, country, rng.randint(18, 70) if rng.random() < 0.9 else None


def events(rng: random.Random, id_: int, signed_up: date, keenness: float) -> Iterator[Row]:
    for days in range(min(30, (LAST - signed_up).days + 1)):
        day = signed_up + timedelta(days)
        if rng.random() < keenness * (0.7 if days < 7 else 0.03):
            yield day, id_, "visit", None
        if rng.random() < keenness**2 * 0.1:
            yield day, id_, "purchase", round(rng.uniform(3, 60), 2)


def write(name: str, header: Row, rows: list[Row]) -> None:
    path = Path(__file__).parent / name
    path.parent.mkdir(exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *rows])


if __name__ == "__main__":
    rng = random.Random(0)
    users: list[Row] = []
    log: list[Row] = []
    for id_ in range(1, 801):
        keenness = rng.betavariate(0.4, 0.4)
        users.append(row := user(rng, id_, keenness))
        log.extend(events(rng, id_, row[1], keenness))
    write("users.csv", ("user_id", "signed_up", "plan", "country", "age"), users)
    log.sort(key=lambda event: event[:3])
    for name, is_late in {"log/2024-q1.csv": False, "log/2024-q2.csv": True}.items():
        quarter = [event for event in log if (str(event[0]) >= "2024-04") == is_late]
        write(name, ("day", "user_id", "kind", "amount"), quarter)
