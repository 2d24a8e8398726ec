"""The catalogues with known redshifts that train and test the default fit."""

import subprocess
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
import yaml
from numpy.typing import NDArray

Params = dict[str, Any]

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT.parent / "shared" / "data" / "sed"
SSP_PATHS = str(DATA / "bc03" / "ssp_2003" / "*.ised")

# In the order of the catalogue's columns.
COSMOS_BANDS = [
    "u_cfht",
    "u_new",
    "gHSC",
    "rHSC",
    "iHSC",
    "zHSC",
    "yHSC",
    "Y",
    "J",
    "H",
    "K",
    "IB427",
    "IB464",
    "IB484",
    "IB505",
    "IB527",
    "IB574",
    "IB624",
    "IB679",
    "IB709",
    "IB738",
    "IB767",
    "IB827",
    "NB711",
    "NB816",
    "NB118",
    "irac_ch1",
    "irac_ch2",
]
COSMOS_SIX_BANDS = COSMOS_BANDS[1:7]
COSMOS_ELEVEN_BANDS = [*COSMOS_SIX_BANDS, "J", "H", "K", "irac_ch1", "irac_ch2"]


@dataclass
class Sample:
    filters: Params  # as library.filters
    redshift: NDArray[Any]
    flux: NDArray[Any]  # [galaxy, band], uJy; NaN if missing
    error: NDArray[Any]

    def select_rows(self, rows: Any) -> Self:
        return replace(
            self, redshift=self.redshift[rows], flux=self.flux[rows], error=self.error[rows]
        )

    def write_photometry(self, path: Path) -> Params:
        """Returns the `photometry` block of the file, without a redshift."""
        with h5py.File(path, "w") as file:
            file["id"], file["redshift"] = np.arange(len(self.redshift)), self.redshift
            for index, band in enumerate(self.filters):
                file[f"f_{band}"], file[f"e_{band}"] = self.flux[:, index], self.error[:, index]
        bands = {band: [f"f_{band}", f"e_{band}"] for band in self.filters}
        return {"path": str(path), "unit": "uJy", "bands": bands}

    def make_map_params(self, directory: Path, **library_options: Any) -> Params:
        """The `library` and `som` sections with default settings, which write som.h5."""
        library = {
            "ssp": SSP_PATHS,
            "filters": self.filters,
            "redshift": {"min": 0, "max": 6, "count": 151},
            "output": str(directory / "library.h5"),
        } | library_options
        som = {"library": library["output"], "output": str(directory / "som.h5")}
        return {"library": library, "som": som}


def load_cosmos2020(bands: list[str], *, is_training: bool) -> Sample:
    """Every other row, from the first, is for training. The rest are held out."""
    table = np.loadtxt(DATA / "catalogs" / "cosmos2020" / "COSMOS_half.in.gz")
    table = table[0::2] if is_training else table[1::2]
    columns = np.array([1 + 2 * COSMOS_BANDS.index(band) for band in bands])
    error = np.where(table[:, columns + 1] > 0, table[:, columns + 1], np.nan)
    flux = np.where(error > 0, table[:, columns], np.nan)
    directory = DATA / "filters" / "cosmos2020"
    filters = {band: str(next(directory.glob(f"{band}.*"))) for band in bands}
    return Sample(filters, table[:, -2], 1e29 * flux, 1e29 * error)


def load_dc2(name: str) -> Sample:
    """`name` is training or validation. A magnitude of 99 has the 1-sigma depth as its error."""
    with h5py.File(DATA / "catalogs" / "dc2" / f"test_dc2_{name}_9816.hdf5") as file:
        columns = {key: dataset[:].astype(float) for key, dataset in file["photometry"].items()}
    magnitude = np.stack([columns[f"mag_{band}_lsst"] for band in "ugrizy"], axis=1)
    magnitude_error = np.stack([columns[f"mag_err_{band}_lsst"] for band in "ugrizy"], axis=1)
    flux = np.where(magnitude < 90, 10 ** (0.4 * (23.9 - magnitude)), 0)
    error = np.where(
        magnitude < 90, flux * magnitude_error / 1.0857, 10 ** (0.4 * (23.9 - magnitude_error))
    )
    filters = {band: str(DATA / "filters" / "dc2" / f"DC2LSST_{band}.res") for band in "ugrizy"}
    return Sample(filters, columns["redshift"], flux, error)


def load_3dhst() -> Sample:
    """The galaxies of the two 3D-HST examples that have spectroscopic redshifts."""
    tables, fluxes, errors = [], [], []
    for name in ("massive", "faint"):
        text = (ROOT / "run" / f"3dhst-{name}.yml").read_text()
        example = yaml.safe_load(text.replace("../shared/data/sed", str(DATA)))
        photometry = example["fit"]["photometry"]
        bands = [
            band if isinstance(band, dict) else {"flux": band[0], "error": band[1]}
            for band in photometry["bands"].values()
        ]
        factors = 10 ** (0.4 * (23.9 - 25)) * np.array([band.get("factor", 1) for band in bands])
        for path in np.atleast_1d(photometry["path"]):
            table = np.genfromtxt(path, names=True)
            table = table[table["z_spec"] > 0]
            flux = np.stack([table[band["flux"]] for band in bands], axis=1)
            error = np.stack([table[band["error"]] for band in bands], axis=1)
            is_measured = (flux > -90) & (error > 0)
            tables.append(table["z_spec"])
            fluxes.append(np.where(is_measured, flux * factors, np.nan))
            errors.append(np.where(is_measured, error * factors, np.nan))
    return Sample(example["library"]["filters"], *map(np.concatenate, (tables, fluxes, errors)))


def compute_redshift_scores(galaxies: Any, reference: NDArray[Any]) -> dict[str, float]:
    """`galaxies` is a fit's /Galaxies. An unfitted galaxy counts as an outlier."""
    delta = np.nan_to_num((galaxies["redshift"][:] - reference) / (1 + reference), nan=np.inf)
    low, high = galaxies["redshift_p16"][:], galaxies["redshift_p84"][:]
    return {
        "count": len(delta),
        "bias": float(np.median(delta)),
        "NMAD": 1.48 * float(np.median(np.abs(delta))),
        "outlier_fraction": float(np.mean(np.abs(delta) > 0.15)),
        "coverage": float(np.mean((low <= reference) & (reference <= high))),
    }


def run_stages(params: Params, directory: Path) -> None:
    (directory / "params.yml").write_text(yaml.safe_dump(params, sort_keys=False))
    command = [f"{ROOT}/build/galmap", "run", f"{directory}/params.yml"]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
