"""Scores, the paper's methods and studies, and the choice of inputs, on synthetic halos."""

import h5py
import numpy as np
import pytest
from painting import (
    BANDS,
    INPUTS,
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
from scipy.stats import ks_2samp

HALOS = make_halos(3000, seed=1, min_log_mass=8.5)
STUDIES = ["ablation", "importances", "learning_curves", "bands", "inputs"]
PAPER = {"method": "paper", "trees": 16, "targets": ["stellar_mass", "sfr", "mag_g"]}


def test_scores_match_the_stored_test_rows(galmap):
    forest = run_train(galmap, write_halo_table(galmap, "hydro.h5", HALOS), trees=20)
    truth, predicted = galmap.read(forest, "Test/Truth"), galmap.read(forest, "Test/Predicted")
    training_set, scores = galmap.read(forest, "Training"), galmap.read(forest, "Scores")
    assert sorted([*training_set["id"], *truth["id"]]) == sorted(HALOS["id"])
    assert len(truth["id"]) == pytest.approx(600, abs=70)
    assert decode_names(scores["target"]) == TARGETS

    repainted = run_paint(galmap, write_halo_table(galmap, "test.h5", truth), forest)
    for t, target in enumerate(TARGETS):
        np.testing.assert_array_equal(repainted[f"{target}_mean"], predicted[f"{target}_mean"])
        true, drawn = scale_values(target, truth[target]), scale_values(target, predicted[target])
        mean, y = (
            scale_values(target, predicted[f"{target}_mean"])[np.isfinite(true)],
            select_finite(true),
        )
        bins = np.minimum((20 * (y - y.min()) / np.ptp(y)).astype(int), 19)
        errors = [np.abs((mean - y) / y)[bins == b] for b in np.unique(bins)]
        expected = {
            "rows": len(y),
            "mse": np.mean((mean - y) ** 2),
            "pearson": np.corrcoef(mean, y)[0, 1],
            "mbe": np.mean([error.mean() for error in errors]),
            "mbsd": np.mean([error.std() for error in errors]),
            "ks": ks_2samp(y, select_finite(drawn)).statistic,
            "zeros_drawn": np.isnan(drawn).mean(),
        }
        for score, value in expected.items():
            assert scores[score][t] == pytest.approx(value, rel=2e-3), (target, score)


@pytest.fixture(scope="module")
def paper_forest(module_galmap):
    earlier = make_halos(1000, seed=2)
    earlier["velocity_dispersion"] = np.random.default_rng(0).permutation(earlier["vmax"])
    earlier["stellar_mass"] = earlier["velocity_dispersion"] ** 4
    snapshot = write_halo_table(module_galmap, "earlier.h5", earlier, redshift=2)
    hydro = write_halo_table(module_galmap, "hydro.h5", HALOS, redshift=0)
    return run_train(module_galmap, hydro, **PAPER, studies=STUDIES, snapshots=[snapshot])


def test_paper_method_applies_its_cuts(galmap, paper_forest):
    selected_ids = [
        *galmap.read(paper_forest, "Training")["id"],
        *galmap.read(paper_forest, "Test/Truth")["id"],
    ]
    passes_cuts = (HALOS["dm_mass"] >= 1e9) & (HALOS["stellar_mass"] > 0) & (HALOS["gas_mass"] > 0)
    assert sorted(selected_ids) == sorted(HALOS["id"][passes_cuts])


def test_test_targets_do_not_leak_into_predictions(galmap, paper_forest):
    held_out = np.isin(HALOS["id"], galmap.read(paper_forest, "Test/Truth")["id"])
    scrambled = HALOS | {t: np.where(held_out, 3 * HALOS[t], HALOS[t]) for t in TARGETS}
    scrambled_forest = run_train(
        galmap, write_halo_table(galmap, "hydro.h5", scrambled, redshift=0), **PAPER, ranks=2
    )
    expected, actual = (
        galmap.read_all_datasets(paper_forest),
        galmap.read_all_datasets(scrambled_forest),
    )
    compared_keys = [
        key for key in actual if key.startswith(("Forests", "Model", "Test/Predicted"))
    ]
    assert len(compared_keys) > 30
    assert all(expected[key] == actual[key] for key in compared_keys)


def test_a_stored_second_stage_paints_without_magnitudes(galmap):
    """Linear forests cannot fit five decades, so stellar_mass must select the logarithm."""
    hydro = write_halo_table(galmap, "hydro.h5", HALOS)
    forest = run_train(galmap, hydro, **PAPER | {"targets": TARGETS}, bands=["mag_K", "mag_U"])
    with h5py.File(forest) as file:
        forests = [file[f"Forests/{f}"] for f in range(file["Model"].attrs["Forests"])]
        first_stage_targets = [
            decode_names(f["targets"]) for f in forests if f.attrs["Intermediate"]
        ]
        assert first_stage_targets and all(
            bands == ["mag_K", "mag_U"] for bands in first_stage_targets
        )
        assert any(decode_names(f["inputs"])[-2:] == ["mag_K", "mag_U"] for f in forests)
        assert not next(f for f in forests if decode_names(f["targets"]) == ["stellar_mass"]).attrs[
            "Linear"
        ]
    test_set = galmap.read(forest, "Test/Truth")
    dark_halos = write_halo_table(
        galmap, "dark.h5", {name: test_set[name] for name in ["id", *INPUTS]}
    )
    actual = run_paint(galmap, dark_halos, forest, estimates=["draw", "mean", "quantiles"])
    for name, expected in galmap.read(forest, "Test/Predicted").items():
        np.testing.assert_array_equal(actual[name], expected, err_msg=name)


def test_the_baseline_averages_three_inputs_linearly_and_does_not_match(galmap):
    halos = make_halos(400, seed=3, min_log_mass=11)
    hydro = write_halo_table(galmap, "hydro.h5", halos)
    forest = run_train(
        galmap, hydro, method="paper-baseline", min_leaf=200, trees=1, test_fraction=0
    )
    assert decode_names(galmap.read(forest, "Model")["inputs"]) == INPUTS[:3]
    actual = run_paint(galmap, hydro | {"dm_fraction": 0.999}, forest)
    assert actual["gas_mass_mean"].mean() == pytest.approx(halos["gas_mass"].mean(), rel=1e-3)
    with h5py.File(galmap.directory / "galaxies.h5") as file:
        assert file["Header"].attrs["InputsMatched"] == 0


def test_ablation_and_learning_curves(galmap, paper_forest):
    ablation = galmap.read(paper_forest, "Studies/Ablation")
    models = ["baseline", "logarithm", "further inputs", "two stages", "paper"]
    assert decode_names(ablation["model"]) == models
    assert ablation["rmse"][1, 0] < ablation["rmse"][0, 0]
    assert ablation["rmse"][3, 0] > 0.14  # true magnitudes would give the mass almost exactly
    np.testing.assert_array_equal(ablation["mbe"][4], galmap.read(paper_forest, "Scores")["mbe"])
    baseline = galmap.read(paper_forest, "Studies/Ablation/Baseline")["stellar_mass_mean"]
    error = np.log10(baseline / galmap.read(paper_forest, "Test/Truth")["stellar_mass"])
    assert np.mean(error**2) == pytest.approx(ablation["mse"][0, 0], rel=1e-3)

    curves = galmap.read(paper_forest, "Studies/LearningCurves")
    assert list(curves["training_rows"][:3]) == [10, 32, 100]
    assert curves["training_rows"][-1] == len(galmap.read(paper_forest, "Training")["id"])
    assert (np.diff(curves["rmse"][:4, 0]) < 0).all()


def test_importances_bands_and_inputs(galmap, paper_forest):
    overall = galmap.read(paper_forest, "Studies/Importances")
    np.testing.assert_allclose(overall["importances"].sum(axis=1), 1)
    assert decode_names(overall["input"])[overall["importances"][0].argmin()] == "spin"
    by_snapshot = galmap.read(paper_forest, "Studies/Importances/Baseline")
    assert list(by_snapshot["redshift"]) == [0, 2]
    assert by_snapshot["importances"][0, 0, 1] < 0.5 < 0.95 < by_snapshot["importances"][1, 0, 1]

    best, worst = (
        galmap.read(paper_forest, f"Studies/Bands/{end}First") for end in ("Best", "Worst")
    )
    assert [len(name) for name in best["model"]] == list(range(1, 9))
    assert best["model"][-1] == worst["model"][-1][::-1]
    assert sorted(decode_names(best["model"])[-1]) == sorted(band[-1] for band in BANDS)
    assert decode_names(galmap.read(paper_forest, "Studies/Inputs")["model"]) == [
        "baseline inputs",
        "spin",
        "all inputs",
    ]


def test_any_column_can_be_an_input(galmap):
    """More inputs than vector lanes; the informative one is signed and has NaN values."""
    random = np.random.default_rng(0)
    extra = {f"noise_{i}": random.random(3000) for i in range(15)} | {
        "tide": random.normal(size=3000)
    }
    halos = HALOS | extra | {"sfr": 10 ** extra["tide"]}
    halos["tide"] = np.where(np.arange(3000) < 5, np.nan, halos["tide"])
    block = write_halo_table(galmap, "hydro.h5", halos)
    forest = run_train(galmap, block, further_inputs=list(extra), targets=["sfr"], trees=20)
    actual = run_paint(galmap, block, forest)
    assert np.std(np.log10(actual["sfr_mean"] / halos["sfr"])[5:]) < 0.05
    assert list(np.flatnonzero(actual["flags"] & 16)) == list(range(5))
    assert np.isfinite(actual["sfr_mean"]).all()


def test_run_selects_informative_inputs_that_both_catalogues_provide(galmap):
    random = np.random.default_rng(0)
    satellite = random.random(3000) < 0.4
    halos = make_halos(3000, seed=4, min_log_mass=11)
    halos |= {"is_satellite": 1.0 * satellite, "gas_mass": halos["gas_mass"] / (1 + 9 * satellite)}
    halos |= {"formation_scale": random.random(3000), "peak_mass": halos["stellar_mass"] * 100}
    dark_halos = {name: x for name, x in halos.items() if name not in ("spin", "peak_mass")}
    params = make_paint_params(write_halo_table(galmap, "dark.h5", dark_halos), "forest.h5")
    params["train"] = {"halos": write_halo_table(galmap, "hydro.h5", halos), "output": "forest.h5"}
    galmap("run", params)
    assert decode_names(galmap.read("forest.h5", "Model")["inputs"]) == [
        *INPUTS[:3],
        "is_satellite",
    ]


def test_a_match_table_takes_inputs_from_the_dark_matter_run(galmap):
    hydro = make_halos(2000, seed=5, min_log_mass=11)
    dark_run = {name: hydro[name][::-1] for name in INPUTS} | {"id": np.arange(2000)}
    dark_run["vmax"] = dark_run["vmax"] * 0.7
    pairs = {
        "hydro": hydro["id"],
        "dark": np.where(np.arange(2000) < 100, -1, dark_run["id"][::-1]),
    }
    dark_block = write_halo_table(galmap, "dark.h5", dark_run)
    match = {"halos": dark_block, "path": write_halo_table(galmap, "pairs.h5", pairs)["path"]}
    match |= {"hydro_id": "hydro", "dark_id": "dark"}
    forest = run_train(
        galmap, write_halo_table(galmap, "hydro.h5", hydro), match=match, test_fraction=0
    )
    assert len(galmap.read(forest, "Training")["id"]) == 1900
    error = np.log10(
        run_paint(galmap, dark_block, forest)["stellar_mass_mean"][::-1]
    ) - compute_expected_stellar_mass(hydro)
    assert abs(error.mean()) < 0.02 and error.std() < 0.07


@pytest.fixture(scope="module")
def mock_halos(module_galmap):
    hydro = {"count": 6000, "output": "box.h5", "trees": "box.dat", "snapshots": 4}
    module_galmap("mock", {"mock": {"halos": {"hydro": hydro}}})
    directory = module_galmap.directory
    return {"path": directory / "box.h5", "format": "galmap", "merger_trees": directory / "box.dat"}


def test_paint_uses_the_forests_definitions(galmap, mock_halos):
    definitions = {
        "environment": {"side": 3.5, "min_mass": 2e10},
        "history": {"major_ratio": 0.2, "min_mass": 2e10},
    }
    forest = run_train(galmap, mock_halos, **definitions, trees=10, test_fraction=0)
    inputs = decode_names(galmap.read(forest, "Model")["inputs"])
    assert len(inputs) == 16
    actual = run_paint(galmap, mock_halos, forest, carry=inputs)
    galmap("features", {"features": {"halos": mock_halos, "output": "features.h5", **definitions}})
    expected = galmap.read("features.h5", "Halos")
    for name in inputs:
        np.testing.assert_array_equal(actual[name], expected[name], err_msg=name)


@pytest.mark.parametrize(
    ("block", "input_name"), [("environment", "local_count"), ("history", "mergers")]
)
def test_an_unresolved_min_mass_is_rejected(galmap, mock_halos, block, input_name):
    forest = run_train(galmap, mock_halos, inputs=["dm_mass", input_name], trees=2)
    halos = galmap.read(mock_halos["path"], "Halos")
    coarse = write_halo_table(galmap, "coarse.h5", halos, box_size=24, h=0.6777, particle_mass=1e10)
    message = galmap.get_error_message(
        "paint", make_paint_params(coarse | {"merger_trees": mock_halos["merger_trees"]}, forest)
    )
    assert f"retrain with train.{block}.min_mass: 3.1e+11" in message


@pytest.mark.parametrize(
    ("column_changes", "options", "fragment"),
    [
        ({}, {"inputs": ["vmx"]}, "cannot provide vmx"),
        ({}, {"inputs": ["sfr"], "targets": ["sfr"]}, "sfr is also in targets"),
        ({}, {"min_leaf": 5000}, "too few"),
        ({}, {"studies": ["bands"], "test_fraction": 0}, "need test rows"),
        (
            {"sfr": 0 * HALOS["sfr"]},
            {"targets": ["sfr"]},
            "sfr is zero or missing for all training halos",
        ),
        ({"gas_mass": 0 * HALOS["sfr"]}, {"method": "paper"}, "the paper's cuts"),
        (dict.fromkeys(TARGETS), {}, "none of the targets"),
    ],
)
def test_invalid_training_input_is_rejected(galmap, column_changes, options, fragment):
    halos = write_halo_table(
        galmap, "hydro.h5", {k: x for k, x in (HALOS | column_changes).items() if x is not None}
    )
    assert fragment in galmap.get_error_message(
        "train", {"train": {"halos": halos, "output": "f.h5", **options}}
    )


@pytest.mark.parametrize("method", ["default", "paper"])
@pytest.mark.parametrize("count", [2, 9])
def test_training_on_a_few_identical_halos(galmap, method, count):
    halos = {
        name: np.repeat(x, count) for name, x in make_halos(1, seed=1, min_log_mass=12).items()
    }
    block = write_halo_table(galmap, "hydro.h5", halos | {"id": np.arange(count)})
    studies = STUDIES if count > 2 else []
    forest = run_train(
        galmap,
        block,
        method=method,
        min_leaf=1,
        trees=3,
        studies=studies,
        test_fraction=count // 3 / 10,
    )
    actual = run_paint(galmap, block, forest, estimates=["mean", "quantiles"])
    np.testing.assert_allclose(actual["stellar_mass_mean"], halos["stellar_mass"], rtol=1e-5)
    np.testing.assert_allclose(actual["mag_r_p16"], halos["mag_r"], rtol=1e-5)
