#!/usr/bin/env bash
# Installs missing packages, builds and runs the tests.
# Usage: tests/run.sh [release|asan|tsan] [CTEST OPTION]...
# Tests on real data read the folder in LEARND_TEST_DATA, and are skipped without it.
set -euo pipefail
cd "$(dirname "$0")/.."

preset=release
if [[ ${1:--} != -* ]]; then
  preset=$1
  shift
fi

deploy/install-packages.sh build test
cmake --preset "$preset" >/dev/null
cmake --build --preset "$preset" --parallel "$(nproc)"
ctest --preset "$preset" --parallel "$(nproc)" --no-tests=error "$@"
