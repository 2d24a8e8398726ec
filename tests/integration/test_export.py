"""Exports contain exactly the values of the HDF5 file, and its metadata."""

import csv
import json
import warnings

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml
from astropy.io import fits
from astropy.table import Table
from conftest import ROOT

ROW_COUNT = 300_000


@pytest.fixture(scope="module")
def catalogue(module_galmap):
    generator = np.random.default_rng(1)
    columns = {
        "id": 2**60 + np.arange(ROW_COUNT),
        "x": generator.uniform(0, 100, ROW_COUNT).astype("f4"),
        "mass": np.where(
            generator.random(ROW_COUNT) < 0.1, np.nan, 10 ** generator.uniform(8, 12, ROW_COUNT)
        ),
        "flags": generator.integers(0, 2**32, ROW_COUNT, "u4"),
        "cell": generator.integers(-5, 5, ROW_COUNT, "i4"),
        "selected": generator.integers(0, 256, ROW_COUNT, "u1"),
        "pdf": generator.random((ROW_COUNT, 3), "f4"),
    }
    with h5py.File(module_galmap.directory / "in.h5", "w") as file:
        for name, values in columns.items():
            file[f"Galaxies/{name}"] = values
        file["Galaxies/mass"].attrs["Units"] = "Msun"
        file["Map/age"] = np.arange(6.0).reshape(2, 3)
        file["Map/=sum(1,2)"] = np.ones((2, 3))
        file["Map/flux"] = np.arange(48.0).reshape(4, 2, 3, 2)
    return columns


def run_export(galmap, output, ranks=1, thread_count=4, **keys):
    galmap(
        "export",
        {"export": {"input": "in.h5", "output": output, **keys}},
        "--threads",
        thread_count,
        ranks=ranks,
    )
    with warnings.catch_warnings(action="error"):
        return Table.read(galmap.directory / output)


@pytest.mark.parametrize("output", ["all.fits", "all.parquet"])
def test_binary_formats_are_exact(module_galmap, catalogue, output):
    table = run_export(module_galmap, output)
    assert table.colnames[0] == "id"
    assert table["mass"].unit == "solMass"
    for name, values in catalogue.items():
        np.testing.assert_array_equal(np.ma.filled(table[name], np.nan), values)


def test_region_in_csv_is_exact(module_galmap, catalogue):
    table = run_export(
        module_galmap, "part.csv", 2, columns=["id", "mass", "pdf"], region={"x": [10, 12.5]}
    )
    in_region = (catalogue["x"] >= 10) & (catalogue["x"] < 12.5)
    assert table.colnames == ["id", "mass", "pdf_0", "pdf_1", "pdf_2"]
    np.testing.assert_array_equal(table["id"], catalogue["id"][in_region])
    np.testing.assert_array_equal(table["mass"].filled(np.nan), catalogue["mass"][in_region])
    np.testing.assert_array_equal(table["pdf_2"].astype("f4"), catalogue["pdf"][in_region, 2])


def test_subsample_is_unbiased(module_galmap, catalogue):
    rows = run_export(module_galmap, "some.fits", fraction=0.01)["id"] - 2**60
    assert len(rows) == pytest.approx(0.01 * ROW_COUNT, abs=4 * np.sqrt(0.01 * ROW_COUNT))
    assert np.mean(rows) == pytest.approx(ROW_COUNT / 2, rel=0.05)


def test_grid_becomes_rows_and_formula_names_are_escaped(module_galmap, catalogue):
    table = run_export(module_galmap, "map.csv", group="/Map", slice=1)
    assert table.colnames == ["'=sum(1,2)", "age", "flux_0", "flux_1"]
    assert list(table["flux_1"]) == list(range(13, 24, 2))


def test_unknown_column_is_rejected(module_galmap, catalogue):
    keys = {"input": "in.h5", "columns": ["mas"], "output": "no.csv"}
    assert "did you mean 'mass'?" in module_galmap.get_error_message("export", {"export": keys})
    assert not list(module_galmap.directory.glob("no.csv*"))


@pytest.mark.parametrize("extension", ["csv", "fits", "parquet"])
def test_bytes_do_not_depend_on_the_thread_count(module_galmap, catalogue, extension):
    keys = {"columns": ["id", "mass", "pdf"], "region": {"x": {"max": 10}}, "fraction": 0.5}
    paths = [module_galmap.directory / f"threads_{count}.{extension}" for count in (1, 5)]
    for path, thread_count in zip(paths, (1, 5), strict=True):
        assert len(run_export(module_galmap, path.name, thread_count=thread_count, **keys)) > 10_000
    assert paths[0].read_bytes() == paths[1].read_bytes()


@pytest.mark.parametrize("extension", ["csv", "fits", "parquet"])
def test_an_empty_region_gives_an_empty_table(module_galmap, catalogue, extension):
    table = run_export(
        module_galmap, f"empty.{extension}", columns=["id", "x"], region={"x": {"min": 200}}
    )
    assert (table.colnames, len(table)) == (["id", "x"], 0)


def test_compressed_and_big_endian_datasets_are_exact(galmap):
    values = np.random.default_rng(2).integers(-999, 999, (400_000, 2))
    with h5py.File(galmap.directory / "in.h5", "w") as file:
        file.create_dataset("Galaxies/compressed", data=values[:, 0], compression=1)
        file["Galaxies/swapped"] = values[:, 1].astype(">f4")
    table = run_export(galmap, "out.fits")
    np.testing.assert_array_equal(np.c_[table["compressed"], table["swapped"]], values)


