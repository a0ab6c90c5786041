"""The installed tree, the CMake package and the Debian package, away from the build."""

import io
import json
import re
from pathlib import Path

import pandas as pd
import pytest
from containers import STORAGE, base_image, buildah, container, inside
from programs import BUILD, ROOT, run

pytestmark = pytest.mark.skipif(BUILD.name != "release", reason="only a release is packaged")


def test_a_program_builds_against_the_installed_library(start_server, server, points, tmp_path):
    run("cmake", "--install", BUILD, "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved")
    for path in prefix.rglob("*.cmake"):
        assert str(ROOT) not in path.read_text()
    source, build = ROOT / "tests/system/consumer", tmp_path / "build"
    run("cmake", "-G", "Ninja", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)

    ports = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0"]
    installed = start_server(*ports, command=[prefix / "bin/learnd", "--data-dir", tmp_path / "s"])
    assert str(prefix / "lib/learnd") in Path(f"/proc/{installed.process.pid}/maps").read_text()
    levels = {
        json.loads(each.learnctl("--json", "status").stdout)["cpu_level"]
        for each in (installed, server)
    }
    assert len(levels) == 1
    printed = run(build / "consumer", installed.address, points).stdout
    assert printed.strip() == pd.read_csv(points)["side"][0]


def test_the_debian_package_runs_the_main_job(network, start_server, points, tmp_path):
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", tmp_path)
    (package,) = tmp_path.glob("learnd_*.deb")
    downloads = STORAGE / "apt"
    mounts = ["-v", f"{tmp_path}:/mnt:ro"]
    for name, target in (("archives", "/var/cache/apt/archives"), ("lists", "/var/lib/apt/lists")):
        (downloads / name / "partial").mkdir(parents=True, exist_ok=True)
        mounts += ["-v", f"{downloads / name}:{target}"]

    with container(base_image()) as name:
        as_root = [*inside(name, *mounts), "env", "DEBIAN_FRONTEND=noninteractive"]
        apt = [*as_root, "apt-get", "-y", "-qq", "-o", "Dpkg::Options::=--force-unsafe-io"]
        run(*apt, "update")
        run(*apt, "install", "--no-install-recommends", f"/mnt/{package.name}")
        root = Path(buildah("mount", name).stdout.strip())
        enabled = root / "etc/systemd/system/multi-user.target.wants/learnd.service"
        assert enabled.is_symlink()

        # systemd checks the unit; its command then runs as the unit says, but without systemd.
        verify = ["systemd-analyze", "verify", f"--root={root}", "--recursive-errors=no"]
        assert run(*verify, "learnd.service").stderr == ""
        unit = dict(
            re.findall(r"(\w+)=(.*)", (root / "lib/systemd/system/learnd.service").read_text())
        )
        service = [*network, *inside(name, "--user", unit["User"])]
        service += ["env", unit["Environment"], unit["ExecStart"]]
        server = start_server(command=service)

        def learnctl(*arguments):
            as_user = [*network, *inside(name, "--user", "nobody"), "learnctl"]
            return run(*as_user, "--server", server.address, *arguments, input=points.read_text())

        learnctl("train", "m", "-", "--target", "side")
        learnctl("stream", "live", "-", "--target", "side")
        assert server.stop() == 0
        run(*apt, "install", "--reinstall", f"/mnt/{package.name}")
        server.start()
        scores = json.loads(learnctl("--json", "evaluate", "live", "-").stdout)
        assert scores["metrics"]["accuracy"] > 0.9
        predicted = pd.read_csv(io.StringIO(learnctl("predict", "m", "-").stdout))
        assert (predicted["prediction"] == pd.read_csv(points)["side"]).mean() > 0.95
        assert server.stop() == 0

        run(*apt, "purge", "learnd")
        assert not enabled.is_symlink() and not (root / "usr/bin/learnd").exists()
        assert (root / "var/lib/learnd/store/learnd.db").exists()
