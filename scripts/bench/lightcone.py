"""Light cones of a synthetic painted box, against NumPy, and a cone of 1e8 rows."""

import itertools
import math
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from astropy.cosmology import FlatLambdaCDM
from numpy.typing import NDArray

from .harness import Benchmark, Params
from .painting import INPUTS, build_train_params, generate_halos

SPEED_OF_LIGHT = 299792.458
OBSERVED_COLUMNS = ["stellar_mass", "sfr", "metallicity", "mag_g", "mag_r", "mag_i", "mag_z"]
OCTANT = {"ra": [0, 90], "dec": [0, 90]}
REDSHIFT_GRID = np.expm1(np.linspace(0, np.log(11), 4096))


def compute_distance_grid(file: h5py.File) -> NDArray[np.float64]:
    cosmology = FlatLambdaCDM(H0=100, Om0=file["Cosmology"].attrs["Omega_m"])
    return np.asarray(cosmology.comoving_distance(REDSHIFT_GRID).value)


def write_octant_with_numpy(directory: Path, section: Params, grid: NDArray[np.float64]) -> None:
    """Vectorised over the galaxies of each replica. It skips the replicas outside the cone."""
    with h5py.File(directory / "galaxies.h5") as file:
        box_size = file["Header"].attrs["BoxSize"]
        names = section.get("columns", set(file["Galaxies"]) - {"id"})
        columns = {name: file["Galaxies"][name][()] for name in names}
        columns["halo_id"] = file["Galaxies/id"][()]
        positions = np.array([file["Galaxies"][name][()] for name in "xyz"], float)
        velocities = np.array([file["Galaxies"]["v" + name][()] for name in "xyz"])
    max_distance = np.interp(section["redshift"][1], REDSHIFT_GRID, grid)
    parts = []
    points = itertools.product(range(math.ceil(max_distance / box_size)), repeat=3)
    for replica, point in enumerate(points):
        if box_size * math.hypot(*point) >= max_distance:
            continue
        x, y, z = positions + box_size * np.array(point)[:, None]
        distance = np.sqrt(x * x + y * y + z * z)
        rows = np.flatnonzero(distance < max_distance)
        x, y, z, distance, vx, vy, vz = (v[rows] for v in (x, y, z, distance, *velocities))
        redshift = np.interp(distance, grid, REDSHIFT_GRID)
        beta = (x * vx + y * vy + z * vz) / (distance * SPEED_OF_LIGHT)
        parts.append(
            {name: values[rows] for name, values in columns.items()}
            | {
                "replica": np.full(len(rows), replica),
                "snapshot": np.zeros(len(rows), np.int32),
                "ra": np.degrees(np.arctan2(y, x)) % 360,
                "dec": np.degrees(np.arcsin(z / distance)),
                "cosmological_redshift": redshift,
                "redshift": redshift + (1 + redshift) * beta,
            }
        )
    with h5py.File(directory / "numpy.h5", "w") as file:
        for name in parts[0]:
            file[f"Galaxies/{name}"] = np.concatenate([part[name] for part in parts])
        file["Galaxies/id"] = np.arange(len(file["Galaxies/ra"]))


def verify_cones(directory: Path) -> int:
    """Returns the row count. The peer's interpolated distances move a few rows at the far edge."""
    with h5py.File(directory / "cone.h5") as cone, h5py.File(directory / "numpy.h5") as peer:
        actual, expected = cone["Galaxies"], peer["Galaxies"]
        assert set(actual) == set(expected)
        np.testing.assert_allclose(len(actual["id"]), len(expected["id"]), rtol=1e-5, atol=2)
        for name in "ra", "dec", "redshift", "stellar_mass":
            means = [np.mean(group[name][()], dtype=float) for group in (actual, expected)]
            np.testing.assert_allclose(means[0], means[1], rtol=1e-4, err_msg=name)
        return len(actual["id"])


def run_benchmark(benchmark: Benchmark) -> None:
    directory, halo_count = benchmark.directory, benchmark.scale_count(1e6)
    generate_halos(benchmark, "hydro.h5", 5000, "hydro")
    generate_halos(benchmark, "dark.h5", halo_count, "dark")
    benchmark.time_stage("train", build_train_params(inputs=INPUTS, trees=4))
    halos = {"path": "dark.h5", "format": "galmap"}
    paint = {"halos": halos, "forest": "forest.h5", "estimates": ["draw"], "output": "galaxies.h5"}
    benchmark.time_stage("paint", {"paint": paint})
    with h5py.File(directory / "galaxies.h5") as file:
        box_size, grid = file["Header"].attrs["BoxSize"], compute_distance_grid(file)

    def build_section(box_repeats: float, **options: object) -> Params:
        distance = box_size * (6 / np.pi * box_repeats) ** (1 / 3)
        redshift = [0, float(np.interp(distance, grid, REDSHIFT_GRID))]
        section = {"catalogues": ["galaxies.h5"], "redshift": redshift, "output": "cone.h5"}
        return section | OCTANT | options

    for description, section in [
        ("7 painted columns", build_section(20, columns=OBSERVED_COLUMNS)),
        ("all 22 painted columns", build_section(20)),
    ]:
        seconds = benchmark.time_stage("lightcone", {"lightcone": section}, repeat_count=2)
        baseline_seconds, _ = benchmark.time_call(
            partial(write_octant_with_numpy, directory, section, grid)
        )
        row_count = verify_cones(directory)
        workload = f"`lightcone` of an octant, {description}"
        benchmark.record_rate(workload, row_count, seconds)
        benchmark.record_speedup(
            f"{workload}, {row_count:,} rows", seconds, "NumPy and h5py", baseline_seconds, 10
        )
        for name in "cone.h5", "numpy.h5":
            (directory / name).unlink()

    section = build_section(100, columns=OBSERVED_COLUMNS, randomise_replicas=True)
    seconds = benchmark.time_stage("lightcone", {"lightcone": section})
    with h5py.File(directory / "cone.h5") as file:
        row_count = len(file["Galaxies/id"])
    benchmark.record_rate("`lightcone`, randomised, 7 painted columns", row_count, seconds)
