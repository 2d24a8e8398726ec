"""Fits with unusual libraries, unusable rows and missing bands."""

import h5py
import numpy as np
import pytest
from fit_reference import (
    SMALL_GRID,
    build_map,
    compute_universe_age,
    make_fit_params,
    run_fit,
)
from fitting import METHODS, copy_paper_map, write_galaxies
from sed_reference import BAND_NAMES


@pytest.fixture(scope="module")
def library(module_galmap):
    return copy_paper_map(module_galmap)


@pytest.fixture
def galmap(module_galmap, library):
    return module_galmap


def test_galaxies_between_the_slices_of_a_coarse_grid(galmap):
    fine_library = build_map(
        galmap, "fine", (2, 2), redshift=[0.53, 0.79, 1.13, 1.48], **SMALL_GRID
    )
    build_map(galmap, "coarse", redshift={"min": 0.5, "max": 1.5, "count": 11}, **SMALL_GRID)
    galaxies = write_galaxies(galmap, fine_library, 800, 100)
    for method in METHODS[:3]:
        result = run_fit(galmap, "coarse.h5", method=method, error_floor=0.02)
        assert np.array_equal(result["redshift"], np.float32(galaxies.redshift))
        for s in range(4):
            residual = (result["log_stellar_mass"] - galaxies.log_mass)[galaxies.slice_index == s]
            assert abs(np.median(residual)) < 0.015


def test_metallicity_is_estimated_if_the_library_has_several(galmap):
    galmap("mock", {"mock": {"spectra": {"metallicities": [0.002, 0.02], "output": "metals"}}})
    ssp = "metals/*.ised"
    library = build_map(galmap, "metals", ssp=ssp, redshift=[1], **SMALL_GRID)
    galaxies = write_galaxies(galmap, library, 300, 300)
    truth = library.models["metallicity"][galaxies.model_index]
    result = run_fit(galmap, "metals.h5", method="exact", error_floor=0)
    assert len(set(truth)) == 2 and np.mean(np.abs(result["metallicity"] - truth) < 0.001) > 0.9


def test_quenched_models_do_not_widen_the_cell_sfr(galmap):
    grid = SMALL_GRID | {"tau": [1e6, 1e8, 1e10]}
    library = build_map(galmap, "quenched", (6, 5), redshift=[1.0], **grid)
    write_galaxies(galmap, library, 200, 20)
    result = run_fit(galmap, "quenched.h5")
    ssfr = library.models["sfr"] / library.models["stellar_mass"]
    assert ssfr.min() < 1e-90
    assert np.all(result["log_ssfr_p84"] < np.log10(ssfr.max()) + 0.021)
    assert np.all(
        result["log_sfr_p84"] - result["log_stellar_mass_p84"] < np.log10(ssfr.max()) + 0.021
    )
    assert galmap.read("quenched.h5", "Cells")["half_width"][..., 3].max() < 4


def test_no_galaxy_is_older_than_the_universe(galmap):
    library = build_map(galmap, "old", redshift=[1.9, 2, 2.1], **SMALL_GRID)
    library.is_allowed = ~library.is_allowed
    galaxies = library.sample_galaxies(np.random.default_rng(2), 100, 30)
    galaxies.redshift = np.clip(galaxies.redshift + 0.005, 1.9, 2.1)
    galaxies.write_catalogue(galmap.directory / "galaxies.h5")
    for method in METHODS:
        result = run_fit(galmap, "old.h5", method=method)
        max_log_age = result.get("log_age_p84", result["log_age"])
        assert np.all(10 ** max_log_age.astype(float) <= compute_universe_age(galaxies.redshift))


