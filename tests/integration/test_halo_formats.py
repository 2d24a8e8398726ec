"""Each catalogue format against its column definitions, on synthetic and real files."""

import h5py
import numpy as np
import pytest
from astropy.table import Table
from halo_reference import (
    ENVIRONMENT_COLUMNS,
    H,
    compute_reference_environment,
    get_features_error,
    run_features,
    write_hdf5,
    write_subfind,
    write_text,
)

BANDS = "UBVKgriz"
ROCKSTAR_LINES = [
    "#ID DescID Mvir Vmax Vrms X Y Z VX JX JY JZ Spin Orig PID",
    "#a = 0.500000",
    f"#Om = 0.300000; Ol = 0.700000; h = {H}",
    "#Particle mass: 1.0e+08 Msun/h",
    "#Box size: 50.000000 Mpc/h",
    "7 -1 1e12 200 180 1 2 3 -40 3e12 0 4e12 0.03 9007199254740993 -1",
    "9007199254740993 -1 2e11 110 90 50 -0.001 4 25 0 1e11 0 0.04 5 7",
]


def assert_columns(actual, expected):
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, rtol=1e-6, err_msg=name)


def read_header(galmap):
    with h5py.File(galmap.directory / "features.h5") as file:
        return dict(file["Header"].attrs) | dict(file["Cosmology"].attrs)


def write_rockstar(galmap, lines, name="out_3.list"):
    return {"path": write_text(galmap.directory / name, lines), "format": "rockstar"}


def convert_subfind_fields(subhalos, h, kpc_per_unit=1.0, dm_fraction=1.0):
    """Returns the galmap columns expected from Subfind's fields."""
    field = {name: subhalos[name][()].astype(float) for name in subhalos if "Mostbound" not in name}
    expected = {
        "id": np.arange(len(field["SubhaloVmax"])),
        "dm_mass": field["SubhaloMassType"][:, 1] * 1e10 / h * dm_fraction,
        "velocity_dispersion": field["SubhaloVelDisp"],
        "vmax": field["SubhaloVmax"],
        "spin": np.linalg.norm(field["SubhaloSpin"], axis=1) * kpc_per_unit / h,
    } | dict(zip("xyz", field["SubhaloPos"].T * kpc_per_unit / 1000, strict=True))
    if "SubhaloSFR" in field:
        stellar_mass = field["SubhaloMassType"][:, 4]
        expected |= {
            "gas_mass": field["SubhaloMassType"][:, 0] * 1e10 / h,
            "stellar_mass": stellar_mass * 1e10 / h,
            "bh_mass": field["SubhaloBHMass"] * 1e10 / h,
            "sfr": field["SubhaloSFR"],
            "metallicity": field["SubhaloGasMetallicity"],
        }
        for band, values in zip(BANDS, field["SubhaloStellarPhotometrics"].T, strict=True):
            expected[f"mag_{band}"] = np.where(stellar_mass > 0, values, np.nan)
    return expected


def generate_subhalos(count, hydro):
    random = np.random.default_rng(count)
    shapes = {"MassType": (6,), "VelDisp": (), "Vmax": (), "Spin": (3,), "Pos": (3,), "Vel": (3,)}
    if hydro:
        shapes |= {"BHMass": (), "SFR": (), "GasMetallicity": (), "StellarPhotometrics": (8,)}
    subhalos = {
        f"Subhalo{name}": random.uniform(1, 49, (count, *shape)).astype(np.float32)
        for name, shape in shapes.items()
    }
    subhalos["SubhaloGrNr"] = np.arange(count) // 4
    subhalos["SubhaloMassType"][:: 3 if hydro else 1, [0, 4]] = 0
    if hydro:
        subhalos["SubhaloStellarPhotometrics"][::3] = 1e37
    return subhalos


