"""profile, cv, tune, auto, diagnose, chains and explain, through learnctl."""

import os
import signal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from postgres import postgres
from programs import wait_for
from sklearn import linear_model, metrics, model_selection
from tools import Tools, real


def numbers(rows, columns, seed=0):
    x = np.random.default_rng(seed).normal(size=(rows, columns)).round(4)
    return pd.DataFrame(x, columns=[f"x{i}" for i in range(columns)])


def noise(rows, seed=99):
    return np.random.default_rng(seed).normal(size=rows)


def labelled(rows, blur=0.5, cut=0, seed=0):
    x = numbers(rows, 4, seed)
    return x.assign(y=np.where(x.x0 + x.x1 + blur * noise(rows, seed + 99) > cut, "yes", "no"))


def amounts(rows):
    x = numbers(rows, 4)
    return x.assign(y=3 * x.x0 + x.x1 + 0.5 * noise(rows))


def test_a_profile_describes_the_columns_and_flags_each_trap(tools):
    frame = labelled(600, cut=2)
    frame = frame.assign(
        id=[f"c{i:05}" for i in range(600)],
        same=1,
        twin=frame.x2,
        gaps=frame.x3.where(frame.index % 4 == 0),
        refund=np.where(frame.y == "yes", 5, 0),
    )
    frame = pd.concat([frame, frame[:3].assign(id=["a", "b", "c"])])
    found = tools.study("profile", frame)
    assert {(flag["flag"], flag["column"]) for flag in found["flags"]} == {
        ("identifier", "id"),
        ("constant", "same"),
        ("duplicate column", "twin"),
        ("duplicate rows", None),
        ("mostly missing", "gaps"),
        ("skewed classes", "y"),
        ("leak", "refund"),
    }
    gaps = next(column for column in found["columns"] if column["name"] == "gaps")
    assert [gaps[key] for key in ("missing", "mean", "median", "deviation")] == pytest.approx(
        [frame.gaps.isna().sum(), frame.gaps.mean(), frame.gaps.median(), frame.gaps.std()]
    )
    for pair in found["correlations"][:5]:
        assert pair["correlation"] == pytest.approx(
            frame[pair["first"]].corr(frame[pair["second"]])
        )
    assert tools.study("profile", labelled(600))["flags"] == []


@pytest.mark.parametrize("classes", [2, 4, 0])
def test_metrics_are_scikit_learns_with_ties_and_weights(tools, classes):
    x = numbers(1500, 3)
    y = x.x0 + x.x1 + noise(1500)
    frame = x.assign(y=pd.qcut(y, classes, labels=False) if classes else y)
    frame["w"] = np.random.default_rng(1).integers(0, 9, 1500) / 3
    train, test = frame[:1000], frame[1000:]
    tools.train(train, "tree(max_depth=2, pruning=0)", "--role", "weight=w")
    said = tools.predict(test)
    assert len(said.drop_duplicates()) <= 4
    truth, w = test.y, {"sample_weight": test.w}
    if classes:
        p = said.drop(columns="prediction").to_numpy()
        mean = {"average": "binary" if classes == 2 else "macro", "zero_division": 0, **w}
        expected = {
            "accuracy": metrics.accuracy_score(truth, said.prediction, **w),
            "precision": metrics.precision_score(truth, said.prediction, **mean),
            "recall": metrics.recall_score(truth, said.prediction, **mean),
            "f1": metrics.f1_score(truth, said.prediction, **mean),
            "log_loss": metrics.log_loss(truth, p, **w),
        }
        if classes == 2:
            expected["auc"] = metrics.roc_auc_score(truth, p[:, 1], **w)
    else:
        expected = {
            "rmse": metrics.root_mean_squared_error(truth, said.prediction, **w),
            "mae": metrics.mean_absolute_error(truth, said.prediction, **w),
            "r2": metrics.r2_score(truth, said.prediction, **w),
        }
    found = tools.ask("evaluate", "m", tools.write(test), "--role", "weight=w")["metrics"]
    assert found == pytest.approx(expected, abs=1e-9, rel=0)


