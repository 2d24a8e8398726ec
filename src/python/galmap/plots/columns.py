"""Histograms of a table's columns, for output kinds without specific plots."""

from collections.abc import Iterator

import h5py
import numpy as np

from .quantities import describe_floor, get_floor
from .source import Source
from .style import BLUE, GREY, PAGE_WIDTH, Plot, compute_limits, create_panels, escape_label

MAX_COLUMN_COUNT = 36


def is_float_column(item: object) -> bool:
    return isinstance(item, h5py.Dataset) and item.ndim == 1 and item.dtype.kind == "f"


def plot_histograms(source: Source, group: str, names: list[str]) -> Plot:
    row_count = -(-len(names) // 4)
    figure, axes = create_panels(row_count, 4, (PAGE_WIDTH, 1.5 * row_count + 0.2))
    for name, ax in zip(names, axes, strict=False):
        values, label = source.read_sample(f"{group}/{name}").astype(float), escape_label(name)
        if unit := source.read_attributes(f"{group}/{name}").get("Units"):
            label += f" ({escape_label(unit)})"
        floor_note = describe_floor(name, values)
        ax.set_title(floor_note, size=7, color=GREY, pad=3)
        values = np.maximum(values, get_floor(name))
        low, high = compute_limits(values[values != 0])
        if low > 0 and high > 100 * low:
            if np.any(values <= 0):
                text = f"{np.count_nonzero(values <= 0):,} not positive"
                ax.set_title(text, size=7, color=GREY, pad=3)
            values, label = np.log10(values[values > 0]), f"log {label}"
        ax.hist(
            values[np.isfinite(values)],
            40,
            range=compute_limits(values, 0 if floor_note else 0.5),
            histtype="stepfilled",
            color=BLUE,
        )
        ax.set(xlabel=label, yticks=[])
    for ax in axes[len(names) :]:
        ax.remove()
    caption = "The central 99% of each column." + source.describe_sample(f"{group}/{names[0]}")
    return Plot(group.lower(), f"Columns of /{group}", caption, figure)


def generate_plots(source: Source) -> Iterator[Plot]:
    for group, members in source.file.items():
        if isinstance(members, h5py.Group) and group not in ("Bands", "Cells"):
            names = [name for name, item in members.items() if is_float_column(item)]
            if names:
                yield plot_histograms(source, group, names[:MAX_COLUMN_COUNT])
