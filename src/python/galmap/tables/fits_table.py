"""A FITS file of `export`, as a table."""

import warnings
from pathlib import Path

import numpy as np
from astropy.io import fits
from astropy.table import Column, Table
from astropy.utils.exceptions import AstropyWarning

from ..errors import InputError
from .hdf5_file import create_corruption_error
from .selection import Selection
from .units import resolve_exported_unit


def is_exported(header: fits.Header) -> bool:
    """The first release named itself in HISTORY instead of ORIGIN."""
    origin, history = header.get("ORIGIN", ""), header.get("HISTORY", "")
    return str(origin).startswith("galmap") or "Exported by galmap" in str(history)


def read_hdus(path: Path, hdus: fits.HDUList, selection: Selection) -> Table:
    if len(hdus) < 2 or not is_exported(header := hdus[1].header):
        raise InputError(
            f"{path}: not a FITS file that galmap exported; use astropy.table.Table.read"
        )
    indices = {name: index for index, name in enumerate(hdus[1].columns.names, 1)}
    records, columns = np.asarray(hdus[1].data)[selection.rows], {}
    for name in selection.select_names(indices, str(path)):
        columns[name] = Column(
            records[name].astype(records[name].dtype.newbyteorder("=")),
            unit=resolve_exported_unit(name, header.get(f"TUNIT{indices[name]}", "")),
            description=header.get(f"TCOMM{indices[name]}") or None,
            copy=False,
        )
    metadata = {
        key: value
        for key, value in header.copy(strip=True).items()
        if not key.startswith(("TCOMM", "EXTNAME", "LONGSTRN", "COMMENT"))
    }
    if "REDSHIFT_GRID" in hdus:
        metadata["redshift_grid"] = hdus["REDSHIFT_GRID"].data.tolist()
    return Table(columns, meta=metadata, copy=False)


def read_fits_table(path: Path, selection: Selection) -> Table:
    try:
        with warnings.catch_warnings(), path.open("rb") as file:
            # astropy only warns of a truncated file or header.
            warnings.filterwarnings("error", "(?s).*(truncated|corrupted)", AstropyWarning)
            with fits.open(file, memmap=True, lazy_load_hdus=False) as hdus:
                return read_hdus(path, hdus, selection)
    except (OSError, KeyError, TypeError, AstropyWarning, fits.VerifyError) as error:
        raise create_corruption_error(path, " ".join(str(error).split())) from error
