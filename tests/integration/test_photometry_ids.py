"""IDs, carried columns, and the tables that `redshift` and `compare` join on ID."""

import h5py
import numpy as np
import pytest
from astropy.table import Column, MaskedColumn, Table

from photometry import BAND_NAMES, ERROR, FLUX, NAN, build_params, copy_small_map, write_catalogue


@pytest.fixture(scope="module")
def runner(module_galmap):
    copy_small_map(module_galmap)
    return module_galmap


@pytest.mark.parametrize(("name", "ranks"), [("named.csv", 1), ("named.fits", 2)])
def test_names_are_kept_joined_and_selected(runner, name, ranks):
    random = np.random.default_rng(6)
    names = np.array(["NGC 1300", "007", "7", "1e1", "10", *(f"J{i:04}+{i**3}" for i in range(95))])
    z = random.uniform(0.5, 1.5, len(names)).astype("f4")
    write_catalogue(runner, np.tile(FLUX, (len(names), 1)), ERROR, name, id=names)
    order = random.permutation(len(names))
    order = order[order != 50]
    Table({"id": names[order], "z": z[order]}).write(runner.directory / "z.csv", overwrite=True)
    fit = {
        "pdfs": ["007", "NGC 1300", "007", "M87"],
        "compare": {"path": "z.csv", "columns": {"redshift": "z"}},
    }
    log = runner(
        "fit", build_params(fit, path=name, redshift={"path": "z.csv", "column": "z"}), ranks=ranks
    )
    galaxies = runner.read("fit.h5", "Galaxies")
    z[50] = NAN
    np.testing.assert_array_equal(galaxies["id"].astype(str), names)
    np.testing.assert_array_equal([galaxies["redshift"], galaxies["reference_redshift"]], [z, z])
    assert list(runner.read("fit.h5", "Details")["id"]) == [b"NGC 1300", b"007"]
    assert "0 rows have id M87" in log


@pytest.mark.parametrize(
    ("keys", "expected_ids"),
    [
        ({}, [101, 2**62 + 1]),
        ({"id_is_text": True}, [b"0101", b"4611686018427387905"]),
        ({"id": "none"}, [0, 1]),
    ],
)
def test_digits_in_a_text_column_are_integer_ids(runner, keys, expected_ids):
    write_catalogue(
        runner, np.tile(FLUX, (2, 1)), ERROR, "digits.fits", id=["0101", str(2**62 + 1)]
    )
    runner("fit", build_params(path="digits.fits", **keys))
    assert list(runner.read("fit.h5", "Galaxies")["id"]) == expected_ids


def test_quotes_in_text_ids_are_preserved(runner):
    ids = ['b"c', '12"', '"a", b', "NGC 1"]
    write_catalogue(runner, np.tile(FLUX, (4, 1)), ERROR, "quotes.csv", id=ids)
    runner("fit", build_params(path="quotes.csv"))
    assert list(runner.read("fit.h5", "Galaxies")["id"].astype(str)) == ids


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_word_among_integer_ids_is_rejected(runner, ranks):
    write_catalogue(runner, np.tile(FLUX, (4, 1)), ERROR, "total.csv", id=["1", "2", "3", "Total"])
    message = runner.get_error_message("fit", build_params(path="total.csv"), ranks=ranks)
    assert "total.csv:5" in message and "id_is_text" in message


@pytest.mark.parametrize(("name", "ranks"), [("carry.ecsv", 1), ("carry.fits", 2)])
def test_carried_columns_keep_their_values_and_units(runner, name, ranks):
    columns = {
        "ra": Column([150.123456789012, 0.1, 359.9], unit="deg"),
        "source": [2**60 + 1, -5, 0],
        "field": ["COSMOS", "UDS", "GOODS-S"],
        "flags": [3, 0, 1],
        "a/b": [0.5, NAN, 2],
        "tile": MaskedColumn([4, 5, 6], mask=[False, True, False]),
    }
    write_catalogue(runner, np.tile(FLUX, (3, 1)), ERROR, name, **columns)
    runner("fit", build_params(path=name, carry=list(columns)), ranks=ranks)
    galaxies = runner.read("fit.h5", "Galaxies")
    assert list(galaxies["ra"]) == list(columns["ra"])
    assert galaxies["source"].tolist() == columns["source"]
    assert list(galaxies["field"].astype(str)) == columns["field"]
    assert list(galaxies["input_flags"]) == columns["flags"]
    np.testing.assert_array_equal(
        [galaxies["a_b"], galaxies["tile"]], [columns["a/b"], [4, NAN, 6]]
    )
    with h5py.File(runner.directory / "fit.h5") as file:
        assert file["Galaxies/ra"].attrs["Units"] == b"deg"
    assert "'ra'" in runner.get_error_message("fit", build_params(path=name, carry=["rad"]))


