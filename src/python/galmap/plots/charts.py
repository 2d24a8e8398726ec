"""Distributions and scaling relations of populations, with observations overlaid."""

from collections.abc import Iterator, Sequence
from enum import Enum
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from .options import unescape_label
from .overlays import Observation
from .population import RELATIONS, SSFR_RELATION, Histogram, Population
from .quantities import MIN_LOG_SSFR, format_label, is_magnitude, select_main_targets
from .source import Array
from .style import BLUE, GREEN, GREY, ORANGE, PAGE_WIDTH, PURPLE, RED, SKY, Plot, create_panels

# The first style is the reference population's.
LINE_STYLES = [("black", "--"), (RED, "-"), (BLUE, "-."), (GREEN, ":"), (PURPLE, "--"), (SKY, "-")]
MARKERS = "oD^v"
DENSITY_COLOUR_MAP = "Blues"
MIN_ROWS_FOR_MEDIAN = 10


class Normalisation(Enum):
    """The divisor of a distribution's counts. Each value is its caption text."""

    VOLUME = "Number densities per comoving volume."
    # Keeps samples with different lower limits at the same height.
    COMMON_RANGE = (
        "Probability densities, each normalised over the range that all the samples cover."
    )
    TOTAL = "Probability densities."


def get_line_style(index: int) -> dict[str, Any]:
    colour, line_style = LINE_STYLES[index % len(LINE_STYLES)]
    return {"color": colour, "linestyle": line_style}


def compute_centres(edges: Array) -> Array:
    return np.asarray((edges[1:] + edges[:-1]) / 2)


def compute_common_edges(name: str, histograms: Sequence[Histogram]) -> Array:
    """Returns bin edges that omit each sample's faintest 0.5%; bins are wider for small samples."""
    width = 0.25 if is_magnitude(name) else 0.05 if name == "metallicity" else 0.1
    width *= 1 if min(histogram.counts.sum() for histogram in histograms) > 50_000 else 2
    fractions = (0, 0.995) if is_magnitude(name) else (0.005, 1)
    low = min(histogram.compute_quantile(fractions[0]) for histogram in histograms)
    high = max(histogram.compute_quantile(fractions[1]) for histogram in histograms)
    return np.arange(np.floor(low / width + 1e-6), np.ceil(high / width - 1e-6) + 1) * width


def compute_divisors(
    name: str, populations: Sequence[Population], normalisation: Normalisation
) -> list[float]:
    if normalisation is Normalisation.VOLUME:
        return [population.volume or np.nan for population in populations]
    histograms = [population.histograms[name] for population in populations]
    low, high = (
        max(histogram.compute_quantile(0.005) for histogram in histograms),
        min(histogram.compute_quantile(0.995) for histogram in histograms),
    )
    common_counts = [
        float(histogram.rebin_counts(np.array([low, high]))[0]) for histogram in histograms
    ]
    return (
        common_counts
        if normalisation is Normalisation.COMMON_RANGE and min(common_counts) > 0
        else [histogram.counts.sum() for histogram in histograms]
    )


def draw_observed(ax: Any, observed: Sequence[Observation], x: str, y: str) -> None:
    for index, points in enumerate(observed):
        if (points.x, points.y) == (x, y):
            is_finite = np.isfinite(points.x_values + points.y_values)
            y_values = points.y_values[is_finite]
            errors = [y_values - points.y_low[is_finite], points.y_high[is_finite] - y_values]
            ax.errorbar(
                points.x_values[is_finite],
                y_values,
                np.nan_to_num(errors, posinf=30),
                fmt=MARKERS[index % len(MARKERS)],
                color="black",
                markerfacecolor="white",
                markersize=3.5,
                markeredgewidth=0.8,
                elinewidth=0.7,
                label=points.label,
                zorder=5,
            )


