"""An open galmap output, with the options of its plots."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..tables.hdf5_file import Array as Array
from ..tables.hdf5_file import convert_attribute, open_output, read_attributes, read_dataset
from .options import PlotOptions

MAX_SAMPLE_SIZE, SAMPLE_BLOCK_COUNT = 200_000, 200


@dataclass
class Source:
    file: h5py.File
    options: PlotOptions

    def __contains__(self, name: str) -> bool:
        return name in self.file

    def __getitem__(self, name: str) -> Array:
        """Reads a whole dataset."""
        return read_dataset(self.file[name])

    def read_attributes(self, name: str) -> dict[str, Any]:
        return read_attributes(self.file[name])

    def read_strings(self, name: str) -> list[str]:
        return [str(convert_attribute(item)) for item in self[name]]

    def read_sample(self, name: str) -> Array:
        """Reads a column, or evenly spaced blocks of it. Equal lengths select the same rows."""
        column, block_size = self.file[name], MAX_SAMPLE_SIZE // SAMPLE_BLOCK_COUNT
        if len(column) <= MAX_SAMPLE_SIZE:
            return self[name]
        starts = np.arange(SAMPLE_BLOCK_COUNT) * len(column) // SAMPLE_BLOCK_COUNT
        return np.concatenate([column[start : start + block_size] for start in starts])

    def describe_sample(self, name: str) -> str:
        """Returns a sentence for a caption if read_sample omits rows."""
        row_count = len(self.file[name])
        is_whole = row_count <= MAX_SAMPLE_SIZE
        return "" if is_whole else f" {MAX_SAMPLE_SIZE:,} of the {row_count:,} rows are drawn."

    @property
    def kind(self) -> str:
        return str(self.read_attributes("Header")["Kind"])

    @property
    def is_synthetic(self) -> bool:
        header = self.read_attributes("Header")
        return any(value for key, value in header.items() if key.startswith("Synthetic"))


@contextmanager
def open_source(path: Path, options: PlotOptions | None = None) -> Iterator[Source]:
    with open_output(path) as file:
        yield Source(file, options or PlotOptions())
