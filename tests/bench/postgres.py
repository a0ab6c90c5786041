"""A PostgreSQL of one's own, for the system tests and the benchmarks."""

import os
import secrets
import signal
import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def postgres() -> Iterator[tuple[str, int]]:
    """Gives the URL of an empty database, and the server's process id."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    password = secrets.token_hex()
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(
            [str(Path(__file__).parents[1] / "support/postgres.sh"), folder, str(port)],
            env=os.environ | {"PGPASSWORD": password},
            stderr=subprocess.PIPE,
            text=True,
        ) as server,
    ):
        try:
            assert server.stderr is not None
            next(line for line in server.stderr if "ready to accept" in line)
            yield f"postgresql://learnd:{password}@127.0.0.1:{port}/learnd", server.pid
        finally:
            server.send_signal(signal.SIGQUIT)
