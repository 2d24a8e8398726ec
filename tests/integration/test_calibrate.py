"""The calibrate stage and fit.calibration, on a synthetic survey with known errors."""

import shutil

import h5py
import numpy as np
import pytest
from fit_reference import (
    QUANTILE_LEVELS,
    SMALL_GRID,
    Galaxies,
    build_map,
    compute_coverage,
    get_percentiles,
    make_fit_params,
    run_fit,
)
from sed_reference import BAND_NAMES

UNCALIBRATED = 256
FREE = {"photometry": {"redshift": None}, "calibration": "calibration.h5"}
ZERO_POINT_ERRORS = np.where(np.array(BAND_NAMES) == "r", 1.2, 1)
WAVELENGTHS = np.array([0.38, 0.45, 0.55, 0.63, 0.77, 0.9, 1.02, 1.25, 1.65, 2.15, 3.6, 4.5])


def sample_survey(library, seed, count, slices=None):
    """Galaxies of 5 to 10 uJy, with a zero-point error and a rest-frame ultraviolet excess."""
    rng = np.random.default_rng(seed)
    galaxies = library.sample_galaxies(rng, count, 1e9, slices)
    flux = galaxies.flux * rng.uniform(5, 10, (count, 1)) / galaxies.flux.mean(axis=1)[:, None]
    rest_wavelengths = WAVELENGTHS / (1 + galaxies.redshift[:, None])
    flux *= ZERO_POINT_ERRORS * np.exp(0.3 * np.exp(-(((rest_wavelengths - 0.3) / 0.08) ** 2)))
    galaxies.error = np.hypot(0.03 * flux, 0.02)
    galaxies.flux = flux + galaxies.error * rng.normal(size=flux.shape)
    return galaxies


def make_params(**options):
    photometry = make_fit_params("som.h5", {"path": "spectra.h5"})["fit"]["photometry"]
    block = {"som": "som.h5", "photometry": photometry, "trees": 30, "output": "calibration.h5"}
    return {"calibrate": block | options}


@pytest.fixture(scope="module")
def library(module_galmap):
    """Also calibrates with galaxies at z < 1.1."""
    redshifts = list(np.expm1(np.linspace(np.log1p(0.4), np.log1p(1.8), 90)))
    library = build_map(module_galmap, "som", (16, 12), redshift=redshifts, **SMALL_GRID)
    spectra = sample_survey(library, 1, 700, np.arange(5, 50))
    spectra.write_catalogue(module_galmap.directory / "spectra.h5")
    module_galmap("calibrate", make_params())
    return library


@pytest.fixture
def galmap(module_galmap, library):
    return module_galmap


def write_survey(galmap, library, count, slices=None):
    galaxies = sample_survey(library, 2, count, np.arange(5, 50) if slices is None else slices)
    galaxies.write_catalogue(galmap.directory / "galaxies.h5")
    return galaxies


def compute_nmad(columns, truth):
    return 1.48 * np.median(np.abs(columns["redshift"] - truth) / (1 + truth))


def test_calibration_improves_held_out_redshifts(galmap, library):
    truth = write_survey(galmap, library, 300).redshift
    uncalibrated = run_fit(galmap, "som.h5", photometry={"redshift": None})
    calibrated = run_fit(galmap, "som.h5", **FREE)
    assert compute_nmad(calibrated, truth) < 0.7 * compute_nmad(uncalibrated, truth)
    assert 0.6 < compute_coverage(calibrated, "redshift", truth) < 0.76
    assert np.mean(calibrated["flags"] & UNCALIBRATED > 0) < 0.03

    factors = galmap.read("fit.h5", "ZeroPoints")["factor"] * ZERO_POINT_ERRORS
    assert factors[3] == pytest.approx(np.sqrt(factors[2] * factors[4]), rel=0.03)
    with h5py.File(galmap.directory / "calibration.h5") as file:
        reported_nmad = file["Scores/calibrated"].attrs["NMAD"]
    assert reported_nmad == pytest.approx(compute_nmad(calibrated, truth), rel=0.25)


def test_scores_match_the_stored_estimates(galmap):
    truth = galmap.read("calibration.h5", "Forest")["redshift"]
    scores = {}
    for step in ("templates", "corrected", "calibrated"):
        columns = galmap.read("calibration.h5", f"Scores/{step}")
        with h5py.File(galmap.directory / "calibration.h5") as file:
            scores[step] = dict(file[f"Scores/{step}"].attrs)
        assert scores[step]["NMAD"] == pytest.approx(compute_nmad(columns, truth), abs=2e-4)
        coverage = compute_coverage(columns, "redshift", truth)
        assert scores[step]["coverage"] == pytest.approx(coverage)
    assert scores["corrected"]["NMAD"] < 0.8 * scores["templates"]["NMAD"]


