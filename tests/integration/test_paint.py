"""The default method on synthetic halos, against the relations that generated them."""

import shutil

import h5py
import numpy as np
import pytest
from painting import (
    INPUTS,
    STELLAR_MASS_SCATTER,
    TARGETS,
    compute_expected_stellar_mass,
    decode_names,
    make_halos,
    make_paint_params,
    run_paint,
    run_train,
    scale_values,
    select_finite,
    write_halo_table,
)
from scipy.stats import ks_2samp, norm

ALL_ESTIMATES = ["draw", "mean", "quantiles"]
TRAINING_HALOS, TEST_HALOS = make_halos(12000, seed=1), make_halos(20000, seed=2)


@pytest.fixture(scope="module")
def forest(module_galmap):
    return run_train(
        module_galmap, write_halo_table(module_galmap, "hydro.h5", TRAINING_HALOS, redshift=0)
    )


@pytest.fixture(scope="module")
def painted(module_galmap, forest):
    return run_paint(
        module_galmap,
        write_halo_table(module_galmap, "test.h5", TEST_HALOS),
        forest,
        estimates=ALL_ESTIMATES,
    )


def test_mean_recovers_the_scaling_relation_and_ignores_zeros(painted):
    assert (painted["id"] == TEST_HALOS["id"]).all()
    error = np.log10(painted["stellar_mass_mean"]) - compute_expected_stellar_mass(TEST_HALOS)
    assert error.std() < 0.3 * STELLAR_MASS_SCATTER
    assert abs(error[TEST_HALOS["dm_mass"] < 1e11].mean()) < 0.01
    for target in TARGETS:
        mean = painted[f"{target}_mean"]
        assert np.isfinite(mean).all() and mean.all(), target


def test_draws_match_the_true_distribution(painted):
    for target in TARGETS:
        true, drawn = (
            scale_values(target, TEST_HALOS[target]),
            scale_values(target, painted[target]),
        )
        assert ks_2samp(select_finite(true), select_finite(drawn)).statistic < 0.03, target
        assert np.isnan(drawn).mean() == pytest.approx(np.isnan(true).mean(), abs=0.02), target
    scatter = np.nanstd(
        scale_values("", painted["stellar_mass"]) - compute_expected_stellar_mass(TEST_HALOS)
    )
    assert scatter == pytest.approx(STELLAR_MASS_SCATTER, rel=0.1)


def test_a_draw_preserves_correlations_between_targets(painted):
    starless = painted["stellar_mass"] == 0
    assert (np.isnan(painted["mag_r"]) == starless).all()
    assert not painted["sfr"][starless].any()
    colour = (painted["mag_g"] - painted["mag_r"])[~starless]
    assert ((colour < 0.575) == (painted["sfr"][~starless] > 0)).mean() > 0.999
    ssfr = scale_values("", painted["sfr"]) - scale_values("", painted["stellar_mass"])
    assert np.nanstd(ssfr) == pytest.approx(0.3, rel=0.1)


def test_draws_are_continuous(painted):
    for target in TARGETS:
        drawn = select_finite(scale_values(target, painted[target]))
        assert len(np.unique(drawn)) > 0.97 * len(drawn), target


def test_quantiles_are_calibrated_and_count_zeros(painted):
    heavy = TEST_HALOS["dm_mass"] > 2e11
    for target in TARGETS:
        low, middle, high = (painted[f"{target}_p{p}"] for p in (16, 50, 84))
        assert not ((low > middle) | (middle > high)).any(), target
        if target not in ("sfr", "bh_mass"):
            is_covered = (low <= TEST_HALOS[target]) & (TEST_HALOS[target] <= high)
            assert 0.63 < is_covered[heavy].mean() < 0.73, target
    assert np.median(painted["sfr_p16"][heavy]) == 0
    assert (painted["sfr_p84"][heavy] > 0).all()


def test_halos_above_the_mass_range_are_extrapolated(galmap, forest):
    heavy = make_halos(2000, seed=3, min_log_mass=13.01, max_log_mass=16)
    actual = run_paint(galmap, write_halo_table(galmap, "heavy.h5", heavy), forest)
    assert (actual["flags"] & 2).all()
    assert (
        np.std(np.log10(actual["stellar_mass_mean"]) - compute_expected_stellar_mass(heavy)) < 0.1
    )
    assert (
        abs(np.mean(np.log10(actual["stellar_mass_mean"]) - compute_expected_stellar_mass(heavy)))
        < 0.1
    )
    assert (actual["gas_mass_mean"] + actual["stellar_mass_mean"] < 0.187 * heavy["dm_mass"]).all()
    assert actual["metallicity"].max() <= TRAINING_HALOS["metallicity"].max() * 1.00001
    assert np.ptp(actual["mag_g"] - actual["mag_r"]) < 0.7


