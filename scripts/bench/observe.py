"""A survey of a synthetic light cone in six bands, against the same algorithm in NumPy."""

from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from astropy.cosmology import FlatLambdaCDM
from numpy.typing import NDArray

from ._photometry import BANDS
from .harness import Benchmark, Params
from .painting import INPUTS, build_train_params, generate_halos

Array = NDArray[Any]


def to_float32(values: Any) -> Array:
    return np.asarray(values, np.float32)


LN_10 = float(np.log(10))
DEPTH = 26
MAX_REDSHIFT = 0.5
CHUNK_ROW_COUNT = 1 << 13  # the fastest for NumPy, whose temporaries then stay in cache
CANDIDATE_COUNT = 16
TOLERANCES = {
    "U": 0.08,
    "B": 0.05,
    "g": 0.02,
    "V": 0.05,
    "r": 0.02,
    "i": 0.02,
    "z": 0.02,
    "K": 0.15,
}
VEGA_MAGNITUDES = to_float32([0.77, -0.11, 0, 0, 0, 0, 0, 1.86])
BAND_SCALES = to_float32([1 / tolerance for tolerance in TOLERANCES.values()])
BAND_WEIGHTS = BAND_SCALES**2 / np.sum(BAND_SCALES**2)


class NumpyObserver:
    """As galmap, it searches the 16 candidates of a cell. It assumes that no value is missing."""

    def __init__(self, library: h5py.File, cosmology: FlatLambdaCDM) -> None:
        self.models = {k: v[()] for k, v in library["Models"].items() if k != "magnitude"}
        self.slices = library["Redshifts"][()]
        self.slices = to_float32(self.slices[self.slices < MAX_REDSHIFT + 0.1])
        distances = FlatLambdaCDM(70, 0.3).luminosity_distance(self.slices).to_value("pc")
        moduli = to_float32(5 * np.log10(np.maximum(distances / 10, 1)))
        self.magnitudes = library["Models/magnitude"][: len(moduli)] - moduli[:, None, None]
        self.grid = np.linspace(1e-6, self.slices[-1], 1024)
        self.distances = to_float32(cosmology.comoving_distance(self.grid).value / self.grid * 1e5)

        self.ebv = np.unique(self.models["ebv"])
        self.first_models = np.flatnonzero((self.models["ebv"] == 0) & (self.models["dust"] == 0))
        self.histories = {k: to_float32(v[self.first_models]) for k, v in self.models.items()}
        mass, metallicity = self.histories["stellar_mass"], self.histories["metallicity"]
        self.metallicity_range = metallicity.min(), metallicity.max()
        magnitudes = self.histories["standard_magnitude"] - VEGA_MAGNITUDES
        self.features, self.mean_magnitudes = self.compute_features(
            mass, self.histories["sfr"], metallicity, magnitudes
        )
        ages = [c.age(self.grid).to_value("yr") for c in (cosmology, FlatLambdaCDM(70, 0.3))]
        self.build_cells(np.minimum(*ages))

    def compute_features(
        self, mass: Array, sfr: Array, metallicity: Array, magnitudes: Array
    ) -> tuple[Array, Array]:
        mean = magnitudes @ BAND_WEIGHTS
        features = np.empty((len(mass), 11), np.float32)
        features[:, 0] = 4 * np.log10(metallicity.clip(*self.metallicity_range))
        features[:, 1] = 5 * np.log10(sfr / mass + 3e-12)
        features[:, 2] = 10 * np.log10(mass) + 4 * mean
        features[:, 3:] = (magnitudes - mean[:, None]) * BAND_SCALES
        return features, mean

    def build_cells(self, universe_ages: Array) -> None:
        ages = self.histories["age"]
        self.projection = np.eye(11, 3, dtype=np.float32)
        direction = np.cov(self.features[:, 2:].T, aweights=ages)[0]
        self.projection[2:, 2] = direction / np.linalg.norm(direction)
        points = self.features @ self.projection
        self.origin, extent = points.min(axis=0), np.ptp(points, axis=0)
        self.shape = np.minimum(extent.astype(int) + 1, [8, 24, 64])
        self.widths = to_float32(np.maximum(extent, 1e-3) / self.shape)
        centres = self.origin + (np.indices(self.shape).reshape(3, -1).T + 0.5) * self.widths
        distances = (points**2).sum(axis=1) - 2 * np.log(ages) - 2 * to_float32(centres) @ points.T
        max_ages = [ages[ages <= age].max() for age in universe_ages]
        class_ages, self.age_classes = np.unique(max_ages, return_inverse=True)
        self.candidates = np.concatenate(
            [
                np.argpartition(np.where(ages <= age, distances, np.inf), CANDIDATE_COUNT)[
                    :, :CANDIDATE_COUNT
                ]
                for age in class_ages
            ]
        )
        # With centred features, the square can be expanded in single precision.
        self.centre = np.average(self.features, axis=0, weights=ages)
        centred = self.features - self.centre
        self.cell_features = -2 * centred[self.candidates]
        self.cell_constants = ((centred**2).sum(axis=1) - 2 * np.log(ages))[self.candidates]

    def observe_chunk(self, cone: Params, random: np.random.Generator) -> Params:
        z, distance_z = to_float32(cone["redshift"]), to_float32(cone["cosmological_redshift"])
        magnitudes = np.stack([cone[f"mag_{band}"] for band in TOLERANCES], axis=1)
        mass, count = cone["stellar_mass"], len(z)
        features, mean = self.compute_features(mass, cone["sfr"], cone["metallicity"], magnitudes)
        bins = ((features @ self.projection - self.origin) / self.widths).astype(int)
        step = float(self.grid[1] - self.grid[0])
        cell = self.age_classes[(np.maximum(z, distance_z) / step).astype(int) + 1]
        cell = cell * self.shape.prod() + np.ravel_multi_index(bins.T, self.shape, mode="clip")
        scores = (self.cell_features.take(cell, axis=0) @ (features - self.centre)[..., None])[
            ..., 0
        ]
        scores += self.cell_constants.take(cell, axis=0)
        history = self.candidates[cell, scores.argmin(axis=1)]

        deviates = random.standard_normal((7, count), np.float32)
        log_ebv = 0.35 * np.log10(mass / 1e10) + 0.3 * (self.features[history, 1] / 5 + 10)
        ebv = 0.06 * np.exp(LN_10 * (log_ebv + 0.25 * deviates[6]))
        screen = np.searchsorted(to_float32(self.ebv[1:] + self.ebv[:-1]) / 2, ebv)
        model = self.first_models[history] + screen
        log_formed_mass = 0.4 * (self.mean_magnitudes[history] - mean)

        position = z / (self.slices[1] - self.slices[0])
        low = position.astype(np.int32)
        table = self.magnitudes.reshape(-1, self.magnitudes.shape[2])
        first, second = (
            table.take((low + i) * self.magnitudes.shape[1] + model, axis=0).T for i in (0, 1)
        )
        distance = distance_z * self.distances[(distance_z / step + 0.5).astype(int)]
        scale = 9.56 + log_formed_mass - 2 * np.log10(distance * (1 + z) ** 2 / (1 + distance_z))
        magnitude = first + (position - to_float32(low)) * (second - first)
        sky_error = np.float32(10 ** (0.4 * (23.9 - DEPTH)) / 5)
        flux = np.exp(LN_10 * (scale - 0.4 * magnitude)) + sky_error * deviates[:6]
        return (
            {name: cone[name] for name in ("id", "ra", "dec")}
            | {f"f_{band}": values for band, values in zip(BANDS, flux, strict=False)}
            | {f"e_{band}": np.full(count, sky_error) for band in BANDS[:6]}
            | {
                "redshift": z,
                "true_model": np.int32(model),
                "true_log_stellar_mass": log_formed_mass
                + np.log10(self.histories["stellar_mass"][history]),
                "true_log_sfr": log_formed_mass + np.log10(self.histories["sfr"][history]),
                "true_log_age": np.log10(self.histories["age"][history]),
                "true_ebv": to_float32(self.ebv)[screen],
            }
        )


