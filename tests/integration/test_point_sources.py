"""Star and quasar templates, on synthetic spectra."""

import numpy as np
import pytest
from fit_reference import SMALL_GRID, Galaxies, build_map, fit_templates, run_fit
from scipy.optimize import minimize_scalar
from scipy.stats import norm
from sed_reference import BAND_NAMES, compute_absolute_magnitude, get_mock_filters

WAVELENGTHS = np.geomspace(1250, 1e5, 3000)
STAR_SPECTRA = [WAVELENGTHS**-5 / np.expm1(1.4388e8 / WAVELENGTHS / t) for t in (3000, 5000, 9000)]
QUASAR_SPECTRUM = WAVELENGTHS**-1.5 * (1 + 5 * np.exp(-(((WAVELENGTHS - 2800) / 150) ** 2)))


@pytest.fixture(scope="module")
def library(module_galmap):
    for i, spectrum in enumerate([*STAR_SPECTRA, QUASAR_SPECTRUM]):
        name = f"star_{i}.sed.gz" if i < len(STAR_SPECTRA) else "quasar.sed"
        np.savetxt(module_galmap.directory / name, np.transpose([WAVELENGTHS, spectrum]))
    options = {"stars": "star_*.sed.gz", "quasars": ["quasar.sed"], "igm": "none"}
    return build_map(module_galmap, "som", (12, 10), redshift=[0.99, 1], **SMALL_GRID, **options)


def compute_fluxes(galmap, spectrum, redshift):
    """Returns the flux in each band, with a mean of 1."""
    curves = [np.loadtxt(galmap.directory / path) for path in get_mock_filters(BAND_NAMES).values()]
    magnitudes = [
        compute_absolute_magnitude(WAVELENGTHS, spectrum, curve, redshift) for curve in curves
    ]
    fluxes = 10 ** (-0.4 * np.array(magnitudes))
    return fluxes / fluxes.mean()


def write_objects(galmap, fluxes, **columns):
    objects = Galaxies(np.ones(len(fluxes)), fluxes, 0.02 * fluxes, None, None, None)
    objects.write_catalogue(galmap.directory / "galaxies.h5", **columns)
    return objects


def test_stars_and_quasars_are_identified(module_galmap, library):
    stars = np.array([compute_fluxes(module_galmap, spectrum, 0) for spectrum in STAR_SPECTRA])
    quasar = compute_fluxes(module_galmap, QUASAR_SPECTRUM, np.expm1(0.5))
    galaxies = library.sample_galaxies(np.random.default_rng(1), 20, 100)
    objects = write_objects(module_galmap, np.vstack([stars, quasar, galaxies.flux]))
    result = run_fit(module_galmap, "som.h5", method="exact")
    expected = [
        fit_templates(stars, flux, weights)[0].min()
        for flux, weights in zip(objects.flux, objects.compute_weights(0.05), strict=True)
    ]
    assert result["chi2_star"] == pytest.approx(expected, rel=0.01, abs=0.01)
    assert result["chi2_quasar"][3] < 0.01
    assert np.flatnonzero(result["flags"] & 512).tolist() == [0, 1, 2]
    assert result["flags"][3] & 1024 and not np.any(result["flags"][4:] & 1024)


def test_upper_limit_enters_the_chi2_of_stars(module_galmap, library):
    star = compute_fluxes(module_galmap, STAR_SPECTRA[1], 0)
    flux = star * np.where(np.arange(len(star)) == 0, 0.8, 1)
    write_objects(module_galmap, flux[None], is_limit=[1])
    bands = {band: [f"f_{band}", f"e_{band}"] for band in BAND_NAMES}
    first_flux, first_error = bands[BAND_NAMES[0]]
    bands[BAND_NAMES[0]] = {"flux": first_flux, "error": first_error, "limit": "is_limit"}
    result = run_fit(module_galmap, "som.h5", method="exact", photometry={"bands": bands})

    def compute_chi2(amplitude):
        residuals = (flux - amplitude * star) / (np.hypot(0.02, 0.05) * flux)
        return np.sum(residuals[1:] ** 2) - 2 * norm.logcdf(residuals[0])

    expected = minimize_scalar(compute_chi2, bounds=(0.5, 1.5)).fun
    assert result["chi2_star"][0] == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(
    ("text", "message"), [("0.3 1\n2.5 2\n", "Angstrom"), ("3000 0\n9000 0\n", "no positive flux")]
)
def test_invalid_spectrum_is_rejected(module_galmap, library, text, message):
    (module_galmap.directory / "invalid.sed").write_text(text)
    options = {
        "ssp": "spectra/ssp_0.008.ised",
        "filters": get_mock_filters(BAND_NAMES),
        "redshift": [1],
        "stars": "invalid.sed",
        "output": "invalid.h5",
    }
    error = module_galmap.get_error_message("library", {"library": options | SMALL_GRID})
    assert "invalid.sed" in error and message in error
