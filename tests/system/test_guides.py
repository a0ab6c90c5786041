"""Runs each guide's commands as they are written, in a network and a home of its own."""

import json
import re

import mail
import numpy as np
import pandas as pd
import pytest
from programs import BUILD, ROOT, run


@pytest.fixture
def follow(network, tmp_path):
    """A function from a guide's name, and commands to run after it, to all that they printed."""
    (tmp_path / "hosts").write_text("127.0.0.1 localhost ml.example.com\n")

    def follow(name, afterwards):
        page = (ROOT / f"docs/guides/{name}.md").read_text()
        steps = "".join(re.findall(r"```sh\n(.*?)```", page, re.DOTALL))
        script = f"mount --bind hosts /etc/hosts\n{steps}\necho ==== \n{afterwards}"
        # When the shell ends, so do the servers that it started.
        own = ["unshare", "--mount", "--pid", "--kill-child", "--mount-proc"]
        settings = {"HOME": tmp_path, "PATH": f"{BUILD}/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
        done = run(
            *network, *own, "bash", "-eo", "pipefail", "-c", script, cwd=tmp_path, env=settings
        )
        return done.stdout.split("====\n")

    return follow


@pytest.fixture
def customers(tmp_path):
    random = np.random.default_rng(1)
    frame = pd.DataFrame(
        {"plan": random.choice(["basic", "plus"], 1500), "months": random.integers(1, 60, 1500)}
    ).assign(bill=random.uniform(10, 80, 1500).round(2))
    risk = frame.bill - frame.months - 20 * (frame.plan == "plus") + random.normal(0, 5, 1500)
    frame["left"] = np.where(risk > 0, "yes", "no")
    frame[:1000].to_csv(tmp_path / "past.csv", index=False)
    frame[1000:1400].to_csv(tmp_path / "recent.csv", index=False)
    frame[1400:].drop(columns="left").to_csv(tmp_path / "new.csv", index=False)
    return frame["left"][1400:].to_numpy()


def test_remote_training(follow, customers, tmp_path):
    _, live = follow("remote-training", "learnctl --json model show live")
    assert (pd.read_csv(tmp_path / "scores.csv")["prediction"] == customers).mean() > 0.85
    assert "churn" in (tmp_path / "churn.html").read_text()
    assert json.loads(live)["rows_learned"] == 1400


def test_the_spam_filter(follow, tmp_path):
    for spam, folder in ((False, "Maildir"), (True, "Maildir/.Junk")):
        for part in ("cur", "new"):
            (tmp_path / folder / part).mkdir(parents=True)
        for number in range(100):
            (tmp_path / folder / f"cur/{number}").write_bytes(mail.message(spam, number))
    (tmp_path / "message.eml").write_bytes(mail.message(True, 1000))
    printed, inbox = follow("spam-filter", "learnctl spam check --user bob ~/Maildir")
    assert re.findall(r"^(\w+)\t.*message.eml$", printed, re.MULTILINE) == [
        "spam",
        "learned",
        "ham",
        "forgotten",
    ]
    assert "X-Spam-Flag: YES" in (tmp_path / "marked.eml").read_text()
    assert [line.split("\t")[0] for line in inbox.splitlines()] == ["ham"] * 100


def test_deployment(follow, customers, tmp_path):
    printed, shown = follow("deployment", "learnctl --json model show churn@production")
    assert '"inputs"' in printed
    assert json.loads(shown)["aliases"] == {"production": 2}
    before, after = (
        (pd.read_csv(tmp_path / name)["prediction"] == customers).mean()
        for name in ("scores.csv", "restored.csv")
    )
    assert after > max(before, 0.85)
    assert "learnd_" in (tmp_path / "metrics.txt").read_text()
