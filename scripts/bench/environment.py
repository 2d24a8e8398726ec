"""The four environment inputs of a clustered box, against SciPy's cKDTree with NumPy."""

import h5py
import numpy as np
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from .harness import Benchmark

INPUTS = ["local_density", "local_count", "local_potential", "local_max_potential"]
SIDE, MIN_MASS = 2.0, 5e10
FloatArray = NDArray[np.float64]


def compute_with_scipy(
    position: FloatArray, mass: FloatArray, box_size: float, h: float
) -> list[FloatArray]:
    """Uses one all-pairs query, which is the fastest method in SciPy."""
    tree = cKDTree(position, boxsize=box_size, balanced_tree=False, compact_nodes=False)
    first, second = tree.query_pairs(SIDE * h / 2, p=np.inf, output_type="ndarray").T
    offset = np.abs(position[first] - position[second])
    offset = np.minimum(offset, box_size - offset)
    distance = np.maximum(np.sqrt(np.einsum("ij,ij->i", offset, offset)) / h, 0.001)

    halo, neighbour_mass = np.concatenate([first, second]), mass[np.concatenate([second, first])]
    neighbour_mass[neighbour_mass < np.float32(MIN_MASS)] = 0
    potential = neighbour_mass / np.tile(distance, 2)
    max_mass, max_potential = np.zeros(len(mass)), np.zeros(len(mass))
    np.maximum.at(max_mass, halo, neighbour_mass)
    np.maximum.at(max_potential, halo, potential * (neighbour_mass == max_mass[halo]))
    terms = [neighbour_mass / SIDE**3, neighbour_mass > 0.8 * mass[halo], potential]
    return [*(np.bincount(halo, term, len(mass)).astype(float) for term in terms), max_potential]


def run_benchmark(benchmark: Benchmark) -> None:
    count = benchmark.scale_count(6e6)
    benchmark.time_stage(
        "mock", {"mock": {"halos": {"dark": {"count": count, "output": "box.h5"}}}}
    )
    halos = {"path": "box.h5", "format": "galmap"}
    features = {"halos": halos, "inputs": INPUTS, "output": "environment.h5"}
    seconds = benchmark.time_stage("features", {"features": features}, repeat_count=3)

    with h5py.File(benchmark.directory / "environment.h5") as file:
        position = np.stack([file["Halos"][axis][()] for axis in "xyz"], axis=1).astype(float)
        mass = file["Halos/dm_mass"][()].astype(float)
        box_size, h = file["Header"].attrs["BoxSize"], file["Cosmology"].attrs["h"]
        actual_columns = [file["Halos"][name][()] for name in INPUTS]
    baseline_seconds, expected_columns = benchmark.time_call(
        lambda: compute_with_scipy(position, mass, box_size, h)
    )
    for actual, expected in zip(actual_columns, expected_columns, strict=True):
        assert np.isclose(actual, expected, rtol=1e-5).mean() > 0.99999

    workload = f"All four environment inputs, {count:,} clustered halos"
    benchmark.record_speedup(
        workload, seconds, "SciPy's cKDTree with NumPy", baseline_seconds, min_speedup=8
    )

    benchmark.time_stage(
        "mock", {"mock": {"halos": {"dark": {"count": 4 * count, "output": "box.h5"}}}}
    )
    workload = f"Environment of {4 * count:,} halos"
    benchmark.measure_core_scaling(workload, "features", {"features": features}, "neighbours")
