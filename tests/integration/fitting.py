"""The map and the synthetic galaxies of the tests of fits at a known redshift."""

import numpy as np
from fit_reference import Library, build_map
from shared_inputs import copy_shared_inputs

METHODS = ["posterior", "best", "exact", "paper"]


def build_paper_map(galmap):
    rest = {"V": "spectra/V.res"}
    build_map(galmap, "som", (80, 60), redshift=[0.99, 1, 1.01], rest_filters=rest)


def copy_paper_map(module_galmap):
    """Writes som.h5, with the grid and the 80 x 60 map of Hemmati et al. Returns the Library."""
    copy_shared_inputs(module_galmap, "paper-map", build_paper_map)
    return Library.read_file(module_galmap.directory / "som.h5")


def write_galaxies(galmap, library, count, snr, **options):
    galaxies = library.sample_galaxies(np.random.default_rng(7), count, snr, **options)
    galaxies.write_catalogue(galmap.directory / "galaxies.h5")
    return galaxies
