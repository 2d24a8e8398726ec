"""Training on several snapshots, and painting a series."""

import h5py
import numpy as np
import pytest
import yaml
from conftest import ROOT
from painting import (
    BANDS,
    compute_expected_stellar_mass,
    decode_names,
    make_halos,
    make_paint_params,
    run_paint,
    run_train,
    write_halo_table,
)

INPUTS = ["dm_mass", "vmax"]
TARGETS = ["stellar_mass", "sfr", "mag_g", "mag_r"]
TRAINING_REDSHIFTS = [2, 0, 3]


def compute_stellar_evolution(halos, redshift):
    """In dex. Its sign changes with mass, so that no single slope describes it."""
    return 0.6 * np.log10(halos["dm_mass"] / 10**11.5) * np.log10(1 + redshift)


def make_snapshot(count, seed, redshift):
    halos = make_halos(count, seed)
    halos["id"] = np.arange(count)
    growth = 10 ** compute_stellar_evolution(halos, redshift)
    halos["stellar_mass"] *= growth
    halos["sfr"] *= growth * (1 + redshift) ** 3
    halos["mag_g"] -= 0.5 * np.log10(1 + redshift)
    return {name: x for name, x in halos.items() if name not in BANDS or name in TARGETS}


def write_snapshots(galmap, redshifts, count=3000, seed=1, **options):
    return [
        write_halo_table(
            galmap, f"z{z}_{seed}.h5", make_snapshot(count, seed + i, z), redshift=z, **options
        )
        for i, z in enumerate(redshifts)
    ]


@pytest.fixture(scope="module")
def forest(module_galmap):
    halos = write_snapshots(module_galmap, TRAINING_REDSHIFTS)
    options = {"inputs": INPUTS, "targets": TARGETS, "trees": 8, "studies": ["importances"]}
    return run_train(module_galmap, halos, **options)


@pytest.mark.parametrize("redshift", [0, 0.7, 2.5])
def test_galaxies_follow_the_evolution(galmap, forest, redshift):
    halos = make_snapshot(6000, 9, redshift)
    galaxies = run_paint(galmap, write_halo_table(galmap, "h.h5", halos, redshift=redshift), forest)
    expected = compute_expected_stellar_mass(halos) + compute_stellar_evolution(halos, redshift)
    has_stars = galaxies["stellar_mass"] > 0
    for min_log_mass in (10, 11, 12):
        rows = has_stars & (np.floor(np.log10(halos["dm_mass"])) == min_log_mass)
        for name, scatter in ("stellar_mass", 0.18), ("stellar_mass_mean", 0.08):
            residuals = np.log10(galaxies[name][rows]) - expected[rows]
            assert abs(residuals.mean()) < 0.04
            assert residuals.std() < scatter

    # A mixture of the snapshots would have two main sequences, 1.4 dex apart.
    rows = galaxies["sfr"] > 0
    log_ssfr = np.log10(galaxies["sfr"][rows] / galaxies["stellar_mass"][rows])
    assert log_ssfr.mean() == pytest.approx(-10 + 3 * np.log10(1 + redshift), abs=0.05)
    assert log_ssfr.std() == pytest.approx(0.3, abs=0.04)
    colours = (galaxies["mag_g"] - galaxies["mag_r"])[rows]
    assert colours.mean() == pytest.approx(0.4 - 0.5 * np.log10(1 + redshift), abs=0.03)
    assert colours.std() < 0.06


