"""The spamd protocol, judged by Debian's spamc, and by a raw socket where spamc is too polite."""

import json
import re
import signal
import socket
import stat
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from mail import mbox, message
from programs import BUILD, run

SPAM, HAM = message(True, 100), message(False, 100)
VERDICT = re.compile(rb"^X-Spam-[^\n]*\n", re.MULTILINE)


@pytest.fixture
def taught(start_server):
    server = start_server("--spamd-listen", "127.0.0.1:0", "--spamd-idle-seconds", "2")
    for label in ("ham", "spam"):
        server.learnctl("spam", "learn", f"--{label}", input=mbox(label == "spam"), text=False)
    return server


def spamc(server, mail, *options, check=True):
    host, place = server.addresses["spamd"].split(":")
    where = ["-U", place] if host == "unix" else ["-d", host, "-p", place]
    command = ["spamc", "-F", "/dev/null", "-x", "-s", "100000000", *where, *options]
    return run(*command, input=mail, text=False, check=check)


def connect(server):
    host, port = server.addresses["spamd"].split(":")
    return socket.create_connection((host, int(port)), timeout=60)


def exchange(server, request, hang_up=True):
    with connect(server) as connection:
        connection.sendall(request)
        if hang_up:
            connection.shutdown(socket.SHUT_WR)
        return connection.makefile("rb").read()


def request(body, *headers, verb="CHECK"):
    lines = [f"{verb} SPAMC/1.5", f"Content-length: {len(body)}", *headers, "", ""]
    return "\r\n".join(lines).encode("latin-1") + body


def test_spamc_checks_reports_and_pings(taught):
    spam, ham = (spamc(taught, mail, "-c", check=False) for mail in (SPAM, HAM))
    assert (spam.returncode, ham.returncode) == (1, 0)
    assert float(spam.stdout.split(b"/")[0]) >= 5 > float(ham.stdout.split(b"/")[0])
    assert spamc(taught, SPAM, "-y").stdout.strip() == b"LEARND_SPAM"
    assert re.search(
        rb"\n \+0\.\d\d (subject: )?(prize|pills|casino|loan|winner|offer)\n",
        spamc(taught, SPAM, "-R").stdout,
    )
    assert b"learnd: spam" in spamc(taught, SPAM, "-r").stdout
    assert spamc(taught, HAM, "-r").stdout == b""
    assert spamc(taught, b"", "-K").stdout.startswith(b"SPAMD/1.5 0")


def test_mail_passes_a_new_server_and_spamc_alone_can_train_it(start_server):
    server = start_server("--spamd-listen", "127.0.0.1:0", "--spamd-model", "inbound")
    assert (
        b"X-Spam-Status: No, score=0.0 required=5.0 tests=LEARND_NOT_READY"
        in spamc(server, SPAM).stdout
    )
    with ThreadPoolExecutor(8) as pool:
        lessons = [
            (message(spam, n), "spam" if spam else "ham") for n in range(20) for spam in (0, 1)
        ]
        list(pool.map(lambda lesson: spamc(server, lesson[0], "-L", lesson[1]), lessons))
    server.stop(signal.SIGKILL)
    server.start()
    described = json.loads(server.learnctl("describe", "inbound", "--json").stdout)
    assert (described["ham"], described["spam"]) == (20, 20)
    assert b"X-Spam-Flag: YES" in spamc(server, SPAM).stdout


def test_spamc_learns_once_relabels_and_forgets(taught):
    scanned = spamc(taught, HAM).stdout.replace(b"\n", b"\r\n")
    steps = [(HAM, "spam"), (scanned, "spam"), (HAM, "ham"), (scanned, "forget"), (HAM, "forget")]
    said = [spamc(taught, mail, "-u", "../ann", "-L", kind).stdout for mail, kind in steps]
    assert [b"successfully" in line for line in said] == [True, False, True, True, False]
    spamc(taught, HAM, "-u", "ann", "-L", "spam")
    assert spamc(taught, HAM, "-u", "ann", "-y").stdout.strip() == b"LEARND_SPAM"
    assert spamc(taught, HAM, "-u", "ben", "-y").stdout.strip() == b"LEARND_HAM"


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("options", [[], ["--headers"]])
def test_rewriting_keeps_the_bytes_and_drops_forged_verdicts(taught, line_end, options):
    subject = b"X-Note: =?utf-8?q?a=0D=0AX-Spam-Flag:_NO?= \xff\n"
    clean = (subject + SPAM + b"\xfe\x01 X-Spam-Flag: in the body\nno line end").replace(
        b"\n", line_end
    )
    forged = b"X-Spam-Status: No,\n\tscore=-99\nx-SPAM-flag : NO\n".replace(b"\n", line_end)
    rewritten = spamc(taught, forged + clean, *options).stdout
    added = VERDICT.findall(rewritten)
    assert b"".join(added) + clean == rewritten
    assert added[0] == b"X-Spam-Flag: YES" + line_end
    assert len(added) == 4


