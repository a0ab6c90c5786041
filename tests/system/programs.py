"""Runs the built programs, and others, for the system tests."""

import contextlib
import os
import re
import signal
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("LEARND_BUILD", ROOT / "build/release"))
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "learnd"


def run(*command, check=True, **options):
    """Runs to the end, with output captured as text unless `text=False`."""
    options = {"capture_output": True, "text": True, "timeout": 300} | options
    done = subprocess.run([str(word) for word in command], **options)
    assert not check or done.returncode == 0, f"{command}:\n{done.stdout}\n{done.stderr}"
    return done


def curl(url, *options):
    """The status code, which is 0 if there was no reply, and the body."""
    done = run("curl", "-s", "--noproxy", "*", "-w", "%{http_code}", *options, url, check=False)
    return int(done.stdout[-3:]), done.stdout[:-3]


def certify(folder, name, authority=None):
    """Makes NAME.crt and NAME.key for 127.0.0.1, self-signed unless there is an authority."""
    certificate, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = [
        "openssl",
        "req",
        "-x509",
        "-nodes",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
    ]
    if authority:
        command += ["-CA", authority[0], "-CAkey", authority[1]]
    command += ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    run(*command, "-out", certificate, "-keyout", key)
    return certificate, key


def wait_for(probe, what, seconds=60):
    """The first true value that `probe` gives."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


def innermost(pid):
    """The process that `pid` wraps, or itself. buildah does not pass signals on."""
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = []
    for listed in lists:
        with contextlib.suppress(OSError):  # The thread may have ended.
            children += listed.read_text().split()
    return innermost(int(children[0])) if children else pid


def image_settings():
    """The variables that the Dockerfile sets."""
    return dict(
        re.findall(r"(LEARND_\w+)=(\S+)", (ROOT / "Dockerfile").read_text().split("ENV")[1])
    )


class Server:
    """learnd on a store in `folder` and free loopback ports, ready when constructed.

    `addresses` has each NAME=VALUE of its ready line, such as "grpc" and "metrics". `command`
    replaces the built program and the flags that place it.
    """

    def __init__(self, folder, *flags, command=None):
        folder.mkdir(parents=True, exist_ok=True)
        self.data_dir = folder / "store"
        self._log = folder / "learnd.log"
        ports = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]
        command = command or [BUILD / "bin/learnd", "--data-dir", self.data_dir, *ports]
        self._command = [str(word) for word in [*command, *flags]]
        self.start()

    def start(self):
        """Starts it again after `stop`, on the same store. The addresses change."""
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", *self._command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

        def ready():
            assert self.process.poll() is None, self.log()
            return re.search(r"ready (grpc=.*)\n", self.log())

        self.addresses = dict(re.findall(r"(\w+)=(\S+)", wait_for(ready, "learnd")[1]))
        self.address = self.addresses["grpc"]

    def stop(self, how=signal.SIGTERM):
        """Gives the exit code."""
        if self.process.poll() is None:
            os.kill(innermost(self.process.pid), how)
        return self.process.wait(60)

    def log(self):
        return self._log.read_text()

    def learnctl(self, *arguments, **options):
        """As `run`."""
        return run(BUILD / "bin/learnctl", "--server", self.address, *arguments, **options)
