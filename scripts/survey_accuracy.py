"""Prints the accuracy tables of doc/observe.md, from TNG100-1. It takes about two minutes."""

import tempfile
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import yaml
from redshift_samples import (
    COSMOS_SIX_BANDS,
    DATA,
    ROOT,
    SSP_PATHS,
    Params,
    Sample,
    compute_redshift_scores,
    load_cosmos2020,
    load_dc2,
    run_stages,
)

HYDRO = DATA.parent / "halos" / "hydro"
EAZY_FILTERS = str(DATA / "filters" / "eazy" / "FILTER.RES.latest")
SDSS_FILTERS = {band: {"file": EAZY_FILTERS, "number": 157 + i} for i, band in enumerate("griz")}
LSST_DEPTHS = {"u": 26.1, "g": 27.4, "r": 27.5, "i": 26.8, "z": 26.1, "y": 24.9}
MAX_FITTED_COUNT = 5000


def read_galaxies(path: Path) -> Params:
    with h5py.File(path) as file:
        return {name: column[()] for name, column in file["Galaxies"].items()}


def paint_whole_box(directory: Path, **train_options: Any) -> None:
    """Writes galaxies.h5, and sdss.h5, a library in the SDSS bands."""
    halos = {"path": str(HYDRO / "tng100-1_wholebox.hdf5"), "format": "subfind"}
    forest = str(directory / "forest.h5")
    params = {
        "train": {"halos": halos, "studies": [], "output": forest} | train_options,
        "paint": {"halos": halos, "forest": forest, "output": str(directory / "galaxies.h5")},
        "library": {
            "ssp": SSP_PATHS,
            "filters": SDSS_FILTERS,
            "redshift": {"min": 0, "max": 0.6, "count": 16},
            "output": str(directory / "sdss.h5"),
        },
    }
    run_stages(params, directory)


def observe_sdss(directory: Path, name: str, **options: Any) -> Params:
    paths = {"galaxies": name, "library": "sdss.h5", "output": "sdss_survey.h5"}
    section = {key: str(directory / path) for key, path in paths.items()}
    run_stages({"observe": section | options}, directory)
    return read_galaxies(directory / "sdss_survey.h5")


def compute_magnitude_residuals(directory: Path) -> dict[str, float]:
    """The rms of the observed minus the painted magnitudes, without dust at z = 0."""
    survey = observe_sdss(directory, "galaxies.h5", dust=0, carry=[f"mag_{b}" for b in "griz"])
    residuals = {b: 23.9 - 2.5 * np.log10(survey[f"f_{b}"]) - survey[f"mag_{b}"] for b in "griz"}
    return {band: float(np.sqrt(np.mean(values**2))) for band, values in residuals.items()}


def compute_count_residuals(directory: Path, side: float) -> dict[float, float]:
    """log10 of a cone's r-band counts over those of SDSS in Driver et al. (2016)."""
    lightcone = {
        "catalogues": [str(directory / "galaxies.h5")],
        "redshift": [0, 0.6],
        "ra": [0, side],
        "dec": [0, side],
        "randomise_replicas": True,
        "select": {"mag_r": {"max": -16}},
        "output": str(directory / "cone.h5"),
    }
    run_stages({"lightcone": lightcone}, directory)
    magnitudes = 23.9 - 2.5 * np.log10(
        observe_sdss(directory, "cone.h5", magnitude_limit={"r": 19})["f_r"]
    )
    area = side * np.degrees(np.sin(np.radians(side)))
    lines = (DATA / "observed" / "Driver16_numbercounts.data").read_text().splitlines()
    rows = [line.split() for line in lines if line.startswith("SDSS")]
    counts = {float(row[2]): float(row[3]) for row in rows if row[1] == "r"}
    return {
        centre: float(np.log10(np.sum(np.abs(magnitudes - centre) < 0.25) / area / count))
        for centre, count in counts.items()
        if 16.5 <= centre <= 18.5
    }


