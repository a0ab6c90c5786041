"""Each learner of tables, and each command, through each interface, on few and on many rows.

A peer's time is scikit-learn's in the caller's process. Where learnd is given a file or a message,
the peer also gets the time that pandas, Protobuf or `json` take to read it and write the reply,
but none for a network, for starting Python or for storing a model.
"""

import http.client
import io
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import sklearn
from harness import Benchmark, Result, Server, serve
from python_client import installed_client, run_with_grpc
from sklearn import (
    cluster,
    covariance,
    datasets,
    decomposition,
    ensemble,
    inspection,
    linear_model,
    metrics,
    mixture,
    model_selection,
    naive_bayes,
    neighbors,
    neural_network,
    svm,
    tree,
)

FEW, MANY = 1000, 100_000
MANY_PAIRS = 10_000  # For the learners whose time grows with the square of the rows.
COLUMNS = [f"reading_{i}" for i in range(20)]


def peers() -> dict[str, tuple[Any, str | None, int]]:
    """By recipe: the peer at the same settings, the target's column, and the larger size."""
    logistic, small_tree = linear_model.LogisticRegression(), tree.DecisionTreeClassifier()
    small_tree.set_params(max_depth=8)
    pair, children = [("a", logistic), ("b", small_tree)], "logistic, tree(max_depth=8, pruning=0)"
    supervised = {
        "logistic": logistic,
        "naive_bayes": naive_bayes.GaussianNB(),
        "online_linear(epochs=1)": linear_model.SGDClassifier("log_loss", max_iter=1, tol=None),
        "tree(max_depth=8, pruning=0)": small_tree,
        "forest(trees=20)": ensemble.RandomForestClassifier(20, n_jobs=-1),
        "boosted_trees(trees=50, max_leaves=31, early_stopping=false)": lightgbm.LGBMClassifier(
            n_estimators=50, verbose=-1
        ),
        "mlp(layers=64, epochs=5, batch_size=200, early_stopping=false)": (
            neural_network.MLPClassifier([64], max_iter=5)
        ),
        "bagging(members=4, tree(max_depth=8, pruning=0))": ensemble.BaggingClassifier(
            small_tree, 4, n_jobs=-1
        ),
        "adaboost(members=10)": ensemble.AdaBoostClassifier(n_estimators=10),
        f"voting({children})": ensemble.VotingClassifier(pair, voting="soft"),
        f"stacking(folds=2, {children})": ensemble.StackingClassifier(pair, cv=2),
    }
    unsupervised = {
        "kmeans(k=8, restarts=1, max_iterations=30)": cluster.KMeans(8, n_init=1, max_iter=30),
        "gaussian_mixture(k=4, restarts=1, max_iterations=10, tolerance=0)": (
            mixture.GaussianMixture(4, max_iter=10, tol=0)
        ),
        "pca(components=5)": decomposition.PCA(5),
        "isolation_forest(trees=100)": ensemble.IsolationForest(n_jobs=-1),
        "gaussian_anomaly": covariance.EmpiricalCovariance(),
    }
    return (
        {"linear": (linear_model.LinearRegression(), "amount", MANY)}
        | {recipe: (peer, "label", MANY) for recipe, peer in supervised.items()}
        | {recipe: (peer, None, MANY) for recipe, peer in unsupervised.items()}
        | {
            "knn(k=5)": (neighbors.KNeighborsClassifier(n_jobs=-1), "label", MANY_PAIRS),
            "svm(kernel=rbf, c=1)": (svm.SVC(), "label", MANY_PAIRS),
            "dbscan(eps=3)": (cluster.DBSCAN(3, n_jobs=-1), None, MANY_PAIRS),
            "hierarchical(k=8)": (cluster.AgglomerativeClustering(8), None, MANY_PAIRS),
        }
    )


def least_seconds(work: Callable[[], object]) -> float:
    """Of up to 7 turns, while they have taken under a quarter of a second."""
    times: list[float] = []
    while len(times) < 7 and sum(times) < 0.25:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def run_learnctl(server: Server, *arguments: object) -> None:
    command = [word for word in server.command(*arguments) if word != "--json"]
    done = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=False)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)


