"""Units, missing values, limits and corrections of the `photometry` block, tested through `fit`."""

import numpy as np
import pytest
import yaml
from astropy.io import fits
from astropy.table import Table
from conftest import ROOT

from photometry import BAND_NAMES, ERROR, FLUX, NAN, build_params, copy_small_map, write_catalogue


@pytest.fixture(scope="module")
def runner(module_galmap):
    copy_small_map(module_galmap)
    return module_galmap


def read_corrected_fluxes(runner, row_count, **keys):
    """Runs a fit, and returns the corrected fluxes and errors from /Details."""
    runner("fit", build_params({"pdfs": list(range(row_count))}, **keys))
    details = runner.read("fit.h5", "Details")
    return details["flux"], details["flux_error"]


def convert_to_magnitudes(flux, error):
    return 23.9 - 2.5 * np.log10(flux), 2.5 / np.log(10) * error / flux


@pytest.mark.parametrize(
    ("unit", "per_microjansky"),
    [
        ("nJy", 1e3),
        ("mJy", 1e-3),
        ("Jy", 1e-6),
        ("cgs", 1e-29),
        ({"zero_point": 25}, 2.75423),
        ("AB", None),
    ],
)
def test_every_unit_is_converted_to_microjansky(runner, unit, per_microjansky):
    values = (
        np.array([FLUX, ERROR]) * per_microjansky
        if per_microjansky
        else convert_to_magnitudes(FLUX, ERROR)
    )
    write_catalogue(runner, *values, name="catalogue.fits")
    flux, error = read_corrected_fluxes(runner, 1, unit=unit, path="catalogue.fits")
    np.testing.assert_allclose([flux[0], error[0]], [FLUX, ERROR], rtol=1e-5)


@pytest.mark.parametrize(
    ("unit", "measured", "missing"),
    [
        (
            {"zero_point": 25},
            [(-0.3, 0.2), (0, 0.2), (-89, 50), (-95, 60), (-383, 35)],
            [
                (-99, -99),
                (-95.7, 0.6),
                (-102.5, 30),
                (-970, 1),
                (-9999, 5000),
                (NAN, 1),
                (1, NAN),
                (np.inf, 1),
                (1, 0),
                (1, -1),
            ],
        ),
        ("nJy", [(-120, 100), (-99.4, 40)], [(-99, 100), (-999, 500), (-95.7, 4)]),
        (
            "AB",
            [(31, 2)],
            [(99, 99), (99, 0.1), (-99, 26.5), (-99, 0.1), (24, 99), (24, 0), (24, -1), (NAN, NAN)],
        ),
    ],
)
def test_sentinels_are_missing_and_negative_fluxes_are_not(runner, unit, measured, missing):
    pairs = np.array(measured + missing)
    flux, error = np.full((len(pairs), 4), 24.0), np.full((len(pairs), 4), 0.5)
    flux[:, 1], error[:, 1] = pairs.T
    write_catalogue(runner, flux, error)
    actual_flux, errors = read_corrected_fluxes(runner, len(pairs), unit=unit)
    assert np.all(errors[: len(measured), 1] > 0) and np.all(np.isnan(errors[len(measured) :, 1]))
    assert np.all(np.sign(actual_flux[: len(measured), 1]) == np.sign(pairs[: len(measured), 0]))
    assert np.all(errors[:, [0, 2, 3]] > 0)


def test_negative_fluxes_give_the_same_masses_in_any_unit(runner):
    flux, error = np.tile(300 * FLUX, (4, 1)), np.tile(300 * ERROR, (4, 1))
    flux[:, 0], error[:, 0] = [-95, -120, -400, -1500], [60, 100, 90, 800]
    masses = {}
    for unit, per_microjansky in {"uJy": 1, "mJy": 1e-3, "nJy": 1e3}.items():
        write_catalogue(runner, flux * per_microjansky, error * per_microjansky)
        np.testing.assert_allclose(read_corrected_fluxes(runner, 4, unit=unit)[0], flux, rtol=1e-6)
        masses[unit] = runner.read("fit.h5", "Galaxies")["log_stellar_mass"]
    np.testing.assert_allclose([masses["mJy"], masses["nJy"]], [masses["uJy"]] * 2, atol=1e-3)


