"""Tree learners beside LightGBM, XGBoost, oneDAL, ONNX Runtime and scikit-learn.

Those on real data need LEARND_TEST_DATA.
"""

import os
import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import daal4py
import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import tree_data
import xgboost
from batch_learning import fashion_arrays, fashion_files
from harness import BIN, Benchmark, Result, Server, Timed, in_turns, run_json, serve
from onnxmltools import convert_xgboost
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn import ensemble, metrics, tree
from sklearnex import ensemble as onedal
from tree_data import Halves, generated

THREADS = len(os.sched_getaffinity(0))


def put(server: Server, scratch: Path, halves: Halves) -> None:
    for name, frame in zip(("train", "test"), halves, strict=True):
        frame.to_csv(scratch / "rows.csv", index=False)
        server.learnctl("dataset", "put", name, scratch / "rows.csv", "--target", "y")


def tested(server: Server, metric: str) -> float:
    return float(server.learnctl("evaluate", "m", "dataset:test")["metrics"][metric])


def features(frame: pd.DataFrame) -> Any:
    """An array of floats, on which the peers are fastest, unless there are categories."""
    x = frame.drop(columns="y")
    return x if (x.dtypes == "category").any() else np.ascontiguousarray(x, np.float32)


def peer_score(peer: Any, test: pd.DataFrame, metric: str) -> float:
    x, y = features(test), test["y"]
    if metric == "accuracy":
        return float(np.mean(peer.predict(x) == y))
    if metric == "rmse":
        return float(metrics.root_mean_squared_error(y, peer.predict(x)))
    if metric == "auc":
        return float(metrics.roc_auc_score(y, peer.predict_proba(x)[:, 1]))
    return float(metrics.log_loss(y, peer.predict_proba(x), labels=peer.classes_))


def race(
    scratch: Path,
    job: str,
    halves: Halves,
    recipe: dict[str, object],
    peers: dict[str, Any],
    metric: str,
    target: float,
    rounds: int = 2,
) -> Iterator[Result]:
    """Train on a stored data set, against the fastest of the peers' fits."""
    x, y = features(halves[0]), halves[0]["y"].to_numpy()
    recipe = recipe | {"task": "regression" if metric == "rmse" else "classification"}
    with serve() as server:
        put(server, scratch, halves)
        fits: list[Callable[[], object]] = [partial(peer.fit, x, y) for peer in peers.values()]
        ours, *times = in_turns(partial(server.train, "train", **recipe), *fits, rounds=rounds)
        peak = server.memory_mb()
        score = tested(server, metric)
    seconds, name = min(zip(times, peers, strict=True))
    quality = f"{metric} {score:.4f}, {peer_score(peers[name], halves[1], metric):.4f}"
    yield Result(job, ours, name, seconds, "s", target, quality)
    if len(y) >= 1_000_000:
        yield Result("Peak memory of that", peak, "2.5 × data", 10 * halves[0].size / 1e6, "MB", 1)


def boosting(
    job: str, make: Callable[[], Halves], target: float, leaves: int = 0, depth: int = 0
) -> Benchmark:
    """100 rounds with a limit on either leaves or depth."""

    def run(scratch: Path) -> Iterator[Result]:
        halves = make()
        classes = halves[0]["y"].nunique()
        shared = {"n_estimators": 100, "learning_rate": 0.1, "reg_lambda": 1, "n_jobs": THREADS}
        peers = {
            "LightGBM": lightgbm.LGBMClassifier(
                num_leaves=leaves or 2**depth, max_depth=depth, verbose=-1, **shared
            ),
            "XGBoost": xgboost.XGBClassifier(
                max_leaves=leaves,
                max_depth=depth,
                grow_policy="lossguide" if leaves else "depthwise",
                enable_categorical=True,
                **shared,
            ),
        }
        if depth:
            peers["oneDAL"] = daal4py.sklearn.ensemble.GBTDAALClassifier(
                max_iterations=100,
                max_tree_depth=depth,
                shrinkage=0.1,
                min_observations_in_leaf_node=20,
            )
        recipe = {"learner": "boosted_trees", "trees": 100}
        recipe |= {"max_leaves": leaves, "max_depth": depth}
        metric = "auc" if classes == 2 else "accuracy"
        rounds = 1 if halves[0].size * classes > 5_000_000 else 3
        yield from race(scratch, job, halves, recipe, peers, metric, target, rounds)

    return run


