"""The examples in run/, compared with other codes' masses and with spectroscopic redshifts."""

import default_accuracy
import h5py
import pytest
import yaml
from conftest import ROOT
from redshift_samples import compute_redshift_scores

pytestmark = pytest.mark.unsanitized


def load_example(name, data):
    text = (ROOT / f"run/{name}.yml").read_text()
    return yaml.safe_load(text.replace("../shared/data", str(data)))


def run_comparison(galmap, params, stage="run"):
    galmap(stage, params)
    with h5py.File(galmap.directory / params["fit"]["output"]) as file:
        (comparison,) = file["Comparison"].values()
        return dict(comparison.attrs)


@pytest.mark.parametrize(
    ("sample", "min_galaxy_count", "max_nmad"), [("massive", 192, 0.15), ("faint", 780, 0.19)]
)
def test_masses_agree_with_fast(galmap, data, sample, min_galaxy_count, max_nmad):
    params = load_example(f"3dhst-{sample}", data)
    scores = run_comparison(galmap, params)
    assert len(galmap.read(params["library"]["output"], "Models")["age"]) == 13776
    assert scores["count"] >= min_galaxy_count
    assert scores["NMAD"] <= max_nmad and scores["outlier_fraction"] <= 0.04


def test_exact_masses_agree_with_lephare(galmap, data):
    params = load_example("3dhst-massive", data)
    path = data / "sed/reference/lephare_fit_3dhst_massive_z1.csv"
    bands = {band: [f"f_{band}", f"e_{band}"] for band in params["library"]["filters"]}
    params["fit"] |= {
        "method": "exact",
        "photometry": {"path": path, "redshift": "z_fit", "unit": "uJy", "bands": bands},
        "compare": {"path": path, "columns": {"log_stellar_mass": "lp_mass_med"}},
    }
    scores = run_comparison(galmap, params)
    assert scores["count"] == 192 and scores["sigma_F"] <= 0.03


def test_zero_points_agree_with_the_survey(galmap, data):
    params = load_example("3dhst-massive", data)
    params["library"] |= {"tau": [3e8, 1e9, 1e10], "redshift": {"min": 0.4, "max": 2, "count": 17}}
    params["som"]["shape"] = [30, 20]
    params["fit"]["zero_points"] = True
    bands = params["fit"]["photometry"]["bands"].values()
    published = [band.pop("factor") if "factor" in band else 1 for band in bands]
    galmap("run", params)
    ratio = galmap.read(params["fit"]["output"], "ZeroPoints")["factor"] / published
    assert ratio / ratio.mean() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("name", ["3dhst-massive", "cosmos2020", "hdfn"])
def test_redshifts_agree_with_spectroscopy(galmap, data, name):
    params = load_example(name, data)
    library, photometry = params["library"], params["fit"]["photometry"]
    if "redshift" in photometry:
        del library["age"], photometry["redshift"]
        params["fit"]["compare"] = {"path": photometry["path"], "columns": {"redshift": "z_spec"}}
    # A coarser grid than in the examples, to reduce the run time.
    library |= {
        "nebular": True,
        "tau": [3e8, 1e9, 3e9, 1e10],
        "redshift": {"min": 0, "max": 6, "count": 101},
    }
    params["som"]["shape"] = [40, 30]
    scores = run_comparison(galmap, params)
    assert scores["count"] >= 100
    assert scores["NMAD"] <= 0.05 and scores["outlier_fraction"] <= 0.1


@pytest.mark.parametrize(
    ("name", "galaxy_count", "max_nmad"),
    [("dc2", 20449, 0.048), ("cosmos2020-spectroscopic", 9249, 0.026)],
)
def test_published_catalogues_are_fitted_as_they_stand(galmap, data, name, galaxy_count, max_nmad):
    scores = run_comparison(galmap, load_example(name, data))
    assert scores["count"] == galaxy_count and scores["NMAD"] <= max_nmad


@pytest.mark.parametrize(
    ("name", "max_nmad"),
    [("COSMOS2020, six bands", 0.028), ("COSMOS2020, eleven bands", 0.026), ("DC2", 0.048)],
)
def test_default_redshifts_meet_their_floors(tmp_path, data, name, max_nmad):
    sample = default_accuracy.SAMPLES[name]()
    scores = compute_redshift_scores(
        default_accuracy.fit_sample(sample, tmp_path, {}), sample.redshift
    )
    assert scores["NMAD"] <= max_nmad and scores["outlier_fraction"] <= 0.05
    assert abs(scores["bias"]) <= 0.01 and 0.6 <= scores["coverage"] <= 0.76


def test_default_properties_of_other_histories_and_dust(tmp_path, data):
    scores = default_accuracy.score_mocks(tmp_path)
    for name in "Mass", "SFR of star-forming galaxies":
        bias, coverage = scores[name]
        assert abs(bias) <= 0.1 and 0.6 <= coverage <= 0.76
    assert scores["Quenched galaxies still quenched"][1] >= 0.95
    assert abs(scores["Mass of line emitters"][0]) <= 0.2
