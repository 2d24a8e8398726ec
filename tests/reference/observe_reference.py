"""Synthetic photometry in NumPy, as doc/observe.md states it. The match is an exhaustive search."""

import h5py
import numpy as np
from astropy.cosmology import FlatLambdaCDM

COLOUR_TOLERANCES = dict(U=0.08, B=0.05, V=0.05, K=0.15, g=0.02, r=0.02, i=0.02, z=0.02)
VEGA_MAGNITUDES = {"U": 0.77, "B": -0.11, "V": 0, "K": 1.86}


class Library:
    def __init__(self, path):
        with h5py.File(path) as file:
            self.models = {name: dataset[()] for name, dataset in file["Models"].items()}
            self.redshifts = file["Redshifts"][()]
            self.bands = list(file["Bands/name"].asstr())
            self.standard_bands = list(file["StandardBands/name"].asstr())
            attributes = file["Cosmology"].attrs
            self.cosmology = FlatLambdaCDM(100 * attributes["h"], attributes["Omega_m"])
        self.dust_free = np.flatnonzero((self.models["ebv"] == 0) & (self.models["dust"] == 0))

    def describe_models(self, indices, bands=tuple(COLOUR_TOLERANCES)):
        """The painted columns of models with a stellar mass of 1 Msun."""
        mass = self.models["stellar_mass"][indices]
        columns = {"stellar_mass": np.ones(len(mass)), "sfr": self.models["sfr"][indices] / mass}
        columns["metallicity"] = self.models["metallicity"][indices]
        for band in bands:
            magnitude = self.models["standard_magnitude"][indices, self.standard_bands.index(band)]
            columns[f"mag_{band}"] = magnitude + 2.5 * np.log10(mass) - VEGA_MAGNITUDES.get(band, 0)
        return columns

    def compute_features(self, columns):
        """Returns [row, feature], each in units of its tolerance."""
        bands = [band for band in COLOUR_TOLERANCES if f"mag_{band}" in columns]
        tolerances = np.array([COLOUR_TOLERANCES[band] for band in bands])
        magnitudes = np.stack([columns[f"mag_{band}"] for band in bands], axis=1)
        mean = np.average(magnitudes, axis=1, weights=tolerances**-2)
        limits = self.models["metallicity"].min(), self.models["metallicity"].max()
        return np.column_stack(
            [
                np.log10(columns["sfr"] / columns["stellar_mass"] + 3e-12) / 0.2,
                np.log10(np.clip(columns["metallicity"], *limits)) / 0.25,
                (np.log10(columns["stellar_mass"]) + 0.4 * mean) / 0.1,
                (magnitudes - mean[:, None]) / tolerances,
            ]
        )

    def compute_scores(self, galaxies):
        """Returns [galaxy, dust-free model], infinite for a model older than the Universe."""
        bands = [band for band in COLOUR_TOLERANCES if f"mag_{band}" in galaxies]
        models = self.compute_features(self.describe_models(self.dust_free, bands))
        chi2 = ((self.compute_features(galaxies)[:, None] - models) ** 2).sum(axis=2)
        ages = self.models["age"][self.dust_free]
        universe_ages = self.cosmology.age(galaxies["redshift"]).to_value("yr")
        return np.where(ages > universe_ages[:, None], np.inf, chi2 - 2 * np.log(ages))

    def compute_magnitudes(self, survey, cosmological_redshift, cosmology):
        """Returns [galaxy, band], for the true models and masses of `survey`."""
        z, model = np.float64(survey["redshift"]), survey["true_model"]
        distances = self.cosmology.luminosity_distance(self.redshifts).to_value("pc")
        moduli = 5 * np.log10(np.maximum(distances / 10, 1))
        low = np.clip(np.searchsorted(self.redshifts, z) - 1, 0, len(self.redshifts) - 2)
        fraction = ((z - self.redshifts[low]) / np.diff(self.redshifts)[low])[:, None]
        first, second = (
            self.models["magnitude"][index, model] - moduli[index, None] for index in (low, low + 1)
        )
        distance = cosmology.angular_diameter_distance(cosmological_redshift).to_value("pc")
        modulus = 5 * np.log10(np.maximum(distance * (1 + z) ** 2 / 10, 1))
        log_mass = survey["true_log_stellar_mass"] - np.log10(self.models["stellar_mass"][model])
        return first + fraction * (second - first) + (modulus - 2.5 * log_mass)[:, None]
