"""The `lightcone` stage, against brute force and astropy."""

import itertools
import re
import subprocess

import h5py
import lightcone_reference as reference
import numpy as np
import pytest
import yaml
from astropy.table import Table
from conftest import ENVIRONMENT, PROGRAM
from lightcones import (
    BOX_SIZE,
    OMEGA_M,
    make_cone_params,
    make_galaxies,
    write_series,
    write_snapshot,
)

SNAPSHOTS = {redshift: make_galaxies(300, seed) for seed, redshift in enumerate([0, 0.04, 0.09])}
TOLERANCES = {"ra": 1e-10, "dec": 1e-10, "cosmological_redshift": 1e-10, "redshift": 1e-10}


def run_cone(galmap, catalogues, *flags, ranks=1, **options):
    params = make_cone_params(catalogues, **options)
    galmap("lightcone", params, "--threads", "1", *flags, ranks=ranks)
    return galmap.read("cone.h5", "Galaxies")


def sort_rows(columns):
    keys = [np.round(columns[name], 6) for name in ("cosmological_redshift", "dec", "ra")]
    order = np.lexsort([*keys, columns["halo_id"], columns["snapshot"]])
    return {name: values[order] for name, values in columns.items()}


def assert_same_rows(actual, expected):
    assert len(actual["ra"]) == len(expected["ra"])
    actual = sort_rows(actual)
    for name, values in sort_rows(expected).items():
        if name in TOLERANCES:
            np.testing.assert_allclose(actual[name], values, 1e-9, TOLERANCES[name], err_msg=name)
        else:
            np.testing.assert_array_equal(actual[name], values, err_msg=name)


def assert_unique_rows(cone):
    np.testing.assert_array_equal(cone["id"], np.arange(len(cone["id"])))
    keys = np.stack([cone["halo_id"], cone["replica"], cone["snapshot"]], axis=1)
    assert len(np.unique(keys, axis=0)) == len(keys)


def read_header(galmap, group="Header"):
    with h5py.File(galmap.directory / "cone.h5") as file:
        return dict(file[group].attrs)


@pytest.mark.kernels
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ra": [0, 90], "dec": [0, 90]},
        {"ra": [340, 25], "dec": [-20, 10], "observer": [31, 99.5, -240]},
        {"ra": [-100, 170], "dec": [-90, -55], "redshift": [0.03, 0.06]},
        {"dec": [80, 90], "observer": [50, 50, 50]},
    ],
    ids=["whole sky", "octant", "through ra 0", "wide at the south pole", "polar cap"],
)
def test_cone_matches_brute_force(galmap, options):
    options = {"redshift": [0, 0.1]} | options
    cone = run_cone(galmap, write_series(galmap.directory, SNAPSHOTS)[::-1], **options)
    assert len(cone["id"]) > 100
    assert_same_rows(cone, reference.build_cone(SNAPSHOTS, BOX_SIZE, OMEGA_M, options))
    assert_unique_rows(cone)
    assert cone["flags"].dtype == np.uint32


@pytest.mark.parametrize("seed", range(4))
def test_random_patch_of_randomised_replicas_matches_brute_force(galmap, seed):
    """The whole sky's /Replicas has every transformation, so it shows what a patch omits."""
    random = np.random.default_rng(seed)
    catalogues = write_series(galmap.directory, SNAPSHOTS, has_cells=seed > 0)
    options = {"randomise_replicas": True, "observer": random.uniform(0, 100, 3).tolist()}
    run_cone(galmap, catalogues, redshift=[0, 0.1], **options)
    replicas = galmap.read("cone.h5", "Replicas")
    min_ra, min_dec = random.uniform(-180, 180), random.uniform(-90, 30)
    options["ra"] = [min_ra, min_ra + random.uniform(10, 300)]
    options["dec"] = [min_dec, min_dec + random.uniform(10, 60)]
    options["redshift"] = [random.uniform(0, 0.03), random.uniform(0.07, 0.1)]
    cone = run_cone(galmap, catalogues, **options)
    assert len(cone["id"]) > 100
    assert_same_rows(cone, reference.build_cone(SNAPSHOTS, BOX_SIZE, OMEGA_M, options, replicas))


