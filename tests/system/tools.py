"""learnctl on DataFrames whose target is "y"."""

import io
import json
import os
from pathlib import Path

import pandas as pd
import pytest


class Tools:
    def __init__(self, server, folder):
        self.server, self.folder = server, folder

    def write(self, frame):
        frame.to_csv(self.folder / "rows.csv", index=False)
        return self.folder / "rows.csv"

    def ask(self, *words):
        return json.loads(self.server.learnctl("--json", *words).stdout)

    def train(self, frame, recipe, *options, model="m", command="train"):
        words = [command, model, self.write(frame), "--target", "y", "--learner", recipe]
        return self.ask(*words, *options)

    def study(self, command, frame, *options):
        return self.ask(command, self.write(frame), "--target", "y", *options)

    def refusal(self, frame, recipe, command="train"):
        words = [command, "refused", self.write(frame), "--target", "y", "--learner", recipe]
        done = self.server.learnctl(*words, check=False)
        assert done.returncode != 0
        assert self.server.learnctl("model", "show", "refused", check=False).returncode != 0
        return done.stderr

    def predict(self, frame, *options, model="m"):
        printed = self.server.learnctl("predict", model, self.write(frame), *options).stdout
        return pd.read_csv(io.StringIO(printed), float_precision="round_trip")

    def score(self, train, test, recipe):
        self.train(train, recipe)
        return self.ask("evaluate", "m", self.write(test))["metrics"]


def real(name, target):
    if "LEARND_TEST_DATA" not in os.environ:
        pytest.skip("LEARND_TEST_DATA is not set")
    path = Path(os.environ["LEARND_TEST_DATA"]) / name
    options = {"sep": "\t", "quoting": 3} if name.endswith("tsv") else {}
    frame = pd.read_csv(path, **options).rename(columns={target: "y"})
    return frame.sample(frac=1, random_state=1, ignore_index=True)
