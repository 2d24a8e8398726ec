"""Compares GPU outputs with CPU outputs. Call Runner.make_map before any case."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from .runner import BANDS, CheckError, Columns, Runner, build_fit_section, build_paint_section

UNCALIBRATED_FLAG = 256
VERIFICATION_LOG_TEXT = "agreed with the CPU"


def run_on_both_devices(runner: Runner, group: str, **sections: Any) -> tuple[Columns, Columns]:
    """Returns the GPU and CPU columns of `group`, which are kept in out.h5 and cpu.h5."""
    runner.run("cpu", **sections)
    (runner.directory / "out.h5").replace(runner.directory / "cpu.h5")
    if VERIFICATION_LOG_TEXT not in runner.run("gpu", **sections):
        raise CheckError(f"the log lacks '{VERIFICATION_LOG_TEXT}': no rows ran on the GPU")
    return runner.read_group("out.h5", group), runner.read_group("cpu.h5", group)


def require_close(
    actual: Columns,
    expected: Columns,
    tolerance: float,
    min_fraction: float,
    interval_fraction: float = 0,
) -> None:
    """Requires `min_fraction` of each column to be within `tolerance`. NaN equals only NaN.

    A percentile may instead be within `interval_fraction` of its 16-84 interval's width.
    """
    for name, values in expected.items():
        is_close = np.isclose(actual[name], values, tolerance / 100, tolerance, equal_nan=True)
        stem = re.sub(r"_p(16|84)$", "", name)
        if f"{stem}_p16" in expected:
            width = expected[f"{stem}_p84"] - expected[f"{stem}_p16"]
            is_close |= np.abs(actual[name] - values) <= interval_fraction * width
        if is_close.mean() < min_fraction:
            raise CheckError(
                f"column {name}: {is_close.mean():.2%} of the values are within {tolerance}, "
                f"but {min_fraction:.0%} are required"
            )


def make_edge_case_survey(runner: Runner, count: int) -> None:
    """Writes survey.h5 with S/N from 1 to 300, missing fluxes, upper limits and unfittable rows."""
    runner.make_survey(count, missing=0.1)
    random = np.random.default_rng(1)
    with h5py.File(runner.directory / "survey.h5", "r+") as file:
        galaxies = file["Galaxies"]
        median_flux = np.nanmedian([np.abs(galaxies[f"f_{band}"][()]) for band in BANDS], axis=0)
        noise = median_flux / np.geomspace(1, 300, count)
        for band in BANDS:
            flux = galaxies[f"f_{band}"][()] + noise * random.normal(size=count)
            is_limit = (random.random(count) < 0.2) & (np.arange(count) % 2 == 0)
            flux[is_limit] = np.abs(flux[is_limit]) + noise[is_limit]
            flux[4::29] = -np.abs(flux[4::29])
            flux[7::31] = np.nan
            galaxies[f"f_{band}"][:] = flux
            galaxies[f"e_{band}"][:] = np.where(is_limit, -1, noise)
        redshift = galaxies["redshift"][()]
        redshift[3::11], redshift[9::37] = np.nan, 3
        galaxies["redshift"][:] = redshift
        galaxies["redshift_error"] = random.choice([0, 0.01, 0.1], count)


def check_fitting(runner: Runner, count: int, **options: Any) -> None:
    make_edge_case_survey(runner, runner.scale_count(count, minimum=12))
    actual, expected = run_on_both_devices(runner, "Galaxies", fit=build_fit_section(**options))
    if np.mean(expected["cell"] >= 0) < 0.5:
        raise CheckError("the CPU fitted under 50% of the galaxies, too few for a comparison")
    method, is_free = options.get("method", "posterior"), "free_redshift" in options
    if method == "best" or (method == "exact" and not is_free):
        require_close(actual, expected, 0.002, min_fraction=0.99)
    else:  # Each device resamples a broad posterior in its own way.
        require_close(actual, expected, 0.02, min_fraction=0.9, interval_fraction=0.1)
        actual, expected = (
            runner.read_group(name, "RedshiftDistribution") for name in ("out.h5", "cpu.h5")
        )
        require_close(actual, expected, 0.05, min_fraction=1)


def check_population_fitting(runner: Runner, **options: Any) -> None:
    """As check_fitting, with the default preset's weights, prior and model errors."""
    runner = runner.create_subdirectory("population")
    side = runner.scale_count(60, minimum=12)
    runner.make_map({"preset": "default", "ebv": [0, 0.1, 0.3]}, shape=[side, side], epochs=3)
    check_fitting(runner, 20_000, **options)


