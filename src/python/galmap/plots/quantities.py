"""Axis scaling and labels of halo and galaxy properties."""

import re
from collections.abc import Collection

import numpy as np

from .source import Array
from .style import escape_label

MSUN = r"\mathrm{M_\odot}"

# The symbol and unit of each quantity that is drawn as its logarithm.
SYMBOLS = {
    "dm_mass": (r"M_\mathrm{DM}", MSUN),
    "peak_mass": (r"M_\mathrm{peak}", MSUN),
    "velocity_dispersion": (r"\sigma_v", r"\mathrm{km\,s^{-1}}"),
    "vmax": (r"V_\mathrm{max}", r"\mathrm{km\,s^{-1}}"),
    "peak_vmax": (r"V_\mathrm{peak}", r"\mathrm{km\,s^{-1}}"),
    "spin": ("j", r"\mathrm{kpc\,km\,s^{-1}}"),
    "local_density": (r"\rho_\mathrm{local}", MSUN + r"\,\mathrm{Mpc^{-3}}"),
    "local_potential": (r"\Sigma\,M/R", MSUN + r"\,\mathrm{Mpc^{-1}}"),
    "local_max_potential": (r"(M/R)_\mathrm{heaviest}", MSUN + r"\,\mathrm{Mpc^{-1}}"),
    "gas_mass": (r"M_\mathrm{gas}", MSUN),
    "stellar_mass": (r"M_\star", MSUN),
    "bh_mass": (r"M_\mathrm{BH}", MSUN),
    "sfr": (r"\mathrm{SFR}", MSUN + r"\,\mathrm{yr^{-1}}"),
    "ssfr": (r"\mathrm{sSFR}", r"\mathrm{yr^{-1}}"),
    "metallicity": (r"Z_\mathrm{gas}", ""),
}
BANDS = [f"mag_{band}" for band in "grVBiUzK"]
TARGETS = ["gas_mass", "stellar_mass", "bh_mass", "sfr", "metallicity", *BANDS]

# Lower values, and rates of zero, are drawn at these: no observation can tell them apart.
MIN_LOG_SSFR, MIN_LOG_SFR = -14, -6
FLOORS = {"log_ssfr": MIN_LOG_SSFR, "log_sfr": MIN_LOG_SFR}


def get_floor(name: str) -> float:
    """Returns the lowest value to draw of a column such as log_sfr_p16 or true_log_ssfr."""
    match = re.search(r"log_s?sfr", name)
    return FLOORS[match[0]] if match else -np.inf


def describe_floor(name: str, values: Array) -> str:
    """Returns a note for a figure if any of `values` are drawn at the floor."""
    count = np.count_nonzero(values < get_floor(name))
    return f"{count:,} below {get_floor(name):g} are drawn at {get_floor(name):g}" if count else ""


def is_magnitude(name: str) -> bool:
    return name.startswith("mag_")


def scale_values(name: str, values: Array) -> Array:
    """Returns log10 of `values` (-inf for zero). Magnitudes are returned unchanged."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return values if is_magnitude(name) else np.log10(values)


def format_symbol(name: str) -> str:
    if name in BANDS:
        return f"$M_{name[-1]}$"
    return f"${SYMBOLS[name][0]}$" if name in SYMBOLS else escape_label(name)


def format_label(name: str) -> str:
    """Returns the axis label for the result of scale_values."""
    if is_magnitude(name):
        return f"{format_symbol(name)} (mag)"
    if name not in SYMBOLS:
        return f"log {escape_label(name)}"
    quantity, unit = SYMBOLS[name]
    return rf"$\log\,({quantity}\,/\,{unit})$" if unit else rf"$\log\,{quantity}$"


def select_main_targets(available: Collection[str]) -> list[str]:
    """Returns the six targets of Jo and Kim (2019); further bands replace missing ones."""
    return [name for name in TARGETS if name in available][:6]
