"""The HTML report, as headless Chromium shows it."""

import re
from html.parser import HTMLParser

import numpy as np
import pandas as pd
from programs import run

MARKUP = "</script><img src=x onerror=alert(1)><!-- REPORT_DATA"


class Page(HTMLParser):
    """The document once its scripts have run."""

    def __init__(self, path, network):
        super().__init__()
        self.tags, self.texts, self.charts = set(), [], []
        browser = ["chromium", "--headless", "--no-sandbox", "--enable-logging=stderr"]
        profile = f"--user-data-dir={path.parent / 'profile'}"
        done = run(*network, *browser, profile, "--dump-dom", path.as_uri())
        assert "CONSOLE" not in done.stderr
        self.feed(re.search(r"<main>.*?</main>", done.stdout, re.DOTALL)[0])

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        # Chart.js gives a canvas its size as it draws.
        if tag == "canvas" and int(dict(attrs)["width"]) > 100:
            self.charts.append(dict(attrs)["aria-label"])

    def handle_data(self, data):
        self.texts.append(data)


def rows(count, seed):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(count, 2)), columns=[MARKUP, "b"])


def test_a_classifiers_report_draws_every_chart_and_keeps_names_as_text(tools, network):
    frame = rows(600, 0)
    frame["y"] = np.where(frame[MARKUP] + frame.b * frame.b > 1, "<b>yes</b>", "a & b")
    tools.train(frame, "auto")
    path = tools.folder / "report.html"
    found = tools.ask("report", "m", tools.write(frame), "-o", path)
    assert (found["refitted"], found["test"]["rows"]) == (True, 150)
    page = Page(path, network)
    assert page.charts[:4] == ["ROC", "Precision and recall", "Calibration", "Learning curve"]
    assert page.charts[4].startswith("Importance")
    assert page.charts[5:] == [MARKUP, "b", "y"]
    assert {MARKUP, "<b>yes</b>", "a & b", "Confusion matrix", "Leaderboard"} <= set(page.texts)
    assert not page.tags & {"img", "b", "script"}


def test_a_regressions_report_on_new_rows_has_its_residuals(tools, network):
    train, test = (x.assign(y=x.b * 2 + x[MARKUP] ** 2) for x in (rows(300, 0), rows(200, 1)))
    tools.train(train, "linear")
    path = tools.folder / "report.html"
    found = tools.ask("report", "m", tools.write(test), "-o", path)
    assert found["test"]["metrics"] == tools.ask("evaluate", "m", tools.write(test))["metrics"]
    assert Page(path, network).charts[:2] == ["Residuals", "Learning curve"]
