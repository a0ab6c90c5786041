"""Rules, ratings, sequences, networks and rewards. scikit-learn has no peer for these."""

import itertools
import os
import sys
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import fim
import numpy as np
import pandas as pd
import vowpalwabbit
from harness import Benchmark, Result, in_turns, serve
from hmmlearn import hmm
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from synthetic import FEATURES, logistic_rows
from unsupervised import likelihoods, put, race


def groceries(folder: Path) -> Iterator[Result]:
    path = folder / "baskets/groceries.csv"
    baskets = [line.split(",") for line in path.read_text().splitlines()]
    peer = partial(fim.arules, baskets, supp=-10, conf=50, zmin=2, eval="c", mode="o")
    with serve() as server:
        server.learnctl("dataset", "put", "d", path, "--format", "baskets")
        ours, theirs, model = race(server, "association_rules", peer, 5, min_support=0.001)
        words = ["train", "m", path, "--learner", "association_rules", "--set", "min_support=0.001"]
        (from_file,) = in_turns(partial(server.learnctl, *words))
    quality = f"rules {model['rule_count']}, {len(peer())}"
    yield Result("Rules, Groceries at 0.001", ours, "PyFIM", theirs, "s", 2, quality)
    yield Result("The same by `learnctl train` from the file", from_file, "the limit", 0.2, "s", 1)


def alternate(train: pd.DataFrame, test: pd.DataFrame, width: int = 32, l2: float = 12) -> float:
    """The RMSE of ten rounds of alternating least squares with biases."""
    mean = train["rating"].mean()
    ids = [train[name].to_numpy() for name in ("userId", "movieId")]
    tables = [np.random.default_rng(0).normal(0, 0.1, (200_000, width + 1)) for _ in ids]
    groups = [train.groupby(name).indices for name in ("userId", "movieId")]
    centred, penalty = train["rating"].to_numpy() - mean, np.diag([l2 / 3] + [l2] * width)
    for side in (0, 1) * 10:
        for index, rows in groups[side].items():
            x = tables[1 - side][ids[1 - side][rows]]
            y = centred[rows] - x[:, 0]
            x[:, 0] = 1
            tables[side][index] = np.linalg.solve(x.T @ x + penalty, x.T @ y)
    user, item = tables[0][test["userId"]], tables[1][test["movieId"]]
    item[~test["movieId"].isin(groups[1])] = 0
    guess = mean + user[:, 0] + item[:, 0] + (user[:, 1:] * item[:, 1:]).sum(1)
    return float(np.sqrt(((guess.clip(0.5, 5) - test["rating"]) ** 2).mean()))


def movielens(folder: Path, scratch: Path) -> Iterator[Result]:
    ratings = pd.read_csv(folder / "ratings/ml-latest-small/ratings.csv.gz")
    train, test = ratings[ratings.index % 5 != 4], ratings[ratings.index % 5 == 4]
    errors = []
    with serve() as server:
        put(
            server,
            scratch,
            train,
            "--target",
            "rating",
            "--role",
            "user=userId",
            "--role",
            "item=movieId",
        )
        ours, theirs, _ = race(
            server, "recommender", lambda: errors.append(alternate(train, test)), 2
        )
        test.to_csv(scratch / "test.csv", index=False)
        score = server.learnctl("evaluate", "m", scratch / "test.csv")["metrics"]
    quality = (
        f"RMSE {score['rmse']:.4f}, {errors[0]:.4f}; "
        f"precision at 10 {score['precision_at_10']:.3f}, "
        f"popularity's {score['popularity_precision_at_10']:.3f}"
    )
    yield Result("Recommender, MovieLens", ours, "ALS in NumPy", theirs, "s", 2, quality)


