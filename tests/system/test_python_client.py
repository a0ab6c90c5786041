"""The Python client, as pip installs it, beside learnctl."""

import decimal
import importlib
import io
import runpy
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from programs import BUILD, ROOT, certify, run

PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-index", "--no-deps", "--no-build-isolation"]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository with what the package is built from."""
    copy = tmp_path_factory.mktemp("source")
    for folder in ("client/python", "proto"):
        shutil.copytree(ROOT / folder, copy / folder)
    run("git", "init", "-q", copy)
    run("git", "-C", copy, "add", ".")
    run(
        "git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@test", "commit", "-m", "."
    )
    return copy


@pytest.fixture(scope="module")
def learnd(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", folder, source / "client/python")
    run(*PIP, "install", *OFFLINE, "--target", folder, *folder.glob("*.whl"))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        yield importlib.import_module("learnd")


@pytest.fixture
def client(learnd, server):
    with learnd.Client(server.address) as client:
        yield client


def customers(rows):
    random = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "spend": random.normal(size=rows),
            "visits": random.integers(0, 50, rows),
            "town": random.choice(["Zürich", "Oslo", "Lima", None], rows),
            "member": random.random(rows) < 0.5,
        },
        index=pd.RangeIndex(rows, 0, -1),
    )
    frame.iloc[::7, 0] = np.nan
    score = frame["spend"].fillna(0) + frame["member"] - (frame["town"] == "Oslo")
    return frame.assign(left=np.where(score + random.normal(0, 0.3, rows) > 0, "yes", "no"))


def printed(server, *arguments, frame):
    csv = server.learnctl(*arguments, input=frame.to_csv(index=False)).stdout
    return pd.read_csv(io.StringIO(csv), float_precision="round_trip").set_index(frame.index)


def test_it_installs_from_a_git_url_at_the_servers_version(source, tmp_path):
    url = f"git+file://{source}#subdirectory=client/python"
    run(*PIP, "install", *OFFLINE, "--target", tmp_path, url)
    script = "import learnd, importlib.metadata as m; print(m.version('learnd'))"
    version = run(sys.executable, "-c", script, cwd=tmp_path).stdout
    assert version == run(BUILD / "bin/learnd", "--version").stdout
    assert (tmp_path / "learnd/py.typed").exists()


@pytest.mark.parametrize("rows", [300, 70_000])
def test_the_four_calls_agree_with_learnctl(client, server, rows):
    frame = customers(rows)
    options = {"target": "left", "learner": "logistic", "parameters": {"intercept": True}}
    trained = client.train("ours", frame, **options)
    assert (trained.version, trained.rows, trained.task) == (1, rows, "classification")
    streamed = client.stream("ours-live", frame, target="left")
    assert (streamed.applied, streamed.position) == (rows, rows)
    csv = frame.to_csv(index=False)
    server.learnctl("train", "theirs", "-", "--target", "left", "--learner", "logistic", input=csv)
    server.learnctl("stream", "theirs-live", "-", "--target", "left", input=csv)

    for kind in ("", "-live"):
        ours = client.predict("ours" + kind, frame)
        theirs = printed(server, "predict", "theirs" + kind, "-", frame=frame)
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-6, check_dtype=False)
    assert ours.attrs == {"model": "ours-live", "version": 0, "position": rows}

    scores = client.evaluate("ours", frame)
    predicted = client.predict("ours", frame)["prediction"]
    assert scores.metrics["accuracy"] == pytest.approx((predicted == frame["left"]).mean())
    assert (scores.confusion == pd.crosstab(frame["left"], predicted)).all(axis=None)
    assert scores.classes["support"].sum() == scores.rows == rows
    assert client.predict("ours", frame[:0]).shape == (0, 3)


def test_the_type_of_a_column_does_not_change_the_answer(client):
    frame = customers(300).assign(shop=np.arange(300) % 3 + 2**60, day=pd.Timestamp("2024-05-01"))
    client.train("m", frame, target="left", types={"shop": "category", "day": "category"})
    expected = client.predict("m", frame)
    for changed in (
        frame.convert_dtypes(),
        frame.astype(object),
        frame.assign(
            town=" " + frame["town"].str.normalize("NFD"), member=frame["member"].map(str)
        ),
        frame.astype({name: "category" for name in ("town", "member", "visits", "shop")}),
        frame.astype({"visits": np.uint8, "shop": str, "day": str}),
        frame.assign(visits=frame["visits"].map(decimal.Decimal), town=frame["town"].fillna("")),
        frame[frame.columns[::-1]].assign(unused=[[1], [], None] * 100),
    ):
        pd.testing.assert_frame_equal(client.predict("m", changed), expected)
    assert not client.predict("m", frame.assign(shop=frame["shop"] + 1)).equals(expected)


@pytest.mark.parametrize("labels", [[2, 10], [False, True], ["007", "7"]])
def test_labels_come_back_as_they_went(client, labels):
    frame = pd.DataFrame({"x": [0.0, 1.0] * 20, "y": labels * 20})
    client.train("m", frame, target="y")
    assert list(client.predict("m", frame)["prediction"]) == labels * 20
    assert client.evaluate("m", frame, positive_label=labels[0]).metrics["recall"] == 1