@pytest.mark.parametrize(("keys", "sigma"), [({}, 1), ({"depth_sigma": 5}, 5)])
def test_magnitude_99_with_a_depth_is_a_flux_of_zero(runner, keys, sigma):
    magnitude, error = (np.tile(x, (3, 1)) for x in convert_to_magnitudes(FLUX, ERROR))
    magnitude[:, 0], error[:, 0] = [99, 99, -99], [28.5, 28.5, 0]
    write_catalogue(runner, magnitude, error, is_limit=[0, 1, 0])
    flux, errors = read_corrected_fluxes(
        runner, 3, unit="AB", band_overrides={"u": {"limit": "is_limit"}}, **keys
    )
    assert list(flux[:2, 0]) == [0, 0]
    np.testing.assert_allclose(errors[:, 0] * sigma, [0.014454, 0.014454, NAN], rtol=1e-4)


@pytest.mark.parametrize(
    ("unit", "per_microjansky"), [({"zero_point": 22.5}, 0.275423), ("cgs", 1e-29)]
)
def test_inverse_variances_are_converted(runner, unit, per_microjansky):
    inverse_variance = (ERROR * per_microjansky) ** -2.0 * [[1, 1, 1, 1], [0, 1, -1, 1]]
    write_catalogue(runner, FLUX * per_microjansky, inverse_variance)
    _, errors = read_corrected_fluxes(runner, 2, unit=unit, error_kind="inverse_variance")
    np.testing.assert_allclose(errors, ERROR * [[1, 1, 1, 1], [NAN, 1, NAN, 1]], rtol=1e-5)


def test_log_counts_measurements_and_reports_an_unusable_band(runner):
    flux, error = np.tile(FLUX, (5, 1)), np.tile(ERROR, (5, 1))
    flux[0, 1], error[:, 2] = -99, 0
    write_catalogue(runner, flux, error, is_limit=[1, 1, 0, 0, 0])
    log = runner("fit", build_params(band_overrides={"u": {"limit": "is_limit"}}), ranks=2)
    assert "measurements in 5 rows: u 3 (and 2 limits), r 4, z 0, K 5" in log
    assert log.count("no usable measurement") == 1 and "the band z has no usable" in log


def test_upper_limits_have_negative_errors(runner):
    flux, error = np.tile(FLUX, (4, 1)), np.tile(ERROR, (4, 1))
    flux[:, 0], error[:, 0] = [0.6, 0.6, 0.6, -99], [0.05, -1, -1, -99]
    write_catalogue(runner, flux, error, is_limit=[1, 1, 0, 1])
    _, errors = read_corrected_fluxes(runner, 4, band_overrides={"u": {"limit": "is_limit"}})
    np.testing.assert_allclose(errors[:, 0], [-0.05, -0.2, NAN, NAN], rtol=1e-6)
    _, errors = read_corrected_fluxes(runner, 4, negative_error_is_limit=True, limit_sigma=2)
    np.testing.assert_allclose(errors[:, 0], [0.05, -0.3, -0.3, NAN], rtol=1e-6)


def test_corrections_recover_the_true_fluxes(runner):
    default_extinction = runner.read("library.h5", "Bands")["milky_way"]
    # Cardelli's law at these wavelengths.
    np.testing.assert_allclose(default_extinction, [4.7, 2.68, 1.46, 0.37], atol=0.06)
    offset, ebv = np.array([-0.3, -0.1, -99.9, -0.2]), np.array([0.02, 0.3, 0.1, NAN])
    true_magnitudes, error = convert_to_magnitudes(FLUX, ERROR)
    extinction = np.nan_to_num(ebv)[:, None] * [default_extinction[0], 2.0, *default_extinction[2:]]
    observed = (
        true_magnitudes + extinction - np.where(offset > -90, offset, 0)[:, None] * [1, 1, 1, 0]
    )
    write_catalogue(
        runner,
        observed + np.array([0.146, 0, 2.5 * np.log10(1.2), 0]),
        error,
        OFFSET=offset,
        EBV=ebv,
    )
    flux, errors = read_corrected_fluxes(
        runner,
        4,
        unit="AB",
        band_overrides={"u": {"offset": -0.146}, "r": {"milky_way": 2.0}, "z": {"factor": 1.2}},
        aperture={"column": "OFFSET", "kind": "magnitude", "bands": ["u", "r", "z"]},
        milky_way="EBV",
    )
    validity = np.array([[1] * 4, [1] * 4, [NAN, NAN, NAN, 1], [NAN] * 4])
    np.testing.assert_allclose([flux, errors], [FLUX * validity, ERROR * validity], rtol=1e-5)