def observe_with_numpy(directory: Path) -> None:
    names = ["id", "ra", "dec", "redshift", "cosmological_redshift", "stellar_mass", "sfr"]
    names += ["metallicity", *(f"mag_{band}" for band in TOLERANCES)]
    with h5py.File(directory / "cone.h5") as file, h5py.File(directory / "library.h5") as library:
        attributes = file["Cosmology"].attrs
        cosmology = FlatLambdaCDM(100 * attributes["h"], attributes["Omega_m"])
        observer = NumpyObserver(library, cosmology)
        cone = {name: file["Galaxies"][name][()] for name in names}
    random = np.random.default_rng(1)
    chunks = [
        observer.observe_chunk(
            {name: values[first : first + CHUNK_ROW_COUNT] for name, values in cone.items()}, random
        )
        for first in range(0, len(cone["id"]), CHUNK_ROW_COUNT)
    ]
    with h5py.File(directory / "numpy.h5", "w") as file:
        for name in chunks[0]:
            file[f"Galaxies/{name}"] = np.concatenate([chunk[name] for chunk in chunks])


def verify_surveys(directory: Path) -> int:
    """Returns the row count. The random numbers differ, and so do the candidates of a few cells."""
    with h5py.File(directory / "survey.h5") as survey, h5py.File(directory / "numpy.h5") as peer:
        actual, expected = survey["Galaxies"], peer["Galaxies"]
        assert set(actual) == set(expected)
        name = "true_log_stellar_mass"
        assert np.mean(np.abs(actual[name][()] - expected[name][()]) < 1e-4) > 0.95
        for name in "true_ebv", "f_u", "f_z", "e_r":
            medians = [np.percentile(group[name][()], [50, 90]) for group in (actual, expected)]
            np.testing.assert_allclose(medians[0], medians[1], rtol=0.02, err_msg=name)
        return len(actual["id"])


