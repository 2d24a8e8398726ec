"""Runs galmap on either device, on synthetic inputs."""

import json
import os
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import h5py
from numpy.typing import NDArray

BANDS = ["u", "B", "V", "r", "i", "z", "Y", "J", "H", "K", "ch1", "ch2"]
Columns = dict[str, NDArray[Any]]


class CheckError(Exception):
    """A run or a comparison failed."""

    pass


@dataclass
class Runner:
    command: list[str]
    directory: Path
    scale: float = 1  # multiplies the input sizes
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ))
    gpu_launcher: list[str] = field(default_factory=list)  # command prefix for GPU runs

    def scale_count(self, default_count: float, minimum: int = 1) -> int:
        return max(round(default_count * self.scale), minimum)

    def run(self, device: str, **sections: Any) -> str:
        """Runs galmap with these parameter sections and returns its log."""
        (self.directory / "params.yml").write_text(json.dumps({"device": device, **sections}))
        process = subprocess.run(
            [*(self.gpu_launcher if device == "gpu" else []), *self.command, "run", "params.yml"],
            cwd=self.directory,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if process.returncode != 0:
            raise CheckError(f"exit status {process.returncode}:\n{process.stdout}")
        return process.stdout

    def create_subdirectory(self, name: str) -> "Runner":
        """Returns a copy of this runner that works in a new subdirectory."""
        (self.directory / name).mkdir(exist_ok=True)
        return replace(self, directory=self.directory / name)

    def read_group(self, name: str, group: str = "Galaxies") -> Columns:
        with h5py.File(self.directory / name) as file:
            return {key: item[()] for key, item in file[group].items()}

    def find_gpu(self) -> None:
        log = self.run("gpu", mock={"spectra": {"output": "spectra"}})
        print(
            *(line for line in log.splitlines() if "rank" in line and "done" not in line), sep="\n"
        )

    def make_map(self, library_options: dict[str, Any] | None = None, **options: Any) -> None:
        """Writes som.h5, by default with the paper's 12 bands and 4,800 cells."""
        library = {
            "preset": "paper",
            "ssp": "spectra/ssp_0.008.ised",
            "filters": {band: f"spectra/{band}.res" for band in BANDS},
            "rest_filters": {"V": "spectra/V.res"},
            "ebv": {"min": 0, "max": 1, "count": 26},
            "redshift": {"min": 0.8, "max": 1.2, "count": 11},
            "output": "library.h5",
        } | (library_options or {})
        library = {key: value for key, value in library.items() if value is not None}
        som = {"library": "library.h5", "shape": [80, 60], "output": "som.h5", **options}
        self.run("cpu", mock={"spectra": {"output": "spectra"}}, library=library, som=som)

    def make_survey(self, count: int, **options: Any) -> None:
        self.run("cpu", mock={"photometry": {"count": count, "output": "survey.h5", **options}})

    def make_halos(self, hydro_count: int, dark_count: int) -> None:
        hydro = {"count": hydro_count, "output": "hydro.h5"}
        dark = {"count": dark_count, "output": "dark.h5"}
        self.run("cpu", mock={"halos": {"hydro": hydro, "dark": dark}})

    def make_forest(self, **options: Any) -> None:
        halos = {"path": "hydro.h5", "format": "galmap"}
        self.run("cpu", train={"halos": halos, "output": "forest.h5", **options})


def build_fit_section(
    redshift: Any = "redshift", bands: list[str] = BANDS, **options: Any
) -> dict[str, Any]:
    columns = {band: [f"f_{band}", f"e_{band}"] for band in bands}
    photometry: dict[str, Any] = {"path": "survey.h5", "unit": "uJy", "bands": columns}
    photometry["negative_error_is_limit"] = True
    if redshift:
        photometry["redshift"] = redshift
    return {"som": "som.h5", "photometry": photometry, "output": "out.h5", **options}


def build_paint_section(*estimates: str) -> dict[str, Any]:
    halos = {"path": "dark.h5", "format": "galmap"}
    return {"halos": halos, "forest": "forest.h5", "estimates": estimates, "output": "out.h5"}
