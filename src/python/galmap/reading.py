"""`galmap.read`: any output as an astropy Table."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from astropy.table import Table


def read(
    path: str | os.PathLike[str],
    *,
    group: str | None = None,
    columns: str | Iterable[str] | None = None,
    rows: slice | None = None,
) -> "Table":
    """Reads an HDF5 output of galmap, or a FITS, Parquet or CSV file of its `export` stage.

    The columns have the file's values and types, with units and descriptions. The table's `meta`
    has the file's header and cosmology.

    Args:
        path: The file.
        group: An HDF5 group, such as "Details". The default is the file's main table.
        columns: The names of the columns to read. The default is all of them.
        rows: The rows to read, such as `slice(0, 1_000_000)`. The default is all of them.

    Raises:
        InputError: The file is missing, damaged, incomplete or not galmap's, or has no such group
            or column.
    """
    from .tables.formats import read_table
    from .tables.selection import Selection

    return read_table(Path(path), Selection.validate(group, columns, rows))
