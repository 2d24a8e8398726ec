"""Prints the tables of doc/fitting-accuracy.md for `preset: paper`. Run it in the repository root.

It runs the examples in run/ on their real data, which takes a few minutes.
"""

import copy
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import yaml

Params = dict[str, Any]
Scores = dict[str, float]

DATA = "../shared/data/sed"
LEPHARE = f"{DATA}/reference/lephare_fit_3dhst_massive_z1.csv"
METHODS = ("paper", "best", "posterior", "exact")
SCORE_HEADINGS = ("Galaxies", "Median", "sigma_F", "NMAD", "sigma_O", "Outliers")
METALLICITIES = {"ssp": f"{DATA}/bc03/ssp_2003/*.ised"}
SFH_SHAPES = {"sfh": ["exponential", "delayed", "constant"]}
DUST_LAWS = {"dust": ["calzetti", "smc"]}
VARIANTS: dict[str, Params] = {
    "The paper's models": {},
    "Z = 0.004, 0.008 and 0.02": METALLICITIES,
    "Delayed histories instead": {"sfh": "delayed"},
    "Delayed and constant too": SFH_SHAPES,
    "SMC dust instead": {"dust": "smc"},
    "SMC dust too": DUST_LAWS,
    "Emission lines": {"nebular": True},
    "All the additions": METALLICITIES | SFH_SHAPES | DUST_LAWS | {"nebular": True},
    "Madau's absorption": {"igm": "madau"},
    "No absorption": {"igm": "none"},
}


def load_example(name: str, **library: Any) -> Params:
    params: Params = yaml.safe_load(Path(f"run/{name}.yml").read_text())
    params["library"] |= {"preset": "paper"} | library
    return params


def make_free_redshift_params(params: Params) -> Params:
    """Gives a 3D-HST example the redshift grid of run/hdfn.yml, and compares it with z_spec."""
    params = copy.deepcopy(params)
    del params["library"]["age"], params["fit"]["photometry"]["redshift"]
    params["library"]["redshift"] = load_example("hdfn")["library"]["redshift"]
    catalogue = params["fit"]["photometry"]["path"]
    params["fit"]["compare"] = {"path": catalogue, "columns": {"redshift": "z_spec"}}
    return params


def make_lephare_params(params: Params) -> Params:
    """Replaces the massive sample's photometry by the fluxes and redshifts that LePhare used."""
    params = copy.deepcopy(params)
    bands = {band: [f"f_{band}", f"e_{band}"] for band in params["library"]["filters"]}
    params["fit"]["photometry"] = {
        "path": LEPHARE,
        "redshift": "z_fit",
        "unit": "uJy",
        "bands": bands,
    }
    params["fit"]["compare"] = {"path": LEPHARE, "columns": {"log_stellar_mass": "lp_mass_med"}}
    return params


def run_fits(params: Params, methods: tuple[str, ...] = ("posterior",)) -> Iterator[Any]:
    """Builds the library and the map, and yields the open output file of each method."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        library, som, fit = (str(directory / f"{stage}.h5") for stage in ("library", "som", "fit"))
        for method in methods:
            job = {
                "library": params["library"] | {"output": library},
                "som": params["som"] | {"library": library, "output": som},
                "fit": params["fit"] | {"som": som, "output": fit, "method": method},
            }
            (directory / "params.yml").write_text(yaml.safe_dump(job, sort_keys=False))
            stage = "run" if method == methods[0] else "fit"
            command = ["build/galmap", stage, str(directory / "params.yml")]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
            with h5py.File(fit) as file:
                yield file


def compute_scores(params: Params, methods: tuple[str, ...] = ("posterior",)) -> list[Scores]:
    return [
        dict(group.attrs)
        for file in run_fits(params, methods)
        for group in file["Comparison"].values()
    ]


def print_row(*fields: object) -> None:
    print("| " + " | ".join(map(str, fields)) + " |", flush=True)


def print_heading(*fields: str) -> None:
    print()
    print_row(*fields)
    print("|---" * len(fields) + "|")


def format_scores(scores: Scores) -> list[str]:
    sigmas = [f"{scores[name]:.3f}" for name in ("sigma_F", "NMAD", "sigma_O")]
    return [
        f"{scores['count']}",
        f"{scores['median']:+.3f}",
        *sigmas,
        f"{scores['outlier_fraction']:.1%}",
    ]


def print_mass_table() -> None:
    print_heading("Sample", "Method", *SCORE_HEADINGS)
    samples = {
        "Massive, FAST": load_example("3dhst-massive"),
        "Faint, FAST": load_example("3dhst-faint"),
        "Massive, LePhare": make_lephare_params(load_example("3dhst-massive")),
    }
    for name, params in samples.items():
        for method, scores in zip(METHODS, compute_scores(params, METHODS), strict=True):
            print_row(name, f"`{method}`", *format_scores(scores))


def print_library_table() -> None:
    print_heading(
        "Library", "Massive masses", "Faint masses", "Massive redshifts", "HDF-N redshifts"
    )
    for name, changes in VARIANTS.items():
        library_options = {"nebular": False} | changes
        massive = load_example("3dhst-massive", **library_options)
        jobs = [
            massive,
            load_example("3dhst-faint", **library_options),
            make_free_redshift_params(massive),
            load_example("hdfn", **library_options),
        ]
        job_scores = [compute_scores(job)[0] for job in jobs]
        print_row(
            name,
            *(
                f"{scores['median']:+.3f}, {scores['NMAD']:.3f}, {scores['outlier_fraction']:.1%}"
                for scores in job_scores
            ),
        )


if __name__ == "__main__":
    print_mass_table()
    print_library_table()
