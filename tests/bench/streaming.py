"""Durable streaming beside Vowpal Wabbit, which has no network and saves nothing."""

import itertools
import subprocess
from collections.abc import Iterator
from pathlib import Path

import vowpalwabbit
from harness import BIN, Benchmark, Result, in_turns, run_json, seconds, serve
from synthetic import logistic_rows, write_csv, write_floats, write_vowpal

ROWS = 1_000_000
ROUNDS = 5


def vowpal_loss(arguments: str) -> float:
    workspace = vowpalwabbit.Workspace(f"--quiet --loss_function logistic {arguments}")
    loss: float = workspace.get_sum_loss() / workspace.get_weighted_examples()
    workspace.finish()
    return loss


def stream_over_grpc(scratch: Path) -> Iterator[Result]:
    frame = logistic_rows(ROWS)
    floats = write_floats(frame, scratch / "rows.f32")
    cached = f"-d {write_vowpal(frame, scratch / 'rows.vw')} --cache_file {scratch / 'rows.cache'}"
    peer_loss = vowpal_loss(cached)  # This first run writes the cache, and later ones read it.
    for batch, target in ((4096, 2), (256, None)):
        ours, peer = [], []
        for _ in range(ROUNDS):
            with serve() as server:
                load = [BIN / "bench_load", "stream", server.address, "m", floats, batch]
                ours.append(run_json(list(map(str, load))))
            peer.append(ROWS / seconds(lambda: vowpal_loss(cached)))
        yield Result(
            f"StreamUpdate, 30 numbers a row, batches of {batch}",
            max(run["rows_per_second"] for run in ours),
            "Vowpal Wabbit from its cache",
            max(peer),
            "rows/s",
            target,
            f"log loss {ours[0]['log_loss']:.4f}, {peer_loss:.4f}",
            higher_is_better=True,
        )


def stream_from_csv(scratch: Path) -> Iterator[Result]:
    frame = logistic_rows(ROWS)
    csv = write_csv(frame, scratch / "rows.csv")
    text = write_vowpal(frame, scratch / "rows.vw")
    names = (f"m{i}" for i in itertools.count())
    losses: dict[str, float] = {}
    with serve() as server:

        def stream() -> None:
            result = server.learnctl("stream", next(names), csv, "--target", "y")
            losses["ours"] = result["metrics"]["log_loss"]

        ours, peer = in_turns(
            stream, lambda: losses.update(peer=vowpal_loss(f"-d {text}")), rounds=ROUNDS
        )
    yield Result(
        "`learnctl stream`, the same from CSV",
        ROWS / ours,
        "Vowpal Wabbit from text",
        ROWS / peer,
        "rows/s",
        2,
        f"log loss {losses['ours']:.4f}, {losses['peer']:.4f}",
        higher_is_better=True,
    )


def stream_memory(scratch: Path) -> Iterator[Result]:
    header, body = (
        write_csv(logistic_rows(200_000), scratch / "rows.csv").read_bytes().split(b"\n", 1)
    )
    peaks: list[tuple[float, float]] = []
    for copies in (5, 50):
        with serve() as server:
            measure = ["/usr/bin/time", "-f", "%M", "-o", str(scratch / "peak")]
            command = measure + server.command("stream", "m", "-", "--target", "y")
            quiet = subprocess.DEVNULL
            with subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet
            ) as cli:
                assert cli.stdin is not None
                cli.stdin.writelines([header + b"\n", *[body] * copies])
            peaks.append((server.memory_mb(), int((scratch / "peak").read_text()) * 1024 / 1e6))
    for program, short, long in zip(("learnd", "learnctl"), *peaks, strict=True):
        yield Result(f"Peak memory of {program}, 10M streamed rows", long, "1M rows", short, "MB")


BENCHMARKS: dict[str, Benchmark] = {
    "stream-grpc": stream_over_grpc,
    "stream-csv": stream_from_csv,
    "stream-memory": stream_memory,
}
