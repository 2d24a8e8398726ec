"""The halo stages on the CUDA emulator, whose outputs must have the CPU's bits. Inputs are
synthetic."""

import re

import clustering_reference
import conftest
import numpy as np
import pytest
from halo_reference import ENVIRONMENT_COLUMNS
from painting import INPUTS, make_halos, make_paint_params, run_train, write_halo_table
from test_clustering import draw_sky_points, write_sky
from test_halo_environment import BOX, generate_edge_case_halos

EMULATED_PROGRAM = conftest.PROGRAM.parent / "cuda-emulator" / "galmap"
BOX_SIZE = 30
ALL_ESTIMATES = ["draw", "mean", "quantiles"]


@pytest.fixture(autouse=True)
def use_emulator(monkeypatch):
    monkeypatch.setattr(conftest, "PROGRAM", EMULATED_PROGRAM)


def assert_devices_agree(galmap, params, *gpu_flags, ranks=1):
    """Compares every dataset that the first section of `params` writes."""
    stage, section = next(iter(params.items()))
    galmap(stage, params | {"device": "cpu"})
    expected = galmap.read_all_datasets(section["output"])
    log = galmap(stage, params | {"device": "gpu"}, *gpu_flags, ranks=ranks)
    assert "agreed with the CPU" in log
    actual = galmap.read_all_datasets(section["output"])
    assert actual.keys() == expected.keys()
    assert [name for name in expected if actual[name] != expected[name]] == []


def write_box(galmap, name, columns, seed, box_size=BOX_SIZE, **options):
    count = len(next(iter(columns.values())))
    positions = clustering_reference.make_clustered_positions(count, box_size, seed=seed)
    columns = columns | dict(zip("xyz", positions.T, strict=True))
    return write_halo_table(galmap, name, columns, box_size=box_size, redshift=0, h=0.7, **options)


def make_halos_with_user_columns(count, seed, **mass_range):
    """Adds an input that has zeros, an input and a target of either sign, and a missing target."""
    halos, random = make_halos(count, seed, **mass_range), np.random.default_rng(seed)
    halos["richness"] = random.poisson(2, count).astype(np.float32)
    halos["tilt"] = random.normal(size=count).astype(np.float32)
    halos["offset"] = halos["tilt"] + random.normal(size=count).astype(np.float32)
    halos["radius"] = np.where(halos["stellar_mass"] > 0, halos["vmax"], np.nan)
    return halos


@pytest.mark.parametrize(
    ("method", "estimates", "ranks"),
    [
        ("default", ALL_ESTIMATES, 1),
        pytest.param("default", ["mean"], 2, marks=pytest.mark.unsanitized),
        pytest.param("paper", ["draw", "mean"], 1, marks=pytest.mark.unsanitized),
        pytest.param("paper-baseline", ALL_ESTIMATES, 1, marks=pytest.mark.unsanitized),
    ],
)
def test_painting_of_extreme_halos(galmap, method, estimates, ranks):
    inputs = [*INPUTS, "richness", "tilt"]
    targets = ["gas_mass", "stellar_mass", "sfr", "metallicity", "mag_g", "offset", "radius"]
    training = write_box(galmap, "hydro.h5", make_halos_with_user_columns(1500, 1), seed=1)
    forest = run_train(galmap, training, trees=3, inputs=inputs, targets=targets, method=method)
    count = 300 if "quantiles" in estimates else 5000
    halos = make_halos_with_user_columns(count, 2, min_log_mass=9.5, max_log_mass=15)
    halos["vmax"] *= 1.1
    halos["tilt"][::17], halos["spin"][1::19] = np.nan, 0
    halos["richness"][2::23], halos["tilt"][3::29] = -1, 1e6
    block = write_box(galmap, "dark.h5", halos, seed=2)
    params = make_paint_params(
        block, forest, estimates=estimates, match_inputs=True, carry=["tilt"]
    )
    assert_devices_agree(galmap, params, "--threads", 3, ranks=ranks)
    assert np.bitwise_or.reduce(galmap.read("galaxies.h5", "Galaxies")["flags"]) & 30 == 30
    assert galmap.read("galaxies.h5", "Slice")["counts"].sum() > count / 5