@pytest.mark.parametrize(
    "cells", [[np.array([1, 0], "f4"), [0, 1]], [{3: 1.0}, {900: 2.0}], ["a b c d", "e f g h"]]
)
def test_vectors_sparse_vectors_and_text(client, cells):
    frame = pd.DataFrame({"x": [*cells * 20, None], "y": [*["p", "q"] * 20, "p"]})
    client.train("m", frame, target="y")
    assert list(client.predict("m", frame[:2])["prediction"]) == ["p", "q"]


def test_rows_that_grow_past_the_size_of_a_message(client):
    frame = pd.DataFrame({"x": [0.0, 1.0] * 1000, "y": [1.5, 4.25] * 1000})
    client.train("m", frame, target="y", parameters={"task": "regression"})
    wide = frame.assign(unused=[b""] * 1100 + [b"x" * 100_000] * 900)
    assert client.predict("m", wide).equals(client.predict("m", frame))


def test_a_producer_resumes_and_counts_each_row_once(learnd, client):
    frame = customers(5000)
    frame.iloc[4321, -1] = None

    def failing():
        yield frame[:1500]
        raise OSError("the source failed")

    with pytest.raises(OSError, match="the source failed"):
        client.stream("m", failing(), target="left", producer="p")
    resumed = client.stream("m", (frame[i : i + 700] for i in range(0, 5000, 700)), producer="p")
    assert (resumed.duplicates, resumed.applied, resumed.refused) == (1500, 3499, 1)
    assert list(resumed.refusals["row"]) == [4321]
    assert client.stream("m", frame, producer="p").applied == 0
    for other in (frame[:10], frame[::-1], pd.concat([frame.assign(town="Oslo"), frame])):
        with pytest.raises(learnd.LearndError, match="does not begin with the 5000 rows"):
            client.stream("m", other, producer="p")

    client.stream("whole", frame, target="left")
    assert client.predict("m", frame, min_position=5000).equals(client.predict("whole", frame))
    assert client.stream("whole", frame[:10]).position == 5010


def test_errors_name_their_cause(learnd, client, server):
    frame = customers(3000)
    client.train("m", frame, target="left")
    late = frame.astype({"visits": object})
    late.iloc[2000, 1] = "many"
    for call, code, words in [
        (lambda: client.predict("absent", frame), "NOT_FOUND", '"absent"'),
        (lambda: client.predict("m", frame[["town"]]), "INVALID_ARGUMENT", 'needs column "spend"'),
        (lambda: client.predict("m", late), "INVALID_ARGUMENT", "after row 1024: .*row 977"),
        (lambda: client.train("n", frame, target="gone"), "INVALID_ARGUMENT", '"gone"'),
        (lambda: client.train("n", "absent"), "NOT_FOUND", '"absent"'),
        (lambda: client.stream("a/b", frame), "INVALID_ARGUMENT", "cannot name"),
    ]:
        with pytest.raises(learnd.LearndError, match=words) as raised:
            call()
        assert raised.value.code == code
    with pytest.raises(TypeError, match="must be a pandas DataFrame"):
        client.predict("m", frame.to_numpy())
    with pytest.raises(ValueError, match="column 'town'"):
        client.train("n", frame.assign(town=[b"x"] * 2999 + [1]), target="left")
    server.stop()
    with pytest.raises(learnd.LearndError) as raised:
        client.predict("m", frame)
    assert raised.value.code == "UNAVAILABLE"


def test_no_call_fails_as_the_server_renews_connections(learnd, start_server):
    frame = customers(20)
    with learnd.Client(start_server("--connection-seconds", "0.01").address) as client:
        client.train("m", frame, target="left")
        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(lambda _: len(client.predict("m", frame)), range(2000))) == {20}


def test_tls_and_tokens(learnd, start_server, tmp_path, monkeypatch):
    made, (certificate, key) = tmp_path / "credentials", certify(tmp_path, "client")
    server = start_server("--credentials", made, "--tls-client-ca", certificate)
    tls = {"tls_ca": made / "server.crt", "client_cert": certificate, "client_key": key}
    frame = customers(100)

    def train(**options):
        with learnd.Client(server.address, **options) as client:
            return client.train("m", frame, target="left").version

    assert train(**tls, token_file=made / "admin.token") == 1
    with pytest.raises(learnd.LearndError, match="needs a token"):
        train(**tls)
    monkeypatch.setenv("LEARND_TOKEN", (made / "admin.token").read_text())
    assert train(**tls, server_name="localhost") == 2
    for options in ({}, {"tls_ca": made / "server.crt"}, tls | {"server_name": "other.test"}):
        with pytest.raises(learnd.LearndError, match="cannot connect"):
            train(**options)


def test_the_maze_example_finds_the_shortest_way(learnd, server, capsys):
    runpy.run_path(ROOT / "client/python/examples/maze.py")["main"](server.address)
    way = "right right down down right right up up right right down down down down"
    assert capsys.readouterr().out == f"Out in 14 steps: {way}\n"


def test_no_message_splits_a_sequence(client):
    random = np.random.default_rng(1)
    frame = pd.DataFrame({"run": np.arange(4000) // 700, "x": random.normal(size=4000)})
    frame["x"] += np.arange(4000) // 50 % 2
    client.train("m", frame, learner="hmm", roles={"sequence": "run"})
    apart = pd.concat(client.predict("m", part) for _, part in frame.groupby("run"))
    pd.testing.assert_frame_equal(client.predict("m", frame), apart)