def test_properties_are_marginalised_over_the_calibrated_pdf(galmap, library):
    """Compares with a mixture of fits at each slice's fixed redshift."""
    galaxies = write_survey(galmap, library, 4)
    result = run_fit(galmap, "som.h5", redshift_pdfs=True, **FREE)
    assert not np.any(result["flags"] & UNCALIBRATED)
    rows, slices = np.nonzero(result["redshift_probability"] > 1e-3)
    copies = Galaxies(library.redshift[slices], galaxies.flux[rows], galaxies.error[rows], 0, 0, 0)
    copies.write_catalogue(galmap.directory / "galaxies.h5")
    run_fit(galmap, "som.h5", calibration="calibration.h5", pdfs=list(1000 + np.arange(len(rows))))
    details = galmap.read("fit.h5", "Details")
    weights = result["redshift_probability"][rows, slices]
    for name in ("log_stellar_mass", "log_ssfr"):
        grids, pdfs = details[f"{name}_grid"], details[f"{name}_pdf"]
        cdfs = (np.cumsum(pdfs, axis=1) - pdfs / 2) / pdfs.sum(axis=1, keepdims=True)
        for row, percentiles in enumerate(get_percentiles(result, name)):
            levels = sum(
                weights[i] * np.interp(percentiles, grids[i], cdfs[i])
                for i in np.flatnonzero(rows == row)
            )
            assert levels == pytest.approx(QUANTILE_LEVELS, abs=0.04)


@pytest.mark.parametrize("case", ["faint", "distant", "missing_bands"])
def test_uncovered_galaxies_return_to_the_templates(galmap, library, case):
    galaxies = write_survey(galmap, library, 60, np.arange(75, 85) if case == "distant" else None)
    if case == "faint":
        galaxies.flux, galaxies.error = galaxies.flux / 4, galaxies.error / 4
    if case == "missing_bands":
        galaxies.flux[:, 6:] = np.nan
    galaxies.write_catalogue(galmap.directory / "galaxies.h5")
    options = {"redshift_pdfs": True, "pdfs": [1000]}
    result = run_fit(galmap, "som.h5", **FREE, **options)
    details = galmap.read("fit.h5", "Details")
    distribution = galmap.read("fit.h5", "RedshiftDistribution")["expected_galaxies"]
    assert distribution == pytest.approx(result["redshift_probability"].sum(axis=0), abs=1e-4)
    is_uncovered = result["flags"] & UNCALIBRATED > 0
    assert is_uncovered.mean() > 0.9 and is_uncovered[0]

    factors = galmap.read("calibration.h5", "ZeroPoints")["factor"]
    bands = {
        band: {"flux": f"f_{band}", "error": f"e_{band}", "factor": factor}
        for band, factor in zip(BAND_NAMES, factors, strict=True)
    }
    expected = run_fit(galmap, "som.h5", photometry={"redshift": None, "bands": bands}, **options)
    for name in ("redshift", "log_stellar_mass", "redshift_probability"):
        assert result[name][is_uncovered] == pytest.approx(expected[name][is_uncovered], abs=2e-3)
    assert details["model_flux"] == pytest.approx(
        galmap.read("fit.h5", "Details")["model_flux"], rel=1e-4
    )


def test_results_do_not_depend_on_ranks_or_threads(galmap, library):
    write_survey(galmap, library, 50)
    outputs = []
    for ranks, threads in [(1, 1), (2, 2)]:
        path = "calibration.h5"
        if ranks > 1:
            path = "parallel.h5"
            galmap("calibrate", make_params(output=path), "--threads", threads, ranks=ranks)
        params = make_fit_params("som.h5", {"redshift": None}, calibration=path)
        galmap("fit", params, "--threads", threads, ranks=ranks)
        outputs.append([galmap.read_all_datasets(name) for name in (path, "fit.h5")])
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"error_floor": 0.1}, "error_floor"),
        ({"population_prior": True}, "population_prior"),
        ({"method": "best"}, "method posterior"),
        ({"calibration": "som.h5"}, "calibration"),
        ({"photometry": {"bands": {b: [f"f_{b}", f"e_{b}"] for b in "uBV"}}}, "band `r`"),
    ],
)
def test_mismatched_fit_is_rejected(galmap, library, options, message):
    write_survey(galmap, library, 5)
    assert message in galmap.get_error_message("fit", make_fit_params("som.h5", **FREE | options))


@pytest.mark.parametrize(("name", "message"), [("cell", "another map"), ("redshift", "corrupt")])
def test_corrupt_calibration_is_rejected(galmap, library, name, message):
    write_survey(galmap, library, 5)
    shutil.copy(galmap.directory / "calibration.h5", galmap.directory / "corrupt.h5")
    with h5py.File(galmap.directory / "corrupt.h5", "r+") as file:
        file[f"Forest/{name}"][3] = -5
        del file[f"Forest/{name}"].attrs["CRC32"]
    params = make_fit_params("som.h5", calibration="corrupt.h5")
    assert message in galmap.get_error_message("fit", params)


def test_too_few_spectra_are_rejected(galmap, library):
    write_survey(galmap, library, 99)
    params = make_params(output="small.h5", photometry=make_fit_params("")["fit"]["photometry"])
    assert "only 99 galaxies" in galmap.get_error_message("calibrate", params)
    del params["calibrate"]["photometry"]["redshift"]
    assert "names no redshift" in galmap.get_error_message("calibrate", params)


def test_misleading_scores_are_warned_about(galmap, library):
    galaxies = sample_survey(library, 2, 120)
    galaxies.redshift = np.roll(galaxies.redshift, 1)
    galaxies.write_catalogue(galmap.directory / "galaxies.h5")
    photometry = make_fit_params("")["fit"]["photometry"]
    log = galmap("calibrate", make_params(output="shuffled.h5", photometry=photometry))
    assert "of the uncalibrated redshifts are outliers" in log

    compare = {"path": "galaxies.h5", "columns": {"redshift": "z"}}
    log = galmap("fit", make_fit_params("som.h5", compare=compare, **FREE))
    assert "score better than new ones" in log