def draw_distribution(
    ax: Any,
    residual_ax: Any,
    name: str,
    populations: Sequence[Population],
    normalisation: Normalisation,
    observed: Sequence[Observation] = (),
) -> None:
    """Draws each population with Poisson errors, and its difference from the first in
    `residual_ax`.
    """
    selected = {
        index: population
        for index, population in enumerate(populations)
        if name in population.histograms
        and (population.volume or normalisation is not Normalisation.VOLUME)
    }
    edges = compute_common_edges(
        name, [population.histograms[name] for population in selected.values()]
    )
    x, log_densities = compute_centres(edges), {}
    divisors = compute_divisors(name, list(selected.values()), normalisation)
    for (index, population), divisor in zip(selected.items(), divisors, strict=True):
        counts = population.histograms[name].rebin_counts(edges)
        counts[counts < 0.5] = np.nan
        log_densities[index] = log_density = np.log10(counts / (divisor * np.diff(edges)))
        error = np.log10(1 + counts**-0.5)
        ax.plot(x, log_density, label=population.label, **get_line_style(index))
        is_isolated = np.isnan(np.append(log_density[1:], np.nan)) & np.isnan(
            np.append(np.nan, log_density[:-1])
        )
        ax.plot(
            x[is_isolated],
            log_density[is_isolated],
            ".",
            markersize=2.5,
            color=get_line_style(index)["color"],
        )
        band = {"color": get_line_style(index)["color"], "alpha": 0.13, "linewidth": 0}
        ax.fill_between(x, log_density - error, log_density + error, **band)
        if residual_ax and index and 0 in log_densities:
            residual_ax.plot(x, log_density - log_densities[0], **get_line_style(index))
    y_arrays = [
        *log_densities.values(),
        *(points.y_values for points in observed if (points.x, points.y) == (name, "phi")),
    ]
    all_y_values = np.concatenate(y_arrays)
    all_y_values = all_y_values[np.isfinite(all_y_values)]
    ax.set(xlim=edges[[0, -1]], ylim=(all_y_values.min() - 0.3, all_y_values.max() + 0.4))
    draw_observed(ax, observed, name, "phi")
    (residual_ax or ax).set_xlabel(format_label(name) + (", if SFR > 0" if name == "sfr" else ""))
    if residual_ax:
        residual_ax.axhline(0, color=GREY, linewidth=0.6)
        residuals = np.abs([curve.get_ydata() for curve in residual_ax.lines[:-1]])
        tick = 0.5 if np.sum(residuals > 0.9) < 0.3 * np.sum(residuals >= 0) else 1
        residual_ax.set(ylim=(-1.8 * tick, 1.8 * tick), yticks=[-tick, 0, tick])
        ax.tick_params(labelbottom=False)
    ax.locator_params(nbins=6, steps=[1, 2, 5, 10])
    if is_magnitude(name):
        ax.invert_xaxis()


def draw_limit(ax: Any, value: float, label: str) -> None:
    """Draws a dotted vertical line if `value` is within the x axis."""
    low, high = sorted(ax.get_xlim())
    if low <= value <= high:
        ax.axvline(value, color=GREY, linewidth=0.8, linestyle=":", label=label)


def add_top_legend(figure: Figure) -> None:
    entries: dict[str, Any] = {}
    for ax in figure.axes:
        handles, texts = ax.get_legend_handles_labels()
        entries |= zip(texts, handles, strict=True)
    column_count = 3 if max(map(len, entries), default=0) < 24 else 2
    column_count += 2 * (figure.get_figwidth() > 0.9 * PAGE_WIDTH)
    if entries:
        figure.legend(entries.values(), entries, loc="outside upper center", ncols=column_count)


def format_density_label(name: str, normalisation: Normalisation) -> str:
    volume = r"Mpc^{-3}\," if normalisation is Normalisation.VOLUME else ""
    step = "mag" if is_magnitude(name) else "dex"
    return rf"$\log\,(\Phi\,/\,\mathrm{{{volume}{step}^{{-1}}}})$"


def describe_missing_volumes(populations: Sequence[Population]) -> str:
    return "".join(
        f" {unescape_label(population.label)}: {population.missing_volume_reason}."
        for population in populations
        if not population.volume
    )