def test_aperture_factor_and_band_unit_are_applied(runner):
    scale = np.array([1, 1, 1, 1e3]) / 1.25
    write_catalogue(runner, FLUX * scale, ERROR * scale, total=[1.25])
    aperture = {"column": "total", "kind": "factor"}
    flux, error = read_corrected_fluxes(
        runner, 1, aperture=aperture, band_overrides={"K": {"unit": "nJy"}}
    )
    np.testing.assert_allclose([flux[0], error[0]], [FLUX, ERROR], rtol=1e-5)


def write_catalogue_with_units(runner, name, flux, error, flux_unit, error_unit=None):
    """Writes the unit strings verbatim to FITS, and through astropy to other formats."""
    write_catalogue(runner, flux, error, name)
    path = runner.directory / name
    units = {f"f_{band}": flux_unit for band in BAND_NAMES}
    units |= {f"e_{band}": error_unit or flux_unit for band in BAND_NAMES}
    if name.endswith(".fits"):
        with fits.open(path, mode="update") as file:
            for column, unit in units.items():
                file[1].header[f"TUNIT{file[1].columns.names.index(column) + 1}"] = unit
    else:
        Table(Table.read(path), units=units).write(path, overwrite=True)


@pytest.mark.parametrize(
    ("name", "unit", "per_microjansky"),
    [
        ("units.fits", "mJy", 1e-3),
        ("units.fits", "nanomaggies", 0.275423),
        ("units.fits", "10**-32 erg s-1 cm-2 Hz-1", 1e3),
        ("units.fits", "W/m^2/Hz", 1e-32),
        ("units.fits", "mag(AB)", None),
        ("units.ecsv", "nJy", 1e3),
    ],
)
def test_unit_stated_by_the_file_is_used(runner, name, unit, per_microjansky):
    values = (
        np.array([FLUX, ERROR]) * per_microjansky
        if per_microjansky
        else convert_to_magnitudes(FLUX, ERROR)
    )
    write_catalogue_with_units(runner, name, *values, unit)
    flux, error = read_corrected_fluxes(runner, 1, path=name, unit=None)
    np.testing.assert_allclose([flux[0], error[0]], [FLUX, ERROR], rtol=1e-5)


@pytest.mark.parametrize(
    ("file_units", "unit", "expected_words"),
    [
        (["uJy"], {"zero_point": 25}, ["'uJy'", "{zero_point: 25}", "f_u"]),
        (["mag"], "uJy", ["'mag'", "`unit: uJy`"]),
        (["mag(Vega)"], "AB", ["Vega", "`unit: AB`"]),
        (["erg/s/cm2/Angstrom"], "cgs", ["Angstrom", "`unit: cgs`"]),
        (["uJy/beam"], "uJy", ["uJy/beam", "`unit: uJy`"]),
        (["mJy", "uJy"], None, ["'mJy'", "'uJy'", "e_u"]),
        (["nanomaggy", "1/nanomaggy^2"], {"zero_point": 22.5}, ["1/nanomaggy^2", "error_kind"]),
        (["count"], None, ["is required", "count"]),
    ],
)
def test_contradictory_units_are_both_named(runner, file_units, unit, expected_words):
    write_catalogue_with_units(runner, "units.fits", FLUX, ERROR, *file_units)
    message = runner.get_error_message("fit", build_params(path="units.fits", unit=unit))
    assert all(word in message for word in expected_words), message


@pytest.mark.parametrize(
    ("file_units", "keys"),
    [
        (["microJy"], {"unit": {"zero_point": 23.9}}),
        (["count"], {}),
        (["Jy"], {"ignore_file_units": True}),
        (["uJy", "uJy-2"], {"error_kind": "inverse_variance"}),
    ],
)
def test_consistent_or_ignored_file_unit_is_accepted(runner, file_units, keys):
    write_catalogue_with_units(runner, "units.fits", FLUX, ERROR, *file_units)
    np.testing.assert_allclose(
        read_corrected_fluxes(runner, 1, path="units.fits", **keys)[0], [FLUX], rtol=1e-5
    )


