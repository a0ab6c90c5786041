#!/usr/bin/env bash
# Fuzzes parsers with libFuzzer, under the address and undefined-behaviour sanitizers.
# Usage: tests/fuzz/run.sh [SECONDS FOR EACH] [PARSER]...
# Inputs are kept in build/fuzz/inputs, and one that fails is written beside them.
set -euo pipefail
cd "$(dirname "$0")/../.."

seconds=${1:-60}
parsers=("${@:2}")
((${#parsers[@]})) || parsers=(files wire rows state imports recipes mail spamd rest)
deploy/install-packages.sh build fuzz
gcc_folder=$(dirname "$(c++ -print-libgcc-file-name)")
cmake --preset fuzz -DCMAKE_CXX_FLAGS="-w --gcc-install-dir=$gcc_folder" >/dev/null
cmake --build --preset fuzz --parallel "$(nproc)" --target fuzzer

failed=0
for parser in "${parsers[@]}"; do
  inputs=build/fuzz/inputs/$parser
  mkdir -p "$inputs"
  if [[ $parser == state ]]; then
    tar -xf tests/formats/1.tar.xz -C "$inputs" --strip-components 1 models
    truncate --size -8 "$inputs"/*.model
  fi
  LEARND_PARSER=$parser build/fuzz/bin/fuzzer -max_total_time="$seconds" -timeout=10 -verbosity=0 \
    -max_len=65536 -use_value_profile=1 -close_fd_mask=2 -print_final_stats=1 -artifact_prefix="$inputs-" "$inputs" || failed=1
done
exit "$failed"
