"""The tables that the tree benchmarks use. The target is always "y"."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

Halves = tuple[pd.DataFrame, pd.DataFrame]
"""Rows to train on, and rows to test on."""


def generated(rows: int, numbers: int, classes: int = 2, levels: tuple[int, ...] = ()) -> Halves:
    """Gaussian numbers and Zipf categories, with labels drawn from a small random network of them.

    Later numbers matter less. There are 50,000 rows to test on, or as many as `rows` if fewer.
    """
    random = np.random.default_rng(1)
    count = rows + min(rows, 50_000)
    x = random.normal(size=(count, numbers)).round(4).astype(np.float32)
    frame = pd.DataFrame(x, columns=[f"x{i}" for i in range(numbers)])
    units = 16
    hidden = x @ (random.normal(size=(numbers, units)) / (1 + np.arange(numbers)[:, None] / 4))
    for i, size in enumerate(levels):
        shares = 1 / np.arange(1, size + 1)
        codes = random.choice(size, count, p=shares / shares.sum())
        frame[f"c{i}"] = pd.Categorical.from_codes(codes, [f"v{code}" for code in range(size)])
        hidden += random.normal(size=(size, units))[codes] / 2
    scores = np.maximum(hidden, 0) @ random.normal(size=(units, classes)) / 3
    frame["y"] = (scores - scores.mean(axis=0) + random.gumbel(size=scores.shape)).argmax(axis=1)
    return frame[:rows], frame[rows:]


def read_real(name: str, target: str, drop: tuple[str, ...] = ()) -> pd.DataFrame:
    path = Path(os.environ["LEARND_TEST_DATA"]) / name
    frame = pd.read_csv(path, skipinitialspace=True, na_values="?").drop(columns=list(drop))
    return frame.rename(columns={target: "y"})


def typed(frame: pd.DataFrame) -> pd.DataFrame:
    """With text as categories, and labels as numbers from 0."""
    text = [name for name in frame if frame[name].dtype.kind not in "ifb"]
    frame = frame.astype(dict.fromkeys(text, "category"))
    return frame.assign(y=frame["y"].cat.codes) if "y" in text else frame


def adult() -> Halves:
    train, test = (read_real(f"tabular/adult_{p}.csv.gz", "income") for p in ("train", "test"))
    both = typed(pd.concat([train, test.assign(y=test["y"].str.rstrip("."))], ignore_index=True))
    return both[: len(train)], both[len(train) :]


def letter() -> Halves:
    frame = typed(read_real("tabular/letter.csv", "letter"))
    return frame[:16_000], frame[16_000:]


def every_fifth(frame: pd.DataFrame, first: int = 4) -> Halves:
    held_out = np.arange(len(frame)) % 5 == first
    return frame[~held_out], frame[held_out]


def california() -> Halves:
    return every_fifth(typed(read_real("tabular/california_housing.csv.gz", "median_house_value")))


def real_tables() -> Iterator[tuple[str, list[Halves]]]:
    """A small table has each fifth of its rows held out in turn."""
    yield "Adult", [adult()]
    yield "California housing", [california()]
    yield "letter", [letter()]
    yield "Elec2", [every_fifth(typed(read_real("streams/elec2.csv.gz", "class")))]
    for name, target, drop in (
        ("credit_g", "class", ()),
        ("titanic", "Survived", ("PassengerId", "Name", "Ticket", "Cabin")),
        ("auto_mpg", "mpg", ("name",)),
        ("digits", "digit", ()),
        ("wdbc", "diagnosis", ("id",)),
        ("iris", "species", ()),
    ):
        frame = typed(read_real(f"tabular/{name}.csv", target, drop))
        yield name, [every_fifth(frame, first) for first in range(5)]