def make_deep_survey(directory: Path, seed: int) -> Path:
    """A field of LSST's depth to z = 3, from the centrals of four snapshots and library.h5."""
    example = yaml.safe_load((ROOT / "run" / "tng-snapshots.yml").read_text())
    table = example["train"]["halos"][0]
    table["columns"] |= {name: name for name in ("sfr", "mag_g", "mag_r")}
    halos = [
        table | {"path": str(HYDRO / f"tng100-1_centrals_z{z}.hdf5"), "redshift": z}
        for z in range(4)
    ]
    forest, cone, survey = (str(directory / f"{name}_{seed}.h5") for name in ("f", "c", "survey"))
    snapshots = [str(directory / f"snapshot_{z}.h5") for z in range(4)]
    params = {
        "seed": seed,
        "train": {"halos": halos, "trees": 10, "studies": [], "output": forest},
        "paint": {"halos": halos, "forest": forest, "output": snapshots},
        "lightcone": {
            "catalogues": snapshots,
            "redshift": [0, 3],
            "ra": [0, 1],
            "dec": [0, 1],
            "omega_m": 0.3089,
            "observer": [17 * seed, 29 * seed, 0],
            "randomise_replicas": True,
            "output": cone,
        },
        "observe": {
            "galaxies": cone,
            "library": str(directory / "library.h5"),
            "depth": LSST_DEPTHS,
            "magnitude_limit": {"i": 25.3},
            "output": survey,
        },
    }
    run_stages(params, directory)
    return Path(survey)


def print_prior_rows(
    name: str, sample: Sample, directory: Path, priors: Params, log_masses: Any = None
) -> None:
    """Fits a random part of `sample` with som.h5 and each of `priors`."""
    rows = np.random.default_rng(1).permutation(len(sample.redshift))[:MAX_FITTED_COUNT]
    sample = sample.select_rows(rows)
    section = {
        "som": str(directory / "som.h5"),
        "photometry": sample.write_photometry(directory / "sample.h5"),
        "output": str(directory / "fit.h5"),
    }
    for prior_name, options in priors.items():
        run_stages({"fit": section | options}, directory)
        fit = read_galaxies(directory / "fit.h5")
        _, *scores = compute_redshift_scores(fit, sample.redshift).values()
        mass_field = ""
        if log_masses is not None:
            residuals = fit["log_stellar_mass"] - log_masses[rows]
            bias = np.nanmedian(residuals)
            mass_field = f"{bias:+.3f}, {1.48 * np.nanmedian(np.abs(residuals - bias)):.3f}"
        fields = "{:+.3f} | {:.3f} | {:.1%} | {:.0%}".format(*scores)
        print(f"| {name} | {prior_name} | {fields} | {mass_field} |", flush=True)


def load_mock(path: Path, filters: Params) -> tuple[Sample, Any]:
    """Also returns the true masses."""
    mock = read_galaxies(path)
    flux, error = (np.stack([mock[f"{kind}_{b}"] for b in filters], axis=1) for kind in "fe")
    return Sample(filters, mock["redshift"], flux, error), mock["true_log_stellar_mass"]


def print_prior_table(directory: Path) -> None:
    dc2, cosmos = load_dc2("validation"), load_cosmos2020(COSMOS_SIX_BANDS, is_training=False)
    run_stages(dc2.make_map_params(directory), directory)
    population = str(make_deep_survey(directory, 1))
    priors: Params = {"built-in": {}, "`population`": {"prior": {"population": population}}}
    priors["with `floor: 0.02`"] = {"prior": {"population": population, "floor": 0.02}}
    print("| Galaxies | Prior | Bias | NMAD | Outliers | Coverage | Mass: bias, NMAD |")
    print("|---|---" + "|--:" * 5 + "|")
    mock, log_masses = load_mock(make_deep_survey(directory, 2), dc2.filters)
    print_prior_rows("Mock of another seed", mock, directory, priors, log_masses)
    print_prior_rows("DC2", dc2, directory, priors)
    run_stages(cosmos.make_map_params(directory), directory)
    print_prior_rows("COSMOS2020", cosmos, directory, priors)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        paint_whole_box(directory, trees=20)
        for band, rms in compute_magnitude_residuals(directory).items():
            print(f"{band} at z = 0: {rms:.3f} mag rms")
        for magnitude, residual in compute_count_residuals(directory, 30).items():
            print(f"counts at r = {magnitude}: {residual:+.2f} dex")
        print_prior_table(directory)


if __name__ == "__main__":
    main()