def read_datasets(path: Path) -> Columns:
    datasets: Columns = {}

    def add_dataset(name: str, item: Any) -> None:
        if isinstance(item, h5py.Dataset) and item.dtype.kind in "fiu":
            datasets[name] = item[()]

    with h5py.File(path) as file:
        file.visititems(add_dataset)
    return datasets


def check_fit_options(runner: Runner, method: str, **photometry: Any) -> None:
    """Compares whole files of a fit with two maps, point sources and the optional columns."""
    runner = runner.create_subdirectory("options")
    directory = runner.directory
    if not (directory / "som.h5").exists():
        wavelengths = np.geomspace(300, 1e5, 300)
        for name, slope in ("star", -3), ("quasar", -1.5):
            np.savetxt(directory / f"{name}.sed", np.transpose([wavelengths, wavelengths**slope]))
        library = {"ebv": [0, 0.1, 0.3], "stars": "star.sed", "quasars": "quasar.sed"}
        runner.make_map(library, shape=[7, 5], epochs=2, output="other_som.h5")
        runner.make_map(library, shape=[10, 8], epochs=2)
    make_edge_case_survey(runner, runner.scale_count(20_000, minimum=40))
    fit = build_fit_section(
        method=method,
        free_redshift="missing",
        redshift_pdfs=True,
        select={"rows": [0, 3], "columns": [0, 5]},
        compare={"path": "reference.h5", "columns": {"redshift": "z"}},
        campaign={"som": "other_som.h5", "output": "other.h5"},
    )
    with h5py.File(directory / "survey.h5", "r+") as file:
        galaxies = file["Galaxies"]
        ids = galaxies["id"][()]
        galaxies["correction"] = np.resize([0.1, 0.2, 0.05, 0.3, 0, 0.1, -99], len(ids))
        for band in BANDS:
            flux, error = galaxies[f"f_{band}"], galaxies[f"e_{band}"]
            with np.errstate(invalid="ignore"):
                if photometry.get("unit") == "AB":
                    error[:] = np.where(flux[()] > 0, error[()] / flux[()], 26)
                    flux[:] = np.where(flux[()] > 0, 23.9 - 2.5 * np.log10(flux[()]), 99)
                else:
                    error[:] = np.sign(error[()]) / error[()] ** 2
    with h5py.File(directory / "reference.h5", "w") as file:
        file["id"], file["z"] = ids, np.linspace(0.8, 1.2, len(ids))
    fit["photometry"] |= {"carry": ["correction"], "ignore_file_units": True, **photometry}
    outputs = {}
    for device in "cpu", "gpu":
        log = runner.run(device, fit=fit)
        outputs[device] = [read_datasets(directory / name) for name in ("out.h5", "other.h5")]
    if VERIFICATION_LOG_TEXT not in log or np.mean(outputs["cpu"][0]["Galaxies/cell"] >= 0) < 0.5:
        raise CheckError(f"too few rows were fitted, or none on the GPU:\n{log}")
    for actual, expected in zip(outputs["gpu"], outputs["cpu"], strict=True):
        require_close(actual, expected, 0.002 if method == "best" else 0.1, min_fraction=0.9)


def make_calibrated_fit(runner: Runner) -> tuple[Runner, dict[str, Any]]:
    """Returns a runner and a `fit` section. The calibration covers only the brighter galaxies."""
    directory = runner.directory / "calibration"
    runner = replace(runner, directory=directory)
    fit = build_fit_section(free_redshift="all", calibration="calibration.h5", redshift_pdfs=True)
    if not directory.exists():
        directory.mkdir()
        runner.make_map({"preset": "default", "ebv": [0, 0.2]}, shape=[8, 6], epochs=2)
        make_edge_case_survey(runner, 300)
        calibrate = {key: fit[key] for key in ("som", "photometry")}
        runner.run("cpu", calibrate=calibrate | {"trees": 10, "output": "calibration.h5"})
    make_edge_case_survey(runner, runner.scale_count(5000, minimum=40))
    with h5py.File(directory / "survey.h5", "r+") as file:
        for name in [f"Galaxies/{kind}_{band}" for kind in "fe" for band in BANDS]:
            file[name][::5] = file[name][::5] / 1e4
    return runner, fit


def check_calibrated_fitting(runner: Runner) -> None:
    runner, fit = make_calibrated_fit(runner)
    actual, expected = run_on_both_devices(runner, "Galaxies", fit=fit)
    if not 0.1 < np.mean(expected["flags"] & UNCALIBRATED_FLAG > 0) < 0.5:
        raise CheckError("the comparison needs both calibrated and uncalibrated galaxies")
    require_close(actual, expected, 0.03, min_fraction=0.9)
    actual, expected = (
        runner.read_group(name, "RedshiftDistribution") for name in ("out.h5", "cpu.h5")
    )
    require_close(actual, expected, 0.1, min_fraction=0.95)


