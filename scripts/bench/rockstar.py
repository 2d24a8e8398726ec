"""Painting from Rockstar text, against Polars only reading the same columns."""

import h5py
import numpy as np
import polars as pl

from .harness import Benchmark

BYTES_PER_HALO = 342
HEADER_LINE_COUNT = 6
# ID, Mvir, Vmax, Vrms, and the position, velocity and angular momentum
COLUMNS = [0, 2, 3, 4, *range(8, 17)]


def run_benchmark(benchmark: Benchmark) -> None:
    hydro = {"count": 50_000, "output": "hydro.h5"}
    dark = {"count": benchmark.scale_count(2e9 / BYTES_PER_HALO), "rockstar": "out_0.list"}
    benchmark.time_stage("mock", {"mock": {"halos": {"hydro": hydro, "dark": dark}}})
    train = {
        "halos": {"path": "hydro.h5", "format": "galmap"},
        "inputs": ["dm_mass", "velocity_dispersion", "vmax", "spin"],
        "output": "forest.h5",
    }
    benchmark.time_stage("train", {"train": train})
    paint = {
        "halos": {"path": "out_0.list", "format": "rockstar"},
        "forest": "forest.h5",
        "estimates": ["draw"],
        "output": "galaxies.h5",
    }
    seconds = benchmark.time_stage("paint", {"paint": paint}, repeat_count=3)

    catalogue_path = benchmark.directory / "out_0.list"
    baseline_seconds, halos = benchmark.time_call(
        lambda: pl.read_csv(
            catalogue_path,
            separator=" ",
            has_header=False,
            skip_lines=HEADER_LINE_COUNT,
            columns=COLUMNS,
        )
    )
    with h5py.File(benchmark.directory / "galaxies.h5") as file:
        ids, velocities = file["Galaxies/id"][:], file["Galaxies/vx"][:]
    expected = halos.sort(halos.columns[0]).to_series(COLUMNS.index(11)).to_numpy()
    np.testing.assert_allclose(velocities[np.argsort(ids)], expected, rtol=1e-6)

    workload = f"{catalogue_path.stat().st_size / 1e9:.1f} GB of Rockstar text to 13 drawn targets"
    benchmark.record_speedup(
        workload, seconds, "Polars, only reading those columns", baseline_seconds, min_speedup=1.5
    )
    benchmark.measure_core_scaling(
        "Rockstar text to drawn targets", "paint", {"paint": paint}, "reading:"
    )
