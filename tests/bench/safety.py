"""What monitoring costs, how long undo and late labels take, and whether retention holds."""

import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import BIN, Benchmark, Result, Server, run_json, seconds, serve
from synthetic import logistic_rows, write_csv, write_floats

LOAD = str(BIN / "bench_load")


def monitoring(scratch: Path) -> Iterator[Result]:
    """The two servers take many short turns, each first in half of them."""
    frame = logistic_rows(200_000)
    floats, csv = write_floats(frame, scratch / "rows.f32"), write_csv(frame, scratch / "rows.csv")

    def stream(batch: int) -> Callable[[Server], float]:
        def rate(server: Server) -> float:
            name = f"m{time.monotonic_ns()}"
            return float(
                run_json([LOAD, "stream", server.address, name, str(floats), str(batch), "0.2"])[
                    "rows_per_second"
                ]
            )

        return rate

    def predict(server: Server) -> float:
        return float(
            run_json([LOAD, "predict", server.address, "m", "columns", "0.2", "8"])[
                "calls_per_second"
            ]
        )

    def predict_file(server: Server) -> float:
        command = [str(BIN / "learnctl"), "--server", server.address, "predict", "m", "dataset:d"]
        start = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
        return len(frame) / (time.perf_counter() - start)

    with serve() as on, serve(flags=["--monitoring", "false"]) as off:
        for server in (on, off):
            server.learnctl("dataset", "put", "d", csv, "--target", "y")
            server.learnctl("train", "m", "dataset:d", "--learner", "logistic")
        for job, unit, rate in (
            ("Predict, one row of 30 columns", "calls/s", predict),
            ("`learnctl predict` of a data set", "rows/s", predict_file),
            ("StreamUpdate, batches of 4,096", "rows/s", stream(4096)),
            ("StreamUpdate, batches of 256", "rows/s", stream(256)),
        ):
            rates: dict[Server, list[float]] = {on: [], off: []}
            for server in [on, off, off, on] * 12:
                rates[server].append(rate(server))
            ours, without = (statistics.median(own) for own in rates.values())
            yield Result(job, ours, "no monitoring", without, unit, 0.95, higher_is_better=True)


def undo(scratch: Path) -> Iterator[Result]:
    frame = logistic_rows(1_000_000)
    csv, few = write_csv(frame, scratch / "rows.csv"), frame[:100_000]
    with serve() as server:
        server.learnctl(
            "stream",
            "m",
            write_csv(few, scratch / "few.csv"),
            "--target",
            "y",
            "--producer",
            "first",
        )
        taught = seconds(lambda: server.learnctl("stream", "m", csv, "--producer", "second"))
        undone = seconds(
            lambda: server.learnctl("model", "rollback", "m", "--without-producer", "first")
        )
        yield Result("Rollback that replays 1M rows", undone, "streaming them", taught, "s")

        command = [
            str(BIN / "learnctl"),
            "--server",
            server.address,
            "predict",
            "m",
            str(scratch / "few.csv"),
        ]
        plain = seconds(lambda: subprocess.check_output(command))
        lines: list[str] = []
        kept = seconds(
            lambda: lines.extend(subprocess.check_output([*command, "--keep"], text=True).split())
        )
        yield Result("`learnctl predict --keep`, 100,000 rows", kept, "without", plain, "s")
        labels = (
            f"{line.split(',')[-1]},{y}\n" for line, y in zip(lines, ["y", *few["y"]], strict=True)
        )
        (scratch / "labels.csv").write_text("".join(labels))
        late = seconds(lambda: server.learnctl("stream", "m", scratch / "labels.csv", "--late"))
        yield Result("Their late labels", late, "streaming whole rows", taught / 10, "s")


def retention(scratch: Path) -> Iterator[Result]:
    floats = write_floats(logistic_rows(1_000_000), scratch / "rows.f32")
    store = scratch / "store"
    peak = 0
    with serve(store, ["--log-retention-size", "1GB", "--memory", "500MB"]) as server:
        command = [LOAD, "stream", server.address, "m", str(floats), "4096", "600"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as load:
            position = 0
            while position < 100_000_000 and load.poll() is None:
                time.sleep(0.5)
                peak = max(peak, sum(path.stat().st_size for path in store.iterdir()))
                position = server.learnctl("model", "history", "m")["position"]
            load.terminate()
        rows = f"{position / 1e6:.0f}M rows"
        yield Result(f"Largest store over {rows}", peak / 1e6, "retention", 1000, "MB")
        yield Result(f"Peak memory over {rows}", server.memory_mb(), "--memory", 500, "MB", 1)


BENCHMARKS: dict[str, Benchmark] = {"monitoring": monitoring, "undo": undo, "retention": retention}
