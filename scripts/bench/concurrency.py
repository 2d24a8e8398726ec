"""The mean number of I/O calls in flight on 16 threads, with a throttled file system."""

import sys

import h5py
import polars as pl
from astropy.table import Table

from ._photometry import BANDS, build_fit_params, build_toy_library, make_map, make_survey
from .harness import ROOT, Benchmark, Params
from .painting import build_paint_params, build_train_params, generate_halos, write_halo_table

THROTTLE_SOURCE = ROOT.parent / "shared" / "tools" / "throttle_io.c"
BYTES_PER_SECOND = 5e6
THREAD_COUNT = 16
MIN_CALL_COUNT = 8
HEADINGS = ("Workload", "MB read and written", "Seconds", "Calls in flight", "Target")


def measure_calls_in_flight(
    benchmark: Benchmark, workload: str, input_name: str, stage: str, params: Params
) -> None:
    """Counts the catalogue and the output once each, however often they are transferred."""
    variables = {"THROTTLE_BYTES_PER_SECOND": BYTES_PER_SECOND}
    seconds = benchmark.time_preloaded(THROTTLE_SOURCE, variables, stage, params, THREAD_COUNT)
    names = input_name, params[stage]["output"]
    byte_count = sum((benchmark.directory / name).stat().st_size for name in names)
    call_count = byte_count / BYTES_PER_SECOND / seconds
    benchmark.report.add_row(
        HEADINGS,
        workload,
        f"{byte_count / 1e6:.0f}",
        f"{seconds:.1f}",
        f"{call_count:.1f}",
        benchmark.report.check_target(f"{MIN_CALL_COUNT}", call_count >= MIN_CALL_COUNT),
    )


def write_survey_formats(benchmark: Benchmark) -> dict[str, str]:
    """Writes the columns of survey.h5 that a fit reads. Returns the file names by format."""
    names = ["id", "redshift", *(f"{prefix}_{band}" for band in BANDS for prefix in "fe")]
    with h5py.File(benchmark.directory / "survey.h5") as file:
        columns = {name: file["Galaxies"][name][()] for name in names}
    with h5py.File(benchmark.directory / "table.h5", "w") as file:
        file.update(columns)
    Table(columns).write(benchmark.directory / "table.fits")
    pl.DataFrame(columns).write_csv(benchmark.directory / "table.csv")
    pl.DataFrame(columns).write_parquet(benchmark.directory / "table.parquet")
    return {
        "HDF5": "table.h5",
        "FITS": "table.fits",
        "text": "table.csv",
        "Parquet": "table.parquet",
    }


def run_benchmark(benchmark: Benchmark) -> None:
    if not THROTTLE_SOURCE.exists():
        print(f"skipping the concurrency benchmark: {THROTTLE_SOURCE} is missing", file=sys.stderr)
        return
    make_map(benchmark, build_toy_library(BANDS))
    make_survey(benchmark, benchmark.scale_count(4e6))
    for format_name, path in write_survey_formats(benchmark).items():
        params = build_fit_params(BANDS, method="best")
        params["fit"]["photometry"]["path"] = path
        measure_calls_in_flight(benchmark, f"`fit` from {format_name}", path, "fit", params)
    params = {"export": {"input": "survey.h5", "output": "export.fits"}}
    measure_calls_in_flight(benchmark, "`export` to FITS", "survey.h5", "export", params)

    halo_count = benchmark.scale_count(4e6)
    generate_halos(benchmark, "hydro.h5", 10_000, "hydro")
    generate_halos(benchmark, "dark.h5", halo_count, "dark")
    write_halo_table(benchmark, "halos.h5", halo_count)
    benchmark.time_stage("train", build_train_params())
    measure_calls_in_flight(benchmark, "`paint`", "halos.h5", "paint", build_paint_params())
