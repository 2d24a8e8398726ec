"""The four-band map and the synthetic catalogues of the tests of the `photometry` block."""

import numpy as np
from astropy.table import Table
from sed_reference import get_mock_filters
from shared_inputs import copy_shared_inputs

BAND_NAMES = ["u", "r", "z", "K"]
FLUX = np.array([0.5, 1.0, 2.5, 6.0])  # uJy
ERROR = np.array([0.05, 0.04, 0.1, 0.3])
NAN = np.nan


def build_small_map(galmap):
    library = {
        "preset": "paper",
        "ssp": "spectra/ssp_0.008.ised",
        "filters": get_mock_filters(BAND_NAMES),
        "tau": [3e8, 3e9],
        "redshift": [0.5, 1, 1.5],
        "output": "library.h5",
    }
    som = {"library": "library.h5", "shape": [8, 6], "output": "som.h5"}
    galmap("run", {"mock": {"spectra": {"output": "spectra"}}, "library": library, "som": som})


def copy_small_map(module_galmap):
    """Writes som.h5 and library.h5."""
    copy_shared_inputs(module_galmap, "four-band-map", build_small_map)


def write_catalogue(runner, flux, error, name="catalogue.csv", **extra_columns):
    flux, error = np.broadcast_arrays(np.atleast_2d(flux), error)
    columns = {"id": np.arange(len(flux)), "z": np.ones(len(flux))}
    for b, band in enumerate(BAND_NAMES):
        columns |= {f"f_{band}": flux[:, b], f"e_{band}": error[:, b]}
    Table(columns | extra_columns).write(runner.directory / name, overwrite=True)


def build_params(fit=None, **keys):
    bands = {band: {"flux": f"f_{band}", "error": f"e_{band}"} for band in BAND_NAMES}
    for band, overrides in keys.pop("band_overrides", {}).items():
        bands[band] |= overrides
    photometry = {"path": "catalogue.csv", "redshift": "z", "unit": "uJy", "bands": bands} | keys
    photometry = {key: value for key, value in photometry.items() if value is not None}
    return {"fit": {"som": "som.h5", "photometry": photometry, "output": "fit.h5"} | (fit or {})}
