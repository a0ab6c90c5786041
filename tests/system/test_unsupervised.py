"""Learners without labels, of ratings, sequences and rewards, through learnctl."""

import io
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import cluster, covariance, datasets, decomposition, metrics, mixture

UNSCALED = {"scale": "none"}


@pytest.fixture
def real():
    if "LEARND_TEST_DATA" not in os.environ:
        pytest.skip("LEARND_TEST_DATA is not set")
    return Path(os.environ["LEARND_TEST_DATA"])


class Ctl:
    """learnctl on the model "m". Data is a path or a frame."""

    def __init__(self, server):
        self.server = server

    def run(self, command, data=None, *words, check=True, **parameters):
        words += tuple(f"--set={key}={value}" for key, value in parameters.items())
        if isinstance(data, pd.DataFrame):
            text = data.to_csv(index=False)
            return self.server.learnctl(command, "m", "-", *words, input=text, check=check)
        return self.server.learnctl(command, "m", *([data] if data else []), *words, check=check)

    def ask(self, command, data=None, *words, **parameters):
        return json.loads(self.run(command, data, "--json", *words, **parameters).stdout)

    def table(self, command, data=None, *words):
        return pd.read_csv(io.StringIO(self.run(command, data, *words).stdout))

    def train(self, learner, data, *words, **parameters):
        """Gives the description."""
        self.run("train", data, "--learner", learner, *words, **parameters)
        return self.ask("describe")

    def score(self, data, *words):
        return self.ask("evaluate", data, *words)["metrics"]


@pytest.fixture
def ctl(server):
    return Ctl(server)


def frame_of(x):
    return pd.DataFrame(x).add_prefix("x")


def blobs(rows, width, centres=5, spread=1.0):
    return datasets.make_blobs(rows, width, centers=centres, cluster_std=spread, random_state=3)


def test_kmeans_finds_k_and_its_metrics_agree_with_scikit_learn(ctl):
    x, y = blobs(1500, 6, spread=1.8)
    frame = frame_of(x).assign(kind=y)
    model = ctl.train("kmeans", frame, "--target", "kind", **UNSCALED)
    assert model["k"] == 5 == max(model["curve"], key=lambda at: at["silhouette"])["k"]
    peer = cluster.KMeans(5, n_init=10, random_state=0).fit(x)
    centres = pd.DataFrame(model["centres"]).T.to_numpy()
    assert np.sort(centres, axis=0) == pytest.approx(np.sort(peer.cluster_centers_, 0), abs=0.02)
    found, score = ctl.table("predict", frame)["prediction"], ctl.score(frame)
    assert score["inertia"] == pytest.approx(peer.inertia_, 1e-4)
    assert score["silhouette"] == pytest.approx(metrics.silhouette_score(x, found), 1e-5)
    assert score["adjusted_rand_index"] == pytest.approx(metrics.adjusted_rand_score(y, found))


def test_kmeans_learns_from_a_stream_and_from_text(ctl):
    random = np.random.default_rng(1)
    topics = random.integers(0, 3, 1500)
    texts = [" ".join(f"t{t}w{w}" for w in random.integers(0, 40, 15)) for t in topics]
    frame = pd.DataFrame({"text": texts, "topic": topics})
    assert ctl.ask("stream", frame[["text"]], "--learner", "kmeans", k=3)["applied"] == 1500
    assert ctl.score(frame, "--target", "topic")["adjusted_rand_index"] == 1


@pytest.mark.parametrize(("width", "eps"), [(2, 0.25), (12, 2.9)])
def test_dbscan_agrees_with_scikit_learn(ctl, width, eps):
    x, _ = blobs(3000, width)
    peer = cluster.DBSCAN(eps, min_samples=6).fit(x)
    assert peer.labels_.max() >= 3 and (peer.labels_ < 0).any()
    ctl.train("dbscan", frame_of(x), eps=eps, min_points=6, **UNSCALED)
    assert list(ctl.table("predict", frame_of(x))["prediction"]) == list(peer.labels_)


