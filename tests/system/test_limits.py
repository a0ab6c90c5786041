"""Past each limit of docs/limits.md comes a clear refusal, and the server goes on.

Both programs run under caps on memory and processor time that reading too much would break.
"""

import asyncio
import gzip
import json
import socket
import sqlite3
import zlib

import grpc
import pytest
from programs import BUILD, curl, run, wait_for

CAPS = ["prlimit", f"--data={2 << 30}", f"--stack={1 << 20}", "--cpu=60"]
MIB = 1 << 20


@pytest.fixture
def server(start_server, tmp_path, points):
    ports = [f"--{port}listen=127.0.0.1:0" for port in ("", "metrics-", "http-", "spamd-")]
    flags = ["--data-dir", tmp_path / "store", "--memory", "1GB", *ports]
    server = start_server(command=[*CAPS, BUILD / "bin/learnd", *flags])
    server.learnctl("train", "m", points, "--target", "side", "--learner", "logistic")
    yield server
    assert server.learnctl("predict", "m", points).stdout.count("\n") == 401


def refusal(server, *words):
    done = run(*CAPS, BUILD / "bin/learnctl", "--server", server.address, *words, check=False)
    assert done.returncode == 1, done.stderr
    return done.stderr


def bomb(path, start, filler, gibibytes=4):
    """A gzip file of `start` and then `filler` over and over."""
    member = gzip.compress(filler * (16 * MIB // len(filler)))
    path.write_bytes(gzip.compress(start) + member * (64 * gibibytes))
    return path


@pytest.mark.parametrize(
    ("name", "start", "filler", "message"),
    [
        ("cell.csv.gz", b"a,y\n1,", b"x", "32 MiB"),
        ("quote.csv.gz", b'a,y\n1,2\n1,"', b"x\n", "32 MiB"),
        ("header.csv.gz", b"", b"a,", "32 MiB"),
        ("nested.jsonl.gz", b'{"y": ', b"[", "32 MiB"),
        ("row.svm.gz", b"1 ", b"1:1 ", "32 MiB"),
        ("huge-idx3-ubyte.gz", b"\0\0\x08\x03" + b"\x7f\xff\xff\xff" * 3, b"\0", "values"),
    ],
)
def test_endless_rows(server, tmp_path, name, start, filler, message):
    assert message in refusal(server, "dataset", "put", "d", bomb(tmp_path / name, start, filler))


def test_wide_and_deep_tables(server, tmp_path):
    def put(name, text):
        (tmp_path / name).write_text(text)
        return refusal(server, "dataset", "put", "d", tmp_path / name)

    header = ",".join(f"c{number}" for number in range(100_001))
    assert "100000 columns" in put("wide.csv", f"{header}\n{'1,' * 100_000}1\n")
    assert "1048576" in put("vector.jsonl", json.dumps({"v": [1] * (MIB + 1)}) + "\n")
    assert "line 1" in put("deep.jsonl", '{"v": ' + "[" * MIB + "]" * MIB + "}\n")


def test_labels_recipes_and_names(server, tmp_path, points):
    labels = tmp_path / "labels.csv"
    labels.write_text("x,y\n" + "".join(f"{row},l{row % 50_000}\n" for row in range(200_000)))
    for learner in ("logistic", "boosted_trees", "auto"):
        words = ["train", "n", labels, "--target", "y", "--learner", learner]
        assert "1000" in refusal(server, *words)
    words = ["cv", labels, "--target", "x", "--type", "y=category", "--learner", "linear"]
    assert "5000" in refusal(server, *words, "--leave-one-out")

    train = ["train", "n", points, "--target", "side"]
    (tmp_path / "recipe").write_text("bagging(" * 100_000 + "tree" + ")" * 100_000)
    assert "8" in refusal(server, *train, "--recipe", tmp_path / "recipe")
    assert " MB" in refusal(server, *train, "--learner", "mlp(layers=30000,30000)")
    assert "128" in refusal(server, "train", "n" * 129, *train[2:])
    assert "256" in refusal(server, "stream", *train[1:], "--producer", "p" * 257)
    assert "20" in refusal(server, "model", "chain", "n", *(f"c{i}=m" for i in range(20)), "m")


def test_an_import_beyond_an_eighth_of_the_memory(server, tmp_path):
    with (tmp_path / "big.model").open("wb") as file:
        file.truncate(8 << 30)
    assert " MB" in refusal(server, "model", "import", "n", tmp_path / "big.model")


def test_the_hundred_and_first_job(server, points):
    server.learnctl("dataset", "put", "d", points, "--target", "side")
    endless = "logistic(solver=gd, learning_rate=1e-9, max_iterations=1e9)"
    train = ["train", "n", "dataset:d", "--learner", endless, "--detach"]
    jobs = [json.loads(server.learnctl("--json", *train).stdout)["job"] for _ in range(100)]
    assert "100 jobs" in refusal(server, *train)
    for job in reversed(jobs):
        server.learnctl("job", "cancel", job)
    server.learnctl("train", "n", "dataset:d", "--learner", "logistic")


def test_what_unpacks_to_gigabytes(server, tmp_path):
    packed = bomb(tmp_path / "mail.gz", b"Subject: x\n\n", b"x")
    assert "60 MiB" in refusal(server, "spam", "check", packed)

    packer = zlib.compressobj(1)
    zeros = b"".join(packer.compress(bytes(MIB)) for _ in range(300)) + packer.flush()
    head = f"CHECK SPAMC/1.5\r\nCompress: zlib\r\nContent-length: {len(zeros)}\r\n\r\n"
    host, port = server.addresses["spamd"].split(":")
    with socket.create_connection((host, port)) as connection:
        connection.sendall(head.encode() + zeros)
        assert b"60 MiB" in connection.recv(1000)

    (tmp_path / "body.gz").write_bytes(gzip.compress(b" " * 300 * MIB, 1))
    url = f"http://{server.addresses['http']}/v2/models/m/infer"
    post = ["-H", "Content-Encoding: gzip", "--data-binary", f"@{tmp_path}/body.gz"]
    assert curl(url, *post)[0] == 413


def test_a_grpc_message_over_64_mib(server):
    with grpc.insecure_channel(server.address) as channel:
        predict = channel.unary_unary("/learnd.v1.Learnd/Predict")
        for compression in (grpc.Compression.NoCompression, grpc.Compression.Gzip):
            with pytest.raises(grpc.RpcError) as refused:
                predict(bytes(65 * MIB), compression=compression)
            assert refused.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        with pytest.raises(grpc.RpcError, match="no model"):
            predict(b"\x0a\x64" + b"x" * 100, compression=grpc.Compression.Gzip)


def test_calls_beyond_those_that_may_wait_are_shed(server, tmp_path):
    """Each call here waits for a write, and the store is held by this test."""
    name = b"\x0a\x06absent"
    with grpc.insecure_channel(server.address) as channel:
        delete = channel.unary_unary("/learnd.v1.Learnd/DeleteDataset")
        store = sqlite3.connect(tmp_path / "store/learnd.db", isolation_level=None)
        store.execute("BEGIN IMMEDIATE")
        calls = [delete.future(name) for _ in range(2200)]
        wait_for(lambda: sum(call.done() for call in calls) >= 100, "the refusals")
        store.close()
        codes = [call.exception().code().name for call in calls]
    assert set(codes) == {"RESOURCE_EXHAUSTED", "NOT_FOUND"}
    assert codes.count("NOT_FOUND") >= 2000


def test_streams_beyond_ten_thousand_are_shed(server, points):
    async def crowd():
        async with grpc.aio.insecure_channel(server.address) as channel:
            start = channel.stream_stream("/learnd.v1.Learnd/StreamPredict")
            streams = [start() for _ in range(10_050)]
            ends = [asyncio.ensure_future(stream.code()) for stream in streams]
            while sum(end.done() for end in ends) < 50:
                await asyncio.sleep(0.05)
            assert [end.result().name for end in ends if end.done()] == ["RESOURCE_EXHAUSTED"] * 50
            assert "overloaded" in refusal(server, "stream", "s", points, "--target", "side")

    asyncio.run(asyncio.wait_for(crowd(), 120))
    stream = ["stream", "s", points, "--target", "side"]
    wait_for(lambda: server.learnctl(*stream, check=False).returncode == 0, "room for a stream")


def test_identifiers_and_a_little_text_do_not_make_a_job_too_large(server, tmp_path):
    def train(rows, cell):
        path = tmp_path / "people.csv"
        lines = (f"{cell(row)},{row % 97},{row % 97 > 40}\n" for row in range(rows))
        path.write_text("who,x,y\n" + "".join(lines))
        server.learnctl("train", "n", path, "--target", "y")

    train(300_000, lambda row: f"c{row}")
    train(900, lambda row: f"Mr Given{row % 200} Family{row}")