@pytest.mark.parametrize("ranks", [1, 3])
def test_subfind_chunks(galmap, ranks):
    subhalos = generate_subhalos(30, hydro=True)
    path = write_subfind(galmap.directory, subhalos, [0, 3, 5, 0, 1, 2, 3, 4, 2, 3, 6, 1])
    if ranks == 1:
        path = sorted(file.name for file in galmap.directory.glob(path))
    halos = {"path": path, "format": "subfind"}
    actual = run_features(galmap, halos, ranks=ranks, carry=["is_satellite", "vy"])
    assert_columns(actual, convert_subfind_fields(subhalos, H))
    assert_columns(actual, {"is_satellite": np.arange(30) % 4 > 0})
    assert_columns(actual, {"vy": subhalos["SubhaloVel"][:, 1]})


def test_dark_matter_only_gadget4(galmap):
    subhalos = generate_subhalos(12, hydro=False)
    path = write_subfind(galmap.directory, subhalos, [5, 7], redshift=2, gadget4=True)
    actual = run_features(galmap, {"path": path, "format": "subfind"})
    assert_columns(actual, convert_subfind_fields(subhalos, H, kpc_per_unit=1000, dm_fraction=0.8))
    assert "stellar_mass" not in actual
    assert_columns(read_header(galmap), {"BoxSize": 50, "Redshift": 2, "DarkMatterOnly": 1})


def test_incomplete_or_mixed_chunks_are_rejected(galmap):
    subhalos = generate_subhalos(12, hydro=True)
    halos = {"path": write_subfind(galmap.directory, subhalos, [4, 4, 4]), "format": "subfind"}
    (galmap.directory / "fof_subhalo_tab_099.1.hdf5").unlink()
    assert "incomplete" in get_features_error(galmap, halos, ranks=2)
    assert len(run_features(galmap, halos | {"partial": True})["id"]) == 8

    write_subfind(galmap.directory, subhalos, [4, 4, 4], snapshot=50, redshift=1)
    mixed = [halos["path"], "fof_subhalo_tab_050.1.hdf5"]
    assert "another snapshot" in get_features_error(galmap, halos | {"path": mixed})


@pytest.mark.parametrize("name", ["out_3.list", "out_3.list.gz"])
def test_rockstar(galmap, name):
    actual = run_features(
        galmap, write_rockstar(galmap, ROCKSTAR_LINES, name), carry=["vx", "is_satellite", "Orig"]
    )
    assert actual["id"].tolist() == [7, 2**53 + 1]
    assert actual["Orig"].tolist() == [2**53 + 1, 5]
    expected = {
        "dm_mass": np.array([1e12, 2e11]) / H * 0.843,
        "velocity_dispersion": np.array([180, 90]) / np.sqrt(3),
        "spin": np.array([5000, 500]) / H,
        "x": [1, 0],
        "y": [2, 49.999],
        "vx": [-40, 25],
        "is_satellite": [0, 1],
    }
    assert_columns(actual, expected)
    assert_columns(read_header(galmap), {"BoxSize": 50, "Redshift": 1, "ParticleMass": 1e8, "h": H})


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("9007199254740993 -1 2e11", "7 -1 2e11", "id 7 is repeated"),
        ("2e11", "-2e11", ":7: dm_mass (from Mvir) is -"),
        ("2e11", "nan", ":7: dm_mass (from Mvir) is nan"),
        ("2e11", "inf", ":7: dm_mass (from Mvir) is inf"),
        ("-0.001", "2000", "far outside the box"),
        ("Mvir", "Mass", "no Mvir column"),
        (f"; h = {H}", "", "needs `h`"),
    ],
)
def test_invalid_rockstar_is_rejected(galmap, old, new, expected_message):
    halos = write_rockstar(galmap, [line.replace(old, new) for line in ROCKSTAR_LINES])
    assert expected_message in get_features_error(
        galmap, halos, ranks=2 if "repeated" in expected_message else 1
    )


@pytest.mark.parametrize(("name", "invalid_value"), [("out.list", "-2e11"), ("out.gz", "text")])
def test_error_on_later_rank_reports_line_number(galmap, name, invalid_value):
    lines = ROCKSTAR_LINES[:5] + [f"{i} {ROCKSTAR_LINES[5][2:]}\n# a comment" for i in range(9000)]
    lines[8005] = ROCKSTAR_LINES[6].replace("2e11", invalid_value)
    halos = {"path": write_text(galmap.directory / name, lines), "format": "rockstar"}
    assert f"{name}:16006: " in get_features_error(galmap, halos, ranks=2)


