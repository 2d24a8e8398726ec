"""The clustering stage against brute force, on synthetic points."""

import clustering_reference as reference
import h5py
import numpy as np
import pytest
from painting import make_halos, make_paint_params, run_train, write_halo_table

BOX_SIZE = 67.77
EDGES = [0.2, 0.5, 1, 2, 3, 4, 6, 9, 13, 20]


def write_box(galmap, positions, name="points.h5", box_size=BOX_SIZE, **columns):
    columns |= dict(zip("xyz", positions.T, strict=True))
    return write_halo_table(galmap, name, columns, box_size=box_size)


def write_sky(galmap, name, coordinates):
    return write_halo_table(galmap, name, {"ra": coordinates[0], "dec": coordinates[1]})


def make_params(catalogue, **options):
    return {"clustering": {"catalogue": catalogue, "output": "clustering.h5", **options}}


def run_clustering(galmap, catalogue, *flags, ranks=1, **options):
    galmap("clustering", make_params(catalogue, **options), *flags, ranks=ranks)
    return galmap.read("clustering.h5", "Clustering")


def assert_matches(result, statistic, expected):
    assert result["pair_count"].dtype == np.int64
    np.testing.assert_array_equal(result["pair_count"], expected[0])
    # Powers of mu are rounded to 2^-20.
    tolerance = 1e-4 * (1 + np.abs(expected[1][0])) if statistic == "multipoles" else 1e-9
    assert np.all(np.abs(result[statistic] - expected[1]) <= tolerance)


@pytest.mark.kernels
@pytest.mark.parametrize("statistic", ["xi", "wp", "multipoles"])
def test_box_statistics_match_brute_force_on_any_ranks(galmap, statistic):
    positions = reference.make_clustered_positions(1500, BOX_SIZE, seed=1)
    catalogue = write_box(galmap, positions)
    options = {"statistic": statistic, "bins": EDGES, "pi_max": 12, "redshift_space": False}
    result = run_clustering(galmap, catalogue, jackknife_regions=8, **options)
    offsets = reference.compute_offsets(positions, None, BOX_SIZE)
    assert_matches(
        result, statistic, reference.measure_in_box(statistic, offsets, EDGES, BOX_SIZE, 12)
    )
    expected = galmap.read_all_datasets("clustering.h5")
    for flags, ranks in [(("--threads", 2), 4), (("--set", "simd=baseline"), 1)]:
        run_clustering(galmap, catalogue, *flags, ranks=ranks, jackknife_regions=8, **options)
        assert galmap.read_all_datasets("clustering.h5") == expected


@pytest.mark.kernels
@pytest.mark.parametrize("seed", range(9))
def test_pairs_on_bin_edges_and_box_faces_are_exact(galmap, seed):
    """Points of an integer lattice coincide, and lie on edges that reach half the box."""
    random, box_size = np.random.default_rng(seed), 12
    positions = random.integers(box_size, size=(random.integers(2, 900), 3)).astype(np.float32)
    edges = sorted(random.choice(7, random.integers(2, 8), replace=False))
    statistic, pi_max = ["xi", "wp", "multipoles"][seed % 3], random.integers(1, 7)
    result = run_clustering(
        galmap,
        write_box(galmap, positions, box_size=box_size),
        statistic=statistic,
        bins=edges,
        pi_max=pi_max,
        redshift_space=False,
        jackknife_regions=random.choice([8, 27]),
    )
    offsets = reference.compute_offsets(positions, None, box_size)
    assert_matches(
        result, statistic, reference.measure_in_box(statistic, offsets, edges, box_size, pi_max)
    )


def test_multipoles_are_in_redshift_space(galmap):
    positions = reference.make_clustered_positions(800, BOX_SIZE, seed=2)
    velocities = np.random.default_rng(2).normal(0, 300, 800).astype(np.float32)
    catalogue = write_box(galmap, positions, vx=velocities) | {"redshift": 1}
    options = {"statistic": "multipoles", "bins": EDGES, "line_of_sight": "x"}
    message = galmap.get_error_message("clustering", make_params(catalogue, **options))
    assert "specify clustering.omega_m" in message
    result = run_clustering(galmap, catalogue, omega_m=0.3, **options)
    displaced = positions[:, [1, 2, 0]].astype(float)
    displaced[:, 2] += velocities.astype(float) * 2 / (100 * np.sqrt(0.3 * 2**3 + 0.7))
    offsets = reference.compute_offsets(displaced, None, BOX_SIZE)
    assert_matches(
        result, "multipoles", reference.measure_in_box("multipoles", offsets, EDGES, BOX_SIZE)
    )


