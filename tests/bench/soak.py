"""Ten minutes of mixed work, with kills, a full disk and slow clients. It fails on any loss."""

import os
import random
import resource
import signal
import socket
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from harness import Benchmark, Result, Server, serve
from synthetic import logistic_rows, write_csv

FILE_ROWS = 20_000
FLAGS = ["--log-retention-size", "200MB", "--spamd-listen", "127.0.0.1:0"]
SECONDS_OF_KILLS = 240
SECONDS_OF_ONE_SERVER = 360


class Load:
    def __init__(self, rows: Path) -> None:
        self.rows = rows
        self.files = 0  # Each is acknowledged, and has a producer of its own.
        self.refusals = 0

    def stream(self, server: Server) -> None:
        words = ["stream", "m", self.rows, "--target", "y", "--producer", f"p{self.files}"]
        position = server.learnctl(*words)["position"]
        self.files += 1
        assert position == self.files * FILE_ROWS, "rows were lost or doubled"

    def train(self, server: Server) -> None:
        trained = server.learnctl("train", "t", self.rows, "--target", "y", "--learner", "tree")
        server.learnctl("evaluate", "t", self.rows)
        if trained["version"] > 1:
            server.learnctl("model", "delete", f"t@{trained['version']}")

    def stall(self, server: Server) -> None:
        """One client never reads its answers, and one never finishes its request."""
        host, port = server.addresses["spamd"].split(":")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with (
            socket.create_connection((host, int(port))) as mail,
            subprocess.Popen(server.command("predict", "m", self.rows), **pipes) as reader,
        ):
            mail.sendall(b"CHECK SPAMC/1.5\r\nContent-length: 100000\r\n\r\nSubject:")
            time.sleep(1)
            reader.kill()

    def run(self, server: Server, seconds: float, meanwhile: Callable[[], None]) -> None:
        end = time.monotonic() + seconds

        def repeat(work: Callable[[Server], None]) -> None:
            while time.monotonic() < end:
                try:
                    work(server)
                except (RuntimeError, OSError):
                    self.refusals += 1
                time.sleep(0.1)

        with ThreadPoolExecutor() as pool:
            workers = [pool.submit(repeat, work) for work in (self.stream, self.train, self.stall)]
            meanwhile()
            for worker in workers:
                worker.result()


def fill_disk(server: Server, seconds: float) -> None:
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    time.sleep(seconds)
    resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)


def soak(scratch: Path) -> Iterator[Result]:
    load = Load(write_csv(logistic_rows(FILE_ROWS), scratch / "rows.csv"))
    draw = random.Random(1)
    kills = 0

    def kill(server: Server) -> None:
        time.sleep(draw.uniform(0.5, 3))
        if kills % 3 == 2:
            fill_disk(server, 1)
        with suppress(ProcessLookupError):
            os.kill(server.pid, signal.SIGKILL)

    end = time.monotonic() + SECONDS_OF_KILLS
    while time.monotonic() < end:
        with serve(scratch / "store", FLAGS) as server:
            if load.files:
                assert server.learnctl("model", "show", "m")["position"] >= load.files * FILE_ROWS
            load.run(server, 4, lambda: kill(server))
            kills += 1

    memory: list[float] = []

    def watch(server: Server) -> None:
        for second in range(SECONDS_OF_ONE_SERVER):
            fill_disk(server, 1) if second % 30 == 29 else time.sleep(1)
            memory.append(server.memory_mb("VmRSS"))

    with serve(scratch / "store", FLAGS) as server:
        load.run(server, SECONDS_OF_ONE_SERVER, lambda: watch(server))
        load.stream(server)
        server.learnctl("model", "export", "m", scratch / "soaked")
    with serve(flags=FLAGS) as server:
        calm = Load(load.rows)
        while calm.files < load.files:
            calm.stream(server)
        server.learnctl("model", "export", "m", scratch / "calm")
    assert (scratch / "soaked").read_bytes() == (scratch / "calm").read_bytes()

    early, late = statistics.median(memory[60:120]), statistics.median(memory[-60:])
    rows = load.files * FILE_ROWS
    quality = f"{rows:,} rows, {kills} kills, {load.refusals} failed calls; the model is exact"
    yield Result("Memory in the last minute", late, "second minute", early, "MB", 0.9, quality)


BENCHMARKS: dict[str, Benchmark] = {"soak": soak}
