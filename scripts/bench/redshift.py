"""Free redshifts with default settings against eazy-py, on real catalogues.

eazy-py's package has no templates, so it gets as many as its default set has: twelve BC03 models,
which it combines with non-negative weights. Its set-up is not timed, but galmap's start-up is.
"""

import contextlib
import importlib
import io
import sys
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from astropy.table import Table
from redshift_samples import (
    COSMOS_ELEVEN_BANDS,
    DATA,
    ROOT,
    Sample,
    load_cosmos2020,
    load_dc2,
)

from .harness import Benchmark

EAZY_GALAXY_COUNT = 300  # its time is scaled to galmap's count
# Delayed histories: tau and age in years, and E(B-V).
EAZY_MODELS = [
    (tau, age, ebv)
    for tau, age in [(1e10, 3e7), (1e10, 1e9), (1e8, 1e9), (1e9, 8e9)]
    for ebv in (0, 0.2, 0.6)
]


def write_eazy_templates(directory: Path) -> Path:
    sys.path.append(str(ROOT / "tests" / "reference"))
    reference = importlib.import_module("sed_reference")
    ssp = reference.Population.read(DATA / "bc03/ssp_2003/bc2003_lr_m52_chab_ssp.ised")
    lines = []
    for index, (tau, age, ebv) in enumerate(EAZY_MODELS):
        spectrum = ssp.compute_mass_fractions("delayed", tau, age)[0] @ ssp.luminosity
        spectrum *= 10 ** (-0.4 * ebv * reference.evaluate_calzetti(ssp.wavelength))
        np.savetxt(directory / f"template{index}.dat", np.c_[ssp.wavelength, spectrum])
        lines.append(f"{index + 1} {directory}/template{index}.dat 1.0\n")
    (directory / "models.param").write_text("".join(lines))
    return directory / "models.param"


def integrate_eazy_templates(directory: Path, sample: Sample) -> Any:
    """Returns f_nu as [redshift, template, band]. eazy-py's own integration takes minutes."""
    redshifts = importlib.import_module("eazy.utils").log_zgrid([0.01, 6], 0.01)
    flux = np.empty((len(redshifts), len(EAZY_MODELS), len(sample.filters)))
    curves = [np.loadtxt(path)[:, :2].T for path in sample.filters.values()]
    for index in range(len(EAZY_MODELS)):
        wavelength, spectrum = np.loadtxt(directory / f"template{index}.dat").T
        f_nu = spectrum * wavelength**2 * (wavelength > 912) / 1e4
        for band, (observed, response) in enumerate(curves):
            weight = response * np.gradient(np.log(observed))
            rest_flux = np.interp(observed / (1 + redshifts[:, None]), wavelength, f_nu)
            flux[:, index, band] = rest_flux @ weight / weight.sum()
    return flux


def create_eazy_fit(directory: Path, sample: Sample) -> Any:
    catalogue = Table({"id": np.arange(len(sample.redshift)), "z_spec": sample.redshift})
    with (directory / "filters.res").open("w") as file:
        for index, (band, path) in enumerate(sample.filters.items()):
            curve = np.loadtxt(path)[:, :2]
            file.write(f"{len(curve)} {band} lambda_c= {curve[:, 0].mean():e}\n")
            np.savetxt(file, np.c_[1 + np.arange(len(curve)), curve], "%d %g %g")
            catalogue[f"F{index + 1}"] = np.nan_to_num(sample.flux[:, index], nan=-99)
            catalogue[f"E{index + 1}"] = np.nan_to_num(sample.error[:, index], nan=-99)
    catalogue.write(directory / "eazy.fits", overwrite=True)
    np.savetxt(directory / "error.dat", np.c_[np.geomspace(100, 1e6, 20), np.full(20, 0.25)])
    (directory / "eazy.translate").write_text("id id\n")
    params = {
        "FILTERS_RES": str(directory / "filters.res"),
        "TEMPLATES_FILE": str(write_eazy_templates(directory)),
        "TEMP_ERR_FILE": str(directory / "error.dat"),
        "CATALOG_FILE": str(directory / "eazy.fits"),
        "MAIN_OUTPUT_FILE": str(directory / "eazy"),
        "PRIOR_ABZP": 23.9,
        "PRIOR_FILTER": 1,
        "Z_MAX": 6,
    }
    photoz = importlib.import_module("eazy.photoz")
    translate_path = str(directory / "eazy.translate")
    return photoz.PhotoZ(
        translate_file=translate_path,
        params=params,
        load_prior=False,
        tempfilt_data=integrate_eazy_templates(directory, sample),
    )


def time_sample(benchmark: Benchmark, name: str, sample: Sample) -> None:
    directory, count = benchmark.directory, benchmark.scale_count(5e4)
    benchmark.time_stage("run", sample.make_map_params(directory))
    rows = np.resize(np.random.default_rng(0).permutation(len(sample.redshift)), count)
    photometry = sample.select_rows(rows).write_photometry(directory / "survey.h5")
    fit = {"som": "som.h5", "photometry": photometry, "output": "fit.h5"}
    seconds = benchmark.time_stage("fit", {"fit": fit})

    subsample = sample.select_rows(rows[:EAZY_GALAXY_COUNT])
    with contextlib.redirect_stdout(io.StringIO()):
        eazy = create_eazy_fit(directory, subsample)
        eazy_seconds, _ = benchmark.time_call(lambda: eazy.fit_catalog(n_proc=0, verbose=False))
    with h5py.File(directory / "fit.h5") as file:
        redshift = file["Galaxies/redshift"][:EAZY_GALAXY_COUNT]
    assert np.nanmedian(np.abs(eazy.zbest - redshift) / (1 + redshift)) < 0.1
    workload = f"Free redshifts, {count:,} {name}"
    benchmark.record_speedup(
        workload, seconds, "eazy-py", eazy_seconds * count / len(redshift), 100
    )


def run_benchmark(benchmark: Benchmark) -> None:
    if not DATA.is_dir():
        return
    time_sample(benchmark, "DC2 galaxies in six bands", load_dc2("validation"))
    cosmos = load_cosmos2020(COSMOS_ELEVEN_BANDS, is_training=False)
    time_sample(benchmark, "COSMOS2020 galaxies in eleven bands", cosmos)