def test_inputs_are_matched_to_the_interpolated_medians(galmap):
    def write_snapshot(seed, redshift, **options):
        halos = make_halos(4000, seed)
        halos["vmax"] *= (1 + redshift) ** 0.3
        return write_halo_table(galmap, f"{seed}.h5", halos, redshift=redshift, **options)

    snapshots = [write_snapshot(1, 0), write_snapshot(2, 3)]
    forest = run_train(galmap, snapshots, inputs=INPUTS, targets=["stellar_mass"], trees=2)
    run_paint(galmap, write_snapshot(3, 1), forest, match_inputs=True)
    assert np.abs(galmap.read("galaxies.h5", "Matching")["vmax"]).max() < 0.025
    with h5py.File(galmap.directory / "galaxies.h5") as file:  # these ids do not repeat
        assert "SourceIdStride" not in file["Header"].attrs
        assert set(file["Galaxies/source_id"][()] >> 54) - {-1} == {1, 2}


def test_source_id_names_the_snapshot(galmap, forest):
    galaxies = run_paint(galmap, write_snapshots(galmap, [1], seed=9)[0], forest)
    with h5py.File(galmap.directory / "galaxies.h5") as file:
        stride = file["Header"].attrs["SourceIdStride"]
        assert file["Histograms/Training"].attrs["Redshift"] == 1
    rows = galaxies["source_id"] >= 0
    indices, ids = np.divmod(galaxies["source_id"][rows], stride)
    sfr = np.array([make_snapshot(3000, 1 + i, z)["sfr"] for i, z in enumerate(TRAINING_REDSHIFTS)])
    np.testing.assert_array_equal(sfr[indices, ids] > 0, galaxies["sfr"][rows] > 0)
    assert np.mean(indices == 1) == pytest.approx(1 - np.log(2) / np.log(3), abs=0.15)


def test_importances_are_stored_for_each_snapshot(module_galmap, forest):
    assert decode_names(module_galmap.read(forest, "Model")["inputs"]) == [*INPUTS, "scale_factor"]
    study = module_galmap.read(forest, "Studies/Importances/Baseline")
    assert decode_names(study["input"]) == INPUTS
    assert study["redshift"].tolist() == TRAINING_REDSHIFTS
    np.testing.assert_allclose(study["importances"].sum(axis=2), 1)
    assert (module_galmap.read(forest, "Scores")["rmse"][0]) < 0.18


def test_series_equals_separate_runs_and_resumes(galmap, forest):
    series = write_snapshots(galmap, [0.5, 3], count=500, seed=9)
    params = make_paint_params(series, forest, output=["a.h5", "b.h5"])
    assert "all checks passed" in galmap("paint", params, "--dry-run")
    assert not (galmap.directory / "a.h5").exists()
    galmap("paint", params, "--threads", 2, ranks=2)
    for halos, name in zip(series, ["a.h5", "b.h5"], strict=True):
        run_paint(galmap, halos, forest)
        assert galmap.read_all_datasets(name) == galmap.read_all_datasets("galaxies.h5")

    modified = (galmap.directory / "a.h5").stat().st_mtime_ns
    (galmap.directory / "b.h5").unlink()
    assert "a.h5: finished already" in galmap("paint", params, "--resume")
    assert (galmap.directory / "a.h5").stat().st_mtime_ns == modified
    assert galmap.read_all_datasets("b.h5") == galmap.read_all_datasets("galaxies.h5")


@pytest.mark.parametrize(
    ("last_block", "outputs", "expected"),
    [
        ({}, ["a.h5"], "lists 1 files, but paint.halos has 2"),
        ({}, ["a.h5", "./a.h5"], "is also paint.output"),
        ({}, ["a.h5", "z1_9.h5"], "is also an input"),
        ({"redshift": 4}, ["a.h5", "b.h5"], "was trained at redshift 0.00 to 3.00"),
    ],
)
def test_bad_series_is_rejected_before_painting(galmap, forest, last_block, outputs, expected):
    series = write_snapshots(galmap, [1, 2], count=100, seed=9)
    series[-1] |= last_block
    params = make_paint_params(series, forest, output=outputs)
    assert expected in galmap.get_error_message("paint", params)
    assert not (galmap.directory / "a.h5").exists()


