"""Open Inference beside native Predict, and the cost of a token."""

import http.client
import json
import re
import statistics
import subprocess
from collections.abc import Iterator
from pathlib import Path

from harness import BIN, Benchmark, Result, Server, in_turns, run_json, serve
from serving import CALLS_AT_ONCE, LOAD
from synthetic import FEATURES, logistic_rows, write_csv

ROUNDS = 17
SECONDS = 0.25


def rates_in_turns(*calls: tuple[str, ...]) -> list[float]:
    """The median calls a second of each (address, model, form), which may end with a token."""
    settings = [str(SECONDS), str(CALLS_AT_ONCE)]
    rounds = [
        [run_json([LOAD, "predict", *call[:3], *settings, *call[3:]]) for call in calls]
        for _ in range(ROUNDS)
    ]
    return [
        statistics.median(run["calls_per_second"] for run in runs)
        for runs in zip(*rounds, strict=True)
    ]


def train(server: Server, scratch: Path, *options: object) -> None:
    frame = logistic_rows(5000)
    rows = zip(frame[FEATURES].to_numpy().tolist(), frame["y"].tolist(), strict=True)
    vectors = scratch / "rows.jsonl"
    vectors.write_text("".join(json.dumps({"x": x, "y": y}) + "\n" for x, y in rows))
    for model, data in (("vector", vectors), ("named", write_csv(frame, scratch / "rows.csv"))):
        server.learnctl("train", model, data, "--target", "y", "--learner", "logistic", *options)


def open_inference(scratch: Path) -> Iterator[Result]:
    with serve() as server:
        train(server, scratch)
        vector, vector_tensor, columns, tensor, tensors = rates_in_turns(
            (server.address, "vector", "vector"),
            (server.address, "vector", "tensor"),
            (server.address, "named", "columns"),
            (server.address, "named", "tensor"),
            (server.address, "named", "tensors"),
        )
    for words, ours, native in (
        ("one tensor, a vector of 30", vector_tensor, vector),
        ("one tensor, 30 columns", tensor, columns),
        ("30 tensors, 30 columns", tensors, columns),
    ):
        yield Result(
            f"ModelInfer, {words}", ours, "Predict", native, "calls/s", 0.9, higher_is_better=True
        )


def rest(scratch: Path) -> Iterator[Result]:
    frame = logistic_rows(100_000)
    values = frame[FEATURES].to_numpy()

    def body(rows: int, **content: object) -> bytes:
        tensor = {"name": "input", "datatype": "FP64", "shape": [rows, len(FEATURES)], **content}
        parameters = {"binary_data_output": "data" not in content}
        return json.dumps({"inputs": [tensor], "parameters": parameters}).encode()

    with serve(flags=["--http-listen", "127.0.0.1:0"]) as server:
        train(server, scratch)
        address, path = server.addresses["http"], "/v2/models/named/infer"
        script = scratch / "post.lua"
        one_row = body(1, data=values[0].tolist()).decode()
        script.write_text(f'wrk.method = "POST"\nwrk.body = [=[{one_row}]=]\n')
        wrk = ["wrk", "-t1", f"-c{CALLS_AT_ONCE}", "-d3", "-s", script, f"http://{address}{path}"]
        report = subprocess.check_output(wrk, text=True)
        if "Non-2xx" in report:
            raise RuntimeError(report)
        rate = float(re.findall(r"Requests/sec: *(\S+)", report)[0])
        (native,) = rates_in_turns((server.address, "named", "tensor"))
        yield Result("REST, one row", rate, "gRPC", native, "calls/s", higher_is_better=True)

        def post(content: bytes, json_length: int) -> None:
            connection = http.client.HTTPConnection(address)
            headers = {"Inference-Header-Content-Length": json_length}
            connection.request("POST", path, content, headers)
            response = connection.getresponse()
            reply = response.read()
            if response.status != 200:
                raise RuntimeError(reply)

        text = body(len(values), data=values.ravel().tolist())
        head = body(len(values), parameters={"binary_data_size": values.nbytes})
        binary = head + values.tobytes()
        command = server.command("predict", "named", write_csv(frame, scratch / "many.csv"))
        as_text, as_binary, learnctl = in_turns(
            lambda: post(text, len(text)),
            lambda: post(binary, len(head)),
            lambda: subprocess.run(command, stdout=subprocess.DEVNULL, check=True),
        )
    yield Result("REST, 100,000 rows as JSON", as_text, "learnctl", learnctl, "s")
    yield Result("REST, 100,000 rows as binary", as_binary, "learnctl", learnctl, "s")


def tokens(scratch: Path) -> Iterator[Result]:
    flags = ["--tokens", str(scratch / "tokens")]
    add = [str(BIN / "learnd"), "token", "add", "bench", "--rights", "admin", *flags]
    token = subprocess.check_output(add, text=True).strip()
    (scratch / "token").write_text(token)
    with serve() as plain, serve(flags=flags) as guarded:
        train(plain, scratch)
        train(guarded, scratch, "--token-file", scratch / "token")
        ours, ignored, none = rates_in_turns(
            (guarded.address, "vector", "vector", token),
            (plain.address, "vector", "vector", token),
            (plain.address, "vector", "vector"),
        )
    for words, rate in (("Sent but not checked", ignored), ("No token", none)):
        yield Result("Predict with a token", ours, words, rate, "calls/s", higher_is_better=True)


BENCHMARKS: dict[str, Benchmark] = {
    "open-inference": open_inference,
    "rest": rest,
    "tokens": tokens,
}