@pytest.mark.parametrize("linkage", ["single", "complete", "average", "ward"])
def test_linkages_agree_with_scikit_learn(ctl, linkage):
    x, _ = blobs(1200, 5, spread=3)
    peer = cluster.AgglomerativeClustering(25, linkage=linkage, compute_distances=True).fit(x)
    model = ctl.train("hierarchical", frame_of(x), k=25, linkage=linkage, **UNSCALED)
    found = ctl.table("predict", frame_of(x))["prediction"]
    assert metrics.adjusted_rand_score(peer.labels_, found) == 1
    heights = [merge["distance"] for merge in model["last_merges"]]
    assert heights == pytest.approx(peer.distances_[:-31:-1], 1e-4)


def test_pca_agrees_with_scikit_learn(ctl):
    x = datasets.load_digits().data
    peer = decomposition.PCA(0.9, svd_solver="full").fit(x)
    model = ctl.train("pca", frame_of(x), variance=0.9, **UNSCALED)
    assert model["explained_variance"] == pytest.approx(peer.explained_variance_)
    out = ctl.table("predict", frame_of(x), "--explain")
    z = peer.transform(x)
    np.testing.assert_allclose(out.filter(like="projection"), z, atol=1e-7)
    np.testing.assert_allclose(out.filter(like="recons"), peer.inverse_transform(z), atol=1e-7)
    kept = peer.explained_variance_ratio_.sum()
    assert ctl.score(frame_of(x))["variance_kept"] == pytest.approx(kept)


@pytest.mark.parametrize(("ours", "theirs"), [("full", "full"), ("diagonal", "diag")])
def test_a_mixture_agrees_with_scikit_learn_and_samples_itself(ctl, ours, theirs):
    x, _ = blobs(2000, 3, centres=3, spread=[0.5, 1, 2])
    x *= [1, 100, 0.01]
    options = {"covariance_type": theirs, "tol": 1e-8, "reg_covar": 1e-12, "random_state": 0}
    peer = mixture.GaussianMixture(3, n_init=5, **options).fit(x)
    model = ctl.train("gaussian_mixture", frame_of(x), covariance=ours)
    assert model["bic"] == pytest.approx(peer.bic(x), abs=0.1)
    drawn = ctl.table("sample", None, "--rows", "40000").filter(like="x")
    assert len(drawn) == 40000
    assert peer.score(drawn.to_numpy()) == pytest.approx(peer.score(x), abs=0.03)


def test_old_faithful(ctl, real):
    path = real / "tabular/old_faithful.csv"
    model = ctl.train("gaussian_mixture", path, k=2)
    assert model["log_likelihood"] == pytest.approx(-1130.26, abs=0.006)
    assert ctl.score(path)["log_likelihood"] == pytest.approx(model["log_likelihood"])
    assert ctl.train("gaussian_mixture", path)["k"] == 2
    for k in (3, 5):
        curve = ctl.train("gaussian_mixture", path, k=k, restarts=1)["log_likelihood_curve"]
        assert len(curve) > 10 and np.diff(curve).min() > 0


def test_gaussian_anomaly_agrees_with_scikit_learn_and_sets_its_threshold(ctl):
    random = np.random.default_rng(1)
    x = random.normal(size=(5000, 4)) @ random.normal(size=(4, 4)) + [0, 0, 1e9, 0]
    frame = frame_of(x)
    ctl.train("gaussian_anomaly", frame, contamination=0.05)
    out = ctl.table("predict", frame)
    assert list(out["score"]) == pytest.approx(
        covariance.EmpiricalCovariance().fit(x).mahalanobis(x), 1e-3
    )
    assert out["anomaly"].sum() == pytest.approx(250, abs=3)
    rest = covariance.EmpiricalCovariance().fit(x[:, 1:]).mahalanobis(x[:, 1:])
    assert list(ctl.table("predict", frame.assign(x0=np.nan))["score"]) == pytest.approx(rest, 1e-3)

    frame.loc[:9, "x0"] += np.linspace(0.5, 5, 10) * x[:, 0].std()
    frame["kind"] = ["odd"] * 10 + ["fine"] * 90 + [None] * 4900
    model = ctl.train("gaussian_anomaly", frame, "--target", "kind")
    scores = ctl.table("predict", frame)["score"][:100]
    best = max(metrics.f1_score(np.arange(100) < 10, scores >= least) for least in scores)
    assert model["f1"] == pytest.approx(best) == ctl.score(frame)["f1"]
    assert ctl.ask("stream", frame.drop(columns="kind"))["applied"] == 5000


