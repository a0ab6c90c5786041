#!/usr/bin/env bash
# Prints the folder of the conda-forge environment that FOLDER/conda-packages.txt describes, having
# made or completed it if need be.
# Usage: tests/system/environment.sh [NAME FOLDER]; by default, the system tests' own.
set -euo pipefail

list=${2:-$(dirname "$0")}/conda-packages.txt
folder=${XDG_CACHE_HOME:-$HOME/.cache}/learnd/${1:-system}
stamp=$folder/has-$(sha256sum <"$list" | cut -c1-16)
if [[ ! -e $stamp ]]; then
  command -v micromamba >/dev/null || {
    echo "This needs micromamba, to install programs from conda-forge." >&2
    exit 1
  }
  verb=create
  [[ ! -d $folder/conda-meta ]] || verb=install
  micromamba "$verb" -y --log-level error -p "$folder" -c conda-forge --file "$list" >&2
  touch "$stamp"
fi
echo "$folder"