def test_randomised_replicas_tile_space_with_all_symmetries(galmap):
    catalogues = write_series(galmap.directory, {0: make_galaxies(40, 1)})
    options = {"redshift": [0, 0.2], "randomise_replicas": True}
    cone = run_cone(galmap, catalogues, **options)
    replicas = galmap.read("cone.h5", "Replicas")
    points = replicas["origin"] / BOX_SIZE - (replicas["sign"] < 0)
    assert len(np.unique(points, axis=0)) == len(points) == len(np.unique(replicas["replica"]))
    radius = reference.compute_distance(OMEGA_M, 0.2) / BOX_SIZE
    lattice = np.array(list(itertools.product(range(-7, 7), repeat=3)))
    inner_count = np.sum(np.linalg.norm(np.maximum(-lattice, lattice + 1), axis=1) < radius)
    is_inner = np.linalg.norm(np.maximum(-points, points + 1), axis=1) < radius
    assert list(replicas["galaxy_count"][is_inner]) == [40] * inner_count
    assert len(np.unique(replicas["sign"] * (replicas["axis"] + 1), axis=0)) == 48
    assert np.std(replicas["shift"]) == pytest.approx(BOX_SIZE / 12**0.5, rel=0.05)
    assert points[replicas["replica"] == 0].tolist() == [[0, 0, 0]]
    assert list(np.unique(cone["replica"], return_counts=True)[1]) == list(replicas["galaxy_count"])
    run_cone(galmap, catalogues, "--set", "seed=2", **options)
    assert galmap.read("cone.h5", "Replicas")["shift"][0, 0] != replicas["shift"][0, 0]


@pytest.mark.kernels
def test_adjacent_cones_partition_galaxies_on_faces_and_edges(galmap):
    """These lie on the box's faces, the patches' edges, the poles and the observer."""
    grid = list(itertools.product([0, 25, 50, 75], repeat=3))
    snapshots = {0: make_galaxies(len(grid), 1, grid), 0.05: make_galaxies(len(grid), 2, grid)}
    catalogues = write_series(galmap.directory, snapshots)
    options = {"redshift": [0, 0.06]}
    whole = run_cone(galmap, catalogues, **options)
    assert_same_rows(whole, reference.build_cone(snapshots, BOX_SIZE, OMEGA_M, options))
    assert {-90, 0, 45, 90} <= set(whole["dec"]) and {0, 45, 270} <= set(whole["ra"])
    assert whole["cosmological_redshift"].min() == 0
    edge = float(reference.compute_redshift(OMEGA_M, 125, 0.06))
    patches = [
        {"ra": [270, 0]},
        {"ra": [0, 45]},
        {"ra": [45, 270], "dec": [-90, 45], "redshift": [0, edge]},
        {"ra": [45, 270], "dec": [-90, 45], "redshift": [edge, 0.06]},
        {"ra": [45, 270], "dec": [45, 90]},
    ]
    parts = [run_cone(galmap, catalogues, **options | patch) for patch in patches]
    del whole["id"]
    assert_same_rows({name: np.concatenate([p[name] for p in parts]) for name in whole}, whole)


@pytest.mark.parametrize("omega_m", [0.2, 1])
def test_distances_match_astropy_to_high_redshift(galmap, omega_m):
    catalogues = write_series(galmap.directory, {0: make_galaxies(50, 1)}, Omega_m=None)
    options = {"redshift": [0, 30], "ra": [30, 32], "dec": [10, 12], "omega_m": omega_m}
    cone = run_cone(galmap, catalogues, **options)
    replicas = galmap.read("cone.h5", "Replicas")
    origins = replicas["origin"][np.searchsorted(replicas["replica"], cone["replica"])]
    distances = np.linalg.norm(origins + reference.stack_columns(cone, "xyz"), axis=1)
    assert cone["cosmological_redshift"].max() > 25
    actual = reference.compute_distance(omega_m, cone["cosmological_redshift"])
    np.testing.assert_allclose(actual, distances, rtol=1e-9)


