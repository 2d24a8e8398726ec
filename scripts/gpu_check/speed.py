"""Throughput of the GPU, the CPU and PyTorch. Targets are for one H100 with 16 cores."""

import importlib
import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import h5py
import numpy as np

from .io_limit import measure_io_seconds
from .runner import BANDS, CheckError, Runner, build_fit_section, build_paint_section

MIN_IO_FRACTION = 0.7
MAX_HOST_NANOSECONDS = 5
RANK_COUNT = 4
TIMING_PATTERN = r"a row took (\S+) ns in kernels, and (\S+) ns on the host"
PASS_PATTERN = r"(?:fitting|painting): \d+ \w+ in \S+ s, (\S+) \w+/s"


@dataclass
class Timing:
    seconds: float  # of the whole process
    log: str

    def parse_values(self, pattern: str) -> list[float]:
        match = re.search(pattern, self.log)
        if not match:
            raise CheckError(f"pattern '{pattern}' is not in the log:\n{self.log}")
        return [float(value) for value in match.groups()]


def print_result(workload: str, quantity: str, value: float, target: str = "") -> None:
    print(f"| {workload} | {quantity} | {value:.3g} | {target} |", flush=True)


def print_with_minimum(workload: str, quantity: str, value: float, minimum: float) -> None:
    print_result(workload, quantity, value, f"{minimum:g}" + (", missed" * (value < minimum)))


def time_job(runner: Runner, device: str, **sections: Any) -> Timing:
    (runner.directory / "out.h5").unlink(missing_ok=True)
    start_time = time.perf_counter()
    log = runner.run(device, **sections)
    return Timing(time.perf_counter() - start_time, log)


def set_thread_count(runner: Runner, thread_count: int) -> Runner:
    return replace(runner, environment=runner.environment | {"OMP_NUM_THREADS": str(thread_count)})


def measure_resident_rate(runner: Runner, workload: str, target: float, **sections: Any) -> None:
    """The limit leaves the main thread and one worker, so that no two batches overlap."""
    variables = {"OMP_NUM_THREADS": "1", "OMP_THREAD_LIMIT": "2"}
    timing = time_job(
        replace(runner, environment=runner.environment | variables), "gpu", **sections
    )
    kernel_nanoseconds, host_nanoseconds = timing.parse_values(TIMING_PATTERN)
    print_with_minimum(workload, "Resident, rows/s", 1e9 / kernel_nanoseconds, target)
    host_target = f"{MAX_HOST_NANOSECONDS}" + ", missed" * (host_nanoseconds > MAX_HOST_NANOSECONDS)
    print_result(workload, "Host, ns a row", host_nanoseconds, host_target)


def measure_file_rates(
    runner: Runner, workload: str, row_count: int, input_name: str, **sections: Any
) -> float:
    """Returns the GPU's rate. Its output remains in out.h5."""
    for device in "cpu", "gpu":
        timing = time_job(runner, device, **sections)
        print_result(workload, f"Whole process, {device}, rows/s", row_count / timing.seconds)
        print_result(workload, f"Pass, {device}, rows/s", timing.parse_values(PASS_PATTERN)[0])
    output_bytes = (runner.directory / "out.h5").stat().st_size
    io_seconds = measure_io_seconds(runner.directory / input_name, output_bytes)
    print_result(workload, "Only reading and writing, rows/s", row_count / io_seconds)
    print_with_minimum(workload, "Fraction of that", io_seconds / timing.seconds, MIN_IO_FRACTION)
    return row_count / timing.seconds


def measure_baseline_rate(runner: Runner, method: str) -> float:
    with h5py.File(runner.directory / "out.h5") as file:
        error_floor, actual = file["Header"].attrs["ErrorFloor"], file["Galaxies/log_ssfr"][()]
    seconds, expected = importlib.import_module(".baseline", __package__).run_fit(
        runner, method, error_floor
    )
    # galmap reports the posterior median, the baseline its mean.
    tolerance = 1e-3 if method == "best" else 0.15
    difference = np.nanpercentile(np.abs(actual - expected), 75)
    if not difference < tolerance:
        raise CheckError(
            f"method {method}: log_ssfr differs between PyTorch and galmap by {difference:.3g} dex "
            f"(75th percentile), tolerance {tolerance}"
        )
    return float(len(actual) / seconds)


def compare_devices(runner: Runner, workload: str, *devices: str, **sections: Any) -> None:
    for device in devices or ("cpu", "gpu"):
        seconds = time_job(runner, device, **sections).seconds
        print_result(workload, f"Whole process, {device}, s", seconds)


