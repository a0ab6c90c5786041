"""Builds the Dockerfile, and runs the image as docs/deployment.md says."""

import json
import platform
import signal

import pytest
from containers import base_image, buildah, container, inside, micromamba_image
from programs import BUILD, ROOT, run, wait_for

IMAGE = "localhost/learnd-test"
VOLUME = "/var/lib/learnd"


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    # The paths that the compiler sees are relative, so this machine's objects serve there too.
    settings = tmp_path_factory.mktemp("ccache")
    (settings / "ccache.conf").write_text("max_size = " + run("ccache", "-k", "max_size").stdout)
    objects = run("ccache", "-k", "cache_dir").stdout.strip()
    build = ["bud", "--isolation", "chroot", "--pull-never", "--format", "docker", "--layers"]
    build += [
        "--build-arg",
        f"BASE={base_image()}",
        "--build-arg",
        f"MICROMAMBA={micromamba_image()}",
    ]
    build += ["-v", f"{objects}:/root/.cache/ccache", "-v", f"{settings}:/root/.config/ccache"]
    # The first stage gets a name so that pruning keeps its layers.
    buildah(*build, "--target", "build", "-t", IMAGE + "-build", ROOT, timeout=2400)
    buildah(*build, "-t", IMAGE, ROOT, timeout=900)
    buildah("rmi", "--prune")
    return json.loads(buildah("inspect", "--type", "image", IMAGE).stdout)["Docker"]["config"]


@pytest.fixture
def in_container(image, tmp_path):
    """The start of a command that runs in the image, and can write only to its volume."""
    volume, empty = tmp_path / "volume", tmp_path / "empty"
    empty.mkdir()
    with container(IMAGE) as name:
        # An engine fills a new volume from the image in the same way.
        run("cp", "-a", buildah("mount", name).stdout.strip() + VOLUME, volume)
        mounts = ["-v", f"{volume}:{VOLUME}"]
        for folder in ("/tmp", "/var/tmp", "/run/lock"):
            mounts += ["-v", f"{empty}:{folder}:ro"]
        yield inside(name, *mounts)


def test_the_image_is_slim_and_unprivileged(image, in_container):
    assert list(image["Volumes"]) == [VOLUME]
    assert run(*in_container, "id", "-u").stdout == "10001\n"
    writable = ["find", "/", "-xdev", "-writable", "(", "-type", "d", "-o", "-type", "f", ")"]
    found = set(run(*in_container, *writable, check=False).stdout.split())
    assert {path for path in found if not path.startswith("/dev")} == {VOLUME}
    assert not run(*in_container, "sh", "-c", "command -v g++ cmake", check=False).stdout
    kernels = run(*in_container, "find", "/usr/local", "-name", "liblearnd_kernels.so").stdout
    assert len(kernels.split()) == (3 if platform.machine() == "x86_64" else 1)


def test_it_makes_credentials_and_keeps_what_it_learned(
    image, in_container, network, start_server, server, points, tmp_path
):
    health = [*network, *in_container, *image["Healthcheck"]["Test"][1:]]
    assert run(*health, check=False).returncode == 1
    contained = start_server(command=[*network, *in_container, *image["Entrypoint"]])
    run(*health)

    for name in ("server.crt", "admin.token"):
        copied = run(*in_container, "cat", f"credentials/{name}").stdout
        (tmp_path / name).write_text(copied)
    anonymous = [*network, BUILD / "bin/learnctl", "--server", "127.0.0.1:7070", "--json"]
    anonymous += ["--tls-ca", tmp_path / "server.crt"]
    assert "needs a token" in run(*anonymous, "status", check=False).stderr

    def learnctl(*arguments):
        return run(*anonymous, "--token-file", tmp_path / "admin.token", *arguments).stdout

    outside = server.learnctl("--json", "status").stdout
    assert json.loads(learnctl("status"))["cpu_level"] == json.loads(outside)["cpu_level"]
    learnctl("train", "m", points, "--target", "side")
    learnctl("stream", "live", points, "--target", "side")
    before = [learnctl("predict", model, points) for model in ("m", "live")]

    for how in (signal.SIGKILL, signal.SIGTERM):
        assert (contained.stop(how) == 0) == (how == signal.SIGTERM)
        contained.start()
        assert [learnctl("predict", model, points) for model in ("m", "live")] == before
    assert json.loads(learnctl("evaluate", "m", points))["metrics"]["accuracy"] > 0.95

    add = ["learnd", "token", "add", "web", "--rights", "predict"]
    (tmp_path / "web.token").write_text(run(*in_container, *add).stdout)
    predict = [*anonymous, "--token-file", tmp_path / "web.token", "predict", "m", points]
    wait_for(lambda: run(*predict, check=False).returncode == 0, "the new token")
    assert contained.stop() == 0
