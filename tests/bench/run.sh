#!/usr/bin/env bash
# Runs learnd beside its peers and prints ratios and quality. Needs micromamba for the peers.
# Usage: tests/bench/run.sh [BENCHMARK]...
set -euo pipefail
cd "$(dirname "$0")/../.."

deploy/install-packages.sh build bench
peers=${XDG_CACHE_HOME:-$HOME/.cache}/learnd/peers
if [[ ! -x $peers/bin/python ]]; then
  micromamba create -y -q -p "$peers" -c conda-forge python=3.11 scikit-learn=1.8 \
    scikit-learn-intelex pandas vowpalwabbit 'setuptools<80' 'lightgbm=*=cpu*' 'xgboost=*=cpu*' \
    'onnxruntime=*=*cpu' onnxmltools hmmlearn pyfim >&2
fi
cmake --preset release >/dev/null
cmake --build --preset release --target learnd learnctl bench_load bench_read bench_score >&2

# Where these are set, they hold the peers' BLAS back.
exec env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE "$peers/bin/python" tests/bench/main.py "$@"