def test_select_and_columns_restrict_the_output(galmap):
    options = {"redshift": [0, 0.08], "dec": [-30, 40]}
    select = {"stellar_mass": {"min": 1e9}, "mag_g - mag_r": {"min": 0.6}}
    catalogues = write_series(galmap.directory, SNAPSHOTS)
    cone = run_cone(galmap, catalogues, select=select, columns=["flags", "ra", "mag_r"], **options)
    expected = reference.build_cone(SNAPSHOTS, BOX_SIZE, OMEGA_M, options)
    colours = expected["mag_g"].astype(float) - expected["mag_r"]
    is_selected = (expected["stellar_mass"] >= 1e9) & (colours >= 0.6)
    names = {"halo_id", "snapshot", "flags", "mag_r", *TOLERANCES}
    assert set(cone) == names | {"id", "replica"}
    assert_same_rows(cone, {name: expected[name][is_selected] for name in names})


def test_header_describes_the_shells_and_the_repetition(galmap):
    catalogues = write_series(galmap.directory, SNAPSHOTS | {3: make_galaxies(5, 9)})
    params = make_cone_params(catalogues, redshift={"max": 0.1}, ra=[350, 80], dec={"min": 0})
    log = galmap("lightcone", params)
    header, shells = read_header(galmap), galmap.read("cone.h5", "Shells")
    cone = galmap.read("cone.h5", "Galaxies")
    repeats = np.pi / 6 * (reference.compute_distance(OMEGA_M, 0.1) / BOX_SIZE) ** 3
    assert header["BoxRepeats"] == pytest.approx(repeats)
    assert header["ReplicaCount"] == len(np.unique(cone["replica"]))
    assert f"repeats {repeats:.4g} times by volume, and {header['ReplicaCount']} replicas" in log
    assert [header[name] for name in ("RaMin", "RaMax", "DecMin", "DecMax")] == [-10, 80, 0, 90]
    assert header["Area"] == pytest.approx(41252.96 / 8)
    assert (header["Synthetic"], header["CompleteStellarMass"]) == (1, 1e8 * 1.09)
    assert read_header(galmap, "Cosmology") == {"h": 0.7, "Omega_m": OMEGA_M}
    assert "snapshot_3.h5, at redshift 3, is unused" in log
    assert list(shells["galaxy_count"]) == list(np.bincount(cone["snapshot"], minlength=4))
    assert all(cone["cosmological_redshift"] >= shells["min_redshift"][cone["snapshot"]])
    assert all(cone["cosmological_redshift"] < shells["max_redshift"][cone["snapshot"]])
    estimate = re.search(r"about (\S+) galaxies", galmap("lightcone", params, "--dry-run"))
    assert float(estimate[1]) == pytest.approx(len(cone["id"]), rel=0.1)


def test_cells_outside_the_cone_are_not_read(galmap):
    """Reading an invalid position is an error."""
    galaxies = make_galaxies(3000, 1)
    catalogues = write_series(galmap.directory, {0: galaxies})
    with h5py.File(galmap.directory / catalogues[0], "r+") as file:
        file["Galaxies/x"][...] = np.where(abs(galaxies["z"] - 50) < 25, np.nan, galaxies["x"])
    options = {"redshift": [0, 0.08], "ra": [10, 80], "dec": [1, 5]}
    expected = reference.build_cone({0: galaxies}, BOX_SIZE, OMEGA_M, options)
    assert_same_rows(run_cone(galmap, catalogues, **options), expected)
    message = galmap.get_error_message("lightcone", make_cone_params(catalogues, redshift=[0, 0.1]))
    assert "snapshot_0.h5: a position is not in its cell" in message


def test_empty_snapshots_and_cones_are_valid(galmap):
    snapshots = {0: make_galaxies(0, 1), 0.05: make_galaxies(50, 1)}
    catalogues = write_series(galmap.directory, snapshots)
    assert set(run_cone(galmap, catalogues, redshift=[0, 0.05])["snapshot"]) == {1}
    assert "has no galaxies" in galmap(
        "lightcone", make_cone_params(catalogues, redshift=[0, 0.01])
    )
    assert len(galmap.read("cone.h5", "Galaxies")["stellar_mass"]) == 0