def test_halos_below_the_mass_range_are_flagged_and_empty(galmap, forest):
    light = make_halos(3000, seed=4, min_log_mass=7, max_log_mass=9.99)
    actual = run_paint(
        galmap, write_halo_table(galmap, "light.h5", light), forest, estimates=ALL_ESTIMATES
    )
    assert (actual["flags"] & 4).all()
    is_below_taper = light["dm_mass"] < 4e9
    for column in ["stellar_mass", "gas_mass", "sfr", "stellar_mass_p84"]:
        assert not actual[column][is_below_taper].any()
    assert np.isnan(actual["mag_r"][is_below_taper]).all()
    assert (
        (actual["stellar_mass_mean"] > 0) & (actual["stellar_mass_mean"] < light["dm_mass"])
    ).all()


def test_completeness_corrects_a_stellar_mass_cut(galmap):
    complete_sample, dark_halos = (make_halos(30000, seed, min_log_mass=11) for seed in (11, 12))
    cut_sample = {
        name: x[complete_sample["stellar_mass"] > 1e10] for name, x in complete_sample.items()
    }
    forest = run_train(
        galmap, write_halo_table(galmap, "cut.h5", cut_sample), targets=["stellar_mass"], trees=10
    )
    actual = run_paint(galmap, write_halo_table(galmap, "dark.h5", dark_halos), forest)
    light = dark_halos["dm_mass"] < 10**11.7
    log_excess = compute_expected_stellar_mass(dark_halos) - 10
    assert (actual["flags"][log_excess < -0.03] & 4).all()
    assert not (actual["flags"][log_excess > 0.03] & 4).any()
    drawn, true = actual["stellar_mass"] > 0, dark_halos["stellar_mass"] > 1e10
    assert drawn.sum() == pytest.approx(true.sum(), rel=0.02)
    assert drawn[light].sum() == pytest.approx(true[light].sum(), rel=0.25)
    expected_probability = norm.cdf(log_excess / STELLAR_MASS_SCATTER)
    for low in np.arange(0, 1, 0.2):
        is_in_bin = (expected_probability > low) & (expected_probability <= low + 0.2)
        assert drawn[is_in_bin].mean() == pytest.approx(
            expected_probability[is_in_bin].mean(), abs=0.05
        )
    assert ((actual["source_id"] == -1) == ~drawn).all()
    uncorrected = run_paint(
        galmap, write_halo_table(galmap, "dark.h5", dark_halos), forest, fade_incomplete=False
    )
    assert uncorrected["stellar_mass"][dark_halos["dm_mass"] >= cut_sample["dm_mass"].min()].all()
    cut_halos = {name: x[dark_halos["stellar_mass"] > 1e10] for name, x in dark_halos.items()}
    assert (
        run_paint(galmap, write_halo_table(galmap, "cut_halos.h5", cut_halos), forest)[
            "stellar_mass"
        ]
        > 0
    ).mean() > 0.999


def test_random_subsampling_is_not_treated_as_incompleteness(galmap):
    """Starless halos, with magnitudes stored as 0, show that the sample is unbiased."""
    is_selected = (TEST_HALOS["dm_mass"] > 1e12) | (np.arange(20000) % 10 == 0)
    subsample = {name: np.nan_to_num(x[is_selected]) for name, x in TEST_HALOS.items()}
    forest = run_train(galmap, write_halo_table(galmap, "subsample.h5", subsample), trees=10)
    actual = run_paint(galmap, write_halo_table(galmap, "dark.h5", TRAINING_HALOS), forest)
    starless = actual["stellar_mass"] == 0
    assert starless.mean() == pytest.approx((TRAINING_HALOS["stellar_mass"] == 0).mean(), abs=0.03)
    assert (np.isnan(actual["mag_r"]) == starless).all()


def test_only_halos_outside_the_training_range_are_flagged(painted, forest):
    with h5py.File(forest) as file:
        training_inputs = {name: file["Training"][name][:] for name in INPUTS}
    outside = [
        (TEST_HALOS[name] < x.min()) | (TEST_HALOS[name] > x.max())
        for name, x in training_inputs.items()
    ]
    assert ((painted["flags"] != 0) == np.any(outside, axis=0)).all()