def require_equal_files(runner: Runner, group: str, **sections: Any) -> None:
    """Requires every dataset of the output to be equal on both devices."""
    run_on_both_devices(runner, group, **sections)
    actual, expected = (read_datasets(runner.directory / name) for name in ("out.h5", "cpu.h5"))
    require_close(actual, expected, 0, min_fraction=1)


def check_halo_sums(runner: Runner, statistic: str | None) -> None:
    """Compares the pair counts of `statistic` or, without one, the environment."""
    runner.make_halos(2000, runner.scale_count(500_000, minimum=1001))
    halos = {"path": "dark.h5", "format": "galmap"}
    if statistic is None:
        require_equal_files(runner, "Halos", features={"halos": halos, "output": "out.h5"})
        return
    section = {"catalogue": halos, "statistic": statistic, "bins": [0.1, 0.3, 1, 2, 3, 5, 8]}
    require_equal_files(
        runner, "Clustering", clustering=section | {"jackknife_regions": 8, "output": "out.h5"}
    )


def check_painting(runner: Runner, estimates: list[str], **options: Any) -> None:
    runner.make_halos(
        runner.scale_count(40_000, minimum=2000), runner.scale_count(1_000_003, minimum=1001)
    )
    runner.make_forest(**options)
    require_equal_files(runner, "Galaxies", paint=build_paint_section(*estimates))


def check_som_training(runner: Runner) -> None:
    side = runner.scale_count(60, minimum=5)
    som = {"library": "library.h5", "shape": [side + 2, side], "epochs": 4, "output": "out.h5"}
    require_close(*run_on_both_devices(runner, "Map", som=som), 0, min_fraction=1)


def check_synthetic_survey(runner: Runner) -> None:
    runner.make_halos(2000, runner.scale_count(300_000, minimum=1001))
    runner.make_forest(trees=3, inputs=["dm_mass", "vmax"])
    runner.run("cpu", paint=build_paint_section("draw") | {"output": "galaxies.h5"})
    side = runner.scale**0.5  # degrees
    lightcone = {
        "catalogues": ["galaxies.h5"],
        "redshift": {"min": 0.85, "max": 1.15},
        "ra": {"min": 10, "max": 10 + 2 * side},
        "dec": {"min": 20, "max": 20 + 2 * side},
        "randomise_replicas": True,
        "output": "out.h5",
    }
    require_close(*run_on_both_devices(runner, "Galaxies", lightcone=lightcone), 0, min_fraction=1)
    (runner.directory / "out.h5").replace(runner.directory / "cone.h5")
    observe = {"galaxies": "cone.h5", "library": "library.h5", "depth": 26, "output": "out.h5"}
    require_close(*run_on_both_devices(runner, "Galaxies", observe=observe), 0, min_fraction=1)


PRIOR = {"column": "redshift", "error": "redshift_error"}
CASES: dict[str, Callable[[Runner], None]] = {
    "paint": partial(check_painting, estimates=["draw", "mean", "quantiles"]),
    "paint-draws": partial(check_painting, estimates=["draw"], targets=["stellar_mass"]),
    "paint-in-two-stages": partial(check_painting, estimates=["mean"], method="paper", trees=10),
    "environment": partial(check_halo_sums, statistic=None),
    "xi": partial(check_halo_sums, statistic="xi"),
    "wp": partial(check_halo_sums, statistic="wp"),
    "multipoles": partial(check_halo_sums, statistic="multipoles"),
    "survey": check_synthetic_survey,
    "som": check_som_training,
    "best": partial(check_fitting, count=500_000, method="best"),
    "best-without-floor": partial(check_fitting, count=100_000, method="best", error_floor=0),
    "best-free": partial(check_fitting, count=30_000, method="best", free_redshift="all"),
    "posterior": partial(check_fitting, count=100_000),
    "posterior-free": partial(check_fitting, count=20_000, free_redshift="missing", redshift=PRIOR),
    "population": partial(check_population_fitting, free_redshift="missing", redshift=PRIOR),
    "population-best": partial(check_population_fitting, method="best", free_redshift="missing"),
    "magnitudes": partial(
        check_fit_options,
        method="best",
        unit="AB",
        milky_way="correction",
        aperture={"column": "correction", "kind": "magnitude"},
    ),
    "inverse-variances": partial(
        check_fit_options, method="posterior", error_kind="inverse_variance", id_is_text=True
    ),
    "calibration": check_calibrated_fitting,
    "exact": partial(check_fitting, count=30_000, method="exact", error_floor=0),
    "exact-free": partial(
        check_fitting,
        count=3000,
        method="exact",
        free_redshift="missing",
        redshift=PRIOR,
        redshift_pdfs=True,
    ),
}
