"""Methods `best` and `posterior` against NumPy on BLAS, and map training against Somoclu.

MiniSom is used if Somoclu is not installed. To build Somoclu, install wheel, remove nvcc from PATH
and run `pip install --no-build-isolation somoclu`.
"""

import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
from astropy.cosmology import FlatLambdaCDM
from numpy.typing import NDArray
from scipy.spatial import cKDTree

from ._photometry import (
    BANDS,
    HAS_REAL_DATA,
    build_fit_params,
    build_toy_library,
    copy_real_survey,
    make_map,
    make_survey,
)
from .harness import Benchmark

MAP_ROW_COUNT, MAP_COLUMN_COUNT = 80, 60
BASELINE_SUBSAMPLING = 10  # NumPy fits 1/10 of the galaxies, and its time is multiplied by 10
REPEAT_COUNT = 3
ERROR_FLOOR = 0.05
FloatArray = NDArray[np.float32]


@dataclass
class Cells:
    """The occupied cells of one slice."""

    flux: FloatArray  # [band, cell]
    flux_squared: FloatArray
    count: FloatArray
    centre: FloatArray  # [cell, property]
    moments: FloatArray  # [cell, 1 + 2 properties]


def read_cells(file: h5py.File, index: int) -> Cells:
    count = file["Cells/models"][index]
    flux = np.ascontiguousarray(file["Cells/template"][index][count > 0].T)
    centre, count = file["Cells/centre"][index][count > 0], count[count > 0].astype(np.float32)
    moments = count[:, None] * np.hstack([np.ones_like(centre[:, :1]), centre, centre**2])
    return Cells(flux, flux**2, count, centre, moments)


