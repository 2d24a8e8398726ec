"""galmap.Map, against the command on the same photometry in a file."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import astropy.units as u
import galmap as package
import h5py
import numpy as np
import pandas as pd
import pytest
from python_models import BANDS, assert_same_bits, build_map, stack_bands

pytestmark = pytest.mark.unsanitized


@pytest.fixture(scope="module")
def runner(module_galmap):
    build_map(module_galmap)
    return module_galmap


@pytest.fixture(scope="module")
def survey(runner):
    columns = runner.read("survey.h5", "Galaxies")
    return columns | {"flux": stack_bands(columns, "f"), "error": stack_bands(columns, "e")}


@pytest.fixture(scope="module")
def som(runner):
    return package.Map(runner.directory / "som.h5")


def make_photometry(bands=BANDS, **keys):
    columns = {band: [f"f_{band}", f"e_{band}"] for band in bands}
    return {"path": "survey.h5", "unit": "uJy", "bands": columns} | keys


def fit_file(runner, photometry, **options):
    runner(
        "fit", {"fit": {"som": "som.h5", "photometry": photometry, "output": "fit.h5"} | options}
    )
    return runner.read("fit.h5", "Galaxies")


@pytest.mark.parametrize(
    ("has_redshifts", "options"),
    [
        (True, {}),
        (False, {"redshift_pdfs": True}),
        (True, {"method": "best"}),
        (True, {"method": "exact"}),
        (True, {"method": "paper", "realisations": 20}),
        (True, {"zero_points": True}),
    ],
)
def test_fits_match_the_command(runner, som, survey, has_redshifts, options):
    photometry = make_photometry(redshift="redshift") if has_redshifts else make_photometry()
    expected = fit_file(runner, photometry, **options)
    # An earlier call builds only some slices, and has other zero points.
    nearest_rows = np.argsort(survey["redshift"])[:150]
    for rows, threads in ((nearest_rows, 2), (slice(None), 1), (slice(None), 3)):
        arrays = survey["flux"][rows], survey["error"][rows]
        redshift = survey["redshift"][rows] if has_redshifts else None
        actual = som.fit(
            *arrays, "uJy", redshift, id=survey["id"][rows], threads=threads, **options
        )
        if rows is not nearest_rows:
            assert_same_bits(actual, expected)
    if "redshift_pdfs" in options:
        slice_redshifts = runner.read("fit.h5", "RedshiftDistribution")["slice_redshift"]
        assert np.array_equal(som.redshifts, slice_redshifts)


def test_a_calibrated_fit_matches_the_command(runner, som, survey):
    photometry = make_photometry(redshift="redshift")
    section = {"som": "som.h5", "photometry": photometry, "trees": 10, "output": "calibration.h5"}
    path = runner.directory / "calibration.h5"
    for seed in (1, 2):  # the second file replaces one that the map has cached
        runner("calibrate", {"seed": seed, "calibrate": section})
        expected = fit_file(runner, make_photometry(), calibration="calibration.h5")
        actual = som.fit(survey["flux"], survey["error"], id=survey["id"], calibration=path)
        assert_same_bits(actual, expected)


def test_optional_arrays_match_the_command(runner, som, survey):
    bands, row_count = ["K", "u", "z", "r"], len(survey["id"])
    flux, error = stack_bands(survey, "f", bands), stack_bands(survey, "e", bands)
    limit = np.random.default_rng(1).random(flux.shape) < 0.1
    with h5py.File(runner.directory / "limits.h5", "w") as file:
        file.update({"f": flux, "e": error, "l": limit.astype("u1"), "z": survey["redshift"]})
        file.update({"dz": np.full(row_count, 0.03), "ebv": np.full(row_count, 0.1)})
    columns = {
        band: {"flux": f"f[{i}]", "error": f"e[{i}]", "limit": f"l[{i}]"}
        for i, band in enumerate(bands)
    }
    photometry = {"path": "limits.h5", "unit": "uJy", "bands": columns, "milky_way": "ebv"}
    expected = fit_file(runner, photometry | {"redshift": {"column": "z", "error": "dz"}})
    options = {"bands": bands, "redshift_error": 0.03, "limit": limit, "milky_way": 0.1}
    assert_same_bits(som.fit(flux, error, redshift=survey["redshift"], **options), expected)


def test_units_and_masks_are_used(som, survey):
    flux, error, redshift = survey["flux"], survey["error"], survey["redshift"]
    expected = som.fit(flux, error, redshift=redshift)["log_stellar_mass"]
    is_missing = np.isnan(flux)
    assert is_missing.any()
    masked_flux = np.ma.array(np.nan_to_num(flux, nan=1e3), mask=is_missing)
    for arguments in (
        (1000 * flux, 1000 * error, "nJy"),
        (1000 * flux * u.nJy, 1000 * error * u.nJy),
        (list(1000 * flux * u.nJy), list(1000 * error * u.nJy)),
        (1000 * flux, 1000 * error, u.nJy),
        (1e-29 * flux.astype(float), 1e-29 * error.astype(float), u.erg / u.s / u.cm**2 / u.Hz),
        (flux, error, {"zero_point": 23.9}),
        (pd.DataFrame(flux, columns=BANDS).convert_dtypes(), pd.DataFrame(error)),
        (list(masked_flux), np.nan_to_num(error, nan=1)),
        (masked_flux, np.nan_to_num(error, nan=1)),
        (np.asfortranarray(flux), error.astype(float)),
    ):
        actual = som.fit(*arguments, redshift=redshift)["log_stellar_mass"]
        np.testing.assert_allclose(actual, expected, atol=0.01)


def test_threads_share_maps(runner, som, survey):
    maps = [som, som, package.Map(som.path), package.Map(som.path)]
    with ThreadPoolExecutor(len(maps)) as pool:
        results = list(pool.map(lambda each: each.fit(survey["flux"], survey["error"]), maps))
    for result in results[1:]:
        assert_same_bits(result, results[0])


def test_an_implausible_unit_gives_a_warning(som, survey):
    with pytest.warns(package.GalmapWarning, match="implausibly high"):
        som.fit(survey["flux"], survey["error"], "Jy", survey["redshift"])


def test_a_replaced_map_raises(runner, survey, tmp_path):
    path = shutil.copy(runner.directory / "som.h5", tmp_path)
    som = package.Map(path)
    shutil.copy(runner.directory / "library.h5", path)
    with pytest.raises(package.InputError, match="has changed since the map was opened"):
        som.fit(survey["flux"], survey["error"])


def test_no_rows_give_empty_columns(som, survey):
    assert som.fit(survey["flux"][:0], survey["error"][:0])["redshift"].shape == (0,)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"flux": np.ones((6, 400))}, r"must be \[galaxy, band\] with the 6 bands u, B"),
        ({"flux": np.ones(6)}, r"shape \(6,\)"),
        ({"error": np.ones((3, 6))}, "has 3 rows"),
        ({"flux": np.ones((400, 6)) * u.nJy, "unit": "uJy"}, "states the unit 'nJy'"),
        ({"unit": "Jansky"}, "unit"),
        ({"bands": ["u", "B", "r", "z", "J", "Ks"]}, "Ks"),
        ({"bands": ["u"] * 6}, "distinct"),
        ({"bands": set(BANDS)}, "list of distinct"),
        ({"bands": 6}, "list of distinct"),
        ({"flux": pd.DataFrame(np.ones((400, 6)), columns=BANDS[::-1])}, "reorder the columns"),
        ({"flux": [np.ones(6) * u.nJy, np.ones(6) * u.uJy]}, "convert them to one unit"),
        ({"flux": np.ones((400, 6)) * u.mag(u.Jy), "unit": u.ABmag}, r"the unit 'mag\(Jy\)'"),
        ({"milky_way": 20 * u.mmag}, "has the unit 'mmag'"),
        ({"redshift": True}, "type bool"),
        ({"redshift": [1, 1]}, "redshift has 2 rows"),
        ({"redshift_error": 0.1}, "needs redshift"),
        ({"id": np.full(400, 0.5)}, "not an exact integer"),
        ({"method": "fastest"}, "method"),
        ({"calibration": "absent.h5"}, "absent.h5"),
        ({"compare": {"path": "survey.h5"}}, "only to a job on files"),
    ],
)
def test_invalid_input_raises(som, survey, arguments, message):
    with pytest.raises(package.InputError, match=message):
        som.fit(**{"flux": survey["flux"], "error": survey["error"]} | arguments)
