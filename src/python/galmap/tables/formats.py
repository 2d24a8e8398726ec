"""Selects the reader of a file from its first bytes."""

from pathlib import Path

import h5py
from astropy.table import Table

from ..errors import InputError
from .hdf5_file import check_file_is_readable
from .hdf5_table import read_hdf5_table
from .selection import Selection


def read_table(path: Path, selection: Selection) -> Table:
    check_file_is_readable(path)
    if h5py.is_hdf5(path):
        return read_hdf5_table(path, selection)
    with path.open("rb") as file:
        signature = file.read(6)
    # astropy.io.fits and pyarrow are slow to import.
    if signature == b"SIMPLE":
        from .fits_table import read_fits_table as read_export
    elif signature.startswith(b"PAR1"):
        from .arrow_tables import read_parquet_table as read_export
    elif Path(f"{path}.json").exists():
        from .arrow_tables import read_csv_table as read_export
    else:
        raise InputError(
            f"{path}: not a galmap output; specify an HDF5 output, a FITS or Parquet export, or a "
            f"CSV export that has its {path.name}.json beside it"
        )
    if selection.group is not None:
        raise InputError(f"{path}: an exported file has one table; omit group='{selection.group}'")
    return read_export(path, selection)