def test_leave_one_out_is_scikit_learns(tools):
    frame = amounts(60)
    held_out = model_selection.cross_val_predict(
        linear_model.LinearRegression(),
        frame.drop(columns="y"),
        frame.y,
        cv=model_selection.LeaveOneOut(),
    )
    found = tools.study("cv", frame, "--learner", "linear", "--leave-one-out")
    assert found["rows"] == 60
    assert found["metrics"]["rmse"] == pytest.approx(
        metrics.root_mean_squared_error(frame.y, held_out), abs=1e-9
    )


def test_folds_hold_outs_and_a_final_test_take_their_shares(tools):
    frame = labelled(1000, cut=2)
    found = tools.study("cv", frame, "--learner", "logistic", "--folds", 4, "--test", 0.2)
    assert [(fold["training_rows"], fold["rows"]) for fold in found["folds"]] == [(600, 200)] * 4
    assert (found["split"], found["rows"], found["test"]["rows"]) == ("stratified", 800, 200)
    assert tools.study("cv", frame, "--learner", "logistic", "--holdout", 0.3)["rows"] == 300


def test_intervals_cover_the_true_error_and_are_not_idly_wide(tools):
    covered = 0
    for seed in range(40):
        x = numbers(500, 2, seed)
        found = tools.study("cv", x.assign(y=x.x0 + noise(500, 100 + seed)), "--learner", "linear")
        low, high = found["intervals"]["rmse"]
        covered += low < 1.004 < high
        assert high - low < 0.22
    assert covered >= 34


def test_groups_stay_together_and_time_runs_forwards(tools):
    people = numbers(60, 3).assign(y=np.where(noise(60) > 0, "a", "b"), person=range(60))
    visits = pd.concat([people] * 5)
    knn = ("--learner", "knn(k=1)")
    assert tools.study("cv", visits, *knn, "--ignore", "person")["metrics"]["accuracy"] > 0.95
    assert tools.study("cv", visits, *knn, "--role", "group=person")["metrics"]["accuracy"] < 0.7

    days = np.random.default_rng(0).permutation(300)
    trend = pd.DataFrame({"day": days, "x": days + 0.5, "y": days + 0.25})
    assert tools.study("cv", trend, *knn, "--ignore", "day")["metrics"]["mae"] < 2
    found = tools.study("cv", trend, *knn, "--role", "time=day")
    assert [fold["training_rows"] for fold in found["folds"]] == [50, 100, 150, 200, 250]
    assert found["metrics"]["mae"] == pytest.approx(25.5)


def test_selecting_and_tuning_on_noise_reports_chance(tools):
    frame = numbers(100, 5000).assign(y=["a", "b"] * 50)
    recipe = ("--learner", "pipeline(select, logistic)")
    found = tools.study("tune", frame, *recipe, "--search", "k=5,20,80", "--search", "l2=0.01,1")
    assert found["candidates"] == 6
    assert found["test"]["rows"] == 100
    assert 0.35 < found["test"]["metrics"]["accuracy"] < 0.65

    # Choosing the columns first is the mistake that this guards against.
    tools.train(frame, "select(k=20)")
    chosen = frame[[*tools.ask("describe", "m")["kept"], "y"]]
    assert tools.study("cv", chosen, "--learner", "logistic")["metrics"]["accuracy"] > 0.8


@pytest.mark.parametrize("method", ["grid", "random", "halving"])
def test_each_search_finds_a_nested_parameter_and_stores_the_result(tools, method):
    x = numbers(3000, 1)
    frame = x.assign(y=x.x0**3 + 0.1 * noise(3000))
    search = ("--search", "linear.degree=1,2,3", "--search", "l2=0,1,10", "--method", method)
    found = tools.train(frame, "pipeline(select, linear)", *search, command="tune")
    assert (found["version"], found["rows"], found["candidates"]) == (1, 3000, 9)
    assert found["chosen"] == "pipeline(select, linear(degree=3))"
    assert found["test"]["metrics"]["rmse"] == pytest.approx(0.1, rel=0.1)
    assert tools.predict(pd.DataFrame({"x0": [2]})).prediction[0] == pytest.approx(8, rel=0.01)
    if method == "halving":
        assert [line["rows"] for line in found["leaderboard"]] == [2400] * 3 + [800] * 6