def test_redshifts_are_joined_on_id(runner):
    random = np.random.default_rng(3)
    ids, z = 2**60 + random.permutation(900), random.uniform(0.5, 1.5, 900).astype("f4")
    z[7] = -1
    write_catalogue(runner, np.tile(FLUX, (900, 1)), ERROR, id=ids)
    # The first 400 rows are aligned. Id 899 is absent, 500 has two values and 501 is duplicated.
    order = np.r_[np.arange(400), 400 + random.permutation(499), 500, 501]
    table_redshifts = z[order]
    table_redshifts[-2] = 1.234
    Table({"key": ids[order], "zbest": table_redshifts}).write(
        runner.directory / "z.csv", overwrite=True
    )
    job = build_params(redshift={"path": "z.csv", "column": "zbest", "id": "key"})
    runner("fit", job, ranks=3)
    expected = runner.read_all_datasets("fit.h5")
    runner("fit", job)
    assert runner.read_all_datasets("fit.h5") == expected
    galaxies = runner.read("fit.h5", "Galaxies")
    z[[7, 500, 899]] = NAN
    np.testing.assert_array_equal(galaxies["id"], ids)
    np.testing.assert_array_equal(galaxies["redshift"], z)


def test_join_spans_several_buckets(runner):
    random = np.random.default_rng(5)
    row_count = 2**20 + 1000
    ids, z = 1024 * random.permutation(row_count), random.uniform(0.5, 1.5, row_count).astype("f4")
    # Only every 500th row has valid errors, so that the fit is fast.
    measured = np.r_[np.arange(0, row_count, 500), row_count - 1]
    with h5py.File(runner.directory / "many.h5", "w") as file:
        file["id"] = ids
        for band, flux, error in zip(BAND_NAMES, FLUX, ERROR, strict=True):
            file[f"f_{band}"] = np.full(row_count, flux, "f4")
            errors = np.zeros(row_count, "f4")
            errors[measured] = error
            file[f"e_{band}"] = errors
    order = random.permutation(row_count)[100:]
    with h5py.File(runner.directory / "second.h5", "w") as file:
        file["id"], file["z"], file["mass"] = ids[order], z[order], z[order] + 9
    compare = {"path": "second.h5", "columns": {"redshift": "z", "log_stellar_mass": "mass"}}
    fit = {"method": "best", "compare": compare}
    runner(
        "fit",
        build_params(fit, path="many.h5", redshift={"path": "second.h5", "column": "z"}),
        ranks=2,
    )
    galaxies = runner.read("fit.h5", "Galaxies")
    expected = np.full(row_count, NAN, "f4")
    expected[order] = z[order]
    np.testing.assert_array_equal(galaxies["redshift"][measured], expected[measured])
    np.testing.assert_array_equal(galaxies["reference_redshift"], expected)
    np.testing.assert_array_equal(galaxies["reference_log_stellar_mass"], expected + 9)
    assert not list(runner.directory.glob("*.partial"))


def test_comparison_statistics_match_hemmati_definitions(runner):
    random = np.random.default_rng(4)
    write_catalogue(runner, FLUX * random.uniform(0.7, 1.3, (500, 4)), ERROR)
    mass, z = 9.9 + 0.2 * random.standard_t(3, 450), 1 + 0.2 * random.normal(size=450)
    mass[:5], z[:5], z[5:9] = -99, -1, 99
    ids = random.permutation(500)[:450]
    reference = Table({"id": ids.astype(float), "mass": np.where(mass > 0, 10**mass, -99), "z": z})
    reference.write(runner.directory / "reference.csv", overwrite=True)
    columns = {"log_stellar_mass": {"column": "mass", "linear": True}, "redshift": "z"}
    runner("fit", build_params({"compare": {"path": "reference.csv", "columns": columns}}))

    fitted = runner.read("fit.h5", "Galaxies")["log_stellar_mass"][ids]
    differences = {
        "log_stellar_mass": ((fitted - mass)[5:], 0.5),
        "redshift": ((1 - z[9:]) / (1 + z[9:]), 0.15),
    }
    for name, (delta, threshold) in differences.items():
        inliers = delta[np.abs(delta) <= threshold]
        expected = {
            "count": len(delta),
            "median": np.median(delta),
            "sigma_F": np.sqrt(np.mean(delta**2)),
            "NMAD": 1.48 * np.median(np.abs(delta)),
            "sigma_O": np.sqrt(np.mean(inliers**2)),
            "outlier_fraction": 1 - len(inliers) / len(delta),
        }
        with h5py.File(runner.directory / "fit.h5") as file:
            actual = {key: file["Comparison"][name].attrs[key] for key in expected}
        assert actual == pytest.approx(expected, abs=1e-4)
