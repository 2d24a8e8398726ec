"""Reference fits by exhaustive search in double precision, and synthetic galaxies for them."""

from dataclasses import dataclass

import h5py
import numpy as np
from astropy.cosmology import FlatLambdaCDM
from sed_reference import BAND_NAMES, get_mock_filters

COSMOLOGY = FlatLambdaCDM(70, 0.3)
QUANTILE_LEVELS = (0.16, 0.5, 0.84)
SMALL_GRID = {
    "tau": [3e8, 1e9, 3e9, 1e10],
    "age": {"min": 1e8, "max": 1e10, "count": 21, "spacing": "log"},
    "ebv": {"min": 0, "max": 0.6, "count": 13},
}


def build_map(galmap, name, shape=(24, 18), band_names=BAND_NAMES, **library_options):
    """Writes <name>_library.h5 and the map <name>.h5 from mock spectra, and returns the Library."""
    params = {
        "library": {
            "preset": "paper",
            "ssp": "spectra/ssp_0.008.ised",
            "filters": get_mock_filters(band_names),
            "output": f"{name}_library.h5",
        }
        | library_options,
        "som": {"library": f"{name}_library.h5", "shape": list(shape), "output": f"{name}.h5"},
    }
    if not (galmap.directory / "spectra").exists():
        params = {"mock": {"spectra": {"output": "spectra"}}} | params
    galmap("run", params)
    return Library.read_file(galmap.directory / f"{name}.h5")


@dataclass
class Library:
    redshift: np.ndarray
    flux: np.ndarray  # [redshift, model, band], uJy per Msun formed
    is_allowed: np.ndarray  # [redshift, model]: no older than the Universe
    models: dict

    @classmethod
    def read_file(cls, path):
        with h5py.File(path) as file:
            redshift = file["Redshifts"][()]
            models = {name: column[()] for name, column in file["Models"].items()}
        flux = 10 ** (-0.4 * (models["magnitude"].astype(float) - 23.9))
        return cls(redshift, flux, models["age"] <= compute_universe_age(redshift)[:, None], models)

    def sample_galaxies(self, rng, count, snr, slices=None, missing_fraction=0.0, weights=1.0):
        """Draws galaxies of 1e10 Msun formed, with signal-to-noise ratio `snr` in every band.

        `slices` lists the redshift indices to draw from, and `weights` weights the models.
        """
        slice_index = rng.choice(len(self.redshift) if slices is None else slices, count)
        model_index = np.empty(count, int)
        for s in np.unique(slice_index):
            weight = self.is_allowed[s] * weights
            is_in_slice = slice_index == s
            model_index[is_in_slice] = rng.choice(
                len(weight), np.sum(is_in_slice), p=weight / weight.sum()
            )
        true_flux = 1e10 * self.flux[slice_index, model_index]
        error = true_flux / np.reshape(snr, (-1, 1))
        flux = true_flux + error * rng.normal(size=true_flux.shape)
        flux[rng.random(true_flux.shape) < missing_fraction] = np.nan
        log_mass = 10 + np.log10(self.models["stellar_mass"][model_index])
        return Galaxies(self.redshift[slice_index], flux, error, slice_index, model_index, log_mass)


def compute_universe_age(redshift):
    """In years."""
    return COSMOLOGY.age(redshift).to_value("yr")


@dataclass
class Galaxies:
    redshift: np.ndarray
    flux: np.ndarray
    error: np.ndarray
    slice_index: np.ndarray
    model_index: np.ndarray
    log_mass: np.ndarray

    def __post_init__(self):
        """Rounds fluxes and errors to single precision, as galmap does."""
        self.flux, self.error = (np.float32(a).astype(float) for a in (self.flux, self.error))

    def write_catalogue(self, path, **columns):
        with h5py.File(path, "w") as file:
            columns = {"id": 1000 + np.arange(len(self.flux)), "z": self.redshift} | columns
            for name, values in columns.items():
                file[name] = values
            for b, band in enumerate(BAND_NAMES):
                file[f"f_{band}"], file[f"e_{band}"] = self.flux[:, b], self.error[:, b]

    def compute_weights(self, error_floor):
        """Returns the inverse variances, which are 0 for missing fluxes."""
        return np.nan_to_num(1 / (self.error**2 + (error_floor * self.flux) ** 2))


def make_fit_params(som, photometry=None, **options):
    """`photometry` overrides keys of the photometry block; a value of None removes the key."""
    block = {
        "path": "galaxies.h5",
        "id": "id",
        "redshift": "z",
        "unit": "uJy",
        "bands": {band: [f"f_{band}", f"e_{band}"] for band in BAND_NAMES},
    } | (photometry or {})
    block = {key: value for key, value in block.items() if value is not None}
    return {"fit": {"som": som, "photometry": block, "output": "fit.h5"} | options}


def run_fit(galmap, som, *flags, **options):
    """Returns the columns of /Galaxies."""
    params = make_fit_params(som, **options)
    galmap("fit", params, *flags)
    return galmap.read(params["fit"]["output"], "Galaxies")


def fit_templates(templates, flux, weight):
    """Returns each template's chi-square and amplitude for one galaxy."""
    flux = np.nan_to_num(flux)
    amplitude = np.maximum(templates @ (flux * weight) / (templates**2 @ weight), 1e-300)
    return (flux - amplitude[:, None] * templates) ** 2 @ weight, amplitude


def evaluate_mixture_cdf(values, centre, half_width, weight):
    """Returns the CDF of a mixture of uniform distributions at `values`."""
    cdfs = np.clip(0.5 + (np.reshape(values, (-1, 1)) - centre) / (2 * half_width), 0, 1)
    return cdfs @ weight / weight.sum()


def get_percentiles(columns, name):
    """Returns the 16th, 50th and 84th percentiles of `name`, as [row, 3]."""
    return np.stack([columns[f"{name}_p16"], columns[name], columns[f"{name}_p84"]], axis=1)


def compute_coverage(columns, name, truth):
    """Returns the fraction of rows whose 16th to 84th percentile interval contains `truth`."""
    return np.mean((columns[f"{name}_p16"] <= truth) & (truth <= columns[f"{name}_p84"]))
