"""The examples in run/, on IllustrisTNG and FOGGIE."""

import sys

import h5py
import numpy as np
import pytest
import yaml
from conftest import ROOT
from painting import (
    INPUTS,
    decode_names,
    make_halos,
    make_paint_params,
    run_paint,
    run_train,
    scale_values,
    write_halo_table,
)

sys.path.append(str(ROOT / "scripts"))
from check_forest import compute_ks_distance, compute_ssfr_scatter, compute_test_rmses, read_colour

pytestmark = pytest.mark.unsanitized


def load_example(sample):
    text = (ROOT / "run" / f"tng-{sample}-to-foggie.yml").read_text()
    return yaml.safe_load(text.replace("../shared", str(ROOT.parent / "shared")))


@pytest.fixture(scope="module", params=["centrals", "groups"])
def example_outputs(request, module_galmap, data):
    params = load_example(request.param)
    module_galmap("run", params)
    with (
        h5py.File(module_galmap.directory / params["train"]["output"]) as forest,
        h5py.File(module_galmap.directory / params["paint"]["output"]) as catalogue,
    ):
        yield forest, catalogue["Galaxies"]


def test_rmse_does_not_exceed_scikit_learn(example_outputs):
    """scripts/check_forest.py checks every target; scikit-learn is too slow for that here."""
    forest, _ = example_outputs
    for target in ["bh_mass", "sfr" if len(forest["Training/id"]) > 1e5 else "stellar_mass"]:
        actual, baseline = compute_test_rmses(forest, target)
        assert actual <= baseline, target


def test_held_out_draws_match_the_true_distribution(example_outputs):
    forest, _ = example_outputs
    truth, drawn, scores = forest["Test/Truth"], forest["Test/Predicted"], forest["Scores"]
    for target in ["stellar_mass", "gas_mass", "sfr"]:
        assert (
            compute_ks_distance(
                scale_values(target, truth[target][:]), scale_values(target, drawn[target][:])
            )
            < 0.04
        )
    assert compute_ks_distance(read_colour(truth), read_colour(drawn)) < 0.04
    np.testing.assert_allclose(scores["zeros_drawn"], scores["zeros_true"], atol=0.02)
    assert compute_ssfr_scatter(drawn) == pytest.approx(compute_ssfr_scatter(truth), rel=0.1)
    for target, coverage in zip(decode_names(scores["target"]), scores["coverage"], strict=True):
        assert 0.63 < coverage < 0.73, target


def test_foggie_follows_the_training_sets_relation(example_outputs):
    forest, galaxies = example_outputs
    assert len(galaxies["id"]) == 11292
    training_mass, training_stellar_mass = (
        forest["Training/dm_mass"][:],
        forest["Training/stellar_mass"][:],
    )
    centres = np.arange(11.4, 12.7, 0.1)
    bin_masks = [np.abs(scale_values("", training_mass) - centre) < 0.05 for centre in centres]
    relation = [np.log10(np.median(training_stellar_mass[mask])) for mask in bin_masks]
    mass = np.log10(galaxies["dm_mass"][:])
    is_selected = np.abs(mass - 12) < 0.5
    for column in ["stellar_mass", "stellar_mass_mean"]:
        stellar_mass = np.log10(galaxies[column][:][is_selected])
        assert abs(np.median(stellar_mass - np.interp(mass[is_selected], centres, relation))) < 0.05
    assert (galaxies["stellar_mass"][:][mass < 9] > 0).mean() < 0.2


def test_a_cut_on_vmax_changes_no_stellar_mass_by_0_1_dex(galmap, data):
    subfind = {"path": data / "halos/hydro/tng100-1_wholebox.hdf5", "format": "subfind"}
    options = {"inputs": INPUTS, "targets": ["stellar_mass"], "trees": 30, "test_fraction": 0}
    forest = run_train(galmap, subfind, **options)
    header, *lines = (data / "halos/rockstar/foggie_z0/out_0.list").read_text().splitlines(True)
    stellar_masses = []
    for min_vmax in 0, 30, 50, 100:
        kept = [line for line in lines if line[0] == "#" or float(line.split()[3]) >= min_vmax]
        (galmap.directory / "out_0.list").write_text("".join([header, *kept]))
        galaxies = run_paint(galmap, {"path": "out_0.list", "format": "rockstar"}, forest)
        stellar_masses.append(dict(zip(galaxies["id"], galaxies["stellar_mass_mean"], strict=True)))
    for cut in stellar_masses[1:]:
        ratios = [mass / stellar_masses[0][halo_id] for halo_id, mass in cut.items()]
        assert np.abs(np.log10(ratios)).max() < 0.1


def test_halos_below_tng_resolution_are_not_painted_as_baryonic_clumps(galmap, data):
    forest = run_train(
        galmap,
        load_example("groups")["train"]["halos"],
        inputs=INPUTS,
        targets=["gas_mass"],
        trees=2,
    )
    halos = make_halos(3000, seed=1, min_log_mass=6, max_log_mass=10)
    actual = run_paint(
        galmap, write_halo_table(galmap, "dark.h5", halos, dm_fraction=0.843), forest
    )
    unresolved = actual["dm_mass"] < 5e7
    assert (actual["flags"][unresolved] & 4).mean() > 0.99
    assert (actual["gas_mass"][unresolved] > 0).mean() < 0.01


def test_clusters_follow_the_trend_of_lighter_centrals(galmap, data):
    forest = run_train(galmap, load_example("centrals")["train"]["halos"], trees=1, test_fraction=0)
    halos = galmap.read(forest, "Training")
    heavy = halos["dm_mass"] > 1e13
    light = write_halo_table(galmap, "light.h5", {name: x[~heavy] for name, x in halos.items()})
    clusters = write_halo_table(galmap, "heavy.h5", {name: x[heavy] for name, x in halos.items()})
    actual = run_paint(galmap, clusters, run_train(galmap, light, test_fraction=0))
    assert (actual["flags"] & 2).all()
    error = np.log10(actual["stellar_mass_mean"] / halos["stellar_mass"][heavy])
    assert np.sqrt(np.mean(error**2)) < 0.16


def test_environment_of_the_group_sample_is_rejected_for_a_whole_box(galmap, data):
    params = load_example("groups")
    forest = run_train(galmap, params["train"]["halos"], trees=1, targets=["sfr"])
    message = galmap.get_error_message("paint", make_paint_params(params["paint"]["halos"], forest))
    assert "local_density" in message
    assert "smaller" in message
