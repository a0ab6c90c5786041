"""The spam filter beside bogofilter, on the corpora in LEARND_TEST_DATA."""

import os
import random
import shutil
import socket
import subprocess
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
from harness import Benchmark, Result, Server, in_turns, seconds, serve
from sklearn.metrics import roc_auc_score


class Mail(NamedTuple):
    path: Path
    spam: bool


def spamassassin(scratch: Path) -> list[Mail]:
    with tarfile.open(Path(os.environ["LEARND_TEST_DATA"]) / "mail/spamassassin.tar.xz") as archive:
        archive.extractall(scratch, filter="data")
    lines = (line.split() for line in (scratch / "index").read_text().splitlines())
    return [Mail(scratch / name, label == "spam") for label, name in lines]


def write_each(folder: Path, messages: list[tuple[bytes, bool]]) -> list[Mail]:
    folder.mkdir()
    for number, (content, _) in enumerate(messages):
        (folder / str(number)).write_bytes(content)
    return [Mail(folder / str(number), spam) for number, (_, spam) in enumerate(messages)]


def sms(scratch: Path) -> list[Mail]:
    lines = (Path(os.environ["LEARND_TEST_DATA"]) / "text/sms_spam.tsv").read_bytes().splitlines()
    cells = [line.split(b"\t", 1) for line in lines[1:]]
    # The empty line tells bogofilter that there are no headers.
    return write_each(scratch / "sms", [(b"\n" + text, label == b"spam") for label, text in cells])


def without_headers(scratch: Path, corpus: list[Mail]) -> list[Mail]:
    bodies = [(b"\n" + path.read_bytes().partition(b"\n\n")[2], spam) for path, spam in corpus]
    return write_each(scratch / "bodies", bodies)


class Filter(Protocol):
    def check(self, path: Path) -> tuple[float, bool]: ...
    def learn(self, path: Path, spam: bool) -> None: ...


