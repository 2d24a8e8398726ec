"""Fits at a known redshift, compared with brute-force fits and with the true properties."""

import numpy as np
import pytest
from fit_reference import (
    COSMOLOGY,
    QUANTILE_LEVELS,
    compute_coverage,
    evaluate_mixture_cdf,
    fit_templates,
    get_percentiles,
    make_fit_params,
    run_fit,
)
from fitting import METHODS, copy_paper_map, write_galaxies
from scipy.optimize import minimize_scalar
from scipy.special import log_ndtr
from sed_reference import BAND_NAMES

LOG10_E = np.log10(np.e)


@pytest.fixture(scope="module")
def library(module_galmap):
    return copy_paper_map(module_galmap)


@pytest.fixture
def galmap(module_galmap, library):
    return module_galmap


def assert_percentiles(actual, centre, half_width, weight, tolerance):
    """Checks each percentile to `tolerance` in cumulative probability, or to 0.003 in value."""
    for offset in (-0.003, 0.003):
        residual = (
            evaluate_mixture_cdf(actual + offset, centre, half_width, weight) - QUANTILE_LEVELS
        )
        assert np.all(residual * np.sign(offset) > -tolerance)


@pytest.mark.parametrize("simd", ["auto", "baseline"])
@pytest.mark.kernels
def test_exact_matches_brute_force_at_any_snr(galmap, library, simd):
    galaxies = write_galaxies(
        galmap, library, 100, np.geomspace(1, 1e4, 100), missing_fraction=0.15
    )
    result = run_fit(galmap, "som.h5", "--set", f"simd={simd}", method="exact", error_floor=0)
    weights, models = galaxies.compute_weights(0), library.models
    assert np.sum(result["cell"] >= 0) >= 99
    for i in np.flatnonzero(result["cell"] >= 0):
        s, flux = galaxies.slice_index[i], galaxies.flux[i]
        chi2, amplitude = fit_templates(library.flux[s], flux, weights[i])
        chi2[~library.is_allowed[s]] = np.inf
        assert result["chi2"][i] == pytest.approx(chi2.min(), abs=0.02)
        assert chi2[models["cell"] == result["cell"][i]].min() < chi2.min() + 0.02

        weight = np.exp((chi2.min() - chi2) / 2)
        amplitude_half_width = LOG10_E * np.sqrt(
            2.4 / (np.nansum(weights[i] * flux**2) - chi2.min())
        )
        for name, centre, half_width in [
            (
                "log_stellar_mass",
                np.log10(amplitude * models["stellar_mass"]),
                amplitude_half_width,
            ),
            ("log_formed_mass", np.log10(amplitude), amplitude_half_width),
            ("log_sfr", np.log10(amplitude) + np.log10(models["sfr"]), amplitude_half_width),
            ("log_ssfr", np.log10(models["sfr"] / models["stellar_mass"]), 2e-4),
            (
                "rest_mag_V",
                models["rest_magnitude"][:, 0] - 2.5 * np.log10(amplitude),
                2.5 * amplitude_half_width,
            ),
        ]:
            assert_percentiles(get_percentiles(result, name)[i], centre, half_width, weight, 0.004)
        ebv = get_percentiles(result, "ebv")[i]
        if ebv[0] > 0 and ebv[2] < 1:
            assert_percentiles(ebv, models["ebv"], 0.025, weight, 0.004)


@pytest.mark.kernels
def test_best_and_posterior_match_brute_force_over_cells(galmap, library):
    galaxies = write_galaxies(
        galmap, library, 150, np.geomspace(2, 1e4, 150), missing_fraction=0.15
    )
    cells = galmap.read("som.h5", "Cells")
    best = run_fit(galmap, "som.h5", method="best", error_floor=0)
    posterior = run_fit(galmap, "som.h5")
    log_distance_factor = 0.4 * COSMOLOGY.distmod(galaxies.redshift).value
    for i, (s, flux) in enumerate(zip(galaxies.slice_index, galaxies.flux, strict=True)):
        (occupied,) = np.nonzero(cells["models"][s])
        templates = cells["template"][s, occupied].astype(float)
        centre = cells["centre"][s, occupied, 0] + log_distance_factor[i]

        chi2, amplitude = fit_templates(templates, flux, galaxies.compute_weights(0)[i])
        best_index = np.searchsorted(occupied, best["cell"][i])
        assert best["chi2"][i] == pytest.approx(chi2.min(), rel=1e-3, abs=0.02)
        assert chi2[best_index] == pytest.approx(chi2.min(), rel=1e-3, abs=0.02)
        log_mass = centre[best_index] + np.log10(amplitude[best_index])
        assert best["log_stellar_mass"][i] == pytest.approx(log_mass, abs=1e-4)

        weights = galaxies.compute_weights(0.05)[i]
        chi2, amplitude = fit_templates(templates, flux, weights)
        weight = cells["models"][s, occupied] * np.exp((chi2.min() - chi2) / 2)
        amplitude_half_width_squared = (
            2.4 * LOG10_E**2 / (np.nansum(weights * flux**2) - chi2.min())
        )
        half_width = np.sqrt(
            cells["half_width"][s, occupied, 0] ** 2 + amplitude_half_width_squared
        )
        actual = get_percentiles(posterior, "log_stellar_mass")[i]
        assert_percentiles(actual, centre + np.log10(amplitude), half_width, weight, 0.025)


