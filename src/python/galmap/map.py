"""Fits photometry in memory."""

import ctypes
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._columns import Arrays, InputArray, InputTable
from ._model import Handle
from .errors import InputError

# The astropy units that differ from galmap's names for them.
UNIT_NAMES = {"mag(AB)": "AB", "erg / (Hz s cm2)": "cgs"}
# The library reads these columns without converting them. astropy has a unit named "redshift".
VECTOR_UNITS = {
    "redshift": ("", "redshift"),
    "redshift_error": ("", "redshift"),
    "milky_way": ("", "mag"),
}


@runtime_checkable
class AstropyUnit(Protocol):
    """Identifies a unit without importing astropy, which is slow and has no type hints."""

    def is_equivalent(self, other: Any, /) -> Any: ...


class Map:
    """The map file that the stage `som` wrote, loaded once for any number of calls.

    Attributes:
        path: The absolute path of the file.
        bands: The names of its bands, in order.
        redshifts: The redshifts at which it has models, and at which it gives p(z).
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._handle = Handle("map", path)
        self.path: str = self._handle.path
        self.bands: tuple[str, ...] = self._handle.list_names("get_band")
        count = ctypes.c_size_t()
        values = self._handle.get_function("get_redshifts")(self._handle, count)
        self.redshifts: NDArray[np.float64] = np.array(values[: count.value])

    def __repr__(self) -> str:
        return f"galmap.Map({self.path!r})"

    def __reduce__(self) -> tuple[type["Map"], tuple[str]]:
        return type(self), (self.path,)

    def fit(
        self,
        flux: ArrayLike,
        error: ArrayLike,
        unit: str | Mapping[str, float] | AstropyUnit | None = None,
        redshift: ArrayLike | None = None,
        *,
        bands: Sequence[str] | None = None,
        redshift_error: ArrayLike | None = None,
        limit: ArrayLike | None = None,
        milky_way: ArrayLike | None = None,
        id: ArrayLike | None = None,
        threads: int | None = None,
        **options: Any,
    ) -> Arrays:
        """Returns the columns that the stage `fit` gives for a catalogue of these galaxies.

        Args:
            flux: Fluxes or AB magnitudes, as [galaxy, band]. NaN marks a missing band.
            error: Their standard deviations, of the same shape.
            unit: "nJy", "uJy", "mJy", "Jy", "cgs", "AB", the astropy unit of one of these, or
                {"zero_point": 25}. By default, the unit that `flux` states, or else "uJy".
            redshift: Known redshifts, as [galaxy] or one number. If None, they are fitted.
            bands: The band of each column; by default, `self.bands`.
            redshift_error: The standard deviations of the known redshifts.
            limit: True where a flux is an upper limit, as [galaxy, band].
            milky_way: The Galactic E(B-V) to correct for, as [galaxy] or one number.
            id: Integer ids; by default, the row numbers.
            threads: By default, all available cores.
            **options: Other keys of the `fit` section or its `photometry` block, such as
                `method="best"` or `calibration="calibration.h5"`; `seed`, `device` and `simd`.

        Returns:
            The output columns by name, in the order of the input rows.

        Raises:
            InputError: An array or an option is invalid.
        """
        band_names = self.bands if bands is None else check_band_names(bands)
        for name, matrix in (("flux", flux), ("error", error), ("limit", limit)):
            check_column_labels(name, matrix, band_names)
        if isinstance(unit, AstropyUnit):
            unit = UNIT_NAMES.get(str(unit), str(unit))
        matrices = {"flux": InputArray("flux", flux), "error": InputArray("error", error)}
        if limit is not None:
            matrices["limit"] = InputArray("limit", limit)
        table = create_band_table(matrices, band_names)
        vectors = {
            "redshift": redshift,
            "redshift_error": redshift_error,
            "milky_way": milky_way,
        }
        for name, values in vectors.items():
            if values is not None:
                table.add_column(name, create_vector(name, values, len(matrices["flux"].values)))
        if id is not None:
            table.add_column("id", InputArray("id", id))

        if redshift is None and redshift_error is not None:
            raise InputError("redshift_error needs redshift; give both, or neither")
        redshift_block = {"column": "redshift"}
        if redshift_error is not None:
            redshift_block["error"] = "redshift_error"
        photometry = {
            "bands": {band: {key: f"{key}_{band}" for key in matrices} for band in band_names},
            "unit": "uJy" if unit is None and not matrices["flux"].unit else unit,
            "redshift": None if redshift is None else redshift_block,
            "milky_way": None if milky_way is None else "milky_way",
        }
        return self._handle.process_table("fit", table, {**options, **photometry}, threads)


def check_band_names(bands: Any) -> tuple[str, ...]:
    """A set is invalid, because it has no order."""
    is_ordered = isinstance(bands, Iterable) and not isinstance(
        bands, str | Mapping | set | frozenset
    )
    names = tuple(bands) if is_ordered else ()
    if (
        not names
        or not all(isinstance(name, str) for name in names)
        or len(set(names)) < len(names)
    ):
        raise InputError(f"bands is {bands!r}; give a list of distinct names")
    return names


def check_column_labels(name: str, matrix: Any, bands: Sequence[str]) -> None:
    """Rejects a DataFrame whose labels contradict the order of `bands`."""
    labels = [label for label in getattr(matrix, "columns", ()) if isinstance(label, str)]
    if len(labels) == len(bands) and any(
        label in bands and label != band for label, band in zip(labels, bands, strict=True)
    ):
        raise InputError(
            f"{name} has the columns {', '.join(labels)}, but the bands are {', '.join(bands)}; "
            "reorder the columns, or set `bands`"
        )


def create_vector(name: str, values: ArrayLike, row_count: int) -> InputArray:
    """Repeats a single number for every row."""
    array = InputArray(name, values)
    if array.values.dtype == bool:
        raise InputError(f"{name} has the type bool; give numbers, or None")
    if array.unit not in VECTOR_UNITS[name]:
        raise InputError(f"{name} has the unit '{array.unit}'; convert it to plain numbers")
    if array.values.ndim == 0:
        array.broadcast_to_rows(row_count)
    return array


def create_band_table(matrices: Mapping[str, InputArray], bands: Sequence[str]) -> InputTable:
    """Gives the columns of the [galaxy, band] arrays the names "<key>_<band>"."""
    table = InputTable()
    for key, array in matrices.items():
        array.check_numeric(key)
        if array.values.ndim != 2 or array.values.shape[1] != len(bands):
            raise InputError(
                f"{key} has the shape {array.values.shape}, but must be [galaxy, band] with the "
                f"{len(bands)} bands {', '.join(bands)}; for other columns, set `bands`"
            )
        for index, band in enumerate(bands):
            table.add_column(f"{key}_{band}", array, index)
    return table
