"""Passes NumPy arrays to the library and back, without copying them."""

import ctypes
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._library import Column, Table, decode_text, load_library
from ._parameters import encode_text
from .errors import InputError

# In the order of enum galmap_type.
TYPES = tuple(map(np.dtype, (np.float32, np.float64, np.uint8, np.int32, np.uint32, np.int64)))

Arrays = dict[str, NDArray[Any]]

# The attributes of an HDF5 dataset in which the command looks for a unit.
UNIT_ATTRIBUTE_NAMES = ("unit", "units", "Unit", "Units")


def get_unit(source: Any) -> str:
    """Returns the unit that an array of astropy, unyt, pint, h5py or xarray states, or ""."""
    units = [getattr(source, name, None) for name in ("unit", "units")]
    if isinstance(attributes := getattr(source, "attrs", None), Mapping):
        units += [attributes.get(name) for name in UNIT_ATTRIBUTE_NAMES]
    unit = next((unit for unit in units if unit is not None), "")
    if isinstance(unit, np.ndarray) and unit.size == 1:
        unit = unit.item()
    return decode_text(unit) if isinstance(unit, bytes) else str(unit)


def get_mask(source: Any) -> NDArray[Any] | None:
    mask = getattr(source, "mask", None)  # in pandas, a method
    return mask if isinstance(mask, np.ndarray) and mask.dtype == bool else None


def has_unit_or_mask(source: Any) -> bool:
    return hasattr(source, "unit") or hasattr(source, "units") or hasattr(source, "mask")


def stack_rows(rows: list[Any] | tuple[Any, ...]) -> tuple[NDArray[Any], str]:
    """Returns a masked array and its unit. np.asarray would discard the rows' masks and units."""
    units = sorted({get_unit(row) for row in rows if row is not np.ma.masked}) or [""]
    if len(units) > 1:
        raise ValueError(f"its rows have the units {units}; convert them to one unit")
    values = np.stack([np.asarray(row) for row in rows])
    mask = np.zeros(values.shape, bool)
    for index, row in enumerate(rows):
        if (row_mask := get_mask(row)) is not None:
            mask[index] = row_mask
    return np.ma.array(values, mask=mask), units[0]


class InputArray:
    """An array, with the unit and the mask that it may have."""

    def __init__(self, name: str, source: Any) -> None:
        self.unit = get_unit(source)
        try:
            if isinstance(source, list | tuple) and any(map(has_unit_or_mask, source)):
                source, self.unit = stack_rows(source)
            self.values: NDArray[Any] = np.asarray(source)
            # A pandas DataFrame of nullable columns becomes an array of objects.
            if self.values.dtype == object and hasattr(source, "set_index"):
                self.values = source.to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} is not an array of numbers: {error}") from None
        mask = get_mask(source)
        self.mask = mask if mask is not None and mask.any() else None
        self.is_numeric = self.values.dtype.kind in "biuf"

    def check_numeric(self, name: str) -> None:
        if not self.is_numeric:
            raise InputError(f"{name} has the type {self.values.dtype}; give an array of numbers")

    def broadcast_to_rows(self, row_count: int) -> None:
        self.values = np.broadcast_to(self.values, row_count)
        if self.mask is not None:
            self.mask = np.broadcast_to(self.mask, row_count)


def convert_values(name: str, values: NDArray[Any]) -> NDArray[Any]:
    """Copies `values` only if the library cannot read their type or layout."""
    if values.dtype in TYPES and values.strides[0] >= 0:
        return values
    if values.dtype.kind == "f":
        return values.astype(np.float32 if values.itemsize <= 4 else np.float64, order="C")
    if values.dtype.kind == "u" and values.max(initial=0) > np.iinfo(np.int64).max:
        raise InputError(f"{name} has a value that overflows a signed 64-bit integer; renumber it")
    return values.astype(np.uint8 if values.dtype.kind == "b" else np.int64, order="C")


