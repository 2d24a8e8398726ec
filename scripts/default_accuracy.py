"""Prints the tables of doc/fitting-accuracy.md for default settings. It takes about a minute."""

import importlib
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from redshift_samples import (
    COSMOS_ELEVEN_BANDS,
    COSMOS_SIX_BANDS,
    DATA,
    ROOT,
    Params,
    Sample,
    compute_redshift_scores,
    load_3dhst,
    load_cosmos2020,
    load_dc2,
    run_stages,
)

SAMPLES: dict[str, Callable[[], Sample]] = {
    "COSMOS2020, six bands": lambda: load_cosmos2020(COSMOS_SIX_BANDS, is_training=False),
    "COSMOS2020, eleven bands": lambda: load_cosmos2020(COSMOS_ELEVEN_BANDS, is_training=False),
    "3D-HST": load_3dhst,
    "DC2": lambda: load_dc2("validation"),
}
# The edges of NIRCam's F115W, F150W, F200W, F277W, F356W, F410M and F444W, in microns.
NIRCAM_EDGES = [(1.01, 1.28), (1.33, 1.67), (1.76, 2.23), (2.42, 3.13), (3.14, 3.98), (3.87, 4.3)]
NIRCAM_EDGES += [(3.88, 4.98)]


def fit_sample(
    sample: Sample, directory: Path, photometry_options: Params, **library_options: Any
) -> Params:
    """Returns the columns of /Galaxies."""
    params = sample.make_map_params(directory, **library_options)
    params["fit"] = {
        "som": params["som"]["output"],
        "photometry": sample.write_photometry(directory / "survey.h5") | photometry_options,
        "output": str(directory / "fit.h5"),
    }
    run_stages(params, directory)
    with h5py.File(directory / "fit.h5") as file:
        return {name: column[()] for name, column in file["Galaxies"].items()}


def score_mocks(directory: Path) -> dict[str, tuple[float, float]]:
    """Returns the bias in dex and the coverage of synthetic galaxies at known redshifts."""
    sys.path.append(str(ROOT / "tests" / "reference"))
    mock = importlib.import_module("mock_population")
    populations = mock.read_populations(sorted((DATA / "bc03" / "ssp_2003").glob("*.ised")))
    rng = np.random.default_rng(1)

    def fit_mock(truth: Params, filters: Params, low: float, high: float) -> Params:
        sample = Sample(filters, truth["redshift"], truth["flux"], truth["error"])
        grid = {"min": low, "max": high, "count": round((high - low) / 0.04) + 1}
        return fit_sample(sample, directory, {"redshift": "redshift"}, redshift=grid)

    def score(fit: Params, truth: Params, name: str, rows: Any = ...) -> tuple[float, float]:
        is_covered = (fit[f"{name}_p16"] <= truth[name]) & (truth[name] <= fit[f"{name}_p84"])
        return np.median((fit[name] - truth[name])[rows]), np.mean(is_covered[rows])

    filters = SAMPLES["COSMOS2020, eleven bands"]().filters
    truth = mock.draw_survey(rng, populations, list(map(np.loadtxt, filters.values())), 600)
    fit = fit_mock(truth, filters, 0.28, 1.8)
    is_passive = truth["log_sfr"] - truth["log_stellar_mass"] < -11
    scores = {
        "Mass": score(fit, truth, "log_stellar_mass"),
        "SFR of star-forming galaxies": score(fit, truth, "log_sfr", ~truth["is_quenched"]),
        "Quenched galaxies still quenched": (np.nan, np.mean(fit["log_ssfr"][is_passive] < -10.5)),
    }
    curves = [np.c_[1e4 * np.linspace(*edges, 3), np.ones(3)] for edges in NIRCAM_EDGES]
    filters = {f"band{i}": str(directory / f"band{i}.res") for i in range(len(curves))}
    for path, curve in zip(filters.values(), curves, strict=True):
        np.savetxt(path, curve)
    truth = mock.draw_line_emitters(rng, populations[0], curves, 60)
    fit = fit_mock(truth, filters, 6.6, 7.4)
    return scores | {"Mass of line emitters": score(fit, truth, "log_stellar_mass")}


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        print("| Sample | Galaxies | Bias | NMAD | Outliers | Coverage |\n|---" + "|--:" * 5 + "|")
        for name, load_sample in SAMPLES.items():
            sample = load_sample()
            fit = fit_sample(sample, Path(directory), {})
            scores = compute_redshift_scores(fit, sample.redshift).values()
            print("| {} | {:,} | {:+.4f} | {:.4f} | {:.2%} | {:.0%} |".format(name, *scores))
        print("\n| Synthetic galaxies | Bias, dex | Fraction |\n|---|--:|--:|")
        for name, (bias, fraction) in score_mocks(Path(directory)).items():
            print(f"| {name} | {'' if np.isnan(bias) else f'{bias:+.3f}'} | {fraction:.0%} |")


if __name__ == "__main__":
    main()
