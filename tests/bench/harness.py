"""What every benchmark shares: a server of its own, taking turns with the peer, and the results."""

import json
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BIN = Path(__file__).resolve().parents[2] / "build/release/bin"
FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")


@dataclass
class Result:
    """One line of the table. `ratio` is above 1 when learnd is better."""

    job: str
    ours: float
    peer_name: str
    peer: float
    unit: str
    target: float | None = None  # The ratio to reach.
    quality: str = ""
    higher_is_better: bool = False
    column: str = ""  # If given, only the ratio is shown, in a grid with a row for each job.

    @property
    def ratio(self) -> float:
        return self.ours / self.peer if self.higher_is_better else self.peer / self.ours


Benchmark = Callable[[Path], Iterator[Result]]
"""Takes an empty scratch folder. A module lists its own in BENCHMARKS, by name."""


class Timed(float):
    """Seconds that some work measured itself."""


class Server:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        assert process.stderr is not None
        log = ""
        while (ready := re.search(r"ready grpc=(\S+)", log)) is None:
            if not (line := process.stderr.readline()):
                raise RuntimeError(f"the server did not start: {log}")
            log += line
        self.address = ready[1]
        self.addresses = dict(re.findall(r"(\w+)=(\S+)", log))
        self.pid = process.pid

    def command(self, *arguments: object) -> list[str]:
        return [str(BIN / "learnctl"), "--server", self.address, "--json", *map(str, arguments)]

    def learnctl(self, *arguments: object) -> Any:
        """Runs learnctl with --json and returns what it printed."""
        return run_json(self.command(*arguments))

    def train(self, dataset: str, learner: str, **parameters: object) -> "Timed":
        """Trains the model "m" on a stored data set, timing the call without a process's start."""
        settings = [str(word) for pair in parameters.items() for word in pair]
        load = [str(BIN / "bench_load"), "train", self.address, "m", dataset, learner, *settings]
        return Timed(run_json(load)["seconds"])

    def memory_mb(self, field: str = "VmHWM") -> float:
        """The peak resident memory; or with VmRSS, the present."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def run_json(command: list[str]) -> Any:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(command)}: {done.stderr}")
    return json.loads(done.stdout)


@contextmanager
def running(command: list[str]) -> Iterator[Server]:
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr is not None
        try:
            server = Server(process)
            # Its log must go somewhere, or a full pipe would stop it.
            with subprocess.Popen(["cat"], stdin=process.stderr, stdout=subprocess.DEVNULL):
                try:
                    yield server
                finally:
                    process.terminate()
        finally:
            process.terminate()


@contextmanager
def serve(store: Path | None = None, flags: Sequence[str] = ()) -> Iterator[Server]:
    """A learnd on `store`, or on a new one."""
    with tempfile.TemporaryDirectory() as new:
        ports = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]
        with running(
            [str(BIN / "learnd"), "--data-dir", str(store or new), *ports, *flags]
        ) as server:
            yield server


def seconds(work: Callable[[], object]) -> float:
    os.sync()  # So that nobody pays for what was written before.
    time.sleep(0.3)
    start = time.perf_counter()
    result = work()
    return result if isinstance(result, Timed) else time.perf_counter() - start


def in_turns(*contestants: Callable[[], object], rounds: int = 3) -> list[float]:
    """The least seconds of each contestant, when they take turns.

    The least, because a peer's two threads are sometimes put on one core for a whole run.
    """
    times = [[seconds(contestant) for contestant in contestants] for _ in range(rounds)]
    return [min(own) for own in zip(*times, strict=True)]