@pytest.mark.parametrize("method", METHODS)
def test_unusable_rows_are_flagged_and_counted(galmap, library, method):
    is_interior = (np.abs(library.models["ebv"] - 0.3) < 0.1) & (
        np.abs(library.models["age"] - 1e9) < 2e8
    )
    galaxies = library.sample_galaxies(np.random.default_rng(4), 10, 50, weights=is_interior)
    galaxies.flux[1, 2:] = np.nan
    galaxies.redshift[2:4] = np.nan, 1.5
    galaxies.flux[4] *= -1
    galaxies.flux[5, ::2] *= 5
    galaxies.flux[6] *= np.geomspace(1e-3, 1, 12)
    galaxies.error[7] *= 80
    galaxies.flux[8, 0], galaxies.error[8, 1] = np.inf, 0
    galaxies.flux[9], galaxies.error[9] = 1e-38, 1e37
    galaxies.write_catalogue(galmap.directory / "galaxies.h5")
    log = galmap("fit", make_fit_params("som.h5", method=method))
    result = galmap.read("fit.h5", "Galaxies")

    flags = result["flags"]
    assert list(flags[:5]) == [0, 1, 2, 4, 1 if method == "paper" else 8]
    assert flags[5] & 16 and flags[6] & 32 and flags[7] & 128 and flags[8] == 0 and flags[9] & 9
    assert np.array_equal(result["id"], 1000 + np.arange(10))
    for name in ("chi2", "log_stellar_mass", "log_sfr", "log_age", "ebv"):
        assert np.array_equal(np.isnan(result[name]), flags & 15 != 0)
    assert np.array_equal(result["cell"] < 0, flags & 15 != 0)
    with h5py.File(galmap.directory / "fit.h5") as file:
        assert file["Flags"].attrs["poor_fit"] == np.sum(flags & 16 != 0)
    assert "flag 4, off_grid: 1 " in log


def test_likely_input_errors_produce_warnings(galmap, library):
    galaxies = write_galaxies(galmap, library, 50, 20)
    assert "warning" not in galmap("fit", make_fit_params("som.h5"))
    assert "unit" in galmap("fit", make_fit_params("som.h5", {"unit": "Jy"}))
    swapped = {
        band: [f"f_{other}", f"e_{other}"]
        for band, other in zip(BAND_NAMES, sorted(BAND_NAMES), strict=True)
    }
    assert "of the fits are poor" in galmap("fit", make_fit_params("som.h5", {"bands": swapped}))
    assert "at the map's, 1;" in galmap(
        "fit", make_fit_params("som.h5", {"redshift": None}, method="paper")
    )
    galaxies.flux = 23.9 - 2.5 * np.log10(galaxies.flux)
    galaxies.write_catalogue(galmap.directory / "magnitudes.h5")
    assert "`unit: AB`" in galmap("fit", make_fit_params("som.h5", {"path": "magnitudes.h5"}))
    build_map(galmap, "young", redshift=[0.99, 1, 1.01], tau=[1e9], age=[1e8, 5e8, 1e9])
    assert "far younger than the Universe" in galmap("fit", make_fit_params("young.h5"))


@pytest.mark.parametrize("redshift", ["z", None])
def test_unlisted_bands_are_treated_as_missing(galmap, library, redshift):
    galaxies = library.sample_galaxies(np.random.default_rng(5), 40, 10)
    galaxies.flux[:, ::3] = np.nan
    galaxies.write_catalogue(galmap.directory / "galaxies.h5", is_limit=np.arange(40) % 2)
    bands = {band: {"flux": f"f_{band}", "error": f"e_{band}"} for band in BAND_NAMES}
    bands[BAND_NAMES[4]]["limit"] = "is_limit"
    results, model_fluxes = [], []
    for band_names in (BAND_NAMES, [band for band in BAND_NAMES if band not in BAND_NAMES[::3]]):
        photometry = {"bands": {band: bands[band] for band in band_names}, "redshift": redshift}
        results.append(run_fit(galmap, "som.h5", photometry=photometry, pdfs=[1000, 1001]))
        model_fluxes.append(galmap.read("fit.h5", "Details")["model_flux"])
    assert results[1]["chi2"] == pytest.approx(results[0]["chi2"], abs=0.01)
    assert results[1]["log_stellar_mass"] == pytest.approx(results[0]["log_stellar_mass"], abs=0.02)
    assert model_fluxes[1] == pytest.approx(model_fluxes[0], rel=1e-3)


def test_two_bands_suffice_if_only_two_are_listed(galmap, library):
    write_galaxies(galmap, library, 20, 20)
    two_bands = {"bands": {band: [f"f_{band}", f"e_{band}"] for band in BAND_NAMES[:2]}}
    assert np.isfinite(run_fit(galmap, "som.h5", photometry=two_bands)["log_stellar_mass"]).all()
    assert "2 are named" in galmap.get_error_message(
        "fit", make_fit_params("som.h5", two_bands, min_bands=3)
    )


def test_empty_catalogue(galmap, library):
    write_galaxies(galmap, library, 0, 20)
    assert len(run_fit(galmap, "som.h5")["log_stellar_mass"]) == 0
