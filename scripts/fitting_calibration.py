"""Prints the interval coverage and prior tables of doc/fitting-accuracy.md, for any map.

`galmap mock` draws the galaxies from the map's library, so their true properties are known.
"""

import argparse
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import yaml
from numpy.typing import NDArray

PROGRAM = Path(__file__).resolve().parents[1] / "build" / "galmap"
MASS = "log_stellar_mass"
Columns = dict[str, NDArray[np.float64]]


class MockSurvey:
    def __init__(self, directory: Path, library: Path, som: Path, count: int) -> None:
        self.directory, self.library, self.som, self.count = directory, library, som, count
        with h5py.File(som) as file:
            self.bands = [name.decode() for name in file["Bands/name"]]

    def run_stage(self, stage: str, section: dict[str, Any], output: str) -> Columns:
        (self.directory / "params.yml").write_text(yaml.safe_dump({stage: section}))
        command = [str(PROGRAM), stage, "params.yml"]
        subprocess.run(command, cwd=self.directory, check=True, stdout=subprocess.DEVNULL)
        with h5py.File(self.directory / output) as file:
            return {name: column[()] for name, column in file["Galaxies"].items()}

    def generate_photometry(self, **options: Any) -> Columns:
        photometry = {"library": str(self.library), "count": self.count, "output": "mock.h5"}
        return self.run_stage("mock", {"photometry": photometry | options}, "mock.h5")

    def run_fit(self, output: str = "fit.h5", **options: Any) -> Columns:
        bands = {band: [f"f_{band}", f"e_{band}"] for band in self.bands}
        photometry = {"path": "mock.h5", "redshift": "redshift", "unit": "uJy", "bands": bands}
        fit = {"som": str(self.som), "photometry": photometry, "error_floor": 0, "output": output}
        return self.run_stage("fit", fit | options, output)


def format_coverage(fitted: Columns, truth: Columns, name: str) -> str:
    true_values = truth[f"true_{name}"]
    is_covered = (fitted[f"{name}_p16"] <= true_values) & (true_values <= fitted[f"{name}_p84"])
    return f"{100 * is_covered[np.isfinite(fitted[name])].mean():.0f}%"


def print_calibration(survey: MockSurvey) -> None:
    print(
        "| S/N per band | Mass covered: `posterior`, `exact` | SFR covered | Difference, dex rms |"
    )
    print("|--:|--:|--:|--:|")
    for signal_to_noise in (3, 10, 30, 100):
        truth = survey.generate_photometry(
            population="uniform", missing=0.15, depth=50, calibration=1 / signal_to_noise
        )
        fits = [survey.run_fit(method=method) for method in ("posterior", "exact")]
        covered = [
            ", ".join(format_coverage(fit, truth, name) for fit in fits)
            for name in (MASS, "log_sfr")
        ]
        rms_difference = np.sqrt(np.nanmean((fits[0][MASS] - fits[1][MASS]) ** 2))
        print(f"| {signal_to_noise} | {' | '.join(covered)} | {rms_difference:.3f} |")


def print_priors(survey: MockSurvey) -> None:
    print("\n| Prior | Mass: bias, scatter | SFR | Age | Mass covered |\n|---|--:|--:|--:|--:|")
    truth = survey.generate_photometry(population="realistic", depth=24.5)
    fits = {"none": survey.run_fit("flat.h5")}
    for method, floor in [("density", 0.2), ("prune", 0.2), ("prune", 0.5)]:
        prior = {"occupancy": "flat.h5", "method": method, "floor": floor}
        fits[f"`{method}`, floor {floor}"] = survey.run_fit(prior=prior)
    for label, fitted in fits.items():
        residuals = [fitted[name] - truth[f"true_{name}"] for name in (MASS, "log_sfr", "log_age")]
        fields = [
            f"{np.nanmean(residual):+.3f}, {np.nanstd(residual):.3f}" for residual in residuals
        ]
        print(f"| {label} | {' | '.join(fields)} | {format_coverage(fitted, truth, MASS)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=Path)
    parser.add_argument("som", type=Path)
    parser.add_argument("--count", type=int, default=20000, help="galaxies in each mock")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        files = arguments.library.resolve(), arguments.som.resolve()
        survey = MockSurvey(Path(directory), *files, arguments.count)
        print_calibration(survey)
        print_priors(survey)


if __name__ == "__main__":
    main()
