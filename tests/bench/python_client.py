"""The Python client on a frame, beside learnctl on the same rows in a CSV file."""

import importlib
import json
import shutil
import statistics
import subprocess
import sys
import timeit
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from harness import BIN, Benchmark, Result, in_turns, run_json, serve
from synthetic import FEATURES, logistic_rows, write_csv

ROOT = BIN.parents[2]
ROWS = 500_000


def installed_client(scratch: Path) -> Any:
    for folder in ("client/python", "proto"):
        shutil.copytree(ROOT / folder, scratch / folder)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation"]
    subprocess.run([*pip, "--target", scratch / "site", scratch / "client/python"], check=True)
    sys.path.insert(0, str(scratch / "site"))
    return importlib.import_module("learnd")


def run_with_grpc(script: object, *arguments: object) -> Any:
    """What `script` prints as JSON in the system tests' environment, which has gRPC."""
    environment = subprocess.check_output([ROOT / "tests/system/environment.sh"], text=True).strip()
    return run_json([f"{environment}/bin/python", *map(str, (script, *arguments))])


def measure(scratch: Path) -> Iterator[Result]:
    learnd = installed_client(scratch)
    frame = logistic_rows(ROWS)
    csv = write_csv(frame, scratch / "rows.csv")
    names = (f"m{number}" for number in range(100))
    with serve() as server, learnd.Client(server.address) as client:

        def learnctl(*arguments: object) -> None:
            command = [word for word in server.command(*arguments) if word != "--json"]
            subprocess.run(command, capture_output=True, check=True)

        client.train("m", frame, target="y", learner="logistic")
        for job, ours, theirs in (
            (
                "train",
                lambda: client.train(next(names), frame, target="y", learner="logistic"),
                lambda: learnctl("train", next(names), csv, "--target=y", "--learner=logistic"),
            ),
            (
                "predict",
                partial(client.predict, "m", frame),
                partial(learnctl, "predict", "m", csv),
            ),
            (
                "evaluate",
                partial(client.evaluate, "m", frame),
                partial(learnctl, "evaluate", "m", csv),
            ),
            (
                "stream",
                lambda: client.stream(next(names), frame, target="y", producer="p"),
                lambda: learnctl("stream", next(names), csv, "--target", "y"),
            ),
        ):
            times = in_turns(ours, theirs)
            yield Result(f"Python {job}, {ROWS:,} rows", times[0], "learnctl", times[1], "s")

        for rows in (1, 1000):
            few = frame[FEATURES][:rows]
            path = write_csv(frame[:rows], scratch / "few.csv")
            ours_ms, theirs_ms = (
                1000 * statistics.median(timeit.repeat(call, number=1, repeat=50))
                for call in (
                    partial(client.predict, "m", few),
                    partial(learnctl, "predict", "m", path),
                )
            )
            yield Result(f"Python predict, rows: {rows:,}", ours_ms, "learnctl", theirs_ms, "ms")


def python_client(scratch: Path) -> Iterator[Result]:
    return (Result(**fields) for fields in run_with_grpc(__file__, scratch))


BENCHMARKS: dict[str, Benchmark] = {"python-client": python_client}

if __name__ == "__main__":
    print(json.dumps([asdict(result) for result in measure(Path(sys.argv[1]))]))