class Bogofilter:
    def __init__(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        self.command = ["bogofilter", "-C", "-d", str(folder)]

    def run(self, *options: str, paths: list[Path]) -> subprocess.CompletedProcess[str]:
        names = "".join(f"{path}\n" for path in paths)
        command = [*self.command, "-b", *options]
        return subprocess.run(command, input=names, capture_output=True, text=True, check=False)

    def check(self, path: Path) -> tuple[float, bool]:
        done = self.run("-TT", paths=[path])
        score = float(done.stdout.split()[-1]) if done.returncode < 3 else 0.5  # Before any word.
        return score, score >= 0.99  # Its default cut-off.

    def learn(self, path: Path, spam: bool) -> None:
        self.run("-s" if spam else "-n", paths=[path]).check_returncode()


class Spamd:
    """learnd as a mail server sees it, a connection for each message."""

    def __init__(self, path: Path) -> None:
        self.path = str(path)

    def ask(self, verb: str, path: Path, headers: str = "") -> bytes:
        mail = path.read_bytes()
        head = f"{verb} SPAMC/1.5\r\nContent-length: {len(mail)}\r\n{headers}\r\n"
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(self.path)
            connection.sendall(head.encode() + mail)
            reply = connection.makefile("rb").read()
        assert reply.startswith(b"SPAMD/1.1 0"), reply
        return reply

    def check(self, path: Path) -> tuple[float, bool]:
        reply = self.ask("HEADERS", path)
        return float(reply.split(b"X-Spam-Probability: ")[1].split()[0]), b"Spam: True ;" in reply

    def learn(self, path: Path, spam: bool) -> None:
        self.ask("TELL", path, f"Message-class: {'spam' if spam else 'ham'}\r\nSet: local\r\n")


Feedback = Callable[[int, bool, bool, int], bool | None]
"""From a message's number, label and verdict, and the count so far of the rarer label, to the label
that is taught, if any."""


def always(_number: int, spam: bool, _verdict: bool, _rarer: int) -> bool:
    return spam


def noisy(number: int, spam: bool, _verdict: bool, _rarer: int) -> bool:
    return spam != (random.Random(number).random() < 0.05)


def on_errors(_number: int, spam: bool, verdict: bool, rarer: int) -> bool | None:
    """All until there are 100 of each label, like the folders that a filter starts from."""
    return spam if rarer < 100 or verdict != spam else None


def replay(judge: Filter, corpus: list[Mail], feedback: Feedback) -> tuple[float, str]:
    """(1 - AUC) in percent; spam caught at 0.1% false positives; and the verdicts' false positives
    and misses, in all and once there have been 10 of each label."""
    truth = np.array([mail.spam for mail in corpus])
    rarer = np.minimum(np.cumsum(truth) - truth, np.cumsum(~truth) - ~truth)
    judged = []
    for number, (path, spam) in enumerate(corpus):
        judged.append(judge.check(path))
        if (label := feedback(number, spam, judged[-1][1], rarer[number])) is not None:
            judge.learn(path, label)
    scores, verdicts = (np.array(column) for column in zip(*judged, strict=True))
    caught = np.mean(scores[truth] > np.quantile(scores[~truth], 0.999, method="higher"))
    whole, ready = (
        f"{np.sum(verdicts & ~truth & counted)} + {np.sum(~verdicts & truth & counted)}"
        for counted in (rarer >= 0, rarer >= 10)
    )
    return 100 * (1 - roc_auc_score(truth, scores)), f"{caught:.1%}, {whole} ({ready})"


def spam_quality(scratch: Path) -> Iterator[Result]:
    corpus = spamassassin(scratch)
    shuffled = random.Random(1).sample(corpus, len(corpus))
    for name, mail, feedback in (
        ("SpamAssassin, index order", corpus, always),
        ("shuffled", shuffled, always),
        ("index order, no headers", without_headers(scratch, corpus), always),
        ("index order, 5% wrong labels", corpus, noisy),
        ("index order, feedback on errors only", corpus, on_errors),
        ("shuffled, feedback on errors only", shuffled, on_errors),
        ("SMS", sms(scratch), always),
    ):
        with serve(flags=["--spamd-listen", f"unix:{scratch / 'spamd'}"]):
            ours, our_counts = replay(Spamd(scratch / "spamd"), mail, feedback)
        peer, peer_counts = replay(Bogofilter(scratch / "words"), mail, feedback)
        yield Result(name, ours, "bogofilter", peer, "", 2, f"{our_counts}; {peer_counts}")


def time_both(scratch: Path, corpus: list[Mail], name: str, target: bool) -> Iterator[Result]:
    ham, spam = ([mail.path for mail in corpus if mail.spam == kind] for kind in (False, True))

    def teach(server: Server) -> None:
        server.learnctl("spam", "learn", "--ham", *ham)
        server.learnctl("spam", "learn", "--spam", *spam)

    def teach_new_server() -> float:
        with serve() as server:
            return seconds(lambda: teach(server))

    def teach_new_peer() -> Bogofilter:
        peer = Bogofilter(scratch / "words")
        peer.run("-n", paths=ham).check_returncode()
        peer.run("-s", paths=spam).check_returncode()
        return peer

    def rate(job: str, ours: float, theirs: float, aim: float | None) -> Result:
        rates = len(corpus) / ours, "bogofilter", len(corpus) / theirs
        return Result(f"{job}, {name}", *rates, "messages/s", aim, higher_is_better=True)

    rounds = [(teach_new_server(), seconds(teach_new_peer)) for _ in range(3)]
    learning = [min(own) for own in zip(*rounds, strict=True)]
    yield rate("`learnctl spam learn`, durable", learning[0], learning[1], 2 if target else None)
    peer = teach_new_peer()
    with serve(flags=["--spamd-listen", f"unix:{scratch / 'spamd'}"]) as server:
        teach(server)
        spamd = Spamd(scratch / "spamd")

        ours, theirs, by_spamd = in_turns(
            lambda: server.learnctl("spam", "check", *ham, *spam),
            lambda: peer.run("-T", paths=ham + spam),
            lambda: [spamd.ask("CHECK", path) for path in ham + spam],
        )
    yield rate("`learnctl spam check`", ours, theirs, 4 if target else None)
    yield rate("spamd CHECK, one connection at a time", by_spamd, theirs, None)


def spam_speed(scratch: Path) -> Iterator[Result]:
    yield from time_both(scratch, spamassassin(scratch), "SpamAssassin", target=True)


def spam_speed_short(scratch: Path) -> Iterator[Result]:
    yield from time_both(scratch, sms(scratch), "SMS", target=False)


def spam_memory(scratch: Path) -> Iterator[Result]:
    draw = random.Random(1)
    for job, count, users in (
        ("10,000 users", 50_000, 10_000),
        ("a million random messages", 10**6, 0),
    ):
        with (scratch / "rows.csv").open("w") as rows:
            rows.write("message,label,user\n")
            for number in range(count):
                user = f"u{number % users}" if users else ""
                rows.write(
                    f"{draw.randbytes(60).hex(' ', 3)},{draw.choice(['spam', 'ham'])},{user}\n"
                )
        with serve() as server:
            roles = ["--target", "label", "--role", "user=user", "--type", "message=text"]
            server.learnctl("stream", "m", scratch / "rows.csv", "--learner", "spam", *roles)
            resident = f"{server.memory_mb('VmRSS'):.0f} MB at rest"
            server.learnctl("model", "export", "m", scratch / "model")
            yield Result(
                f"Peak memory with {job}", server.memory_mb(), "Limit", 1000, "MB", 1, resident
            )


BENCHMARKS: dict[str, Benchmark] = {
    "spam": spam_speed,
    "spam-short": spam_speed_short,
    "spam-memory": spam_memory,
    "spam-quality": spam_quality,
}