def test_remapped_finder_column_keeps_its_unit(galmap):
    halos = write_rockstar(galmap, [line.replace("Orig", "M200b") for line in ROCKSTAR_LINES])
    actual = run_features(galmap, halos | {"columns": {"dm_mass": "M200b"}})
    assert_columns(actual, {"dm_mass": np.array([2**53, 5]) / H * 0.843})


def test_cosmosim_without_ids_or_scale_factors(galmap):
    lines = ['"row_id","A__B__Mvir","A__B__snapnum"', "1,1e12,125", "2,2e12,125"]
    halos = {
        "path": write_text(galmap.directory / "query.csv", lines),
        "format": "cosmosim",
        "h": 1,
    }
    assert_columns(run_features(galmap, halos), {"id": [0, 1], "dm_mass": [0.843e12, 1.686e12]})
    write_text(halos["path"], [*lines, "3,1e12,124"])
    assert "several snapshots" in get_features_error(galmap, halos)


def test_row_truncated_after_id_is_not_read_as_tree_count(galmap):
    assert "truncated" in get_features_error(
        galmap, write_rockstar(galmap, [*ROCKSTAR_LINES[:-2], "7"])
    )


def test_scalars_and_arrays_in_an_hdf5_table(galmap):
    columns = {"z": 0.5, "dm_mass": [1e12, 2e12], "vel": [[1, 2, 3], [4, 5, 6]]}
    halos = {"path": write_hdf5(galmap.directory / "halos.h5", columns), "format": "table"}
    actual = run_features(galmap, halos | {"columns": {"vy": "vel[1]"}}, carry=["vy"])
    assert_columns(actual, {"dm_mass": [1e12, 2e12], "vy": [2, 5]})


def test_plain_scaled_and_array_columns_of_fits(galmap):
    position = np.arange(12.0).reshape(4, 3)
    columns = {
        "name": ["a", "bc", "", "def"],
        "id": np.arange(4, dtype="u4") + 2**31,  # stored with an offset
        "pos": position,
        "vel": -position.astype("f4"),
        "dm_mass": 10 ** np.arange(10, 14),
    }
    Table(columns).write(galmap.directory / "halos.fits")
    mapped = {"x": "pos[0]", "y": "pos[1]", "z": "pos[2]", "vx": "vel[2]"}
    actual = run_features(
        galmap, {"path": "halos.fits", "format": "table", "columns": mapped}, carry="vx"
    )
    expected = {"z": position[:, 2], "vx": -position[:, 2], "dm_mass": columns["dm_mass"]}
    assert_columns(actual, expected)
    assert actual["id"].tolist() == columns["id"].tolist()


def test_redshift_column_is_not_read_as_position(galmap):
    path = write_text(galmap.directory / "halos.csv", ["dm_mass,X,Y,Z,z", "1e12,1,2,3,0.5"])
    assert_columns(run_features(galmap, {"path": path, "format": "table"}), {"z": [3]})


def test_deferred_columns(galmap):
    random = np.random.default_rng(3)
    extra = {f"extra{n}": random.random(500) for n in range(20)}
    columns = extra | {axis: random.uniform(0, 9, 500) for axis in "xyz"}
    columns |= {"id": random.permutation(500), "dm_mass": np.full(500, 1e12)}
    halos = {"path": write_hdf5(galmap.directory / "wide.h5", columns), "format": "table"}
    actual = run_features(galmap, halos | {"box_size": 9, "h": H}, ranks=3, carry=list(extra))
    assert_columns({name: actual[name][columns["id"]] for name in columns}, columns)


def test_rockstar_files_of_two_snapshots_are_rejected(galmap):
    write_rockstar(galmap, ROCKSTAR_LINES[:-1], "out_3.list")
    later_lines = [ROCKSTAR_LINES[0], "#a = 0.6", *ROCKSTAR_LINES[2:-2], ROCKSTAR_LINES[-1]]
    assert "one snapshot" in get_features_error(
        galmap, write_rockstar(galmap, later_lines, "out_4.list") | {"path": "out_*"}
    )