def test_vector_columns_of_a_named_table(runner):
    tables = {"APERTURE": FLUX / 2, "KRON": FLUX}
    hdus = [
        fits.BinTableHDU(Table({"z": [1.0], "FLUX": [flux], "SIGMA": [ERROR]}), name=name)
        for name, flux in tables.items()
    ]
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(runner.directory / "vectors.fits")
    bands = {band: [f"FLUX[{b}]", f"SIGMA[{b}]"] for b, band in enumerate(BAND_NAMES)}
    flux, error = read_corrected_fluxes(runner, 1, path="vectors.fits", hdu="KRON", bands=bands)
    np.testing.assert_allclose([flux[0], error[0]], [FLUX, ERROR], rtol=1e-6)


@pytest.mark.parametrize("name", ["limits.csv", "limits.fits"])
def test_boolean_column_marks_upper_limits(runner, name):
    write_catalogue(runner, np.tile(FLUX, (2, 1)), ERROR, name, is_limit=[True, False])
    _, errors = read_corrected_fluxes(
        runner, 2, path=name, band_overrides={"u": {"limit": "is_limit"}}
    )
    np.testing.assert_allclose(errors[:, 0], [-ERROR[0], ERROR[0]], rtol=1e-6)


def test_redshift_error_widens_the_posterior(runner):
    write_catalogue(runner, np.tile(FLUX, (2, 1)), ERROR, dz=[0.2, -99])
    runner("fit", build_params(redshift={"column": "z", "error": "dz"}))
    galaxies = runner.read("fit.h5", "Galaxies")
    width = galaxies["redshift_p84"] - galaxies["redshift_p16"]
    assert width[0] > 0.01 and width[1] == 0


def test_implausible_mass_gives_a_unit_warning(runner):
    write_catalogue(runner, np.tile(FLUX, (20, 1)), ERROR)
    assert "implausibly" not in runner("fit", build_params())
    assert "`unit: mJy`" in runner("fit", build_params(unit="mJy"))


def test_contradictory_options_are_rejected(runner):
    write_catalogue(runner, FLUX, ERROR)
    cases = {
        "unit: is required": build_params(unit=None),
        "either": build_params(unit={"name": "uJy", "zero_point": 25}),
        "no band `g`": build_params(bands={"g": ["f_u", "e_u"]}),
        "error_kind": build_params(band_overrides={"r": {"error": "FLUX_IVAR_R"}}),
        "specified twice": build_params(band_overrides={"r": {"flux": "f_u"}}),
        "e_K": build_params(band_overrides={"K": {"error": "err_K"}}),
        "`Ks` is not one": build_params(
            aperture={"column": "z", "kind": "factor", "bands": ["Ks"]}
        ),
        "no property `mass`": build_params(
            {"compare": {"path": "catalogue.csv", "columns": {"mass": "z"}}}
        ),
    }
    for expected_message, job in cases.items():
        assert expected_message in runner.get_error_message("fit", job)


def test_cosmos2015_example_reads_its_columns(runner):
    """Uses a mock catalogue with the column names of COSMOS2015."""
    block = yaml.safe_load((ROOT / "run/cosmos2015.yml").read_text())["fit"]["photometry"]
    cosmos_names = dict(zip(BAND_NAMES, ["u", "r", "zpp", "ch1"], strict=True))
    block["bands"] = {band: block["bands"][name] for band, name in cosmos_names.items()}
    block["aperture"]["bands"] = [
        b for b in BAND_NAMES if cosmos_names[b] in block["aperture"]["bands"]
    ]
    columns = {"NUMBER": [0], "PHOTOZ": [1.0], "OFFSET": [-0.5], "EBV": [0.0]}
    for band, magnitude in zip(
        block["bands"].values(), convert_to_magnitudes(FLUX, ERROR)[0], strict=True
    ):
        columns |= {band["flux"]: [magnitude - band.get("offset", 0)], band["error"]: [0.1]}
    Table(columns).write(runner.directory / "cosmos.fits", overwrite=True)
    flux, _ = read_corrected_fluxes(runner, 1, **block | {"path": "cosmos.fits"})
    np.testing.assert_allclose(flux[0] / FLUX, [10**0.2] * 3 + [1], rtol=1e-5)
