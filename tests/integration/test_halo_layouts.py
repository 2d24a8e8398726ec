"""Halo catalogues with other mass definitions, stated units, centred boxes and missing fields."""

import numpy as np
import pytest
from astropy.table import Table
from halo_reference import (
    H,
    generate_trees,
    get_features_error,
    run_features,
    write_consistent_trees,
    write_subfind,
    write_text,
)

ROCKSTAR_METADATA = ["#a = 1.0", f"#Om = 0.3; Ol = 0.7; h = {H}", "#Box size: 50.0 Mpc/h"]


def write_rockstar(galmap, header, row, **keys):
    path = write_text(galmap.directory / "out_0.list", [f"#{header}", *ROCKSTAR_METADATA, row])
    return {"path": path, "format": "rockstar", "dm_fraction": 1} | keys


@pytest.mark.parametrize(
    ("header", "columns", "expected_mass"),
    [
        ("M200b R200b M200b_all M200b M200c", {}, 2e12),
        ("M200b R200b M200b_all M200b M200c", {"dm_mass": "M200b"}, 2e12),
        ("M200b R200b M200b_all M200b M200c", {"dm_mass": "M200c"}, 1e12),
        ("M200b R200b M200b_all Mvir M200c", {}, 1.5e12),
        ("mbound_500c r500c m500c m200b m200c", {}, 2e12),
        ("Mvir Rvir Mvir_all M200b M200c", {"spin": {"name": ["JX", "JY", "JZ"]}}, 2e12),
    ],
)
def test_rockstar_spin_is_divided_by_the_main_mass(galmap, header, columns, expected_mass):
    row = "1 2e12 300 3e12 1.5e12 1e12 200 3e12 0 4e12"
    halos = run_features(
        galmap, write_rockstar(galmap, f"ID {header} Vmax JX JY JZ", row, columns=columns)
    )
    np.testing.assert_allclose(
        [halos["dm_mass"][0], halos["spin"][0]], [expected_mass / H, 2500 / H], rtol=1e-6
    )


def test_renamed_rockstar_columns_keep_the_format_units(galmap):
    header, row = "ID Mass Mvir Vmax Lx Ly Lz Spin", "1 1e12 2e12 200 3e12 0 4e12 0.03"
    columns = {"dm_mass": "Mass", "spin": {"name": ["Lx", "Ly", "Lz"]}}
    halos = run_features(galmap, write_rockstar(galmap, header, row, columns=columns))
    np.testing.assert_allclose(
        [halos["dm_mass"][0], halos["spin"][0]], [1e12 / H, 2500 / H], rtol=1e-6
    )
    source = write_rockstar(galmap, header, row, columns={"spin": "Spin"})
    assert "dimensionless" in get_features_error(galmap, source)


def test_trees_with_another_mass_definition_give_the_same_history(galmap):
    path = write_consistent_trees(galmap.directory / "tree.dat", generate_trees(1, 20))
    source = {"path": path, "format": "consistent-trees"}
    expected = run_features(galmap, source)
    assert expected["mergers"].sum() > 0
    path.write_text(path.read_text().replace("mvir", "M200c"))
    for keys in ({}, {"columns": {"dm_mass": "M200c"}}):
        np.testing.assert_equal(run_features(galmap, source | keys), expected)


def test_subfind_without_mass_types_needs_another_mass(galmap):
    masses = np.array([100, 20, 3], "f4")
    path = write_subfind(
        galmap.directory, {"SubhaloMass": masses, "SubhaloVmax": masses}, [2, 0, 1]
    )
    source = {"path": path, "format": "subfind", "dm_fraction": 1}
    assert "SubhaloMassType" in get_features_error(galmap, source)
    halos = run_features(galmap, source | {"columns": {"dm_mass": "SubhaloMass"}})
    np.testing.assert_allclose(halos["dm_mass"], masses * 1e10 / H, rtol=1e-6)


def write_table(galmap, columns, name="halos.ecsv", units=None, **keys):
    Table(columns, units=units).write(galmap.directory / name, overwrite=True)
    return {"path": name, "format": "table"} | keys


def test_box_centred_on_zero_is_wrapped(galmap):
    positions = {"x": [-49.8, 49.8, -10], "y": [-20, -20, 30], "z": [10, 10, -40]}
    source = write_table(galmap, positions | {"dm_mass": [1e12] * 3}, h=H, box_size=100)
    halos = run_features(galmap, source)
    for name, values in positions.items():
        np.testing.assert_allclose(halos[name], np.mod(values, 100), rtol=1e-6)
    assert list(halos["local_count"]) == [1, 1, 0]
    assert "far outside" in get_features_error(galmap, source | {"box_size": 50})


