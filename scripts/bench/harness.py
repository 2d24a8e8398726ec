"""Timed runs of galmap and of baselines, and Markdown tables of the results."""

import math
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import yaml

ROOT = Path(__file__).resolve().parents[2]
PROGRAM = ROOT / "build" / "galmap"
CORES = sorted(os.sched_getaffinity(0))  # read before the process is pinned to one core
LOG_NAME = "galmap.log"
LOG_RESOLUTION = 0.01  # seconds
# Shared memory only: probing for network transports adds 0.3 s to MPI_Init.
SINGLE_NODE_MPI = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,vader"}
Result = TypeVar("Result")
Params = dict[str, Any]

SPEEDUP_HEADINGS = (
    "Workload",
    "galmap, s",
    "Flush, s",
    "Baseline",
    "Baseline, s",
    "Speedup",
    "Target",
)
RATE_HEADINGS = ("Workload", "Rows", "Seconds", "Rows/s")
SIZE_SCALING_HEADINGS = ("Workload", "Rows", "Seconds", "Ten times the rows, s", "Time ratio")
CORE_SCALING_HEADINGS = (
    "Workload",
    "One core, s",
    "Two jobs",
    "Two threads",
    "Two ranks",
    "Relative speed with AVX2",
)


class Timing(float):
    """A job's elapsed seconds, of which `flush_seconds` went to flushing its outputs to disk."""

    flush_seconds = 0.0


@dataclass
class Report:
    """Markdown tables, keyed by their headings."""

    tables: dict[tuple[str, ...], list[str]] = field(default_factory=dict)
    is_below_target: bool = False

    def add_row(self, headings: tuple[str, ...], *fields: str) -> None:
        row = f"| {' | '.join(fields)} |"
        self.tables.setdefault(headings, []).append(row)
        print(row, file=sys.stderr)

    def check_target(self, target_text: str, is_met: bool) -> str:
        """Records whether a target is met, and returns its field for a row."""
        self.is_below_target |= not is_met
        return target_text + ("" if is_met else ", missed")

    def print_tables(self) -> None:
        for headings, rows in self.tables.items():
            rule = "".join(
                "---|" if name in ("Workload", "Baseline", "Phases") else "--:|"
                for name in headings
            )
            print(f"\n| {' | '.join(headings)} |", f"|{rule}", *rows, sep="\n")