def test_catalogues_without_velocities_give_cosmological_redshifts(galmap):
    columns = {name: values for name, values in SNAPSHOTS[0].items() if name[0] != "v"}
    params = make_cone_params(write_series(galmap.directory, {0: columns}), redshift=[0, 0.03])
    assert "have no velocities" in galmap("lightcone", params)
    cone = galmap.read("cone.h5", "Galaxies")
    np.testing.assert_array_equal(cone["redshift"], cone["cosmological_redshift"])
    assert read_header(galmap)["PeculiarVelocities"] == 0


@pytest.fixture(scope="module")
def large_cone(module_galmap):
    """The parameters and datasets of a cone of many batches, with several blocks in one cell."""
    snapshots = {0: make_galaxies(40000, 1), 0.1: make_galaxies(1500, 2)}
    catalogues = write_series(module_galmap.directory, snapshots, has_cells=False)
    options = {"redshift": [0, 0.13], "dec": [-20, 50], "randomise_replicas": True}
    options |= {"select": {"stellar_mass": {"min": 1e9}}, "columns": ["flags"]}
    cone = run_cone(module_galmap, catalogues, **options)
    assert len(cone["id"]) > 300_000
    assert_unique_rows(cone)
    return make_cone_params(catalogues, **options), module_galmap.read_all_datasets("cone.h5")


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("ranks", "flags"), [(3, ["--threads", "2"]), (1, ["--set", "simd=baseline"])]
)
def test_ranks_threads_and_instruction_sets_give_the_same_bits(
    module_galmap, large_cone, ranks, flags
):
    params, expected = large_cone
    module_galmap("lightcone", params, *flags, ranks=ranks)
    assert module_galmap.read_all_datasets("cone.h5") == expected


def test_resuming_on_other_ranks_gives_the_same_bits(module_galmap, large_cone):
    params, expected = large_cone
    (module_galmap.directory / "cone.h5").unlink()
    module_galmap("lightcone", params, "--threads", "1", "--set", "stop.wall_time=0", status=3)
    assert "resuming with" in module_galmap("lightcone", params, "--resume", ranks=2)
    assert module_galmap.read_all_datasets("cone.h5") == expected


def test_emulated_gpu_gives_the_same_bits(galmap):
    catalogues = write_series(galmap.directory, SNAPSHOTS)
    options = {"redshift": [0, 0.07], "randomise_replicas": True}
    run_cone(galmap, catalogues, **options)
    expected = galmap.read_all_datasets("cone.h5")
    params = make_cone_params(catalogues, **options) | {"device": "gpu"}
    (galmap.directory / "gpu.yml").write_text(yaml.dump(params))
    command = [PROGRAM.parent / "cuda-emulator/galmap", "run", "gpu.yml", "--threads", "1"]
    subprocess.run(command, cwd=galmap.directory, env=ENVIRONMENT, check=True)
    assert read_header(galmap, "Code")["Device"] != b"cpu"
    assert galmap.read_all_datasets("cone.h5") == expected


