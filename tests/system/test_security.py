"""TLS, what the server refuses to expose, and web pages, with curl and grpcurl as the judges."""

import contextlib
import shutil
import socket
import stat

import pytest
from programs import BUILD, Server, certify, curl, run, wait_for


def refusal(server, *options):
    done = server.learnctl(*options, "status", check=False)
    assert done.returncode == 1
    return done.stderr


def test_made_credentials_are_private_and_kept(start_server, tmp_path):
    made = tmp_path / "credentials"
    server = start_server("--credentials", made, "--tls-name", "ml.test,10.1.2.3")
    trust, token = ["--tls-ca", made / "server.crt"], ["--token-file", made / "admin.token"]
    files = {path: path.read_bytes() for path in made.iterdir()}
    assert all(stat.S_IMODE(path.stat().st_mode) & 0o77 == 0 for path in [made, *files])
    server.stop()
    server.start()
    assert files == {path: path.read_bytes() for path in made.iterdir()}

    for name in ("localhost", "ml.test", "10.1.2.3"):
        server.learnctl(*trust, *token, "--server-name", name, "status")
    assert "another name" in refusal(server, *trust, *token, "--server-name", "other.test")
    assert "needs a token" in refusal(server, *trust)
    assert "--tls-ca" in refusal(server, *token)
    assert "--tls-ca" in refusal(server, *token, "--tls")
    assert "cannot read" in refusal(server, "--tls-ca", tmp_path / "absent")

    grpcurl = ["grpcurl", "-cacert", made / "server.crt"]
    header = "authorization: Bearer " + (made / "admin.token").read_text().strip()
    assert "learnd.v1.Learnd" in run(*grpcurl, "-H", header, server.address, "list").stdout
    assert "Unauthenticated" in run(*grpcurl, server.address, "list", check=False).stderr
    with pytest.raises(AssertionError, match='is not for "new.test"'):
        start_server("--credentials", made, "--tls-name", "new.test")


def test_mutual_tls(start_server, tmp_path):
    authority = certify(tmp_path, "authority")
    certificate, key = certify(tmp_path, "server", authority)
    known, unknown = certify(tmp_path, "known", authority), certify(tmp_path, "unknown")
    server = start_server(
        *("--tls-cert", certificate, "--tls-key", key, "--tls-client-ca", authority[0]),
        *("--http-listen", "127.0.0.1:0"),
    )
    trust = ["--tls-ca", authority[0]]
    server.learnctl(*trust, "--client-cert", known[0], "--client-key", known[1], "status")
    refusal(server, *trust)
    refusal(server, *trust, "--client-cert", unknown[0], "--client-key", unknown[1])

    rest = [f"https://{server.addresses['http']}/v2", "--cacert", authority[0]]
    assert curl(*rest, "--cert", known[0], "--key", known[1])[0] == 200
    assert curl(*rest, "--cert", unknown[0], "--key", unknown[1])[0] == curl(*rest)[0] == 0

    # A browser would show its certificate on behalf of any page.
    grpcurl = ["grpcurl", "-cacert", authority[0], "-cert", known[0], "-key", known[1]]
    run(*grpcurl, server.address, "list")
    page = run(*grpcurl, "-H", "origin: https://page.test", server.address, "list", check=False)
    assert "web pages may not" in page.stderr


def test_a_renewed_certificate_needs_no_restart(start_server, tmp_path):
    old, new = certify(tmp_path, "old"), certify(tmp_path, "new")
    server = start_server("--tls-cert", old[0], "--tls-key", old[1], "--http-listen", "127.0.0.1:0")
    refusal(server, "--tls-ca", new[0])
    for source, target in zip(new, old, strict=True):
        shutil.copy(source, target)
    wait_for(
        lambda: server.learnctl("--tls-ca", new[0], "status", check=False).returncode == 0,
        "the new certificate",
    )
    assert curl(f"https://{server.addresses['http']}/v2", "--cacert", new[0])[0] == 200


def test_unusable_tls_files_are_named(start_server, tmp_path):
    one, other = certify(tmp_path, "one"), certify(tmp_path, "other")
    for flags, words in [
        (["--tls-cert", one[0]], "go together"),
        (["--tls-cert", one[0], "--tls-key", other[1]], "other.key as the unencrypted key"),
        (["--tls-cert", tmp_path / "absent", "--tls-key", one[1]], "No such file"),
        (["--tls-client-ca", one[0]], "needs --tls-cert"),
    ]:
        with pytest.raises(AssertionError, match=words):
            start_server(*flags)


