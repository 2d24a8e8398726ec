"""User-defined targets, source_id, and limits that hold under the default settings."""

import h5py
import numpy as np
import pytest
from painting import (
    TARGETS,
    make_halos,
    make_paint_params,
    run_paint,
    run_train,
    write_halo_table,
)


def add_user_columns(halos, seed):
    """A size that is 0 without stars, a signed column, and a column with missing values."""
    random = np.random.default_rng(seed)
    count, log_mass = len(halos["id"]), np.log10(halos["dm_mass"] / 1e12)
    has_stars = halos["stellar_mass"] > 0
    return halos | {
        "size": has_stars * 10 ** (0.5 + log_mass / 3 + random.normal(0, 0.1, count)),
        "alpha": 0.2 * log_mass + random.normal(0, 0.05, count),
        "age": np.where(has_stars, random.uniform(2, 12, count), np.nan),
        "mag_W1": np.where(has_stars, halos["mag_K"] + 1, 1e37),
    }


USER_TARGETS = ["size", "alpha", "age", "mag_W1"]
HYDRO, DARK = (add_user_columns(make_halos(3000, seed), seed) for seed in (1, 2))


@pytest.fixture(scope="module")
def forest(module_galmap):
    halos = write_halo_table(module_galmap, "hydro.h5", HYDRO)
    targets = ["stellar_mass", "gas_mass", "mag_K", *USER_TARGETS]
    return run_train(module_galmap, halos, targets=targets, trees=10)


def test_any_column_can_be_a_target(galmap, forest):
    halos = write_halo_table(galmap, "dark.h5", DARK)
    actual = run_paint(galmap, halos, forest, estimates=["draw", "mean", "quantiles"])
    has_stars, log_mass = actual["stellar_mass"] > 0, np.log10(DARK["dm_mass"] / 1e12)
    assert ((actual["size"] > 0) == has_stars).all()
    assert (np.isfinite(actual["age"]) == has_stars).all()
    assert (np.isfinite(actual["mag_W1"]) == has_stars).all()
    np.testing.assert_allclose(actual["mag_W1"], actual["mag_K"] + 1, atol=1e-3)
    assert np.nanmin(actual["age"]) >= 2 and np.nanmax(actual["age"]) <= 12
    assert np.std(np.log10(actual["size_mean"]) - 0.5 - log_mass / 3) < 0.04
    assert np.abs(actual["alpha_mean"] - 0.2 * log_mass).mean() < 0.015
    assert np.std(actual["alpha"] - 0.2 * log_mass) == pytest.approx(0.05, rel=0.1)
    is_covered = (actual["alpha_p16"] < DARK["alpha"]) & (DARK["alpha"] < actual["alpha_p84"])
    assert is_covered.mean() == pytest.approx(0.68, abs=0.06)


@pytest.mark.parametrize(
    ("targets", "fragment"),
    [
        (["siez"], "the nearest name is 'size'"),
        (["dm_mass"], "another column of a painted catalogue"),
        (["size", "size_mean"], "size_mean is the name of another column"),
        ([*TARGETS, *USER_TARGETS], "17 targets and bands exceed the limit of 16"),
    ],
)
def test_invalid_targets_are_rejected(galmap, targets, fragment):
    train = {"halos": write_halo_table(galmap, "hydro.h5", HYDRO), "targets": targets}
    assert fragment in galmap.get_error_message("train", {"train": train | {"output": "f.h5"}})


def test_a_carried_column_cannot_replace_a_target(galmap, forest):
    params = make_paint_params(write_halo_table(galmap, "dark.h5", DARK), forest, carry=["size"])
    assert "size is the name of a painted column" in galmap.get_error_message("paint", params)


