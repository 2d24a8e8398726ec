"""The default library's weights, and fits with the population prior against brute force."""

import h5py
import numpy as np
import pytest
from fit_reference import (
    COSMOLOGY,
    build_map,
    evaluate_mixture_cdf,
    fit_templates,
    get_percentiles,
    make_fit_params,
    run_fit,
)
from population_reference import (
    compute_model_errors,
    compute_schechter_parameters,
    evaluate_schechter_function,
)

GRID = {
    "preset": "default",
    "tau": [3e8, 1e10],
    "age": {"min": 1e7, "max": 1e10, "count": 10, "spacing": "log"},
    "ebv": [0, 0.1, 0.3, 0.6],
    "redshift": {"min": 0, "max": 3, "count": 31},
}
ERROR_FLOOR = 0.04


@pytest.fixture(scope="module")
def galaxies(module_galmap):
    library = build_map(module_galmap, "som", (16, 12), **GRID)
    rng = np.random.default_rng(5)
    weights = library.models["weight"]
    sample = library.sample_galaxies(rng, 12, np.geomspace(3, 30, 12), range(2, 28), 0.1, weights)
    scale = 10 ** rng.uniform(-1.5, 1.5, (12, 1))
    sample.flux, sample.error = scale * sample.flux, scale * sample.error
    sample.write_catalogue(module_galmap.directory / "galaxies.h5")
    return sample


def compute_posteriors(path, galaxies, has_prior):
    """Returns each galaxy's slices, as arrays of [weight, log mass, its half-width][cell]."""
    with h5py.File(path) as file:
        cells = {name: dataset[()] for name, dataset in file["Cells"].items()}
        wavelengths, resolution = file["Bands/wavelength"][()], file["Cells"].attrs["Resolution"]
    redshifts = cells["slice_redshift"]
    edges = np.r_[0, (redshifts[1:] + redshifts[:-1]) / 2, redshifts[-1]]
    redshifts = np.r_[edges[1] / 2, redshifts[1:]]
    moduli, volumes = (
        COSMOLOGY.distmod(redshifts),
        COSMOLOGY.differential_comoving_volume(redshifts),
    )
    posteriors = [[] for _ in galaxies.flux]
    for s, z in enumerate(redshifts):
        is_occupied = cells["models"][s] > 0
        template, centre, half_width, weight = (
            cells[name][s][is_occupied].astype(float)
            for name in ("template", "centre", "half_width", "weight")
        )
        model_error = compute_model_errors(wavelengths / (1 + z))
        weights = galaxies.compute_weights(np.hypot(max(ERROR_FLOOR, resolution), model_error))
        fits = [fit_templates(template, *row) for row in zip(galaxies.flux, weights, strict=True)]
        chi2, amplitude = map(np.array, zip(*fits, strict=True))
        log_mass = centre[:, 0] + np.log10(amplitude) + 0.4 * moduli[s].value
        prior = weight / weight.sum()
        if has_prior:
            age = COSMOLOGY.age(z).to_value("yr")
            parameters = compute_schechter_parameters(z, age, weight, *centre[:, [3, 5]].T)
            prior = volumes[s].value * evaluate_schechter_function(*parameters, log_mass)
        normalisation = np.prod(np.sqrt(weights), axis=1, where=weights > 0, keepdims=True)
        probability = prior * np.exp(-chi2 / 2) * normalisation * (edges[s + 1] - edges[s])
        for row, posterior in enumerate(posteriors):
            posterior.append([probability[row], log_mass[row], half_width[:, 0]])
    return posteriors, max(ERROR_FLOOR, resolution)


@pytest.mark.kernels
@pytest.mark.parametrize("has_prior", [True, False])
def test_redshift_pdfs_and_masses_match_brute_force(
    module_galmap, galaxies, has_prior, device_flags
):
    options = {} if has_prior else {"population_prior": False}
    result = run_fit(
        module_galmap,
        "som.h5",
        *device_flags,
        photometry={"redshift": None},
        redshift_pdfs=True,
        **options,
    )
    posteriors, floor = compute_posteriors(module_galmap.directory / "som.h5", galaxies, has_prior)
    squared_snr = np.nansum(galaxies.flux**2 * galaxies.compute_weights(floor), axis=1)
    for row, slices in enumerate(posteriors):
        cumulative = np.cumsum([weight.sum() for weight, _, _ in slices])
        actual = np.cumsum(result["redshift_probability"][row])
        assert actual == pytest.approx(cumulative / cumulative[-1], abs=0.04)
        weight, log_mass, half_width = np.concatenate(slices, axis=1)
        amplitude_variance = np.log10(np.e) ** 2 / (squared_snr[row] - result["chi2"][row])
        half_width = np.sqrt(half_width**2 + 2.4 * amplitude_variance)
        percentiles = get_percentiles(result, "log_stellar_mass")[row]
        cdf = evaluate_mixture_cdf(percentiles, log_mass, half_width, weight)
        assert cdf == pytest.approx([0.16, 0.5, 0.84], abs=0.04)


def test_prior_does_not_exclude_a_rare_galaxy(module_galmap, galaxies, galmap):
    """At 1e13 Msun formed, the prior prefers a lower redshift, but the photometry overrules it."""
    library = build_map(galmap, "rare", (16, 12), **GRID | {"sfh": "quenched", "ebv": [0]})
    sample = library.sample_galaxies(np.random.default_rng(1), 5, 50, [25])
    sample.flux, sample.error = 300 * sample.flux, 300 * sample.error
    sample.write_catalogue(galmap.directory / "galaxies.h5")
    result = run_fit(galmap, "rare.h5", photometry={"redshift": None})
    assert np.median(result["redshift"]) == pytest.approx(2.5, abs=0.25)


def test_method_paper_rejects_the_population_prior(galmap, module_galmap, galaxies):
    params = make_fit_params("som.h5", method="paper", population_prior=True)
    assert "takes no prior" in module_galmap.get_error_message("fit", params)


def test_weights_do_not_depend_on_grid_spacing(galmap):
    means = []
    for spacing in ("log", "linear"):
        grids = {
            "tau": {"min": 1e9, "max": 1e10, "count": 8, "spacing": spacing},
            "age": {"min": 5e8, "max": 1e10, "count": 20, "spacing": spacing},
            "ebv": {"min": 0.02, "max": 0.6, "count": 16, "spacing": spacing},
        }
        options = {"preset": "default", "sfh": "delayed", "dust": "calzetti", "redshift": [1]}
        models = build_map(galmap, "som", (2, 2), **options | grids).models
        means.append([np.average(models[name], weights=models["weight"]) for name in grids])
    assert means[0] == pytest.approx(means[1], rel=0.03)
    assert means[0][1] == pytest.approx((5e8 + 1e10) / 2, rel=0.02)
