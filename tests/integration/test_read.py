"""galmap.read, on every kind of output."""

import os
import shutil

import h5py
import numpy as np
import pytest
import yaml
from astropy import units as u
from astropy.cosmology import units as cosmology_units
from astropy.table import Table
from conftest import ROOT
from galmap import InputError, read
from galmap.tables.hdf5_file import FILE_KINDS

pytestmark = pytest.mark.unsanitized

H = 0.6777
TEXT_IDS = ["=1+1", "a,b", 'say "x"', "Ångström", "", "NA", "007"]
EXPORT_SUFFIXES = ["fits", "csv", "parquet"]


@pytest.fixture(scope="module")
def directory(module_galmap):
    """Has an output of every kind, and `stored` with those of format version 1."""
    params = yaml.safe_load((ROOT / "tests/stored/make.yml").read_text().replace("scratch/", ""))
    params["mock"]["photometry"]["count"] = 200
    params["library"]["rest_filters"] = {"r": "spectra/r.res"}
    params["calibrate"] = {key: params["fit"][key] for key in ("som", "photometry")}
    params["calibrate"] |= {"trees": 10, "output": "calibration.h5"}
    params["fit"]["photometry"] = params["fit"]["photometry"] | {"carry": ["true_log_age"]}
    del params["fit"]["photometry"]["redshift"]
    params["fit"]["redshift_pdfs"] = True
    compared = {"log_sfr": "true_log_sfr", "redshift": "redshift"}
    params["fit"]["compare"] = {"path": "survey.h5", "columns": compared}
    params["lightcone"] = {"catalogues": ["galaxies.h5"], "redshift": [0, 0.005]}
    params["lightcone"]["output"] = "cone.h5"
    params["export"] = {"input": "properties.h5", "format": "qp", "output": "qp.hdf5"}
    module_galmap("run", params)
    for statistic in ("wp", "multipoles"):
        clustering = {"catalogue": {"path": "hydro.h5", "format": "galmap"}, "bins": [0.1, 0.3, 1]}
        clustering |= {"statistic": statistic, "output": f"{statistic}.h5"}
        clustering |= {"pi_max": 1} if statistic == "wp" else {}
        module_galmap("clustering", {"clustering": clustering})
    shutil.copy(module_galmap.directory / "properties.h5", module_galmap.directory / "named.h5")
    with h5py.File(module_galmap.directory / "named.h5", "r+") as file:
        file["Galaxies/name"] = np.resize([text.encode() for text in TEXT_IDS], 200)
        file["Galaxies/chi2"][::3] = np.nan
    for suffix in EXPORT_SUFFIXES:
        for name in ("named", "galaxies"):
            export = {"input": f"{name}.h5", "output": f"{name}.{suffix}"}
            module_galmap("export", {"export": export})
    archive = ROOT / "tests/stored/version-1.tar.gz"
    shutil.unpack_archive(archive, module_galmap.directory / "stored")
    return module_galmap.directory


@pytest.fixture(autouse=True)
def change_directory(directory, monkeypatch):
    monkeypatch.chdir(directory)


def list_datasets(file):
    datasets = []
    file.visititems(lambda _, item: datasets.append(item) if hasattr(item, "shape") else None)
    return datasets


def assert_unit_matches_attributes(unit, dataset):
    """The program also states each unit as a factor to CGS and a power of h."""
    text = dataset.attrs.get("Units", b"").decode()
    assert (unit is None) == (text == "" or dataset.name.endswith("/rmse")), dataset.name
    assert not isinstance(unit, u.UnrecognizedUnit), dataset.name
    if unit is None or np.isnan(factor := dataset.attrs["Conversion factor to CGS"]):
        return
    if text in ("dex", "mag"):
        assert getattr(unit, "function_unit", unit) == text
    else:
        unit /= cosmology_units.littleh ** int(dataset.attrs["h-scale exponent"])
        assert unit.decompose([u.cm, u.g, u.s, u.rad]).scale == pytest.approx(factor, 1e-5, 0)


