"""Neighbours, support vector machines, neural networks and ensembles."""

import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from batch_learning import fashion_arrays, fashion_files, write_word_rows
from harness import Benchmark, Result, Server, in_turns, serve
from sklearn import ensemble, linear_model, neighbors, neural_network, semi_supervised, svm, tree
from sklearnex import neighbors as onedal_neighbors
from sklearnex import svm as onedal_svm
from synthetic import write_floats
from tree_data import read_real
from trees import scoring_seconds


def accuracy(server: Server, dataset: str = "test") -> float:
    return float(server.learnctl("evaluate", "m", f"dataset:{dataset}")["metrics"]["accuracy"])


def put_fashion(server: Server) -> None:
    server.learnctl("dataset", "put", "train", *fashion_files("train"))
    server.learnctl("dataset", "put", "test", *fashion_files("t10k"))


def put(server: Server, scratch: Path, name: str, frame: pd.DataFrame) -> tuple[Any, Any]:
    """Stores `frame`, and gives it as a peer takes it."""
    frame.to_csv(scratch / "rows.csv", index=False)
    server.learnctl("dataset", "put", name, scratch / "rows.csv", "--target", "y")
    return np.ascontiguousarray(frame.drop(columns="y"), np.float32), frame["y"].to_numpy()


def letter() -> tuple[pd.DataFrame, pd.DataFrame]:
    frame = read_real("tabular/letter.csv", "letter")
    frame["y"] = pd.factorize(frame["y"], sort=True)[0]
    return frame[:16_000], frame[16_000:]


def knn(_: Path) -> Iterator[Result]:
    train, (x, y) = fashion_arrays("train"), fashion_arrays("t10k")
    peer = onedal_neighbors.KNeighborsClassifier(5, algorithm="brute").fit(*train)
    found = {}
    with serve() as server:
        put_fashion(server)
        fit = server.train("train", "knn", k=5)
        ours, theirs = in_turns(
            lambda: server.learnctl("predict", "m", fashion_files("t10k")[0]),
            lambda: found.update(labels=peer.predict(x)),
            rounds=2,
        )
        quality = f"accuracy {accuracy(server):.4f}, {np.mean(found['labels'] == y):.4f}"
    quality += f"; training and storing took {fit:.2f} s"
    yield Result("5-NN, 10,000 queries, Fashion-MNIST", ours, "oneDAL", theirs, "s", 2, quality)


def prediction_seconds(server: Server, scratch: Path, x: Any, batch: int) -> float:
    """Of Predict calls to the model "m", with `batch` rows in each."""
    server.learnctl("model", "export", "m", scratch / "model")
    floats = write_floats(pd.DataFrame(x), scratch / "floats")
    return scoring_seconds(scratch / "model", floats, batch, server.address, "m")


def kernel_svm(scratch: Path) -> Iterator[Result]:
    halves = letter()
    peer = svm.SVC(C=10, gamma=0.05)
    with serve() as server:
        train, test = (
            put(server, scratch, "train", halves[0]),
            put(server, scratch, "test", halves[1]),
        )
        settings = {"c": 10, "gamma": 0.05, "scale": "none", "task": "classification"}
        ours, theirs = in_turns(
            lambda: server.train("train", "svm", **settings), lambda: peer.fit(*train), rounds=2
        )
        fast = onedal_svm.SVC(C=10, gamma=0.05).fit(*train)
        quality = f"accuracy {accuracy(server):.4f}, {fast.score(*test):.4f}"
        yield Result("RBF SVM, letter: fit", ours, "scikit-learn", theirs, "s", 3, quality)
        ours, theirs = in_turns(
            lambda: prediction_seconds(server, scratch, test[0], 4000),
            lambda: fast.predict(test[0]),
            rounds=2,
        )
        yield Result("RBF SVM, letter: predict", ours, "oneDAL", theirs, "s", 3)


def linear_svm(scratch: Path) -> Iterator[Result]:
    train, test = write_word_rows(scratch)
    peer = svm.LinearSVC(dual=True, tol=0.1)  # LIBLINEAR with its own defaults.
    rows = scratch / "train.libsvm"
    liblinear = ["liblinear-train", "-q", "-B", "1", str(rows), str(scratch / "model")]
    with serve() as server:
        server.learnctl("dataset", "put", "train", rows)
        server.learnctl("dataset", "put", "test", scratch / "test.libsvm")
        times = in_turns(
            lambda: server.train("train", "svm", kernel="linear"),
            lambda: peer.fit(*train),
            lambda: server.learnctl("train", "m", rows, "--learner", "svm(kernel=linear)"),
            lambda: subprocess.run(liblinear, check=True),
            rounds=1,
        )
        quality = f"accuracy {accuracy(server):.4f}, {peer.score(*test):.4f}"
    job = "Linear SVM, 180,000 rows of words"
    yield Result(job, times[0], "LIBLINEAR in memory", times[1], "s", 1, quality)
    yield Result("The same from a file", times[2], "liblinear-train", times[3], "s", 1)