def test_a_lasso_path_drops_the_weaker_column_first(tools):
    search = ("--search", "l1=0.001,0.3,2,10", "--path")
    path = tools.study("tune", amounts(400), "--learner", "linear", *search)["path"]
    kept = [[x for x in ("x0", "x1", "x2") if step["coefficients"].get(x)] for step in path]
    assert kept == [["x0", "x1", "x2"], ["x0", "x1"], ["x0"], []]


def test_thresholds_meet_their_goals_on_new_rows(tools):
    train, test = (labelled(8000, blur=1.5, cut=2, seed=seed) for seed in (0, 1))

    def reached(goal):
        found = tools.train(train, "logistic", "--threshold", goal, command="tune")
        return found | tools.ask("evaluate", "m", tools.write(test))["metrics"]

    assert reached("f1")["f1"] > tools.score(train, test, "logistic")["f1"] + 0.03
    assert reached("precision:0.7")["precision"] == pytest.approx(0.7, abs=0.05)
    assert reached("recall:0.9")["recall"] == pytest.approx(0.9, abs=0.03)
    assert reached("costs:1:4")["threshold"] == pytest.approx(0.2, abs=0.06)


def test_titanic_needs_only_a_target_and_gives_the_same_model_twice(tools):
    real("tabular/titanic.csv", "Survived")
    path = Path(os.environ["LEARND_TEST_DATA"]) / "tabular/titanic.csv"
    found = tools.ask("train", "m", path, "--target", "Survived")
    assert (found["learner"], found["rows"], found["test"]["rows"]) == ("auto", 891, 178)
    assert found["test"]["metrics"]["accuracy"] > 0.77
    assert len(found["leaderboard"]) > 5
    assert "leaderboard" in tools.server.learnctl("train", "m", path, "--target", "Survived").stdout
    first, second = (
        tools.server.learnctl("model", "export", f"m@{version}", "-", text=False).stdout
        for version in (1, 2)
    )
    assert first == second


def test_a_time_limit_tries_further_settings(tools):
    frame = amounts(600)
    plain, timed = (tools.train(frame, recipe) for recipe in ("auto", "auto(time_limit=4)"))
    assert timed["candidates"] > plain["candidates"]
    assert timed["test"]["metrics"]["rmse"] < 0.6


def test_diagnose_tells_under_fitting_from_over_fitting(tools):
    x = numbers(600, 1)
    curve = x.assign(y=x.x0**2 + 0.2 * noise(600))
    line = tools.study("diagnose", curve, "--learner", "linear", "--vary", "degree=1,2")
    assert line["verdict"] == "under-fitting"
    assert line["bias_variance"]["bias_and_noise"] > 10 * line["bias_variance"]["variance"]
    assert line["validation_curve"][1]["held_out"] == pytest.approx(0.2, rel=0.1)
    assert tools.study("diagnose", curve, "--learner", "linear(degree=2)")["verdict"] == "good fit"

    full = "tree(pruning=0, min_leaf_rows=1, max_depth=0, max_leaves=0)"
    tree = tools.study("diagnose", labelled(800, blur=1.5), "--learner", full)
    assert tree["verdict"] == "over-fitting"
    assert tree["bias_variance"]["variance"] > 0.3 * tree["bias_variance"]["squared_error"]
    assert all(point["training"] < point["held_out"] for point in tree["learning_curve"])
    hopeless = numbers(400, 3).assign(y=noise(400))
    assert tools.study("diagnose", hopeless, "--learner", "linear")["verdict"] == "no signal"


