"""Runs the benchmarks: `run_benchmark` of each module of this package."""

import argparse
import importlib
import os
import pkgutil
import sys
import tempfile
from pathlib import Path

from .harness import CORES, Benchmark, Report


def pin_baselines_to_one_core() -> None:
    """Must precede NumPy's import. Also clears BLAS kernel overrides, which slow the baselines."""
    os.environ.pop("OPENBLAS_CORETYPE", None)
    os.environ.pop("OPENBLAS_L2_SIZE", None)
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"):
        os.environ[name] = "1"
    os.sched_setaffinity(0, CORES[-1:])


def main() -> int:
    modules = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    available_names = [name for name in modules if name != "harness" and not name.startswith("_")]
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"from {', '.join(available_names)}; by default all"
    )
    parser.add_argument("--scale", type=float, default=1, help="multiplies the input sizes")
    arguments = parser.parse_args()
    pin_baselines_to_one_core()

    report = Report()
    for name in arguments.names or available_names:
        with tempfile.TemporaryDirectory(prefix="galmap-bench-") as directory:
            benchmark = Benchmark(Path(directory), report, arguments.scale)
            importlib.import_module(f".{name}", __package__).run_benchmark(benchmark)
    report.print_tables()
    return int(report.is_below_target)


if __name__ == "__main__":
    sys.exit(main())