def make_inputs(benchmark: Benchmark) -> None:
    """Writes library.h5 with the default grids, and cone.h5 of about 1e7 rows."""
    generate_halos(benchmark, "hydro.h5", 20000, "hydro")
    benchmark.time_stage("train", build_train_params(inputs=INPUTS, trees=4))
    halos = {"path": "hydro.h5", "format": "galmap"}
    paint = {"halos": halos, "forest": "forest.h5", "estimates": ["draw"], "output": "galaxies.h5"}
    library = {
        "ssp": "spectra/*.ised",
        "filters": {band: f"spectra/{band}.res" for band in BANDS[:6]},
        "redshift": {"min": 0, "max": 6, "count": 151},
        "output": "library.h5",
    }
    mock = {"spectra": {"output": "spectra"}}
    benchmark.time_stage("run", {"mock": mock, "paint": paint, "library": library})
    with h5py.File(benchmark.directory / "galaxies.h5") as file:
        galaxy_count = np.count_nonzero(file["Galaxies/stellar_mass"][()] >= 1e6)
        density = galaxy_count / file["Header"].attrs["BoxSize"] ** 3
    sky_volume = FlatLambdaCDM(100, 0.3).comoving_volume(MAX_REDSHIFT).value
    sky_fraction = benchmark.scale_count(1e7) / (density * sky_volume)
    lightcone = {
        "catalogues": ["galaxies.h5"],
        "redshift": [0, MAX_REDSHIFT],
        "ra": [0, float(min(1440 * sky_fraction, 360))],
        "dec": [0, 30],
        "select": {"stellar_mass": {"min": 1e6}},
        "output": "cone.h5",
    }
    benchmark.time_stage("lightcone", {"lightcone": lightcone})


def run_benchmark(benchmark: Benchmark) -> None:
    make_inputs(benchmark)
    section = {"galaxies": "cone.h5", "library": "library.h5", "depth": DEPTH}
    section["output"] = "survey.h5"
    seconds = benchmark.time_stage("observe", {"observe": section}, repeat_count=2)
    baseline_seconds, _ = benchmark.time_call(partial(observe_with_numpy, benchmark.directory))
    row_count = verify_surveys(benchmark.directory)
    workload = "`observe` in six bands"
    benchmark.record_rate(workload, row_count, seconds)
    benchmark.record_speedup(
        f"{workload}, {row_count:,} rows", seconds, "NumPy and h5py", baseline_seconds, 10
    )
    limited = {"observe": section | {"magnitude_limit": {"i": 23}}}
    benchmark.measure_rate(f"{workload}, with a magnitude limit", row_count, "observe", limited)
