"""Synthetic halos: labelled, plausible, and equal in every format and for any rank count."""

import h5py
import numpy as np
import pytest
from halo_reference import run_features, sort_by_id

FILES = ["hydro.h5", "hydro.dat", "dark.h5", "dark.list", "dark.dat"]
HYDRO = {"count": 15000, "output": "hydro.h5", "trees": "hydro.dat", "snapshots": 4}
DARK = HYDRO | {"output": "dark.h5", "trees": "dark.dat", "rockstar": "dark.list"}
PARAMS = {"seed": 3, "mock": {"halos": {"hydro": HYDRO, "dark": DARK}}}


@pytest.fixture(scope="module")
def generated(module_galmap):
    module_galmap("mock", PARAMS, "--threads", 1)
    return module_galmap


@pytest.mark.unsanitized
def test_files_do_not_depend_on_rank_count(generated, galmap):
    galmap("mock", PARAMS, "--threads", 2, ranks=3)
    for name in FILES:
        if name.endswith("h5"):
            assert galmap.read_all_datasets(name) == generated.read_all_datasets(name)
        else:
            assert (galmap.directory / name).read_bytes() == (
                generated.directory / name
            ).read_bytes()


def test_text_formats_match_hdf5_and_are_labelled_synthetic(generated):
    expected = generated.read("dark.h5", "Halos")
    for path, kind in [("dark.list", "rockstar"), ("dark.dat", "consistent-trees")]:
        actual = run_features(generated, {"path": path, "format": kind}, carry=["is_satellite"])
        for name in ["id", "dm_mass", "velocity_dispersion", "vmax", "spin", "is_satellite"]:
            np.testing.assert_allclose(actual[name], expected[name], rtol=2e-3, err_msg=name)
        with h5py.File(generated.directory / "features.h5") as file:
            assert file["Header"].attrs["Synthetic"] == 1


def test_halos_are_clustered_and_merger_count_rises_with_mass(generated):
    halos = {"path": "hydro.h5", "format": "galmap", "merger_trees": "hydro.dat"}
    actual = run_features(generated, halos, environment={"min_mass": 0}, history={"min_mass": 1e10})
    assert not actual["flags"].any()
    mean_density = actual["dm_mass"].sum() / (32 / 0.6777) ** 3
    assert actual["local_density"].mean() > 5 * mean_density
    is_massive = actual["dm_mass"] > 1e12
    assert actual["mergers"][is_massive].mean() > 3 * actual["mergers"][~is_massive].mean()


def test_galaxies_are_plausible(generated):
    actual = sort_by_id(generated.read("hydro.h5", "Halos"))
    for name in ["gas_mass", "stellar_mass", "bh_mass", "sfr", "metallicity"]:
        assert 0.01 < (actual[name] == 0).mean() < 0.9, name
    assert (np.isnan(actual["mag_r"]) == (actual["stellar_mass"] == 0)).all()

    is_milky_way_mass = (np.abs(np.log10(actual["dm_mass"]) - 12) < 0.2) & (
        actual["is_satellite"] == 0
    )
    log_stellar_mass = np.log10(actual["stellar_mass"][is_milky_way_mass])
    assert 10.2 < np.median(log_stellar_mass) < 10.8
    assert 0.1 < log_stellar_mass.std() < 0.3
    assert -22.5 < np.median(actual["mag_r"][is_milky_way_mass]) < -20
    assert 150 < np.median(actual["vmax"][is_milky_way_mass]) < 240