def test_merged_cells_preserve_the_posterior_of_faint_galaxies(galmap, library):
    """The S/N range selects the full BVH and two coarse levels, and includes non-detections."""
    galaxies = library.sample_galaxies(
        np.random.default_rng(7), 120, np.geomspace(0.1, 6, 120), slices=[1]
    )
    galaxies.flux /= 1024  # keeps noisy fluxes above -90, the marker of a missing flux
    galaxies.error /= 1024
    galaxies.write_catalogue(galmap.directory / "galaxies.h5")
    result = run_fit(galmap, "som.h5")
    cells = galmap.read("som.h5", "Cells")
    (occupied,) = np.nonzero(cells["models"][1])
    templates, model_counts = (
        cells["template"][1, occupied].astype(float),
        cells["models"][1, occupied],
    )
    centres, half_widths = (cells[name][1, occupied].T for name in ("centre", "half_width"))
    log_distance_factor, residuals = 0.4 * COSMOLOGY.distmod(1).value, []
    for i, (flux, weights) in enumerate(
        zip(galaxies.flux, galaxies.compute_weights(0.05), strict=True)
    ):
        chi2, amplitude = fit_templates(templates, flux, weights)
        squared_snr = weights @ flux**2 - chi2.min()
        assert (result["cell"][i] >= 0) == (squared_snr >= 1)
        if squared_snr < 1:
            continue
        assert result["chi2"][i] == pytest.approx(chi2.min(), abs=1e-3)
        weight = model_counts * np.exp((chi2.min() - chi2) / 2) * (amplitude > 1e-300)
        mass_half_width = np.sqrt(half_widths[0] ** 2 + 2.4 * LOG10_E**2 / squared_snr)
        for name, centre, half_width in [
            (
                "log_stellar_mass",
                centres[0] + np.log10(amplitude) + log_distance_factor,
                mass_half_width,
            ),
            ("log_ssfr", centres[3], half_widths[3]),
            ("log_age", centres[4], half_widths[4]),
        ]:
            values = get_percentiles(result, name)[i]
            residuals.append(
                evaluate_mixture_cdf(values, centre, half_width, weight) - QUANTILE_LEVELS
            )
    assert 3 * 70 < len(residuals) < 3 * 115
    assert np.max(np.abs(residuals)) < 0.035
    assert np.sqrt(np.mean(np.square(residuals))) < 0.004


def test_merged_cells_preserve_the_free_redshift_posterior(galmap, library):
    galaxies = library.sample_galaxies(
        np.random.default_rng(8), 40, np.geomspace(1, 8, 40), slices=[1]
    )
    galaxies.flux /= 1024
    galaxies.error /= 1024
    galaxies.write_catalogue(galmap.directory / "galaxies.h5")
    result = run_fit(galmap, "som.h5", free_redshift="all", redshift_pdfs=True)
    cells = galmap.read("som.h5", "Cells")
    is_occupied = cells["models"] > 0
    slices, _ = np.nonzero(is_occupied)
    templates = cells["template"][is_occupied].astype(float)
    prior = np.array([1, 2, 1]) / cells["models"].sum(axis=1)  # the end slices are half as wide
    centre = cells["centre"][is_occupied, 0]
    centre = centre + 0.4 * COSMOLOGY.distmod(cells["slice_redshift"]).value[slices]
    for i, (flux, weights) in enumerate(
        zip(galaxies.flux, galaxies.compute_weights(0.05), strict=True)
    ):
        chi2, amplitude = fit_templates(templates, flux, weights)
        weight = cells["models"][is_occupied] * prior[slices] * np.exp((chi2.min() - chi2) / 2)
        weight *= amplitude > 1e-300
        probability = np.bincount(slices, weight) / weight.sum()
        assert result["redshift_probability"][i] == pytest.approx(probability, abs=0.02)
        best = np.argmin(chi2 - 2 * np.log(prior[slices]))
        assert result["chi2"][i] == pytest.approx(chi2[best], abs=1e-3)
        amplitude_half_width_squared = 2.4 * LOG10_E**2 / (weights @ flux**2 - chi2.min())
        half_width = np.sqrt(
            cells["half_width"][is_occupied, 0] ** 2 + amplitude_half_width_squared
        )
        log_mass = get_percentiles(result, "log_stellar_mass")[i]
        assert_percentiles(log_mass, centre + np.log10(amplitude), half_width, weight, 0.025)


