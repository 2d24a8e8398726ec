"""Galaxies painted onto held-out halos of the whole IllustrisTNG100-1 box, and their clustering."""

import numpy as np
import pytest
from halo_reference import run_features
from painting import run_paint, run_train, write_halo_table
from scipy.spatial import cKDTree

pytestmark = pytest.mark.unsanitized

BOX = 75
BIN_EDGES = np.array([0.3, 1, 3, 10])
MIN_STELLAR_MASS = 1e9
SIMULATION = {"box_size": BOX, "h": 0.6774, "redshift": 0}


def measure_clustering(galaxies, is_selected):
    """Returns the count, then xi in each bin."""
    position = np.transpose([galaxies[axis][is_selected] for axis in "xyz"])
    tree, count = cKDTree(position, boxsize=BOX), len(position)
    expected_pairs = count * (count - 1) * np.diff(4 / 3 * np.pi * BIN_EDGES**3) / BOX**3
    return np.r_[count, np.diff(tree.count_neighbors(tree, BIN_EDGES)) / expected_pairs - 1]


def measure_samples(galaxies):
    """Returns one row each for all, red and blue galaxies."""
    is_galaxy = galaxies["stellar_mass"] > MIN_STELLAR_MASS
    is_red = galaxies["mag_g"] - galaxies["mag_r"] > 0.6
    return np.array([measure_clustering(galaxies, is_galaxy & x) for x in (True, is_red, ~is_red)])


@pytest.fixture(scope="module")
def box(module_galmap, data):
    """The file's own columns, with a random fold; and the true clustering."""
    subfind = {"path": data / "halos/hydro/tng100-1_wholebox.hdf5", "format": "subfind"}
    inputs = ["dm_mass", "velocity_dispersion", "vmax", "spin"]
    halos = run_features(module_galmap, subfind, inputs=inputs)
    halos = {name: x[halos["subhalo_flag"] > 0] for name, x in halos.items()}
    halos["fold"] = np.random.default_rng(0).choice([-1.0, 1.0], len(halos["id"]))
    return halos, measure_samples(halos)


def paint_held_out_folds(galmap, training_halos, halos):
    """Paints each fold of `halos` with a forest that was trained on the other."""
    training_block = write_halo_table(galmap, "hydro.h5", training_halos, **SIMULATION)
    block = write_halo_table(galmap, "dark.h5", halos, **SIMULATION)
    parts = []
    for training_side, painted_side in [("min", "max"), ("max", "min")]:
        training_fold = training_block | {"select": {"fold": {training_side: 0}}}
        forest = run_train(galmap, training_fold, trees=8, test_fraction=0)
        painted_fold = block | {"select": {"fold": {painted_side: 0}}}
        parts.append(run_paint(galmap, painted_fold, forest, estimates=["draw"]))
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def test_default_inputs_reproduce_the_clustering_by_colour(galmap, box):
    halos, expected = box
    ratios = measure_samples(paint_held_out_folds(galmap, halos, halos)) / expected
    np.testing.assert_allclose(ratios, 1, atol=0.1)


def test_a_file_cut_on_stellar_mass_reproduces_the_count_and_clustering(galmap, box):
    halos, expected = box
    cut_halos = {name: x[halos["stellar_mass"] > MIN_STELLAR_MASS] for name, x in halos.items()}
    galaxies = paint_held_out_folds(galmap, cut_halos, halos)
    ratios = measure_clustering(galaxies, galaxies["stellar_mass"] > 0) / expected[0]
    assert ratios[0] == pytest.approx(1, abs=0.05)
    np.testing.assert_allclose(ratios[1:], 1, atol=0.2)


def test_unresolved_satellites_of_another_volume_restore_count_and_clustering(galmap, box):
    halos, expected = box
    block = write_halo_table(galmap, "halos.h5", halos, **SIMULATION)
    parts = []
    for training_side, painted_side in [("min", "max"), ("max", "min")]:
        training_half = block | {"select": {"x": {training_side: BOX / 2}}}
        forest = run_train(
            galmap, training_half, trees=2, test_fraction=0, targets=["stellar_mass"]
        )
        select = {"x": {painted_side: BOX / 2}, "dm_mass": {"min": 3.8e10}}
        options = {"estimates": ["draw"], "unresolved_satellites": True}
        parts.append(run_paint(galmap, block | {"select": select}, forest, **options))
    galaxies = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    ratios = measure_clustering(galaxies, galaxies["stellar_mass"] > MIN_STELLAR_MASS) / expected[0]
    assert ratios[0] == pytest.approx(1, abs=0.1)
    np.testing.assert_allclose(ratios[1:], 1, atol=0.2)


def test_a_small_training_set_keeps_the_scatter_of_massive_galaxies(galmap, box):
    halos, _ = box
    is_training = np.random.default_rng(1).random(len(halos["id"])) < 0.07
    is_painted = ~is_training & (halos["dm_mass"] > 10**12.5) & (halos["dm_mass"] < 1e13)
    training_block, block = (
        write_halo_table(galmap, name, {key: x[rows] for key, x in halos.items()}, **SIMULATION)
        for name, rows in (("hydro.h5", is_training), ("dark.h5", is_painted))
    )
    inputs = ["dm_mass", "velocity_dispersion", "vmax", "spin"]
    forest = run_train(galmap, training_block, inputs=inputs, trees=20, test_fraction=0)
    actual = np.log10(run_paint(galmap, block, forest)["stellar_mass"])
    expected = np.log10(halos["stellar_mass"][is_painted])
    assert actual.std() / expected.std() == pytest.approx(1, abs=0.15)
    assert actual.mean() == pytest.approx(expected.mean(), abs=0.05)
