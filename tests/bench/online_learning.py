"""The quality of online_linear's defaults beside a tuned Vowpal Wabbit, and naive Bayes' speed."""

import csv
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
import vowpalwabbit
from batch_learning import fashion_arrays, fashion_files
from harness import Benchmark, Result, in_turns, serve
from sklearn.datasets import dump_svmlight_file
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from synthetic import FEATURES, logistic_rows, write_csv

# Vowpal Wabbit is given the best of these for each stream, with hindsight.
VOWPAL_SETTINGS = [
    "",
    *(f"-l {rate}" for rate in (0.1, 0.25, 1, 2, 5)),
    "--coin",
    "--pistol",
    "--sgd",
    "--adaptive -l 0.2",
    *(f"--ftrl --ftrl_alpha {alpha}" for alpha in (0.1, 0.5)),
]


def vowpal_features(features: pd.DataFrame) -> Iterator[str]:
    """Numbers by position, and the distinct lower-case words of other columns."""
    for row in features.itertuples(index=False):
        yield " ".join(
            " ".join(f"{i}_{word}" for word in sorted(set(re.findall(r"\w+|[$£]", cell.lower()))))
            if isinstance(cell, str)
            else f"{i}:{cell:.7g}"
            for i, cell in enumerate(row)
            if not pd.isna(cell)
        )


def best_vowpal(frame: pd.DataFrame, regression: bool, scratch: Path) -> tuple[float, float, str]:
    """Its loss by default and at best, scored before learning, and the best settings."""
    classes, names = pd.factorize(frame["y"])
    many = not regression and len(names) > 2
    targets = frame["y"] if regression else classes + 1 if many else 2 * classes - 1
    rows, predictions = scratch / "rows.vw", scratch / "predictions"
    features = vowpal_features(frame.drop(columns="y"))
    rows.write_text("".join(f"{y} | {x}\n" for y, x in zip(targets, features, strict=True)))
    task = "" if regression else "--loss_function logistic"
    if many:
        task += f" --oaa {len(names)} --probabilities -p {predictions}"

    def loss(settings: str) -> float:
        workspace = vowpalwabbit.Workspace(f"--quiet -b 20 -d {rows} {task} {settings}")
        mean = workspace.get_sum_loss() / workspace.get_weighted_examples()
        workspace.finish()
        if not many:
            return float(np.sqrt(mean) if regression else mean)
        lines = zip(predictions.read_text().splitlines(), classes, strict=True)
        given = [float(line.split()[actual].split(":")[1]) for line, actual in lines]
        return float(-np.log(np.maximum(given, 1e-15)).mean())

    losses = {settings: np.nan_to_num(loss(settings), nan=np.inf) for settings in VOWPAL_SETTINGS}
    best = min(losses, key=losses.__getitem__)
    return losses[""], losses[best], best


def compare(job: str, frame: pd.DataFrame, scratch: Path, target: float | None = None) -> Result:
    """Streams `frame`, whose target is y, with no settings."""
    frame.to_csv(scratch / "rows.csv", index=False)
    with serve() as server:
        metrics = server.learnctl("stream", "m", scratch / "rows.csv", "--target", "y")["metrics"]
    regression = "rmse" in metrics
    default, best, settings = best_vowpal(frame, regression, scratch)
    accuracy = "" if regression else f"accuracy {metrics['accuracy']:.3f}; "
    return Result(
        f"{'RMSE' if regression else 'Log loss'}, {job}",
        metrics["rmse" if regression else "log_loss"],
        f"Vowpal Wabbit `{settings}`" if settings else "Vowpal Wabbit",
        best,
        "",
        target,
        f"{accuracy}the peer's default loss is {default:.3g}",
    )


def steady_streams(scratch: Path) -> Iterator[Result]:
    random = np.random.default_rng(7)
    for width, rows in ((3, 2_000), (10, 20_000), (30, 5_000), (30, 100_000), (200, 10_000)):
        frame = pd.DataFrame(random.normal(size=(rows, width)).round(5)).add_prefix("x")
        margins = frame.to_numpy() @ random.normal(size=width) * random.uniform(0.2, 1)
        labels = (random.random(rows) < 1 / (1 + np.exp(-margins))).astype(int)
        job = f"steady stream of {rows:,} x {width}"
        yield compare(job, frame.assign(y=labels), scratch, 0.98)
        if rows == 20_000:
            yield compare(job, frame.assign(y=margins + random.normal(size=rows)), scratch)


