"""Throughput of reading each table format and of `export`, and of `features` at three sizes."""

import gzip

import h5py
import numpy as np
import polars as pl
from astropy.io import fits
from astropy.table import Table

from .harness import Benchmark, Params

COLUMNS = ["id", "x", "y", "z", "dm_mass", "velocity_dispersion", "vmax", "spin"]
VECTOR_COLUMNS = ["dm_mass", "velocity_dispersion", "vmax"]


def build_features_params(path: str, format_name: str = "table") -> Params:
    halos: Params = {"path": path, "format": format_name}
    if path.startswith("vectors"):
        halos["columns"] = {name: {"name": f"values[{i}]"} for i, name in enumerate(VECTOR_COLUMNS)}
        halos["dm_fraction"] = 1
    return {"features": {"halos": halos, "output": "features.h5"}}


def split_rows(halos: pl.DataFrame, part_count: int) -> list[slice]:
    size = -(-len(halos) // part_count)
    return [slice(start, start + size) for start in range(0, len(halos), size)]


def write_formats(benchmark: Benchmark, halos: pl.DataFrame) -> dict[str, str]:
    """Writes `halos` in every format. Returns the file names by format."""
    directory = benchmark.directory
    halos.write_csv(directory / "short.csv")
    halos.cast({pl.Float32: pl.Float64}).write_csv(directory / "long.csv")
    halos.write_csv(directory / "quoted.csv", quote_style="always")
    (directory / "short.csv.gz").write_bytes(
        gzip.compress((directory / "short.csv").read_bytes(), 1)
    )
    halos.write_parquet(directory / "table.parquet")
    arrays = {column.name: column.to_numpy() for column in halos}
    Table(arrays).write(directory / "table.fits")
    with h5py.File(directory / "table.h5", "w") as file:
        file.update(arrays)
    Table(arrays).write(directory / "compound.h5", path="halos")
    chips = [fits.BinTableHDU(Table(arrays)[rows], name="HALOS") for rows in split_rows(halos, 8)]
    fits.HDUList([fits.PrimaryHDU(), *chips]).writeto(directory / "chips.fits")
    masks = {f"{name}.mask": np.zeros(len(halos), bool) for name in VECTOR_COLUMNS}
    Table(arrays | masks).write(directory / "masked.fits")
    vectors = {name: values for name, values in arrays.items() if name not in VECTOR_COLUMNS}
    vectors["values"] = halos[VECTOR_COLUMNS].to_numpy(order="c")
    Table(vectors).write(directory / "vectors.fits")
    pl.DataFrame(vectors).write_parquet(directory / "vectors.parquet")
    for pixel, rows in enumerate(split_rows(halos, 8)):
        path = directory / f"hats/dataset/Norder=0/Dir=0/Npix={pixel}.parquet"
        halos[rows].write_parquet(path, mkdir=True)
    return {
        "HDF5": "table.h5",
        "compound HDF5": "compound.h5",
        "FITS": "table.fits",
        "FITS in 8 tables": "chips.fits",
        "FITS with 3 masks": "masked.fits",
        "FITS with a vector": "vectors.fits",
        "Parquet": "table.parquet",
        "Parquet with a list": "vectors.parquet",
        "HATS in 8 partitions": "hats",
        "CSV": "short.csv",
        "CSV of 17 digits": "long.csv",
        "quoted CSV": "quoted.csv",
        "gzipped CSV": "short.csv.gz",
    }


def run_benchmark(benchmark: Benchmark) -> None:
    count = benchmark.scale_count(1e6)
    for size in (1000, 10 * count, count):
        benchmark.time_stage(
            "mock", {"mock": {"halos": {"dark": {"count": size, "output": "box.h5"}}}}
        )
        benchmark.measure_rate(
            "`features`, 8 inputs", size, "features", build_features_params("box.h5", "galmap")
        )

    with h5py.File(benchmark.directory / "box.h5") as file:
        halos = pl.DataFrame({name: file["Halos"][name][()] for name in COLUMNS})
    for format_name, path in write_formats(benchmark, halos).items():
        benchmark.measure_rate(
            f"8 columns of {format_name} to a features file",
            count,
            "features",
            build_features_params(path),
        )
        with h5py.File(benchmark.directory / "features.h5") as file:
            assert all(
                (file["Halos"][name][()] == halos[name].to_numpy()).all() for name in COLUMNS
            )

    for format_name in ("FITS", "CSV", "Parquet"):
        export = {
            "input": "features.h5",
            "columns": COLUMNS,
            "output": f"export.{format_name.lower()}",
        }
        benchmark.measure_rate(
            f"`export` of 8 columns to {format_name}", count, "export", {"export": export}
        )
