#!/usr/bin/env bash
# Runs the system tests alone, on programs that are already built. Needs root and micromamba.
# Usage: tests/system/run.sh [PYTEST OPTION]...
set -euo pipefail
cd "$(dirname "$0")/../.."

deploy/install-packages.sh test system package
environment=$(tests/system/environment.sh)
# Last on the path, so that its protoc, curl and openssl do not hide Debian's.
PATH=$PATH:$environment/bin exec "$environment/bin/python" -m pytest -c tests/system/pytest.ini \
  -o testpaths="$PWD/tests/system" --rootdir . "$@"
