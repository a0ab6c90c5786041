"""Fixtures for the tests that need root, a mail server or a conda-forge program."""

import os
import random
import signal
import subprocess

import pytest
from programs import Server
from tools import Tools

OWN_SETTINGS = ("LEARND_BUILD", "LEARND_TEST_DATA", "LEARND_WRITE_SAMPLES")
# The user's own settings must not reach the programs under test.
for name in list(os.environ):
    if name.startswith("LEARND_") and name not in OWN_SETTINGS:
        del os.environ[name]


@pytest.fixture
def start_server(tmp_path):
    """A function from flags to a ready `Server`, which is killed after the test."""
    servers = []

    def start(*flags, **options):
        servers.append(Server(tmp_path / f"server{len(servers)}", *flags, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.stop(signal.SIGKILL)


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def tools(server, tmp_path):
    return Tools(server, tmp_path)


@pytest.fixture
def points(tmp_path):
    """A CSV file of 400 rows whose `side` is "up" where a + b > 0 and "down" elsewhere."""
    draw = random.Random(1)
    pairs = [(draw.uniform(-1, 1), draw.uniform(-1, 1)) for _ in range(400)]
    path = tmp_path / "points.csv"
    path.write_text(
        "a,b,side\n" + "".join(f"{a},{b},{'up' if a + b > 0 else 'down'}\n" for a, b in pairs)
    )
    return path


@pytest.fixture
def network():
    """The start of a command that runs in a network of the test's own, which has only loopback.

    There a server can listen on every address, or on a fixed port, and meet nobody else.
    """
    script = "ip link set lo up && echo up && exec cat"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["unshare", "--net", "sh", "-c", script], **pipes) as holder:
        assert holder.stdout.readline() == b"up\n"
        yield ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
