"""Clustering, the population report and unresolved satellites, on the whole TNG100-1 box."""

import subprocess
import sys

import clustering_reference as reference
import h5py
import numpy as np
import pytest
from conftest import ROOT
from painting import make_paint_params, run_train
from test_clustering import run_clustering

pytestmark = pytest.mark.unsanitized

EDGES = [0.1, 0.3, 1, 3, 10]
GALAXIES = {"path": "galaxies.h5", "format": "galmap"}
SELECT = {"stellar_mass": {"min": 1e9}}
MDPL2_RESOLUTION = 3.8e10  # the dm_mass of 20 particles, in Msun


@pytest.fixture(scope="module")
def box(data):
    return {"path": data / "halos/hydro/tng100-1_wholebox.hdf5", "format": "subfind"}


@pytest.fixture(scope="module")
def forest(module_galmap, box):
    return run_train(module_galmap, box, trees=4, targets=["stellar_mass", "sfr", "mag_g", "mag_r"])


def read_attribute(path, group, name):
    with h5py.File(path) as file:
        return file[group].attrs[name]


@pytest.mark.parametrize(
    ("statistic", "expected"),
    [("xi", [18517, 112287, 343502, 3359126]), ("wp", [40727, 208207, 908102, 7462030])],
)
def test_pair_counts_equal_those_of_corrfunc(galmap, box, statistic, expected):
    """`expected` is half the npairs of Corrfunc 2.5.3's theory.xi or theory.wp, in float64."""
    result = run_clustering(galmap, box, statistic=statistic, bins=EDGES, pi_max=20, select=SELECT)
    assert result["pair_count"].tolist() == expected


def test_population_report_describes_the_test_rows(module_galmap, forest):
    truth, training = (
        module_galmap.read(forest, "Test/Truth"),
        module_galmap.read(forest, "Training"),
    )
    positions = np.stack([truth[axis] for axis in "xyz"], axis=1)
    is_satellite = truth["host_distance"] > 0
    for version, group in [("Painted", "Test/Predicted"), ("True", "Test/Truth")]:
        galaxies = module_galmap.read(forest, group)
        mass = galaxies["stellar_mass"].astype(float)
        is_galaxy, is_quenched = mass >= 1e9, galaxies["sfr"] < 1e-11 * mass
        for name, is_member in [("Centrals", ~is_satellite), ("Satellites", is_satellite)]:
            report = module_galmap.read(forest, f"Population/{version}/{name}")
            edges = 10 ** np.array([9, 9.5, 10, 10.5, 11, 20])
            counts = np.histogram(mass[is_member], edges)[0]
            np.testing.assert_array_equal(report["galaxy_count"], counts)
            quenched_counts = np.histogram(mass[is_member & is_quenched], edges)[0]
            np.testing.assert_allclose(report["quenched_fraction"], quenched_counts / counts)
        is_red = is_galaxy & (galaxies["mag_g"].astype(float) - galaxies["mag_r"] >= 0.6)
        offsets = reference.compute_offsets(positions[is_red], None, 75)
        report = module_galmap.read(forest, f"Population/{version}/Clustering/Red")
        np.testing.assert_allclose(
            report["xi"], reference.measure_in_box("xi", offsets, EDGES, 75)[1]
        )

    ids, masses, rates = (np.append(truth[n], training[n]) for n in ("id", "stellar_mass", "sfr"))
    report = module_galmap.read(forest, "Population/True/Conformity")
    for is_host_quenched in (0, 1):
        hosts = ids[(masses >= 1e9) & ((rates < 1e-11 * masses.astype(float)) == is_host_quenched)]
        is_member = is_galaxy & is_satellite & np.isin(truth["host_id"], hosts)
        assert report["galaxy_count"][is_host_quenched] == is_member.sum()
        assert report["quenched_fraction"][is_host_quenched] == is_quenched[is_member].mean()


def test_unresolved_satellites_restore_count_and_clustering(galmap, box, forest):
    galmap("features", {"features": {"halos": box, "inputs": ["dm_mass"], "output": "true.h5"}})
    truth = galmap.read("true.h5", "Halos")
    true_masses = truth["stellar_mass"][truth["subhalo_flag"] == 1]
    true_xi = run_clustering(galmap, box, bins=EDGES, select=SELECT | {"subhalo_flag": [1, 2]})[
        "xi"
    ]
    resolved = box | {"select": {"dm_mass": {"min": MDPL2_RESOLUTION}}}
    for has_satellites in (False, True):
        options = {"estimates": ["draw"], "unresolved_satellites": has_satellites}
        galmap("paint", make_paint_params(resolved, forest, **options))
        masses = galmap.read("galaxies.h5", "Galaxies")["stellar_mass"]
        limit = read_attribute(galmap.directory / "galaxies.h5", "Header", "CompleteStellarMass")
        assert np.sum(masses >= limit) / np.sum(true_masses >= limit) == pytest.approx(
            0.95, abs=0.03
        )
        count_error = np.sum(masses >= 1e9) / np.sum(true_masses >= 1e9) - 1
        xi_errors = run_clustering(galmap, GALAXIES, bins=EDGES, select=SELECT)["xi"] / true_xi - 1
        assert (abs(count_error) < 0.1) == has_satellites
        assert (np.abs(xi_errors).max() < 0.2) == has_satellites


def test_plots_show_comparisons_and_populations(galmap, box, forest, data):
    def run_plot(path, *arguments):
        command = [sys.executable, ROOT / "scripts/plot", path, "-o", "plots", *arguments]
        return subprocess.run(command, cwd=galmap.directory, capture_output=True, text=True)

    run_clustering(galmap, box, statistic="wp", select=SELECT)
    overlays = ["--compare", "clustering.h5", "--observed"]
    overlays.append(data / "halos/observed/clustering/table_1.dat")
    assert "it has 7 columns" in run_plot("clustering.h5", *overlays).stderr
    assert "wp.png" in run_plot("clustering.h5", *overlays, "columns=1,2,3").stdout
    output = run_plot(forest).stdout
    assert "quenched_fractions.png" in output
    assert "clustering.png" in output