def forest_letter(scratch: Path) -> Iterator[Result]:
    halves = tree_data.letter()
    forest = {"oneDAL": onedal.RandomForestClassifier(100, random_state=0)}
    yield from race(
        scratch, "Forest, letter", halves, {"learner": "forest"}, forest, "accuracy", 3, 5
    )
    one = {"scikit-learn": tree.DecisionTreeClassifier(random_state=0)}
    unpruned = {"learner": "tree", "pruning": 0}
    yield from race(scratch, "Unpruned tree, letter", halves, unpruned, one, "accuracy", 2, 5)


def forest_small(scratch: Path) -> Iterator[Result]:
    peers = {
        "oneDAL": onedal.RandomForestClassifier(100, random_state=0),
        "scikit-learn": ensemble.RandomForestClassifier(100, random_state=0),
    }
    recipe: dict[str, object] = {"learner": "forest"}
    yield from race(scratch, "Forest, 500 × 10", generated(500, 10), recipe, peers, "auc", 1, 5)


def forest_fashion(_: Path) -> Iterator[Result]:
    (x, y), test = fashion_arrays("train"), fashion_arrays("t10k")
    peer = onedal.RandomForestClassifier(100, random_state=0)
    with serve() as server:
        server.learnctl("dataset", "put", "train", *fashion_files("train"))
        ours, theirs = in_turns(
            lambda: server.train("train", "forest"), lambda: peer.fit(x, y), rounds=1
        )
        score = server.learnctl("evaluate", "m", *fashion_files("t10k"))["metrics"]["accuracy"]
    quality = f"accuracy {score:.4f}, {peer.score(*test):.4f}"
    yield Result("Forest, Fashion-MNIST", ours, "oneDAL", theirs, "s", 3, quality)


def scoring_seconds(model: Path, floats: Path, batch: int, *options: str) -> Timed:
    command = [BIN / "bench_score", model, floats, batch, *options]
    return Timed(run_json([str(word) for word in command])["seconds"])


def forest_deep(scratch: Path) -> Iterator[Result]:
    """Amounts, so that every tree grows until each leaf has one row."""
    train, test = (h.assign(y=h["y"] + h["x0"] * h["x1"]) for h in generated(50_000, 28))
    peer = onedal.RandomForestRegressor(100, max_features=10, random_state=0)
    job = "Deep forest of amounts, 50,000 × 28"
    yield from race(
        scratch, job, (train, test), {"learner": "forest"}, {"oneDAL": peer}, "rmse", 1, 1
    )
    x = features(test)
    x.T.tofile(scratch / "rows.f32")
    with serve() as server:
        put(server, scratch, (train, test))
        server.train("train", "forest")
        server.learnctl("model", "export", "m", scratch / "model")
    peer.set_params(n_jobs=1)
    times = in_turns(
        partial(scoring_seconds, scratch / "model", scratch / "rows.f32", len(x)),
        partial(peer.predict, x),
        rounds=1,
    )
    ours, theirs = (1e6 * seconds / len(x) for seconds in times)
    yield Result("Scoring that forest, one thread", ours, "oneDAL", theirs, "µs/row", 1)


def isolation(scratch: Path) -> Iterator[Result]:
    frame = tree_data.read_real("anomaly/shuttle.csv.gz", "Class").query("y != 'High'")
    x = features(frame)
    peer = ensemble.IsolationForest(n_estimators=200, random_state=0)
    with serve() as server:
        put(server, scratch, (frame, frame))
        ours, theirs = in_turns(
            partial(server.train, "train", "isolation_forest"), partial(peer.fit, x)
        )
        auc = tested(server, "auc")
    peer_auc = metrics.roc_auc_score(frame["y"] != "Rad.Flow", -peer.score_samples(x))
    quality = f"auc {auc:.4f}, {peer_auc:.4f}"
    yield Result("Isolation forest, shuttle", ours, "scikit-learn", theirs, "s", 2, quality)


