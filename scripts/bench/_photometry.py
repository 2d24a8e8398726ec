"""Libraries and surveys for the fitting benchmarks."""

import h5py
import numpy as np
import yaml

from .harness import ROOT, Benchmark, Params

BANDS = ["u", "B", "V", "r", "i", "z", "Y", "J", "H", "K", "ch1", "ch2"]
PAPER_GRID = {
    "preset": "paper",
    "age": {"min": 5.01187e7, "max": 5.01187e9, "count": 41, "spacing": "log"},
    "redshift": {"min": 0.8, "max": 1.2, "count": 41},
}
HAS_REAL_DATA = (ROOT.parent / "shared" / "data" / "sed").is_dir()


def build_toy_library(bands: list[str], **grids: object) -> Params:
    """Returns a library section with the paper's 13,776 models; `grids` overrides its axes."""
    filters = {band: f"spectra/{band}.res" for band in bands}
    library = {"ssp": "spectra/ssp_0.008.ised", "filters": filters, "output": "library.h5"}
    return library | PAPER_GRID | grids


def make_map(benchmark: Benchmark, library: Params) -> None:
    """Writes library.h5 and som.h5."""
    mock = {"spectra": {"output": "spectra"}}
    som = {"library": "library.h5", "output": "som.h5"}
    benchmark.time_stage("run", {"mock": mock, "library": library, "som": som})


def make_survey(benchmark: Benchmark, count: int, **options: object) -> None:
    """Writes survey.h5, from the models of library.h5."""
    photometry = {"library": "library.h5", "count": count, "output": "survey.h5"} | options
    benchmark.time_stage("mock", {"mock": {"photometry": photometry}})


def build_fit_params(bands: list[str], **options: object) -> Params:
    columns = {band: [f"f_{band}", f"e_{band}"] for band in bands}
    photometry = {"path": "survey.h5", "redshift": "redshift", "unit": "uJy", "bands": columns}
    return {"fit": {"som": "som.h5", "photometry": photometry, "output": "fit.h5"} | options}


def copy_real_survey(benchmark: Benchmark, sample: str, count: int) -> None:
    """Writes BC03's map, and a survey of 3D-HST galaxies that are perturbed by their errors."""
    text = (ROOT / "run" / f"3dhst-{sample}.yml").read_text()
    example = yaml.safe_load(text.replace("../shared", str(ROOT.parent / "shared")))
    filters = dict(zip(BANDS, example["library"]["filters"].values(), strict=True))
    make_map(benchmark, example["library"] | {"filters": filters, "output": "library.h5"})

    photometry = example["fit"]["photometry"]
    tables = [np.genfromtxt(path, names=True) for path in np.atleast_1d(photometry["path"])]
    redshifts = np.atleast_1d(photometry["redshift"]["path"])
    redshift = np.concatenate([np.genfromtxt(path, usecols=[1]) for path in redshifts])
    rng = np.random.default_rng(1)
    rows = rng.choice(np.flatnonzero((redshift >= 0.8) & (redshift <= 1.2)), count)
    with h5py.File(benchmark.directory / "survey.h5", "w") as file:
        file["Galaxies/redshift"] = np.float32(redshift[rows])
        for name, band_spec in zip(BANDS, photometry["bands"].values(), strict=True):
            band = (
                band_spec
                if isinstance(band_spec, dict)
                else {"flux": band_spec[0], "error": band_spec[1]}
            )
            flux, error = (
                np.concatenate([table[band[key]] for table in tables]) for key in ("flux", "error")
            )
            microjansky = 10 ** (-0.4 * (25 - 23.9)) * band.get("factor", 1)
            scale = np.where((flux > -90) & (error > 0), microjansky, np.nan)
            flux, error = (flux * scale)[rows], (error * scale)[rows]
            file[f"Galaxies/f_{name}"] = np.float32(flux + error * rng.normal(size=count))
            file[f"Galaxies/e_{name}"] = np.float32(error)
