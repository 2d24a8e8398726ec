"""Prints the calibration figures of doc/fitting-accuracy.md.

It takes two minutes of CPU time, and needs ../shared/data.
"""

import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import yaml
from numpy.typing import NDArray
from redshift_samples import (
    COSMOS_SIX_BANDS,
    DATA,
    ROOT,
    Params,
    Sample,
    compute_redshift_scores,
    load_cosmos2020,
    load_dc2,
)

Columns = dict[str, NDArray[Any]]

UNCALIBRATED_FLAG, STAR_FLAG, QUASAR_FLAG = 256, 512, 1024


class Survey:
    """A default map of a sample's bands, with stars and quasars. `run` executes parameters."""

    def __init__(self, sample: Sample, directory: Path, run: Callable[[Params], object]) -> None:
        self.filters, self.directory, self.run = sample.filters, directory, run
        self.map_path = str(directory / "som.h5")
        run(sample.make_map_params(directory, stars=f"{DATA}/stars/*", quasars=f"{DATA}/quasars/*"))

    def fit(self, sample: Sample, spectra: Sample | None = None) -> Columns:
        """Returns /Galaxies, after calibrating with `spectra` if given."""
        output_path, params = self.directory / "fit.h5", {}
        fit = {"som": self.map_path, "output": str(output_path)}
        if spectra:
            fit["calibration"] = str(self.directory / "calibration.h5")
            photometry = spectra.write_photometry(self.directory / "spectra.h5")
            params["calibrate"] = {
                "som": self.map_path,
                "photometry": photometry | {"redshift": "redshift"},
                "output": fit["calibration"],
            }
        photometry = sample.write_photometry(self.directory / "survey.h5")
        self.run(params | {"fit": fit | {"photometry": photometry}})
        with h5py.File(output_path) as file:
            return {name: column[()] for name, column in file["Galaxies"].items()}

    def simulate_stars(self) -> Sample:
        """Each star template at 20 mean magnitudes from 15 to 23, with noise of 3% in each band."""
        with h5py.File(self.map_path) as file:
            templates = file["Stars/relative_flux"][()]
        flux = np.vstack([templates * 10 ** (0.4 * (23.9 - m)) for m in np.linspace(15, 23, 20)])
        noise = np.random.default_rng(1).normal(size=flux.shape)
        return Sample(self.filters, np.zeros(len(flux)), flux * (1 + 0.03 * noise), 0.03 * flux)


def join_samples(first: Sample, second: Sample) -> Sample:
    columns = (
        np.concatenate([getattr(first, name), getattr(second, name)])
        for name in ("redshift", "flux", "error")
    )
    return Sample(first.filters, *columns)


def split_cosmos2020() -> tuple[Sample, Sample]:
    """Returns three quarters for training, in random order, and a quarter that is held out from
    the built-in correction too."""
    first, second = (load_cosmos2020(COSMOS_SIX_BANDS, is_training=x) for x in (True, False))
    training = join_samples(first, second.select_rows(slice(0, None, 2)))
    order = np.random.default_rng(1).permutation(len(training.redshift))
    return training.select_rows(order), second.select_rows(slice(1, None, 2))


def compute_i_magnitudes(sample: Sample) -> NDArray[Any]:
    return np.asarray(23.9 - 2.5 * np.log10(sample.flux[:, 3]))


def print_row(label: str, scores: dict[str, float], uncovered_fraction: float) -> None:
    print(
        f"| {label} | {scores['count']:,} | {scores['bias']:+.3f} | {scores['NMAD']:.4f} | "
        f"{scores['outlier_fraction']:.2%} | {scores['coverage']:.0%} | {uncovered_fraction:.1%} |",
        flush=True,
    )


def print_scores(label: str, galaxies: Columns, sample: Sample) -> None:
    scores = compute_redshift_scores(galaxies, sample.redshift)
    print_row(label, scores, float(np.mean(galaxies["flags"] & UNCALIBRATED_FLAG > 0)))


def main(directory: Path) -> None:
    def run_galmap(params: Params) -> None:
        path = directory / "params.yml"
        path.write_text(yaml.dump(params, sort_keys=False))
        subprocess.run([ROOT / "build/galmap", "run", path], check=True, stdout=subprocess.DEVNULL)

    training, test = split_cosmos2020()
    survey = Survey(test, directory, run_galmap)
    galaxies = survey.fit(test)
    print_scores("COSMOS2020, uncalibrated", galaxies, test)
    for spectra in (training.select_rows(slice(1000)), training):
        print_scores(f"{len(spectra.redshift):,} spectra", survey.fit(test, spectra), test)
    everything = join_samples(training, test)
    survey.fit(test.select_rows(slice(10)), everything)
    with h5py.File(directory / "calibration.h5") as file:
        scores = compute_redshift_scores(file["Scores/calibrated"], file["Forest/redshift"][()])
        uncovered_fraction = file["Scores"].attrs["Uncovered"] / scores["count"]
    print_row("All spectra, cross-validated", scores, uncovered_fraction)
    stars = survey.fit(survey.simulate_stars())
    for label, flags in (("galaxies", galaxies["flags"]), ("stars", stars["flags"])):
        fractions = [f"{np.mean(flags & flag > 0):.1%}" for flag in (STAR_FLAG, QUASAR_FLAG)]
        print(f"{len(flags)} {label} flagged as stars and as quasars: {', '.join(fractions)}")

    training, test = load_dc2("training"), load_dc2("validation")
    survey = Survey(test, directory, run_galmap)
    print_scores("DC2, uncalibrated", survey.fit(test), test)
    print_scores(f"{len(training.redshift):,} spectra", survey.fit(test, training), test)
    bright = training.select_rows(compute_i_magnitudes(training) < 23)
    faint = test.select_rows(compute_i_magnitudes(test) > 24)
    print_scores("DC2 at i > 24, uncalibrated", survey.fit(faint), faint)
    print_scores(f"{len(bright.redshift):,} spectra at i < 23", survey.fit(faint, bright), faint)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
