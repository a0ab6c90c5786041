"""Unary Predict beside an empty gRPC handler, and the cost of a server that is doing nothing."""

import json
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from harness import BIN, Benchmark, Result, Server, run_json, running, serve
from synthetic import FEATURES, logistic_rows, write_csv, write_floats

LOAD = str(BIN / "bench_load")
CALLS_AT_ONCE = 8
SECONDS = 0.4
ROUNDS = 15
EMPTY = "Empty handler"
LOGISTIC = ("--target", "y", "--learner", "logistic")


def predict_in_turns(model: str, form: str, *servers: Server) -> list[dict[str, float]]:
    """For each server, the medians of what bench_load measured."""
    settings = [model, form, str(SECONDS), str(CALLS_AT_ONCE)]
    rounds = [
        [run_json([LOAD, "predict", server.address, *settings]) for server in servers]
        for _ in range(ROUNDS)
    ]
    return [
        {key: statistics.median(run[key] for run in runs) for key in runs[0]}
        for runs in zip(*rounds, strict=True)
    ]


def latency(job: str, ours: dict[str, float], empty: dict[str, float], most: float) -> Result:
    return Result(job, ours["p99_microseconds"], EMPTY, empty["p99_microseconds"], "µs", 1 / most)


def unary_predict(scratch: Path) -> Iterator[Result]:
    frame = logistic_rows(5000)
    vectors = scratch / "rows.jsonl"
    rows = zip(frame[FEATURES].to_numpy().tolist(), frame["y"].tolist(), strict=True)
    vectors.write_text("".join(json.dumps({"x": x, "y": y}) + "\n" for x, y in rows))
    with serve() as server, running([LOAD, "empty-server"]) as empty_server:
        server.learnctl("train", "named", write_csv(frame, scratch / "rows.csv"), *LOGISTIC)
        server.learnctl("train", "vector", vectors, *LOGISTIC)
        for model, form, words in (
            ("vector", "vector", "a vector of 30"),
            ("named", "columns", "30 columns"),
            ("named", "rows", "30 named values"),
        ):
            ours, empty = predict_in_turns(model, form, server, empty_server)
            rates = ours["calls_per_second"], empty["calls_per_second"]
            job = f"Unary Predict, {words}"
            yield Result(job, rates[0], EMPTY, rates[1], "calls/s", 0.85, higher_is_better=True)
            yield latency(f"{job}, p99", ours, empty, 1.25)


@contextmanager
def in_background(command: list[str]) -> Iterator[None]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            time.sleep(1)
            yield
            if process.poll() is not None:
                raise RuntimeError(f"the load ended too early: {' '.join(command)}")
        finally:
            process.terminate()


def predict_under_load(scratch: Path) -> Iterator[Result]:
    """The empty handler is measured under the same load, on the same cores, and also with none."""
    frame = logistic_rows(200_000)
    csv = write_csv(frame, scratch / "rows.csv")
    floats = write_floats(frame, scratch / "rows.f32")
    with serve() as server, running([LOAD, "empty-server"]) as empty_server:
        (at_rest,) = predict_in_turns("live", "columns", empty_server)
        with in_background([LOAD, "stream", server.address, "live", str(floats), "4096", "60"]):
            ours, empty = predict_in_turns("live", "columns", server, empty_server)
        yield latency("Predict's p99 while the model learns flat out", ours, empty, 2)
        yield latency("The same, beside the empty handler with no load", ours, at_rest, 2)

        endless = ["solver=gd", "learning_rate=1e-9", "max_iterations=1e9"]
        settings = [word for setting in endless for word in ("--set", setting)]
        with in_background(server.command("train", "other", csv, *LOGISTIC, *settings)):
            ours, empty = predict_in_turns("live", "columns", server, empty_server)
        server.learnctl("job", "cancel", 1)
        yield latency("Predict's p99 during training", ours, empty, 2)
        yield latency("The same, beside the empty handler with no load", ours, at_rest, 2)


def idle_server(scratch: Path) -> Iterator[Result]:
    csv = write_csv(logistic_rows(200), scratch / "rows.csv")
    with serve(scratch / "store") as server:
        for number in range(1000):
            words = ["train", *LOGISTIC] if number % 2 else ["stream", "--target", "y"]
            server.learnctl(*words, f"m{number}", csv)
    starts = []
    for _ in range(ROUNDS):
        begin = time.perf_counter()
        with serve(scratch / "store") as server:
            starts.append(1000 * (time.perf_counter() - begin))
            server.learnctl("status")
            memory = server.memory_mb("VmRSS")
    yield Result("Start to ready, 1,000 models", statistics.median(starts), "Limit", 200, "ms", 1)
    yield Result("Memory of an idle server", memory, "Limit", 40, "MB", 1)


BENCHMARKS: dict[str, Benchmark] = {
    "predict": unary_predict,
    "predict-under-load": predict_under_load,
    "idle": idle_server,
}