@pytest.mark.parametrize("name", ["halos.ecsv", "halos.fits"])
def test_units_stated_by_a_table_are_used(galmap, name):
    columns = {"mass": [200.0], "vmax": [1.5e5], "x": [1000.0], "y": [2000.0], "z": [3000.0]}
    units = {"mass": "1e10 Msun", "vmax": "m / s"} | dict.fromkeys("xyz", "kpc")
    source = write_table(galmap, columns, name, units, h=H, box_size=50)
    halos = run_features(galmap, source | {"columns": {"dm_mass": "mass"}})
    np.testing.assert_allclose(
        [halos[key][0] for key in ("dm_mass", "vmax", "y")], [2e12, 150, 2 * H], rtol=1e-6
    )

    source["columns"] = {"dm_mass": {"name": "mass", "unit": "1e10 Msun/h"}}
    message = get_features_error(galmap, source)
    assert "solMass'" in message and "'1e10 Msun/h'" in message
    halos = run_features(galmap, source | {"ignore_file_units": True, "box_size": 5000})
    np.testing.assert_allclose([halos["dm_mass"][0], halos["y"][0]], [2e12 / H, 2000], rtol=1e-6)


def test_masses_in_grams_are_converted_and_other_dimensions_rejected(galmap):
    halos = run_features(galmap, write_table(galmap, {"dm_mass": [1.98841e45]}, units=["g"]))
    np.testing.assert_allclose(halos["dm_mass"], [1e12], rtol=1e-6)
    assert "'K'" in get_features_error(
        galmap, write_table(galmap, {"dm_mass": [1e12]}, units=["K"])
    )


def test_sky_coordinates_are_converted_to_degrees(galmap):
    columns = {"dm_mass": [1e12], "ra": [np.pi / 8], "dec": [2.5]}
    halos = run_features(
        galmap, write_table(galmap, columns, units=[None, "rad", "deg"]), carry=["ra", "dec"]
    )
    np.testing.assert_allclose([halos["ra"][0], halos["dec"][0]], [22.5, 2.5])
    source = write_table(galmap, columns, units=[None, "hourangle", "deg"])
    assert "'hourangle'" in get_features_error(galmap, source, carry=["ra"])


def generate_training_columns():
    random = np.random.default_rng(2)
    mass = 10 ** random.uniform(11, 14, 400)
    return {"dm_mass": mass, "stellar_mass": 0.01 * mass * 10 ** random.normal(0, 0.1, 400)}


def build_training_params(source, input_name):
    return {"train": {"halos": source, "inputs": [input_name], "trees": 5, "output": "forest.h5"}}


@pytest.mark.parametrize(("exponent", "ranks"), [(47, 2), (-60, 1)])
def test_input_beyond_single_precision_is_rejected_or_rescaled(galmap, exponent, ranks):
    columns = generate_training_columns()
    source = write_table(galmap, columns | {"energy": columns["dm_mass"] * 10.0**exponent})
    message = galmap.get_error_message(
        "train", build_training_params(source, "energy"), ranks=ranks
    )
    assert (
        "energy range from" in message
        and f"e{11 + exponent:+03}" in message
        and "factor" in message
    )
    source["columns"] = {"energy": {"name": "energy", "factor": 10.0**-exponent}}
    halos = run_features(galmap, source, inputs=["energy"])
    np.testing.assert_allclose(halos["energy"], columns["dm_mass"], rtol=1e-6)


def test_unknown_redshift_is_checked_as_zero(galmap):
    source = write_table(galmap, generate_training_columns())
    paint = {"forest": "forest.h5", "halos": source, "output": "galaxies.h5"}
    galmap("train", build_training_params(source | {"redshift": 2}, "dm_mass"))
    assert "paint.halos.redshift is not specified" in galmap.get_error_message(
        "paint", {"paint": paint}
    )
    assert "taken to be 0" not in galmap(
        "paint", {"paint": paint | {"halos": source | {"redshift": 2}}}
    )

    galmap("train", build_training_params(source, "dm_mass"))
    assert "taken to be 0" in galmap("paint", {"paint": paint})
    message = galmap.get_error_message(
        "paint", {"paint": paint | {"halos": source | {"redshift": 2}}}
    )
    assert "train.halos.redshift is not specified" in message