def plot_distributions(
    populations: Sequence[Population],
    names: list[str],
    normalisation: Normalisation = Normalisation.COMMON_RANGE,
    observed: Sequence[Observation] = (),
) -> tuple[Figure, str]:
    """Returns a figure with one panel per name and residuals from populations[0], and a caption.

    Number densities and `observed` are shown only if every population has a volume.
    """
    normalisation, observed = (
        (Normalisation.VOLUME, observed)
        if all(population.volume for population in populations)
        else (normalisation, ())
    )
    column_count = min(len(names), 3)
    row_count, has_residuals = -(-len(names) // column_count), len(populations) > 1
    size = (
        PAGE_WIDTH * (column_count + 0.75 * (column_count < 3)) / 3,
        (2.1 + 0.6 * has_residuals) * row_count + 0.5,
    )
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.add_gridspec(row_count, column_count)
    for index, name in enumerate(names):
        if has_residuals:
            pair: Any = grid[index].subgridspec(2, 1, height_ratios=(3, 1), hspace=0)
            ax, residual_ax = pair.subplots(sharex=True)
        else:
            ax, residual_ax = figure.add_subplot(grid[index]), None
        draw_distribution(ax, residual_ax, name, populations, normalisation, observed)
        if index % column_count == 0 or is_magnitude(name):
            ax.set_ylabel(format_density_label(name, normalisation))
        if residual_ax and index % column_count == 0:
            residual_ax.set_ylabel(r"$\Delta\log\Phi$")
    add_top_legend(figure)
    caption = f"{normalisation.value} Zeros are omitted, and bands are Poisson errors."
    if has_residuals:
        caption += f" Residuals are against the black dashed line ({populations[0].label})."
    return figure, caption


def generate_distribution_plots(
    populations: Sequence[Population], observed: Sequence[Observation] = ()
) -> Iterator[Plot]:
    names = select_main_targets(
        {name for population in populations for name in population.histograms}
    )
    if names:
        figure, caption = plot_distributions(populations, names, observed=observed)
        yield Plot("distributions", "Galaxy properties", caption, figure)


def compute_percentiles(relation: Histogram, step: int) -> tuple[Array, Array]:
    """Returns the 16th, 50th and 84th percentiles of y in groups of `step` x bins."""
    assert relation.y_edges is not None
    x, percentile_rows = [], []
    for first in range(0, len(relation.counts) - step + 1, step):
        column = Histogram(relation.counts[first : first + step].sum(axis=0), relation.y_edges)
        if column.counts.sum() >= MIN_ROWS_FOR_MEDIAN:
            x.append((relation.edges[first] + relation.edges[first + step]) / 2)
            percentile_rows.append(
                [column.compute_quantile(fraction) for fraction in (0.16, 0.5, 0.84)]
            )
    return np.array(x), np.reshape(percentile_rows, (-1, 3)).T


def draw_contours(ax: Any, relation: Histogram, text: str, colour: str) -> None:
    """Draws the contours that enclose 68, 95 and 99.5 per cent of the galaxies."""
    assert relation.y_edges is not None
    smoothed = relation.counts.astype(float)
    # Smoothing widens a tight relation, so only samples below 1e6 rows are smoothed.
    for axis in (0, 1) * int(np.sum(smoothed.sum() < np.array([1e6, 1e4]))):
        smoothed = np.apply_along_axis(np.convolve, axis, smoothed, [0.25, 0.5, 0.25], "same")
    descending = np.sort(smoothed, axis=None)[::-1]
    levels = descending[
        np.searchsorted(np.cumsum(descending) / descending.sum(), [0.995, 0.95, 0.68])
    ]
    x, y = compute_centres(relation.edges), compute_centres(relation.y_edges)
    ax.contour(x, y, smoothed.T, np.unique(levels), colors=colour, linewidths=0.8)
    ax.plot([], [], color=colour, linewidth=0.8, label=text)


def compute_axis_range(histograms: Sequence[Histogram], axis: int) -> tuple[float, float]:
    marginals = [histogram.compute_marginal(axis) for histogram in histograms]
    low = min(histogram.compute_quantile(0.002) for histogram in marginals)
    return low - 0.1, max(histogram.compute_quantile(1) for histogram in marginals) + 0.2


def compute_quenched_fraction(relation: Histogram) -> float:
    """Returns the fraction of the galaxies whose sSFR is below MIN_LOG_SSFR, or zero."""
    ssfr = relation.compute_marginal(1)
    return float(ssfr.counts[compute_centres(ssfr.edges) < MIN_LOG_SSFR].sum() / ssfr.counts.sum())


def mark_quenched_galaxies(ax: Any, population: Population) -> None:
    if population.is_mean:
        text = "Means exclude SFR = 0"
        ax.text(0.5, 0.05, text, transform=ax.transAxes, ha="center", size=7.5)
    elif (fraction := compute_quenched_fraction(population.histograms[SSFR_RELATION])) > 0:
        ax.axhline(MIN_LOG_SSFR, color=GREY, linewidth=0.6, linestyle=":")
        text = f"{100 * fraction:.3g}% have SFR = 0, or are below {MIN_LOG_SSFR}"
        transform = ax.get_yaxis_transform()
        ax.text(0.5, MIN_LOG_SSFR - 0.3, text, transform=transform, ha="center", va="top", size=7.5)


def plot_relation(
    name: str,
    populations: Sequence[Population],
    others: Sequence[Population],
    observed: Sequence[Observation],
) -> Figure:
    """Draws one density panel per population, each with the contours of `others`."""
    (x, y), count = RELATIONS[name], len(populations)
    size = (min(PAGE_WIDTH, 1.4 + 2.6 * count), 3.1)
    figure, axes = create_panels(1, count, size, sharex=True, sharey=True)
    histograms = [population.histograms[name] for population in populations]
    areas = [
        np.diff(histogram.edges)[0] * np.diff(histogram.compute_marginal(1).edges)[0]
        for histogram in histograms
    ]
    densities = [
        histogram.counts / (histogram.counts.sum() * area)
        for histogram, area in zip(histograms, areas, strict=True)
    ]
    min_density = min(density[density > 0].min() for density in densities)
    max_density = max(density.max() for density in densities)
    norm = LogNorm(max(min_density / 3, max_density / 1e4), max_density)
    for ax, population, histogram, density in zip(
        axes, populations, histograms, densities, strict=True
    ):
        mesh = ax.pcolormesh(
            histogram.edges,
            histogram.y_edges,
            density.T,
            norm=norm,
            cmap=DENSITY_COLOUR_MAP,
            rasterized=True,
        )
        for other, colour in zip(others, [GREEN, PURPLE, GREY] * len(others), strict=False):
            if name in other.histograms:
                draw_contours(ax, other.histograms[name], other.label, colour)
        bin_centres, (low, median, high) = compute_percentiles(histogram, 3)
        style = {"color": ORANGE, "markersize": 3, "elinewidth": 0.6, "label": "Median, 16-84%"}
        ax.errorbar(bin_centres, median, [median - low, high - median], fmt="s", zorder=4, **style)
        # The reference's median sSFR counts zeros, so it is not comparable with that of the means.
        if count > 1 and not (name == SSFR_RELATION and population.is_mean):
            bin_centres, (_, median, _) = compute_percentiles(histograms[0], 3)
            ax.plot(
                bin_centres,
                median,
                label=f"{populations[0].label}, median",
                linewidth=1,
                **get_line_style(0),
            )
        draw_observed(ax, observed, x, y)
        ax.set(title=population.label, xlabel=format_label(x))
        if name == SSFR_RELATION:
            mark_quenched_galaxies(ax, population)
    limit_histograms = histograms[:2]  # the means extend to halos without galaxies
    axes[0].set(
        xlim=compute_axis_range(limit_histograms, 0),
        ylim=compute_axis_range(limit_histograms, 1),
        ylabel=format_label(y),
    )
    histograms += [other.histograms[name] for other in others if name in other.histograms]
    if name == SSFR_RELATION and any(map(compute_quenched_fraction, histograms)):
        axes[0].set_ylim(bottom=MIN_LOG_SSFR - 0.9)
    text = r"Probability density (dex$^{-2}$)"
    bar = figure.colorbar(mesh, ax=axes, label=text, pad=0.015, aspect=25)
    bar.ax.tick_params(which="minor", labelright=False)
    add_top_legend(figure)
    return figure


def generate_relation_plots(
    populations: Sequence[Population],
    others: Sequence[Population] = (),
    observed: Sequence[Observation] = (),
) -> Iterator[Plot]:
    for name, title, caption in [
        ("stellar_against_halo", "Stellar mass against halo mass", "Halos that have stars."),
        (
            SSFR_RELATION,
            "Specific star formation rate",
            "All galaxies that have stars. Those with an SFR of 0 or a log sSFR below "
            f"{MIN_LOG_SSFR} are drawn just under that value, and count in the medians.",
        ),
    ]:
        if shown := [population for population in populations if name in population.histograms]:
            if name == SSFR_RELATION and any(population.is_mean for population in shown):
                caption += " A mean assumes that the SFR is not 0, so the means omit such galaxies."
            if any(name in population.histograms for population in others):
                caption += " Contours enclose 68, 95 and 99.5 per cent of each comparison."
            yield Plot(name, title, caption, plot_relation(name, shown, others, observed))