def test_min_leaf_1_reproduces_the_training_galaxies(galmap):
    halos = make_halos(500, seed=5)
    halo_block = write_halo_table(galmap, "hydro.h5", halos)
    actual = run_paint(
        galmap, halo_block, run_train(galmap, halo_block, min_leaf=1, test_fraction=0, trees=5)
    )
    for target in TARGETS:
        np.testing.assert_allclose(actual[target], halos[target], rtol=3e-5, err_msg=target)


def test_forest_file_matches_its_documented_format(painted, forest):
    """Predicts one target's mean from the stored arrays alone."""
    rows = np.flatnonzero((painted["flags"] == 0) & (TEST_HALOS["dm_mass"] > 1e12))[:50]
    with h5py.File(forest) as file:
        trees = {key: item[()] for key, item in file["Forests/0"].items()}
        trend = file["Model/trend"][decode_names(file["Model/targets"]).index("gas_mass")]
        training_inputs = np.log10(
            [file["Training"][name][:] for name in decode_names(trees["inputs"])]
        ).T
        residuals = scale_values("", file["Training/gas_mass"][:]) - training_inputs @ trend
    first_leaf = np.cumsum(trees["leaf_counts"]) - trees["leaf_counts"]
    leaf_ends, members = np.cumsum(trees["leaf_sizes"]), trees["members"].ravel()
    for row in rows:
        x, means = np.log10([TEST_HALOS[name][row] for name in decode_names(trees["inputs"])]), []
        for tree, first in enumerate(first_leaf):
            node = 0
            while node >= 0:
                split_index = first - tree + node
                is_right_child = (
                    x[trees["split_inputs"][split_index]] > trees["split_thresholds"][split_index]
                )
                node = trees["split_children"][split_index, int(is_right_child)]
            leaf = first - 1 - node
            means.append(
                residuals[
                    members[leaf_ends[leaf] - trees["leaf_sizes"][leaf] : leaf_ends[leaf]]
                ].mean()
            )
        expected = np.mean(means) + x @ trend
        assert np.log10(painted["gas_mass_mean"][row]) == pytest.approx(expected, abs=2e-3)


def test_a_galaxy_depends_only_on_its_halo_and_the_seed(galmap, forest, painted):
    subset = write_halo_table(
        galmap, "subset.h5", {name: x[::-7] for name, x in TEST_HALOS.items()}
    )
    actual = run_paint(galmap, subset, forest, estimates=["draw"])
    assert set(actual) == {"id", "dm_mass", "flags", "source_id", *TARGETS}
    np.testing.assert_array_equal(actual["sfr"], painted["sfr"][::-7])
    reseeded = run_paint(galmap, subset, forest, "--set", "seed=99")
    assert (reseeded["gas_mass"] != actual["gas_mass"]).mean() > 0.7
    np.testing.assert_array_equal(reseeded["sfr_mean"], painted["sfr_mean"][::-7])


@pytest.mark.unsanitized
def test_output_is_identical_for_any_ranks_threads_and_instruction_set(galmap):
    random = np.random.default_rng(0)
    positions = {axis: random.uniform(0, 20, 3000) for axis in "xyz"}
    hydro = write_halo_table(
        galmap, "hydro.h5", make_halos(3000, seed=6) | positions, box_size=20, h=0.7
    )
    four_halos = write_halo_table(galmap, "four.h5", make_halos(4, seed=7))
    params = make_paint_params(hydro, "forest.h5", estimates=ALL_ESTIMATES, match_inputs=True)
    params["train"] = {"halos": hydro, "trees": 4, "output": "forest.h5"}
    results = []
    for ranks, threads, simd in [
        (1, 1, "baseline"),
        (1, 3, "auto"),
        (2, 2, "auto"),
        (5, 1, "auto"),
    ]:
        flags = ["--threads", threads]
        galmap("run", params, *flags, ranks=ranks)
        results.append(
            [galmap.read_all_datasets("forest.h5"), galmap.read_all_datasets("galaxies.h5")]
        )
        forest = run_train(galmap, hydro, *flags, "--set", f"simd={simd}", inputs=INPUTS, trees=4)
        run_paint(
            galmap,
            four_halos,
            forest,
            *flags,
            "--set",
            f"simd={simd}",
            ranks=ranks,
            estimates=ALL_ESTIMATES,
        )
        results[-1].append(galmap.read_all_datasets("galaxies.h5"))
    assert all(result == results[0] for result in results[1:])