@pytest.mark.parametrize(("support", "sets", "rules"), [(0.01, 333, 15), (0.001, 13492, 5668)])
def test_groceries(ctl, real, support, sets, rules):
    model = ctl.train("association_rules", real / "baskets/groceries.csv", min_support=support)
    assert (model["frequent_sets"], len(model["rules"])) == (sets, rules)


def test_baskets_as_lines_or_rows_give_the_same_rules_and_suggestions(ctl, tmp_path):
    baskets = [["tea", "milk"], ["tea", "milk", "jam, red"], ["tea"], ["bread", "jam, red"]]
    lines = tmp_path / "baskets.csv"
    lines.write_text("".join(",".join(f'"{item}"' for item in one) + "\n" for one in baskets))
    rows = pd.DataFrame({"order": range(4), "thing": baskets}).explode("thing")
    rules = ctl.train("association_rules", lines, min_support=0.5)["rules"]
    assert [(rule["antecedent"], rule["consequent"]) for rule in rules] == [
        (["tea"], "milk"),
        (["milk"], "tea"),
    ]
    assert (rules[0]["support"], rules[0]["confidence"], rules[0]["lift"]) == (0.5, 2 / 3, 4 / 3)
    assert ctl.score(lines) == {"confidence": 0.8, "coverage": 0.75, "lift": 4 / 3}
    roles = ["--role", "basket=order", "--role", "item=thing"]
    shuffled = rows.sort_values("thing")
    assert ctl.train("association_rules", shuffled, *roles, min_support=0.5)["rules"] == rules
    assert ctl.score(rows) == ctl.score(lines)
    suggested = ctl.ask("predict", lines)["predictions"]
    assert [one["items"] for one in suggested] == [[], [], ["milk"], []]


def test_work_that_would_explode_is_refused(ctl, tmp_path):
    wide = tmp_path / "wide.baskets"
    wide.write_text((",".join(f"item{i}" for i in range(60)) + "\n") * 3)
    many = tmp_path / "many.csv"
    many.write_text("x\n" + "0.5\n1.5\n" * 150_000)
    for learner, path, settings, remedy in [
        ("association_rules", wide, {}, "raise min_support"),
        ("hierarchical", many, {}, "train on a sample"),
        ("dbscan", many, {"eps": 10}, "lower eps"),
    ]:
        done = ctl.run("train", path, "--learner", learner, check=False, **settings)
        assert done.returncode == 1 and remedy in done.stderr


