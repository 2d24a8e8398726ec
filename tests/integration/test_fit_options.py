"""The optional outputs and inputs of `fit`: occupancy, PDFs, priors, campaigns and zero points."""

import h5py
import numpy as np
import pytest
from fit_reference import (
    QUANTILE_LEVELS,
    SMALL_GRID,
    build_map,
    get_percentiles,
    make_fit_params,
    run_fit,
)
from fitting import copy_paper_map, write_galaxies
from sed_reference import BAND_NAMES


@pytest.fixture(scope="module")
def library(module_galmap):
    return copy_paper_map(module_galmap)


@pytest.fixture
def galmap(module_galmap, library):
    return module_galmap


def test_occupancy_and_selection(galmap, library):
    write_galaxies(galmap, library, 3000, 20)
    select = {"cells": [7, 4000, 4001], "rows": [10, 19], "columns": [0, 29]}
    result = run_fit(galmap, "som.h5", select=select, poor_fit=1)
    cell, occupancy = result["cell"], galmap.read("fit.h5", "Occupancy")
    galaxy_count = np.bincount(cell, minlength=4800).reshape(80, 60)
    assert np.array_equal(occupancy["galaxies"], galaxy_count)
    poor_fit_count = np.bincount(cell[result["flags"] & 16 != 0], minlength=4800)
    assert poor_fit_count.any() and np.array_equal(occupancy["poor_fits"].ravel(), poor_fit_count)
    log_mass_sum = np.bincount(cell, result["log_stellar_mass"], 4800).reshape(80, 60)
    mean = occupancy["mean_log_stellar_mass"]
    assert mean[galaxy_count > 0] == pytest.approx(
        log_mass_sum[galaxy_count > 0] / galaxy_count[galaxy_count > 0], abs=1e-4
    )
    with h5py.File(galmap.directory / "fit.h5") as file:
        assert file["Occupancy"].attrs["EmptyCells"] == np.sum(galaxy_count == 0)
        assert (
            file["Occupancy"].attrs["GalaxiesAtEdge"]
            == galaxy_count.sum() - galaxy_count[1:-1, 1:-1].sum()
        )

    is_selected = np.isin(cell, select["cells"]) | ((cell // 600 == 1) & (cell % 60 < 30))
    assert is_selected.any() and np.array_equal(result["selected"], is_selected)
    assert "no cell 4800" in galmap.get_error_message(
        "fit", make_fit_params("som.h5", select={"cells": [4800]})
    )


def test_pdfs_of_requested_galaxies(galmap, library):
    galaxies = write_galaxies(galmap, library, 50, 8, missing_fraction=0.1)
    log = galmap("fit", make_fit_params("som.h5", method="exact", pdfs=[1040, 1003, 5]))
    assert "0 rows have id 5" in log
    result, details = galmap.read("fit.h5", "Galaxies"), galmap.read("fit.h5", "Details")
    assert list(details["id"]) == [1003, 1040]
    for i, row in enumerate(details["row"]):
        residual = details["flux"][i] - details["model_flux"][i]
        chi2 = np.nansum(residual**2 * galaxies.compute_weights(0.05)[row])
        assert chi2 == pytest.approx(result["chi2"][row], abs=0.01)
        assert details["cell_probability"][i].sum() == pytest.approx(1, abs=1e-4)
        for name in ("log_stellar_mass", "log_ssfr", "log_age", "ebv", "rest_mag_V"):
            grid, pdf = details[f"{name}_grid"][i], details[f"{name}_pdf"][i]
            step = float(grid[-1] - grid[0]) / (len(grid) - 1)
            assert pdf.sum() * step == pytest.approx(1, abs=1e-3)
            pdf_percentiles = np.interp(QUANTILE_LEVELS, np.cumsum(pdf) * step, grid + step / 2)
            assert pdf_percentiles == pytest.approx(
                get_percentiles(result, name)[row], abs=1.1 * step
            )


def test_occupancy_as_a_prior_removes_bias(galmap, library):
    """The prior comes from old, low-dust galaxies. It must not bias rare young ones."""
    age, ebv = library.models["age"], library.models["ebv"]
    is_common, is_rare = (age > 1e9) & (ebv < 0.26), (age < 1e8) & (ebv == 0.5)
    galaxies = write_galaxies(galmap, library, 6000, 5, weights=is_common)
    flat = run_fit(galmap, "som.h5", error_floor=0, output="flat.h5")
    bias = abs(np.mean(flat["log_stellar_mass"] - galaxies.log_mass))
    for method, floor, max_bias_fraction in [("density", 0.2, 0.5), ("prune", 0.5, 0.9)]:
        prior = {"occupancy": "flat.h5", "method": method, "floor": floor}
        result = run_fit(galmap, "som.h5", error_floor=0, prior=prior)
        assert (
            abs(np.mean(result["log_stellar_mass"] - galaxies.log_mass)) < max_bias_fraction * bias
        )

    galaxies = write_galaxies(galmap, library, 200, 30, weights=is_rare)
    result = run_fit(galmap, "som.h5", error_floor=0, prior="flat.h5")
    assert abs(np.median(result["log_age"] - np.log10(age[galaxies.model_index]))) < 0.1
    assert "prune" in galmap.get_error_message(
        "fit", make_fit_params("som.h5", method="best", prior="flat.h5")
    )
    build_map(galmap, "other", redshift=[1], **SMALL_GRID)
    assert "another map" in galmap.get_error_message(
        "fit", make_fit_params("other.h5", prior="flat.h5")
    )


def test_campaign_equals_separate_fits(galmap, library):
    band_subset = BAND_NAMES[9:1:-1]
    build_map(
        galmap,
        "dusty",
        band_names=band_subset,
        redshift=[0.99, 1.01],
        **SMALL_GRID | {"ebv": [0.4]},
    )
    write_galaxies(galmap, library, 400, 20)
    first = run_fit(galmap, "som.h5")
    bands = {band: [f"f_{band}", f"e_{band}"] for band in band_subset}
    second = run_fit(galmap, "dusty.h5", photometry={"bands": bands})
    campaign = [{"som": "dusty.h5", "output": "second.h5"}]
    galmap("fit", make_fit_params("som.h5", campaign=campaign), ranks=2)

    np.testing.assert_equal(galmap.read("fit.h5", "Galaxies"), first)
    np.testing.assert_equal(galmap.read("second.h5", "Galaxies"), second)
    mass_difference = second["log_stellar_mass"] - first["log_stellar_mass"]
    with h5py.File(galmap.directory / "second.h5") as file:
        summary = file["Campaign"].attrs
        assert summary["MedianShift"] == pytest.approx(np.median(mass_difference), abs=0.005)
        assert summary["LargeShiftFraction"] == pytest.approx(
            np.mean(abs(mass_difference) > 0.3), abs=0.005
        )


def test_zero_points_are_recovered(galmap, library):
    galaxies = library.sample_galaxies(np.random.default_rng(6), 2000, 30)
    flux_factors = np.ones(12)
    flux_factors[[2, 4, 8]] = 0.85, 1.2, 1 / (0.85 * 1.2)
    galaxies.flux *= flux_factors
    galaxies.error *= flux_factors
    galaxies.write_catalogue(galmap.directory / "galaxies.h5")
    uncalibrated = run_fit(galmap, "som.h5", error_floor=0)
    galmap("fit", make_fit_params("som.h5", error_floor=0, zero_points=True), ranks=2)
    assert galmap.read("fit.h5", "ZeroPoints")["factor"] * flux_factors == pytest.approx(
        1, abs=0.02
    )
    assert (
        np.median(galmap.read("fit.h5", "Galaxies")["chi2"])
        < 12
        < 40
        < np.median(uncalibrated["chi2"])
    )


@pytest.mark.parametrize("method", ["posterior", "exact"])
def test_zero_points_with_a_subset_of_bands(galmap, library, method):
    galaxies = library.sample_galaxies(np.random.default_rng(6), 300, 30)
    galaxies.flux[:, 4] *= 1.2
    galaxies.write_catalogue(galmap.directory / "galaxies.h5")
    band_subset = {"bands": {band: [f"f_{band}", f"e_{band}"] for band in BAND_NAMES[2:]}}
    run_fit(
        galmap, "som.h5", photometry=band_subset, method=method, error_floor=0, zero_points=True
    )
    factor = galmap.read("fit.h5", "ZeroPoints")["factor"]
    assert factor[:2].tolist() == [1, 1]
    assert factor[4] / np.median(factor[2:]) == pytest.approx(1 / 1.2, abs=0.02)
