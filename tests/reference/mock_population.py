"""Synthetic galaxies whose histories, dust and emission lines are not those of any library."""

import numpy as np
from fit_reference import COSMOLOGY
from sed_reference import Population, compute_absolute_magnitude

# Wavelength in Angstrom, and luminosity relative to H beta.
LINES = {3727: 2.5, 4340: 0.47, 4861: 1, 4959: 1, 5007: 3, 6563: 2.86, 6583: 0.6, 6725: 0.6}
HBETA_PER_IONISING_ERG_ANGSTROM = 4.78e-13 / 1.986e-8
BIRTH_CLOUD_LIFETIME = 1e7


def read_populations(paths):
    """Returns the simple populations with emission lines."""
    populations = [Population.read(path) for path in paths]
    for population in populations:
        wavelength = population.wavelength
        width, is_ionising = np.gradient(wavelength), wavelength < 912
        photon_rate = population.luminosity @ (is_ionising * wavelength * width)
        for centre, ratio in LINES.items():
            index = np.abs(wavelength - centre).argmin()
            luminosity = ratio * HBETA_PER_IONISING_ERG_ANGSTROM * photon_rate
            population.luminosity[:, index] += luminosity / width[index]
    return populations


def draw_history(rng, age, is_quenched):
    """Returns SFR(t): a log-normal with random fluctuations, and an exponential cut-off if
    `is_quenched`."""
    peak = age * (rng.uniform(0.15, 0.4) if is_quenched else rng.uniform(0.4, 1.5))
    width = rng.uniform(0.5, 1)
    knots = np.arange(age + 2e8, -2e8, -2e8)[::-1]
    fluctuations = rng.normal(0, 0.2 * np.log(10), len(knots))
    cutoff_time = age * rng.uniform(0.35, 0.8) if is_quenched else age

    def compute_rate(t):
        log_rate = np.interp(t, knots, fluctuations) - np.log(t / peak) ** 2 / (2 * width**2)
        return np.exp(log_rate - np.maximum(t - cutoff_time, 0) / (0.03 * age))

    return compute_rate


def observe_galaxy(population, rate, age, optical_depth, dust_slope, redshift, log_mass, curves):
    """Returns the fluxes in uJy and log10(SFR), with the dust of Charlot & Fall (2000)."""
    fractions, sfr = population.integrate_history(rate, age)
    wavelength, is_young = population.wavelength, population.age < BIRTH_CLOUD_LIFETIME
    depth = optical_depth * (wavelength / 5500) ** -dust_slope
    young, old = (fractions * mask @ population.luminosity for mask in (is_young, ~is_young))
    spectrum = (young * np.exp(-depth) + old) * np.exp(-depth)
    formed_mass = 10**log_mass / (fractions @ population.series[1])
    magnitudes = [compute_absolute_magnitude(wavelength, spectrum, c, redshift) for c in curves]
    magnitudes = np.array(magnitudes) + COSMOLOGY.distmod(redshift).value
    return formed_mass * 10 ** (0.4 * (23.9 - magnitudes)), np.log10(sfr * formed_mass)


def draw_survey(rng, populations, curves, count):
    """Returns the columns of galaxies at 0.3 < z < 1.8, of which a quarter are quenched."""
    redshift, is_quenched = rng.uniform(0.3, 1.8, count), rng.random(count) < 0.25
    log_mass = np.where(is_quenched, rng.uniform(10, 11.2, count), rng.uniform(9, 11, count))
    rows = []
    for z, quenched, mass in zip(redshift, is_quenched, log_mass, strict=True):
        age = COSMOLOGY.age(z).to_value("yr") - 3e8
        optical_depth = rng.gamma(2, 0.05 if quenched else 0.1 + 0.15 * (mass - 9))
        rate, dust_slope = draw_history(rng, age, quenched), rng.uniform(0.6, 1.3)
        population = populations[rng.integers(len(populations))]
        rows.append(
            observe_galaxy(population, rate, age, optical_depth, dust_slope, z, mass, curves)
        )
    flux, log_sfr = map(np.array, zip(*rows, strict=True))
    error = np.hypot(0.03 * flux, 10 ** (0.4 * (23.9 - 26)) / 5)
    return {
        "redshift": redshift,
        "is_quenched": is_quenched,
        "log_stellar_mass": log_mass,
        "log_sfr": log_sfr,
        "flux": flux + error * rng.normal(size=flux.shape),
        "error": error,
    }


def draw_line_emitters(rng, population, curves, count):
    """Returns the columns of galaxies near z = 7 that have formed stars for 20 Myr."""
    redshift, log_mass = rng.uniform(6.6, 7.4, count), rng.uniform(7.8, 8.8, count)
    flux = np.array(
        [
            observe_galaxy(population, np.ones_like, 2e7, 0.05, 1, z, mass, curves)[0]
            for z, mass in zip(redshift, log_mass, strict=True)
        ]
    )
    error = np.hypot(0.03 * flux, 10 ** (0.4 * (23.9 - 29.5)) / 5)
    flux += error * rng.normal(size=flux.shape)
    return {"redshift": redshift, "log_stellar_mass": log_mass, "flux": flux, "error": error}