def measure_painting(runner: Runner, _with_baseline: bool) -> None:
    row_count, workload = runner.scale_count(3e7), "Mean of 100 trees, 13 targets"
    runner.make_halos(runner.scale_count(50_000, minimum=2000), row_count)
    runner.make_forest(trees=100, inputs=["dm_mass", "vmax", "velocity_dispersion", "spin"])
    paint = build_paint_section("mean")
    measure_resident_rate(runner, workload, 1e8, paint=paint)
    measure_file_rates(runner, workload, row_count, "dark.h5", paint=paint)
    halos = paint["halos"]
    compare_devices(runner, "`features`", features={"halos": halos, "output": "out.h5"})
    runner.make_halos(2000, runner.scale_count(1e7))
    bins = [0.1, 0.3, 1, 3, 10, 20][: runner.scale_count(6, minimum=3)]
    clustering = {"catalogue": halos, "bins": bins, "output": "out.h5"}
    compare_devices(runner, "`clustering`", clustering=clustering)


def measure_known_redshifts(runner: Runner, with_baseline: bool) -> None:
    row_count = runner.scale_count(3e7)
    runner.make_survey(row_count)
    for method, target in ("best", 2e8), ("posterior", 6e7):
        workload, fit = f"`{method}`, 12 bands", build_fit_section(method=method)
        measure_resident_rate(runner, workload, target, fit=fit)
        measure_file_rates(runner, workload, row_count, "survey.h5", fit=fit)

    thread_count = max(len(os.sched_getaffinity(0)) // RANK_COUNT, 1)
    launcher = ["mpirun", "--oversubscribe", "--bind-to", "none", "-np", str(RANK_COUNT)]
    mpi_runner = replace(set_thread_count(runner, thread_count), gpu_launcher=launcher)
    seconds = time_job(mpi_runner, "gpu", fit=fit).seconds
    print_result(workload, f"Whole process, gpu, {RANK_COUNT} ranks, rows/s", row_count / seconds)

    runner.make_survey(runner.scale_count(3e6))
    for method in ("best", "posterior") if with_baseline else ():
        runner.run("gpu", fit=build_fit_section(method=method))
        rate = measure_baseline_rate(runner, method)
        print_result(f"`{method}`, 12 bands", "PyTorch, in memory, rows/s", rate)
    compare_devices(runner, "`exact`, 12 bands", fit=build_fit_section(method="exact"))
    runner.make_survey(1000 if runner.scale >= 1 else 10)
    compare_devices(runner, "A small fit", "cpu", "auto", "gpu", fit=build_fit_section())


def measure_free_redshifts(runner: Runner, with_baseline: bool) -> None:
    workload, bands = "`posterior`, 6 bands, z free from 0 to 6", BANDS[:6]
    runner = runner.create_subdirectory("free")
    library = {
        "preset": "default",
        "filters": {band: f"spectra/{band}.res" for band in bands},
        "redshift": {"min": 0, "max": 6, "count": runner.scale_count(151, minimum=7)},
        "ebv": None if runner.scale >= 1 else [0, 0.3],
    }
    runner.make_map(library, shape=[runner.scale_count(side, minimum=4) for side in (80, 60)])
    som = {"library": "library.h5", "output": "out.h5", "epochs": runner.scale_count(24)}
    compare_devices(runner, "`som`", som=som | {"shape": [runner.scale_count(80, minimum=4)] * 2})

    fit = build_fit_section(redshift=None, bands=bands)
    rates = {}
    for device, count in ("cpu", 5e5), ("gpu", 2e7):
        row_count = runner.scale_count(count)
        runner.make_survey(row_count, library="library.h5")
        timing = time_job(runner, device, fit=fit)
        rates[device] = row_count / timing.seconds
        print_result(workload, f"Whole process, {device}, rows/s", rates[device])
        print_result(workload, f"Pass, {device}, rows/s", timing.parse_values(PASS_PATTERN)[0])
    print_with_minimum(workload, "Times the CPU", rates["gpu"] / rates["cpu"], 10)
    runner.make_survey(runner.scale_count(4e6), library="library.h5")
    measure_resident_rate(runner, workload, 3e6, fit=fit)
    if with_baseline:
        baseline = importlib.import_module(".free_redshift_baseline", __package__)
        rate = baseline.measure_rate(runner)
        print_result(workload, "PyTorch, in memory, rows/s", rate)
        print_with_minimum(workload, "Times PyTorch", rates["gpu"] / rate, 5)


HEADING = "| Work | Quantity | Value | Target |\n|---|---|--:|--:|"
BENCHMARKS: dict[str, Callable[[Runner, bool], None]] = {
    "halos": measure_painting,
    "known-redshift": measure_known_redshifts,
    "free-redshift": measure_free_redshifts,
}
