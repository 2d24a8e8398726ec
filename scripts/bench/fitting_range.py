"""Throughput of every fit method, `library` and `som`, over a range of input shapes."""

import h5py
import numpy as np

from ._photometry import BANDS, build_fit_params, build_toy_library, make_map, make_survey
from .harness import Benchmark

OTHER_BANDS = [BANDS[:6], BANDS + [f"m{i}" for i in range(1, 19)]]
DEPTH = {"faint": 24.5, "bright": 28}
ALL_REDSHIFTS = {"min": 0, "max": 6, "count": 151}
SURVEY_REDSHIFTS = {"min": 0.05, "max": 4}


def sort_survey_by_cell(benchmark: Benchmark) -> None:
    """Sorts the survey by the last fit's cells, so that adjacent rows are similar."""
    with h5py.File(benchmark.directory / "fit.h5") as file:
        order = np.lexsort([file["Galaxies/redshift"][()], file["Galaxies/cell"][()]])
    with h5py.File(benchmark.directory / "survey.h5", "r+") as file:
        for column in file["Galaxies"].values():
            column[...] = column[()][order]


def time_method(
    benchmark: Benchmark, method: str, kind: str, row_count: int, bands: list[str]
) -> None:
    benchmark.measure_rate(
        f"`{method}`, {kind}",
        row_count,
        "fit",
        build_fit_params(bands, method=method),
        repeat_count=1,
    )


def time_twelve_bands(benchmark: Benchmark, row_count: int) -> None:
    make_map(benchmark, build_toy_library(BANDS))
    for kind, depth in DEPTH.items():
        make_survey(benchmark, row_count, depth=depth)
        for method in ("best", "posterior"):
            time_method(benchmark, method, kind, row_count, BANDS)
    make_survey(benchmark, 32 * row_count)
    benchmark.measure_core_scaling(
        f"`posterior`, {32 * row_count:,} galaxies", "fit", build_fit_params(BANDS), "fitting:"
    )
    make_survey(benchmark, row_count)
    time_method(benchmark, "exact", "12 bands", row_count, BANDS)
    time_method(benchmark, "posterior", "shuffled rows", row_count, BANDS)
    benchmark.measure_plot_rate("`plot` of a fit", row_count, "fit.h5")
    sort_survey_by_cell(benchmark)
    time_method(benchmark, "posterior", "ordered rows", row_count, BANDS)
    make_survey(benchmark, 1000)
    for method in ("posterior", "exact", "paper"):
        time_method(benchmark, method, "a small catalogue", 1000, BANDS)


def time_small_catalogue(benchmark: Benchmark, bands: list[str]) -> None:
    """Fits 1,000 rows with a map of 151 slices, where building the template index dominates."""
    make_map(benchmark, build_toy_library(bands, redshift=ALL_REDSHIFTS))
    for kind, depth in DEPTH.items():
        make_survey(benchmark, 1000, depth=depth, redshift=SURVEY_REDSHIFTS)
        for method in ("posterior", "exact"):
            params = build_fit_params(bands, method=method, free_redshift="all")
            workload = f"`{method}`, free redshift, {len(bands)} bands, {kind}"
            benchmark.measure_rate(workload, 1000, "fit", params, repeat_count=3)
    workload = f"`exact`, known redshifts to 4, {len(bands)} bands"
    benchmark.measure_rate(
        workload, 1000, "fit", build_fit_params(bands, method="exact"), repeat_count=3
    )


def time_free_redshift(benchmark: Benchmark, row_count: int) -> None:
    make_map(benchmark, build_toy_library(BANDS, redshift=ALL_REDSHIFTS))
    make_survey(benchmark, row_count, redshift=SURVEY_REDSHIFTS)
    for bands in (BANDS[:6], BANDS):
        params = build_fit_params(bands, free_redshift="all")
        benchmark.measure_rate(
            f"Free redshift, {len(bands)} bands", row_count, "fit", params, repeat_count=1
        )
    make_survey(benchmark, 5 * row_count, redshift=SURVEY_REDSHIFTS)
    benchmark.measure_core_scaling(
        f"Free redshift, {5 * row_count:,} galaxies", "fit", params, "fitting:"
    )


def time_large_library(benchmark: Benchmark) -> None:
    ebv = {"min": 0, "max": 1, "count": benchmark.scale_count(1500)}
    library = build_toy_library(BANDS, ebv=ebv, redshift={"min": 0.8, "max": 1.2, "count": 11})
    model_count = 16 * 41 * ebv["count"]
    benchmark.measure_rate(
        "`library`, models at 11 redshifts", model_count, "library", {"library": library}
    )
    som = {"library": "library.h5", "output": "som.h5"}
    benchmark.measure_core_scaling(
        f"`som`, {model_count:,} models", "som", {"som": som}, "mapping:"
    )


def run_benchmark(benchmark: Benchmark) -> None:
    row_count = benchmark.scale_count(2.5e5)
    time_twelve_bands(benchmark, row_count)
    for bands in OTHER_BANDS:
        make_map(benchmark, build_toy_library(bands))
        make_survey(benchmark, row_count)
        for method in ("best", "posterior"):
            time_method(benchmark, method, f"{len(bands)} bands", row_count, bands)
    for bands in (BANDS, OTHER_BANDS[-1]):
        time_small_catalogue(benchmark, bands)
    time_free_redshift(benchmark, row_count // 16)
    time_large_library(benchmark)