def test_a_compressed_message_gets_the_same_reply(taught):
    """Debian builds spamc without zlib, so this sends what `spamc -z` would."""
    for mail in (SPAM, HAM * 300):
        packed = request(zlib.compress(mail), "Compress: zlib", verb="PROCESS")
        assert exchange(taught, packed) == exchange(taught, request(mail, verb="PROCESS"))


def test_a_message_cannot_continue_the_added_headers(taught):
    rewritten = spamc(taught, b" score=-99\n" + SPAM).stdout
    assert rewritten.startswith(b" score=-99\nX-Spam-")
    assert VERDICT.sub(b"", rewritten) == b" score=-99\n" + SPAM


def test_any_bytes_get_a_verdict(taught):
    nested = b"".join(
        b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n" % (n, n) for n in range(10_000)
    )
    for mail in (
        b"",
        b"\0\xff" * 1000,
        nested,
        b"To: " + b"a:" * 500_000,
        SPAM + b"x" * 50_000_000,
    ):
        assert b"\r\nSpam: " in exchange(taught, request(mail), hang_up=False)
    assert b"DidSet" in exchange(
        taught, request(SPAM, "User: \xfc", "Message-class: spam", "Set: local", verb="TELL")
    )
    assert b"Spam: True" in exchange(taught, b"CHECK SPAMC/1.2\r\nX-Unknown: 1\r\n\r\n" + SPAM)


def test_bad_requests_get_one_line_that_names_the_cause(taught):
    bomb = zlib.compress(bytes(300_000_000), 1)
    tell = {"verb": "TELL"}
    for sent, expected in [
        (b"POST / HTTP/1.1\r\n\r\n", b"76 the first line is not a request"),
        (b"CHECK SPAMC/1.5\r\nContent-length: -1\r\n\r\n", b"76 Content-length is not a size"),
        (b"CHECK SPAMC/1.5\r\nUser: " + b"a" * 100_000, b"76 the request's headers are too long"),
        (
            request(SPAM, "Message-class: spam", "Set: local", **tell)[:-1],
            b"76 the request ended early",
        ),
        (request(SPAM, "Set: local", **tell), b"76 a TELL has"),
        (request(b"", "Message-class: ham", "Set: local", **tell), b"65 the feedback was refused"),
        (request(bytes(70_000_000)), b"65 the message is over 60 MiB"),
        (request(bomb, "Compress: zlib"), b"65 the message is over 60 MiB"),
        (request(zlib.compress(SPAM)[:-9], "Compress: zlib"), b"65 the message is not whole"),
    ]:
        reply = exchange(taught, sent)
        assert reply.startswith(b"SPAMD/1.0 " + expected)
        assert reply.count(b"\n") == 1


def test_clients_that_stall_delay_nobody_and_are_told(taught):
    stalled = [connect(taught) for _ in range(200)]
    for connection in stalled:
        connection.sendall(request(SPAM)[:-5])
    assert b"Spam: True" in exchange(taught, request(SPAM))
    for connection in stalled:
        with connection:
            assert connection.recv(100).startswith(b"SPAMD/1.0 75 the request did not arrive")
    with connect(taught) as late:
        late.sendall(b"CHECK")
        assert taught.stop() == 0


def test_a_unix_socket_is_for_owner_and_group_and_is_taken_over_after_a_kill(
    start_server, tmp_path_factory
):
    path = tmp_path_factory.mktemp("s") / "spamd"
    server = start_server("--spamd-listen", f"unix:{path}")
    assert stat.S_IMODE(path.stat().st_mode) == 0o660
    with pytest.raises(AssertionError, match="cannot listen"):
        start_server("--spamd-listen", f"unix:{path}")
    server.stop(signal.SIGKILL)
    server.start()
    assert b"X-Spam-Status: No" in spamc(server, HAM).stdout


def test_it_is_off_unless_asked_for_and_beyond_loopback_needs_a_list(
    start_server, network, tmp_path
):
    assert "spamd" not in start_server().addresses
    command = [
        *network,
        BUILD / "bin/learnd",
        "--data-dir",
        tmp_path / "store",
        "--spamd-listen",
        "0.0.0.0:783",
    ]
    assert "--spamd-allow" in run(*command, check=False).stderr
    assert "10.0.0.0/33" in run(*command, "--spamd-allow", "10.0.0.0/33", check=False).stderr
    run(*network, "ip", "address", "add", "10.9.8.7/32", "dev", "lo")
    run(*network, "ip", "address", "add", "10.9.9.7/32", "dev", "lo")
    start_server("--spamd-allow", "::1,10.9.8.0/24", command=command)
    ping = [*network, "spamc", "-F", "/dev/null", "-x", "-K", "-d"]
    assert run(*ping, "10.9.8.7").stdout == "SPAMD/1.5 0\n"
    assert run(*ping, "10.9.9.7").stdout == "SPAMD/1.0 77\n"