@pytest.mark.unsanitized
@pytest.mark.parametrize("method", ["default", "paper"])
def test_painting_with_an_incomplete_training_set(galmap, method):
    """The default method fits a selection function; the paper's has a completeness table."""
    training = make_halos(4000, seed=3, max_log_mass=12)
    is_kept = training["stellar_mass"] > 2e9
    training = {name: values[is_kept] for name, values in training.items()}
    block = write_halo_table(galmap, "hydro.h5", training, redshift=0)
    forest = run_train(galmap, block, trees=1, targets=["stellar_mass"], method=method)
    halos = make_halos(2000, seed=4, max_log_mass=12)
    block = write_halo_table(galmap, "dark.h5", halos, redshift=0)
    assert_devices_agree(galmap, make_paint_params(block, forest))
    assert galmap.read("galaxies.h5", "Matching")["completeness"].min() < 0.5


def test_painting_of_unresolved_satellites(galmap):
    block = write_box(galmap, "hydro.h5", make_halos(2000, seed=6), seed=6, box_size=10)
    forest = run_train(galmap, block, trees=2, targets=["stellar_mass", "sfr"])
    resolved = block | {"select": {"dm_mass": {"min": 3e11}}}
    assert_devices_agree(galmap, make_paint_params(resolved, forest, unresolved_satellites=True))
    assert np.count_nonzero(galmap.read("galaxies.h5", "Galaxies")["flags"] == 32) > 20


@pytest.mark.unsanitized
def test_painting_copies_each_batch_once(galmap, monkeypatch):
    block = write_halo_table(galmap, "hydro.h5", make_halos(500, seed=7), redshift=0)
    params = make_paint_params(block, run_train(galmap, block, trees=2)) | {"device": "gpu"}
    monkeypatch.setitem(conftest.ENVIRONMENT, "CUDA_EMULATOR_TRACE_COPIES", "1")
    log = galmap("paint", params, "--threads", 3)
    batch_count = int(re.findall(r"sent (\d+) batches", log)[0])
    assert log.count("upload: ") == log.count("download: ") == batch_count > 1


def make_clustering_params(catalogue, **options):
    return {"clustering": {"catalogue": catalogue, "output": "clustering.h5", **options}}


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("statistic", "ranks", "options"),
    [
        ("xi", 2, {"bins": {"min": 0.05, "max": 15, "count": 41, "spacing": "log"}}),
        ("xi", 1, {"bins": [0, 0.01, 15], "cross": {"select": {"vz": {"min": 0}}}}),
        ("wp", 1, {"pi_max": 9}),
        ("multipoles", 1, {"omega_m": 0.3}),
    ],
)
def test_pair_counts_in_a_box(galmap, statistic, ranks, options):
    velocities = np.random.default_rng(1).normal(0, 300, 1200).astype(np.float32)
    catalogue = write_box(galmap, "points.h5", {"vz": velocities}, seed=1)
    params = make_clustering_params(catalogue, statistic=statistic, jackknife_regions=8, **options)
    assert_devices_agree(galmap, params, ranks=ranks)
    assert galmap.read("clustering.h5", "Clustering")["pair_count"].sum() > 10_000


@pytest.mark.parametrize(
    "seed", [0, 1, 2, *(pytest.param(i, marks=pytest.mark.unsanitized) for i in (3, 4, 5))]
)
def test_pair_counts_on_bin_edges(galmap, seed):
    """Points of a lattice coincide, and rounding decides the bin of pairs at an edge. The baseline
    instruction set rounds differently, because it has no fused multiply-add."""
    random, spacing = np.random.default_rng(seed), [1, 0.1][seed % 2]
    positions = spacing * random.integers(12, size=(3, random.integers(300, 600)))
    columns = dict(zip("xyz", positions, strict=True))
    params = make_clustering_params(
        write_halo_table(galmap, "points.h5", columns, box_size=12 * spacing),
        statistic=["xi", "wp", "multipoles"][seed % 3],
        bins=sorted(spacing * random.choice(7, random.integers(2, 8), replace=False)),
        pi_max=spacing * random.integers(1, 7),
        redshift_space=False,
        jackknife_regions=8,
    )
    assert_devices_agree(galmap, params | {"simd": "baseline" if seed >= 3 else "auto"})


