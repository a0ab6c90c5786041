"""A bandit that guesses digits, one Predict and one update a row, beside Vowpal Wabbit."""

import itertools
import json
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Benchmark, Result, serve
from python_client import installed_client, run_with_grpc
from sklearn.datasets import load_digits

ORDERS = 3


def shuffled_digits(order: int) -> tuple[np.ndarray, np.ndarray]:
    x, y = load_digits(return_X_y=True)
    rows = np.random.default_rng(order).permutation(len(y))
    return x[rows], y[rows]


def our_mistakes(scratch: Path) -> Iterator[float]:
    learnd = installed_client(scratch)
    parameters = {"actions": ",".join(map(str, range(10)))}
    with serve() as server, learnd.Client(server.address) as client:
        for order in range(ORDERS):
            model, mistakes = f"m{order}", 0
            for row, (pixels, digit) in enumerate(zip(*shuffled_digits(order), strict=True)):
                context = pd.DataFrame({"pixels": [pixels], "seed": row})
                action = int(client.predict(model, context)["action"][0]) if row else 0
                mistakes += action != digit
                outcome = context.assign(action=action, reward=int(action == digit))
                client.stream(model, outcome, learner="bandit", parameters=parameters)
            yield float(mistakes / (row + 1))


def regret(scratch: Path) -> Iterator[Result]:
    import vowpalwabbit

    for order in range(ORDERS):
        lines = (
            f"{digit + 1} | "
            + " ".join(f"p{i}:{value / 16}" for i, value in enumerate(pixels) if value)
            for pixels, digit in zip(*shuffled_digits(order), strict=True)
        )
        (scratch / f"{order}.vw").write_text("\n".join(lines) + "\n")

    def mistakes(options: str, order: int) -> float:
        workspace = vowpalwabbit.Workspace(f"--quiet --cbify 10 {options} -d {scratch}/{order}.vw")
        share: float = workspace.get_sum_loss() / workspace.get_weighted_examples()
        workspace.finish()
        return share

    explorers = [
        "--epsilon 0.05",
        "--cover 4 --nounif",
        "--bag 4",
        "--regcbopt --mellowness 0.001",
        "--squarecb --gamma_scale 100",
        "--squarecb --gamma_scale 1000",
    ]
    explorers = [f"--cb_explore_adf {how}" for how in explorers] + explorers[:3]
    settings = [f"{how} -l {rate}" for how, rate in itertools.product(explorers, (0.1, 0.5, 2, 8))]
    peers = {
        options: np.mean([mistakes(options, order) for order in range(ORDERS)])
        for options in ["", *settings]
    }
    ours, best = np.mean(run_with_grpc(__file__, scratch)), min(peers, key=peers.__getitem__)
    quality = f"{best}; by default {peers['']:.3f}"
    yield Result(
        "Bandit, share of digits missed", ours, "Vowpal Wabbit at best", peers[best], "", 1, quality
    )


BENCHMARKS: dict[str, Benchmark] = {"bandit-regret": regret}

if __name__ == "__main__":
    print(json.dumps(list(our_mistakes(Path(sys.argv[1])))))
