"""Neighbours, machines, networks and ensembles, through learnctl and beside scikit-learn."""

import numpy as np
import pandas as pd
import pytest
from programs import BUILD, run
from scipy.spatial.distance import cdist
from sklearn import metrics, neighbors, svm
from tools import Tools, real


def generated(rows, width, classes=0, seed=1):
    random = np.random.default_rng(seed)
    x = random.normal(size=(rows, width))
    signal = x[:, 0] * x[:, 1] + np.sin(2 * x[:, -1]) + 0.3 * random.normal(size=rows)
    y = np.digitize(signal, np.linspace(-1, 1, classes + 1)[1:-1]) if classes else 5 + 3 * signal
    return pd.DataFrame(x).add_prefix("x").assign(y=y), x, y


@pytest.mark.parametrize("width", [2, 40])
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "minkowski", "cosine"])
def test_knn_equals_a_brute_force_search(tools, metric, width):
    frame, x, y = generated(3000, width, classes=3)
    queries, query_x, _ = generated(300, width, seed=2)
    power = {"p": 3} if metric == "minkowski" else {}
    recipe = f"knn(k=6, metric={metric}, weights=distance, scale=none {'p=3' if power else ''})"
    tools.train(frame, recipe)
    found = tools.predict(queries, "--explain")
    distances = cdist(query_x, x, metric.replace("manhattan", "cityblock"), **power)
    assert (found.filter(like="neighbor_").to_numpy() == np.argsort(distances)[:, :6] + 1).all()
    np.testing.assert_allclose(found.filter(like="distance_"), np.sort(distances)[:, :6], atol=1e-6)
    peer = neighbors.KNeighborsClassifier(6, weights="distance", metric=metric, **power).fit(x, y)
    np.testing.assert_allclose(found.filter(like="p_"), peer.predict_proba(query_x), atol=0.02)


def test_knn_takes_the_mean_of_a_square_root_of_rows(tools):
    frame, x, y = generated(400, 3)
    tools.train(frame, "knn(k=sqrt, scale=none)")
    expected = neighbors.KNeighborsRegressor(20).fit(x, y).predict(x)
    np.testing.assert_allclose(tools.predict(frame)["prediction"], expected)


@pytest.mark.parametrize("cap", [10, 700])
def test_a_streamed_knn_keeps_only_its_newest_rows(tools, cap):
    frame, x, _ = generated(3000, 3, classes=3)
    tools.train(frame[:500], f"knn(k=4, scale=none, max_rows={cap})")
    tools.train(frame[500:], "knn", command="stream")
    expected = np.argsort(cdist(x[:100], x[-cap:]))[:, :4] + 1 + len(x) - cap
    for _ in range(2):
        found = tools.predict(frame[:100], "--explain").filter(like="neighbor_")
        assert (found.to_numpy() == expected).all()
        tools.server.stop()
        tools.server.start()


@pytest.mark.parametrize("classes", [0, 2])
@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_the_dual_objective_matches_libsvm(tools, kernel, classes):
    frame, x, y = generated(900, 5, classes)
    shared = {"C": 3, "gamma": 0.2, "kernel": kernel, "coef0": 1, "tol": 1e-5}
    peer = (svm.SVC(**shared) if classes else svm.SVR(epsilon=0.4, **shared)).fit(x, y)
    b, vectors = peer.dual_coef_[0], peer.support_vectors_
    gram = metrics.pairwise_kernels(vectors, metric=kernel, filter_params=True, gamma=0.2)
    gain = np.abs(b).sum() if classes else y[peer.support_] @ b - 0.4 * np.abs(b).sum()
    objectives = []
    for cache in (200, 0):
        recipe = f"svm(kernel={kernel}, c=3, gamma=0.2, epsilon=0.4, scale=none, cache_mb={cache})"
        tools.train(frame, recipe)
        objectives.append(tools.ask("describe", "m")["dual_objective"])
    assert objectives[0] == objectives[1] == pytest.approx(gain - b @ gram @ b / 2, rel=1e-5)
    found = tools.predict(frame)
    if classes:
        assert np.corrcoef(np.log(found.p_1 / found.p_0), peer.decision_function(x))[0, 1] > 0.9999
    else:
        np.testing.assert_allclose(found["prediction"], peer.predict(x), atol=0.06)


