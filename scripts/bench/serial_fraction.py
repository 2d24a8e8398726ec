"""The fraction of each stage's CPU time that only one thread can spend, by phase."""

import re
from collections import defaultdict
from pathlib import Path

from ._photometry import BANDS, build_fit_params, build_toy_library
from .harness import LOG_NAME, Benchmark, Params
from .painting import build_paint_params, build_train_params

PROFILER_SOURCE = Path(__file__).with_name("serial_profiler.c")
THREAD_COUNT = 4
MAX_SERIAL_FRACTION = 0.01
MIN_LISTED_FRACTION = 0.001
HEADINGS = ("Workload", "CPU, s", "Serial", "Target", "Phases")


def parse_phases(log: str) -> tuple[dict[str, float], float]:
    """Returns the serial seconds of each phase, and the total CPU seconds.

    A phase ends at a line of the log, and is named by that line's first words.
    """
    phases: dict[str, float] = defaultdict(float)
    previous_seconds = total_seconds = 0.0
    for line, serial, total in re.findall(r"^\[.*?\] (.*)\ncpu (\S+) (\S+)$", log, re.MULTILINE):
        words = re.findall(r"\b[a-z]{2,}\b", line.split(":")[0])
        phases[" ".join(words[:3])] += float(serial) - previous_seconds
        previous_seconds, total_seconds = float(serial), float(total)
    return phases, total_seconds


def measure_stage(benchmark: Benchmark, workload: str, params: Params) -> None:
    (stage,) = params
    variables = {"PROFILED_THREAD_COUNT": THREAD_COUNT}
    benchmark.time_preloaded(PROFILER_SOURCE, variables, stage, params, THREAD_COUNT)
    phases, total_seconds = parse_phases((benchmark.directory / LOG_NAME).read_text())
    fraction = sum(phases.values()) / total_seconds
    benchmark.report.add_row(
        HEADINGS,
        workload,
        f"{total_seconds:.1f}",
        f"{fraction:.1%}",
        benchmark.report.check_target(f"{MAX_SERIAL_FRACTION:.0%}", fraction < MAX_SERIAL_FRACTION),
        ", ".join(
            f'"{name}" {seconds / total_seconds:.1%}'
            for name, seconds in phases.items()
            if seconds >= MIN_LISTED_FRACTION * total_seconds
        ),
    )


def measure_photometric_stages(benchmark: Benchmark) -> None:
    benchmark.time_stage("mock", {"mock": {"spectra": {"output": "spectra"}}})
    ebv = {"min": 0, "max": 1, "count": benchmark.scale_count(1500)}
    library = build_toy_library(BANDS, ebv=ebv, redshift={"min": 0.8, "max": 1.2, "count": 11})
    models = f"{16 * 41 * ebv['count']:,} models"
    measure_stage(benchmark, f"`library`, {models}", {"library": library})
    som = {"library": "library.h5", "output": "som.h5"}
    measure_stage(benchmark, f"`som`, {models}", {"som": som})

    benchmark.time_stage("run", {"library": build_toy_library(BANDS), "som": som})
    count = benchmark.scale_count(1e7)
    survey = {"library": "library.h5", "count": count, "output": "survey.h5"}
    measure_stage(benchmark, f"`mock`, {count:,} galaxies", {"mock": {"photometry": survey}})
    for method in "best", "posterior":
        params = build_fit_params(BANDS, method=method)
        measure_stage(benchmark, f"`fit`, `{method}`, {count:,} galaxies", params)
    for suffix in "fits", "csv":
        export = {"input": "fit.h5", "output": f"export.{suffix}"}
        measure_stage(benchmark, f"`export` to {suffix.upper()}", {"export": export})
        (benchmark.directory / export["output"]).unlink()

    count = benchmark.scale_count(30_000)
    benchmark.time_stage("mock", {"mock": {"photometry": survey | {"count": count}}})
    calibrate = build_fit_params(BANDS, output="calibration.h5")["fit"]
    measure_stage(benchmark, f"`calibrate`, {count:,} galaxies", {"calibrate": calibrate})


def measure_halo_stages(benchmark: Benchmark) -> None:
    training_count, count = benchmark.scale_count(1e6), benchmark.scale_count(2e7)
    boxes = {
        "hydro": {"count": training_count, "output": "hydro.h5"},
        "dark": {"count": count, "output": "dark.h5"},
    }
    measure_stage(benchmark, f"`mock`, {count:,} halos", {"mock": {"halos": boxes}})
    halos = {"path": "dark.h5", "format": "galmap"}
    features = {"halos": halos, "output": "features.h5"}
    measure_stage(benchmark, f"`features`, {count:,} halos", {"features": features})
    (benchmark.directory / "features.h5").unlink()
    measure_stage(benchmark, f"`train`, {training_count:,} halos", build_train_params())
    measure_stage(benchmark, f"`paint`, {count:,} halos", build_paint_params(halos=halos))
    clustering = {"catalogue": halos, "output": "clustering.h5"}
    measure_stage(benchmark, f"`clustering`, {count:,} halos", {"clustering": clustering})


def measure_survey_stages(benchmark: Benchmark) -> None:
    """Needs the spectra and the painted box of the earlier stages."""
    max_redshift = 0.14 * benchmark.scale ** (1 / 3)
    cone = {"catalogues": ["galaxies.h5"], "redshift": [0, max_redshift], "output": "cone.h5"}
    measure_stage(benchmark, f"`lightcone` to z = {max_redshift:.2f}", {"lightcone": cone})
    (benchmark.directory / "galaxies.h5").unlink()
    redshifts = {"min": 0, "max": 2 * max_redshift, "count": 16}
    benchmark.time_stage("library", {"library": build_toy_library(BANDS, redshift=redshifts)})
    survey = {"galaxies": "cone.h5", "library": "library.h5", "depth": 25, "output": "survey.h5"}
    measure_stage(benchmark, "`observe`, that cone", {"observe": survey})


def run_benchmark(benchmark: Benchmark) -> None:
    measure_photometric_stages(benchmark)
    measure_halo_stages(benchmark)
    measure_survey_stages(benchmark)
