#!/usr/bin/env bash
# Debian 12 has neither GCC 16 nor CMake 4.4. This installs whichever is missing from conda-forge,
# with micromamba, under /opt, and puts its commands in /usr/local/bin.
set -euo pipefail

# Usage: at_least WANTED FOUND
at_least() { [[ $2 ]] && printf '%s\n' "$1" "$2" | sort --check=quiet --version-sort; }

# Usage: install_in FOLDER PACKAGE
install_in() {
  micromamba=$(command -v micromamba) || {
    echo "learnd needs GCC 16 and CMake 4.4. Install them, or micromamba for this to fetch $2." >&2
    exit 1
  }
  echo "Installing $2" >&2
  "${as_root[@]}" "$micromamba" create -y --log-level error -p "$1" -c conda-forge "$2" >/dev/null
}

as_root=()
((EUID == 0)) || as_root=(sudo)

if ! at_least 16 "$(c++ -dumpfullversion 2>/dev/null)"; then
  install_in /opt/gcc "gxx_impl_linux-$(uname -m | sed s/x86_64/64/)=16"
  multiarch=$(uname -m)-linux-gnu
  for pair in cc:gcc gcc:gcc c++:g++ g++:g++; do
    # Against Debian's C library and packages, and not those that come with the compiler.
    printf '#!/bin/sh\nexec %s --sysroot=/ -idirafter %s -B %s -Wl,-rpath-link,%s "$@"\n' \
      "/opt/gcc/bin/$(uname -m)-conda-linux-gnu-${pair#*:}" "/usr/include/$multiarch" \
      "/usr/lib/$multiarch" "/opt/gcc/lib:/usr/lib/$multiarch" |
      "${as_root[@]}" install /dev/stdin "/usr/local/bin/${pair%:*}"
  done
fi

if ! at_least 4.4 "$(cmake --version 2>/dev/null | grep -Eom1 '[0-9.]+$')"; then
  install_in /opt/cmake cmake=4.4
  # Or projects would find the libraries that CMake itself uses, in place of Debian's.
  "${as_root[@]}" rm -rf /opt/cmake/{include,lib/{cmake,pkgconfig,lib*.so}}
  "${as_root[@]}" ln -sf /opt/cmake/bin/{cmake,ctest,cpack} /usr/local/bin
fi
