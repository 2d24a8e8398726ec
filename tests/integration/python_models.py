"""Small synthetic models for the tests of the Python package."""

import numpy as np

BANDS = ["u", "B", "r", "z", "J", "K"]
INPUTS = ["dm_mass", "vmax", "velocity_dispersion"]


def build_forests(galmap):
    """Writes forest.h5, which uses INPUTS, and environment.h5, which also needs positions."""
    boxes = {
        "hydro": {"count": 6000, "output": "hydro.h5"},
        "dark": {"count": 5000, "output": "dark.h5"},
    }
    train = {"halos": {"path": "hydro.h5", "format": "galmap"}, "trees": 10}
    galmap("run", {"mock": {"halos": boxes}, "train": train | {"output": "environment.h5"}})
    galmap("train", {"train": train | {"inputs": INPUTS, "output": "forest.h5"}})


def build_map(galmap):
    """Writes som.h5 and a survey.h5 of 400 galaxies."""
    library = {
        "preset": "paper",
        "ssp": "spectra/ssp_0.008.ised",
        "filters": {band: f"spectra/{band}.res" for band in BANDS},
        "tau": [3e8, 1e9, 5e9],
        "redshift": {"min": 0.8, "max": 1.2, "count": 9},
        "output": "library.h5",
    }
    survey = {"count": 400, "missing": 0.05, "output": "survey.h5"}
    params = {
        "mock": {"spectra": {"output": "spectra"}, "photometry": survey},
        "library": library,
        "som": {"library": "library.h5", "shape": [12, 10], "output": "som.h5"},
    }
    galmap("run", params)


def stack_bands(survey, prefix, bands=BANDS):
    return np.stack([survey[f"{prefix}_{band}"] for band in bands], axis=1)


def assert_same_bits(actual, expected):
    assert sorted(actual) == sorted(expected)
    for name, values in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (values.dtype, values.shape), name
        assert actual[name].tobytes() == values.tobytes(), name
