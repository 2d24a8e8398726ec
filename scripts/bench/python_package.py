"""Forest.paint and Map.fit on arrays, against the command on the same rows in a file."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

import galmap
import h5py
import numpy as np

from ._photometry import BANDS, build_fit_params, build_toy_library, make_map, make_survey
from .harness import Benchmark, Params
from .painting import build_paint_params, build_train_params, generate_halos, write_halo_table

HEADINGS = ("Workload", "Rows", "Command, s", "Python, s", "Ratio", "Target", "1,000 rows, ms")
MAX_TIME_RATIO = 1.2
SMALL_ROW_COUNT = 1000


def compare_with_command(
    benchmark: Benchmark,
    workload: str,
    params: Params,
    row_count: int,
    load_model: Callable[[], Any],
    process_rows: Callable[[Any, int], Mapping[str, np.ndarray]],
) -> None:
    """Both large timings include loading the model, and the command's excludes its flush."""
    ((stage, section),) = params.items()
    command_times, python_times = [], []
    for _ in range(3):
        timing = benchmark.time_commands(benchmark.build_command(stage, params))
        command_times.append(timing - timing.flush_seconds)
        seconds, columns = benchmark.time_call(lambda: process_rows(load_model(), row_count))
        python_times.append(seconds)
    with h5py.File(benchmark.directory / section["output"]) as file:
        for name, dataset in file["Galaxies"].items():
            if dataset[()].tobytes() != columns[name].tobytes():
                raise RuntimeError(f"{workload}: the column {name} differs from the command's")
    model = load_model()
    small_times = [
        benchmark.time_call(lambda: process_rows(model, SMALL_ROW_COUNT))[0] for _ in range(11)
    ]
    ratio = min(python_times) / min(command_times)
    benchmark.report.add_row(
        HEADINGS,
        workload,
        f"{row_count:,}",
        f"{min(command_times):.2f}",
        f"{min(python_times):.2f}",
        f"{ratio:.2f}",
        benchmark.report.check_target(f"{MAX_TIME_RATIO:g}", ratio <= MAX_TIME_RATIO),
        f"{1e3 * np.median(small_times):.1f}",
    )


def measure_painting(benchmark: Benchmark) -> None:
    row_count = benchmark.scale_count(4_000_000)
    generate_halos(benchmark, "hydro.h5", 50_000, "hydro")
    generate_halos(benchmark, "dark.h5", row_count, "dark")
    write_halo_table(benchmark, "halos.h5", row_count)
    benchmark.time_stage("train", build_train_params())
    with h5py.File(benchmark.directory / "halos.h5") as file:
        halos = {name: dataset[()] for name, dataset in file.items()}

    def measure_estimates(estimates: list[str]) -> None:
        compare_with_command(
            benchmark,
            f"paint, {' and '.join(estimates)}",
            build_paint_params(estimates=estimates),
            row_count,
            lambda: galmap.Forest(benchmark.directory / "forest.h5"),
            lambda forest, count: forest.paint(
                {name: values[:count] for name, values in halos.items()},
                estimates=estimates,
                device="cpu",
            ),
        )

    measure_estimates(["draw", "mean"])
    measure_estimates(["draw"])


def measure_fit(benchmark: Benchmark, method: str, has_redshifts: bool, row_count: int) -> None:
    make_survey(benchmark, row_count)
    with h5py.File(benchmark.directory / "survey.h5") as file:
        survey = file["Galaxies"]
        flux, error = (np.stack([survey[f"{p}_{band}"] for band in BANDS], axis=1) for p in "fe")
        redshift, ids = survey["redshift"][()], survey["id"][()]
    params = build_fit_params(BANDS, method=method)
    if not has_redshifts:
        del params["fit"]["photometry"]["redshift"]
    compare_with_command(
        benchmark,
        f"`{method}`, {'known' if has_redshifts else 'free'} redshifts",
        params,
        row_count,
        lambda: galmap.Map(benchmark.directory / "som.h5"),
        lambda som, count: som.fit(
            flux[:count],
            error[:count],
            redshift=redshift[:count] if has_redshifts else None,
            id=ids[:count],
            method=method,
            device="cpu",
        ),
    )


def run_benchmark(benchmark: Benchmark) -> None:
    warnings.simplefilter("ignore", galmap.GalmapWarning)
    measure_painting(benchmark)
    make_map(benchmark, build_toy_library(BANDS))
    measure_fit(benchmark, "best", True, benchmark.scale_count(4_000_000))
    measure_fit(benchmark, "posterior", True, benchmark.scale_count(1_000_000))
    measure_fit(benchmark, "posterior", False, benchmark.scale_count(50_000))
