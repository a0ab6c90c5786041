"""Replicas on a PostgreSQL of their own: lag, capacity, and where the processor time goes."""

import os
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from harness import BIN, Benchmark, Result, Server, run_json, running, serve
from postgres import postgres
from synthetic import logistic_rows, write_floats

LOOPBACK = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]


@dataclass
class Cluster:
    postgres: int
    replicas: list[Server]


@contextmanager
def cluster(size: int) -> Iterator[Cluster]:
    with postgres() as (url, pid), tempfile.TemporaryDirectory() as own, ExitStack() as stack:
        command = [str(BIN / "learnd"), "--store", url, "--data-dir", own, *LOOPBACK]
        yield Cluster(pid, [stack.enter_context(running(command)) for _ in range(size)])


def cpu_seconds(pid: int) -> float:
    """Of a process and its children."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rsplit(")")[-1].split()[11:15]
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    own = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
    return own + sum(cpu_seconds(int(child)) for child in children)


def load(command: str, server: Server, *arguments: object) -> Any:
    return run_json([str(BIN / "bench_load"), command, server.address, "m", *map(str, arguments)])


def start_model(servers: list[Server], floats: Path) -> None:
    """Makes the live head "m", and has every server load it."""
    load("stream", servers[0], floats, 1000, 0.3)
    for server in servers:
        server.learnctl("model", "show", "m")


def rows_file(scratch: Path) -> Path:
    return write_floats(logistic_rows(100_000), scratch / "rows.f32")


def lag(scratch: Path) -> Iterator[Result]:
    floats = rows_file(scratch)
    for batch in (1000, 100):
        with cluster(3) as it:
            start_model(it.replicas, floats)
            run = load("lag", it.replicas[0], floats, batch, 12, 100_000, it.replicas[1].address)
        yield Result(
            f"Longest lag at {run['rows_per_second']:,.0f} rows/s, batches of {batch}",
            run["most_ms"],
            "the limit",
            100,
            "ms",
            1,
            f"median {run['median_ms']:.0f} ms, p99 {run['p99_ms']:.0f} ms",
        )


def stream_flat_out(floats: Path, batch: int, size: int, writers: int) -> tuple[float, str]:
    """Rows a second into one model, and what each process spent on a row."""
    seconds = 8 if batch > 1000 else 3  # The former outlasts a checkpoint.
    with cluster(size) as it, ThreadPoolExecutor() as pool:
        start_model(it.replicas, floats)
        pids = {"PostgreSQL": it.postgres, "writer": it.replicas[0].pid}
        if size > writers:
            pids["follower"] = it.replicas[-1].pid
        start = it.replicas[0].learnctl("model", "show", "m")["position"]
        before = {name: cpu_seconds(pid) for name, pid in pids.items()}
        runs = pool.map(
            lambda to: load("stream", to, floats, batch, seconds), it.replicas[:writers]
        )
        rate = sum(run["rows_per_second"] for run in runs)
        rows = min(each.learnctl("model", "show", "m")["position"] for each in it.replicas) - start
        costs = [
            f"{name} {1e6 * (cpu_seconds(pid) - before[name]) / rows:.2f}"
            for name, pid in pids.items()
        ]
    return rate, "µs of CPU a row: " + ", ".join(costs)


def streams(batch: int, scratch: Path) -> Iterator[Result]:
    floats = rows_file(scratch)
    with serve() as server:
        embedded = load("stream", server, floats, batch, 2)["rows_per_second"]
    for size, writers in ((1, 1), (3, 1), (6, 1), (3, 3)):
        rate, costs = stream_flat_out(floats, batch, size, writers)
        job = f"StreamUpdate in batches of {batch}, to {writers} of {size} replicas"
        yield Result(job, rate, "SQLite", embedded, "rows/s", quality=costs, higher_is_better=True)


def serving(scratch: Path) -> Iterator[Result]:
    floats = rows_file(scratch)
    with cluster(1) as it, serve() as embedded:
        servers = [it.replicas[0], embedded]
        for server in servers:
            start_model([server], floats)
        turns = [[load("predict", each, "columns", 0.5, 8) for each in servers] for _ in range(5)]
        ours, alone = (
            max(run["calls_per_second"] for run in own) for own in zip(*turns, strict=True)
        )
        yield Result(
            "Predict on a replica", ours, "SQLite", alone, "calls/s", higher_is_better=True
        )

        pids = (it.postgres, it.replicas[0].pid, embedded.pid)
        before = [cpu_seconds(pid) for pid in pids]
        time.sleep(10)
        database, replica, alone = (
            10 * (cpu_seconds(pid) - start) for pid, start in zip(pids, before, strict=True)
        )
        note = f"PostgreSQL {database:.1f}%"
        yield Result("An idle replica", replica, "SQLite", alone, "% of a core", quality=note)


BENCHMARKS: dict[str, Benchmark] = {
    "replica-lag": lag,
    "replica-batches": partial(streams, 4096),
    "replica-rows": partial(streams, 1),
    "replica-serving": serving,
}
