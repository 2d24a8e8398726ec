"""Fits with a free redshift, or with a Gaussian redshift prior."""

import re
import signal
import subprocess

import h5py
import numpy as np
import pytest
import yaml
from conftest import ENVIRONMENT, build_command
from fit_reference import (
    QUANTILE_LEVELS,
    SMALL_GRID,
    build_map,
    compute_coverage,
    evaluate_mixture_cdf,
    fit_templates,
    get_percentiles,
    make_fit_params,
    run_fit,
)
from scipy.stats import norm

NO_REDSHIFT = {"redshift": None}
# Spaced below SOM_MAX_SLICE_STEP in ln(1 + z), so these are also the slice redshifts.
REDSHIFTS = np.expm1(np.linspace(np.log1p(0.2), np.log1p(4), 181))
SLICE_EDGES = np.concatenate([REDSHIFTS[:1], (REDSHIFTS[1:] + REDSHIFTS[:-1]) / 2, REDSHIFTS[-1:]])


@pytest.fixture(scope="module")
def library(module_galmap):
    return build_map(module_galmap, "som", (40, 30), redshift=list(REDSHIFTS), **SMALL_GRID)


@pytest.fixture
def galmap(module_galmap, library):
    return module_galmap


def write_survey(galmap, library, count, snr, **columns):
    """Writes galaxies whose errors combine a sky level and a fraction of the flux."""
    rng = np.random.default_rng(11)
    galaxies = library.sample_galaxies(rng, count, 1e9, slices=np.arange(5, 175))
    galaxies.error = np.hypot(galaxies.flux, 0.2 * galaxies.flux.mean(axis=1, keepdims=True))
    galaxies.error /= np.reshape(snr, (-1, 1))
    galaxies.flux += galaxies.error * rng.normal(size=galaxies.flux.shape)
    galaxies.write_catalogue(galmap.directory / "galaxies.h5", **columns)
    return galaxies


def compute_posterior(library, flux, weights, prior):
    """Returns the probability, amplitude and chi-square of every model at every redshift."""
    chi2, amplitude = fit_templates(library.flux.reshape(-1, 12), flux, weights)
    chi2 = np.where(library.is_allowed, chi2.reshape(library.is_allowed.shape), np.inf)
    weight = np.exp((chi2.min() - chi2) / 2) * (prior / library.is_allowed.sum(axis=1))[:, None]
    return weight / weight.sum(), amplitude.reshape(chi2.shape), chi2


@pytest.mark.parametrize("redshift_error", [None, 0.1])
@pytest.mark.kernels
def test_exact_matches_brute_force(galmap, library, redshift_error, device_flags):
    galaxies = write_survey(galmap, library, 12, np.geomspace(1.5, 300, 12), sigma=np.full(12, 0.1))
    photometry = {"redshift": {"column": "z", "error": "sigma"}} if redshift_error else NO_REDSHIFT
    result = run_fit(
        galmap,
        "som.h5",
        *device_flags,
        method="exact",
        error_floor=0,
        photometry=photometry,
        redshift_pdfs=True,
    )
    for i, (flux, weights) in enumerate(
        zip(galaxies.flux, galaxies.compute_weights(0), strict=True)
    ):
        prior = np.diff(
            norm.cdf(SLICE_EDGES, galaxies.redshift[i], redshift_error)
            if redshift_error
            else SLICE_EDGES
        )
        weight, amplitude, chi2 = compute_posterior(library, flux, weights, prior)
        assert result["redshift_probability"][i] == pytest.approx(weight.sum(axis=1), abs=2e-3)
        cdf = np.concatenate([[0], np.cumsum(weight.sum(axis=1))])
        actual_levels = np.interp(get_percentiles(result, "redshift")[i], SLICE_EDGES, cdf)
        assert actual_levels == pytest.approx(QUANTILE_LEVELS, abs=3e-3)

        log_mass = np.log10(amplitude * library.models["stellar_mass"]).ravel()
        amplitude_half_width = np.sqrt(2.4 / (weights @ flux**2 - chi2.min())) / np.log(10)
        actual_levels = evaluate_mixture_cdf(
            get_percentiles(result, "log_stellar_mass")[i],
            log_mass,
            amplitude_half_width,
            weight.ravel(),
        )
        assert actual_levels == pytest.approx(QUANTILE_LEVELS, abs=0.02)


