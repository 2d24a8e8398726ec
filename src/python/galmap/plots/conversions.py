"""Converts the columns of other people's tables to galmap's units."""

import re
from dataclasses import dataclass

import numpy as np
from astropy import units
from astropy.cosmology.units import littleh

from ..tables.units import parse_unit
from .source import Array

# Any other quantity is a magnitude or has no unit.
UNITS = {
    **dict.fromkeys(["dm_mass", "stellar_mass", "gas_mass", "bh_mass"], "Msun"),
    "sfr": "Msun/yr",
    "ssfr": "1/yr",
    "phi": "Mpc^-3",
}
# These are accepted in any letter case. To astropy, "mpc" would be a milliparsec.
UNIT_NAMES = {name.lower(): name for name in ("Msun", "Mpc", "Gyr", "yr")}


@dataclass
class Conversion:
    is_logarithmic: bool = False
    factor: float = 1

    def convert(self, values: Array) -> Array:
        with np.errstate(over="ignore"):
            return (10**values if self.is_logarithmic else values) * self.factor


def parse_conversion(quantity: str, text: str, h: float | None) -> Conversion:
    """Parses a unit such as "1e10 Msun/h", "log h^-2 Msun" or "dex(Msun)". Raises ValueError."""
    linear_text = re.sub(r"^\s*(log10|log|dex)\b", "", text)
    target = UNITS.get(quantity, "")
    unit = parse_unit(
        re.sub(
            "[A-Za-z]+", lambda name: UNIT_NAMES.get(name[0].lower(), name[0]), linear_text
        ).strip()
    )
    try:
        powers = dict(zip(unit.bases, unit.powers, strict=True))
        # A magnitude is a number here, and phi is always per dex or per magnitude.
        for base in (littleh, units.mag, units.dex):
            unit /= base ** powers.get(base, 0)
        factor = unit.to(target)
    except (AttributeError, TypeError, ValueError):
        if unit == units.ABmag and not target:
            return Conversion()
        raise ValueError(
            f"'{text}' is not a unit of {quantity}; write {target or 'nothing'}, after any log, "
            "factor or power of h, as in 'log h^-2 Msun'"
        ) from None
    if littleh in powers and h is None:
        raise ValueError(f"the unit '{text}' needs h=")
    return Conversion(linear_text != text, float(factor * (h or 1) ** powers.get(littleh, 0)))