@dataclass
class Benchmark:
    """Runs in `directory`, on inputs of `scale` times the default size."""

    directory: Path
    report: Report
    scale: float = 1

    def scale_count(self, default_count: float) -> int:
        return max(round(default_count * self.scale), 1)

    def build_command(
        self,
        stage: str,
        params: Params,
        thread_count: int = 1,
        rank_count: int = 1,
        job_index: int = 0,
    ) -> list[str]:
        """Builds a command pinned to the last cores, excluding the last `job_index` of them."""
        name = f"params-{job_index}.yml"
        (self.directory / name).write_text(yaml.safe_dump(params, sort_keys=False))
        cores = CORES[: len(CORES) - job_index][-thread_count * rank_count :]
        command = ["taskset", "-c", ",".join(map(str, cores))]
        if rank_count > 1:
            command += ["env", *(f"{key}={value}" for key, value in SINGLE_NODE_MPI.items())]
            command += [
                "mpirun",
                "--allow-run-as-root",
                "--bind-to",
                "none",
                "-np",
                str(rank_count),
            ]
        command += [str(PROGRAM), stage, name, "--threads", str(thread_count)]
        return [*command, "--set", "device=cpu"]

    def time_commands(self, *commands: list[str]) -> Timing:
        """Runs `commands` concurrently and returns the elapsed seconds. Logs to LOG_NAME."""
        os.sync()  # keeps write-back of the inputs out of the timing
        with (self.directory / LOG_NAME).open("w") as log:
            start_time = time.perf_counter()
            processes = [
                subprocess.Popen(command, cwd=self.directory, stdout=log) for command in commands
            ]
            if max(abs(process.wait()) for process in processes):
                raise RuntimeError(f"galmap failed: {commands}")
            timing = Timing(time.perf_counter() - start_time)
        flushes = re.findall(r"flushed in (\S+) s", (self.directory / LOG_NAME).read_text())
        timing.flush_seconds = sum(map(float, flushes))
        return timing

    def time_preloaded(
        self, source: Path, variables: Params, stage: str, params: Params, thread_count: int
    ) -> float:
        """Times a stage with the C file `source` preloaded, and `variables` in its environment."""
        library = self.directory / f"{source.stem}.so"
        if not library.exists():
            compiler = ["gcc", "-O2", "-w", "-D_GNU_SOURCE", "-shared", "-fPIC"]
            subprocess.run([*compiler, source, "-o", library], check=True)
        variables = variables | {"LD_PRELOAD": library, "OMP_WAIT_POLICY": "passive"}
        environment = ["env", *(f"{name}={value}" for name, value in variables.items())]
        return self.time_commands([*environment, *self.build_command(stage, params, thread_count)])

    def parse_phase_seconds(self, phase: str) -> float:
        """Returns the maximum time that the last log reports after the text `phase`."""
        times = re.findall(rf"{phase}.*? (\d+\.\d+) s\b", (self.directory / LOG_NAME).read_text())
        return max(*map(float, times), LOG_RESOLUTION)

    def time_stage(
        self, stage: str, params: Params, repeat_count: int = 1, thread_count: int = 1
    ) -> float:
        """Returns the minimum wall time of `repeat_count` runs, in seconds."""
        command = self.build_command(stage, params, thread_count)
        return min(self.time_commands(command) for _ in range(repeat_count))

    @staticmethod
    def time_call(function: Callable[[], Result]) -> tuple[float, Result]:
        start_time = time.perf_counter()
        result = function()
        return time.perf_counter() - start_time, result

    def record_speedup(
        self,
        workload: str,
        seconds: float,
        baseline: str,
        baseline_seconds: float,
        min_speedup: float,
    ) -> None:
        """Records a timing against a baseline. The caller has verified that the results match.

        The baseline writes no file, so the flush of a `Timing` is reported apart.
        """
        flush_seconds = seconds.flush_seconds if isinstance(seconds, Timing) else 0
        speedup = baseline_seconds / (seconds - flush_seconds)
        target_text = self.report.check_target(f"{min_speedup:g}", speedup >= min_speedup)
        self.report.add_row(
            SPEEDUP_HEADINGS,
            workload,
            f"{seconds - flush_seconds:.2f}",
            f"{flush_seconds:.2f}",
            baseline,
            f"{baseline_seconds:.2f}",
            f"{speedup:.1f}",
            target_text,
        )

    def measure_rate(
        self, workload: str, row_count: int, stage: str, params: Params, repeat_count: int = 2
    ) -> None:
        """Records the throughput of a workload that has no baseline."""
        self.record_rate(workload, row_count, self.time_stage(stage, params, repeat_count))

    def measure_plot_rate(self, workload: str, row_count: int, name: str) -> None:
        command = [sys.executable, str(ROOT / "scripts" / "plot"), name]
        self.record_rate(workload, row_count, min(self.time_commands(command) for _ in range(2)))

    def record_rate(self, workload: str, row_count: int, seconds: float) -> None:
        rounded = float(f"{row_count / seconds:.2g}")
        self.report.add_row(
            RATE_HEADINGS, workload, f"{row_count:,}", f"{seconds:.2f}", f"{rounded:,.0f}"
        )

    def measure_size_scaling(
        self, workload: str, row_count: int, stage: str, small: Params, large: Params
    ) -> None:
        """Times `small` (`row_count` rows) and `large` (ten times as many), alternately."""
        timings = [[self.time_stage(stage, params) for params in (small, large)] for _ in range(3)]
        small_seconds, large_seconds = (min(times) for times in zip(*timings, strict=True))
        self.report.add_row(
            SIZE_SCALING_HEADINGS,
            workload,
            f"{row_count:,}",
            f"{small_seconds:.2f}",
            f"{large_seconds:.2f}",
            f"{large_seconds / small_seconds:.1f}",
        )

    def measure_core_scaling(
        self, workload: str, stage: str, params: Params, phase: str, repeat_count: int = 3
    ) -> None:
        """Measures the speedup from a second core, and the speed with AVX2 instead of AVX-512.

        Reports the whole process and, in parentheses, the logged compute `phase`. Two independent
        jobs give the upper bound for a second core. The configurations alternate, because the
        machine's speed varies over time.
        """

        def build_job_command(job_index: int = 0, **cores: int) -> list[str]:
            output = f"{stage}.output=scaling-{job_index}.h5"
            return [
                *self.build_command(stage, params, job_index=job_index, **cores),
                "--set",
                output,
            ]

        configurations = [
            [build_job_command()],
            [build_job_command(), build_job_command(job_index=1)],
            [build_job_command(thread_count=2)],
            [build_job_command(rank_count=2)],
            [[*build_job_command(), "--set", "simd=avx2"]],
        ]
        total_seconds, phase_seconds = (
            [math.inf] * len(configurations),
            [math.inf] * len(configurations),
        )
        for _ in range(repeat_count):
            for index, commands in enumerate(configurations):
                total_seconds[index] = min(
                    total_seconds[index], self.time_commands(*commands) / len(commands)
                )
                phase_seconds[index] = min(
                    phase_seconds[index], self.parse_phase_seconds(phase) / len(commands)
                )
                for output in self.directory.glob("scaling-*.h5"):
                    output.unlink()
        speedups = [
            f"{total_seconds[0] / total:.2f} ({phase_seconds[0] / phase_time:.2f})"
            for total, phase_time in zip(total_seconds, phase_seconds, strict=True)
        ]
        self.report.add_row(
            CORE_SCALING_HEADINGS,
            workload,
            f"{total_seconds[0]:.1f} ({phase_seconds[0]:.1f})",
            *speedups[1:],
        )
