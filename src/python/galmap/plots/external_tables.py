"""Reads the tables of --compare and --observed, through astropy and h5py."""

import re
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from astropy.io import ascii, registry
from astropy.table import Table
from astropy.utils.data import get_readable_fileobj
from astropy.utils.exceptions import AstropyWarning

from ..errors import InputError
from ..tables.hdf5_file import check_file_is_readable, read_attributes
from .source import Array

# astropy's formats that state their columns' names and units, with the options to read them.
SELF_DESCRIBING_FORMATS: dict[str, dict[str, Any]] = {
    "fits": {"memmap": True},
    "parquet": {},
    "votable": {"use_names_over_ids": True},
    "ascii.ecsv": {},
}
MISSING_VALUES = [
    (text, "0") for text in ("", "--", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None")
]


@dataclass
class Column:
    name: str
    values: Any  # a dataset or an astropy column, which is read when sliced
    unit: str = ""  # from the file's metadata

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> Array:
        """Returns floats, with NaN for missing values."""
        values: Any = np.ma.asarray(self.values[rows])
        if values.dtype.kind not in "SUO":
            return np.asarray(values.astype(float).filled(np.nan))
        numbers = np.full(len(values), np.nan)
        for index in np.flatnonzero(~np.ma.getmaskarray(values)):
            text = str(np.asarray(values[index]).astype(str))
            try:
                numbers[index] = float(text.lower().replace("d", "e"))  # Fortran's exponents
            except ValueError:
                raise ValueError(
                    f"row {(rows.start or 0) + index + 1} of {self.name} is '{text}'; "
                    "write a number with a decimal point, or nan"
                ) from None
        return numbers


@contextmanager
def convert_table_errors(path: Path) -> Iterator[None]:
    """Converts a failure to read `path` within the block to an InputError."""
    check_file_is_readable(path)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", AstropyWarning)  # of units and metadata not needed here
            yield
    except InputError:
        raise
    except UnicodeError as error:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8, or as FITS") from error
    except (ValueError, TypeError, EOFError, OSError) as error:
        raise InputError(f"{path}: {' '.join(str(error).split())[:300]}") from error


def read_lines(path: Path) -> list[str]:
    """Returns the lines of a text file that have any field. The file may be compressed."""
    with get_readable_fileobj(path.absolute(), encoding="binary") as file:
        text = file.read().decode("utf-8-sig", "replace")
    if "\0" in text:
        raise UnicodeError
    return [line for line in text.splitlines() if line.strip(" \t,;|")]


def is_comment(line: str) -> bool:
    """A spreadsheet's #N/A or #REF! is a field."""
    return bool(re.match(r"\s*#(?![A-Z/0]+[!?]|N/A)", line))


def find_delimiter(lines: list[str]) -> str:
    return next((c for c in ";\t,|" if all(c in line for line in lines[:2])), " ")


def parse_rows(lines: list[str], header: str | None = None) -> Table:
    rows = [line for line in lines if not is_comment(line)]
    if not rows:
        raise ValueError("has no rows")
    lines = rows if header is None else [header, *rows]
    delimiter = find_delimiter(lines)
    if delimiter == " ":
        lines = [line.replace("\t", " ") for line in lines]
    try:
        return ascii.read(
            lines,
            format="no_header" if header is None else "tab" if delimiter == "\t" else "basic",
            delimiter=delimiter,
            comment=None,
            guess=False,
            fill_values=MISSING_VALUES,
        )
    except ascii.InconsistentTableError as error:
        raise ValueError(f"its lines differ in their number of fields: {error}") from error


def parse_numbers(lines: list[str]) -> Array:
    """Returns [column, row] of a table without a header."""
    columns = enumerate(parse_rows(lines).itercols(), 1)
    return np.array([Column(f"column {number}", values)[:] for number, values in columns])


def read_text_table(path: Path, names: Collection[str]) -> Table:
    """The header is the line above the rows that has most of `names`; the last, among equals."""
    pattern = re.compile(
        rf"(?<![^\s,;|#\"'])({'|'.join(map(re.escape, names))})(?![^\s,;|\"'])", re.I
    )
    lines, header_index, max_count = read_lines(path), None, 1
    for index, line in enumerate(lines):
        if len(matches := [name.lower() for name in pattern.findall(line)]) >= max_count:
            header_index, max_count, header_names = index, len(matches), matches
        elif header_index is not None and not matches and not is_comment(line):
            break
    if header_index is None:
        raise ValueError(f"no line names any of the columns {', '.join(names)}")
    if len(set(header_names)) < len(header_names):
        raise ValueError(f"has two columns called {max(header_names, key=header_names.count)}")
    return parse_rows(lines[header_index + 1 :], lines[header_index].lstrip("# "))


def read_astropy_columns(path: Path, names: Collection[str]) -> list[Column]:
    with get_readable_fileobj(path.absolute(), encoding="binary") as file:
        formats = registry.identify_format("read", Table, str(path), file, [], {})
    for format_name, options in SELF_DESCRIBING_FORMATS.items():
        if format_name in formats:
            table = Table.read(path.absolute(), format=format_name, **options)
            break
    else:
        table = read_text_table(path, names)
    return [Column(c.name, c, str(c.unit or "")) for c in table.itercols() if c.ndim == 1]


def list_hdf5_columns(file: h5py.File) -> list[Column]:
    """astropy reads only compound datasets, and only whole."""
    columns: list[Column] = []

    def add_dataset(path: str, item: object) -> None:
        if isinstance(item, h5py.Dataset) and item.ndim == 1:
            columns.extend(Column(f"{path}/{k}", item.fields(k)) for k in item.dtype.names or ())
            if not item.dtype.names:
                columns.append(Column(path, item, str(read_attributes(item).get("Units", ""))))

    file.visititems(add_dataset)
    return columns


def select_columns(columns: list[Column], names: Collection[str]) -> dict[str, Column]:
    selected = {}
    for name in names:
        suffix = "/" + name.lower().lstrip("/")
        matches = [c for c in columns if f"/{c.name.strip().lower()}".endswith(suffix)]
        if len(matches) > 1:
            raise ValueError(
                f"column {name} is ambiguous: it matches "
                f"{' or '.join(column.name for column in matches[:3])}; specify the full path"
            )
        if matches:
            selected[name] = matches[0]
    if len(set(map(len, selected.values()))) > 1:
        raise ValueError(f"the columns {', '.join(selected)} differ in length")
    return selected


@contextmanager
def open_table(path: Path, names: Collection[str]) -> Iterator[dict[str, Column]]:
    """Yields those columns of `names` that exist. A ValueError in the block is an InputError."""
    with convert_table_errors(path):
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                yield select_columns(list_hdf5_columns(file), names)
        else:
            yield select_columns(read_astropy_columns(path, names), names)