def test_duplicate_among_many_shuffled_ids_is_rejected(galmap):
    ids = np.random.default_rng(0).permutation(700_000) * 2**33
    halos = {"path": "halos.h5", "format": "table"}
    write_hdf5(galmap.directory / "halos.h5", {"id": ids, "vmax": np.ones(len(ids))})
    assert len(run_features(galmap, halos)["id"]) == len(ids)
    ids[-1] = ids[0]
    write_hdf5(galmap.directory / "halos.h5", {"id": ids, "vmax": np.ones(len(ids))})
    assert f"id {ids[0]} is repeated" in get_features_error(galmap, halos, ranks=2)


@pytest.mark.parametrize("name", ["halos.csv", "halos.fits"])
def test_table_with_other_names_and_units(galmap, name):
    rows = {"m": [1.5, 20.0], "logs": [9.0, 10.5], "jx": [3.0, 0], "jy": [4.0, 0], "jz": [0, 2.0]}
    rows |= {"VMAX": [90.0, 210.0], "z": [0.5, 0.5], "rate": [2e9, 0], "mag_r": [-20.5, 1e37]}
    Table(rows).write(galmap.directory / name)
    columns = {
        "dm_mass": {"name": "m", "unit": "1e10 Msun/h"},
        "stellar_mass": {"name": "logs", "unit": "log10(Msun h^-1)"},
        "spin": {"name": ["jx", "jy", "jz"], "unit": "(ckpc/h)(km/s)"},
        "sfr": {"name": "rate", "unit": "Msun/Gyr"},
    }
    halos = {"path": name, "format": "table", "h": H, "redshift": 1, "columns": columns}
    actual = run_features(galmap, halos)
    expected = {
        "id": [0, 1],
        "dm_mass": np.array([1.5e10, 2e11]) / H,
        "stellar_mass": 10 ** np.array([9, 10.5]) / H,
        "spin": np.array([5, 2]) / H / 2,
        "vmax": [90, 210],
        "sfr": [2, 0],
        "mag_r": [-20.5, np.nan],
    }
    assert_columns(actual, expected)
    assert "z" not in actual


@pytest.mark.parametrize(
    ("columns", "expected_message"),
    [
        ({"dm_mass": "mass"}, "specify the unit of mass"),
        ({"dm_mass": "mas"}, "mass"),
        ({"dm_mass": {"name": "mass", "unit": "km/s"}}, "cannot be converted to Msun"),
        ({"dm_mass": {"name": "mass", "unit": "stones"}}, "cannot read the unit"),
        ({"dm_mass": {"name": "mass", "unit": "1e10 Msun/h"}}, "needs `h`"),
        ({"halo_mass": {"name": "mass", "unit": "Msun"}}, "spelling"),
        ({"stelar_mass": "mass"}, "did you mean 'stellar_mass'"),
    ],
)
def test_invalid_column_mapping_is_rejected(galmap, columns, expected_message):
    path = write_text(galmap.directory / "halos.csv", ["id,mass,vmax", "1,25,100", "2,300,200"])
    assert expected_message in get_features_error(
        galmap, {"path": path, "format": "table", "columns": columns}
    )


@pytest.mark.parametrize(
    ("name", "partial", "kpc_per_unit", "dm_fraction"),
    [
        ("hydro/tng100-1_groups_repacked.hdf5", False, 1, 1),
        ("subfind/tng100-1_chunks/*.hdf5", True, 1, 1),
        ("subfind/gadget4/*.hdf5", True, 1000, 1 - 0.0486 / 0.3089),
    ],
)
def test_real_subfind(galmap, data, name, partial, kpc_per_unit, dm_fraction):
    halos = {"path": data / "halos" / name, "format": "subfind"}
    if partial:
        assert "incomplete" in get_features_error(galmap, halos)
    actual = run_features(galmap, halos | {"partial": partial}, carry=["is_satellite"])
    with h5py.File(max((data / "halos").glob(name), key=lambda path: path.stat().st_size)) as file:
        assert_columns(
            actual, convert_subfind_fields(file["Subhalo"], 0.6774, kpc_per_unit, dm_fraction)
        )
        if not partial:
            centrals = file["Group/GroupFirstSub"][()]
            assert np.flatnonzero(actual["is_satellite"] == 0).tolist() == centrals.tolist()


