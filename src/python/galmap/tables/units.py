"""Converts the units in galmap's files to astropy's."""

import re
import warnings
from functools import cache
from typing import Any

from astropy import units
from astropy.cosmology.units import littleh

Unit = Any  # a UnitBase or a logarithmic unit, which have no common base class

# The linear unit of each logarithmic property. A file states only "dex".
LINEAR_UNITS = {
    "log_stellar_mass": units.Msun,
    "log_formed_mass": units.Msun,
    "log_sfr": units.Msun / units.yr,
    "log_ssfr": units.yr**-1,
    "log_age": units.yr,
    "log_mass_to_light": units.Msun / units.Lsun,
}
LOGARITHMIC_COLUMN = re.compile(
    rf"(?:input_)?(?:true_|reference_|mean_)?({'|'.join(LINEAR_UNITS)})(?:_p\d+|_median|_grid)?"
)
LOGARITHMIC_DIFFERENCE = re.compile(r"log_\w+_spread|mass_shift")
# A painted magnitude may be on the Vega system, so it is not among these.
AB_MAGNITUDE = re.compile(
    r"depth|magnitude_limit|(?:rest_|standard_)?magnitude|(?:reference_)?rest_mag_.+"
)
# The logarithmic property whose unit each axis of /Histograms has.
HISTOGRAM_AXES = [
    (re.compile(r"/ssfr_against_\w+/y_edges$"), "log_ssfr"),
    (re.compile(r"/sfr(_mean)?/edges$"), "log_sfr"),
    (re.compile(r"(_mass|_against_)\w*/(y_)?edges$"), "log_stellar_mass"),
]


@cache
def parse_unit(text: str) -> Unit:
    """Returns an UnrecognizedUnit for invalid `text`. An h beside other units is H0 / 100."""
    if match := re.fullmatch(r"\((.+)\)\^(\d)", text):  # astropy has no power of a product
        base = parse_unit(match[1])
        return base if isinstance(base, units.UnrecognizedUnit) else base ** int(match[2])
    if text.strip() != "h":
        text = re.sub(r"(?<![A-Za-z_])h(?![A-Za-z_])", "littleh", text)
    with units.add_enabled_units(littleh), warnings.catch_warnings():
        warnings.simplefilter("ignore", units.UnitsWarning)
        return units.Unit(text, parse_strict="silent")


def resolve_column_unit(path: str, text: str) -> Unit | None:
    """Returns the unit of a column or dataset at `path`, whose stated unit is `text`."""
    name = path.rpartition("/")[2]
    if text == "dex":
        if name == "rmse":  # dex or mag, according to the row's target
            return None
        if match := LOGARITHMIC_COLUMN.fullmatch(name):
            return units.dex(LINEAR_UNITS[match[1]])
        for pattern, quantity in HISTOGRAM_AXES:
            if pattern.search(path):
                return units.dex(LINEAR_UNITS[quantity])
    if text == "mag" and AB_MAGNITUDE.fullmatch(name):
        return units.ABmag
    return parse_unit(text) if text else None


def resolve_exported_unit(name: str, text: str) -> Unit | None:
    """`export` writes no unit for dex, which the FITS standard lacks."""
    is_logarithmic = LOGARITHMIC_COLUMN.fullmatch(name) or LOGARITHMIC_DIFFERENCE.fullmatch(name)
    is_carried = name.startswith("input_")
    return resolve_column_unit(name, text or ("dex" if is_logarithmic and not is_carried else ""))
