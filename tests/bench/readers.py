"""Each file reader beside the usual Python loader, both reading a whole file into memory."""

import gzip
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from harness import BIN, FASHION_MNIST, Benchmark, Result, run_json, seconds
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from synthetic import FEATURES, logistic_rows, write_csv

ROWS = 200_000
ROUNDS = 3


def compare(job: str, files: list[Path], peer_name: str, count_rows: Callable[[], int]) -> Result:
    """`count_rows` loads the same files with the peer."""
    ours, peer, peer_rows = [], [], []
    for _ in range(ROUNDS):
        ours.append(run_json([str(BIN / "bench_read"), *map(str, files)]))
        peer.append(seconds(lambda: peer_rows.append(count_rows())))
    return Result(
        f"Read {job}",
        min(run["seconds"] for run in ours),
        peer_name,
        min(peer),
        "s",
        2,
        f"rows {ours[0]['rows']}, {peer_rows[0]}",
    )


def beside_read_csv(job: str, path: Path, separator: str = ",") -> Result:
    return compare(job, [path], "pandas", lambda: len(pd.read_csv(path, sep=separator)))


def mixed_rows(count: int) -> pd.DataFrame:
    """Whole numbers, decimals with gaps, categories and a sentence."""
    random = np.random.default_rng(2)
    words = np.array([f"word{i}" for i in range(5000)])
    frame = pd.DataFrame({f"n{i}": random.integers(10 ** (i + 1), size=count) for i in range(4)})
    frame["price"] = np.where(random.random(count) < 0.1, np.nan, random.random(count).round(2))
    for index, kinds in enumerate((2, 7, 40, 500)):
        frame[f"c{index}"] = random.choice(words[:kinds], count)
    frame["note"] = [f"{', '.join(row)}." for row in random.choice(words, (count, 6))]
    return frame


def count_idx_rows(images: Path, labels: Path) -> int:
    pixels = np.frombuffer(gzip.decompress(images.read_bytes()), np.uint8, offset=16)
    classes = np.frombuffer(gzip.decompress(labels.read_bytes()), np.uint8, offset=8)
    return len(pixels.reshape(len(classes), -1))


def readers(scratch: Path) -> Iterator[Result]:
    numbers = logistic_rows(ROWS)
    csv = write_csv(numbers, scratch / "numbers.csv")
    yield beside_read_csv("CSV, 30 numbers a row", csv)

    zipped = scratch / "numbers.csv.gz"
    zipped.write_bytes(gzip.compress(csv.read_bytes(), compresslevel=4))
    yield beside_read_csv("the same, gzipped", zipped)

    mixed = mixed_rows(ROWS)
    for name, separator in (("CSV", ","), ("TSV", "\t")):
        path = scratch / f"mixed.{name.lower()}"
        mixed.to_csv(path, sep=separator, index=False)
        yield beside_read_csv(f"{name} of numbers, categories and text", path, separator)

    lines = scratch / "mixed.jsonl"
    mixed.to_json(lines, orient="records", lines=True)
    yield compare("JSON Lines", [lines], "pandas", lambda: len(pd.read_json(lines, lines=True)))

    sparse = scratch / "numbers.svm"
    dump_svmlight_file(numbers[FEATURES].clip(lower=0), numbers["y"], str(sparse))
    yield compare("LIBSVM", [sparse], "scikit-learn", lambda: len(load_svmlight_file(sparse)[1]))

    idx = [FASHION_MNIST / f"train-{part}-ubyte.gz" for part in ("images-idx3", "labels-idx1")]
    yield compare("IDX, gzipped", idx, "NumPy", lambda: count_idx_rows(*idx))


BENCHMARKS: dict[str, Benchmark] = {"readers": readers}
