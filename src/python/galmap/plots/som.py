"""Plots of a self-organising map: Figure 1 of Hemmati et al. (2019), with the cells' spreads."""

from collections.abc import Iterator
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.ticker import MaxNLocator
from numpy.lib.stride_tricks import sliding_window_view

from .library import format_label
from .quantities import get_floor
from .source import Array, Source
from .style import LIGHT_GREY, PAGE_WIDTH, Plot, compute_limits, create_panels, escape_label


def draw_cells(ax: Any, values: Array, title: str, colour_map: str, **scale: Any) -> None:
    """Draws one value per cell, with a colour bar. NaN is light grey."""
    palette = mpl.colormaps[colour_map].with_extremes(bad=LIGHT_GREY)
    image = ax.imshow(values, cmap=palette, origin="lower", interpolation="nearest", **scale)
    is_clipped = np.any(values < image.norm.vmin) + 2 * np.any(values > image.norm.vmax)
    extend = ("neither", "min", "max", "both")[is_clipped]
    bar = ax.figure.colorbar(
        image, ax=ax, location="top", label=title, aspect=16, pad=0.02, extend=extend
    )
    bar.ax.tick_params(labelsize=8)
    if "norm" not in scale:
        bar.locator = MaxNLocator(4, steps=[1, 2, 5, 10])
    ax.set(xlabel="Column", ylabel="Row")
    ax.tick_params(direction="out", top=False, right=False, length=2)
    ax.label_outer()


def draw_counts(ax: Any, counts: Array, title: str, colour_map: str) -> None:
    scale = LogNorm(1, max(counts.max(), 10))
    draw_cells(ax, np.where(counts > 0, counts, np.nan), title, colour_map, norm=scale)


def compute_panel_height(values: Array, panel_count: int) -> float:
    """Returns the height in inches of a page-wide row of `panel_count` maps."""
    row_count, column_count = values.shape
    return (
        float(np.clip((PAGE_WIDTH - 0.8) / panel_count * row_count / column_count, 0.8, 5)) + 0.75
    )


def fill_missing_cells(values: Array) -> Array:
    """Replaces each NaN by the mean of its finite neighbours, if there are any."""
    neighbourhoods = sliding_window_view(np.pad(values, 1, constant_values=np.nan), (3, 3))
    count = np.isfinite(neighbourhoods).sum(axis=(2, 3))
    mean = np.nansum(neighbourhoods, axis=(2, 3)) / np.where(count > 0, count, np.nan)
    return np.where(np.isnan(values), mean, values)


def plot_properties(source: Source) -> Plot:
    attributes = source.read_attributes("Map")
    labels = {name: format_label(name) for name in ("log_age", "log_ssfr", "ebv")}
    labels["log_mass_to_light"] = r"$\log\,(M_\star/L)$, " + escape_label(
        attributes["MassToLightBand"]
    )
    height = 2 * compute_panel_height(source["Map/models"], 4) + 0.1
    figure, axes = create_panels(2, 4, (PAGE_WIDTH, height), sharex=True, sharey=True)
    for column, (name, title) in enumerate(labels.items()):
        median, spread = (
            fill_missing_cells(source[f"Map/{name}_{part}"]) for part in ("median", "spread")
        )
        low, high = compute_limits(median, 1)
        if low < get_floor(name) < high:
            low = get_floor(name)
        draw_cells(axes[column], median, title, "viridis", vmin=low, vmax=high)
        unit = "mag" if name == "ebv" else "dex"
        max_spread = max(compute_limits(spread, 0.1)[1], 0.01)
        draw_cells(axes[4 + column], spread, f"Spread ({unit})", "magma", vmin=0, vmax=max_spread)
    caption = (
        "Above, the median of the models in each cell at z = "
        f"{attributes['Redshift']:.3g}. Below, half "
        "the distance from their 16th to their 84th percentile: where it is large, photometry "
        "cannot constrain the property. A cell without models takes its neighbours' mean. "
        "The quantisation error is "
        f"{attributes['QuantisationError']:.3f} mag, the topographic error "
        f"{attributes['TopographicError']:.3f}."
    )
    return Plot("map", "Physical properties across the map", caption, figure)


def plot_structure(source: Source) -> Plot:
    models, colour = source["Map/models"], source["Map/colour"]
    bands = [escape_label(name) for name in source.read_strings("Bands/name")]
    middle = len(bands) // 2
    band_pairs = [(a, b) for a, b in [(0, middle), (middle, len(bands) - 1)] if b > a]
    figure, axes = create_panels(
        1, 1 + len(band_pairs), (PAGE_WIDTH, compute_panel_height(models, 3) + 0.3), sharey=True
    )
    draw_counts(axes[0], models, "Models", "cividis")
    for (blue, red), ax in zip(band_pairs, axes[1:], strict=True):
        total = colour[..., blue:red].sum(axis=2)
        draw_cells(ax, total, f"{bands[blue]} $-$ {bands[red]}", "RdYlBu_r")
    caption = "The number of models in each cell, and the cell's AB colours."
    return Plot("cells", "The map's cells", caption, figure)


def generate_plots(source: Source) -> Iterator[Plot]:
    yield plot_properties(source)
    yield plot_structure(source)
