"""One group of an HDF5 output, as a table."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from astropy.table import Column, Table

from ..errors import InputError
from .hdf5_file import (
    FILE_KINDS,
    Array,
    convert_attribute,
    create_corruption_error,
    open_output,
    read_attributes,
    read_dataset,
)
from .selection import Selection
from .units import resolve_column_unit

# Their datasets are images of a map, and each cell is a row.
IMAGE_GROUPS = {"/Map", "/Occupancy"}
# Their first axis is a redshift, a multipole order or a jackknife region.
SECOND_AXIS_DATASETS = (
    "/Models/magnitude",
    *(f"/Cells/{name}" for name in ("models", "weight", "template", "centre", "half_width")),
    "/multipoles",
    "/jackknife_values",
)
# Each bin is a row, with its lower and upper edge.
EDGE_DATASETS = ("/bin_edges", "/edges")


@dataclass
class DatasetView:
    """A dataset whose first axis is the table's row."""

    dataset: h5py.Dataset
    group_name: str

    @property
    def is_image(self) -> bool:
        return self.group_name in IMAGE_GROUPS

    @property
    def has_edges(self) -> bool:
        return self.dataset.name.endswith(EDGE_DATASETS) and not self.is_catalogue_column

    @property
    def row_axis(self) -> int:
        return int(self.dataset.name.endswith(SECOND_AXIS_DATASETS) and self.dataset.ndim > 1)

    @property
    def is_catalogue_column(self) -> bool:
        """A catalogue's columns may have any name, because they can come from the user's files."""
        return self.group_name in ("/Galaxies", "/Halos", "/ancil")

    def count_rows(self) -> int:
        shape = self.dataset.shape
        return int(shape[0] * shape[1] if self.is_image else shape[self.row_axis] - self.has_edges)

    def read_rows(self, rows: range) -> Array:
        selection = slice(rows.start, rows.stop, rows.step) if rows else slice(0, 0)
        if self.is_image:
            return read_dataset(self.dataset).reshape(-1, *self.dataset.shape[2:])[selection]
        if self.has_edges:
            edges = read_dataset(self.dataset)
            return np.column_stack([edges[:-1], edges[1:]])[selection]
        if len(rows) == self.count_rows():
            values = read_dataset(self.dataset)
        else:
            values = self.dataset[(slice(None),) * self.row_axis + (selection,)]
        return np.moveaxis(values, self.row_axis, 0)

    def create_column(self, values: Array) -> Column:
        unit, description = (
            convert_attribute(self.dataset.attrs.get(name, "")) for name in ("Units", "Description")
        )
        return Column(
            values,
            unit=resolve_column_unit(self.dataset.name, unit),
            description=description or None,
            copy=False,
        )


def find_views(group: h5py.Group) -> dict[str, DatasetView]:
    """`id` is first, as is conventional in catalogues."""
    # Iteration over the items would skip those that are unreadable.
    items = {name: group[name] for name in sorted(group, key=lambda name: (name != "id", name))}
    return {
        name: DatasetView(item, group.name)
        for name, item in items.items()
        if isinstance(item, h5py.Dataset) and item.ndim > 0
    }


def list_table_groups(group: h5py.Group) -> list[str]:
    """Returns the subgroups that have datasets or groups, rather than only attributes."""
    children = [item for item in group.values() if isinstance(item, h5py.Group)]
    return [item.name.lstrip("/") for item in children if len(item) > 0]


def find_group(path: Path, file: h5py.File, name: str) -> h5py.Group:
    group = file.get(name) if name and name in file else None
    if isinstance(group, h5py.Group) and find_views(group):
        return group
    names = list_table_groups(group) if isinstance(group, h5py.Group) else []
    raise InputError(
        f"{path}: has no table '{name}'; specify one of the groups "
        f"{', '.join(names or list_table_groups(file))}"
    )


def read_metadata(file: h5py.File, group: h5py.Group, views: dict[str, DatasetView]) -> Any:
    metadata: dict[str, Any] = {}
    for item in (file.get("Header"), file.get("Cosmology"), group):
        metadata |= read_attributes(item) if item is not None else {}
    if "Code" in file:
        metadata["Version"] = read_attributes(file["Code"]).get("Version")
    if "h" in metadata:
        metadata["H0"] = round(100 * metadata["h"], 10)
    for name, grid_path in [
        ("redshift_probability", "RedshiftDistribution/slice_redshift"),
        ("pdfs", "RedshiftDistribution/slice_redshift"),
        ("magnitude", "Redshifts"),
    ]:
        if name in views and grid_path in file:
            metadata["redshift_grid"] = read_dataset(file[grid_path]).tolist()
    return metadata


def read_hdf5_table(path: Path, selection: Selection) -> Table:
    with open_output(path) as file:
        kind = read_attributes(file["Header"])["Kind"]
        if selection.group is None:
            group = file[FILE_KINDS[kind].main_group]
        else:
            group = find_group(path, file, selection.group)
        views = find_views(group)
        if kind == "qp ensemble" and group.name == "/data" and "ancil" in file:
            views = find_views(file["ancil"]) | views
        location = f"{path}: {group.name}"
        views = {name: views[name] for name in selection.select_names(views, location)}
        row_counts = {name: view.count_rows() for name, view in views.items()}
        if len(set(row_counts.values())) > 1 and selection.columns:
            raise InputError(f"{location}: the row counts {row_counts} differ; read each alone")
        row_count = Counter(row_counts.values()).most_common(1)[0][0]
        rows = selection.select_rows(row_count)
        columns, metadata = {}, read_metadata(file, group, views)
        for name, view in views.items():
            if row_counts[name] == row_count:
                columns[name] = view.create_column(view.read_rows(rows))
            elif view.is_catalogue_column:
                cause = f"{name} has {row_counts[name]} rows instead of {row_count}"
                raise create_corruption_error(path, cause)
            else:
                column = view.create_column(read_dataset(view.dataset))
                metadata[name] = column.value if column.unit is None else column.quantity
        return Table(columns, meta=metadata, copy=False)
