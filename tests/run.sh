#!/usr/bin/env bash
# Installs missing packages, builds and runs the tests.
# Usage: tests/run.sh [release|asan|tsan] [--system] [CTEST OPTION]...
# --system adds the tests in tests/system, which need root and micromamba. It installs Postfix and
# Dovecot, which Debian then starts, so use it on a machine that is for testing.
# Tests on real data read the folder in LEARND_TEST_DATA, and are skipped without it.
set -euo pipefail
cd "$(dirname "$0")/.."

preset=release
if [[ ${1:--} != -* ]]; then
  preset=$1
  shift
fi
system=false
ctest_options=()
for option in "$@"; do
  if [[ $option == --system ]]; then system=true; else ctest_options+=("$option"); fi
done

deploy/install-packages.sh build test
cmake --preset "$preset" >/dev/null
cmake --build --preset "$preset" --parallel "$(nproc)"
ctest --preset "$preset" --parallel "$(nproc)" --no-tests=error "${ctest_options[@]}"
if $system; then LEARND_BUILD=$PWD/build/$preset tests/system/run.sh; fi