def fit_amplitudes(
    cells: Cells, flux: FloatArray, weight: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Returns each cell's best amplitude and the resulting reduction in chi-square."""
    dot, amplitude = (flux * weight) @ cells.flux, weight @ cells.flux_squared
    np.divide(dot, amplitude, out=amplitude)
    dot *= amplitude
    return amplitude, dot


def fit_best(cells: Cells, flux: FloatArray, weight: FloatArray) -> FloatArray:
    amplitude, chi2_reduction = fit_amplitudes(cells, flux, weight)
    cell = chi2_reduction.argmax(axis=1)
    mass: FloatArray = cells.centre[cell, 0] + np.log10(amplitude[np.arange(len(cell)), cell])
    return mass


def fit_posterior(cells: Cells, flux: FloatArray, weight: FloatArray) -> FloatArray:
    """Computes means and variances, which are cheaper than galmap's percentiles."""
    amplitude, likelihood = fit_amplitudes(cells, flux, weight)
    likelihood -= likelihood.max(axis=1, keepdims=True)
    likelihood *= 0.5
    np.exp(np.maximum(likelihood, -60, out=likelihood), out=likelihood)
    # Without AVX-512, NumPy vectorises log but not log10.
    np.log(np.abs(amplitude, out=amplitude), out=amplitude)
    sums = likelihood @ cells.moments
    likelihood *= amplitude
    scaled = likelihood @ cells.moments[:, :4]
    likelihood *= amplitude
    _ = likelihood @ cells.count
    mass: FloatArray = (sums[:, 1] + scaled[:, 0] / np.log(10)) / sums[:, 0]
    return mass


@dataclass
class Survey:
    flux: FloatArray  # [galaxy, band]
    weight: FloatArray
    rows: list[NDArray[np.intp]]  # row indices, per slice
    cells: list[Cells]
    log_distance_factor: FloatArray

    def fit_masses(
        self,
        method: Callable[[Cells, FloatArray, FloatArray], FloatArray],
        batch_size: int,
        max_row_count: int | None = None,
    ) -> FloatArray:
        mass = np.zeros(len(self.flux), np.float32)
        for cells, rows in zip(self.cells, self.rows, strict=True):
            flux, weight = self.flux[rows[:max_row_count]], self.weight[rows[:max_row_count]]
            for first in range(0, len(flux), batch_size):
                batch = slice(first, first + batch_size)
                mass[rows[:max_row_count][batch]] = method(cells, flux[batch], weight[batch])
        return mass + self.log_distance_factor


def read_survey(benchmark: Benchmark, count: int) -> Survey:
    with h5py.File(benchmark.directory / "survey.h5") as file:
        redshift = file["Galaxies/redshift"][:count]
        flux, error = (
            np.stack([file[f"Galaxies/{kind}_{band}"][:count] for band in BANDS], axis=1)
            for kind in "fe"
        )
    with h5py.File(benchmark.directory / "som.h5") as file:
        slices = file["Cells/slice_redshift"][()]
        cells = [read_cells(file, index) for index in range(len(slices))]
    nearest = np.searchsorted((slices[1:] + slices[:-1]) / 2, redshift)
    return Survey(
        np.nan_to_num(flux),
        np.nan_to_num(1 / (error**2 + (ERROR_FLOOR * flux) ** 2)),
        [np.flatnonzero(nearest == index) for index in range(len(slices))],
        cells,
        np.interp(redshift, slices, 0.4 * FlatLambdaCDM(70, 0.3).distmod(slices).value).astype(
            np.float32
        ),
    )


def time_fit(benchmark: Benchmark, sample: str, count: int, name: str, min_speedup: float) -> None:
    """Alternates galmap and NumPy, as the machine's speed varies, and keeps the minimum times."""
    method = {"best": fit_best, "posterior": fit_posterior}[name]
    survey = read_survey(benchmark, count // BASELINE_SUBSAMPLING)

    def time_batch_size(batch_size: int) -> float:
        return benchmark.time_call(
            lambda: survey.fit_masses(method, batch_size, max_row_count=256)
        )[0]

    galmap_times, baseline_times = [], []
    with np.errstate(invalid="ignore", divide="ignore"):
        batch_size = min([8, 16, 32, 64, 128, 256], key=time_batch_size)
        for _ in range(REPEAT_COUNT):
            (benchmark.directory / "fit.h5").unlink(missing_ok=True)
            galmap_times.append(benchmark.time_stage("fit", build_fit_params(BANDS, method=name)))
            seconds, expected = benchmark.time_call(lambda: survey.fit_masses(method, batch_size))
            baseline_times.append(seconds * BASELINE_SUBSAMPLING)

    with h5py.File(benchmark.directory / "fit.h5") as file:
        difference = np.abs(file["Galaxies/log_stellar_mass"][: len(expected)] - expected)
    # galmap reports the posterior median, the baseline its mean.
    assert np.nanpercentile(difference, 90) < (0.001 if name == "best" else 0.06)
    workload = f"`{name}`, {count:,} {sample} galaxies"
    benchmark.record_speedup(
        workload, min(galmap_times), "NumPy on BLAS", min(baseline_times), min_speedup
    )


def train_somoclu(colours: FloatArray, epoch_count: int) -> Any:
    somoclu = importlib.import_module("somoclu")
    som = somoclu.Somoclu(
        MAP_COLUMN_COUNT, MAP_ROW_COUNT, initialization="pca", compactsupport=True
    )
    som.train(
        colours, epoch_count, radius0=10, radiusN=1, radiuscooling="exponential", scale0=1, scaleN=1
    )
    return som.codebook


def train_minisom(colours: FloatArray, epoch_count: int) -> Any:
    minisom = importlib.import_module("minisom")
    som = minisom.MiniSom(
        MAP_ROW_COUNT,
        MAP_COLUMN_COUNT,
        colours.shape[1],
        5,
        sigma_decay_function="inverse_decay_to_one",
        random_seed=1,
    )
    som.pca_weights_init(colours)
    som.train(colours, epoch_count, random_order=True, use_epochs=True)
    return som.get_weights()


def time_training(benchmark: Benchmark) -> None:
    """Trains the baseline for 6 epochs, or 12 if its quantisation error exceeds galmap's."""
    som = {"library": "library.h5", "redshift": 1, "output": "paper.h5"}
    seconds = benchmark.time_stage("som", {"som": som}, repeat_count=3)
    with h5py.File(benchmark.directory / "paper.h5") as file:
        magnitude = file["Models/magnitude"][np.abs(file["Redshifts"][()] - 1).argmin()]
        neurons = file["Map/colour"][()]
    colours = np.ascontiguousarray(-np.diff(magnitude, axis=1))

    def compute_quantisation_error(weights: Any) -> float:
        return float(
            cKDTree(weights.reshape(MAP_ROW_COUNT * MAP_COLUMN_COUNT, -1)).query(colours)[0].mean()
        )

    has_somoclu = importlib.util.find_spec("somoclu") is not None
    name, train, min_speedup = (
        ("Somoclu", train_somoclu, 5) if has_somoclu else ("MiniSom", train_minisom, 50)
    )
    galmap_error = compute_quantisation_error(neurons)
    for epoch_count in (6, 12):
        baseline_seconds, weights = benchmark.time_call(lambda: train(colours, epoch_count))  # noqa: B023
        baseline_error = compute_quantisation_error(weights)
        if baseline_error <= galmap_error:
            break
    workload = (
        f"Train the {MAP_ROW_COUNT} x {MAP_COLUMN_COUNT} map "
        f"to a quantisation error of {galmap_error:.4f} mag"
    )
    benchmark.record_speedup(
        workload,
        seconds,
        f"{name}, {epoch_count} epochs, {baseline_error:.4f} mag",
        baseline_seconds,
        min_speedup,
    )


def time_fits(benchmark: Benchmark, sample: str, count: int) -> None:
    time_fit(benchmark, sample, count, "best", min_speedup=6)
    time_fit(benchmark, sample, count, "posterior", min_speedup=5)


def run_benchmark(benchmark: Benchmark) -> None:
    count = benchmark.scale_count(4e6)
    make_map(benchmark, build_toy_library(BANDS))
    make_survey(benchmark, count)
    time_fits(benchmark, "mock", count)
    for sample in ("massive", "faint") if HAS_REAL_DATA else ():
        copy_real_survey(benchmark, sample, count)
        time_fits(benchmark, f"{sample} 3D-HST", count)
    time_training(benchmark)