class Rows:
    """Generated rows with unit variance, as a frame, as files and in each kind of request."""

    def __init__(self, count: int, scratch: Path) -> None:
        from learnd._api import request
        from tritonclient.grpc import service_pb2

        x, classes = datasets.make_classification(
            count, len(COLUMNS), n_informative=12, n_classes=3, random_state=count
        )
        self.x = (x / x.std(axis=0)).round(4)
        self.frame = pd.DataFrame(self.x, columns=COLUMNS)
        labels = np.array(["low", "usual", "high"])[classes]
        amounts = (self.x[:, :5].sum(axis=1) + classes).round(3)
        self.frames = {
            None: self.frame,
            "label": self.frame.assign(label=labels),
            "amount": self.frame.assign(amount=amounts),
        }
        self.files = {target: scratch / f"{target}{count}.csv" for target in self.frames}
        for target, frame in self.frames.items():
            frame.to_csv(self.files[target], index=False)
        self.read_seconds = least_seconds(partial(pd.read_csv, self.files["label"]))

        packed, named = request("Predict", model="m"), request("Predict", model="m")
        for name in COLUMNS:
            packed.table.columns.add(name=name).numbers.doubles = self.frame[name].values.tobytes()
        for row in self.frame.to_dict("records"):
            named.table.rows.add().update(row)
        tensor = {"name": "input", "datatype": "FP64", "shape": self.x.shape}
        infer = service_pb2.ModelInferRequest(
            model_name="m", inputs=[tensor], raw_input_contents=[self.x.tobytes()]
        )
        self.packed, self.named, self.tensor = (
            message.SerializeToString() for message in (packed, named, infer)
        )
        self.json = json.dumps({"inputs": [tensor | {"data": self.x.ravel().tolist()}]}).encode()
        self.parse_seconds = {
            "columns": least_seconds(
                lambda: np.column_stack(
                    [
                        np.frombuffer(column.numbers.doubles)
                        for column in packed.FromString(self.packed).table.columns
                    ]
                )
            ),
            "rows": least_seconds(
                lambda: np.array(
                    [
                        [row[name] for name in COLUMNS]
                        for row in named.FromString(self.named).table.rows
                    ]
                )
            ),
            "Open Inference": least_seconds(
                lambda: np.frombuffer(infer.FromString(self.tensor).raw_input_contents[0])
            ),
            "REST": least_seconds(lambda: np.array(json.loads(self.json)["inputs"][0]["data"])),
        }


def peer_answer(peer: Any) -> Any:
    """The method that gives what learnd's Predict does, or None."""
    methods = ("predict_proba", "mahalanobis", "score_samples", "predict")
    if isinstance(peer, decomposition.PCA):
        return peer.transform
    return next((getattr(peer, name) for name in methods if hasattr(peer, name)), None)


def race(server: Server, client: Any, channel: Any, recipe: str, rows: Rows) -> Iterator[Result]:
    unfitted, target, _ = peers()[recipe]
    peer = sklearn.clone(unfitted)
    frame, file = rows.frames[target], rows.files[target]
    fit_peer = partial(peer.fit, rows.x, frame[target].to_numpy() if target else None)
    if len(frame) == FEW:
        fit_peer()  # Some start their workers at the first fit.
    fit = least_seconds(fit_peer)
    job = f"`{recipe.split('(')[0]}`, {len(frame):,}"

    def cell(column: str, ours: Callable[[], object], theirs: float) -> Result:
        return Result(job, least_seconds(ours), "", theirs, "s", column=column)

    train = ["train", "m", file, "--learner", recipe, *(["--target", target] if target else [])]
    yield cell("Train, CLI", partial(run_learnctl, server, *train), rows.read_seconds + fit)
    yield cell(
        "Train, Python", partial(client.train, "m", frame, target=target, learner=recipe), fit
    )
    if (answer := peer_answer(peer)) is None:
        return
    output = answer(rows.x)
    predict = least_seconds(partial(answer, rows.x))
    write = least_seconds(lambda: pd.DataFrame(output).to_csv(io.StringIO(), index=False))
    command = partial(run_learnctl, server, "predict", "m", rows.files[None])
    yield cell("CLI", command, rows.read_seconds + predict + write)
    yield cell("Python", partial(client.predict, "m", rows.frame), predict)
    for column, method, message in (
        ("columns", "/learnd.v1.Learnd/Predict", rows.packed),
        ("rows", "/learnd.v1.Learnd/Predict", rows.named),
        ("Open Inference", "/inference.GRPCInferenceService/ModelInfer", rows.tensor),
    ):
        call = partial(channel.unary_unary(method), message)
        yield cell(column, call, rows.parse_seconds[column] + predict)

    connection = http.client.HTTPConnection(server.addresses["http"])

    def post() -> None:
        connection.request("POST", "/v2/models/m/infer", rows.json)
        response = connection.getresponse()
        if (reply := response.read()) and response.status != 200:
            raise RuntimeError(reply)

    dump = least_seconds(lambda: json.dumps(output.ravel().tolist()))
    yield cell("REST", post, rows.parse_seconds["REST"] + predict + dump)
    connection.close()


