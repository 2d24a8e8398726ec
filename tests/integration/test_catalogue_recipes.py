"""Runs the code examples of doc/catalogue-recipes.md unmodified."""

import re

import numpy as np
import pytest
from astropy import units
from conftest import ROOT

PAGE = (ROOT / "doc/catalogue-recipes.md").read_text()
EXAMPLES = dict(re.findall(r"^## (.*?)\n.*?```python\n(.*?)```", PAGE, re.M | re.S))
BOX, H, DM_FRACTION = 50, 0.6777, 0.8436


@pytest.fixture(scope="module")
def galaxies(module_galmap):
    mock = {
        "hydro": {"count": 2000, "output": "hydro.h5"},
        "dark": {"count": 10000, "box_size": BOX, "output": "dark.h5"},
    }
    train = {"halos": {"path": "hydro.h5", "format": "galmap"}, "trees": 10, "output": "forest.h5"}
    paint = {"halos": {"path": "dark.h5", "format": "galmap"}, "forest": "forest.h5"}
    train["inputs"], paint["output"] = ["dm_mass", "vmax"], "galaxies.h5"
    module_galmap("run", {"mock": {"halos": mock}, "train": train, "paint": paint})
    return module_galmap.read("galaxies.h5", "Galaxies")


@pytest.fixture
def run_example(module_galmap, galaxies, monkeypatch):
    monkeypatch.chdir(module_galmap.directory)

    def execute_example(title):
        namespace = {}
        exec(EXAMPLES[title], namespace)
        return namespace

    return execute_example


def compute_separations(first, second):
    separation = np.abs(first - second)
    return np.minimum(separation, BOX - separation)


def get_positions(galaxies):
    return np.column_stack([galaxies[axis] for axis in "xyz"]).astype(float)


def test_every_example_has_a_test():
    assert list(EXAMPLES) == [
        "Read a catalogue",
        "Read in parts",
        "One region",
        "halotools",
        "h5py",
    ]
    assert PAGE.count("```python") == len(EXAMPLES)


def test_h5py(run_example, galaxies):
    namespace = run_example("h5py")
    assert (namespace["box_size"], namespace["unit"]) == (BOX, "Msun")
    assert np.array_equal(namespace["stellar_mass"], galaxies["stellar_mass"])


@pytest.mark.unsanitized
def test_read_a_catalogue(run_example, galaxies):
    namespace = run_example("Read a catalogue")
    is_massive = galaxies["stellar_mass"] > 1e10
    assert np.array_equal(namespace["massive"]["id"], galaxies["id"][is_massive])
    assert namespace["x"].to_value(units.Mpc) == pytest.approx(galaxies["x"] / H, rel=1e-5)


@pytest.mark.unsanitized
def test_read_in_parts(run_example, galaxies):
    expected = np.histogram(galaxies["stellar_mass"], np.logspace(8, 12, 21))[0]
    assert np.array_equal(run_example("Read in parts")["counts"], expected)


@pytest.mark.halotools
def test_halotools_clustering_matches_pair_counts(run_example, galaxies):
    pytest.importorskip("halotools")
    namespace = run_example("halotools")
    halos = namespace["catalogue"].halo_table
    assert np.array_equal(halos["halo_id"], galaxies["id"])
    assert np.allclose(halos["halo_mass"], galaxies["dm_mass"] * H / DM_FRACTION, rtol=1e-3)

    bright = get_positions(galaxies)[galaxies["stellar_mass"] > 1e9]
    pair_counts = 0
    for galaxy in bright:
        separation = compute_separations(bright, galaxy)
        pair_counts += np.histogram(
            np.hypot(*separation[separation[:, 2] < 8, :2].T), namespace["radii"]
        )[0]
    random_pair_counts = len(bright) ** 2 * np.diff(np.pi * namespace["radii"] ** 2) * 16 / BOX**3
    assert namespace["clustering"] == pytest.approx(
        16 * (pair_counts / random_pair_counts - 1), rel=0.01
    )


@pytest.mark.unsanitized
def test_region_across_periodic_boundary_reads_few_cells(run_example, galaxies):
    namespace = run_example("One region")
    is_inside = (
        np.linalg.norm(compute_separations(get_positions(galaxies), namespace["centre"]), axis=1)
        < namespace["radius"]
    )
    assert galaxies["x"][is_inside].max() > BOX - 3
    assert np.array_equal(namespace["region"]["id"], galaxies["id"][is_inside])
    assert np.array_equal(namespace["region"]["stellar_mass"], galaxies["stellar_mass"][is_inside])
    assert namespace["counts"].sum() < len(is_inside) / 4