def mlp(_: Path) -> Iterator[Result]:
    train, test = fashion_arrays("train"), fashion_arrays("t10k")
    peer = neural_network.MLPClassifier([256], batch_size=256, max_iter=10, random_state=0)
    settings = {"layers": 256, "epochs": 10, "batch_size": 256, "early_stopping": "false"}
    with serve() as server:
        put_fashion(server)
        ours, theirs = in_turns(
            lambda: server.train("train", "mlp", **settings), lambda: peer.fit(*train), rounds=2
        )
        peak = server.memory_mb()
        quality = f"accuracy {accuracy(server):.4f}, {peer.score(*test):.4f}"
    yield Result("MLP 784-256-10, 10 epochs", ours, "scikit-learn", theirs, "s", 2, quality)
    yield Result("Peak memory of that", peak, "2.5 × data", 2.5 * train[0].nbytes / 1e6, "MB", 1)


def deep_mlp(_: Path) -> Iterator[Result]:
    with serve() as server:
        put_fashion(server)
        took = server.train("train", "mlp", layers="256,128")
        score = accuracy(server)
    job = "MLP 784-256-128-10, other settings by default"
    yield Result(job, score, "Accuracy of", 0.89, "", 1, f"{took:.1f} s", higher_is_better=True)


def small_supervised(scratch: Path) -> Iterator[Result]:
    """Fits, batches and single rows, on 1,400 digits."""
    frame = read_real("tabular/digits.csv", "digit").sample(frac=1, random_state=0)
    peers = {
        "knn(k=5)": neighbors.KNeighborsClassifier(),
        "svm": svm.SVC(probability=True),
        "mlp(epochs=30, early_stopping=false)": neural_network.MLPClassifier(
            [128], batch_size=32, max_iter=30
        ),
    }
    with serve() as server:
        train = put(server, scratch, "train", frame[:1400])
        x, y = put(server, scratch, "test", frame[1400:])
        for recipe, peer in peers.items():
            times = in_turns(
                partial(server.train, "train", recipe),
                partial(peer.fit, *train),
                partial(prediction_seconds, server, scratch, x, len(x)),
                partial(peer.predict_proba, x),
                partial(prediction_seconds, server, scratch, x, 1),
                lambda peer=peer: [peer.predict_proba(row[None]) for row in x],  # type: ignore[misc]
                rounds=2,
            )
            quality = f"accuracy {accuracy(server):.4f}, {peer.score(x, y):.4f}"
            for i, (job, scale) in enumerate([("fit", 1), ("397 rows", 1), ("a row", len(x))]):
                ours, theirs = (1000 * time / scale for time in times[2 * i : 2 * i + 2])
                yield Result(f"{recipe}: {job}", ours, "scikit-learn", theirs, "ms", 2, quality)


def ensembles(scratch: Path) -> Iterator[Result]:
    halves = letter()
    deep, shallow = tree.DecisionTreeClassifier(), tree.DecisionTreeClassifier(max_depth=3)
    pair = [("tree", deep), ("knn", neighbors.KNeighborsClassifier())]
    children = "task=classification, tree(pruning=0), knn(k=5)"
    logistic = linear_model.LogisticRegression()
    peers = {
        "bagging(task=classification, tree(pruning=0))": ensemble.BaggingClassifier(deep),
        "adaboost(task=classification)": ensemble.AdaBoostClassifier(shallow),
        f"voting({children})": ensemble.VotingClassifier(pair, voting="soft"),
        f"stacking({children})": ensemble.StackingClassifier(pair, logistic),
    }
    with serve() as server:
        train, test = (
            put(server, scratch, "train", halves[0]),
            put(server, scratch, "test", halves[1]),
        )
        jobs = [("train", recipe, peer, train) for recipe, peer in peers.items()]
        partly = halves[0].assign(y=halves[0]["y"].where(halves[0].index < 500))
        x, y = put(server, scratch, "partly", partly)
        guesser = semi_supervised.SelfTrainingClassifier(logistic)
        standard = (x - x.mean(axis=0)) / x.std(axis=0), np.nan_to_num(y, nan=-1)
        jobs.append(("partly", "self_training", guesser, standard))
        for dataset, recipe, peer, rows in jobs:
            ours, theirs = in_turns(
                partial(server.train, dataset, recipe), partial(peer.fit, *rows), rounds=1
            )
            test_x = (test[0] - x.mean(axis=0)) / x.std(axis=0) if peer is guesser else test[0]
            quality = f"accuracy {accuracy(server):.4f}, {peer.score(test_x, test[1]):.4f}"
            yield Result(
                f"{recipe.split('(')[0]}, letter", ours, "scikit-learn", theirs, "s", 2, quality
            )


BENCHMARKS: dict[str, Benchmark] = {
    "knn": knn,
    "kernel-svm": kernel_svm,
    "linear-svm": linear_svm,
    "mlp": mlp,
    "deep-mlp": deep_mlp,
    "small-supervised": small_supervised,
    "ensembles": ensembles,
}