class InputTable:
    """Columns of equal length, which it keeps alive."""

    def __init__(self) -> None:
        self.columns: dict[str, tuple[NDArray[Any], str]] = {}

    def add_column(self, name: str, array: InputArray, component: int | None = None) -> None:
        """Adds a one-dimensional array, or column `component` of a two-dimensional one."""
        array.check_numeric(name)
        index = ... if component is None else (slice(None), component)
        values = array.values[index]
        if values.ndim != 1:
            raise InputError(f"{name} has the shape {values.shape}; give one value for each row")
        for first_name, (first_values, _) in list(self.columns.items())[:1]:
            if len(values) != len(first_values):
                raise InputError(
                    f"{name} has {len(values)} rows, but {first_name} has {len(first_values)}"
                )
        self.columns[name] = convert_values(name, values), array.unit
        if array.mask is not None:  # astropy's convention, which galmap's table reader follows
            self.columns[f"{name}.mask"] = convert_values(name, array.mask[index]), ""

    def create_struct(self) -> Table:
        columns = [
            Column(
                encode_text(name),
                encode_text(unit),
                TYPES.index(values.dtype),
                1,
                *values.strides,
                values.ctypes.data,
            )
            for name, (values, unit) in self.columns.items()
        ]
        row_count = max((len(values) for values, _ in self.columns.values()), default=0)
        return Table(row_count, len(columns), (Column * len(columns))(*columns))


def list_columns(table: Any) -> dict[str, Any]:
    if isinstance(table, Mapping):
        return {str(name): values for name, values in table.items()}
    if hasattr(table, "set_index") and table.index.name == "id":  # pandas
        table = table.reset_index(drop="id" in table)
    names = (
        getattr(getattr(table, "dtype", None), "names", None)  # NumPy, astropy and h5py
        or getattr(table, "column_names", None)  # Arrow
        or getattr(table, "columns", None)  # pandas and Polars
    )
    if names is None:
        raise InputError(
            f"the halos are a {type(table).__name__}; give a dict of arrays, an astropy Table, a "
            "pandas DataFrame or a structured array"
        )
    return {str(name): table[name] for name in names}


def create_halo_table(halos: Any, used_names: Collection[str]) -> InputTable:
    """Omits the columns that are not numeric vectors or matrices, except those in `used_names`.

    The components of a matrix become the columns "<name>[0]", "<name>[1]" and so on.
    """
    table = InputTable()
    for name, values in list_columns(halos).items():
        array = InputArray(name, values)
        # A scalar is probably a misplaced option, such as `redshift`, so it is reported too.
        is_scalar = array.values.ndim == 0 and array.is_numeric
        if name in used_names or is_scalar or (array.is_numeric and array.values.ndim == 1):
            table.add_column(name, array)
        elif array.is_numeric and array.values.ndim == 2:
            for component in range(array.values.shape[1]):
                table.add_column(f"{name}[{component}]", array, component)
    return table


class ColumnData:
    """Owns the memory of one result column, as the base of its array."""

    def __init__(self, column: Column, row_count: int) -> None:
        self.free_data = load_library().galmap_free_data
        self.address, column.data = column.data, None
        self.__array_interface__ = {
            "version": 3,
            "data": (self.address, False),
            "shape": (row_count,) if column.width == 1 else (row_count, column.width),
            "typestr": TYPES[column.type].str,
        }

    def __del__(self) -> None:
        self.free_data(self.address)


class ResultTable:
    """A table for the library to fill."""

    def __init__(self) -> None:
        self.free_table = load_library().galmap_table_free
        self.struct = Table()

    def take_arrays(self) -> Arrays:
        columns = (self.struct.columns[i] for i in range(self.struct.column_count))
        return {
            decode_text(column.name): np.asarray(ColumnData(column, self.struct.row_count))
            for column in columns
        }

    def __del__(self) -> None:
        self.free_table(ctypes.byref(self.struct))