def scoring(scratch: Path) -> Iterator[Result]:
    """Everybody scores the same trees, which XGBoost grew."""
    train, test = generated(50_000, 28)
    x = np.concatenate([features(train), features(test)])
    grown = xgboost.XGBClassifier(
        n_estimators=300, max_depth=6, learning_rate=0.1, min_child_weight=0
    )
    booster = grown.fit(features(train), train["y"]).get_booster()
    model, floats = scratch / "model.json", scratch / "rows.f32"
    booster.save_model(model)
    booster.set_param({"nthread": 1})
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    graph = convert_xgboost(grown, initial_types=[("x", FloatTensorType([None, x.shape[1]]))])
    graph.graph.output.pop(0)  # The labels, which the others are not asked for.
    session = onnxruntime.InferenceSession(graph.SerializeToString(), options)
    peers: dict[str, Callable[[np.ndarray], object]] = {
        "oneDAL": daal4py.mb.convert_model(booster).predict_proba,
        "XGBoost": booster.inplace_predict,
        "ONNX Runtime": lambda rows: session.run(None, {"x": rows}),
    }

    def in_batches(predict: Callable[[np.ndarray], object], rows: int, batch: int) -> None:
        for begin in range(0, rows, batch):
            predict(x[begin : begin + batch])

    daal4py.daalinit(1)
    with serve() as server:
        server.learnctl("model", "import", "m", model)
        for rows, batch, target in ((len(x), 10_000, 4), (2000, 1, 1)):
            x[:rows].T.tofile(floats)
            local = partial(scoring_seconds, model, floats, batch)
            others = [partial(in_batches, predict, rows, batch) for predict in peers.values()]
            times = in_turns(local, partial(local, server.address, "m"), *others, rounds=2)
            ours, remote, *theirs = (1e6 * seconds / rows for seconds in times)
            best, name = min(zip(theirs, peers, strict=True))
            job = f"Scoring 300 trees of depth 6, {batch:,} at a time"
            yield Result(job, ours, name, best, "µs/row", target)
            yield Result(
                "The same over gRPC", remote, name, best, "µs/row", 2 if batch > 1 else None
            )
    daal4py.daalinit(THREADS)

    few = x[:1000]
    few.T.tofile(floats)
    times = in_turns(
        partial(scoring_seconds, model, floats, len(few), "explain"),
        lambda: booster.predict(xgboost.DMatrix(few), pred_contribs=True),
        rounds=2,
    )
    ours, best = (1e6 * seconds / len(few) for seconds in times)
    yield Result("Explaining those trees", ours, "XGBoost", best, "µs/row", 2)


def default_quality(scratch: Path) -> Iterator[Result]:
    """Everybody's defaults. The ratio is the better peer's loss over learnd's."""
    ratios = []
    with serve() as server:
        for name, splits in tree_data.real_tables():
            amounts = splits[0][0]["y"].dtype.kind == "f"
            metric = "rmse" if amounts else "log_loss"
            peers = {
                "LightGBM": (lightgbm.LGBMRegressor if amounts else lightgbm.LGBMClassifier)(
                    verbose=-1
                ),
                "XGBoost": (xgboost.XGBRegressor if amounts else xgboost.XGBClassifier)(
                    enable_categorical=True
                ),
            }
            losses = []
            for train, test in splits:
                put(server, scratch, (train, test))
                server.train(
                    "train", "boosted_trees", task="regression" if amounts else "classification"
                )
                fitted = [peer.fit(features(train), train["y"]) for peer in peers.values()]
                losses.append(
                    [tested(server, metric), *(peer_score(p, test, metric) for p in fitted)]
                )
            ours, *theirs = np.mean(losses, axis=0)
            best, peer_name = min(zip(theirs, peers, strict=True))
            ratios.append(ours / best)
            auc = f"auc {tested(server, 'auc'):.4f}" if name == "Adult" else ""
            yield Result(f"Default {metric}, {name}", ours, peer_name, best, "", 0.99, auc)
    yield Result(
        "Mean of learnd's loss over the peer's", statistics.mean(ratios), "Limit", 0.98, "", 1
    )


LARGE = partial(generated, 1_000_000, 28)
BENCHMARKS: dict[str, Benchmark] = {
    "boosting-leaves": boosting("Boosting, 1M × 28, 63 leaves", LARGE, 3, leaves=63),
    "boosting-depth": boosting("Boosting, 1M × 28, depth 6", LARGE, 3, depth=6),
    "boosting-tiny": boosting("Boosting, 500 × 10", partial(generated, 500, 10), 1, leaves=31),
    "boosting-adult": boosting("Boosting, Adult", tree_data.adult, 1, leaves=31),
    "boosting-wide": boosting(
        "Boosting, 5,000 × 1,000", partial(generated, 5000, 1000), 1, leaves=15
    ),
    "boosting-categories": boosting(
        "Boosting, 200,000 rows, categories of 10 to 5,000 levels",
        partial(generated, 200_000, 4, levels=(10, 30, 100, 300, 1000, 5000)),
        1,
        leaves=31,
    ),
    "boosting-classes": boosting("Boosting, letter's 26 classes", tree_data.letter, 1, leaves=31),
    "boosting-quality": default_quality,
    "forest-letter": forest_letter,
    "forest-small": forest_small,
    "forest-fashion": forest_fashion,
    "forest-deep": forest_deep,
    "isolation": isolation,
    "scoring": scoring,
}
