"""Imported models agree with their libraries, and Graphviz draws users' text as it is."""

import io
import json
from xml.etree import ElementTree

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from programs import run

ROWS = 3000
NAMES = ["gaps", "zeros", "whole", "code"]
ODD_CODES = [31, 32, 63, 64, 0, 299, 300, 5000, 2**24, -1, -0.5, 31.5, 31.9999999999, np.nan]
ODD_NUMBERS = [np.nan, 0.0, -0.0, 1e-36, -1e-36, 1e-35, -1e-35, 2e-35, 5e-324, 3e38, -3e38]


def training_data(kind):
    random = np.random.default_rng(1)
    x = random.normal(size=(ROWS, 4))
    x[random.random(ROWS) < 0.2, 0] = np.nan
    x[random.random(ROWS) < 0.3, 1] = 0
    x[:, 3] = np.where(
        random.random(ROWS) < 0.5,
        random.choice([0, 31, 32, 63, 64], ROWS),
        random.integers(0, 300, ROWS),
    )
    effects = random.normal(size=300)[x[:, 3].astype(int)]
    x[random.random(ROWS) < 0.05, 3] = np.nan
    score = np.nan_to_num(x[:, 0], nan=1.5) + 2 * (x[:, 1] == 0) + x[:, 1] * x[:, 2] + effects
    targets = {
        "amount": 1000 * score,
        "positive": np.exp(score / 4),
        "share": 1 / (1 + np.exp(-score)),
        "binary": score > 1,
        "classes": np.digitize(score, [0, 1.5]),
    }
    return x, targets[kind]


def edge_rows(x, splits):
    """Training rows, then rows with each odd value, and with each threshold and its neighbours."""
    cells = [(3, code) for code in ODD_CODES] * 10
    cells += [(column, value) for column in range(3) for value in ODD_NUMBERS] * 10
    for column, threshold in splits:
        single = np.float32(threshold)
        around = [np.nextafter(single, np.float32(side)) for side in (-np.inf, np.inf)]
        # Halfway between two floats is where rounding to a float changes.
        for value in [threshold, *around, *((float(single) + float(f)) / 2 for f in around)]:
            cells += [
                (column, np.nextafter(float(value), to)) for to in (-np.inf, float(value), np.inf)
            ]
    rows = x[np.arange(len(cells)) % len(x)]
    for row, (column, value) in zip(rows, cells, strict=True):
        row[column] = value
    return np.concatenate([x[:200], rows])


def predict(server, tmp_path, frame, *options):
    frame.to_csv(tmp_path / "rows.csv", index=False)
    printed = server.learnctl("predict", "m", tmp_path / "rows.csv", *options).stdout
    return pd.read_csv(io.StringIO(printed), float_precision="round_trip")


def assert_agrees(found, expected):
    if "p_2" in found:
        found = found[["p_0", "p_1", "p_2"]]
    else:
        found = found["p_1" if "p_1" in found else "prediction"]
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-6)


def assert_explains_alike(found, contributions, tolerance):
    ours = found[[f"shap_{name}" for name in NAMES] + ["baseline"]]
    contributions = contributions.reshape(len(found), -1, len(NAMES) + 1)
    output = found["prediction"] if contributions.shape[1] > 1 else 0
    expected = contributions[np.arange(len(found)), output]
    np.testing.assert_allclose(ours, expected, atol=tolerance * np.abs(expected).max())


def load(server, model, path, check=True):
    model.save_model(path)
    return server.learnctl("model", "import", "m", path, check=check)


