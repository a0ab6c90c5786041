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


def print_grid(results: list[Result]) -> None:
    columns = list(dict.fromkeys(result.column for result in results))
    rows: dict[str, dict[str, str]] = {}
    for result in results:
        rows.setdefault(result.job, {})[result.column] = (
            f"{result.ratio:.{0 if result.ratio >= 10 else 1}f}"
        )
    lines = [["", *columns], ["---"] * (1 + len(columns))]
    lines += [[job, *(row.get(column, "") for column in columns)] for job, row in rows.items()]
    print("".join(f"\n| {' | '.join(line)} |" for line in lines), end="\n\n", flush=True)


def main() -> None:
    benchmarks = find_benchmarks()
    names = sys.argv[1:] or list(benchmarks)
    if unknown := set(names) - set(benchmarks):
        sys.exit(f"no benchmark {', '.join(unknown)}; there are {', '.join(benchmarks)}")
    print("| Job | learnd | Against | Ratio | Target | Quality: learnd, peer |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name in names:
        cells = []
        with tempfile.TemporaryDirectory() as scratch:
            for result in benchmarks[name](Path(scratch)):
                if result.column:
                    cells.append(result)
                else:
                    print(table_row(result), flush=True)
        if cells:
            print_grid(cells)


if __name__ == "__main__":
    main()
