"""Files of every released format version still open, and give the results that they gave."""

import shutil

import numpy as np
import pytest
from astropy.table import Table
from conftest import ROOT

STORED = ROOT / "tests/stored"
PARAMS = STORED / "make.yml"


@pytest.fixture(params=sorted(STORED.glob("version-*.tar.gz")), ids=lambda archive: archive.name)
def stored(request, galmap):
    shutil.unpack_archive(request.param, galmap.directory)
    return galmap


def test_stored_forest_reproduces_stored_galaxies(stored):
    stored("paint", PARAMS, "--set", "paint.output=actual.h5")
    actual = stored.read("actual.h5", "Galaxies")
    for name, column in stored.read("galaxies.h5", "Galaxies").items():
        np.testing.assert_allclose(actual[name], column, err_msg=name, rtol=1e-4)


def assert_fit_reproduces_properties(galmap, params):
    """Percentiles are found to a tolerance in probability. The density between the few cells of
    a stored map is low, so a percentile there has a large tolerance in value."""
    galmap("fit", params, "--set", "fit.output=actual.h5")
    expected, actual = (galmap.read(name, "Galaxies") for name in ("properties.h5", "actual.h5"))
    for name, column in expected.items():
        quantity = name.removesuffix("_p16").removesuffix("_p84")
        interval = expected.get(f"{quantity}_p84", 0) - expected.get(f"{quantity}_p16", 0)
        difference = np.abs(actual[name] - column)
        assert np.all(difference <= 0.01 + 0.3 * interval), name
        assert np.median(difference) < 0.005, name


def assert_new_map_contains_library(galmap, params):
    galmap("som", params, "--set", "som.output=actual.h5")
    library, actual = galmap.read_all_datasets("library.h5"), galmap.read_all_datasets("actual.h5")
    assert {name: actual[name] for name in library} == library


def test_stored_map_reproduces_stored_properties(stored):
    assert_fit_reproduces_properties(stored, PARAMS)


def test_new_map_contains_every_dataset_of_stored_library(stored):
    assert_new_map_contains_library(stored, PARAMS)


@pytest.mark.parametrize(
    "archive", sorted(STORED.glob("calibrated-*.tar.gz")), ids=lambda path: path.name
)
def test_stored_weighted_library_map_and_calibration_reproduce_their_results(galmap, archive):
    shutil.unpack_archive(archive, galmap.directory)
    assert_fit_reproduces_properties(galmap, STORED / "make-calibrated.yml")
    assert_new_map_contains_library(galmap, STORED / "make-calibrated.yml")


@pytest.mark.parametrize("name", ["galaxies.h5", "properties.h5"])
def test_stored_catalogue_exports_every_column(stored, name):
    stored("export", {"export": {"input": name, "output": "table.fits"}})
    table = Table.read(
        stored.directory / "table.fits", mask_invalid=False, unit_parse_strict="silent"
    )
    for key, column in stored.read(name, "Galaxies").items():
        np.testing.assert_array_equal(table[key], column)