def test_cross_correlation_of_painted_selections(galmap):
    halos = make_halos(1500, seed=4)
    positions = reference.make_clustered_positions(1500, BOX_SIZE, seed=4)
    block = write_box(galmap, positions, **halos) | {"redshift": 0}
    galmap("paint", make_paint_params(block, run_train(galmap, block, trees=5, test_fraction=0)))
    result = run_clustering(
        galmap,
        {"path": "galaxies.h5", "format": "galmap"},
        ranks=3,
        select={"stellar_mass": {"min": 1e9}},
        cross={"select": {"mag_g - mag_r": {"min": 0.6}}},
        bins=[0, *EDGES],
    )
    galaxies = galmap.read("galaxies.h5", "Galaxies")
    positions = np.stack([galaxies[axis] for axis in "xyz"], axis=1)
    first = positions[galaxies["stellar_mass"] >= 1e9]
    second = positions[galaxies["mag_g"].astype(float) - galaxies["mag_r"] >= 0.6]
    offsets = reference.compute_offsets(first, second, BOX_SIZE)
    assert (offsets.sum(axis=1) == 0).sum() > 50  # rows in both samples, which are no pairs
    assert_matches(result, "xi", reference.measure_in_box("xi", offsets, [1e-9, *EDGES], BOX_SIZE))


@pytest.mark.parametrize("statistic", ["xi", "wp", "multipoles"])
def test_covariance_of_uniform_points_is_poisson(galmap, statistic):
    """Each point has up to 200 neighbours in a bin, so density fluctuations must cancel."""
    positions = np.random.default_rng(5).uniform(0, 60, (12000, 3)).astype(np.float32)
    result = run_clustering(
        galmap,
        write_box(galmap, positions, box_size=60),
        statistic=statistic,
        bins=[1, 2, 4, 7, 10],
        pi_max=8,
        redshift_space=False,
    )
    factors = {"xi": [1], "wp": [16**2], "multipoles": [1, 5, 9]}[statistic]
    variance = np.outer(factors, 1 / result["pair_count"]).ravel()
    ratios = np.diag(result["covariance"]) / variance
    assert np.all((ratios > 0.5) & (ratios < 1.8)), ratios
    assert np.all(np.abs(result[statistic].ravel()) < 4 * np.sqrt(variance))
    deviations = result["jackknife_values"] - result["jackknife_values"].mean(axis=0)
    np.testing.assert_allclose(result["covariance"], 63 / 64 * deviations.T @ deviations)


def draw_sky_points(count, seed, ra=(-10, 10), dec=(50, 65)):
    random = np.random.default_rng(seed)
    sines = random.uniform(*np.sin(np.radians(dec)), count)
    return np.array([random.uniform(*ra, count) % 360, np.degrees(np.arcsin(sines))])


@pytest.mark.parametrize("has_second", [False, True])
def test_angular_statistic_matches_brute_force(galmap, has_second):
    edges, randoms, first = [0.05, 0.2, 1, 3, 8], draw_sky_points(1500, 1), draw_sky_points(600, 2)
    first[:, :200] = first[:, 200:400] + np.random.default_rng(3).normal(0, 0.05, (2, 200))
    first[0] %= 360
    second = draw_sky_points(400, 4) if has_second else first
    options = {"statistic": "angular", "bins": edges, "jackknife_regions": 10}
    options["randoms"] = write_sky(galmap, "randoms.h5", randoms)
    if has_second:
        options["cross"] = {"catalogue": write_sky(galmap, "second.h5", second)}
    catalogue = write_sky(galmap, "first.h5", first)
    result = run_clustering(galmap, catalogue, **options)

    def compute_pair_fraction(a, b):
        return reference.count_sky_pairs(a, b, edges) / (a.shape[1] * (b.shape[1] - (a is b)))

    rr = compute_pair_fraction(randoms, randoms)
    excess = compute_pair_fraction(first, second) + rr
    excess -= compute_pair_fraction(first, randoms) + compute_pair_fraction(second, randoms)
    counts = reference.count_sky_pairs(first, second, edges) // (2 - has_second)
    assert_matches(result, "angular", (counts, excess / rr))
    expected = galmap.read_all_datasets("clustering.h5")
    run_clustering(galmap, catalogue, ranks=3, **options)
    assert galmap.read_all_datasets("clustering.h5") == expected


