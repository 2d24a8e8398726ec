"""`run` selects a forest's inputs for paint.halos, so the forest depends on that block."""

import h5py
import numpy as np
import pytest
from painting import decode_names, make_halos, make_paint_params, write_halo_table


@pytest.fixture
def params(galmap):
    """A job that has painted a catalogue without `spin`, and rejected `formation_scale`."""
    halos = make_halos(400, seed=1) | {"formation_scale": np.ones(400)}
    dark_halos = {name: values for name, values in halos.items() if name != "spin"}
    params = make_paint_params(write_halo_table(galmap, "dark.h5", dark_halos), "forest.h5")
    hydro = write_halo_table(galmap, "hydro.h5", halos)
    params["train"] = {"halos": hydro, "targets": ["sfr"], "trees": 5, "output": "forest.h5"}
    assert "omitting formation_scale" in galmap("run", params)
    assert "spin" not in decode_names(galmap.read("forest.h5", "Model")["inputs"])
    return params


def test_resume_trains_again_only_if_the_painted_halos_change(galmap, params):
    params["paint"]["output"] = "other.h5"
    assert "train: finished already" in galmap("run", params, "--resume")
    params["paint"]["halos"] = params["train"]["halos"]
    galmap("run", params, "--resume")
    assert "spin" in decode_names(galmap.read("forest.h5", "Model")["inputs"])


def test_stored_parameters_repeat_the_forest(galmap, params):
    with h5py.File(galmap.directory / "forest.h5") as file:
        stored_yaml = file["Parameters"].attrs["yaml"].decode()
    galmap("train", stored_yaml, "--set", "train.output=repeated.h5")
    assert galmap.read_all_datasets("repeated.h5") == galmap.read_all_datasets("forest.h5")
