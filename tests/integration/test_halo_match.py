"""Training on a hydrodynamic run's galaxies with the inputs of matched dark-matter-only halos."""

import numpy as np
import pytest
from halo_reference import write_hdf5, write_text

HALO_COUNT = 300
RANDOM = np.random.default_rng(0)
MASS = (10 ** RANDOM.uniform(10, 14, HALO_COUNT)).astype(np.float32)
STELLAR_MASS = MASS / 50
DARK_ROW = RANDOM.permutation(HALO_COUNT)  # each galaxy's row in the dark-matter-only run
IS_MATCHED = np.arange(HALO_COUNT) % 10 > 0
DARK_ID = np.where(IS_MATCHED, DARK_ROW + 2**54, -1)


def build_train_params(galmap, **match):
    hydro = {"dm_mass": MASS, "vmax": np.full(HALO_COUNT, 999.0), "stellar_mass": STELLAR_MASS}
    dark = {"id": np.arange(HALO_COUNT) + 2**54, "dm_mass": 1.1 * MASS[np.argsort(DARK_ROW)]}
    dark["vmax"] = np.cbrt(dark["dm_mass"]) / 60
    dark_halos = {"path": write_hdf5(galmap.directory / "dark.h5", dark), "format": "table"}
    train = {
        "halos": {"path": write_hdf5(galmap.directory / "hydro.h5", hydro), "format": "table"},
        "match": {"halos": dark_halos, **match},
        "trees": 4,
        "test_fraction": 0,
        "output": "forest.h5",
    }
    return {"train": train}


def write_match_table(galmap, hydro_ids, dark_ids):
    lines = [f"{hydro},{dark}" for hydro, dark in zip(hydro_ids, dark_ids, strict=True)]
    path = write_text(galmap.directory / "pairs.csv", ["full,dark", *lines])
    return {"path": path, "hydro_id": "full", "dark_id": "dark"}


@pytest.mark.parametrize("by_row", [False, True])
def test_galaxy_gets_inputs_of_matched_halo(galmap, by_row):
    match = write_match_table(galmap, np.arange(HALO_COUNT)[::-1], DARK_ID[::-1])
    if by_row:
        path = write_hdf5(galmap.directory / "pairs.h5", {"Snapshot_99/SubhaloIndexDark": DARK_ID})
        match = {"path": path, "dark_id": "Snapshot_99/SubhaloIndexDark"}
    galmap("train", build_train_params(galmap, **match), ranks=3 if by_row else 1)
    rows = galmap.read("forest.h5", "Training")
    np.testing.assert_allclose(
        np.sort(rows["stellar_mass"]), np.sort(STELLAR_MASS[IS_MATCHED]), rtol=1e-5
    )
    np.testing.assert_allclose(rows["dm_mass"], 55 * rows["stellar_mass"], rtol=1e-5)
    np.testing.assert_allclose(rows["vmax"], np.cbrt(rows["dm_mass"]) / 60, rtol=1e-5)


@pytest.mark.parametrize(
    ("hydro_ids", "dark_ids", "expected_message"),
    [
        (DARK_ID, np.arange(HALO_COUNT), "no pair"),
        (np.arange(HALO_COUNT), np.roll(DARK_ID, 1), "agree in mass"),
        ([1, 1], DARK_ID[1:3], "two pairs"),
    ],
)
def test_invalid_match_table_is_rejected(galmap, hydro_ids, dark_ids, expected_message):
    assert expected_message in galmap.get_error_message(
        "train", build_train_params(galmap, **write_match_table(galmap, hydro_ids, dark_ids))
    )
