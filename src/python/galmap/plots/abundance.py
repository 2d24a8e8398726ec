"""The Lambda-CDM halo mass function, used to detect catalogues that cover part of a box."""

import numpy as np

from .source import Array

# Close enough to any modern simulation's cosmology for a tolerance of tens of per cent.
OMEGA_M, OMEGA_B, H, SIGMA_8, SPECTRAL_INDEX = 0.31, 0.049, 0.68, 0.82, 0.965
MATTER_DENSITY = 2.775e11 * OMEGA_M  # h^2 Msun / Mpc^3


def compute_variance(radii: Array) -> Array:
    """Returns the unnormalised linear density variance in spheres of `radii` (Mpc/h)."""
    k = np.geomspace(1e-3, 1e5, 2000)
    q = k / (OMEGA_M * H * np.exp(-OMEGA_B * (1 + np.sqrt(2 * H) / OMEGA_M)))
    series = 1 + 3.89 * q + (16.1 * q) ** 2 + (5.46 * q) ** 3 + (6.71 * q) ** 4
    transfer = np.log1p(2.34 * q) / (2.34 * q) * series**-0.25  # Bardeen et al. (1986)
    x = np.outer(radii, k)
    window = np.where(x < 0.01, 1, 3 * (np.sin(x) - x * np.cos(x)) / x**3)
    return np.asarray(window**2 @ (k ** (3 + SPECTRAL_INDEX) * transfer**2))


def compute_growth_factor(scale_factor: float) -> float:
    """Returns the unnormalised linear growth factor."""
    scale_factors = (np.arange(200) + 0.5) * scale_factor / 200
    integral = scale_factor * np.mean(
        (OMEGA_M / scale_factors + (1 - OMEGA_M) * scale_factors**2) ** -1.5
    )
    return float(np.sqrt(OMEGA_M / scale_factor**3 + 1 - OMEGA_M) * integral)


def compute_halo_densities(edges: Array, redshift: float, h: float) -> Array:
    """Returns host halos per Mpc^3 in bins of log10 dm_mass (Sheth and Tormen 1999)."""
    mass = 10**edges * h / (1 - OMEGA_B / OMEGA_M)
    radii = np.cbrt(3 * mass / (4 * np.pi * MATTER_DENSITY))
    sigma = SIGMA_8 * np.sqrt(compute_variance(radii) / compute_variance(np.array([8.0])))
    peak_height = (
        np.sqrt(0.707)
        * 1.686
        / sigma
        * compute_growth_factor(1)
        / compute_growth_factor(1 / (1 + redshift))
    )
    multiplicity = (
        0.3222
        * np.sqrt(2 / np.pi)
        * (1 + peak_height**-0.6)
        * peak_height
        * np.exp(-(peak_height**2) / 2)
    )
    density_per_log_height = multiplicity * MATTER_DENSITY / mass * h**3
    return np.asarray(
        np.sqrt(density_per_log_height[1:] * density_per_log_height[:-1])
        * np.diff(np.log(peak_height))
    )
