"""galmap.Forest, against the command on the same halos in a file."""

import pickle

import astropy.units as u
import galmap as package
import h5py
import numpy as np
import pyarrow as pa
import pytest
from astropy.table import Table
from python_models import INPUTS, assert_same_bits, build_forests

pytestmark = [
    pytest.mark.unsanitized,
    pytest.mark.filterwarnings("ignore:an unknown redshift"),
]


@pytest.fixture(scope="module")
def runner(module_galmap):
    build_forests(module_galmap)
    return module_galmap


@pytest.fixture(scope="module")
def box(runner):
    """The halos in random order, with the options that describe their box."""
    columns = runner.read("dark.h5", "Halos")
    order = np.random.default_rng(1).permutation(len(columns["id"]))
    with h5py.File(runner.directory / "dark.h5") as file:
        options = {"box_size": float(file["Header"].attrs["BoxSize"]), "h": 0.6777, "redshift": 0}
    names = [*INPUTS, "spin", "id", "x", "y", "z", "vx", "vy", "vz"]
    return {name: columns[name][order] for name in names}, options


@pytest.fixture
def halos(box):
    return {name: box[0][name] for name in INPUTS}


@pytest.fixture(scope="module")
def forest(runner):
    return package.Forest(runner.directory / "forest.h5")


def paint_file(runner, forest_name, halos, halo_options, seed=1, **options):
    with h5py.File(runner.directory / "halos.h5", "w") as file:
        file.update(halos)
    source = {"path": "halos.h5", "format": "table"} | halo_options
    section = {"halos": source, "forest": forest_name, "output": "galaxies.h5"} | options
    runner("paint", {"seed": seed, "paint": section})
    return runner.read("galaxies.h5", "Galaxies")


def test_successive_calls_match_the_command(runner, forest, halos):
    assert sorted(forest.inputs) == sorted(INPUTS)
    for seed, halo_options, options in [
        (1, {}, {}),
        (2, {"dm_fraction": 0.84}, {}),
        (2, {}, {"match_inputs": True, "fade_incomplete": False}),
        (2, {}, {"estimates": ["quantiles", "draw"], "carry": ["vmax"]}),
        (1, {}, {}),
    ]:
        expected = paint_file(runner, "forest.h5", halos, halo_options, seed, **options)
        for threads in (1, 3):
            actual = forest.paint(halos, seed=seed, threads=threads, **halo_options, **options)
            assert_same_bits(actual, expected)


@pytest.mark.parametrize("variant", ["all", "select", "satellites"])
def test_a_box_keeps_the_input_order(runner, box, variant):
    halos, halo_options = box
    if variant == "satellites":
        halos = {name: values[halos["dm_mass"] > 4e10] for name, values in halos.items()}
        halo_options = halo_options | {"particle_mass": 1e9}
    is_kept = halos["dm_mass"] >= (2e11 if variant == "select" else 0)
    if variant == "select":
        halo_options = halo_options | {"select": {"dm_mass": {"min": 2e11}}}
    options = {"unresolved_satellites": variant == "satellites"}
    forest = package.Forest(runner.directory / "environment.h5")
    actual = forest.paint(halos, **halo_options, **options)
    assert np.array_equal(actual["id"][: is_kept.sum()], halos["id"][is_kept])
    assert np.all(actual["flags"][is_kept.sum() :] == 32)
    assert (len(actual["id"]) > is_kept.sum()) == (variant == "satellites")

    expected = paint_file(runner, "environment.h5", halos, halo_options, **options)
    assert not np.array_equal(actual["id"], expected["id"])
    assert_same_bits(
        *({k: v[np.argsort(t["id"])] for k, v in t.items()} for t in (actual, expected))
    )


def test_each_snapshot_of_a_series_matches_the_command(runner, halos):
    boxes = [{"count": 2000, "redshift": z, "output": f"hydro_{z}.h5"} for z in (0, 1)]
    snapshots = [{"path": box["output"], "format": "galmap"} for box in boxes]
    train = {"halos": snapshots, "inputs": INPUTS, "trees": 5, "output": "series.h5"}
    runner("run", {"mock": {"halos": {"hydro": boxes}}, "train": train})
    forest = package.Forest(runner.directory / "series.h5")
    for redshift in (0.2, 0.7):
        expected = paint_file(runner, "series.h5", halos, {"redshift": redshift})
        assert_same_bits(forest.paint(halos, redshift=redshift), expected)


def test_containers_types_and_layouts_do_not_change_the_result(forest, halos):
    expected = forest.paint(halos)
    table = Table(halos | {"name": ["halo"] * len(halos["vmax"])})
    for variant in (
        table,
        table.as_array(),
        table.to_pandas(),
        table.to_pandas().convert_dtypes(),
        pa.table(halos),
        halos | {"name": table["name"], "inertia": np.ones((len(table), 3, 3))},
        {name: values.astype(">f8") for name, values in halos.items()},
        {name: values[::-1].copy()[::-1] for name, values in halos.items()},
        {name: values.tolist() for name, values in halos.items()},
    ):
        assert_same_bits(forest.paint(variant), expected)
    assert_same_bits(pickle.loads(pickle.dumps(forest)).paint(halos), expected)