def test_unknown_redshift_is_rejected(galmap, forest):
    halos = write_halo_table(galmap, "h.h5", make_snapshot(100, 9, 0))
    assert "states no redshift" in galmap.get_error_message(
        "paint", make_paint_params(halos, forest)
    )


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("box_size", 100, "has box_size 100, but"),
        ("particle_mass", 2e7, "list only snapshots of one run"),
        ("redshift", 0, "are both at redshift 0"),
        ("redshift", None, "states no redshift"),
    ],
)
def test_bad_training_snapshots_are_rejected(galmap, key, value, expected):
    snapshots = write_snapshots(galmap, [0, 1], count=100, box_size=75, particle_mass=1e7)
    snapshots[1] = {k: v for k, v in (snapshots[1] | {key: value}).items() if v is not None}
    params = {"train": {"halos": snapshots, "output": "forest.h5"}}
    assert expected in galmap.get_error_message("train", params)


@pytest.mark.unsanitized
def test_synthetic_snapshots_give_the_same_bits_on_any_ranks(galmap):
    def make_blocks(name, redshifts):
        boxes = [{"count": 2000, "redshift": z, "output": f"{name}{z}.h5"} for z in redshifts]
        return boxes, [{"path": box["output"], "format": "galmap"} for box in boxes]

    (hydro, training), (dark, painted) = make_blocks("hydro", [0, 2]), make_blocks("dark", [0, 1])
    outputs = ["g0.h5", "g1.h5"]
    params = {
        "mock": {"halos": {"hydro": hydro, "dark": dark}},
        "train": {"halos": training, "trees": 3, "targets": TARGETS, "output": "forest.h5"},
        **make_paint_params(painted, "forest.h5", output=outputs, unresolved_satellites=True),
    }
    results = []
    for ranks in 1, 2:
        galmap("run", params, "--threads", ranks, ranks=ranks)
        results.append([galmap.read_all_datasets(name) for name in ["forest.h5", *outputs]])
    assert results[0] == results[1]
    log_ssfr = []
    for name in outputs:
        galaxies = galmap.read(name, "Galaxies")
        rows = galaxies["sfr"] > 0
        log_ssfr.append(np.median(np.log10(galaxies["sfr"][rows] / galaxies["stellar_mass"][rows])))
    assert log_ssfr[1] - log_ssfr[0] == pytest.approx(2.4 * np.log10(2), abs=0.15)


@pytest.mark.unsanitized
def test_tng_centrals_are_interpolated_to_redshift_1(galmap, data):
    text = (ROOT / "run/tng-snapshots.yml").read_text().replace("../shared/data", str(data))
    params = yaml.safe_load(text)
    params["train"] |= {"trees": 8, "studies": [], "inputs": ["dm_mass", "local_density_6"]}
    galmap("run", params)
    painted = galmap.read(params["paint"]["output"][1], "Galaxies")
    truth = galmap.read(data / "halos/hydro/tng100-1_centrals_z1.hdf5", "/")
    for min_log_mass in np.arange(10.5, 13.5, 0.5):
        medians = [
            np.median(stellar_mass[np.abs(np.log10(mass) - min_log_mass - 0.25) < 0.25])
            for mass, stellar_mass in [
                (painted["dm_mass"], painted["stellar_mass"]),
                (truth["mh"], truth["ms"]),
            ]
        ]
        assert abs(np.log10(medians[0] / medians[1])) < 0.1


@pytest.mark.parametrize("method", ["paper", "paper-baseline"])
def test_the_papers_methods_take_the_scale_factor(galmap, method):
    snapshots = write_snapshots(galmap, [0, 3], count=1000)
    forest = run_train(galmap, snapshots, method=method, targets=["sfr"], bands=[], trees=4)
    medians = [
        np.median(
            run_paint(galmap, halos, forest)["sfr"] / make_snapshot(1000, 1 + i, 0)["dm_mass"]
        )
        for i, halos in enumerate(snapshots)
    ]
    assert medians[1] > 10 * medians[0]
