"""The generated stream that the streaming and serving benchmarks use."""

from pathlib import Path

import numpy as np
import pandas as pd

FEATURES = [f"x{i}" for i in range(30)]


def logistic_rows(count: int, seed: int = 1) -> pd.DataFrame:
    """Gaussian features with six decimals, and labels y drawn from a logistic model of them."""
    random = np.random.default_rng(seed)
    weights = random.normal(size=len(FEATURES)) * 0.4
    values = random.normal(size=(count, len(FEATURES))).round(6)
    frame = pd.DataFrame(values, columns=FEATURES)
    frame["y"] = (random.random(count) < 1 / (1 + np.exp(-values @ weights))).astype(int)
    return frame


def write_floats(frame: pd.DataFrame, path: Path) -> Path:
    """In the form that bench_load reads."""
    frame.to_numpy(np.float32).T.tofile(path)
    return path


def write_csv(frame: pd.DataFrame, path: Path) -> Path:
    formats = ["%.6f"] * len(FEATURES) + ["%d"]
    np.savetxt(path, frame, fmt=formats, delimiter=",", header=",".join(frame), comments="")
    return path


def write_vowpal(frame: pd.DataFrame, path: Path) -> Path:
    """With numbers for feature names, which it reads fastest."""
    values = np.column_stack([2 * frame["y"] - 1, frame[FEATURES]])
    np.savetxt(path, values, fmt="%d | " + " ".join(f"{i}:%.6f" for i in range(len(FEATURES))))
    return path
