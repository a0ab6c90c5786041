"""Train on a stored data set beside the peers' in-memory fits, and the memory that it takes."""

import gzip
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import FASHION_MNIST, Benchmark, Result, in_turns, serve
from scipy.sparse import csr_matrix
from sklearn import datasets, linear_model, metrics
from sklearn.exceptions import ConvergenceWarning
from sklearnex import linear_model as onedal
from synthetic import FEATURES, logistic_rows, write_csv

# scikit-learn's default of 100 iterations often stops before convergence.
warnings.simplefilter("ignore", ConvergenceWarning)


def fashion_files(part: str) -> list[object]:
    labels = FASHION_MNIST / f"{part}-labels-idx1-ubyte.gz"
    return [FASHION_MNIST / f"{part}-images-idx3-ubyte.gz", "--labels", labels]


def fashion_arrays(part: str) -> tuple[np.ndarray, np.ndarray]:
    """Pixels as 32-bit floats from 0 to 1, on which the peers are fastest."""
    images, _, labels = fashion_files(part)
    with gzip.open(str(images)) as pixels, gzip.open(str(labels)) as classes:
        x = np.frombuffer(pixels.read(), np.uint8, offset=16).reshape(-1, 784)
        return x.astype(np.float32) / 255, np.frombuffer(classes.read(), np.uint8, offset=8)


def softmax(_: Path) -> Iterator[Result]:
    (x, y), test = fashion_arrays("train"), fashion_arrays("t10k")
    peer = linear_model.LogisticRegression()
    with serve() as server:
        server.learnctl("dataset", "put", "train", *fashion_files("train"))
        ours, theirs = in_turns(lambda: server.train("train", "logistic"), lambda: peer.fit(x, y))
        peak = server.memory_mb()
        score = server.learnctl("evaluate", "m", *fashion_files("t10k"))["metrics"]
    peer_loss = metrics.log_loss(test[1], peer.predict_proba(test[0]))
    quality = (
        f"accuracy {score['accuracy']:.4f}, {peer.score(*test):.4f}; "
        f"log loss {score['log_loss']:.4f}, {peer_loss:.4f}"
    )
    yield Result("Softmax, Fashion-MNIST", ours, "scikit-learn", theirs, "s", 2, quality)
    yield Result("Peak memory of that", peak, "2.5 × data", 2.5 * x.nbytes / 1e6, "MB", 1)


def ridge(_: Path) -> Iterator[Result]:
    (x, labels), (test_x, test_y) = fashion_arrays("train"), fashion_arrays("t10k")
    y = labels.astype(np.float32)
    peer = onedal.Ridge(alpha=1.0)
    with serve() as server:
        server.learnctl("dataset", "put", "train", *fashion_files("train"))
        first = server.train("train", "linear", l2=1 / len(y))
        ours, theirs = in_turns(
            lambda: server.train("train", "linear", l2=1 / len(y)),
            lambda: peer.fit(x, y),
            rounds=7,
        )
        rmse = server.learnctl("evaluate", "m", *fashion_files("t10k"))["metrics"]["rmse"]
    quality = (
        f"RMSE {rmse:.4f}, {metrics.root_mean_squared_error(test_y, peer.predict(test_x)):.4f}"
    )
    yield Result("Ridge, Fashion-MNIST", ours, "oneDAL", theirs, "s", 2, quality)
    yield Result("The same, reading the data set from the store", first, "oneDAL", theirs, "s")


def table(scratch: Path, rows: int) -> Iterator[Result]:
    frame = logistic_rows(rows)
    csv = write_csv(frame, scratch / "rows.csv")
    x, y = np.ascontiguousarray(frame[FEATURES]), frame["y"].to_numpy()
    cases = [
        ("Logistic", "logistic", {}, linear_model.LogisticRegression()),
        ("Least squares", "linear", {}, linear_model.LinearRegression()),
        ("Lasso", "linear", {"l1": 0.001}, linear_model.Lasso(alpha=0.001)),
    ]
    with serve(scratch / f"store{rows}") as server:
        server.learnctl("dataset", "put", "d", csv, "--target", "y")
    with serve(scratch / f"store{rows}") as server:
        for name, learner, parameters, peer in cases:
            ours, theirs = in_turns(
                partial(server.train, "d", learner, **parameters),
                partial(peer.fit, x, y),
                rounds=5,
            )
            if name == "Logistic":
                peak = server.memory_mb()
            score = server.learnctl("evaluate", "m", "dataset:d")["metrics"]
            if "rmse" in score:
                peer_rmse = metrics.root_mean_squared_error(y, peer.predict(x))
                quality = f"RMSE {score['rmse']:.4f}, {peer_rmse:.4f}"
            else:
                peer_loss = metrics.log_loss(y, peer.predict_proba(x))
                quality = f"log loss {score['log_loss']:.4f}, {peer_loss:.4f}"
            yield Result(f"{name}, {rows:,} × 30", ours, "scikit-learn", theirs, "s", 2, quality)

        def read_and_fit() -> None:
            read = pd.read_csv(csv)
            linear_model.LogisticRegression().fit(read[FEATURES], read["y"])

        ours, theirs = in_turns(
            lambda: server.learnctl("train", "m", csv, "--target", "y", "--learner", "logistic"),
            read_and_fit,
        )
    peer_name = "pandas and scikit-learn"
    yield Result(f"Logistic from a CSV file, {rows:,} × 30", ours, peer_name, theirs, "s", 2)
    if rows >= 1_000_000:
        limit = 2.5 * frame.size * 4 / 1e6
        yield Result("Peak memory of logistic on that", peak, "2.5 × data", limit, "MB", 1)


def tables(scratch: Path) -> Iterator[Result]:
    for rows in (10_000, 1_000_000):
        yield from table(scratch, rows)


def write_word_rows(scratch: Path) -> tuple[tuple[csr_matrix, np.ndarray], ...]:
    """Rows of 50 words, whose frequencies follow Zipf's law, in train.libsvm and test.libsvm."""
    rows, words, length = 200_000, 100_000, 50
    random = np.random.default_rng(1)
    indices = (random.zipf(1.2, rows * length) - 1) % words
    x = csr_matrix((np.ones(len(indices)), (np.repeat(np.arange(rows), length), indices)))
    x.data[:] = 1
    margins = x @ random.normal(size=x.shape[1]) * 0.4
    y = (random.random(rows) < 1 / (1 + np.exp(np.median(margins) - margins))).astype(int)
    split = rows * 9 // 10
    train = x[:split], y[:split]
    datasets.dump_svmlight_file(*train, str(scratch / "train.libsvm"), zero_based=False)
    datasets.dump_svmlight_file(
        x[split:], y[split:], str(scratch / "test.libsvm"), zero_based=False
    )
    return train, (x[split:], y[split:])


def sparse(scratch: Path) -> Iterator[Result]:
    train, test = write_word_rows(scratch)
    peer = linear_model.LogisticRegression()
    with serve() as server:
        server.learnctl("dataset", "put", "d", scratch / "train.libsvm")
        ours, theirs = in_turns(lambda: server.train("d", "logistic"), lambda: peer.fit(*train))
        loss = server.learnctl("evaluate", "m", scratch / "test.libsvm")["metrics"]["log_loss"]
    quality = f"log loss {loss:.4f}, {metrics.log_loss(test[1], peer.predict_proba(test[0])):.4f}"
    yield Result("Logistic, 180,000 sparse rows", ours, "scikit-learn", theirs, "s", 2, quality)


BENCHMARKS: dict[str, Benchmark] = {
    "softmax": softmax,
    "ridge": ridge,
    "tables": tables,
    "sparse": sparse,
}
