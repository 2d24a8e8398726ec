"""The environment inputs against an all-pairs reference, and the spatial order of the rows."""

import re

import h5py
import numpy as np
import pytest
from halo_reference import (
    ENVIRONMENT_COLUMNS,
    H,
    compute_reference_environment,
    compute_reference_hosts,
    get_features_error,
    run_features,
    write_hdf5,
)

BOX = 16.0


def generate_edge_case_halos(seed, count=1500):
    """Returns halos with a cluster on a box corner, boundary points and duplicate positions and
    masses.
    """
    random = np.random.default_rng(seed)
    position = random.uniform(0, BOX, (count, 3))
    cluster_count = count // 10
    position[:cluster_count] = random.normal(0, 0.3, (cluster_count, 3)) % BOX
    on_faces = position[cluster_count : 2 * cluster_count]
    on_faces[random.random(on_faces.shape) < 0.5] = 0
    on_faces[random.random(on_faces.shape) < 0.3] = BOX
    position[-20:] = position[-40:-20]
    mass = 1e10 * np.floor(10 ** random.uniform(0, 2.5, count))
    return position.astype(np.float32), mass.astype(np.float32)


def write_halo_table(galmap, position, mass, box=BOX, h=H):
    columns = dict(zip("xyz", position.T, strict=True), dm_mass=mass)
    write_hdf5(galmap.directory / "halos.h5", columns)
    return {"path": "halos.h5", "format": "table", "box_size": box, "h": h}


def assert_environment_matches(actual, expected, suffix=""):
    for name in ENVIRONMENT_COLUMNS:
        np.testing.assert_allclose(actual[name + suffix], expected[name], rtol=1e-6, err_msg=name)


@pytest.mark.parametrize(
    ("side", "min_mass", "ranks"), [(2, 5e10, 1), (0.05, 0, 1), (7, 2e11, 3), (22, 1e12, 5)]
)
def test_matches_all_pairs(galmap, side, min_mass, ranks):
    position, mass = generate_edge_case_halos(ranks)
    definition = {"side": side, "min_mass": min_mass}
    actual = run_features(
        galmap, write_halo_table(galmap, position, mass), ranks=ranks, environment=definition
    )
    assert_environment_matches(
        actual, compute_reference_environment(position, mass, BOX, H, side, min_mass)
    )
    assert all(actual[axis].min() >= 0 and actual[axis].max() < BOX for axis in "xyz")


@pytest.mark.kernels
@pytest.mark.parametrize(("redshift", "ranks", "simd"), [(0, 1, "auto"), (2, 3, "baseline")])
def test_hosts_match_all_pairs(galmap, redshift, ranks, simd):
    position, mass = generate_edge_case_halos(ranks, count=1000)
    mass[::150] *= 30
    halos = write_halo_table(galmap, position, mass) | {"redshift": redshift}
    actual = run_features(galmap, halos, "--set", f"simd={simd}", ranks=ranks)
    for prefix, radius_multiple in [("host", 1), ("outer_host", 3)]:
        host, distance = compute_reference_hosts(position, mass, BOX, H, redshift, radius_multiple)
        assert 0.05 < (distance > 0).mean() < 0.9
        np.testing.assert_array_equal(actual[f"{prefix}_mass"], mass[host])
        np.testing.assert_allclose(actual[f"{prefix}_distance"], distance, rtol=1e-4)
        if prefix == "host":  # duplicate positions with equal masses are interchangeable
            np.testing.assert_array_equal(position[actual["host_id"]] % BOX, position[host] % BOX)
            np.testing.assert_array_equal(mass[actual["host_id"]], mass[host])


def test_default_inputs_omit_a_cube_larger_than_the_box(galmap):
    position, mass = np.array([[0.1, 1, 1], [3.9, 1, 1]]), np.array([1e15, 1e11])
    actual = run_features(galmap, write_halo_table(galmap, position, mass, box=4))
    assert "local_density_6" not in actual
    assert list(actual["host_id"]) == [0, 0]


def test_known_neighbours(galmap):
    position = np.array([[0.25, 5, 5], [15.75, 5, 5], [1.25, 5, 5], [0.25, 6.5, 5], [9, 9, 9]])
    mass = np.array([1e12, 2e12, 2e12, 9e12, 1e12])
    actual = run_features(galmap, write_halo_table(galmap, position, mass, h=1))
    first = [actual[name][0] for name in ENVIRONMENT_COLUMNS]
    np.testing.assert_allclose(first, [4e12 / 8, 2, 2e12 / 0.5 + 2e12 / 1, 2e12 / 0.5], rtol=1e-6)
    assert all(actual[name][4] == 0 for name in ENVIRONMENT_COLUMNS)