def test_small_catalogue_is_identical_on_one_and_two_ranks(galmap, forest):
    """The catalogue has fewer halos than a tree has leaves, and is divided unevenly."""
    halo_count = -(-galmap.read(forest, "Forests/0")["leaf_counts"][0] // 4)
    halos = write_halo_table(galmap, "subset.h5", make_halos(2 * halo_count - 1, seed=8))
    serial, parallel = (run_paint(galmap, halos, forest, ranks=ranks) for ranks in (1, 2))
    np.testing.assert_equal(parallel, serial)


def test_histograms_and_slice_count_the_catalogue(galmap, forest):
    random = np.random.default_rng(1)
    phase_space = {key: random.uniform(0, 50, 20000) for key in ["x", "y", "z", "vx", "vy", "vz"]}
    halos = TEST_HALOS | phase_space | {"host": TEST_HALOS["id"] + 1}
    actual = run_paint(
        galmap,
        write_halo_table(galmap, "box.h5", halos, box_size=50),
        forest,
        carry=["host", "vmax"],
    )
    assert (actual["host"] == actual["id"] + 1).all()
    order, original = np.argsort(actual["id"]), np.argsort(halos["id"])
    for key in ["vmax", "vx", "z"]:
        np.testing.assert_allclose(actual[key][order], halos[key][original], rtol=1e-6)

    stellar_mass = scale_values("", actual["stellar_mass"])
    pairs = {
        "stellar_against_halo": (np.log10(actual["dm_mass"]), stellar_mass),
        "ssfr_against_stellar": (stellar_mass, scale_values("", actual["sfr"]) - stellar_mass),
    }
    for name, (x, y) in pairs.items():
        stored = galmap.read("galaxies.h5", f"Histograms/Painted/{name}")
        expected = np.histogram2d(x, y, [stored["edges"], stored["y_edges"]])[0]
        assert np.abs(stored["counts"] - expected).sum() <= 4, name
    stored = galmap.read("galaxies.h5", "Histograms/Painted/mag_g_mean")
    assert (
        np.abs(stored["counts"] - np.histogram(actual["mag_g_mean"], stored["edges"])[0]).sum() <= 2
    )
    training_count = galmap.read("galaxies.h5", "Histograms/Training/dm_mass")["counts"].sum()
    assert training_count == len(galmap.read(forest, "Training")["id"])

    is_in_slice = (actual["z"] < 20) & (actual["stellar_mass"] >= 1e8)
    slice_image = galmap.read("galaxies.h5", "Slice")
    assert slice_image["counts"][:256].sum() == (is_in_slice & (actual["x"] < 25)).sum()
    assert slice_image["slice_mass"].sum() == pytest.approx(
        actual["stellar_mass"][is_in_slice].sum(), 1e-3
    )


def reduce_velocities(halos, dex):
    """Mimics a dark-matter-only run: lowers the velocities by `dex` per 3 dex of mass."""
    factor = 10 ** (-dex * (np.log10(halos["dm_mass"]) - 9) / 3)
    return halos | {name: halos[name] * factor for name in ["vmax", "velocity_dispersion"]}


def test_matching_corrects_and_records_a_shift(galmap, forest, painted):
    dark_halos = reduce_velocities(TEST_HALOS, 0.1) | {"dm_mass": TEST_HALOS["dm_mass"] / 0.843}
    halo_block = write_halo_table(galmap, "dark.h5", dark_halos, dm_fraction=0.843)
    matched = run_paint(galmap, halo_block, forest)
    assert (
        np.median(np.abs(np.log10(matched["stellar_mass_mean"] / painted["stellar_mass_mean"])))
        < 0.02
    )
    shifts = galmap.read("galaxies.h5", "Matching")
    for mass in [10.5, 11.5, 12.5]:
        shift = np.interp(mass, np.log10(shifts["dm_mass"]), shifts["vmax"])
        assert shift == pytest.approx(0.1 * (mass - 9) / 3, abs=0.01)

    for halos, options in [
        (halo_block, {"match_inputs": False}),
        (halo_block | {"dm_fraction": 1}, {}),
    ]:
        unmatched = run_paint(galmap, halos, forest, **options)
        assert (
            np.median(np.log10(unmatched["stellar_mass_mean"] / painted["stellar_mass_mean"]))
            < -0.1
        )


@pytest.mark.parametrize(
    ("column_changes", "options", "fragments"),
    [
        ({"vmax": TEST_HALOS["vmax"] * 1000}, {}, ["vmax", "larger", "units"]),
        ({"spin": TEST_HALOS["spin"] / 20}, {"dm_fraction": 0.9}, ["spin", "smaller"]),
        ({"dm_mass": TEST_HALOS["dm_mass"] / 1e10}, {}, ["typical dm_mass", "units"]),
        ({"spin": None}, {}, ["cannot provide spin", "retrain"]),
        ({}, {"redshift": 0.5}, ["redshift 0.50", "allow_redshift_mismatch"]),
        (
            {"dm_mass": None, "m": TEST_HALOS["dm_mass"]},
            {"columns": {"dm_mass": "m"}},
            ["dm_fraction"],
        ),
    ],
)
def test_an_incompatible_catalogue_is_rejected(galmap, forest, column_changes, options, fragments):
    halos = {name: x for name, x in (TEST_HALOS | column_changes).items() if x is not None}
    message = galmap.get_error_message(
        "paint", make_paint_params(write_halo_table(galmap, "dark.h5", halos, **options), forest)
    )
    assert all(fragment in message for fragment in fragments), message
    assert not (galmap.directory / "galaxies.h5").exists()


def test_a_small_or_allowed_redshift_mismatch_is_accepted(galmap, forest):
    halos = make_halos(50, seed=8)
    near_redshift = run_paint(
        galmap, write_halo_table(galmap, "near.h5", halos, redshift=0.05), forest
    )
    high_redshift_block = write_halo_table(galmap, "far.h5", halos, redshift=2)
    assert (
        run_paint(galmap, high_redshift_block, forest, allow_redshift_mismatch=True)["sfr"]
        == near_redshift["sfr"]
    ).all()


def test_an_unstated_redshift_is_checked_against_the_data(galmap, forest):
    halos = make_halos(500, seed=8)
    dense = halos | {name: 1.3 * halos[name] for name in ("vmax", "velocity_dispersion")}
    params = make_paint_params(write_halo_table(galmap, "dense.h5", dense), forest)
    assert "specify paint.halos.redshift" in galmap.get_error_message("paint", params)
    params["paint"]["halos"]["redshift"] = 0
    galmap("paint", params)

    young = write_halo_table(galmap, "young.h5", halos | {"sfr": 10 * halos["sfr"]})
    params["paint"]["forest"] = run_train(galmap, young, trees=1, output="young_forest.h5")
    assert "specify train.halos.redshift" in galmap.get_error_message("paint", params)
    run_paint(galmap, young, params["paint"]["forest"])


def test_no_halos_give_an_empty_catalogue(galmap, forest):
    actual = run_paint(
        galmap,
        write_halo_table(galmap, "none.h5", make_halos(0, seed=1)),
        forest,
        estimates=ALL_ESTIMATES,
    )
    assert actual["sfr_p50"].shape == (0,)


def test_leaves_not_in_depth_first_order_are_rejected(galmap, forest):
    with h5py.File(shutil.copy(forest, galmap.directory / "corrupt.h5"), "r+") as file:
        leaves = file["Forests/0/leaf_counts"][0]
        children = file["Forests/0/split_children"][: leaves - 1]
        children[children < 0] = ~np.random.default_rng(1).permutation(leaves)
        file["Forests/0/split_children"][: leaves - 1] = children
        del file["Forests/0/split_children"].attrs["CRC32"]
    halos = write_halo_table(galmap, "dark.h5", make_halos(2, seed=1))
    assert "depth first" in galmap.get_error_message(
        "paint", make_paint_params(halos, "corrupt.h5")
    )


@pytest.mark.parametrize(
    ("dataset", "index", "value"),
    [
        ("Forests/0/split_children", (5, 0), 0),
        ("Forests/0/split_children", (5, 1), -(2**31)),
        ("Forests/0/split_inputs", 7, 4),
        ("Forests/0/leaf_sizes", 3, 10**9),
        ("Forests/0/leaf_counts", 0, 2**40),
        ("Forests/0/members", (99, 0), -1),
        ("Forests/0/targets", 0, b"sfr"),
        ("Model/trend", (0, 0), np.nan),
        ("Model/targets", 0, b"x"),
        ("Model/levels", (0, 0), -0.1),
        ("Model/levels", (0, 2), 1.5),
        ("Model/levels", (0, 1), 0.001),
    ],
)
def test_a_corrupt_forest_is_rejected(galmap, forest, dataset, index, value):
    with h5py.File(shutil.copy(forest, galmap.directory / "corrupt.h5"), "r+") as file:
        file[dataset][index] = value
        del file[dataset].attrs["CRC32"]
    halos = write_halo_table(galmap, "dark.h5", make_halos(10, seed=1))
    assert "corrupt.h5: the forest is corrupt" in galmap.get_error_message(
        "paint", make_paint_params(halos, "corrupt.h5")
    )