@pytest.mark.parametrize(
    ("name", "mass", "h", "scale"),
    [
        ("rockstar/foggie_z0/out_0.list", "mvir", 0.7, 1),
        ("rockstar/foggie_z2/halos_0.3.ascii", "mbound_vir", 0.695, 0.332889),
        ("rockstar/tangos/out_14.list", "mvir", 0.701, 0.309249),
        ("ctrees/bolshoiplanck_hlist_0.07812.list", "mvir", 0.68, 0.07812),
        ("ctrees/bolshoiTestTrees.dat", "mvir", 0.7, 1.0003),
    ],
)
def test_real_rockstar_family(galmap, data, name, mass, h, scale):
    path = data / "halos" / name
    halos = {"path": path, "format": "consistent-trees" if name.endswith("dat") else "rockstar"}
    if name.endswith("ascii"):
        assert "incomplete" in get_features_error(galmap, halos)
        halos["partial"] = True
    actual = run_features(galmap, halos)

    lines = path.read_text().lower().splitlines()
    names = [token.split("(")[0] for token in lines[0].lstrip("#").split()]
    rows = np.loadtxt([line for line in lines[1:] if " " in line.strip()])
    rows = rows[rows[:, names.index("scale")] == scale] if "scale" in names else rows
    column = dict(zip(names, rows[np.argsort(rows[:, names.index("id")])].T, strict=True))
    momentum = np.linalg.norm([column["jx"], column["jy"], column["jz"]], axis=0)
    expected = {
        "dm_mass": column[mass] / h * 0.843,
        "velocity_dispersion": column["vrms"] / np.sqrt(3),
        "spin": 1000 * momentum / column[mass] / h,
    }
    assert_columns(actual, expected | {key: column[key] for key in ["id", "vmax", "x", "y", "z"]})
    assert_columns(read_header(galmap), {"Scale-factor": scale, "h": h})
    if "foggie_z0" in name:
        position = np.stack([actual[axis] for axis in "xyz"], axis=1)
        expected = compute_reference_environment(position, actual["dm_mass"], 25, h, 2, 5e10)
        assert_columns(actual, {key: expected[key] for key in ENVIRONMENT_COLUMNS})


@pytest.mark.parametrize(
    ("name", "kind", "expected_message"),
    [
        ("ctrees/tangos_header_only_tree_0_0_0.dat", "consistent-trees", "11"),
        ("cosmosim/mdpl2_TestTree.csv", "cosmosim", "header"),
    ],
)
def test_real_invalid_files_are_rejected(galmap, data, name, kind, expected_message):
    message = get_features_error(galmap, {"path": data / "halos" / name, "format": kind, "h": H})
    assert name in message
    assert expected_message in message


def test_real_tables(galmap, data):
    path = data / "halos/hydro/eagle_refl0050_z0.csv"
    columns = {"dm_mass": "DMmass", "stellar_mass": "Starmass", "metallicity": "Z"}
    actual = run_features(galmap, {"path": path, "format": "table", "columns": columns})
    rows = Table.read(path)
    assert_columns(actual, {name: rows[file_name] for name, file_name in columns.items()})
    assert_columns(actual, {"vmax": rows["Vmax"], "sfr": rows["SFR"]})

    path = data / "halos/hydro/tng100-1_centrals_pos.csv"
    columns = {axis: {"name": f"pos_{axis}", "unit": "ckpc/h"} for axis in "xyz"}
    columns |= {"id": "SubfindID", "dm_mass": {"name": "mass_dm", "unit": "1e10 Msun/h"}}
    halos = {"path": path, "format": "table", "columns": columns, "h": 0.6774, "box_size": 75}
    actual = run_features(galmap, halos)
    rows = np.sort(Table.read(path).as_array(), order="SubfindID")
    assert_columns(actual, {"x": rows["pos_x"] / 1000, "dm_mass": rows["mass_dm"] * 1e10 / 0.6774})
