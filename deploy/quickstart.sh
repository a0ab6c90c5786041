#!/usr/bin/env bash
# Builds learnd and shows it at work: train, predict, evaluate and stream, on generated data and
# a temporary store.
set -euo pipefail
cd "$(dirname "$0")/.."

deploy/install-packages.sh build
cmake --preset release >/dev/null
cmake --build --preset release --target learnd learnctl --parallel "$(nproc)"
programs=$PWD/build/release/bin

work=$(mktemp -d)
server=
clean_up() {
  if [[ $server ]]; then
    kill "$server" 2>/dev/null || true
    wait "$server" || true
  fi
  rm -rf "$work"
}
trap clean_up EXIT
cd "$work"

# Prints COUNT made-up customers from SEED. They leave when new, paying much and calling often.
customers() {
  LC_ALL=C awk -v count="$1" -v seed="$2" 'BEGIN {
    srand(seed)
    split("basic plus premium", plans)
    for (row = 0; row < count; row++) {
      plan = 1 + int(3 * rand())
      months = 1 + int(60 * rand())
      bill = 15 * plan + 30 * rand()
      calls = int(6 * rand() * rand())
      risk = 0.09 * bill - 0.11 * months + 0.9 * calls - 0.8 * plan - 0.5
      printf "%s,%d,%.2f,%s,%s\n", plans[plan], months, bill, (rand() < 0.03 ? "" : calls),
        (rand() < 1 / (1 + exp(-risk)) ? "yes" : "no")
    }
  }'
}
header=plan,months,bill,calls,left
{ echo "$header" && customers 5000 1; } >past.csv
{ echo "$header" && customers 1000 2; } >recent.csv
{ echo "$header" && customers 20000 3; } >feed.csv
head -n 6 recent.csv | cut -d, -f1-4 >new.csv

: >server.log
"$programs/learnd" --data-dir "$work/store" --listen 127.0.0.1:0 --metrics-listen 127.0.0.1:0 \
  2>server.log &
server=$!
until [[ $(<server.log) =~ ready\ grpc=([^ ]+)\  ]]; do
  if ! kill -0 "$server" 2>/dev/null; then
    cat server.log >&2
    exit 1
  fi
  sleep 0.05
done
export LEARND_SERVER=${BASH_REMATCH[1]}

# Prints a comment and a learnctl command, and runs the command.
show() {
  printf '\n# %s\n$ learnctl %s\n' "$1" "${*:2}"
  "$programs/learnctl" "${@:2}"
}

show "Train on a CSV file with words, numbers and gaps." train churn past.csv --target left
show "Predict for new rows." predict churn new.csv
show "Score the model on rows that it has not seen." evaluate churn recent.csv
show "Teach a live model. Every acknowledged row is on disk." stream live feed.csv --target left
customers 500 4 >>feed.csv
show "The file has grown by 500 rows, and only those are learned." stream live feed.csv
show "Both models are being served." model list

printf '\nThe programs are in %s. Start learnd, then try learnctl --help.\n' "$programs"
