"""Synthetic halos whose galaxies follow known scaling relations, and train and paint helpers."""

import h5py
import numpy as np

BANDS = ["mag_U", "mag_B", "mag_V", "mag_K", "mag_g", "mag_r", "mag_i", "mag_z"]
TARGETS = ["gas_mass", "stellar_mass", "bh_mass", "sfr", "metallicity", *BANDS]
INPUTS = ["dm_mass", "velocity_dispersion", "vmax", "spin"]
STELLAR_MASS_SCATTER = 0.15


def compute_expected_stellar_mass(halos):
    """The mean of log10 stellar mass, for a halo that has stars."""
    log_vmax_excess = np.log10(halos["vmax"] / (halos["dm_mass"] / 1e12) ** (1 / 3) / 200)
    return 10 + 0.8 * np.log10(halos["dm_mass"] / 1e12) + 2 * log_vmax_excess


def make_halos(count, seed, min_log_mass=10, max_log_mass=13):
    """Halos below 1e11 Msun are starless half of the time, and a third of galaxies are quenched."""
    random = np.random.default_rng(seed)

    def draw_scatter(dex):
        return 10 ** random.normal(0, dex, count)

    mass = 10 ** random.uniform(min_log_mass, max_log_mass, count)
    halos = {"id": random.permutation(count) + (seed << 54), "dm_mass": mass}
    halos["vmax"] = 200 * (mass / 1e12) ** (1 / 3) * draw_scatter(0.06)
    halos["velocity_dispersion"] = 0.52 * halos["vmax"] * draw_scatter(0.03)
    halos["spin"] = 2000 * (mass / 1e12) ** (2 / 3) * draw_scatter(0.25)
    has_stars = (mass > 1e11) | (random.random(count) < 0.5)
    is_star_forming = has_stars & (random.random(count) < 2 / 3)
    stellar_mass = 10 ** compute_expected_stellar_mass(halos) * draw_scatter(STELLAR_MASS_SCATTER)
    halos["gas_mass"] = 0.03 * mass * (mass / 1e12) ** 0.4 * draw_scatter(0.1) * has_stars
    halos["stellar_mass"] = stellar_mass * has_stars
    halos["bh_mass"] = 1e-3 * stellar_mass * draw_scatter(0.3) * (mass > 1e12)
    halos["sfr"] = 1e-10 * stellar_mass * draw_scatter(0.3) * is_star_forming
    halos["metallicity"] = 0.01 * (stellar_mass / 1e10) ** 0.3 * draw_scatter(0.1) * has_stars
    colour = np.where(is_star_forming, 0.4, 0.75) + random.normal(0, 0.04, count)
    for band, colour_coefficient in zip(
        BANDS, [1.5, 1.3, 0.5, -2.5, 1, 0, -0.4, -0.7], strict=True
    ):
        magnitude = -20 - 2.5 * np.log10(stellar_mass / 1e10) + colour_coefficient * colour
        halos[band] = np.where(has_stars, magnitude, np.nan)
    return {name: x if name == "id" else x.astype(np.float32) for name, x in halos.items()}


def write_halo_table(galmap, name, columns, /, **options):
    """Writes the columns, and returns the `halos` block that reads them."""
    with h5py.File(galmap.directory / name, "w") as file:
        file.update(columns)
    return {"path": str(galmap.directory / name), "format": "table", **options}


def run_train(galmap, halos, *flags, ranks=1, output="forest.h5", **options):
    galmap("train", {"train": {"halos": halos, "output": output, **options}}, *flags, ranks=ranks)
    return galmap.directory / output


def make_paint_params(halos, forest, **options):
    return {"paint": {"halos": halos, "forest": forest, "output": "galaxies.h5", **options}}


def run_paint(galmap, halos, forest, *flags, ranks=1, **options):
    galmap("paint", make_paint_params(halos, forest, **options), *flags, ranks=ranks)
    return galmap.read("galaxies.h5", "Galaxies")


def scale_values(name, values):
    """Logarithms or magnitudes, with NaN for zero or absent values."""
    values = values.astype(float)
    return values if name.startswith("mag") else np.log10(np.where(values > 0, values, np.nan))


def select_finite(values):
    return values[np.isfinite(values)]


def decode_names(dataset):
    return [name.decode() for name in dataset]
