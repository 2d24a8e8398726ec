"""Free redshifts on the CUDA emulator, for synthetic galaxies in six bands, a count that has its
own kernels. test_fit_redshift.py and test_population.py compare both devices with brute force."""

import conftest
import numpy as np
import pytest
from fit_reference import Galaxies, build_map, get_percentiles, run_fit
from sed_reference import BAND_NAMES

BANDS = BAND_NAMES[:6]
PHOTOMETRY = {
    "redshift": {"column": "z", "error": "z_error"},
    "bands": {band: [f"f_{band}", f"e_{band}"] for band in BANDS},
    "negative_error_is_limit": True,
}
ROW_COUNT = 36  # more than a warp's group


@pytest.fixture(autouse=True)
def use_emulator(monkeypatch):
    monkeypatch.setattr(conftest, "PROGRAM", conftest.PROGRAM.parent / "cuda-emulator" / "galmap")


@pytest.fixture(scope="module")
def galaxies(module_galmap):
    """Includes missing bands, upper limits, negative fluxes and redshift priors."""
    grid = {"tau": [3e8, 1e10], "ebv": [0, 0.1, 0.3], "redshift": {"min": 0, "max": 2, "count": 11}}
    library = build_map(module_galmap, "som", (12, 10), preset="default", **grid)
    rng = np.random.default_rng(3)
    snr = np.geomspace(1, 300, ROW_COUNT)
    sample = library.sample_galaxies(rng, ROW_COUNT, snr, range(1, 10), 0.05)
    sample.error[1::4, 0] *= -1
    sample.flux[2] = -np.abs(sample.flux[2])
    sample.redshift[np.arange(ROW_COUNT) % 5 > 0] = np.nan
    return sample


def fit_rows(galmap, galaxies, rows, device, *flags):
    Galaxies(*(column[rows] for column in vars(galaxies).values())).write_catalogue(
        galmap.directory / "galaxies.h5", id=rows, z_error=np.full(len(rows), 0.08)
    )
    options = {"photometry": PHOTOMETRY, "free_redshift": "missing", "redshift_pdfs": True}
    return run_fit(galmap, "som.h5", "--set", f"device={device}", *flags, **options)


def test_results_match_the_cpu_and_do_not_depend_on_other_rows(module_galmap, galaxies):
    rows = np.arange(ROW_COUNT)
    expected = fit_rows(module_galmap, galaxies, rows, "cpu")
    actual = fit_rows(module_galmap, galaxies, rows, "gpu", "--threads", 1)
    is_fitted = expected["cell"] >= 0
    assert ROW_COUNT - 4 <= is_fitted.sum() < ROW_COUNT
    assert np.array_equal(actual["cell"], expected["cell"])
    assert np.array_equal(actual["chi2"], expected["chi2"], equal_nan=True)
    difference = actual["redshift_probability"] - expected["redshift_probability"]
    assert np.abs(np.cumsum(difference[is_fitted], axis=1)).max() < 0.02
    masses = [
        get_percentiles(result, "log_stellar_mass")[is_fitted] for result in (actual, expected)
    ]
    assert np.all(np.abs(masses[0] - masses[1]) < 0.1 * np.ptp(masses[1], axis=1, keepdims=True))

    subset = np.random.default_rng(1).permutation(rows)[:9]
    for name, values in fit_rows(module_galmap, galaxies, subset, "gpu", "--threads", 2).items():
        assert values.tobytes() == actual[name][subset].tobytes(), name
