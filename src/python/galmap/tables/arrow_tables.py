"""A Parquet or CSV file of `export`, as a table. Both describe their columns in the same JSON."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
from astropy.table import Column, Table
from pyarrow import csv, parquet

from ..errors import InputError
from .hdf5_file import Array, create_corruption_error
from .selection import Selection
from .units import resolve_exported_unit

# A block must hold the header, and any one line.
CSV_READ_OPTIONS = csv.ReadOptions(block_size=4 << 20)
CSV_PARSE_OPTIONS = csv.ParseOptions(newlines_in_values=True)
# `export` puts an apostrophe before text that a spreadsheet would evaluate.
FORMULA_ESCAPE = re.compile(r"^'(?=[-=+@\t\r])")


@contextmanager
def convert_arrow_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (pyarrow.ArrowException, OSError, KeyError) as error:
        raise create_corruption_error(path, str(error)[:300].rstrip(".")) from error


def parse_metadata(path: Path, text: bytes) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the columns' descriptions by name, and the table's `meta`."""
    try:
        document = json.loads(text.decode(errors="replace"))
        if document["meta"]["Origin"].startswith("galmap"):
            return {column["name"]: column for column in document["datatype"]}, document["meta"]
    except (ValueError, KeyError, TypeError):
        pass
    raise InputError(
        f"{path}: has no valid metadata of galmap's `export`; export it again, "
        "or use astropy.table.Table.read"
    )


def select_rows(batches: Iterable[pyarrow.RecordBatch], schema: Any, rows: range) -> pyarrow.Table:
    """`rows` counts from the first batch. No batch after the last selected row is read."""
    parts, first_row = [], 0
    for batch in batches:
        start = max(rows.start - first_row, (rows.start - first_row) % rows.step)
        indices = np.arange(start, min(rows.stop - first_row, len(batch)), rows.step)
        parts.append(batch if len(indices) == len(batch) else batch.take(indices))
        first_row += len(batch)
        if first_row >= rows.stop:
            break
    return pyarrow.Table.from_batches(parts, schema)


def convert_array(array: pyarrow.ChunkedArray) -> Array:
    """A null is NaN. Text is UTF-8 bytes, as in the other formats."""
    if pyarrow.types.is_fixed_size_list(array.type):
        return np.array(array.combine_chunks().flatten()).reshape(-1, array.type.list_size)
    if pyarrow.types.is_string(array.type):
        return np.array(array.cast(pyarrow.binary()).to_pylist(), "S")
    return np.require(array.to_numpy(), requirements="W")


def create_column(values: Array, description: dict[str, str]) -> Column:
    unit = resolve_exported_unit(description["name"], description.get("unit", ""))
    return Column(values, unit=unit, description=description["description"] or None, copy=False)


def read_parquet_table(path: Path, selection: Selection) -> Table:
    with convert_arrow_errors(path), parquet.ParquetFile(path) as file:
        text = (file.schema_arrow.metadata or {}).get(b"table_meta_yaml", b"")
        descriptions, metadata = parse_metadata(path, text)
        names = selection.select_names(descriptions, str(path))
        rows = selection.select_rows(file.metadata.num_rows)
        sizes = [file.metadata.row_group(index).num_rows for index in range(file.num_row_groups)]
        skipped_count = int(np.searchsorted(np.cumsum(sizes), rows.start, "right"))
        first_row = sum(sizes[:skipped_count])
        table = select_rows(
            (
                batch
                for index in range(skipped_count, len(sizes))
                for batch in file.read_row_group(index, names).select(names).to_batches()
            ),
            pyarrow.schema(map(file.schema_arrow.field, names)),
            range(rows.start - first_row, rows.stop - first_row, rows.step),
        )
    columns = {
        name: create_column(convert_array(table[name]), descriptions[name]) for name in names
    }
    return Table(columns, meta=metadata, copy=False)


def open_csv(path: Path, types: dict[str, Any]) -> csv.CSVStreamingReader:
    """Reads the fields in `types`, or all if it is empty. Only an empty number is null."""
    options = csv.ConvertOptions(column_types=types, include_columns=list(types), null_values=[""])
    return csv.open_csv(path, CSV_READ_OPTIONS, CSV_PARSE_OPTIONS, options)


def find_fields(path: Path, names: list[str]) -> dict[str, list[str]]:
    """Returns the header's fields for each column. A vector has NAME_0, NAME_1 and so on."""
    with open_csv(path, {}) as reader:
        header = {FORMULA_ESCAPE.sub("", field): field for field in reader.schema.names}
    fields = {}
    for name in names:
        elements = takewhile(header.__contains__, (f"{name}_{index}" for index in count()))
        fields[name] = [header[field] for field in ([name] if name in header else elements)]
        if not fields[name]:
            raise create_corruption_error(path, f"it lacks the column {name} of {path.name}.json")
    return fields


def read_csv_rows(path: Path, types: dict[str, Any], rows: slice) -> pyarrow.Table:
    with path.open("rb") as file:
        file.seek(-1, 2)
        if file.read() != b"\n":
            raise create_corruption_error(path, "its last line is truncated")
    row_count = np.iinfo(np.int64).max
    if min(rows.start or 0, rows.stop or 0) < 0:
        with open_csv(path, types) as reader:
            row_count = sum(map(len, reader))
    with open_csv(path, types) as reader:
        return select_rows(reader, reader.schema, range(row_count)[rows])


def read_csv_table(path: Path, selection: Selection) -> Table:
    with convert_arrow_errors(path):
        json_path = Path(f"{path}.json")
        descriptions, metadata = parse_metadata(json_path, json_path.read_bytes())
        fields = find_fields(path, selection.select_names(descriptions, str(path)))
        types = {field: descriptions[name]["datatype"] for name in fields for field in fields[name]}
        table = read_csv_rows(path, types, selection.rows)
    columns = {}
    for name, (field, *other_fields) in fields.items():
        if types[field] == "string":
            texts = table[field].to_pylist()
            values = np.array([FORMULA_ESCAPE.sub("", text).encode() for text in texts], "S")
        elif other_fields:
            values = np.column_stack([convert_array(table[field]) for field in fields[name]])
        else:
            values = convert_array(table[field])
        columns[name] = create_column(values, descriptions[name])
    return Table(columns, meta=metadata, copy=False)