@pytest.mark.parametrize("snr", [3, 10, 30, 100])
def test_intervals_are_calibrated(galmap, library, snr):
    galaxies = write_galaxies(galmap, library, 2000, snr, missing_fraction=0.15)
    posterior, exact = (run_fit(galmap, "som.h5", method=m, error_floor=0) for m in METHODS[::2])
    assert 0.63 < compute_coverage(posterior, "log_stellar_mass", galaxies.log_mass) < 0.73
    assert 0.63 < compute_coverage(exact, "log_stellar_mass", galaxies.log_mass) < 0.73
    assert np.sqrt(np.mean((posterior["log_stellar_mass"] - exact["log_stellar_mass"]) ** 2)) < 0.05


def test_upper_limits_have_a_one_sided_likelihood(galmap, library):
    galaxies = library.sample_galaxies(np.random.default_rng(3), 8, 10, slices=[1])
    galaxies.flux[:, :2] *= np.geomspace(0.3, 3, 8)[:, None]
    galaxies.write_catalogue(galmap.directory / "galaxies.h5", is_limit=np.ones(8, int))
    bands = {band: {"flux": f"f_{band}", "error": f"e_{band}"} for band in BAND_NAMES}
    for band in BAND_NAMES[:2]:
        bands[band]["limit"] = "is_limit"
    result = run_fit(galmap, "som.h5", method="exact", error_floor=0, photometry={"bands": bands})

    for flux, error, chi2 in zip(galaxies.flux, galaxies.error, result["chi2"], strict=True):

        def compute_chi2(model, flux=flux, error=error):
            residual = (flux - model) / error
            return np.sum(residual[..., 2:] ** 2, -1) - 2 * log_ndtr(residual[..., :2]).sum(-1)

        _, amplitude = fit_templates(library.flux[1, :, 2:], flux[2:], error[2:] ** -2)
        scaled = library.flux[1] * amplitude[:, None]
        min_chi2 = min(
            minimize_scalar(lambda a, model=model: compute_chi2(a * model), (0.9, 1.1)).fun
            for model in scaled[np.argsort(compute_chi2(scaled))[:40]]
        )
        assert chi2 == pytest.approx(min_chi2, abs=0.1, rel=0.01)


def test_paper_method_matches_the_published_algorithm(galmap, library):
    galaxies = write_galaxies(galmap, library, 12, 15, slices=[1])
    result = run_fit(galmap, "som.h5", method="paper", error_floor=0, pdfs=[1000])
    images = galmap.read("som.h5", "Map")
    (occupied,) = np.nonzero(images["models"].ravel())
    neurons = images["colour"].reshape(-1, 11)[occupied]
    ages, rng = images["log_age_median"].ravel()[occupied], np.random.default_rng(5)
    for i, (flux, error) in enumerate(zip(galaxies.flux, galaxies.error, strict=True)):
        sigma = 2.5 * LOG10_E * error / flux
        magnitudes = -2.5 * np.log10(flux) + sigma * rng.normal(size=(1001, 12))
        magnitudes[0] = -2.5 * np.log10(flux)
        colour_error = np.hypot(sigma[1:], sigma[:-1])
        colours, scaled = -np.diff(magnitudes) / colour_error, neurons / colour_error
        chi2 = (colours**2).sum(1)[:, None] - 2 * colours @ scaled.T + (scaled**2).sum(1)
        cell = chi2.argmin(axis=1)

        assert result["cell"][i] == occupied[cell[0]]
        assert result["chi2"][i] == pytest.approx(chi2[0].min(), abs=0.01)
        assert result["log_age"][i] == pytest.approx(ages[cell[0]], abs=1e-5)
        low, high = np.percentile(ages[cell], [[10, 22], [78, 90]]) + np.array([-0.01, 0.01])
        assert min(low[0], ages[cell[0]]) - 1e-5 <= result["log_age_p16"][i] <= low[1]
        assert high[0] <= result["log_age_p84"][i] <= max(high[1], ages[cell[0]]) + 1e-5
        if i == 0:
            likelihood = np.exp(-chi2[0] / 2)
            stored = galmap.read("fit.h5", "Details")["cell_probability"][0, occupied]
            assert stored == pytest.approx(likelihood / likelihood.sum(), abs=1e-3)
    assert np.median(np.abs(result["log_stellar_mass"] - galaxies.log_mass)) < 0.1


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("method", "count", "ranks", "threads"),
    [("posterior", 140000, 2, 1), ("best", 3, 5, 1), ("exact", 500, 3, 2), ("paper", 200, 2, 3)],
)
def test_output_is_independent_of_rank_and_thread_counts(
    galmap, library, method, count, ranks, threads
):
    write_galaxies(galmap, library, count, np.geomspace(50, 2, count), missing_fraction=0.1)
    params = make_fit_params("som.h5", method=method, pdfs=[1002, 999 + count])
    galmap("fit", params, "--threads", 1)
    serial_datasets = galmap.read_all_datasets("fit.h5")
    assert np.array_equal(galmap.read("fit.h5", "Galaxies")["id"], 1000 + np.arange(count))
    galmap("fit", params, "--threads", threads, ranks=ranks)
    assert galmap.read_all_datasets("fit.h5") == serial_datasets
