"""Throughput of training and painting: 13 targets, every estimate and method, 3 leaf sizes."""

import h5py

from .harness import Benchmark, Params

INPUTS = ["dm_mass", "velocity_dispersion", "vmax", "spin"]


def generate_halos(benchmark: Benchmark, name: str, count: int, kind: str) -> None:
    halos = {kind: {"count": count, "output": name}}
    benchmark.time_stage("mock", {"mock": {"halos": halos}})


def write_halo_table(
    benchmark: Benchmark, name: str, count: int, sort_by_mass: bool = False
) -> None:
    """Writes the first `count` halos of dark.h5 as a plain table."""
    with (
        h5py.File(benchmark.directory / "dark.h5") as box,
        h5py.File(benchmark.directory / name, "w") as table,
    ):
        order = box["Halos/dm_mass"][:count].argsort() if sort_by_mass else slice(None)
        for column in INPUTS:
            table[column] = box["Halos"][column][:count][order]


def build_train_params(output: str = "forest.h5", **options: object) -> Params:
    halos = {"path": "hydro.h5", "format": "galmap"}
    return {"train": {"halos": halos, "inputs": INPUTS, "output": output, **options}}


def build_paint_params(
    path: str = "halos.h5", forest: str = "forest.h5", **options: object
) -> Params:
    halos = {"path": path, "format": "table"}
    return {"paint": {"halos": halos, "forest": forest, "output": "galaxies.h5", **options}}


def run_benchmark(benchmark: Benchmark) -> None:
    training_count, count = benchmark.scale_count(50_000), benchmark.scale_count(1_000_000)
    generate_halos(benchmark, "hydro.h5", training_count, "hydro")
    generate_halos(benchmark, "dark.h5", count, "dark")
    for name, row_count in [("halos.h5", count), ("tenth.h5", count // 10), ("small.h5", 1000)]:
        write_halo_table(benchmark, name, row_count)
    write_halo_table(benchmark, "ordered.h5", count, sort_by_mass=True)

    for workload, params in [
        ("train 13 targets", build_train_params()),
        ("train, leaves of 1", build_train_params("deep.h5", min_leaf=1)),
        ("train, leaves of 100", build_train_params("shallow.h5", min_leaf=100)),
        ("train, `paper`", build_train_params("paper.h5", method="paper")),
    ]:
        benchmark.measure_rate(workload, training_count, "train", params, repeat_count=1)
    for workload, row_count, params in [
        ("paint 13 targets, draw and mean", count, build_paint_params()),
        ("paint, ordered by mass", count, build_paint_params("ordered.h5")),
        ("paint, a tenth", count // 10, build_paint_params("tenth.h5")),
        ("paint, 1,000 halos", 1000, build_paint_params("small.h5")),
        ("paint, draw alone", count, build_paint_params(estimates=["draw"])),
        ("paint, quantiles", count, build_paint_params(estimates=["quantiles"])),
        ("paint, leaves of 1", count, build_paint_params(forest="deep.h5")),
        ("paint, leaves of 100", count, build_paint_params(forest="shallow.h5")),
        ("paint, `paper`", count // 10, build_paint_params("tenth.h5", "paper.h5")),
    ]:
        benchmark.measure_rate(workload, row_count, "paint", params, repeat_count=1)
    benchmark.time_stage("paint", build_paint_params())
    benchmark.measure_plot_rate("`plot` of a painted catalogue", count, "galaxies.h5")

    generate_halos(benchmark, "hydro.h5", 8 * training_count, "hydro")
    workload = f"train and test 13 targets, {8 * training_count:,} halos"
    benchmark.measure_core_scaling(workload, "train", build_train_params(), "growing:")
