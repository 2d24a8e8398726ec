"""Pair counts of a synthetic clustered box, against Corrfunc compiled for this processor."""

from collections.abc import Callable
from functools import partial
from typing import Any

import h5py
import numpy as np
from Corrfunc import theory
from numpy.typing import NDArray

from .harness import Benchmark

EDGES = np.geomspace(0.1, 20, 21)
PI_MAX = 40
BOX_SIZE = 250.0  # Mpc/h, for 1e6 points
FloatArray = NDArray[np.floating]


def make_clustered_positions(count: int, box_size: float) -> FloatArray:
    """A Thomas process of two levels: groups of power-law sizes, within larger clumps."""
    random = np.random.default_rng(1)
    clumps = random.uniform(0, box_size, (count // 400 + 1, 3))
    sizes = np.minimum(random.zipf(2.4, count), 500)
    groups = clumps[random.integers(len(clumps), size=count)] + random.normal(0, 5, (count, 3))
    members = np.repeat(np.arange(count), sizes)[:count]
    offsets = random.normal(0, 0.12, (count, 3)) * np.cbrt(sizes[members, None])
    return ((groups[members] + offsets) % box_size).astype(np.float32).T % np.float32(box_size)


def run_benchmark(benchmark: Benchmark) -> None:
    count = benchmark.scale_count(1e6)
    box_size = float(round(max(BOX_SIZE * (count / 1e6) ** (1 / 3), 3 * PI_MAX)))
    positions = np.ascontiguousarray(make_clustered_positions(count, box_size))
    with h5py.File(benchmark.directory / "points.h5", "w") as file:
        file.update(dict(zip("xyz", positions, strict=True)))
    baselines: dict[str, Callable[..., Any]] = {
        "xi": partial(theory.xi, box_size, 1, EDGES),
        "wp": partial(theory.wp, box_size, PI_MAX, 1, EDGES),
        "multipoles": partial(theory.DDsmu, 1, 1, EDGES, 1, 40, boxsize=box_size),
    }
    for statistic, baseline in baselines.items():
        params = {
            "catalogue": {"path": "points.h5", "format": "table", "box_size": box_size},
            "statistic": statistic,
            "bins": EDGES.tolist(),
            "pi_max": PI_MAX,
            "redshift_space": False,
            "output": "clustering.h5",
        }
        seconds = benchmark.time_stage("clustering", {"clustering": params}, repeat_count=2)
        with h5py.File(benchmark.directory / "clustering.h5") as file:
            actual = 2 * file["Clustering/pair_count"][()]
        # Corrfunc is faster in single precision, and exact only in double.
        baseline_seconds, _ = benchmark.time_call(partial(baseline, *positions))
        expected = baseline(*positions.astype(float))["npairs"].reshape(len(actual), -1).sum(axis=1)
        # DDsmu omits the pairs that are parallel to the line of sight.
        np.testing.assert_allclose(actual, expected, rtol=0, atol=4 * (statistic == "multipoles"))
        benchmark.record_speedup(
            f"`{statistic}` of {count:,} clustered points, 20 bins to 20 Mpc/h",
            seconds,
            "Corrfunc, single precision",
            baseline_seconds,
            min_speedup=1.5,
        )
