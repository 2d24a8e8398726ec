"""Compares galmap's GPU and CPU results, runs compute-sanitizer, and measures GPU throughput."""

import argparse
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from . import speed
from .agreement import CASES
from .runner import CheckError, Runner

STEPS = ["agreement", "sanitizer", *speed.BENCHMARKS, "peer"]
SANITIZER_CASES = {
    "memcheck": ["paint", "som", "best", "posterior-free", "exact-free"],
    "initcheck": ["paint", "som", "posterior-free"],
    "racecheck": ["paint", "best", "posterior-free"],
    "synccheck": ["best", "posterior-free"],
}


def run_check(name: str, check: Callable[[], object]) -> bool:
    start_time = time.perf_counter()
    try:
        check()
    except (CheckError, OSError, ImportError, subprocess.CalledProcessError) as error:
        print(f"FAILED {name}: {error}", flush=True)
        return False
    print(f"passed {name} in {time.perf_counter() - start_time:.1f} s", flush=True)
    return True


def create_sanitizer_runner(runner: Runner, tool: str) -> Runner:
    options = ["--tool", tool, "--error-exitcode", "9", "--target-processes", "all"]
    if tool == "initcheck":  # a batch's download includes the unwritten padding of its columns
        options += ["--check-api-memory-access", "no"]
    return replace(runner, gpu_launcher=["compute-sanitizer", *options], scale=runner.scale / 1000)


def run_benchmark(runner: Runner, name: str, with_baseline: bool) -> None:
    print(speed.HEADING)
    speed.BENCHMARKS[name](runner, with_baseline)


def main() -> int:
    parser = argparse.ArgumentParser(prog="gpu-check", description=__doc__)
    parser.add_argument("program", type=Path, help="galmap, or a script that starts it")
    parser.add_argument("--unit-test", type=Path, help="the program of tests/unit/test_gpu.c")
    parser.add_argument("--skip", nargs="+", choices=STEPS, default=[], help="steps to skip")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the input sizes")
    parser.add_argument("--directory", type=Path, help="for the files, which take up to 12 GB")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory(prefix="galmap-gpu-", dir=arguments.directory) as directory:
        runner = Runner([str(arguments.program.absolute())], Path(directory), arguments.scale)
        # A bundle has its own mpirun beside the program.
        runner.environment["PATH"] = f"{arguments.program.absolute().parent}:{os.environ['PATH']}"
        if not run_check("GPU detection", runner.find_gpu) or not run_check(
            "map training", runner.make_map
        ):
            return 1
        checks: dict[str, Callable[[], object]] = {}
        if arguments.unit_test:
            checks["unit test"] = partial(subprocess.check_call, [arguments.unit_test.absolute()])
        if "agreement" not in arguments.skip:
            checks |= {name: partial(case, runner) for name, case in CASES.items()}
        if "sanitizer" not in arguments.skip:
            for tool, names in SANITIZER_CASES.items():
                sanitizer_runner = create_sanitizer_runner(runner, tool)
                checks |= {
                    f"{name}, {tool}": partial(CASES[name], sanitizer_runner) for name in names
                }
        checks |= {
            f"{name} benchmark": partial(run_benchmark, runner, name, "peer" not in arguments.skip)
            for name in speed.BENCHMARKS
            if name not in arguments.skip
        }
        failure_count = sum(not run_check(name, check) for name, check in checks.items())
    print(
        f"{failure_count} of {len(checks)} checks failed" if failure_count else "all checks passed"
    )
    return int(failure_count > 0)
