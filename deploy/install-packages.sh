#!/usr/bin/env bash
# Installs the Debian 12 packages of the named groups that are missing, and for `build` the toolchain.
# Usage: deploy/install-packages.sh build|test|system|package|lint|fuzz|bench...
set -euo pipefail

declare -A groups=(
  [build]="libc6-dev binutils ca-certificates ninja-build ccache pkg-config libgrpc++-dev libprotobuf-dev protobuf-compiler
    protobuf-compiler-grpc grpc-proto libabsl-dev libeigen3-dev libtbb-dev prometheus-cpp-dev
    libspdlog-dev libsqlite3-dev libcpp-httplib-dev libcli11-dev nlohmann-json3-dev
    libfast-float-dev libsimdjson-dev libisal-dev libxxhash-dev libicu-dev libhwy-dev
    libssl-dev libpq-dev libgmime-3.0-dev libxml2-dev libasio-dev zlib1g-dev
    libjs-chart.js libgtest-dev libgmock-dev"
  [test]="postgresql curl xz-utils"
  [system]="buildah chromium debootstrap git graphviz iproute2 jq openssl systemd
    spamc postfix dovecot-imapd dovecot-lmtpd dovecot-sieve"
  [package]="dpkg-dev file"
  [lint]="git python3 clang-format-22 clang-tidy-22 shellcheck"
  [fuzz]="clang-22 libclang-rt-22-dev llvm-22 xz-utils"
  [bench]="dataset-fashion-mnist time bogofilter-bdb wrk liblinear-tools"
)

missing=()
for group in "$@"; do
  for package in ${groups[$group]:?is not a group of packages}; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
done
if ((${#missing[@]})); then
  echo "Installing ${missing[*]}" >&2
  as_root=()
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
fi
[[ " $* " != *" build "* ]] || "$(dirname "$0")/install-toolchain.sh"
