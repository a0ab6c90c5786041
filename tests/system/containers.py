"""Containers with buildah, which needs no engine and no registry. Images are kept in the cache."""

import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

from programs import CACHE, run

STORAGE = CACHE / "containers"
BUILDAH = ["buildah", "--root", STORAGE / "images", "--runroot", STORAGE / "run"]
BASE = "localhost/learnd-test-base"
AUTHORITIES = Path("/usr/local/share/ca-certificates")  # Those that this machine has added.
MICROMAMBA = "localhost/learnd-test-micromamba"


def buildah(*arguments, **options):
    return run(*BUILDAH, *arguments, **options)


def debian_sources():
    """This machine's Debian mirrors, as (address, suite)."""
    query = ["--format", "$(REPO_URI) $(RELEASE)", "Origin: Debian", "Identifier: Packages"]
    if not run("apt-get", "indextargets", *query).stdout:
        run("apt-get", "update", "-qq")
    lines = run("apt-get", "indextargets", *query).stdout.splitlines()
    return sorted({tuple(line.split()) for line in lines})


def base_image():
    """A minimal Debian 12 that installs from where this machine does, made the first time."""
    if buildah("inspect", "--type", "image", BASE, check=False).returncode == 0:
        return BASE
    sources = debian_sources()
    mirror = next(address for address, suite in sources if suite == "bookworm")
    with tempfile.TemporaryDirectory() as folder, container("scratch") as empty:
        root = Path(folder) / "root"
        run("debootstrap", "--variant=minbase", "bookworm", root, mirror, timeout=900)
        apt = root / "etc/apt"
        (apt / "sources.list").write_text("".join(f"deb {a} {s} main\n" for a, s in sources))
        settings = run("apt-config", "dump", "Acquire").stdout.splitlines(keepends=True)
        wanted = (line for line in settings if "::Check-" in line or "::Proxy" in line)
        (apt / "apt.conf.d/99host").write_text("".join(wanted))
        shutil.copytree(AUTHORITIES, root / AUTHORITIES.relative_to("/"), dirs_exist_ok=True)
        for downloads in ("var/cache/apt", "var/lib/apt/lists"):
            shutil.rmtree(root / downloads)
            (root / downloads).mkdir()
        buildah("add", empty, root, "/")
        buildah("commit", "--format", "docker", empty, BASE)
    return BASE


def micromamba_image():
    """Stands in for the published one, with this machine's program."""
    if buildah("inspect", "--type", "image", MICROMAMBA, check=False).returncode != 0:
        with container("scratch") as empty:
            buildah("add", empty, shutil.which("micromamba"), "/bin/micromamba")
            buildah("commit", "--format", "docker", empty, MICROMAMBA)
    return MICROMAMBA


@contextmanager
def container(image):
    name = buildah("from", "--pull-never", "--format", "docker", image).stdout.strip()
    try:
        yield name
    finally:
        buildah("rm", name)


def inside(name, *options):
    """The start of a command that runs in the container `name`."""
    return [*BUILDAH, "run", "--isolation", "chroot", *options, name, "--"]
