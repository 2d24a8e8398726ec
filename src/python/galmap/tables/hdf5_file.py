"""Opens, validates and reads galmap's HDF5 files."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
from numpy.typing import NDArray

from ..errors import InputError

Array = NDArray[Any]


class FileKind(NamedTuple):
    main_group: str
    max_format_version: int


# Keyed by the Kind attribute of /Header.
FILE_KINDS = {
    "halo catalogue": FileKind("Halos", 2),
    "forest": FileKind("Training", 2),
    "galaxy catalogue": FileKind("Galaxies", 1),
    "correlation function": FileKind("Clustering", 1),
    "light cone": FileKind("Galaxies", 1),
    "synthetic photometry": FileKind("Galaxies", 1),
    "library": FileKind("Models", 2),
    "map": FileKind("Map", 2),
    "calibration": FileKind("ZeroPoints", 1),
    "catalogue of properties": FileKind("Galaxies", 1),
    "qp ensemble": FileKind("data", 1),
}


def check_file_is_readable(path: Path) -> None:
    try:
        path.open("rb").close()
    except OSError as error:
        if Path(f"{path}.checkpoint").exists():
            raise InputError(
                f"{path}: no such file, but it has a checkpoint; finish the job with --resume"
            ) from error
        cause = "no such file" if isinstance(error, FileNotFoundError) else error.strerror
        raise InputError(f"{path}: {cause}; check the path") from error


def create_corruption_error(path: Path | str, cause: object) -> InputError:
    return InputError(f"{path}: the file is corrupt: {cause}; copy or regenerate it")


def convert_attribute(value: Any) -> Any:
    """Returns a Python string or number for a scalar."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return value.item() if isinstance(value, np.generic) else value


def read_attributes(item: h5py.HLObject) -> dict[str, Any]:
    return {key: convert_attribute(value) for key, value in item.attrs.items()}


def is_galmap_file(file: h5py.File) -> bool:
    return "Header" in file and str(read_attributes(file["Header"]).get("Code")) == "galmap"


def check_header(path: Path, file: h5py.File) -> None:
    if not is_galmap_file(file):
        raise InputError(f"{path}: not a galmap output; specify a file that galmap wrote")
    header = read_attributes(file["Header"])
    kind, version = header["Kind"], header["FormatVersion"]
    if kind not in FILE_KINDS or version > FILE_KINDS[kind].max_format_version:
        raise InputError(
            f"{path}: is a {kind} of format version {version}, which is newer than this package; "
            "upgrade galmap"
        )
    if not header["Complete"]:
        raise InputError(f"{path}: the file is incomplete; rerun its job, or use --resume")


@contextmanager
def open_output(path: Path) -> Iterator[h5py.File]:
    """Yields a complete galmap file. An HDF5 failure within the block becomes an InputError."""
    check_file_is_readable(path)
    if not h5py.is_hdf5(path):
        raise InputError(f"{path}: not an HDF5 file; specify an HDF5 output of galmap")
    try:
        with h5py.File(path) as file:
            check_header(path, file)
            yield file
    except BlockingIOError as error:
        raise InputError(f"{path}: is open for writing; retry when that has finished") from error
    except (OSError, KeyError, RuntimeError) as error:  # h5py's classes for unreadable objects
        raise create_corruption_error(path, error.args[-1]) from error


def read_dataset(dataset: h5py.Dataset) -> Array:
    """Reads a whole dataset, and verifies its checksums, as src/io/checksum.h defines them."""
    values = np.asarray(dataset[()])
    if "CRC32" in dataset.attrs:
        blocks: Any = values if values.ndim >= 3 else [values]
        if [zlib.crc32(block) for block in blocks] != np.ravel(dataset.attrs["CRC32"]).tolist():
            raise InputError(
                f"{dataset.file.filename}: the file is corrupt: {dataset.name} does not match its "
                "checksum; copy or regenerate the file, or, if you edited that dataset, delete its "
                "attribute CRC32"
            )
    return values
