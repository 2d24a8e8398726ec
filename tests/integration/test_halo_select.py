"""`halos.select` in features, train and paint, on synthetic halos."""

import numpy as np
import pytest
from painting import make_halos, make_paint_params, run_train, write_halo_table

BOX_SIZE = 12.0
SELECT = {"stellar_mass": {"min": 1e9}, "mag_g - mag_r": [0.5, 0.8]}


@pytest.fixture
def catalogue(galmap):
    """The columns, their `halos` block, and the ids that SELECT keeps."""
    halos = make_halos(1500, seed=3)
    positions = np.random.default_rng(3).uniform(0, BOX_SIZE, (3, 1500)).astype(np.float32)
    halos |= dict(zip("xyz", positions, strict=True))
    block = write_halo_table(galmap, "halos.h5", halos, box_size=BOX_SIZE, h=0.7, redshift=0)
    colour = halos["mag_g"].astype(float) - halos["mag_r"]
    is_selected = (halos["stellar_mass"] >= 1e9) & (colour >= 0.5) & (colour < 0.8)
    assert 100 < is_selected.sum() < 1000
    return halos, block, halos["id"][is_selected]


def assert_is_subset(subset, whole, expected_ids):
    is_selected = np.isin(whole["id"], expected_ids)
    assert subset.keys() == whole.keys()
    for name, values in whole.items():
        np.testing.assert_array_equal(subset[name], values[is_selected], err_msg=name)


def test_features_counts_unselected_neighbours(galmap, catalogue):
    _, block, expected_ids = catalogue
    galmap("features", {"features": {"halos": block, "output": "whole.h5"}})
    params = {"features": {"halos": block | {"select": SELECT}, "output": "subset.h5"}}
    galmap("features", params, ranks=3)
    subset = galmap.read("subset.h5", "Halos")
    assert_is_subset(subset, galmap.read("whole.h5", "Halos"), expected_ids)
    positions = np.stack([subset[axis] for axis in "xyz"], axis=1)
    expected_counts = np.histogramdd(positions, 4, [(0, BOX_SIZE)] * 3)[0]
    np.testing.assert_array_equal(galmap.read("subset.h5", "Cells")["Counts"], expected_counts)

    params = {"halos": {"path": "subset.h5", "format": "galmap"}, "output": "again.h5"}
    message = galmap.get_error_message(
        "features", {"features": params | {"environment": {"side": 3}}}
    )
    assert "only the rows of a `select` block" in message


def test_train_and_paint_use_selected_rows(galmap, catalogue):
    _, block, expected_ids = catalogue
    options = {"trees": 5, "test_fraction": 0, "targets": ["stellar_mass"]}
    forest = run_train(galmap, block | {"select": SELECT}, output="subset.h5", **options)
    assert len(galmap.read(forest, "Training")["dm_mass"]) == len(expected_ids)

    forest = run_train(galmap, block, **options)
    galmap("paint", make_paint_params(block, forest, output="whole.h5"))
    galmap("paint", make_paint_params(block | {"select": SELECT}, forest), ranks=2)
    subset, whole = (galmap.read(name, "Galaxies") for name in ("galaxies.h5", "whole.h5"))
    assert_is_subset(subset, whole, expected_ids)


@pytest.mark.parametrize(
    ("select", "expected"),
    [
        ({"stelar_mass": {"min": 1}}, "the nearest name is 'stellar_mass'"),
        ({"vmax": [2, 1]}, "the range [2, 1] is empty"),
        ({"vmax": {}}, "has no bound"),
        ({"dm_mass": {"min": 1e20}}, "keeps none of the 1500 rows"),
    ],
)
def test_invalid_selection_is_rejected(galmap, catalogue, select, expected):
    params = {"features": {"halos": catalogue[1] | {"select": select}, "output": "subset.h5"}}
    assert expected in galmap.get_error_message("features", params)