def test_beyond_loopback_it_needs_credentials_and_tls(network, start_server, tmp_path):
    def start(*flags):
        command = [*network, BUILD / "bin/learnd", "--data-dir", tmp_path / "store"]
        return start_server(*flags, command=[*command, "--metrics-listen", "127.0.0.1:0"])

    tokens = ["--tokens", tmp_path / "tokens"]
    token = tmp_path / "token"
    token.write_text(
        run(BUILD / "bin/learnd", "token", "add", "t", "--rights=train", *tokens).stdout
    )
    certificate, key = certify(tmp_path, "server")
    for wide in (
        ["--listen", "0.0.0.0:0"],
        ["--listen", "[::]:0"],
        ["--listen", "127.0.0.1:0", "--http-listen", "0.0.0.0:0"],
    ):
        for flags, words in [
            ([], "need credentials"),
            (["--trust-network"], "need credentials"),
            (["--tls-cert", certificate, "--tls-key", key], "need credentials"),
            (tokens, "needs TLS"),
        ]:
            with pytest.raises(AssertionError, match=words):
                start(*wide, *flags)

    server = start("--listen", "0.0.0.0:0", *tokens, "--trust-network")
    status = [*network, BUILD / "bin/learnctl", "--server", server.address, "status"]
    # The client, too, sends no token in clear beyond loopback unless it is told to.
    assert "no TLS" in run(*status, "--token-file", token, check=False).stderr
    run(*status, "--token-file", token, "--no-tls")


@pytest.mark.parametrize("public", [False, True])
def test_beyond_loopback_the_metrics_are_hidden_but_the_probes_answer(network, tmp_path, public):
    command = [*network, BUILD / "bin/learnd", "--data-dir", tmp_path / "store"]
    flags = ["--listen", "127.0.0.1:0", "--metrics-listen", "0.0.0.0:0"]
    server = Server(tmp_path, *flags, *["--public-metrics"] * public, command=command)
    address = server.addresses["metrics"]
    get = [*network, "curl", "-s", "--noproxy", "*"]
    assert run(*get, f"http://{address}/readyz").stdout == "ready\n"
    assert ("learnd_calls_total" in run(*get, f"http://{address}/metrics").stdout) == public
    health = [*network, BUILD / "bin/learnd", "health", "--metrics-listen", address]
    run(*health)
    assert server.stop() == 0
    assert run(*health, check=False).returncode == 1


@pytest.mark.parametrize(("port", "path"), [("metrics", "/metrics"), ("http", "/v2")])
def test_web_pages_are_refused(start_server, port, path):
    address = start_server("--http-listen", "127.0.0.1:0").addresses[port]
    url = f"http://{address}{path}"
    for header in (
        "Host: localhost:1",
        "Host: [::1]",
        "Sec-Fetch-Site: none",
        "Range: bytes=9-,99999-",
    ):
        assert curl(url, "-H", header)[0] == 200
    for header in (
        "Origin: https://page.test",
        "Origin: null",
        "Sec-Fetch-Site: cross-site",
        "Sec-Fetch-Site: same-site",
        "Host: page.test",
        "Host: 127.0.0.1.page.test",
        "Host: localhost.page.test:80",
    ):
        assert curl(url, "-H", header)[0] == 403, header

    # The body of a refused request is not taken for a further request.
    inner = f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
    outer = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nOrigin: https://page.test\r\n"
    with socket.create_connection(("127.0.0.1", int(address.split(":")[1]))) as connection:
        connection.sendall(f"{outer}Content-Length: {len(inner)}\r\n\r\n".encode())
        replies = b""
        while not replies.endswith(b"}\n"):
            replies += connection.recv(4096) or pytest.fail(f"cut short: {replies}")
        with contextlib.suppress(ConnectionError):
            connection.sendall(inner)
            replies += connection.recv(4096)
    assert replies.count(b"HTTP/1.1 ") == 1


def test_logs_and_metrics_have_no_token_and_no_cell(start_server, tmp_path):
    made = tmp_path / "credentials"
    server = start_server("--credentials", made)
    token = (made / "admin.token").read_text().strip()
    trust = ["--tls-ca", made / "server.crt"]
    admin = [*trust, "--token-file", made / "admin.token"]
    rows = "x,kind,y\n" + "1,PRIVATE1,PRIVATE2\n2,PRIVATE3,PRIVATE4\n" * 20
    for command in (["train", "m"], ["stream", "live"]):
        server.learnctl(*admin, *command, "-", "--target", "y", input=rows)
    server.learnctl(*admin, "predict", "live", "-", input=rows)
    failing = ["train", "n", "-", "--target", "y", "--learner", "linear"]
    assert "PRIVATE" in server.learnctl(*admin, *failing, input=rows, check=False).stderr
    (tmp_path / "wrong").write_text("PRIVATE5")
    refusal(server, *trust, "--token-file", tmp_path / "wrong")
    with (made / "tokens").open("a") as tokens:
        tokens.write(token)
    wait_for(lambda: "stay in force" in server.log(), "the bad line to be noticed")
    server.learnctl(*admin, "status")

    metrics = curl(f"http://{server.addresses['metrics']}/metrics")[1]
    assert 'code="UNAUTHENTICATED"' in metrics
    server.stop()
    for text in (metrics, server.log()):
        assert "PRIVATE" not in text and token not in text