def test_every_dataset_of_every_kind_has_its_bits_and_unit(directory):
    kinds = set()
    for path in [*directory.rglob("*.h5"), directory / "qp.hdf5"]:
        kinds.add(read(path).meta["Kind"])
        with h5py.File(path) as file:
            tables = {}
            for dataset in list_datasets(file):
                group, name = dataset.parent.name, dataset.name.rpartition("/")[2]
                if group not in tables:
                    tables[group] = read(path, group=group)
                table, expected = tables[group], dataset[()]
                column = table[name] if name in table.colnames else table.meta[name]
                assert_unit_matches_attributes(getattr(column, "unit", None), dataset)
                actual = np.asarray(column)
                if actual.size > expected.size:
                    actual = np.append(actual[:, 0], actual[-1, 1])
                elif actual.ndim == expected.ndim and actual.shape != expected.shape:
                    actual = actual.swapaxes(0, 1)
                assert actual.tobytes() == expected.tobytes(), (path, dataset.name)
    assert kinds == set(FILE_KINDS)


def test_main_table_has_descriptions_and_metadata():
    table = read("galaxies.h5")
    assert len(table) == 100 and table.colnames[0] == "id"
    assert "mass" in table["dm_mass"].description
    assert (table.meta["h"], table.meta["H0"], table.meta["Synthetic"]) == (H, 67.77, 1)
    hubble_constant = cosmology_units.with_H0(table.meta["H0"] * u.km / u.s / u.Mpc)
    x = table["x"].quantity.to_value(u.kpc, hubble_constant)
    assert x == pytest.approx(1000 * np.asarray(table["x"]) / H, rel=1e-6)


@pytest.mark.parametrize(
    ("path", "group", "name", "expected"),
    [
        ("properties.h5", None, "log_stellar_mass_p16", u.dex(u.Msun)),
        ("properties.h5", None, "reference_log_sfr", u.dex(u.Msun / u.yr)),
        ("properties.h5", None, "log_ssfr", u.dex(u.yr**-1)),
        ("properties.h5", None, "true_log_age", u.dex(u.yr)),
        ("properties.h5", None, "rest_mag_r", u.ABmag),
        ("properties.h5", None, "ebv", u.mag),
        ("properties.h5", "Details", "log_formed_mass_grid", u.dex(u.Msun)),
        ("som.h5", None, "log_mass_to_light_median", u.dex(u.Msun / u.Lsun)),
        ("som.h5", None, "log_age_spread", u.dex),
        ("galaxies.h5", None, "mag_r", u.mag),
        ("galaxies.h5", "Histograms/Painted/sfr", "edges", u.dex(u.Msun / u.yr)),
        ("galaxies.h5", "Histograms/Painted/ssfr_against_stellar", "edges", u.dex(u.Msun)),
        ("wp.h5", None, "covariance", (u.Mpc / cosmology_units.littleh) ** 2),
    ],
)
def test_unit_names_its_physical_quantity(path, group, name, expected):
    assert read(path, group=group)[name].quantity.unit == expected


def test_rows_are_models_cells_and_bins():
    library, cells, bins = read("library.h5"), read("som.h5"), read("multipoles.h5")
    assert library["magnitude"].shape == (len(library), 3, 4)
    assert library.meta["redshift_grid"] == [0.8, 1.0, 1.2]
    assert cells["colour"].shape == (12, 3)
    assert bins["bin_edges"].tolist() == [[0.1, 0.3], [0.3, 1]]
    assert bins["multipoles"].shape == (2, 3) and bins.meta["covariance"].shape == (6, 6)
    assert {"id", "pdfs"} <= set(read("qp.hdf5").colnames)


@pytest.mark.parametrize("suffix", EXPORT_SUFFIXES)
@pytest.mark.parametrize("name", ["named", "galaxies"])
def test_export_equals_its_source(name, suffix):
    actual, expected = read(f"{name}.{suffix}"), read(f"{name}.h5")
    assert actual.colnames == expected.colnames
    for column in expected.itercols():
        exported = actual[column.name]
        np.testing.assert_array_equal(np.asarray(exported), np.asarray(column), column.name)
        assert (exported.unit, exported.description) == (column.unit, column.description)
        assert column.dtype.kind != "f" or exported.dtype == column.dtype
    assert actual.meta["H0"] == expected.meta["H0"]
    assert actual.meta.get("redshift_grid") == expected.meta.get("redshift_grid")