@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        ("amount", {"objective": "reg:squarederror", "max_depth": 10}),
        ("amount", {"objective": "reg:quantileerror", "quantile_alpha": 0.8}),
        ("amount", {"objective": "reg:absoluteerror", "max_bin": 2000}),
        ("positive", {"objective": "count:poisson"}),
        ("positive", {"objective": "reg:gamma", "num_parallel_tree": 3, "subsample": 0.5}),
        ("positive", {"objective": "survival:cox"}),
        ("share", {"objective": "reg:logistic", "tree_method": "approx"}),
        ("binary", {"objective": "binary:logistic", "max_cat_to_onehot": 1000}),
        ("binary", {"objective": "binary:logistic", "tree_method": "exact", "gamma": 2}),
        ("binary", {"objective": "binary:logistic", "rate_drop": 0.3, "booster": "dart"}),
        ("binary", {"objective": "rank:pairwise"}),
        ("classes", {"objective": "multi:softprob", "num_class": 3}),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_xgboost_agrees_at_the_edges(server, tmp_path, kind, parameters):
    x, y = training_data(kind)
    types = ["q", "q", "q", "q" if parameters.get("tree_method") == "exact" else "c"]
    options = {"feature_names": NAMES, "feature_types": types, "enable_categorical": True}
    booster = xgboost.train(parameters | {"nthread": 1}, xgboost.DMatrix(x, y, **options), 20)
    load(server, booster, tmp_path / "model.json")
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    splits = [
        (column, float(np.float32(value)))
        for tree in trees.get("gbtree", trees)["model"]["trees"]
        for column, value, child in zip(
            tree["split_indices"], tree["split_conditions"], tree["left_children"], strict=True
        )
        if child > 0 and column < 3 and abs(value) < 1e30
    ]
    rows = edge_rows(x, splits[:400])
    frame = pd.DataFrame(rows, columns=NAMES)
    assert_agrees(
        predict(server, tmp_path, frame), booster.predict(xgboost.DMatrix(rows, **options))
    )
    contributions = booster.predict(xgboost.DMatrix(rows[:50], **options), pred_contribs=True)
    assert_explains_alike(predict(server, tmp_path, frame[:50], "--explain"), contributions, 1e-5)


@pytest.mark.parametrize(
    ("kind", "parameters"),
    [
        ("amount", {"objective": "regression", "num_leaves": 300, "min_data_in_leaf": 2}),
        ("amount", {"objective": "quantile", "zero_as_missing": True}),
        ("amount", {"objective": "huber", "use_missing": False, "max_bin": 2000}),
        ("amount", {"objective": "regression", "min_gain_to_split": 1e30}),
        ("positive", {"objective": "tweedie", "boosting": "dart"}),
        ("share", {"objective": "cross_entropy", "max_cat_to_onehot": 1000}),
        ("binary", {"objective": "binary", "sigmoid": 0.7}),
        (
            "binary",
            {"objective": "binary", "boosting": "rf", "subsample": 0.5, "subsample_freq": 1},
        ),
        ("classes", {"objective": "multiclass", "num_class": 3}),
    ],
    ids=str,
)
def test_lightgbm_agrees_at_the_edges(server, tmp_path, kind, parameters):
    x, y = training_data(kind)
    data = lightgbm.Dataset(x, y, feature_name=NAMES, categorical_feature=[3])
    common = {"verbose": -1, "num_threads": 1, "min_data_per_group": 5, "cat_smooth": 2}
    booster = lightgbm.train(parameters | common, data, 20)
    load(server, booster, tmp_path / "model.txt")
    nodes = booster.trees_to_dataframe().query("decision_type == '<='")
    splits = [
        (NAMES.index(n.split_feature), n.threshold)
        for n in nodes.itertuples()
        if abs(n.threshold) < 1e30
    ]
    rows = edge_rows(x, splits[:400])
    frame = pd.DataFrame(rows, columns=NAMES)
    assert_agrees(predict(server, tmp_path, frame), booster.predict(rows))
    # LightGBM explains the sum of its trees, before the sigmoid's slope or the forest's mean.
    scale = parameters.get("sigmoid", 1) / (20 if parameters.get("boosting") == "rf" else 1)
    contributions = scale * booster.predict(rows[:50], pred_contrib=True)
    assert_explains_alike(predict(server, tmp_path, frame[:50], "--explain"), contributions, 1e-9)