@pytest.mark.parametrize(
    ("rows", "classes", "loss"),
    [(100, 2, "squared_hinge"), (2000, 2, "squared_hinge"), (100, 2, "hinge"), (100, 0, "hinge")],
)
def test_linear_coefficients_match_liblinear(tools, rows, classes, loss):
    frame, x, y = generated(rows, 8, classes)
    shared = {"C": 0.1, "tol": 1e-7, "max_iter": 100_000}
    peer = svm.LinearSVC(loss=loss, **shared) if classes else svm.LinearSVR(epsilon=0.4, **shared)
    peer.fit(x, y if classes else y - y.mean())
    recipe = f"svm(kernel=linear, c=0.1, epsilon=0.4, loss={loss}, scale=none, tolerance=1e-5)"
    tools.train(frame, recipe)
    found = tools.ask("describe", "m")["coefficients"]
    np.testing.assert_allclose([found[f"x{i}"] for i in range(8)], peer.coef_.ravel(), atol=1e-3)


def test_a_machine_is_calibrated_even_when_it_overfits(tools):
    (train, *_), (test, *_) = generated(2000, 6, 2), generated(6000, 6, 2, seed=2)
    tools.train(train, "svm(c=100, gamma=0.5)")
    p = tools.predict(test)["p_1"]
    bins = test.assign(p=p).groupby(pd.qcut(p, 5), observed=True)[["p", "y"]].mean()
    np.testing.assert_allclose(bins["p"], bins["y"], atol=0.06)


@pytest.mark.parametrize("learner", ["knn", "svm"])
def test_digits_reach_98_percent_by_cross_validation(tools, learner):
    frame = real("tabular/digits.csv", "digit")
    folds = [frame.index % 5 == fold for fold in range(5)]
    assert np.mean([tools.score(frame[~f], frame[f], learner)["accuracy"] for f in folds]) > 0.98


@pytest.mark.parametrize(("recipe", "least"), [("svm", 0.975), ("mlp", 0.975), ("knn", 0.93)])
def test_text_needs_no_settings(tools, recipe, least):
    frame = real("text/sms_spam.tsv", "label")
    assert tools.score(frame[:4500], frame[4500:], recipe)["accuracy"] > least


def test_transfer_beats_200_rows_from_scratch(tools):
    frame = real("tabular/letter.csv", "letter")
    old, new = frame[frame["y"] < "Q"], frame[frame["y"] >= "Q"]
    tools.train(old, "mlp(layers=128,128, epochs=20)", model="base")
    scratch = tools.score(new[:200], new[200:], "mlp(layers=128,128)")
    transfer = tools.score(new[:200], new[200:], "mlp(from=base)")
    assert transfer["accuracy"] > scratch["accuracy"]
    assert tools.ask("model", "show", "m")["parameters"]["from"] == "base@1"


def test_self_training_beats_its_labelled_rows(tools):
    frame = real("tabular/digits.csv", "digit")
    train, test = frame[:1300], frame[1300:]
    partly = train.assign(y=train["y"].astype(str).where(train.index < 80))
    alone = tools.score(partly, test, "logistic")["accuracy"]
    assert tools.score(partly, test, "self_training(logistic)")["accuracy"] > alone + 0.02


@pytest.mark.parametrize(
    ("name", "target", "metric", "children"),
    [
        ("tabular/digits.csv", "digit", "log_loss", ["naive_bayes", "logistic", "svm"]),
        (
            "tabular/california_housing.csv.gz",
            "median_house_value",
            "rmse",
            ["linear", "tree", "knn"],
        ),
    ],
)
def test_stacking_is_no_worse_than_its_best_child(tools, name, target, metric, children):
    frame = real(name, target)[:5000]
    halves = frame[::2], frame[1::2]
    best = min(tools.score(*halves, child)[metric] for child in children)
    # On the digits one child has nearly all the weight, so the two differ only by chance.
    chance = 1.03 if target == "digit" else 1
    assert tools.score(*halves, f"stacking({', '.join(children)})")[metric] <= chance * best


@pytest.mark.parametrize(("classes", "metric"), [(0, "rmse"), (3, "log_loss")])
def test_bagging_and_boosting_beat_their_child(tools, classes, metric):
    halves = generated(2000, 3, classes)[0], generated(2000, 3, classes, seed=2)[0]
    for parent, child in [
        ("bagging", "tree(pruning=0, min_leaf_rows=5)"),
        ("adaboost", "tree(pruning=0, max_depth=4)"),
    ]:
        alone = tools.score(*halves, child)[metric]
        assert tools.score(*halves, f"{parent}({child})")[metric] < 0.95 * alone


