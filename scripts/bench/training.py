"""Scaling of the training time with halo count and cores, on 11 inputs and one target."""

from .forest import TRAIN, write_halos
from .harness import Benchmark, Params


def build_train_params(count: int, **options: object) -> Params:
    return {"train": TRAIN | {"halos": {"path": f"{count}.h5", "format": "table"}} | options}


def run_benchmark(benchmark: Benchmark) -> None:
    base_count = benchmark.scale_count(20_000)
    for count in (base_count, 10 * base_count, 100 * base_count):
        write_halos(benchmark, f"{count}.h5", count, seed=1)
    for workload, test_fraction in [("train", 0), ("train and test", 0.2)]:
        for count in (base_count, 10 * base_count):
            small, large = (
                build_train_params(n, test_fraction=test_fraction) for n in (count, 10 * count)
            )
            benchmark.measure_size_scaling(workload, count, "train", small, large)
        for count in (10 * base_count, 100 * base_count):
            params = build_train_params(count, test_fraction=test_fraction)
            benchmark.measure_core_scaling(
                f"{workload}, {count:,} halos", "train", params, "growing:", repeat_count=2
            )