def real_streams(scratch: Path) -> Iterator[Result]:
    if "LEARND_TEST_DATA" not in os.environ:
        print("skipped the real streams: LEARND_TEST_DATA is not set", file=sys.stderr)
        return
    folder = Path(os.environ["LEARND_TEST_DATA"])
    tabs = {"sep": "\t", "quoting": csv.QUOTE_NONE}
    for job, path, target, options in (
        ("Elec2", "streams/elec2.csv.gz", "class", {}),
        ("SMS spam", "text/sms_spam.tsv", "label", tabs),
        ("letter, 26 classes", "tabular/letter.csv", "letter", {}),
        ("California housing", "tabular/california_housing.csv.gz", "median_house_value", {}),
    ):
        frame = pd.read_csv(folder / path, **options).rename(columns={target: "y"})
        yield compare(job, frame, scratch)


def time_naive_bayes(job: str, data: list[object], peer: Any, x: Any, y: Any) -> Result:
    """`data` is the file of x and y, and the flags that read it."""
    with serve() as server:
        server.learnctl("dataset", "put", "rows", *data)
        ours, theirs = in_turns(
            lambda: server.train("rows", "naive_bayes"),
            lambda: peer.fit(x, y),
        )
        accuracy = server.learnctl("evaluate", "m", "dataset:rows")["metrics"]["accuracy"]
    quality = f"training accuracy {accuracy:.4f}, {peer.score(x, y):.4f}"
    return Result(f"Naive Bayes, {job}", ours, "scikit-learn", theirs, "s", 2, quality)


def naive_bayes(scratch: Path) -> Iterator[Result]:
    table: list[object] = [scratch / "rows.csv", "--target", "y"]
    frame = logistic_rows(1_000_000)
    x, y = frame[FEATURES].to_numpy(), frame["y"].to_numpy()
    write_csv(frame, scratch / "rows.csv")
    yield time_naive_bayes("1M x 30 numbers", table, GaussianNB(), x, y)

    flags = (x > 0).astype(int)
    pd.DataFrame(flags).assign(y=y).to_csv(scratch / "rows.csv", index=False)
    yield time_naive_bayes("1M x 30 flags", table, BernoulliNB(), flags, y)

    levels = np.clip(3 * x[:, :10] + 10, 0, 19).astype(int)
    letters = np.array(list("abcdefghijklmnopqrst"))[levels]
    pd.DataFrame(letters).assign(y=y).to_csv(scratch / "rows.csv", index=False)
    yield time_naive_bayes("1M x 10 categories", table, CategoricalNB(), levels, y)

    pixels, labels = fashion_arrays("train")
    yield time_naive_bayes("Fashion-MNIST", fashion_files("train"), GaussianNB(), pixels, labels)

    random = np.random.default_rng(1)
    y = random.integers(5, size=100_000)
    words = (
        random.zipf(1.2, size=(len(y), 50)) + random.integers(40, size=(len(y), 50)) + y[:, None]
    ) % 50_000
    texts = [" ".join(f"w{word}" for word in row) for row in words.tolist()]
    pd.DataFrame({"text": texts, "y": y}).to_csv(scratch / "rows.csv", index=False)
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB())
    yield time_naive_bayes("100k texts of 50 words", table, pipeline, texts, y)

    counts = scipy.sparse.csr_matrix(pipeline[0].transform(texts), dtype=np.float64)
    dump_svmlight_file(counts, y, str(scratch / "rows.svm"), zero_based=False)
    sparse: list[object] = [scratch / "rows.svm", "--format", "libsvm"]
    yield time_naive_bayes("the same as sparse counts", sparse, MultinomialNB(), counts, y)


BENCHMARKS: dict[str, Benchmark] = {
    "online-steady": steady_streams,
    "online-real": real_streams,
    "naive-bayes": naive_bayes,
}
