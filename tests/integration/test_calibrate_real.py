"""Calibrated redshifts on COSMOS2020 and DC2, and stars, with default settings."""

import numpy as np
import pytest
from calibration_accuracy import Survey, compute_i_magnitudes
from redshift_samples import COSMOS_SIX_BANDS, compute_redshift_scores, load_cosmos2020, load_dc2

pytestmark = pytest.mark.unsanitized


def create_survey(galmap, sample):
    return Survey(sample, galmap.directory, lambda params: galmap("run", params))


def test_cosmos2020_with_1000_spectra_and_stars(galmap, data):
    training, test = (load_cosmos2020(COSMOS_SIX_BANDS, is_training=x) for x in (True, False))
    survey = create_survey(galmap, test)
    galaxies = survey.fit(
        test, training.select_rows(np.random.default_rng(1).permutation(4630)[:1000])
    )
    scores = compute_redshift_scores(galaxies, test.redshift)
    assert scores["NMAD"] < 0.021 and scores["outlier_fraction"] < 0.048
    assert abs(scores["bias"]) < 0.01 and 0.6 < scores["coverage"] < 0.76

    stars = survey.fit(survey.simulate_stars())
    is_massive = stars["log_stellar_mass"] > 12
    assert is_massive.any() and np.array_equal(stars["flags"] & 2048 > 0, is_massive)


def test_bright_spectra_do_not_degrade_faint_dc2_galaxies(galmap, data):
    training, test = load_dc2("training"), load_dc2("validation").select_rows(slice(3000))
    bright = training.select_rows(compute_i_magnitudes(training) < 23)
    faint = test.select_rows(compute_i_magnitudes(test) > 24)
    survey = create_survey(galmap, test)
    uncalibrated, calibrated = (
        compute_redshift_scores(survey.fit(faint, spectra), faint.redshift)
        for spectra in (None, bright)
    )
    assert calibrated["NMAD"] <= uncalibrated["NMAD"]
    assert calibrated["outlier_fraction"] <= uncalibrated["outlier_fraction"]