def commands(server: Server, rows: Rows) -> Iterator[Result]:
    """With a logistic model, beside the nearest thing in pandas and scikit-learn."""
    file, x, y = rows.files["label"], rows.x, rows.frames["label"]["label"].to_numpy()
    peer, mixed = linear_model.LogisticRegression().fit(x, y), mixture.GaussianMixture(2).fit(x)
    named = [file, "--target", "label", "--learner", "logistic"]
    run_learnctl(server, "train", "m", *named)
    run_learnctl(server, "train", "g", rows.files[None], "--learner", "gaussian_mixture(k=2)")
    streams = (f"s{len(x)}-{number}" for number in range(10))
    folds = {"cv": 5, "n_jobs": 1}

    def evaluate() -> object:
        probabilities = peer.predict_proba(x)
        predicted = peer.classes_[probabilities.argmax(axis=1)]
        return metrics.classification_report(y, predicted), metrics.log_loss(y, probabilities)

    def profile() -> object:
        stump = tree.DecisionTreeClassifier(max_depth=4)
        strengths = [stump.fit(column[:5000, None], y[:5000]) for column in x.T]
        return rows.frame.describe(), rows.frame.corr(), rows.frame.duplicated(), strengths

    jobs: dict[str, tuple[Callable[[], list[object]], Callable[[], object]]] = {
        "evaluate": (lambda: ["m", file], evaluate),
        "stream": (
            lambda: [next(streams), *named[:3]],
            lambda: linear_model.SGDClassifier("log_loss").partial_fit(x, y, peer.classes_),
        ),
        "dataset put": (lambda: ["d", file], lambda: None),
        "profile": (lambda: named[:3], profile),
        "cv": (lambda: named, lambda: model_selection.cross_validate(peer, x, y, **folds)),
        "tune": (
            lambda: [*named, "--search=l2=1e-5,1e-3,0.1", "--test=0"],
            lambda: model_selection.GridSearchCV(peer, {"C": [1e-4, 0.01, 1]}, **folds).fit(x, y),
        ),
        "explain": (
            lambda: ["m", file],
            lambda: inspection.permutation_importance(peer, x[:5000], y[:5000]),
        ),
    }
    column = f"{len(x):,} rows"
    for job, (words, theirs) in jobs.items():
        ours = least_seconds(lambda: run_learnctl(server, *job.split(), *words()))  # noqa: B023
        whole = rows.read_seconds + least_seconds(theirs)
        yield Result(f"`{job}`", ours, "", whole, "s", column=column)
    ours = least_seconds(partial(run_learnctl, server, "sample", "g", "--rows", len(x)))
    theirs_seconds = least_seconds(lambda: pd.DataFrame(mixed.sample(len(x))[0]).to_csv())
    yield Result("`sample`", ours, "", theirs_seconds, "s", column=column)


def measure(scratch: Path, part: str) -> Iterator[Result]:
    import grpc

    learnd = installed_client(scratch)
    sizes = {count: Rows(count, scratch) for count in (FEW, MANY_PAIRS, MANY)}
    with (
        serve(flags=["--http-listen", "127.0.0.1:0"]) as server,
        learnd.Client(server.address) as client,
        grpc.insecure_channel(server.address, [("grpc.max_receive_message_length", -1)]) as channel,
    ):
        if part == "commands":
            for count in (FEW, MANY):
                yield from commands(server, sizes[count])
            return
        for recipe, (_, _, many) in peers().items():
            for count in (FEW, many):
                yield from race(server, client, channel, recipe, sizes[count])


def in_own_process(part: str, scratch: Path) -> Iterator[Result]:
    return (Result(**fields) for fields in run_with_grpc(__file__, scratch, part))


BENCHMARKS: dict[str, Benchmark] = {
    part: partial(in_own_process, part) for part in ("interfaces", "commands")
}

if __name__ == "__main__":
    print(json.dumps([asdict(result) for result in measure(Path(sys.argv[1]), sys.argv[2])]))