def test_a_chain_is_served_and_its_ceiling_names_the_weak_stage(tools):
    frame = numbers(500, 2)
    frame["exact"] = 2 * frame.x0
    frame["rough"] = frame.exact + frame.x1 + noise(500)
    frame["y"] = 3 * frame.rough
    for name, target, inputs in (
        ("a", "exact", ["x0"]),
        ("b", "rough", ["exact", "x1"]),
        ("c", "y", ["rough"]),
    ):
        tools.train(frame[inputs].assign(y=frame[target]), "linear", model=name)
    tools.ask("model", "chain", "m", "exact=a", "rough=b", "c")
    tools.ask("model", "delete", "b")
    tools.ask("model", "export", "m", tools.folder / "chain")
    tools.ask("model", "import", "copy", tools.folder / "chain")
    served = tools.predict(frame[["x0", "x1"]], model="copy").prediction
    assert np.abs(served - 3 * (2 * frame.x0 + frame.x1)).max() < 0.6

    gains = [stage["gain"] for stage in tools.ask("diagnose", "m", tools.write(frame))["ceiling"]]
    assert gains == pytest.approx([0, 0, 3], abs=0.2)
    wrong = tools.server.learnctl("model", "chain", "bad", "other=a", "c", check=False)
    assert 'no later stage reads the column "other"' in wrong.stderr


def test_contributions_add_up_and_importances_rank_the_columns(tools):
    frame = amounts(400)
    tools.train(frame, "voting(linear, knn)")
    predictions = tools.predict(frame).prediction
    found = tools.ask("explain", "m", tools.write(frame), "--rows", 3)
    assert [own["column"] for own in found["importance"][:2]] == ["x0", "x1"]
    assert len(found["contributions"]) == 3
    for i, row in enumerate(found["contributions"]):
        assert row["baseline"] + sum(row["columns"].values()) == pytest.approx(predictions[i])

    tools.train(frame, "linear")
    rows = tools.ask("explain", "m", tools.write(frame.drop(columns="y")))["contributions"]
    slope = tools.ask("describe", "m")["coefficients"]["x0"]
    assert rows[0]["columns"]["x0"] - rows[1]["columns"]["x0"] == pytest.approx(
        slope * (frame.x0[0] - frame.x0[1])
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["cv", "--learner", "logistic", "--folds", "500"], "rows"),
        (["cv", "--learner", "logistic", "--folds", "one"], "folds"),
        (["cv", "--learner", "logistic", "--split", "group"], "group"),
        (["tune", "--learner", "knn", "--search", "depth=1,2"], "depth"),
        (["tune", "--learner", "knn", "--metric", "speed"], "speed"),
        (["tune", "--learner", "knn", "--threshold", "precision:2"], "threshold"),
        (["tune", "--search", "k=1,2"], "--learner"),
    ],
)
def test_a_bad_question_names_its_cause(tools, words, cause):
    path = tools.write(labelled(100))
    done = tools.server.learnctl(words[0], path, "--target", "y", *words[1:], check=False)
    assert done.returncode == 1
    assert cause in done.stderr


def test_an_analysis_shows_progress_and_can_be_cancelled(tools):
    endless = ("--learner", "forest(trees=2000)", "--folds", 100, "--detach")
    job = tools.study("cv", labelled(20_000), *endless)["job"]
    wait_for(lambda: tools.ask("job", "list")["jobs"][0].get("stage") == "cross-validating", "it")
    assert tools.ask("job", "cancel", job)["state"] == "cancelled"


def test_replicas_share_folds_and_losing_a_helper_changes_nothing(start_server, tmp_path):
    frame = labelled(10_000)
    question = ("cv", frame, "--learner", "forest(trees=30)", "--folds", 30)
    with postgres() as (url, _):
        owner = Tools(start_server("--store", url, "--threads", 1), tmp_path)
        alone = owner.study(*question)
        helper = start_server("--store", url, "--threads", 1)
        shared = owner.study(*question)
        assert (shared["metrics"], shared["folds"]) == (alone["metrics"], alone["folds"])
        wait_for(
            lambda: f"trials of job {shared['job']}" in helper.log() + owner.server.log(), "it"
        )

        job = owner.study(*question, "--detach")["job"]
        wait_for(lambda: owner.ask("job", "list")["jobs"][0].get("fraction", 1) > 0.2, "progress")
        helper.stop(signal.SIGKILL)
        assert owner.ask("job", "watch", job)["folds"] == alone["folds"]
