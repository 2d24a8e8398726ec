"""Plots of a fitted catalogue, including Figures 2 and 3 of Hemmati et al. (2019)."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm

from ..errors import InputError
from . import fit_diagnostics, fit_galaxy, som
from .library import format_label
from .quantities import MIN_LOG_SSFR, describe_floor, get_floor
from .source import Array, Source, open_source
from .style import (
    BLUE,
    GREY,
    PAGE_WIDTH,
    RED,
    Plot,
    compute_limits,
    create_panels,
)

MAX_SCATTER_POINTS = 3000


def draw_galaxies(ax: Any, x: Array, y: Array, extent: tuple[float, float, float, float]) -> None:
    """Draws a scatter plot, or a density image for more than MAX_SCATTER_POINTS points.

    A galaxy beyond `extent` is a red point on its edge.
    """
    is_finite = np.isfinite(x) & np.isfinite(y)
    x, y = x[is_finite], y[is_finite]
    clipped_x, clipped_y = np.clip(x, *extent[:2]), np.clip(y, *extent[2:])
    is_inside = (x == clipped_x) & (y == clipped_y)
    edge_points = clipped_x[~is_inside], clipped_y[~is_inside]
    ax.scatter(*edge_points, 9, RED, linewidths=0, clip_on=False, zorder=3, rasterized=True)
    x, y = x[is_inside], y[is_inside]
    if len(x) <= MAX_SCATTER_POINTS:
        ax.scatter(x, y, 7, BLUE, alpha=0.6, linewidths=0)
    else:
        counts = np.histogram2d(x, y, 90, [extent[:2], extent[2:]])[0]
        # A pixel with one galaxy, which may be an outlier, must be clearly visible.
        max_count = max(counts.max(), 10)
        scale = LogNorm(max_count**-0.5, max_count)
        ax.imshow(counts.T, "Blues", scale, aspect="auto", origin="lower", extent=extent)
    ax.set(xlim=extent[:2], ylim=extent[2:])


def compute_padded_limits(values: Array) -> tuple[float, float]:
    low, high = compute_limits(values, 0.1)
    return low - 0.05 * (high - low), high + 0.05 * (high - low)


def plot_map(source: Source) -> Plot | None:
    """Plots the map that the fit used. Returns None if it is missing or has been replaced.

    `fit.som` is relative to the fit's working directory, so here it may name an unrelated map.
    """
    path = Path(source.read_attributes("Parameters").get("fit.som", ""))
    try:
        with open_source(path) as som_source:
            is_same = (
                som_source.kind == "map"
                and "Campaign" not in source
                and som_source.read_attributes("Header")["Date"]
                <= source.read_attributes("Header")["Date"]
                and som_source["Map/models"].shape == source["Occupancy/galaxies"].shape
                and som_source.read_strings("Bands/name") == source.read_strings("Bands/name")
                and np.array_equal(
                    som_source["Cells/slice_redshift"],
                    source["RedshiftDistribution/slice_redshift"],
                )
            )
            return som.plot_properties(som_source) if is_same else None
    except InputError:
        return None


def plot_occupancy(source: Source) -> Plot:
    galaxy_counts, poor_fit_counts = source["Occupancy/galaxies"], source["Occupancy/poor_fits"]
    mass = source["Occupancy/mean_log_stellar_mass"]
    figure, axes = create_panels(
        1, 3, (PAGE_WIDTH, som.compute_panel_height(galaxy_counts, 3) + 0.3), sharey=True
    )
    low, high = compute_limits(mass, 1)
    title = "Mean " + format_label("log_stellar_mass")
    som.draw_cells(axes[0], mass, title, "viridis", vmin=low, vmax=high)
    som.draw_counts(axes[1], galaxy_counts, "Galaxies", "cividis")
    fraction = np.where(galaxy_counts > 0, poor_fit_counts / np.maximum(galaxy_counts, 1), np.nan)
    som.draw_cells(axes[2], fraction, "Fraction of poor fits", "RdYlBu_r", vmin=0, vmax=1)
    attributes = source.read_attributes("Occupancy")
    caption = (
        f"{galaxy_counts.sum():,} galaxies on the map. "
        f"The {attributes['EmptyCells']:,} grey cells have no "
        f"observed counterpart. {attributes['GalaxiesAtEdge']:,} galaxies lie on the edge, and "
        f"{poor_fit_counts.sum():,} are poor fits, which the models may not describe."
    )
    return Plot("occupancy", "Map occupancy", caption, figure)


def plot_comparison(source: Source, name: str) -> Plot:
    attributes = source.read_attributes(f"Comparison/{name}")
    fitted = source.read_sample(f"Galaxies/{name}")
    reference = np.where(
        np.isfinite(fitted), source.read_sample(f"Galaxies/reference_{name}"), np.nan
    )
    threshold, is_redshift = attributes["outlier_threshold"], name.startswith("redshift")
    difference = (fitted - reference) / (1 + reference if is_redshift else 1)
    floor_note = describe_floor(name, np.minimum(fitted, reference))
    fitted, reference = (np.maximum(values, get_floor(name)) for values in (fitted, reference))
    low, high = compute_padded_limits(np.concatenate([reference, fitted[np.isfinite(reference)]]))
    line = np.array([low, high])
    threshold_scale = 1 + line if is_redshift else 1

    figure, (top, bottom) = create_panels(2, 1, (3.9, 5.3), sharex=True, height_ratios=[3, 1])
    draw_galaxies(top, reference, fitted, (low, high, low, high))
    draw_galaxies(bottom, reference, difference, (low, high, -1.9 * threshold, 1.9 * threshold))
    for sign, line_style in [(-1, "--"), (0, "-"), (1, "--")]:
        style = {"color": GREY, "linestyle": line_style, "linewidth": 0.8}
        top.plot(line, line + sign * threshold * threshold_scale, **style)
        bottom.axhline(sign * threshold, **style)
    summary = [
        f"$N$ = {attributes['count']:,}",
        f"Bias: {attributes['median']:+.3f}",
        rf"$\sigma_\mathrm{{F}}$ = {attributes['sigma_F']:.3f}",
        rf"$\sigma_\mathrm{{NMAD}}$ = {attributes['NMAD']:.3f}",
        rf"$\sigma_\mathrm{{O}}$ = {attributes['sigma_O']:.3f}",
        f"Outliers: {100 * attributes['outlier_fraction']:.3g}%",
    ]
    if np.isfinite(attributes.get("coverage", np.nan)):
        summary.append(f"Coverage of 16-84: {attributes['coverage']:.0%}")
    lines = [",   ".join(summary[:4]), ",   ".join(summary[4:]), floor_note]
    top.set_title("\n".join(filter(None, lines)), size=8)
    top.set_ylabel(f"{format_label(name)}, galmap")
    bottom.set_ylabel(r"$\Delta z\,/\,(1+z)$" if is_redshift else "Difference")
    bottom.set_xlabel(f"{format_label(name)}, reference")
    caption = (
        f"Method {source.read_attributes('Header')['Method']} against the reference catalogue's "
        f"{attributes['column']}. The bias, or median difference, is {attributes['median']:+.3f}; "
        "dashed lines mark the outlier threshold. Red points on an edge lie beyond it."
        + source.describe_sample(f"Galaxies/{name}")
    )
    if np.isfinite(attributes.get("coverage", np.nan)):
        caption += f" The coverage of the 16-84 interval is {attributes['coverage']:.1%}."
    return Plot(f"comparison_{name}", f"Comparison of {name}", caption, figure)


def plot_population(source: Source) -> Plot:
    mass, sfr = (
        source.read_sample("Galaxies/log_stellar_mass"),
        source.read_sample("Galaxies/log_sfr"),
    )
    figure, (left, right) = create_panels(1, 2, (PAGE_WIDTH, 3.0))
    # Old models have SFRs that photometry cannot distinguish from zero.
    is_passive = sfr < mass + MIN_LOG_SSFR
    clamped_sfr = np.maximum(sfr, mass + MIN_LOG_SSFR)
    draw_galaxies(
        left, mass, clamped_sfr, (*compute_padded_limits(mass), *compute_padded_limits(clamped_sfr))
    )
    left.set(xlabel=format_label("log_stellar_mass"), ylabel=format_label("log_sfr"))
    if is_passive.any():
        left.axline((0, MIN_LOG_SSFR), slope=1, color=GREY, linewidth=0.6, linestyle=":")
        percentage = 100 * is_passive.sum() / np.isfinite(sfr).sum()
        text = f"{percentage:.3g}% have log sSFR < {MIN_LOG_SSFR}, and are drawn on the dotted line"
        left.set_title(text, size=8)

    z = source["RedshiftDistribution/slice_redshift"]
    if len(z) > 1:
        expected = source["RedshiftDistribution/expected_galaxies"]
        density, edges = fit_diagnostics.compute_density(z, expected, expected.sum())
        right.stairs(density, edges, color=BLUE, linewidth=1.3)
        right.set(xlabel="Redshift", ylabel="Galaxies per unit redshift", xlim=(z[0], z[-1]))
    else:
        right.hist(mass[np.isfinite(mass)], 40, histtype="step", color=BLUE, linewidth=1.3)
        right.set(xlabel=format_label("log_stellar_mass"), ylabel="Galaxies")
    flags = [
        f"{name} {count:,}" for name, count in source.read_attributes("Flags").items() if count
    ]
    caption = (
        "Star formation against stellar mass, and the sum of the galaxies' "
        f"{'redshift distributions' if len(z) > 1 else 'masses'}. "
        "Red points on an edge lie beyond it. "
        f"Flags: {', '.join(flags) or 'none'}."
    )
    if is_passive.any():
        caption += f" A log sSFR below {MIN_LOG_SSFR} is drawn at that value."
    caption += source.describe_sample("Galaxies/log_sfr")
    return Plot("population", "The fitted population", caption, figure)


def plot_mass_shift(source: Source) -> Plot:
    attributes = source.read_attributes("Campaign")
    max_shift = max(0.3, 3 * abs(attributes["ShiftP16"]), 3 * abs(attributes["ShiftP84"]))
    edges = np.arange(-30, 31) * round(max_shift / 30, 3) + 0.0005
    figure, (ax,) = create_panels()
    shift, galaxy_counts = source["Campaign/mass_shift"], source["Campaign/galaxies"]
    ax.hist(shift, edges, weights=galaxy_counts, histtype="step", color=BLUE, linewidth=1.3)
    ax.axvline(attributes["MedianShift"], color=RED, linewidth=0.8)
    ax.set(xlabel=r"$\Delta\log M_\star$", ylabel="Galaxies")
    caption = (
        f"Masses minus those from {attributes['FirstMap']}; "
        f"the median is {attributes['MedianShift']:+.3f}."
    )
    return Plot("mass_shift", "Stellar mass differences", caption, figure)


def generate_plots(source: Source) -> Iterator[Plot]:
    galaxy_indices = fit_galaxy.select_galaxies(source)
    if map_plot := plot_map(source):
        yield map_plot
    if source["Occupancy/galaxies"].sum() == 0:
        return
    yield plot_occupancy(source)
    for name in source.file.get("Comparison", []):
        if source.read_attributes(f"Comparison/{name}")["count"] > 0:
            yield plot_comparison(source, name)
    yield from fit_diagnostics.generate_plots(source)
    yield plot_population(source)
    if "Campaign" in source and source["Campaign/galaxies"].sum() > 0:
        yield plot_mass_shift(source)
    for index in galaxy_indices:
        yield fit_galaxy.plot_galaxy(source, index)