def test_movielens(ctl, real):
    ratings = pd.read_csv(real / "ratings/ml-latest-small/ratings.csv.gz")
    held = ratings.index % 5 == 4
    train, test = ratings[~held], ratings[held]
    roles = ["--target", "rating", "--role", "user=userId", "--role", "item=movieId"]
    ctl.train("recommender", train, *roles)
    score = ctl.score(test)
    assert score["rmse"] <= 0.840

    seen, wanted = (part.groupby("userId")["movieId"].agg(set) for part in (train, test))
    lists = ctl.ask("predict", wanted.reset_index()[["userId"]], "--top", "10")["predictions"]
    ours = {
        user: set(map(int, one["items"])) for user, one in zip(wanted.index, lists, strict=True)
    }
    assert all(len(ours[user] - seen[user]) == 10 for user in ours)
    popular = train["movieId"].value_counts().index[:1500]
    usual = {user: set([item for item in popular if item not in seen[user]][:10]) for user in ours}
    hits = [np.mean([len(top[user] & wanted[user]) for user in ours]) for top in (ours, usual)]
    assert hits[0] > 1.2 * hits[1]
    assert score["precision_at_10"] == pytest.approx(hits[0] / 10)

    newcomer = pd.DataFrame({"userId": "new", "movieId": [318, "unknown"]})
    good, unknown = ctl.table("predict", newcomer)["prediction"]
    assert good > 4 and unknown == pytest.approx(train["rating"].mean())
    ctl.ask("stream", pd.DataFrame({"userId": "new", "movieId": popular[:8], "rating": 1}))
    assert ctl.table("predict", newcomer)["prediction"][1] < unknown - 1


def test_tagging(ctl, real):
    train, test = (real / f"sequences/ud_ewt_{part}.csv" for part in ("dev", "test"))
    ctl.train("hmm", train, "--target", "tag", "--role", "sequence=sentence_id")
    score = ctl.score(test)
    assert score["accuracy"] >= 0.90
    out = ctl.table("predict", test)
    assert (out["prediction"] == pd.read_csv(test)["tag"]).mean() == pytest.approx(
        score["accuracy"]
    )
    assert out["log_likelihood"].sum() == pytest.approx(score["log_likelihood"], 1e-12)
    drawn = ctl.table("sample", None, "--rows", "5000")
    assert list(drawn) == ["sentence_id", "token", "tag"] and len(drawn) == 5000
    assert drawn[drawn["token"] == "the"]["tag"].mode()[0] == "DET"


def test_a_network_beats_naive_bayes_on_letter_and_both_can_be_sampled(ctl, real):
    letters = pd.read_csv(real / "tabular/letter.csv")
    accuracies = []
    for learner in ("naive_bayes", "bayes_net"):
        ctl.train(learner, letters[:16000], "--target", "letter")
        accuracies.append(ctl.score(letters[16000:])["accuracy"])
        drawn = ctl.table("sample", None, "--rows", "30000")
        means = [part.groupby("letter").mean() for part in (drawn, letters[:16000])]
        pd.testing.assert_frame_equal(*means, atol=0.35)
    assert accuracies[1] > max(0.83, accuracies[0])


def test_a_bandit_learns_from_logs_and_its_value_is_estimated_from_others(ctl):
    random = np.random.default_rng(1)
    log = pd.DataFrame(
        {"x": random.normal(size=20000), "action": random.choice(["a", "b"], 20000, p=[0.8, 0.2])}
    )
    log["propensity"] = np.where(log["action"] == "a", 0.8, 0.2)
    log["reward"] = np.where(log["action"] == "a", log["x"], -log["x"]) + random.normal(size=20000)
    assert ctl.ask("stream", log[:2000], "--learner", "bandit", exploration=30)["applied"] == 2000
    rest = log[2000:]
    out, score = ctl.table("predict", rest[["x"]]), ctl.score(rest)
    truth = ((out["p_a"] - out["p_b"]) * rest["x"].to_numpy()).mean()
    assert truth > 0.5
    for estimate in ("value", "ips", "doubly_robust"):
        assert score[estimate] == pytest.approx(truth, abs=0.05)

    same = ctl.table("predict", pd.DataFrame({"x": [0.1] * 4000}))
    assert (same["action"] == "b").mean() == pytest.approx(same["p_b"][0], abs=0.05)
    assert (same["propensity"] == same["p_a"].where(same["action"] == "a", same["p_b"])).all()
    seeded = pd.DataFrame({"x": 0.1, "seed": range(200)})
    assert list(ctl.table("predict", seeded)["action"])[::-1] == list(
        ctl.table("predict", seeded[::-1])["action"]
    )
