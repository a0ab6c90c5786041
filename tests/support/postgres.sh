#!/usr/bin/env bash
# Becomes a PostgreSQL on loopback whose files are in FOLDER, made if need be. It has a database
# "learnd", owned by an ordinary role "learnd" with the password in PGPASSWORD.
# Usage: postgres.sh FOLDER PORT
set -euo pipefail

bin=$(pg_config --bindir)
cd "$1"
unprivileged=(setpriv --pdeathsig=QUIT)
if ((EUID == 0)); then
  chown nobody .
  unprivileged+=(--reuid=nobody --regid=nogroup --clear-groups)
fi

if [[ ! -d data ]]; then
  "${unprivileged[@]}" "$bin/initdb" -D data --no-sync --no-locale --username=postgres \
    --auth-local=reject --auth-host=scram-sha-256 >/dev/null
  "${unprivileged[@]}" "$bin/postgres" --single -D data -F postgres >/dev/null <<SQL
CREATE ROLE learnd LOGIN PASSWORD '$PGPASSWORD'
CREATE DATABASE learnd OWNER learnd STRATEGY file_copy
SQL
fi
exec "${unprivileged[@]}" "$bin/postgres" -D data -h 127.0.0.1 -p "$2" -k '' \
  -c dynamic_shared_memory_type=mmap
