"""Training and painting, against scikit-learn and oneDAL, on synthetic halos with 11 inputs."""

import os
import shutil
from collections.abc import Iterator
from functools import partial
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesRegressor

from .harness import Benchmark

FloatArray = NDArray[np.float32]
INPUTS = [
    "dm_mass",
    "velocity_dispersion",
    "vmax",
    "spin",
    "mergers",
    "major_mergers",
    "last_major_ratio",
    "local_density",
    "local_count",
    "local_potential",
    "local_max_potential",
]
BASELINE_BATCH_SIZE = 500_000
BASELINE_SUBSAMPLING = 4  # baselines predict 1/4 of the halos; their time is linear
TRAIN = {
    "halos": {"path": "hydro.h5", "format": "table"},
    "test_fraction": 0,
    "output": "forest.h5",
}
PAINT = {
    "halos": {"path": "halos.h5", "format": "table"},
    "forest": "forest.h5",
    "output": "galaxies.h5",
}


def create_baselines() -> Iterator[tuple[str, Any, float]]:
    """Yields each baseline's name, untrained single-core forest and minimum training speedup."""
    settings = {"n_estimators": 100, "min_samples_leaf": 5, "n_jobs": 1, "random_state": 1}
    yield "scikit-learn", ExtraTreesRegressor(**settings), 10
    if os.uname().machine == "x86_64":
        from sklearnex.ensemble import ExtraTreesRegressor as OneDal

        yield "oneDAL", OneDal(**settings), 6


def write_halos(
    benchmark: Benchmark, name: str, count: int, seed: int
) -> tuple[FloatArray, FloatArray]:
    """Returns log10 of the inputs, which is best for the baselines, and log10 stellar mass."""
    random = np.random.default_rng(seed)

    def draw_scatter(dex: float) -> NDArray[np.float64]:
        return 10 ** random.normal(0, dex, count)

    mass = np.minimum(1e10 * random.random(count) ** (-1 / 0.9), 1e15)
    vmax = 38 * (mass / 1e10) ** 0.32 * draw_scatter(0.06)
    mergers = random.poisson(2 * (mass / 1e10) ** 0.6)
    major_mergers = random.binomial(np.minimum(mergers, 12), 0.25)
    density = 3e10 * (mass / 1e10) ** 0.2 * draw_scatter(0.8) * (random.random(count) < 0.7)
    potential = 8 * density * draw_scatter(0.25)
    columns = [
        mass,
        0.52 * vmax * draw_scatter(0.04),
        vmax,
        90 * (mass / 1e10) ** (2 / 3) * draw_scatter(0.25),
        mergers,
        major_mergers,
        (major_mergers > 0) * random.uniform(1 / 3, 1, count),
        density,
        random.poisson(np.sqrt(density / mass)),
        potential,
        potential * random.uniform(0.3, 1, count),
    ]
    stellar_mass = 3e10 / ((vmax / 180) ** -5 + (vmax / 180) ** -2) * draw_scatter(0.15)
    stellar_mass *= (1 + density / 1e11) ** 0.08 * (1 + major_mergers) ** 0.1
    with h5py.File(benchmark.directory / name, "w") as file:
        for key, column in zip([*INPUTS, "stellar_mass"], [*columns, stellar_mass], strict=True):
            file[key] = column.astype(np.float32)
    log_columns = [np.log10(np.maximum(x, x[x > 0].min() / 2)) for x in columns]
    return np.column_stack(log_columns).astype(np.float32), np.log10(stellar_mass).astype(
        np.float32
    )


def time_training(benchmark: Benchmark, repeat_count: int = 1) -> float:
    return benchmark.time_stage("train", {"train": TRAIN}, repeat_count)


def time_painting(benchmark: Benchmark, repeat_count: int = 1) -> tuple[float, FloatArray]:
    seconds = benchmark.time_stage("paint", {"paint": PAINT}, repeat_count)
    with h5py.File(benchmark.directory / "galaxies.h5") as file:
        return seconds, np.log10(file["Galaxies/stellar_mass_mean"][:])


def predict_in_batches(forest: Any, inputs: FloatArray) -> FloatArray:
    starts = range(0, len(inputs), BASELINE_BATCH_SIZE)
    return np.concatenate(
        [forest.predict(inputs[start : start + BASELINE_BATCH_SIZE]) for start in starts]
    )


def check_accuracy(actual: FloatArray, expected: FloatArray, truth: FloatArray) -> None:
    error, baseline_error = (float(np.std(prediction - truth)) for prediction in (actual, expected))
    if error > 1.01 * baseline_error:
        raise AssertionError(
            f"galmap's error is {error:.4f} dex, the baseline's {baseline_error:.4f}"
        )


def run_benchmark(benchmark: Benchmark) -> None:
    count = benchmark.scale_count(200_000)
    inputs, stellar_mass = write_halos(benchmark, "hydro.h5", count, seed=1)
    test_inputs, truth = write_halos(benchmark, "halos.h5", 20_000, seed=2)
    seconds = time_training(benchmark, repeat_count=3)
    _, painted = time_painting(benchmark)
    for name, forest, min_speedup in create_baselines():
        baseline_seconds, _ = benchmark.time_call(partial(forest.fit, inputs, stellar_mass))
        check_accuracy(painted, forest.predict(test_inputs), truth)
        benchmark.record_speedup(
            f"train 100 trees, {count:,} x 11", seconds, name, baseline_seconds, min_speedup
        )

    count = benchmark.scale_count(4_000_000)
    inputs, stellar_mass = write_halos(benchmark, "hydro.h5", 40_000, seed=3)
    test_inputs, truth = write_halos(benchmark, "halos.h5", count, seed=4)
    time_training(benchmark)
    copies = [
        shutil.copy(benchmark.directory / "halos.h5", benchmark.directory / f"{n}.h5")
        for n in range(6)
    ]
    multi_file_section = PAINT | {
        "halos": {"path": [str(path) for path in copies], "format": "table"}
    }
    benchmark.measure_core_scaling(
        f"paint {len(copies) * count:,} halos", "paint", {"paint": multi_file_section}, "painting:"
    )
    seconds, painted = time_painting(benchmark, repeat_count=3)
    subsample = slice(count // BASELINE_SUBSAMPLING)
    for name, forest, _ in create_baselines():
        subsample_seconds, expected = benchmark.time_call(
            partial(predict_in_batches, forest.fit(inputs, stellar_mass), test_inputs[subsample])
        )
        check_accuracy(painted[subsample], expected, truth[subsample])
        benchmark.record_speedup(
            f"paint mean and draw, {count:,} halos",
            seconds,
            name,
            BASELINE_SUBSAMPLING * subsample_seconds,
            8,
        )