def tree_network(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """Parents and log probabilities of tree-augmented naive Bayes over 16 levels."""

    def counts(a: int, b: int) -> np.ndarray:
        return np.bincount((y * 16 + x[a]) * 16 + x[b], minlength=26 * 256).reshape(26, 16, 16)

    costs = np.zeros((len(x), len(x)))
    for a, b in itertools.combinations(range(len(x)), 2):
        n = counts(a, b) + 1e-9
        apart = n.sum(1, keepdims=True) * n.sum(2, keepdims=True) / n.sum((1, 2), keepdims=True)
        costs[a, b] = -(n * np.log(n / apart)).sum()
    parents = breadth_first_order(minimum_spanning_tree(costs), 0, directed=False)[1].clip(0)
    tables = [counts(a, b) + 0.1 for b, a in enumerate(parents)]
    tables[0] = tables[0].sum(1, keepdims=True).repeat(16, 1)
    return parents, [np.log(n / n.sum(2, keepdims=True)) for n in tables]


def letter(folder: Path, scratch: Path) -> Iterator[Result]:
    frame = pd.read_csv(folder / "tabular/letter.csv")
    x, y = frame.drop(columns="letter").to_numpy().T.copy(), pd.factorize(frame["letter"])[0]
    peer = partial(tree_network, x[:, :16000], y[:16000])
    frame[16000:].to_csv(scratch / "test.csv", index=False)
    with serve() as server:
        put(server, scratch, frame[:16000], "--target", "letter")
        ours, theirs, _ = race(server, "bayes_net", peer, 5)
        accuracy = server.learnctl("evaluate", "m", scratch / "test.csv")["metrics"]["accuracy"]
    scores = sum(logs[:, x[a], x[b]] for b, (a, logs) in enumerate(zip(*peer(), strict=True)))
    quality = f"accuracy {accuracy:.4f}, {(np.argmax(scores, 0) == y)[16000:].mean():.4f}"
    yield Result("Bayesian network, letter", ours, "the same in NumPy", theirs, "s", 2, quality)


def real(scratch: Path) -> Iterator[Result]:
    if "LEARND_TEST_DATA" not in os.environ:
        print("skipped the real data: LEARND_TEST_DATA is not set", file=sys.stderr)
        return
    folder = Path(os.environ["LEARND_TEST_DATA"])
    yield from groceries(folder)
    yield from movielens(folder, scratch)
    yield from letter(folder, scratch)


def baum_welch(scratch: Path) -> Iterator[Result]:
    random, rows, length, states = np.random.default_rng(1), 200_000, 100, 6
    hidden = np.cumsum((random.random(rows) < 0.1) * random.integers(1, states, rows)) % states
    options = {"n_iter": 20, "tol": -np.inf, "implementation": "scaling", "random_state": 0}
    for kind, x, peer in (
        (
            "auto",
            (2 * hidden + random.normal(size=rows)).round(4),
            hmm.GaussianHMM(states, **options),
        ),
        (
            "discrete",
            3 * hidden + random.integers(0, 6, rows),
            hmm.CategoricalHMM(states, **options),
        ),
    ):
        data = x[:, None], [length] * (rows // length)
        with serve() as server:
            put(server, scratch, pd.DataFrame({"sequence": np.arange(rows) // length, "x": x}))
            settings = {"states": states, "max_iterations": 20, "tolerance": 0, "restarts": 1}
            ours, theirs, model = race(
                server, "hmm", partial(peer.fit, *data), 1, emissions=kind, **settings
            )
        quality = likelihoods(model["log_likelihood"] / rows, peer.score(*data) / rows)
        job = f"Baum-Welch, {'Gaussian' if kind == 'auto' else kind}, 200,000 steps"
        yield Result(job, ours, "hmmlearn", theirs, "s", 2, quality)


def q_by_dictionary(path: Path) -> None:
    values: dict[int, list[float]] = defaultdict(lambda: [0.0] * 4)
    for state, action, reward, after in pd.read_csv(path).to_numpy().tolist():
        row = values[state]
        row[action] += 0.2 * (reward + 0.95 * max(values[after]) - row[action])


def rewards(scratch: Path) -> Iterator[Result]:
    random, rows, names = np.random.default_rng(1), 200_000, (f"m{i}" for i in itertools.count())
    log = logistic_rows(rows).assign(action=random.integers(1, 11, rows), propensity=0.1)
    log["reward"] = (log.pop("y") + log["action"]) % 2
    log.to_csv(scratch / "log.csv", index=False)
    values = np.column_stack([log["action"], -log["reward"], log[FEATURES]])
    np.savetxt(
        scratch / "log.vw", values, "%d:%d:0.1 | " + " ".join(f"{i}:%.6f" for i in range(30))
    )
    steps = pd.DataFrame(
        random.integers(0, [5000, 4, 2, 5000], (1_000_000, 4)),
        columns=["state", "action", "reward", "next_state"],
    )
    steps.to_csv(scratch / "steps.csv", index=False)
    with serve() as server:

        def stream(file: str, learner: str) -> None:
            server.learnctl("stream", next(names), scratch / file, "--learner", learner)

        ours, theirs = in_turns(
            partial(stream, "log.csv", "bandit"),
            lambda: vowpalwabbit.Workspace(f"--quiet --cb_explore 10 -d {scratch}/log.vw").finish(),
        )
        yield Result(
            "`learnctl stream`, bandit, 200,000 × 30", ours, "Vowpal Wabbit", theirs, "s", 2
        )
        ours, theirs = in_turns(
            partial(stream, "steps.csv", "q_learning"),
            partial(q_by_dictionary, scratch / "steps.csv"),
        )
        yield Result(
            "`learnctl stream`, Q-learning, 1M steps", ours, "pandas and Python", theirs, "s", 2
        )


BENCHMARKS: dict[str, Benchmark] = {
    "other-real": real,
    "baum-welch": baum_welch,
    "rewards": rewards,
}