def test_best_minimises_chi2_over_all_slices(galmap, library, device_flags):
    galaxies = write_survey(galmap, library, 10, np.geomspace(3, 1000, 10))
    result = run_fit(
        galmap, "som.h5", *device_flags, method="best", error_floor=0, photometry=NO_REDSHIFT
    )
    cells = galmap.read("som.h5", "Cells")
    slices, _ = np.nonzero(cells["models"])
    templates = cells["template"][cells["models"] > 0].astype(float)
    for i, (flux, weights) in enumerate(
        zip(galaxies.flux, galaxies.compute_weights(0), strict=True)
    ):
        chi2, _ = fit_templates(templates, flux, weights)
        assert result["chi2"][i] == pytest.approx(chi2.min(), rel=1e-3, abs=0.02)
        is_in_best_slice = np.isclose(REDSHIFTS[slices], result["redshift"][i])
        assert chi2[is_in_best_slice].min() == pytest.approx(chi2.min(), rel=1e-3, abs=0.02)


@pytest.mark.parametrize("snr", [3, 15])
def test_posterior_is_calibrated_and_close_to_exact(galmap, library, snr):
    galaxies = write_survey(galmap, library, 600, snr)
    options = {"error_floor": 0, "photometry": NO_REDSHIFT}
    exact = run_fit(galmap, "som.h5", method="exact", **options)
    result = run_fit(galmap, "som.h5", redshift_pdfs=True, **options)
    assert 0.6 < compute_coverage(result, "redshift", galaxies.redshift) < 0.78
    assert 0.6 < compute_coverage(result, "log_stellar_mass", galaxies.log_mass) < 0.78
    for name in ("redshift", "log_stellar_mass"):
        width = exact[f"{name}_p84"] - exact[f"{name}_p16"]
        assert np.percentile(np.abs(result[name] - exact[name]) / width, 90) < 0.1

    distribution = galmap.read("fit.h5", "RedshiftDistribution")["expected_galaxies"]
    assert distribution == pytest.approx(result["redshift_probability"].sum(axis=0), abs=1e-3)
    assert distribution.sum() == pytest.approx(600, abs=0.01)


def test_slice_subsampling_is_unbiased_on_a_non_uniform_grid(galmap):
    redshifts = np.concatenate([np.arange(0.2, 0.9, 0.009), np.arange(0.9, 1.1, 0.001), [1.1, 2]])
    library = build_map(
        galmap, "uneven", redshift=np.unique(redshifts.round(3)).tolist(), **SMALL_GRID
    )
    library.sample_galaxies(np.random.default_rng(4), 40, 1).write_catalogue(
        galmap.directory / "galaxies.h5"
    )
    distributions = []
    for method in ("posterior", "exact"):
        run_fit(galmap, "uneven.h5", method=method, photometry=NO_REDSHIFT)
        distributions.append(galmap.read("fit.h5", "RedshiftDistribution")["expected_galaxies"])
    assert distributions[0] == pytest.approx(distributions[1], rel=0.15)


def test_multimodal_redshifts_are_flagged(galmap, library):
    galaxies = write_survey(galmap, library, 300, 15)
    galaxies.flux[:, 6:] = np.nan
    galaxies.write_catalogue(galmap.directory / "galaxies.h5")
    result = run_fit(galmap, "som.h5", photometry=NO_REDSHIFT, redshift_pdfs=True)
    is_flagged = result["flags"] & 64 != 0
    width = np.log((1 + result["redshift_p84"]) / (1 + result["redshift_p16"]))
    min_relative_density = [
        density[slice(*np.searchsorted(REDSHIFTS, [low, high]))].min(initial=1) / density.max()
        for density, (low, _, high) in zip(
            result["redshift_probability"], get_percentiles(result, "redshift"), strict=True
        )
    ]
    is_multimodal = (width > 0.4) & (np.array(min_relative_density) < 0.01)
    assert is_multimodal.any() and is_flagged[is_multimodal].all()
    assert np.mean(is_flagged[width < 0.05]) < 0.05


def test_only_missing_redshifts_are_fitted_at_any_rank_count(galmap, library):
    galaxies = write_survey(galmap, library, 60, 10)
    fixed, free = run_fit(galmap, "som.h5"), run_fit(galmap, "som.h5", free_redshift="all")
    galaxies.redshift[::2] = -1
    galaxies.write_catalogue(galmap.directory / "galaxies.h5")
    params = make_fit_params("som.h5", free_redshift="missing")
    galmap("fit", params, "--threads", 1)
    serial_datasets = galmap.read_all_datasets("fit.h5")
    for name, values in galmap.read("fit.h5", "Galaxies").items():
        assert np.array_equal(values[::2], free[name][::2])
        assert np.array_equal(values[1::2], fixed[name][1::2])
    galmap("fit", params, "--threads", 2, ranks=3)
    assert galmap.read_all_datasets("fit.h5") == serial_datasets