def test_astropy_units_are_converted(runner, forest, halos):
    scaled = halos | {
        "dm_mass": (halos["dm_mass"].astype(float) * u.Msun).to(u.kg),
        "vmax": 1000 * halos["vmax"].astype(float) * u.m / u.s,
    }
    np.testing.assert_allclose(forest.paint(scaled)["dm_mass"], halos["dm_mass"], rtol=1e-3)
    with pytest.raises(package.InputError, match="vmax"):
        forest.paint(halos | {"vmax": halos["vmax"] * u.kpc})

    table = package.read(runner.directory / "dark.h5")
    actual = forest.paint(table, match_inputs=False)
    for name in ("id", "x", "vz", "dm_mass"):
        assert np.array_equal(actual[name], table[name]), name


def test_the_header_of_a_table_is_used(runner, forest):
    table = package.read(runner.directory / "dark.h5")
    with pytest.warns(package.GalmapWarning, match="match_inputs=True") as records:
        forest.paint(table)
    assert [record.filename for record in records] == [__file__]
    table.meta["Redshift"] = 3.0
    with pytest.raises(package.InputError, match="trained at redshift"):
        forest.paint(table, match_inputs=True)


def test_units_of_hdf5_datasets_match_the_command(runner, forest, halos):
    with h5py.File(runner.directory / "units.h5", "w") as file:
        file.update(halos | {"dm_mass": 0.7 * halos["dm_mass"]})
        file["dm_mass"].attrs["Units"] = np.bytes_("Msun/h")
    expected = paint_file(runner, "forest.h5", halos, {"path": "units.h5", "h": 0.7})
    with h5py.File(runner.directory / "units.h5") as file:
        assert_same_bits(forest.paint(file, h=0.7), expected)
    np.testing.assert_allclose(expected["dm_mass"], halos["dm_mass"], rtol=1e-6)


def test_vector_columns_and_a_pandas_index_are_used(forest, box, halos):
    velocities = np.stack([box[0][name] for name in ("vx", "vy", "vz")], axis=1)
    columns = {"vx": "vel[0]", "vy": "vel[1]", "vz": "vel[2]"}
    painted = forest.paint(halos | {"vel": velocities}, columns=columns)
    assert np.array_equal(painted["vy"], box[0]["vy"])
    frame = Table(halos | {"id": box[0]["id"]}).to_pandas().set_index("id")
    assert np.array_equal(forest.paint(frame)["id"], box[0]["id"])


def test_a_path_may_start_with_a_tilde(runner, forest, monkeypatch):
    monkeypatch.setenv("HOME", str(runner.directory))
    assert package.Forest("~/forest.h5").path == forest.path


def test_columns_outlive_the_forest(runner, halos):
    masses = package.Forest(runner.directory / "forest.h5").paint(halos)["dm_mass"]
    assert np.array_equal(masses, halos["dm_mass"])
    assert masses.flags.writeable


def test_warnings_reach_the_caller(forest, halos):
    with pytest.warns(package.GalmapWarning, match="unknown redshift") as records:
        forest.paint(halos)
    assert records[0].filename == __file__
    with pytest.warns(package.GalmapWarning, match="has no halos"):
        assert len(forest.paint(dict.fromkeys(INPUTS, ()), redshift=0)["stellar_mass"]) == 0


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda vmax: None, {}, "cannot provide vmax"),
        (lambda vmax: vmax[1:], {}, "vmax has 4999 rows, but dm_mass has 5000"),
        (lambda vmax: vmax[:, None], {}, r"shape \(5000, 1\)"),
        (lambda vmax: vmax.astype(str), {}, "vmax has the type"),
        (lambda vmax: np.where(np.arange(5000) == 6, np.nan, vmax), {}, "row 7.*vmax"),
        (lambda vmax: np.ma.array(vmax, mask=np.arange(5000) == 6), {}, "row 7.*vmax"),
        (lambda vmax: vmax * 1000, {}, "check the units"),
        (lambda vmax: vmax, {"estimate": "draw"}, "did you mean 'estimates'"),
        (lambda vmax: vmax, {"output": "a.h5"}, "only to a job on files"),
        (lambda vmax: vmax, {"seed": "first"}, "seed"),
        (lambda vmax: vmax, {"seed": None}, "seed is None"),
        (lambda vmax: vmax, {"threads": np.array([1, 2])}, "positive integer"),
        (lambda vmax: vmax, {"h": np.longdouble(70)}, "70 is out of range"),
        (lambda vmax: vmax, {"threads": 10**6}, "thread count"),
        (lambda vmax: vmax, {"box_size": 100 * u.Mpc}, "has a unit"),
        (lambda vmax: vmax, {"redshift": 3}, "trained at redshift"),
    ],
)
def test_invalid_input_raises(forest, halos, change, options, message):
    changed = {k: v for k, v in (halos | {"vmax": change(halos["vmax"])}).items() if v is not None}
    with pytest.raises(package.InputError, match=message):
        forest.paint(changed, **options)


def test_invalid_columns_raise(forest, halos):
    for columns, message in [
        (Table(halos).to_pandas().astype(object), "dm_mass has the type object"),
        (halos | {"redshift": 1.0}, r"redshift has the shape \(\)"),
        (halos | {"\udcff": halos["vmax"]}, "not valid Unicode"),
    ]:
        with pytest.raises(package.InputError, match=message):
            forest.paint(columns)


def test_more_rows_than_memory_raise(forest):
    with pytest.raises(package.InputError, match="do not fit"):
        forest.paint({name: np.broadcast_to(1.0, 10**13) for name in INPUTS})


@pytest.mark.parametrize("name", ["absent.h5", "hydro.h5", "params.yml", "."])
def test_a_file_that_is_no_forest_raises(runner, name, capfd):
    with pytest.raises(package.InputError, match=str(runner.directory)):
        package.Forest(runner.directory / name)
    assert capfd.readouterr() == ("", "")