@pytest.mark.parametrize("estimates", [["draw"], ["draw", "mean"]])
def test_source_id_identifies_the_drawn_galaxy(galmap, forest, estimates):
    """Without its correction for the halo's inputs, a draw is the training galaxy's value."""
    actual = run_paint(
        galmap, write_halo_table(galmap, "dark.h5", DARK), forest, estimates=estimates
    )
    order = np.argsort(HYDRO["id"])
    is_in_range = actual["flags"] == 0
    rows = order[np.searchsorted(HYDRO["id"][order], actual["source_id"][is_in_range])]
    np.testing.assert_array_equal(HYDRO["id"][rows], actual["source_id"][is_in_range])
    model = galmap.read(forest, "Model")
    target_index = list(model["targets"]).index(b"mag_K")
    offsets = [
        np.log10(DARK[name.decode()][is_in_range] / HYDRO[name.decode()][rows])
        for name in model["inputs"]
    ]
    painted, drawn = np.log10(DARK["dm_mass"][is_in_range]), np.log10(HYDRO["dm_mass"][rows])
    weights = np.interp((painted + drawn) / 2, [11.5, 13], [0, 1]) * (painted > 11)
    assert (weights == 0).any() and (weights > 0.5).any()
    corrections = (1 - weights) * (model["trend"][target_index] @ offsets)
    corrections += weights * model["outer_slopes"][target_index, 1] * (painted - drawn)
    np.testing.assert_allclose(
        actual["mag_K"][is_in_range], HYDRO["mag_K"][rows] + corrections, atol=1e-3
    )


def test_subhalo_flag_0_is_not_trained_on(galmap):
    is_galaxy = np.arange(3000) % 7 > 0
    halos = write_halo_table(galmap, "hydro.h5", HYDRO | {"subhalo_flag": 1.0 * is_galaxy})
    forest = run_train(galmap, halos, targets=["sfr"], trees=1)
    ids = [*galmap.read(forest, "Training")["id"], *galmap.read(forest, "Test/Truth")["id"]]
    assert sorted(ids) == sorted(HYDRO["id"][is_galaxy])


def test_masses_are_limited_by_the_halo(galmap):
    """The heaviest training halos are rich in gas, and the lightest exceed dm_mass in stars."""
    hydro = HYDRO | {"gas_mass": 3 * HYDRO["gas_mass"], "stellar_mass": 100 * HYDRO["stellar_mass"]}
    forest = run_train(
        galmap, write_halo_table(galmap, "hydro.h5", hydro), targets=TARGETS[:2], trees=3
    )
    dark = make_halos(3000, seed=3, min_log_mass=8, max_log_mass=15)
    actual = run_paint(galmap, write_halo_table(galmap, "dark.h5", dark), forest)
    assert np.max(actual["stellar_mass_mean"] / dark["dm_mass"]) == 1
    for column in ["gas_mass", "gas_mass_mean"]:
        gas_ratio = (actual[column] / dark["dm_mass"])[actual["flags"] & 2 > 0]
        assert gas_ratio.max() == pytest.approx(0.16)


def test_matching_is_unbiased_by_a_cut_on_vmax(galmap, forest):
    dark = make_halos(20000, seed=4)
    dark["vmax"] *= 0.85
    is_kept = dark["vmax"] > 110
    means = []
    for rows in (slice(None), is_kept):
        halos = write_halo_table(galmap, "dark.h5", {name: x[rows] for name, x in dark.items()})
        means.append(run_paint(galmap, halos, forest, match_inputs=True)["stellar_mass_mean"])
    assert np.abs(np.log10(means[1] / means[0][is_kept])).max() < 0.1


def test_attributes_state_the_magnitude_system_and_aperture(galmap):
    halos = write_halo_table(galmap, "hydro.h5", HYDRO)
    run_paint(galmap, halos, run_train(galmap, halos, trees=1, test_fraction=0))
    with h5py.File(galmap.directory / "galaxies.h5") as file:
        descriptions = {name: str(dict(x.attrs)) for name, x in file["Galaxies"].items()}
    for band in "UBVKgriz":
        description = descriptions[f"mag_{band}_mean"]
        assert ("Vega" if band in "UBVK" else "AB,") in description and "dust" in description
    assert all("aperture" in descriptions[name] for name in TARGETS)
