"""Clustering, PCA and anomalies: Train on a stored data set beside the peers' fits in memory."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from batch_learning import fashion_arrays, fashion_files
from harness import Benchmark, Result, Server, in_turns, serve
from sklearn import cluster, covariance, datasets, decomposition, mixture
from sklearnex import cluster as onedal


def put(server: Server, scratch: Path, frame: pd.DataFrame, *options: str) -> None:
    """Stores the data set "d"."""
    frame.to_csv(scratch / "d.csv", index=False)
    server.learnctl("dataset", "put", "d", scratch / "d.csv", *options)


def blobs(server: Server, scratch: Path, rows: int, width: int) -> np.ndarray:
    x = datasets.make_blobs(rows, width, centers=12, cluster_std=2, random_state=1)[0].round(4)
    put(server, scratch, pd.DataFrame(x).add_prefix("x"))
    return np.asarray(x)


def race(server: Server, learner: str, peer: Any, rounds: int = 3, **parameters: object) -> Any:
    """Our seconds, the peer's, and the description of our model."""
    times = in_turns(partial(server.train, "d", learner, **parameters), peer, rounds=rounds)
    return *times, server.learnctl("describe", "m")


def likelihoods(ours: float, theirs: float) -> str:
    return f"log-likelihood a row {ours:.3f}, {theirs:.3f}"


def fashion(_: Path) -> Iterator[Result]:
    x, _labels = fashion_arrays("train")
    with serve() as server:
        server.learnctl("dataset", "put", "d", *fashion_files("train"))
        peer = decomposition.PCA(50)
        ours, theirs, model = race(server, "pca", partial(peer.fit, x), 5, components=50)
        kept = peer.explained_variance_ratio_.sum()
        quality = f"variance kept {model['variance_kept']:.5f}, {kept:.5f}"
        yield Result(
            "PCA, Fashion-MNIST, 50 components", ours, "scikit-learn", theirs, "s", 1, quality
        )

        peer = onedal.KMeans(64, n_init=1, max_iter=20, tol=0, random_state=0)
        settings = {"k": 64, "max_iterations": 20, "restarts": 1, "tolerance": 0}
        ours, theirs, model = race(server, "kmeans", partial(peer.fit, x), **settings)
        quality = f"inertia {model['inertia']:.4g}, {peer.inertia_:.4g}"
        yield Result(
            "k-means, Fashion-MNIST, k = 64, 20 rounds", ours, "oneDAL", theirs, "s", 2, quality
        )
        yield Result(
            "Peak memory of that", server.memory_mb(), "2.5 × data", 2.5 * x.nbytes / 1e6, "MB", 1
        )


def centres(scratch: Path) -> Iterator[Result]:
    for rows, width in ((5000, 4), (200_000, 16)):
        size = f"{rows:,} × {width}"
        with serve() as server:
            x = blobs(server, scratch, rows, width)
            peer = cluster.KMeans(20, n_init=3, max_iter=30, tol=0, random_state=0)
            settings = {
                "k": 20,
                "restarts": 3,
                "max_iterations": 30,
                "tolerance": 0,
                "scale": "none",
            }
            ours, theirs, model = race(server, "kmeans", partial(peer.fit, x), **settings)
            quality = f"inertia {model['inertia']:.4g}, {peer.inertia_:.4g}"
            yield Result(f"k-means, {size}", ours, "scikit-learn", theirs, "s", 2, quality)

            for kind in ("full", "diagonal"):
                peer = mixture.GaussianMixture(
                    15, covariance_type=kind[:4], max_iter=10, tol=0, random_state=0
                )
                settings = {
                    "k": 15,
                    "covariance": kind,
                    "max_iterations": 10,
                    "tolerance": 0,
                    "restarts": 1,
                }
                ours, theirs, model = race(
                    server, "gaussian_mixture", partial(peer.fit, x), 2, **settings
                )
                quality = likelihoods(model["log_likelihood"] / rows, peer.lower_bound_)
                yield Result(
                    f"Mixture, {kind}, {size}", ours, "scikit-learn", theirs, "s", 2, quality
                )

            def threshold(x: np.ndarray = x) -> float:
                return float(
                    np.quantile(covariance.EmpiricalCovariance().fit(x).mahalanobis(x), 0.99)
                )

            ours, theirs, model = race(server, "gaussian_anomaly", threshold)
            quality = f"threshold {model['threshold']:.2f}, {threshold():.2f}"
            yield Result(
                f"Gaussian anomalies, {size}", ours, "scikit-learn", theirs, "s", 2, quality
            )


def linkage(scratch: Path) -> Iterator[Result]:
    with serve() as server:
        for rows, width, eps in ((100_000, 2, 0.08), (20_000, 32, 12.5)):
            x = blobs(server, scratch, rows, width)
            peer = cluster.DBSCAN(eps, n_jobs=-1)
            ours, theirs, model = race(
                server, "dbscan", partial(peer.fit, x), 2, eps=eps, scale="none"
            )
            quality = f"core points {model['core_points']}, {len(peer.core_sample_indices_)}"
            yield Result(
                f"DBSCAN, {rows:,} × {width}", ours, "scikit-learn", theirs, "s", 2, quality
            )
        x = blobs(server, scratch, 10_000, 16)
        for kind in ("single", "complete", "average", "ward"):
            peer = cluster.AgglomerativeClustering(20, linkage=kind)
            ours, theirs, model = race(
                server, "hierarchical", partial(peer.fit, x), 2, k=20, linkage=kind, scale="none"
            )
            same = sorted(model["sizes"]) == sorted(np.bincount(peer.labels_))
            quality = "the same sizes" if same else "other sizes"
            yield Result(
                f"Linkage, {kind}, 10,000 × 16", ours, "scikit-learn", theirs, "s", 2, quality
            )


BENCHMARKS: dict[str, Benchmark] = {
    "fashion-unlabelled": fashion,
    "centres": centres,
    "linkage": linkage,
}
