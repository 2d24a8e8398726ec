"""The history inputs from Consistent Trees text, against Polars only reading the same columns."""

import h5py
import polars as pl

from .harness import Benchmark

INPUTS = ["mergers", "major_mergers", "last_major_ratio"]
NODES_PER_HALO = 52
HEADER_LINE_COUNT = 5
# scale, id, desc_id, phantom, mvir, mmp?, vmax, Tree_root_ID and Orig_halo_ID
COLUMNS = [0, 1, 3, 8, 10, 14, 16, 27, 28]


def run_benchmark(benchmark: Benchmark) -> None:
    count = benchmark.scale_count(5e6 / NODES_PER_HALO)
    box = {"count": count, "output": "box.h5", "trees": "trees.dat"}
    benchmark.time_stage("mock", {"mock": {"halos": {"dark": box}}})
    halos = {"path": "box.h5", "format": "galmap", "merger_trees": "trees.dat"}
    features = {
        "halos": halos,
        "inputs": INPUTS,
        "history": {"min_mass": 0},
        "output": "history.h5",
    }
    seconds = benchmark.time_stage("features", {"features": features}, repeat_count=2)

    baseline_seconds, nodes = benchmark.time_call(
        lambda: pl.read_csv(
            benchmark.directory / "trees.dat",
            separator=" ",
            has_header=False,
            skip_lines=HEADER_LINE_COUNT,
            comment_prefix="#",
            columns=COLUMNS,
        )
    )
    # Only main branches have mergers in these trees, so each secondary progenitor is one merger.
    with h5py.File(benchmark.directory / "history.h5") as file:
        mergers = file["Halos/mergers"][()].sum(dtype=float)
    assert mergers == (nodes.to_series(COLUMNS.index(14)) == 0).sum()

    workload = f"History from {len(nodes):,} tree nodes in text"
    benchmark.record_speedup(
        workload, seconds, "Polars, only reading those columns", baseline_seconds, min_speedup=1
    )

    benchmark.time_stage(
        "mock", {"mock": {"halos": {"dark": box | {"count": 3 * count}}}}, thread_count=2
    )
    benchmark.measure_core_scaling(
        "History from text", "features", {"features": features}, "walked"
    )