def named_frame():
    x, y = training_data("binary")
    frame = pd.DataFrame(x, columns=NAMES)
    frame["whole"] = pd.Categorical((3 * x[:, 2]).astype(int))
    frame["code"] = pd.Categorical([None if np.isnan(c) else f'{c % 70:.0f}, "é"' for c in x[:, 3]])
    return frame, y.astype(int)


def test_categories_of_a_data_frame_keep_their_names(server, tmp_path):
    frame, y = named_frame()
    stopped = xgboost.XGBClassifier(enable_categorical=True, early_stopping_rounds=5, n_jobs=1)
    stopped.fit(frame[:300], y[:300], eval_set=[(frame[300:], y[300:])], verbose=False)
    assert stopped.best_iteration + 1 < stopped.get_booster().num_boosted_rounds()
    load(server, stopped, tmp_path / "model.json")
    assert_agrees(predict(server, tmp_path, frame), stopped.predict_proba(frame)[:, 1])

    booster = lightgbm.LGBMClassifier(verbose=-1, n_jobs=1).fit(frame, y).booster_
    load(server, booster, tmp_path / "model.txt")
    frame["code"] = frame["code"].cat.rename_categories({'31, "é"': "unseen"})
    assert_agrees(predict(server, tmp_path, frame), booster.predict(frame))
    frame.assign(label=y).to_csv(tmp_path / "rows.csv", index=False)
    scored = server.learnctl("evaluate", "m", tmp_path / "rows.csv", "--target", "label", "--json")
    accuracy = np.mean((booster.predict(frame) > 0.5) == y)
    assert json.loads(scored.stdout)["metrics"]["accuracy"] == pytest.approx(accuracy)


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_what_cannot_be_reproduced_is_refused_by_name(server, tmp_path):
    x, y = training_data("positive")
    frame, _ = named_frame()
    ordered = frame.assign(whole=frame["whole"].cat.as_ordered())

    def xgb(targets=y, **parameters):
        return xgboost.train(parameters, xgboost.DMatrix(x, targets), 2)

    def lgb(rows=x, **parameters):
        return lightgbm.train(parameters | {"verbose": -1}, lightgbm.Dataset(rows, y), 2)

    for model, suffix, cause in [
        (xgb(booster="gblinear"), "json", "gblinear"),
        (xgb(np.c_[y, y]), "json", "several targets"),
        (
            xgb(y > 1, objective="multi:softprob", num_class=2, multi_strategy="multi_output_tree"),
            "json",
            "multi_output_tree",
        ),
        (xgb(), "ubj", "ends in .json"),
        (lgb(linear_tree=True), "txt", "linear_tree"),
        (lgb(reg_sqrt=True), "txt", "sqrt"),
        (lgb(ordered), "txt", "ordered pandas categories"),
    ]:
        refusal = load(server, model, tmp_path / f"model.{suffix}", check=False)
        assert refusal.returncode != 0
        assert cause in refusal.stderr


def test_graphviz_shows_names_and_categories_as_text(server, tmp_path):
    name = 'a"]; x -> y [label="<b>&lt;\\N'
    frame = pd.DataFrame(
        {name: ["\\", "p\nq", "p\nq"] * 20, "y": ["{|}&amp;", "é\\l", "é\\l"] * 20}
    )
    frame.to_csv(tmp_path / "rows.csv", index=False)
    server.learnctl(
        "train",
        "m",
        tmp_path / "rows.csv",
        "--target",
        "y",
        "--learner",
        "tree",
        "--type",
        f"{name}=category",
    )
    graph = server.learnctl("describe", "m", "--graphviz").stdout
    drawing = ElementTree.fromstring(run("dot", "-Tsvg", input=graph).stdout)
    texts = {text.text for text in drawing.findall(".//{*}text")}
    quoted = json.dumps(name)
    assert {quoted + ' in {"\\\\"}', quoted + ' not in {"\\\\"}', '"{|}&amp;"', '"é\\\\l"'} <= texts
    assert len(drawing.findall(".//{*}g[@class='node']")) == 3
