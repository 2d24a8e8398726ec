"""Paints galaxies onto halos in memory."""

import math
import os
import warnings
from collections.abc import Mapping
from typing import Any

from ._columns import Arrays, create_halo_table
from ._model import Handle
from .errors import GalmapWarning, InputError

# The columns that `paint` copies to its result if they exist.
COPIED_COLUMNS = ("id", "x", "y", "z", "vx", "vy", "vz", "dm_mass")
# The options whose defaults come from the `meta` of a table that `galmap.read` returned.
HEADER_KEYS = {"redshift": "Redshift", "h": "h"}


class Forest:
    """The forest file that the stage `train` wrote, loaded once for any number of calls.

    Attributes:
        path: The absolute path of the file.
        inputs: The names of the halo columns that the forest uses.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._handle = Handle("forest", path)
        self.path: str = self._handle.path
        self.inputs: tuple[str, ...] = self._handle.list_names("get_input")

    def __repr__(self) -> str:
        return f"galmap.Forest({self.path!r})"

    def __reduce__(self) -> tuple[type["Forest"], tuple[str]]:
        return type(self), (self.path,)

    def paint(
        self, halos: Any, seed: int = 1, *, threads: int | None = None, **options: Any
    ) -> Arrays:
        """Returns the columns that the stage `paint` gives for a table of these halos.

        Pass a whole catalogue in one call: galmap compares its mass function with the training
        set's, and without an `id` column the random draws depend on the row numbers.

        Args:
            halos: A dict of arrays, an astropy Table, a pandas DataFrame or a structured array.
                A column that states no unit must be in galmap's: Msun, km/s, comoving Mpc/h.
            seed: The seed of the random draws.
            threads: By default, all available cores.
            **options: Keys of the `paint` section or its `halos` block, such as
                `estimates=["draw"]`, `redshift=0` or `box_size=1000`; `device` and `simd`.

        Returns:
            The output columns by name, in the order of the input rows.

        Raises:
            InputError: An array or an option is invalid.
        """
        if seed is None:  # NumPy's meaning, a new seed for each call, is not reproducible
            raise InputError("seed is None; give an integer, and another for each realisation")
        table = create_halo_table(halos, {*COPIED_COLUMNS, *self.inputs})
        options = {"seed": seed, **add_header_options(getattr(halos, "meta", None), options)}
        return self._handle.process_table("paint", table, options, threads)


def add_header_options(header: Any, options: dict[str, Any]) -> dict[str, Any]:
    """`box_size` is not added, because the table may be a subset of its box."""
    if not isinstance(header, Mapping) or header.get("Code") != "galmap":
        return options
    if header.get("DarkMatterOnly") and options.get("match_inputs") is None:
        warnings.warn(
            "the halos are from a dark-matter-only run; pass match_inputs=True to rescale their "
            "inputs as the command does for a forest of the default method, or match_inputs=False",
            GalmapWarning,
            stacklevel=3,
        )
    defaults = {name: header.get(key, math.nan) for name, key in HEADER_KEYS.items()}
    return options | {
        name: value
        for name, value in defaults.items()
        if options.get(name) is None and math.isfinite(value)
    }