@pytest.mark.parametrize("path", ["library.h5", "som.h5", "named.h5", "named.fits", "named.csv"])
@pytest.mark.parametrize("rows", [slice(3, 9), slice(-5, None), slice(1, 999, 7), slice(500, 2)])
def test_rows_and_columns_are_selected(path, rows):
    table = read(path)
    names = table.colnames[::-2]
    actual = read(path, columns=names, rows=rows)
    assert actual.colnames == names
    for name in names:
        np.testing.assert_array_equal(np.asarray(actual[name]), np.asarray(table[name])[rows])


@pytest.mark.parametrize("rows", [slice(60, 130, 7), slice(-51, None), slice(300, 400)])
def test_rows_are_selected_across_parquet_row_groups(rows):
    from pyarrow import parquet

    parquet.write_table(parquet.read_table("named.parquet"), "groups.parquet", row_group_size=50)
    names = ["redshift_probability", "name", "id"]
    actual, expected = read("groups.parquet", columns=names, rows=rows), read("named.h5")[rows]
    for name in names:
        np.testing.assert_array_equal(np.asarray(actual[name]), np.asarray(expected[name]))


def test_slice_of_a_huge_catalogue_reads_only_its_rows(tmp_path):
    path = shutil.copy("cone.h5", tmp_path)
    with h5py.File(path, "r+") as file:
        del file["Galaxies"]
        file.create_dataset("Galaxies/id", (10**11,), "i8", chunks=(1000,))[-1] = 7
    assert read(path, columns="id", rows=slice(-2, None))["id"].tolist() == [0, 7]


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("absent.h5", {}, "absent.h5: no such file"),
        ("spectra", {}, "Is a directory"),
        ("params.yml", {}, "not a galmap output"),
        ("galaxies.h5", {"columns": ["stelar_mass"]}, "did you mean 'stellar_mass'"),
        ("galaxies.csv", {"columns": ["q"]}, "its columns are id, "),
        ("galaxies.h5", {"group": "Halos"}, "one of the groups .*Galaxies"),
        ("forest.h5", {"group": "Test"}, "Test/Predicted, Test/Truth"),
        ("galaxies.fits", {"group": "Galaxies"}, "has one table"),
        ("galaxies.h5", {"rows": 10}, "specify a slice"),
        ("galaxies.h5", {"rows": slice(0, 1e3)}, "specify a slice of integers"),
    ],
)
def test_invalid_request_is_rejected(path, options, message):
    with pytest.raises(InputError, match=message):
        read(path, **options)


@pytest.mark.parametrize("suffix", ["h5", *EXPORT_SUFFIXES])
def test_truncated_file_is_rejected(tmp_path, suffix):
    shutil.copy("galaxies.csv.json", tmp_path)
    path = shutil.copy(f"galaxies.{suffix}", tmp_path)
    os.truncate(path, os.path.getsize(path) - 3001)
    with pytest.raises(InputError, match=r"corrupt.*regenerate"):
        read(path)


@pytest.mark.parametrize("suffix", ["h5", "fits", "parquet"])
def test_foreign_file_is_rejected(tmp_path, suffix):
    options = {"path": "table"} if suffix == "h5" else {}
    Table({"a": [1]}).write(tmp_path / f"foreign.{suffix}", **options)
    with pytest.raises(InputError, match="galmap"):
        read(tmp_path / f"foreign.{suffix}")


def test_unfinished_newer_and_altered_files_are_rejected(tmp_path):
    path = shutil.copy("library.h5", tmp_path)
    with h5py.File(path, "r+") as file:
        file["Models/magnitude"][1, 2, 3] += 1
    with pytest.raises(InputError, match="/Models/magnitude does not match its checksum"):
        read(path)
    for key, value, message in [("Complete", 0, "incomplete"), ("FormatVersion", 99, "upgrade")]:
        with h5py.File(path, "r+") as file:
            file["Header"].attrs[key] = value
        with pytest.raises(InputError, match=message):
            read(path)
    os.rename(path, f"{path}.checkpoint")
    with pytest.raises(InputError, match="--resume"):
        read(path)
