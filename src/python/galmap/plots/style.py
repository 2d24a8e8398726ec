"""The common figure style, and axis utilities."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib import ticker
from matplotlib.figure import Figure

from .options import escape_label as escape_label
from .source import Array

# Okabe and Ito's colours, which stay distinct for colour-blind readers.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY = COLOURS = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#D55E00",
    "#CC79A7",
    "#56B4E9",
)
GREY, LIGHT_GREY = "#666666", "#E4E4E4"

# The widths of a journal's column and page, in inches.
COLUMN_WIDTH, PAGE_WIDTH = 3.6, 7.2

SETTINGS: dict[Any, Any] = {
    "font.family": "STIXGeneral",
    "mathtext.fontset": "stix",
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.linewidth": 0.7,
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "lines.linewidth": 1.3,
    "legend.frameon": False,
    "legend.fontsize": 9,
    "xtick.direction": "in",
    "ytick.direction": "in",
    "xtick.top": True,
    "ytick.right": True,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
}


@dataclass
class Plot:
    name: str  # the file name, without the extension
    title: str
    caption: str
    figure: Figure


def use_style() -> AbstractContextManager[None]:
    """Replaces the caller's matplotlib settings within a `with` block."""
    return matplotlib.style.context(["default", SETTINGS])


def create_panels(
    row_count: int = 1,
    column_count: int = 1,
    size: tuple[float, float] = (COLUMN_WIDTH, 3.2),
    **options: Any,
) -> tuple[Figure, list[Any]]:
    """Returns a figure and its axes in row-major order. `options` go to Figure.subplots."""
    figure = Figure(figsize=size, layout="constrained")
    return figure, list(figure.subplots(row_count, column_count, squeeze=False, **options).flat)


def compute_limits(values: Array, tail_percent: float = 0.5) -> tuple[float, float]:
    """Returns a non-empty range of the finite values, excluding `tail_percent` at each end."""
    finite = values[np.isfinite(values)]
    if finite.size == 0:
        return 0.0, 1.0
    low, high = map(float, np.percentile(finite, [tail_percent, 100 - tail_percent]))
    return (low, high) if high - low > 1e-6 * abs(high) else (low - 0.5, high + 0.5)


def compute_bin_edges(centres: Array) -> Array:
    """Returns the midpoints between `centres`, plus the first and last centre."""
    return np.concatenate([centres[:1], (centres[1:] + centres[:-1]) / 2, centres[-1:]])


def set_plain_ticks(axis: Any) -> None:
    """Labels a logarithmic axis with decimal numbers. Its limits must already be set."""
    low, high = axis.get_view_interval()
    subs = (1, 1.5, 2, 3, 4, 6, 8) if high < 6 * low else (1, 2, 5) if high < 300 * low else (1,)
    axis.set_major_locator(ticker.LogLocator(subs=subs))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(ticker.NullFormatter())