@pytest.mark.parametrize("extension", ["csv", "fits", "parquet"])
def test_text_ids_and_band_names_are_kept(galmap, extension):
    names = ["NGC 1275", 'a,"b"', "=1+1", "SDSS J000001.5-003000.0", "007"]
    with h5py.File(galmap.directory / "in.h5", "w") as file:
        file["Galaxies/id"] = np.array(names, "S")
        file["Galaxies/mag_Generic_Johnson.V"] = np.arange(5.0)
    table = run_export(galmap, f"out.{extension}")
    assert table.colnames == ["id", "mag_Generic_Johnson.V"]
    if extension == "csv":
        names[2] = "'=1+1"
    assert list(table["id"]) == names


def test_names_that_fits_cannot_hold_stay_distinct(galmap):
    with h5py.File(galmap.directory / "in.h5", "w") as file:
        for index, name in enumerate(["-a", "=a", "H\u03b1", "x" * 80 + "1", "x" * 80 + "2"]):
            file[f"Galaxies/{name}"] = [index]
        file.create_group("Header").attrs.update({"naxis2": 7, "end": 1, "A long name": "x" * 200})
    table = run_export(galmap, "out.fits")
    assert table.colnames == ["_a", "_a_2", "H__", "x" * 60, "x" * 60 + "_2"]
    assert list(table[0]) == list(range(5))
    assert table.meta["A_LONG_N"] == "x" * 200


def test_a_single_missing_value_is_not_a_blank_line(galmap):
    with h5py.File(galmap.directory / "in.h5", "w") as file:
        file["Galaxies/mass"] = [1.5, np.nan, 2.5]
    run_export(galmap, "out.csv")
    with open(galmap.directory / "out.csv") as file:
        assert list(csv.reader(file)) == [["mass"], ["1.5"], [""], ["2.5"]]


@pytest.fixture(scope="module")
def fitted(module_galmap):
    """The redshift grid of a free-redshift fit of synthetic photometry, in properties.h5."""
    params = yaml.safe_load((ROOT / "tests/stored/make.yml").read_text())
    params = {name: params[name] for name in ("mock", "library", "som", "fit")}
    del params["mock"]["halos"], params["fit"]["photometry"]["redshift"]
    params["library"]["redshift"] = [0.5, 0.8, 1.0, 1.1, 1.5]
    params["library"]["cosmology"] = {"h": 0.68, "omega_m": 0.31}
    params["fit"]["redshift_pdfs"] = True
    module_galmap("run", params)
    return module_galmap.read("properties.h5", "RedshiftDistribution")["slice_redshift"]


def read_imf(path):
    with h5py.File(path) as file:
        return file["Header"].attrs["IMF"].decode()


@pytest.mark.parametrize("extension", ["csv", "fits", "parquet"])
def test_every_table_has_the_grid_imf_and_cosmology(module_galmap, fitted, extension):
    path = module_galmap.directory / f"fitted.{extension}"
    metadata = run_export(module_galmap, path.name, input="properties.h5").meta
    if extension == "csv":
        metadata = json.loads(path.with_suffix(".csv.json").read_text())["meta"]
    if extension == "fits":
        with fits.open(path) as file:
            file.verify("exception")
            metadata["redshift_grid"] = file["REDSHIFT_GRID"].data.copy()
    if extension == "parquet":
        assert pq.read_table(path)["redshift_probability"].type.list_size == len(fitted)
    metadata = {name.upper(): value for name, value in metadata.items()}
    assert (metadata["H0"], metadata["OMEGA_M"]) == (68, 0.31)
    assert metadata["IMF"] == read_imf(module_galmap.directory / "properties.h5")
    np.testing.assert_array_equal(metadata["REDSHIFT_GRID"], fitted)


def test_qp_reads_the_redshift_distributions(module_galmap, fitted):
    import qp

    keys = {"input": "properties.h5", "format": "qp", "output": "pz.hdf5"}
    module_galmap("export", {"export": keys | {"region": {"id": {"min": 10}}}})
    galaxies = module_galmap.read("properties.h5", "Galaxies")
    galaxies = {name: values[galaxies["id"] >= 10] for name, values in galaxies.items()}
    ensemble = qp.read(str(module_galmap.directory / "pz.hdf5"))
    np.testing.assert_array_equal(ensemble.ancil["id"], galaxies["id"])
    np.testing.assert_array_equal(ensemble.ancil["zmode"], galaxies["redshift_mode"])
    edges = np.r_[fitted[0], (fitted[1:] + fitted[:-1]) / 2, fitted[-1]]
    np.testing.assert_allclose(
        np.diff(ensemble.cdf(edges)), galaxies["redshift_probability"], atol=1e-5
    )
    for level, name in (0.16, "redshift_p16"), (0.5, "redshift"), (0.84, "redshift_p84"):
        np.testing.assert_allclose(ensemble.ppf(level).ravel(), galaxies[name], atol=1e-3)
    assert read_imf(module_galmap.directory / "pz.hdf5") == read_imf(
        module_galmap.directory / "properties.h5"
    )


@pytest.mark.parametrize(
    ("keys", "expected_message"),
    [
        ({"format": "qp", "output": "rejected.hdf5"}, "redshift_pdfs: true"),
        ({"format": "qp", "output": "rejected.h5"}, "end the name with .hdf5"),
        ({"format": "csv", "output": "rejected.fits"}, "end the name with .csv"),
        ({"output": "rejected.txt"}, "has no known format"),
    ],
)
def test_an_impossible_format_is_rejected(module_galmap, catalogue, keys, expected_message):
    params = {"export": {"input": "in.h5", **keys}}
    assert expected_message in module_galmap.get_error_message("export", params)
    assert not list(module_galmap.directory.glob("rejected*"))