def test_voting_weighs_its_children(tools):
    frame, *_ = generated(300, 3, classes=3)
    outputs = []
    for recipe in ("logistic", "knn(k=5)", "voting(weights=3,1, logistic, knn(k=5))"):
        tools.train(frame, recipe)
        outputs.append(tools.predict(frame).filter(like="p_"))
    np.testing.assert_allclose(outputs[2], 0.75 * outputs[0] + 0.25 * outputs[1])


def test_a_child_decides_the_task(tools):
    frame, *_ = generated(300, 3, classes=3)
    assert tools.train(frame, "voting(knn, bagging(linear))")["task"] == "regression"
    assert "no task in common" in tools.refusal(frame, "voting(linear, logistic)")


def test_a_recipe_file_equals_the_command_line(tools, tmp_path):
    frame, *_ = generated(200, 3, classes=2)
    text = """# Three views.
        stacking(
          folds = 4
          bagging(members=2, knn(k=3))  # Cheap.
          mlp(layers=8, 4, epochs=2, class_weights="0:2,1:1"),
        )"""
    (tmp_path / "recipe").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    options = ["--target", "y", "--recipe", tmp_path / "recipe", "--set", "folds=3"]
    tools.ask("train", "file", tools.write(frame), *options)
    network = "mlp(layers=8,4,epochs=2,class_weights='0:2,1:1')"
    tools.train(frame, f"stacking(folds=3,bagging(knn(k=3),members=2),{network})")
    shown = tools.ask("model", "show", "file")
    assert shown["parameters"]["folds"] == "3"
    assert shown["children"][1]["parameters"]["layers"] == "8,4"
    assert tools.predict(frame).equals(tools.predict(frame, model="file"))


def test_a_bad_recipe_names_its_fault(tools):
    frame, *_ = generated(50, 3, classes=2)
    for recipe, words in [
        ("voting(knn, svm", "expected a closing bracket at its end"),
        ("voting(\nknn(k=3)))", 'line 2: expected the end at ")"'),
        ("knn(k='3)", "closing quote"),
        ("knn(k=1, k=2)", '"k" twice'),
        ("voting(knn(j=1))", 'learner "knn": there is no parameter "j"'),
        ("knn(svm)", "takes no child"),
        ("voting(" * 5000, "at most 8 levels"),
        ("mlp(from=absent)", "absent"),
    ]:
        assert words in tools.refusal(frame, recipe)


def test_transfer_needs_a_network_that_the_token_may_touch(start_server, tmp_path):
    tokens = {}
    for name, models in (("all", "*"), ("team", "team-*")):
        options = ["--tokens", tmp_path / "tokens", "--rights", "train", "--models", models]
        tokens[name] = run(BUILD / "bin/learnd", "token", "add", name, *options).stdout.strip()
    server = start_server("--tokens", tmp_path / "tokens")
    rows = Tools(server, tmp_path).write(generated(100, 3, classes=2)[0])

    def train(token, model, recipe):
        words = ["train", model, rows, "--target", "y", "--learner", recipe]
        return server.learnctl(*words, check=False, env={"LEARND_TOKEN": tokens[token]})

    for model, recipe in (("secret", "mlp"), ("team-net", "mlp"), ("team-knn", "knn")):
        assert train("all", model, recipe).returncode == 0
    assert train("team", "team-a", "bagging(members=2, mlp(from=team-net))").returncode == 0
    assert 'is "knn", not "mlp"' in train("team", "team-a", "mlp(from=team-knn)").stderr
    hidden = train("team", "team-a", "voting(knn, mlp(from=secret))")
    absent = train("team", "team-a", "voting(knn, mlp(from=absent))")
    assert hidden.returncode != 0
    assert hidden.stderr.replace("secret", "absent") == absent.stderr


@pytest.mark.parametrize("solver", ["sgd", "adam"])
def test_a_diverging_network_says_why_and_stores_nothing(tools, solver):
    message = tools.refusal(generated(500, 3)[0], f"mlp(solver={solver}, learning_rate=50)")
    assert "diverged" in message
    assert "learning_rate 50 is too large" in message


