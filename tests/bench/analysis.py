"""auto beside the peers' defaults, and validation and search beside scikit-learn's."""

import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import pandas as pd
import tree_data
import xgboost
from harness import Benchmark, Result, in_turns, serve
from sklearn import ensemble, linear_model, model_selection, pipeline, preprocessing, svm
from trees import THREADS, features, peer_score, put, tested


def peer_losses(train: pd.DataFrame, test: pd.DataFrame, metric: str) -> dict[str, float]:
    amounts = metric == "rmse"
    boosters = {
        "LightGBM": (lightgbm.LGBMRegressor if amounts else lightgbm.LGBMClassifier)(verbose=-1),
        "XGBoost": (xgboost.XGBRegressor if amounts else xgboost.XGBClassifier)(
            enable_categorical=True
        ),
    }
    losses = {
        name: peer_score(peer.fit(features(train), train["y"]), test, metric)
        for name, peer in boosters.items()
    }
    forest = ensemble.RandomForestRegressor if amounts else ensemble.RandomForestClassifier
    train, test = pd.get_dummies(train), pd.get_dummies(test)
    fitted = forest(n_jobs=THREADS, random_state=0).fit(features(train), train["y"])
    return losses | {"forest": peer_score(fitted, test, metric)}


# Each small table takes five fits, so a limit is tried only on those where the peers are closest.
UNTIMED = ("titanic", "digits", "wdbc", "iris")


def auto(scratch: Path, limit: int) -> Iterator[Result]:
    with serve() as server:
        for name, splits in tree_data.real_tables():
            if limit and name in UNTIMED:
                continue
            amounts = splits[0][0]["y"].dtype.kind == "f"
            metric = "rmse" if amounts else "log_loss"
            task = "regression" if amounts else "classification"
            losses, seconds = [], []
            for halves in splits:
                put(server, scratch, halves)
                seconds.append(server.train("train", "auto", task=task, time_limit=limit))
                losses.append({"learnd": tested(server, metric)} | peer_losses(*halves, metric))
            means = pd.DataFrame(losses).mean()
            ours = means.pop("learnd")
            took = f"took {statistics.mean(seconds):.1f} s"
            yield Result(f"{metric}, {name}", ours, means.idxmin(), means.min(), "", 0.99, took)


def validation(scratch: Path) -> Iterator[Result]:
    """The whole learnctl command on a stored data set, beside the peer's call in memory."""
    scaled = partial(pipeline.make_pipeline, preprocessing.StandardScaler())
    folds = model_selection.KFold(5, shuffle=True, random_state=0)
    digits = tree_data.read_real("tabular/digits.csv", "digit")
    generated = tree_data.generated(200_000, 28)[0]
    logistic = scaled(linear_model.LogisticRegression())
    machine = {"C": [0.3, 1, 3, 10], "gamma": [0.0003, 0.001, 0.003]}
    penalties = [1e-6, 1e-5, 1e-4, 1e-3, 1e-2]
    jobs: list[tuple[str, pd.DataFrame, str, Any, dict[str, Any], list[str]]] = [
        ("5 folds of logistic, 200,000 × 28", generated, "logistic", logistic, {}, []),
        (
            "5 folds of a forest, letter",
            tree_data.letter()[0],
            "forest(task=classification)",
            ensemble.RandomForestClassifier(random_state=0),
            {},
            [],
        ),
        (
            "12 SVMs × 5 folds, digits",
            digits,
            "svm(scale=none)",
            svm.SVC(),
            machine,
            [f"{key.lower()}={','.join(map(str, values))}" for key, values in machine.items()],
        ),
        (
            "5 penalties × 5 folds, 200,000 × 28",
            generated,
            "logistic",
            logistic,
            {"logisticregression__C": [1 / (160_000 * l2) for l2 in penalties]},
            [f"l2={','.join(map(str, penalties))}"],
        ),
    ]
    with serve() as server:
        for job, frame, recipe, peer, grid, space in jobs:
            put(server, scratch, (frame, frame[:10]))
            search = [f"--search={dimension}" for dimension in space]
            words = ["tune", "--test=0", "--metric=accuracy", *search] if grid else ["cv"]
            command = partial(server.learnctl, *words, "dataset:train", "--learner", recipe)
            searcher = model_selection.GridSearchCV(
                peer, grid, cv=folds, n_jobs=THREADS, refit=bool(grid)
            )
            ours, theirs = in_turns(
                command, partial(searcher.fit, features(frame), frame["y"]), rounds=2
            )
            found = command()
            best = (found["leaderboard"][0] if grid else found["metrics"])["accuracy"]
            quality = f"accuracy {best:.4f}, {searcher.best_score_:.4f}"
            yield Result(job, ours, "scikit-learn", theirs, "s", 3, quality)


BENCHMARKS: dict[str, Benchmark] = {
    "auto": partial(auto, limit=0),
    "auto-30": partial(auto, limit=30),
    "validation": validation,
}