def test_painted_box_becomes_a_cone_for_clustering_and_export(galmap):
    params = yaml.safe_load("""
        mock: {halos: {hydro: {count: 1500, output: hydro.h5}}}
        train:
          {halos: {path: hydro.h5, format: galmap}, trees: 2, inputs: [dm_mass, vmax],
           targets: [stellar_mass], output: forest.h5}
        paint:
          {halos: {path: hydro.h5, format: galmap, select: {dm_mass: {min: 3.0e+10}}},
           forest: forest.h5, output: galaxies.h5}
        export: {input: cone.h5, output: cone.fits}
    """)
    options = {"redshift": [0, 0.03], "ra": [340, 20], "dec": [-10, 25]}
    galmap("run", params | make_cone_params(["galaxies.h5"], **options))
    cone = galmap.read("cone.h5", "Galaxies")
    with (
        h5py.File(galmap.directory / "galaxies.h5") as box,
        h5py.File(galmap.directory / "cone.h5") as file,
    ):
        simulation = box["Header"].attrs["BoxSize"], box["Cosmology"].attrs["Omega_m"]
        for name in set(box["Galaxies"]) - {"id"}:
            assert dict(file["Galaxies"][name].attrs) == dict(box["Galaxies"][name].attrs)
            assert cone[name].dtype == box["Galaxies"][name].dtype
    snapshots = {0: galmap.read("galaxies.h5", "Galaxies")}
    assert_same_rows(cone, reference.build_cone(snapshots, *simulation, options))

    table = Table.read(galmap.directory / "cone.fits", unit_parse_strict="silent")
    assert table["ra"].unit == "deg"
    np.testing.assert_array_equal(table["redshift"], cone["redshift"])

    section = {"catalogue": {"path": "cone.h5", "format": "galmap"}, "output": "angular.h5"}
    assert "is a light cone" in galmap.get_error_message("clustering", {"clustering": section})
    section |= {"statistic": "angular", "bins": [0.1, 1], "select": {"redshift": {"min": 0.02}}}
    assert "assuming" not in galmap("clustering", {"clustering": section})
    with h5py.File(galmap.directory / "angular.h5") as file:
        footprint = file["Clustering"].attrs
        assert [footprint[k] for k in ("RaMin", "RaMax", "DecMin", "DecMax")] == [-20, 20, -10, 25]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"BoxSize": 101.0}, "b.h5 has box size = 101, but a.h5 has 100"),
        ({"h": 0.7003}, "b.h5 has h = 0.7003, but a.h5 has 0.7"),
        ({"Omega_m": 0.3}, "b.h5 has Omega_m = 0.3, but a.h5 has 0.31"),
        ({"ParticleMass": 8e8}, "b.h5 has particle mass = 8e+08"),
        ({"Redshift": 0}, "are both at redshift 0"),
        ({"Redshift": None}, "b.h5: has no redshift"),
        ({"BoxSize": None}, "b.h5: has no box size"),
        ({"Kind": "forest"}, "b.h5: is a forest, not a galaxy catalogue"),
        ({"missing": "mag_g"}, "b.h5 has no column 'mag_g'; another snapshot has it"),
        ({"missing": "vx"}, "paint every snapshot with velocities"),
    ],
)
def test_inconsistent_snapshots_are_rejected(galmap, changes, expected):
    columns = {name: x for name, x in SNAPSHOTS[0].items() if name != changes.get("missing")}
    catalogues = [
        write_snapshot(galmap.directory / "a.h5", 0, SNAPSHOTS[0]),
        write_snapshot(galmap.directory / "b.h5", 1, columns, **changes),
    ]
    params = make_cone_params(catalogues, redshift=[0, 0.1])
    assert expected in galmap.get_error_message("lightcone", params)
    assert not list(galmap.directory.glob("cone.h5*"))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"redshift": {"min": 0.1}}, "needs 0 <= min < max <= 30"),
        ({"ra": [-200, 200]}, "at most 360 degrees"),
        ({"dec": [0, 91]}, "needs -90 <= min < max <= 90"),
        ({"observer": [1, 2]}, "has 2 values"),
        ({"select": {"stelar_mass": {"min": 1}}}, "the nearest is stellar_mass"),
        ({"select": {"redshift": {"min": 1}}}, "`select` takes painted columns"),
        ({"omega_m": 0.2}, "but the catalogues state 0.31"),
        ({"catalogues": ["unknown.h5"]}, "specify lightcone.omega_m"),
        ({"catalogues": ["small.h5"], "redshift": [0, 5]}, "more than 10000000 copies"),
    ],
)
def test_invalid_parameters_are_rejected(galmap, options, expected):
    write_snapshot(galmap.directory / "unknown.h5", 0, SNAPSHOTS[0], Omega_m=None)
    write_snapshot(galmap.directory / "small.h5", 0, SNAPSHOTS[0], BoxSize=1.0)
    defaults = {"catalogues": write_series(galmap.directory, SNAPSHOTS), "redshift": [0, 0.1]}
    assert expected in galmap.get_error_message("lightcone", make_cone_params(**defaults | options))
