"""Runs the named benchmarks, or all, and prints a Markdown table."""

import importlib
import sys
import tempfile
from pathlib import Path

from harness import Benchmark, Result


def find_benchmarks() -> dict[str, Benchmark]:
    benchmarks: dict[str, Benchmark] = {}
    for source in sorted(Path(__file__).parent.glob("*.py")):
        if source.stem != "main":
            benchmarks |= getattr(importlib.import_module(source.stem), "BENCHMARKS", {})
    return benchmarks


def amount(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 1000 else f"{value:.3g} {unit}".strip()


def table_row(result: Result) -> str:
    target = ""
    if result.target is not None:
        target = f"{result.target:g}" + ("" if result.ratio >= result.target else ", missed")
    cells = [
        result.job,
        amount(result.ours, result.unit),
        f"{result.peer_name} {amount(result.peer, result.unit)}",
        f"{result.ratio:.2f}",
        target,
        result.quality,
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    benchmarks = find_benchmarks()
    names = sys.argv[1:] or list(benchmarks)
    if unknown := set(names) - set(benchmarks):
        sys.exit(f"no benchmark {', '.join(unknown)}; there are {', '.join(benchmarks)}")
    print("| Job | learnd | Against | Ratio | Target | Quality: learnd, peer |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name in names:
        with tempfile.TemporaryDirectory() as scratch:
            for result in benchmarks[name](Path(scratch)):
                print(table_row(result), flush=True)


if __name__ == "__main__":
    main()