@pytest.mark.parametrize("footprint", [{}, {"ra": [-10, 5], "dec": [52, 65]}])
def test_uniform_rectangle_has_no_angular_correlation(galmap, footprint):
    catalogue = write_sky(galmap, "points.h5", draw_sky_points(3000, 6))
    options = {"statistic": "angular", "bins": [0.1, 0.3, 0.6, 1.2], **footprint}
    result = run_clustering(galmap, catalogue, ranks=2, **options)
    error = result["pair_count"] ** -0.5
    assert np.all(np.abs(result["angular"]) < 4 * error)
    np.testing.assert_allclose(np.sqrt(np.diag(result["covariance"])), 1.1 * error, rtol=0.3)
    with h5py.File(galmap.directory / "clustering.h5") as file:
        bounds = [file["Clustering"].attrs[key] for key in ("RaMin", "RaMax", "DecMin", "DecMax")]
    expected = [*footprint.get("ra", [-10, 10]), *footprint.get("dec", [50, 65])]
    np.testing.assert_allclose(bounds, expected, atol=0.05)


def test_unfilled_footprint_is_rejected(galmap):
    points = np.hstack([draw_sky_points(1000, 7), draw_sky_points(1000, 8, ra=(60, 80))])
    params = make_params(write_sky(galmap, "points.h5", points), statistic="angular", bins=[0.1, 1])
    assert "has no row; specify `ra` and `dec`" in galmap.get_error_message("clustering", params)
    params["clustering"]["randoms"] = write_sky(galmap, "r.h5", draw_sky_points(999, 9, (90, 99)))
    assert "cover the same footprint" in galmap.get_error_message("clustering", params)
    points[1, 1500] = -99
    write_sky(galmap, "points.h5", points)
    assert "id 1500" in galmap.get_error_message("clustering", params, ranks=2)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"bins": [1, 40]}, "exceeds half the box"),
        ({"bins": [1]}, "has 1 edges"),
        ({"statistic": "wp", "pi_max": 40}, "specify at most 33.885"),
        ({"statistic": "multipoles"}, "needs the column vz"),
        ({"statistic": "angular"}, "needs the column ra"),
        ({"statistic": "angular", "ra": [350, 10]}, "write [-10, 10]"),
        ({"dec": [0, 10]}, "only for `angular`"),
        ({"jackknife_regions": 50}, "cube number"),
        ({"select": {"x": {"max": -1}}}, "keeps none of the 50 rows"),
    ],
)
def test_invalid_parameters_are_rejected(galmap, options, expected):
    catalogue = write_box(galmap, reference.make_clustered_positions(50, BOX_SIZE, seed=1))
    assert expected in galmap.get_error_message("clustering", make_params(catalogue, **options))


def test_added_satellites_copy_training_galaxies_on_any_ranks(galmap):
    halos, box_size = make_halos(3000, seed=6), 10
    positions = reference.make_clustered_positions(3000, box_size, seed=6)
    block = write_box(galmap, positions, box_size=box_size, vx=np.zeros(3000), **halos)
    block |= {"redshift": 0, "h": 0.7}
    forest = run_train(galmap, block, trees=3, targets=["stellar_mass", "sfr"])
    resolved = block | {"select": {"dm_mass": {"min": 3e11}}}
    params = make_paint_params(resolved, forest, unresolved_satellites=True, carry=["host_id"])
    galmap("paint", params, ranks=3)
    expected = galmap.read_all_datasets("galaxies.h5")
    galmap("paint", params)
    assert galmap.read_all_datasets("galaxies.h5") == expected

    galaxies = galmap.read("galaxies.h5", "Galaxies")
    is_added = galaxies["flags"] & 32 > 0
    assert is_added.sum() > 50
    assert len(np.unique(galaxies["id"])) == len(is_added)
    assert np.all((galaxies["id"] < 0) == is_added)
    assert np.all((galaxies["vx"] != 0) == is_added)
    assert np.isin(galaxies["host_id"][is_added], galaxies["id"][~is_added]).all()
    order = np.argsort(halos["id"])
    sources = order[np.searchsorted(halos["id"], galaxies["source_id"][is_added], sorter=order)]
    for name in ("dm_mass", "stellar_mass", "sfr"):
        np.testing.assert_array_equal(galaxies[name][is_added], halos[name][sources])
    cells = sum(4**power * (galaxies[axis] // 2.5) for power, axis in enumerate("zyx"))
    assert np.all(np.diff(cells) >= 0)

    forest = run_train(galmap, block, trees=3, inputs=["dm_mass"], test_fraction=0)
    assert "has no host_mass" in galmap.get_error_message("paint", params)


@pytest.mark.parametrize("box_size", [50, 60])
def test_a_box_larger_than_the_sample_is_reported(galmap, box_size):
    positions = np.random.default_rng(1).uniform(0, 50, (3, 1000))
    with h5py.File(galmap.directory / "points.h5", "w") as file:
        file.update(zip("xyz", positions, strict=True))
    catalogue = {"path": "points.h5", "format": "table", "box_size": box_size}
    log = galmap("clustering", {"clustering": {"catalogue": catalogue, "output": "xi.h5"}})
    assert ("no row lies in 16% of the box" in log) == (box_size == 60)