def test_periodic_pairs_in_large_box_keep_precision(galmap):
    random = np.random.default_rng(4)
    position = (random.normal(0, 0.02, (200, 3)) % 1000).astype(np.float32)
    mass = np.full(200, 1e11, np.float32)
    actual = run_features(galmap, write_halo_table(galmap, position, mass, box=1000))
    assert_environment_matches(
        actual, compute_reference_environment(position, mass, 1000, H, 2, 5e10)
    )


def test_more_ranks_than_halos(galmap):
    position, mass = np.array([[0.1, 0.1, 0.1], [15.9, 15.9, 15.9]], "f4"), np.full(2, 1e12, "f4")
    actual = run_features(galmap, write_halo_table(galmap, position, mass), ranks=5)
    assert_environment_matches(
        actual, compute_reference_environment(position, mass, BOX, H, 2, 5e10)
    )


def test_additional_aperture_sizes(galmap):
    position, mass = generate_edge_case_halos(7, 500)
    wide_columns = [f"{name}_5" for name in ENVIRONMENT_COLUMNS]
    actual = run_features(
        galmap, write_halo_table(galmap, position, mass), carry=[*wide_columns, "local_count_2"]
    )
    assert_environment_matches(
        actual, compute_reference_environment(position, mass, BOX, H, 5, 5e10), "_5"
    )
    assert_environment_matches(
        actual, compute_reference_environment(position, mass, BOX, H, 2, 5e10)
    )
    assert (actual["local_count_2"] == actual["local_count"]).all()


@pytest.mark.kernels
def test_dense_cell_is_bitwise_reproducible_across_ranks_and_threads(galmap):
    random = np.random.default_rng(1)
    position = np.concatenate([random.normal(2, 0.5, (6000, 3)), random.uniform(0, BOX, (9000, 3))])
    halos = write_halo_table(
        galmap, random.permutation(position % BOX), 10 ** random.uniform(10, 14, 15000)
    )
    run_features(galmap, halos, "--threads", 1)
    expected = galmap.read_all_datasets("features.h5")
    for flags, ranks in [(("--threads", 3), 1), ((), 2), ((), 5), (("--set", "simd=baseline"), 1)]:
        run_features(galmap, halos, *flags, ranks=ranks)
        assert galmap.read_all_datasets("features.h5") == expected


@pytest.mark.kernels
def test_output_is_bitwise_independent_of_input_order(galmap):
    position, mass = generate_edge_case_halos(6)
    random = np.random.default_rng(6)
    ids = random.integers(-(2**63), 2**63, len(mass))
    ids[:2] = -(2**63), 2**63 - 1
    results = []
    for order, ranks in [(np.argsort(ids), 1), *((random.permutation(1500), n) for n in (1, 5))]:
        halos = write_halo_table(galmap, position[order], mass[order])
        with h5py.File(galmap.directory / "halos.h5", "a") as file:
            file["id"] = ids[order]
        run_features(galmap, halos, ranks=ranks)
        results.append(galmap.read_all_datasets("features.h5"))
    assert results[0] == results[1] == results[2]


def test_cell_index_covers_all_halos(galmap):
    position, mass = generate_edge_case_halos(2)
    params = {
        "features": {"halos": write_halo_table(galmap, position, mass), "output": "features.h5"}
    }
    log = galmap("features", params, ranks=2)
    assert re.search(r"load imbalance \d.*ghost fraction [1-9]", log)

    halos, cells = galmap.read("features.h5", "Halos"), galmap.read("features.h5", "Cells")
    with h5py.File(galmap.directory / "features.h5") as file:
        size = file["Cells"].attrs["CellSize"]
    index = np.stack([halos[axis] // size for axis in "xyz"], axis=1)
    assert cells["Counts"].sum() == len(mass)
    for cell in np.ndindex(cells["Counts"].shape):
        first, count = cells["OffsetsInFile"][cell], cells["Counts"][cell]
        assert (index[first : first + count] == cell).all()
        assert (np.diff(halos["id"][first : first + count]) > 0).all()


def test_stored_environment_is_reused_only_with_same_definition(galmap):
    position, mass = generate_edge_case_halos(3, 400)
    run_features(galmap, write_halo_table(galmap, position, mass), environment={"side": 4})
    (galmap.directory / "features.h5").rename(galmap.directory / "stored.h5")
    stored = {"path": "stored.h5", "format": "galmap"}
    for side, options in [(4, {}), (3, {"environment": {"side": 3}})]:
        expected = compute_reference_environment(position, mass, BOX, H, side, 5e10)
        assert_environment_matches(run_features(galmap, stored, **options), expected)


def test_invalid_box_or_aperture_is_rejected(galmap):
    position, mass = generate_edge_case_halos(5, 400)
    halos = write_halo_table(galmap, position, mass)
    assert "far outside the box" in get_features_error(
        galmap, halos | {"box_size": BOX * H}, ranks=2
    )
    assert "does not fit" in get_features_error(galmap, halos, environment={"side": 23})
    del halos["box_size"]
    assert "`box_size`" in get_features_error(galmap, halos, environment={"side": 2})