@pytest.mark.parametrize(
    ("command", "recipe"),
    [
        ("train", "linear"),
        ("train", "boosted_trees"),
        ("train", "auto"),
        ("stream", "online_linear"),
    ],
)
def test_dates_give_a_trend_weekdays_and_hours_however_they_are_written(tools, command, recipe):
    when = pd.Series(pd.date_range("2023-01-01", periods=3000, freq="317min")).sample(
        frac=1, random_state=0
    )
    y = (when - when.min()).dt.days / 100 + 5 * (when.dt.weekday > 4) + 3 * (when.dt.hour < 6)
    frame = pd.DataFrame({"when": when, "y": y})
    tools.train(frame[:2500], recipe, command=command)
    written = frame.assign(when=when.dt.strftime("%m/%d/%Y %I:%M %p"))
    tools.train(written[:2500], recipe, command=command, model="written")
    predicted = tools.predict(frame[2500:])
    assert metrics.r2_score(frame.y[2500:], predicted.prediction) > 0.98
    assert predicted.equals(tools.predict(written[2500:], model="written"))
    done = tools.server.learnctl("predict", "m", "-", input="when\nsoon\n", check=False)
    assert '"soon" is not a date' in done.stderr


def test_a_job_that_would_not_fit_is_refused_with_the_estimate(start_server, tmp_path):
    tools = Tools(start_server("--memory", "1GB"), tmp_path)
    frame, *_ = generated(20_000, 3, classes=2)
    for recipe in (
        "mlp(layers=20000,20000)",
        "svm(cache_mb=5000)",
        "bagging(mlp(layers=9000,9000))",
    ):
        assert "training needs about" in tools.refusal(frame, recipe)
    assert "needs about" in tools.refusal(frame, "mlp(layers=20000,20000)", command="stream")


def test_a_network_learns_a_new_label_from_a_stream(tools):
    frame, *_ = generated(12_000, 2, classes=3)
    tools.train(frame[:2000].query("y < 2"), "mlp")
    tools.train(frame[2000:10_000], "mlp", command="stream")
    assert (tools.predict(frame[10_000:].query("y == 2"))["prediction"] == 2).mean() > 0.7


def test_a_shared_batch_equals_its_parts(tools):
    frame, *_ = generated(4000, 30, classes=3)
    tools.train(frame, "knn(k=3)")
    whole = tools.predict(frame, "--explain")
    assert whole[-5:].reset_index(drop=True).equals(tools.predict(frame[-5:], "--explain"))
    assert (whole["neighbor_1"] == np.arange(1, 4001)).all()
    loss = tools.ask("evaluate", "m", tools.write(frame))["metrics"]["log_loss"]
    assert loss == pytest.approx(metrics.log_loss(frame["y"], whole.filter(like="p_")))


def test_linear_regression_has_the_same_optimum_in_the_primal(tools):
    frame, x, y = generated(2000, 8)
    tools.train(frame, "svm(kernel=linear, c=0.001, epsilon=2, scale=none, tolerance=1e-5)")
    options = {"loss": "squared_epsilon_insensitive", "intercept_scaling": 100, "tol": 1e-9}
    peer = svm.LinearSVR(C=0.001, epsilon=2, dual=False, **options).fit(x, y)
    np.testing.assert_allclose(tools.predict(frame)["prediction"], peer.predict(x), atol=5e-3)


def test_a_network_that_reads_dates_can_be_trained_further(tools):
    when = pd.date_range("2023-01-01", periods=600)
    frame = pd.DataFrame({"when": when, "y": np.where(when.weekday > 4, "rest", "work")})
    tools.train(frame, "mlp", model="base")
    assert tools.score(frame[:100], frame[100:], "mlp(from=base)")["accuracy"] > 0.95


@pytest.mark.parametrize("recipe", ["linear(l2=0.001)", "forest(task=regression)"])
def test_near_spellings_are_named_in_training_and_matched_in_prediction(tools, recipe):
    known = ["Male", "Female", "São Paulo", "ab", "AB"]
    frame = pd.DataFrame({"kind": known * 20, "y": [1.5, 2.5, 4.5, 8.5, 16.5] * 20})
    notes = " ".join(tools.train(frame, recipe)["notes"])
    assert 'nearly alike: "ab" and "AB" in "kind"' in notes

    def predict(*kinds):
        return tools.predict(pd.DataFrame({"kind": kinds}))["prediction"].tolist()

    assert predict("MALE", "female.", "São\u00a0Paulo") == predict(*known[:3])
    assert predict("Ab") == predict("other") != predict("ab")