def test_inconsistent_options_are_rejected(galmap, library):
    write_survey(galmap, library, 5, 10)
    build_map(galmap, "single", redshift=[1], **SMALL_GRID)
    build_map(galmap, "old", redshift=[0.3, 1], **SMALL_GRID | {"age": [7e9, 8e9]})
    for params, expected_message in [
        (make_fit_params("old.h5", method="paper"), "older than the Universe"),
        (make_fit_params("single.h5", NO_REDSHIFT), "has one redshift"),
        (make_fit_params("som.h5", NO_REDSHIFT, free_redshift="none"), "names no redshift"),
        (make_fit_params("som.h5", NO_REDSHIFT, zero_points=True), "needs known redshifts"),
        (make_fit_params("som.h5", zero_points=True), "20 are needed"),
        (make_fit_params("som.h5", method="paper", free_redshift="all"), "one redshift"),
    ]:
        assert expected_message in galmap.get_error_message("fit", params)


def test_mode_band_count_and_diagnostics_match_the_stored_pdfs(galmap, library):
    galaxies = write_survey(galmap, library, 150, 10)
    galaxies.flux[::3, 2:5] = np.nan
    galaxies.write_catalogue(galmap.directory / "galaxies.h5")
    options = {
        "photometry": NO_REDSHIFT,
        "compare": {"path": "galaxies.h5", "columns": {"redshift": "z"}},
    }
    result = run_fit(galmap, "som.h5", redshift_pdfs=True, **options)
    probabilities = result["redshift_probability"]
    modes = REDSHIFTS[np.argmax(probabilities / np.diff(SLICE_EDGES), axis=1)]
    assert result["redshift_mode"] == pytest.approx(modes)
    assert np.array_equal(result["band_count"], np.isfinite(galaxies.flux).sum(axis=1))

    assert "redshift_probability" not in run_fit(galmap, "som.h5", **options)
    diagnostics = galmap.read("fit.h5", "RedshiftDiagnostics")
    cdfs = np.pad(np.cumsum(probabilities, axis=1), [(0, 0), (1, 0)])
    levels = [
        np.interp(z, SLICE_EDGES, cdf) for z, cdf in zip(galaxies.redshift, cdfs, strict=True)
    ]
    expected_counts = np.histogram(np.minimum(levels, 1), 20, (0, 1))[0]
    assert np.array_equal(diagnostics["pit_galaxies"], expected_counts)
    expected_counts = np.histogram(galaxies.redshift, SLICE_EDGES)[0]
    assert np.array_equal(diagnostics["reference_galaxies"], expected_counts)
    assert diagnostics["expected_galaxies"] == pytest.approx(probabilities.sum(axis=0), abs=1e-4)
    with h5py.File(galmap.directory / "fit.h5") as file:
        coverage = compute_coverage(result, "redshift", np.float32(galaxies.redshift))
        assert file["Comparison/redshift"].attrs["coverage"] == pytest.approx(coverage)
        assert file["Header"].attrs["RedshiftCount"] == len(REDSHIFTS)


def test_residuals_show_a_zero_point_error(galmap, library):
    galaxies = write_survey(galmap, library, 150, 50)
    galaxies.flux[:, 4] *= 1.2
    galaxies.write_catalogue(galmap.directory / "galaxies.h5")
    run_fit(galmap, "som.h5")
    residuals = galmap.read("fit.h5", "Residuals")
    counts = residuals["galaxies"]
    means = counts @ residuals["flux_residual"] / counts.sum(axis=1)
    assert 0.1 < means[4] < 0.22 and np.abs(np.delete(means, 4)).max() < 0.07


def start_slow_fit(galmap, library, *flags):
    """Starts a fit of undetected galaxies that has many long batches."""
    write_survey(galmap, library, 60_000, 0.5)
    params = make_fit_params("som.h5", NO_REDSHIFT, method="exact", output="slow.h5")
    (galmap.directory / "slow.yml").write_text(yaml.dump(params))
    (galmap.directory / "slow.h5.checkpoint").unlink(missing_ok=True)
    command = build_command("fit", "slow.yml", "--threads", 1, *flags)
    return subprocess.Popen(
        command, cwd=galmap.directory, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True
    )


def test_signal_cancels_the_batch_in_progress(galmap, library):
    with start_slow_fit(galmap, library, "--set", "stop.checkpoint_interval=0") as process:
        matches = (re.search(r"checkpoint with [1-9]\d* of", line) for line in process.stdout)
        saved_state = next(filter(None, matches))[0]
        process.send_signal(signal.SIGUSR1)
        assert f"stopped at a {saved_state}" in process.stdout.read()
    assert process.returncode == 3


@pytest.mark.unsanitized
def test_fit_stops_within_the_wall_time(galmap, library):
    with start_slow_fit(galmap, library, "--set", "stop.wall_time=5") as process:
        seconds = re.search(r"([\d.]+)\] stopped .* wall time", process.stdout.read())[1]
    assert (process.returncode, float(seconds) <= 5) == (3, True)
