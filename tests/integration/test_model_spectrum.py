"""The best model's spectrum in /Details, integrated through the filters by NumPy."""

import shutil

import h5py
import numpy as np
import pytest
from conftest import ROOT

BANDS = ["u", "B", "r", "z", "J", "K"]
IDS = list(range(12))
PHOTOMETRY = {
    "path": "survey.h5",
    "redshift": "redshift",
    "unit": "uJy",
    "bands": {band: [f"f_{band}", f"e_{band}"] for band in BANDS},
}
# The slices are the library's redshifts, so no flux is interpolated. The IGM absorbs in u and B.
LIBRARY = {
    "ssp": "spectra/ssp_*.ised",
    "filters": {band: f"spectra/{band}.res" for band in BANDS},
    "tau": [3e8, 3e9],
    "age": [5e6, 1e8, 1e9, 2e9, 5e9],
    "ebv": [0, 0.1, 0.4],
    "redshift": [2.8, 2.82, 2.84],
    "output": "library.h5",
}


def build_map(runner, **library_options):
    photometry = {"library": "library.h5", "count": 200, "depth": 32, "output": "survey.h5"}
    som = {"library": "library.h5", "shape": [3, 2], "output": "som.h5"}
    runner("run", {"library": LIBRARY | library_options, "som": som})
    runner("mock", {"mock": {"photometry": photometry}})


@pytest.fixture(scope="module")
def runner(module_galmap):
    spectra = {"metallicities": [0.004, 0.02], "output": "spectra"}
    module_galmap("mock", {"mock": {"spectra": spectra}})
    build_map(module_galmap)
    return module_galmap


def fit_details(runner, ranks=1, **options):
    fit = {"som": "som.h5", "photometry": PHOTOMETRY, "pdfs": IDS, "output": "fit.h5"}
    runner("fit", {"fit": fit | options}, ranks=ranks)
    return runner.read("fit.h5", "Details")


def integrate_spectra(runner, details):
    """Returns [galaxy, band]. The bins are equal in ln(wavelength), as photon counting needs."""
    fluxes = []
    for band in BANDS:
        curve = np.loadtxt(runner.directory / f"spectra/{band}.res").T
        response = np.interp(details["model_wavelength"], *curve, left=0, right=0)
        fluxes.append(np.average(details["model_spectrum"], axis=1, weights=response))
    return np.transpose(fluxes)


@pytest.mark.parametrize("method", ["posterior", "best", "exact", "paper"])
def test_spectrum_reproduces_model_fluxes(runner, method):
    details = fit_details(runner, method=method)
    assert integrate_spectra(runner, details) == pytest.approx(details["model_flux"], rel=1e-3)
    assert set(details["model_redshift"]) <= set(np.float32(LIBRARY["redshift"]))


def test_free_redshift_spectrum_is_the_same_on_two_ranks(runner):
    photometry = {key: value for key, value in PHOTOMETRY.items() if key != "redshift"}
    details, expected = (fit_details(runner, ranks, photometry=photometry) for ranks in (2, 1))
    assert np.array_equal(details["model_spectrum"], expected["model_spectrum"])
    assert integrate_spectra(runner, details) == pytest.approx(details["model_flux"], rel=1e-3)


def test_spectrum_includes_the_calibration(runner):
    """The fit corrects a band at its pivot wavelength, so the agreement is approximate."""
    calibrate = {"som": "som.h5", "photometry": PHOTOMETRY, "trees": 10, "output": "calibration.h5"}
    runner("calibrate", {"calibrate": calibrate})
    with h5py.File(runner.directory / "calibration.h5", "r+") as file:
        file["Correction/coefficient"][:] = np.outer([0.4, 0.2, 0.1], np.linspace(-1, 1, 40))
        del file["Correction/coefficient"].attrs["CRC32"]
    details = fit_details(runner, calibration="calibration.h5")
    assert integrate_spectra(runner, details) == pytest.approx(details["model_flux"], rel=0.02)


def test_corrected_bc03_spectrum_reproduces_model_fluxes(runner, galmap, data):
    shutil.copytree(runner.directory / "spectra", galmap.directory / "spectra")
    build_map(galmap, ssp=data / "sed/bc03/ssp_2003/bc2003_lr_m52_chab_ssp.ised")
    details = fit_details(galmap)
    with h5py.File(galmap.directory / "fit.h5") as file:
        assert file["Header"].attrs["TemplateCorrection"]
    assert integrate_spectra(galmap, details) == pytest.approx(details["model_flux"], rel=1e-3)


def test_map_of_format_version_1_gives_no_spectrum(galmap):
    shutil.unpack_archive(ROOT / "tests/stored/version-1.tar.gz", galmap.directory)
    galmap("fit", ROOT / "tests/stored/make.yml")
    details = galmap.read("properties.h5", "Details")
    assert "model_flux" in details and "model_spectrum" not in details
