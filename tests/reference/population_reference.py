"""The population prior and the model errors, as doc/fitting-method.md states them."""

import numpy as np

LOG_CHARACTERISTIC_MASS = 10.8
MIN_MASS, TAIL_MASS = 2.0**-15, 4  # in units of the characteristic mass
# Redshift, then log density and slope of star-forming and quenched galaxies.
MASS_FUNCTIONS = np.array(
    [
        [0, -3.1, -0.4, -3.1, -0.4],
        [0.5, -3.1, -0.4, -3.1, -0.05],
        [1, -3.2, -0.4, -3.25, 0.35],
        [2, -3.65, -0.5, -3.8, 0.8],
        [3, -4.15, -0.6, -4.4, 1],
        [4, -4.65, -0.7, -4.9, 1],
        [5, -5.1, -0.8, -5.5, 1],
        [7, -6, -1, -6.5, 0.5],
    ]
)
MODEL_ERRORS = {750: 0.05, 900: 0.25, 1200: 0.12, 1500: 0.04, 3000: 0, 7000: 0, 11000: 0.05}
MODEL_ERRORS |= {22000: 0.08, 33000: 0.25, 50000: 0.6, 80000: 5}


def compute_model_errors(rest_wavelengths):
    knots = np.log(list(MODEL_ERRORS))
    return np.interp(np.log(rest_wavelengths), knots, list(MODEL_ERRORS.values()))


def compute_schechter_parameters(z, universe_age, weight, log_ssfr, ebv):
    """Returns each cell's density and slope. The age is in years."""
    log_density, slope, quenched_log_density, quenched_slope = (
        np.interp(z, MASS_FUNCTIONS[:, 0], column) for column in MASS_FUNCTIONS.T[1:]
    )
    birth_rate = log_ssfr + np.log10(universe_age)
    quenched = 1 / (1 + np.exp(np.clip((birth_rate + 0.7) / 0.15, -30, 30)))
    excess = np.maximum(birth_rate - 0.22 - 0.6 * np.log1p(z), 0) / 0.35
    parts = weight * np.array([quenched, (1 - quenched) * (np.exp(-(excess**2) / 2) + 0.03)])
    totals = np.maximum(parts.sum(axis=1), 0.05 * parts.sum())
    density = 10 ** np.array([quenched_log_density, log_density]) / totals @ parts
    dust_slope = 1.5 * (1 - quenched) * (np.minimum(ebv, 0.6) - 0.1)
    power = quenched * quenched_slope + (1 - quenched) * slope
    return density * np.exp(1.8 * dust_slope), power + dust_slope


def evaluate_schechter_function(density, slope, log_mass):
    """Galaxies per unit of comoving volume and of ln(mass)."""
    mass = np.maximum(10 ** (log_mass - LOG_CHARACTERISTIC_MASS), MIN_MASS)
    tail = np.exp(-TAIL_MASS) * (mass / TAIL_MASS) ** -TAIL_MASS
    return density * mass**slope * np.where(mass < TAIL_MASS, np.exp(-mass), tail)