@pytest.mark.unsanitized
def test_pair_counts_of_large_and_of_many_regions(galmap):
    """With 2 regions, each is several tasks. With 70, the jobs need more than one launch."""
    for count, region_count, max_angle in [(4500, 2, 0.2), (200, 70, 20)]:
        params = make_clustering_params(
            write_sky(galmap, "points.h5", draw_sky_points(300, seed=1)),
            statistic="angular",
            randoms=write_sky(galmap, "randoms.h5", draw_sky_points(count, seed=2)),
            bins=[0.1, max_angle],
            jackknife_regions=region_count,
        )
        assert_devices_agree(galmap, params)


def make_features_params(galmap, position, mass, inputs, **environment):
    columns = dict(zip("xyz", position.T, strict=True), dm_mass=mass)
    halos = write_halo_table(galmap, "halos.h5", columns, box_size=BOX, h=0.7)
    section = {"halos": halos, "inputs": inputs, "environment": environment}
    return {"features": section | {"output": "features.h5"}}


@pytest.mark.parametrize(
    ("side", "min_mass", "ranks", "inputs"),
    [
        (2, 5e10, 1, [*ENVIRONMENT_COLUMNS, "local_density_6"]),
        pytest.param(22, 0, 2, ENVIRONMENT_COLUMNS, marks=pytest.mark.unsanitized),
        (7, 1e15, 1, ["local_count"]),
    ],
)
def test_environment(galmap, side, min_mass, ranks, inputs):
    position, mass = generate_edge_case_halos(seed=1, count=1000)
    params = make_features_params(
        galmap, position, mass, list(inputs), side=side, min_mass=min_mass
    )
    assert_devices_agree(galmap, params, "--threads", 2, ranks=ranks)


def test_environment_of_a_cell_larger_than_a_batch(galmap):
    """Other cells precede and follow it, so a stream is replaced and then reused."""
    random = np.random.default_rng(2)
    position = random.uniform(0, BOX, (130_000, 3)).astype(np.float32)
    position[10_000:] = 8.1 + position[10_000:] / 20
    mass = np.where(np.arange(len(position)) % 5000 < 4999, 1e10, 1e12).astype(np.float32)
    params = make_features_params(galmap, position, mass, ["local_potential"], side=0.5)
    assert_devices_agree(galmap, params)


@pytest.mark.unsanitized
def test_training_computes_the_environment_on_the_gpu(galmap):
    block = write_box(galmap, "hydro.h5", make_halos(600, seed=8), seed=8)
    section = {"halos": block, "trees": 2, "targets": ["stellar_mass"], "output": "forest.h5"}
    assert_devices_agree(galmap, {"train": section})


@pytest.mark.parametrize("stage", ["clustering", "features"])
def test_wrong_sums_stop_every_rank(galmap, monkeypatch, stage):
    position, mass = generate_edge_case_halos(seed=1, count=300)
    params = make_features_params(galmap, position, mass, ["local_density"])
    if stage == "clustering":
        params = make_clustering_params(
            params["features"]["halos"], bins=[1, 2], jackknife_regions=8
        )
    monkeypatch.setitem(conftest.ENVIRONMENT, "CUDA_EMULATOR_CORRUPT_BITS", "1")
    log = galmap(stage, params | {"device": "gpu"}, ranks=2, status=1)
    assert len(re.findall(r"verification failed while .+: GPU \S+, CPU \S+; set", log)) == 1
    assert not list(galmap.directory.glob(f"*{stage}.h5*"))
