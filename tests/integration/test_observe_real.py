"""Synthetic photometry of galaxies that are painted on the whole of TNG100-1."""

import pytest
import survey_accuracy

pytestmark = pytest.mark.unsanitized


@pytest.fixture(scope="module")
def directory(data, tmp_path_factory):
    directory = tmp_path_factory.mktemp("tng")
    survey_accuracy.paint_whole_box(directory, trees=3, inputs=["dm_mass", "vmax"])
    return directory


def test_painted_magnitudes_are_recovered_without_dust(directory):
    assert max(survey_accuracy.compute_magnitude_residuals(directory).values()) < 0.05


def test_counts_match_those_of_driver(directory):
    residuals = survey_accuracy.compute_count_residuals(directory, 10)
    assert len(residuals) == 5
    assert max(map(abs, residuals.values())) < 0.25
