"""What each released format stored must open, and predict as it did.

tests/formats/N.tar.xz has a store, an export of each of its models, rows and their predictions.
LEARND_WRITE_SAMPLES=N writes that file with this build. Never write a released one again.
"""

import io
import json
import os
import signal
import tarfile

import numpy as np
import pandas as pd
import pytest
from programs import ROOT

ARCHIVES = sorted((ROOT / "tests/formats").glob("*.tar.xz"))
LABELLED = ["--target", "y"]
# For each model: its rows, its recipe and its options. Those named live-* are also streamed to.
MODELS = {
    "linear": ("amounts", "linear", LABELLED),
    "logistic": ("dated", "logistic", LABELLED),
    "live-naive_bayes": ("labels", "naive_bayes", LABELLED),
    "live-online_linear": ("dated", "online_linear", LABELLED),
    "tree": ("labels", "tree", LABELLED),
    "forest": ("amounts", "forest(trees=3)", LABELLED),
    "boosted_trees": ("labels", "boosted_trees(trees=3)", LABELLED),
    "isolation_forest": ("points", "isolation_forest(trees=3)", []),
    "live-knn": ("labels", "knn", LABELLED),
    "svm": ("labels", "svm", LABELLED),
    "live-mlp": ("labels", "mlp(layers=4)", LABELLED),
    "bagging": ("labels", "bagging(members=2)", LABELLED),
    "adaboost": ("labels", "adaboost(members=2)", LABELLED),
    "voting": ("labels", "voting(tree, logistic)", LABELLED),
    "stacking": ("amounts", "stacking(tree, linear)", LABELLED),
    "self_training": ("labels", "self_training(logistic)", LABELLED),
    "auto": ("labels", "auto(tree, logistic)", LABELLED),
    "tune": ("labels", "tune(threshold=f1, logistic)", LABELLED),
    "select": ("labels", "select(k=1)", LABELLED),
    "live-spam": ("texts", "spam(bits=14)", LABELLED),
    "live-kmeans": ("points", "kmeans(k=2)", []),
    "gaussian_mixture": ("points", "gaussian_mixture(k=2)", []),
    "dbscan": ("points", "dbscan", []),
    "hierarchical": ("points", "hierarchical(k=2)", []),
    "pca": ("points", "pca", []),
    "pipeline": ("labels", "pipeline(pca, logistic)", LABELLED),
    "live-gaussian_anomaly": ("points", "gaussian_anomaly", []),
    "association_rules": ("baskets", "association_rules", []),
    "live-recommender": ("ratings", "recommender(factors=2)", LABELLED),
    "hmm": ("sequences", "hmm", LABELLED),
    "bayes_net": ("labels", "bayes_net", LABELLED),
    "live-bandit": ("actions", "bandit", []),
    "live-q_learning": ("steps", "q_learning", []),
}


def sample_rows():
    random, index = np.random.default_rng(1), np.arange(60)
    points = pd.DataFrame(random.normal(size=(60, 2)).round(2), columns=["a", "b"])
    colour = random.choice(["red", "blue"], 60)
    labels = points.assign(colour=colour, y=np.where(points.a + points.b > 0, "spam", "ham"))
    move = random.integers(0, 2, 60)
    return {
        "points": points,
        "labels": labels,
        "amounts": labels.assign(y=points.a * 2 + 0.1 * points.b**2),
        "dated": labels.assign(when=pd.date_range("2024-01-01", periods=60, freq="31h")),
        "texts": pd.DataFrame(
            {"message": [f"{y} offer {i}" for i, y in enumerate(labels.y)], "y": labels.y}
        ),
        "baskets": pd.DataFrame({"basket": index // 2, "item": np.char.add(colour, "s")}),
        "ratings": pd.DataFrame({"user": index % 7, "item": index % 9, "y": points.a + 3}),
        "sequences": pd.DataFrame({"sequence": index // 6, "word": colour, "y": labels.y}),
        "actions": points.assign(action=colour, reward=move, propensity=0.5, seed=index),
        "steps": pd.DataFrame(
            {"state": index % 4, "action": move, "reward": move, "next_state": (index + move) % 4}
        ).assign(seed=index),
    }


@pytest.mark.skipif("LEARND_WRITE_SAMPLES" not in os.environ, reason="only on request")
def test_write_samples(server, tmp_path):
    for folder in ("rows", "models", "predictions"):
        (tmp_path / folder).mkdir()
    frames = sample_rows()
    for name, (kind, recipe, options) in MODELS.items():
        rows = tmp_path / f"rows/{name}.csv"
        frames[kind].to_csv(rows, index=False)
        server.learnctl("train", name, rows, "--learner", recipe, *options)
        if name.startswith("live-"):
            server.learnctl("stream", name, rows, "--producer", "p")
    frames["labels"].to_csv(tmp_path / "rows/chain.csv", index=False)
    first = ("--target", "a", "--ignore", "y", "--learner", "linear")
    server.learnctl("train", "first", tmp_path / "rows/chain.csv", *first)
    server.learnctl("model", "chain", "chain", "a=first", "tree")
    server.learnctl("model", "alias", "tree@1", "stable")
    server.learnctl("dataset", "put", "labels", tmp_path / "rows/tree.csv", *LABELLED)
    for rows in (tmp_path / "rows").iterdir():
        server.learnctl("model", "export", rows.stem, tmp_path / f"models/{rows.stem}.model")
        predicted = server.learnctl("predict", rows.stem, rows).stdout
        (tmp_path / "predictions" / rows.name).write_text(predicted)
    server.stop(signal.SIGKILL)  # So that the live heads must replay their logs.
    path = ROOT / f"tests/formats/{os.environ['LEARND_WRITE_SAMPLES']}.tar.xz"
    with tarfile.open(path, "w:xz") as archive:
        for folder in ("rows", "models", "predictions"):
            archive.add(tmp_path / folder, folder)
        for file in server.data_dir.glob("learnd.db*"):
            archive.add(file, f"server0/store/{file.name}")


@pytest.mark.parametrize("path", ARCHIVES, ids=lambda path: path.name)
def test_a_stored_format_opens_whole_and_predicts_the_same(start_server, tmp_path, path):
    with tarfile.open(path) as archive:
        archive.extractall(tmp_path, filter="data")
    server = start_server()

    def ask(*words):
        return json.loads(server.learnctl("--json", *words).stdout)

    for rows in (tmp_path / "rows").iterdir():
        name = rows.stem
        expected = pd.read_csv(tmp_path / "predictions" / rows.name)
        ask("model", "import", f"copy-{name}", tmp_path / f"models/{name}.model")
        for model in (name, f"copy-{name}"):
            found = pd.read_csv(io.StringIO(server.learnctl("predict", model, rows).stdout))
            # Other CPU levels round differently.
            pd.testing.assert_frame_equal(found[list(expected)], expected, atol=1e-4, obj=model)
        if name.startswith("live-"):
            assert ask("stream", name, rows, "--producer", "p")["applied"] == 0
    assert ask("evaluate", "tree@stable", "dataset:labels")["rows"] == 60
    if path == ARCHIVES[-1]:
        sampled = {model["learner"] for model in ask("model", "list")["models"]}
        assert sampled == {learner["name"] for learner in ask("learners")["learners"]}
