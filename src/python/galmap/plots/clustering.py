"""Plots of correlation functions, and of a forest's true and painted populations."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import InputError
from . import charts
from .external_tables import convert_table_errors, parse_numbers, read_lines
from .options import Overlay
from .source import Array, Source, open_source
from .style import BLUE, PAGE_WIDTH, RED, Plot, create_panels, set_plain_ticks

LENGTH_UNIT = r"$h^{-1}\,$Mpc"
AXIS_LABELS = {
    "xi": (f"$r$ ({LENGTH_UNIT})", r"$\xi(r)$"),
    "wp": (rf"$r_\mathrm{{p}}$ ({LENGTH_UNIT})", rf"$w_\mathrm{{p}}$ ({LENGTH_UNIT})"),
    "multipoles": (f"$s$ ({LENGTH_UNIT})", r"$s^2\,\xi_{%d}(s)$"),
    "angular": (r"$\theta$ (deg)", r"$w(\theta)$"),
}
VERSIONS = ("True", "Painted")


@dataclass
class Correlation:
    """`values` and `errors` are [order, bin]."""

    label: str
    statistic: str
    separations: Array
    values: Array
    errors: Array
    is_observed: bool = False


def read_correlation(source: Source, label: str, group: str = "Clustering") -> Correlation:
    attributes, edges = source.read_attributes(group), source[f"{group}/bin_edges"]
    values = np.atleast_2d(source[f"{group}/{attributes['Statistic']}"])
    errors = np.sqrt(np.diag(source[f"{group}/covariance"])).reshape(values.shape)
    separations = np.where(edges[:-1] > 0, np.sqrt(edges[:-1] * edges[1:]), edges[1:] / 2)
    if "PiMax" in attributes:
        label += rf", $\pi_\mathrm{{max}}$ = {attributes['PiMax']:g}"
    return Correlation(label, attributes["Statistic"], separations, values, errors)


def load_comparison(spec: Overlay, source: Source, statistic: str) -> Correlation:
    spec.check_keys(["label"])
    with open_source(spec.path) as other:
        attributes = other.read_attributes("Clustering") if "Clustering" in other else {}
        if attributes.get("Statistic") != statistic:
            raise InputError(f"{spec.path}: has no {statistic}; specify an output of `clustering`")
        suffix = " (synthetic)" if other.is_synthetic and not source.is_synthetic else ""
        return read_correlation(other, spec.format_label() + suffix)


def load_observation(spec: Overlay, statistic: str) -> Correlation:
    """Reads a text table of separations, values and errors, in the units of the statistic."""
    spec.check_keys(["label", "columns"])
    if statistic == "multipoles":
        raise InputError(f"{spec.path}: --observed does not apply to multipoles")
    with convert_table_errors(spec.path):
        table = parse_numbers(read_lines(spec.path))
    numbers = spec.keys.get("columns", "1,2,3" if len(table) == 3 else "").split(",")
    indices = [int(text) - 1 if text.strip().isdecimal() else -1 for text in numbers]
    if len(indices) != 3 or min(indices) < 0 or max(indices) >= len(table):
        raise InputError(
            f"{spec.path}: it has {len(table)} columns; specify the numbers of its separation, "
            "value and error, as in columns=1,2,3"
        )
    separations, values, errors = table[indices]
    return Correlation(
        spec.format_label(), statistic, separations, values[None], np.abs(errors[None]), True
    )


def draw_correlations(ax: Any, correlations: Sequence[Correlation], order_index: int = 0) -> None:
    statistic = correlations[0].statistic
    is_multipole = statistic == "multipoles"
    has_positive_values = False
    for index, correlation in enumerate(correlations):
        x = correlation.separations
        scale = x**2 if is_multipole else 1
        y, error = scale * correlation.values[order_index], scale * correlation.errors[order_index]
        y = y if is_multipole else np.where(y > 0, y, np.nan)
        has_positive_values |= bool(np.any(y > 0))
        if correlation.is_observed:
            marker = charts.MARKERS[index % len(charts.MARKERS)]
            options = {"color": "black", "markerfacecolor": "white", "markersize": 3.5}
            ax.errorbar(x, y, error, fmt=marker, elinewidth=0.7, label=correlation.label, **options)
            continue
        style = charts.get_line_style(index)
        ax.plot(x, y, marker=".", markersize=3, label=correlation.label, **style)
        lower = y - error if is_multipole else np.maximum(y - error, y / 10)
        ax.fill_between(x, lower, y + error, color=style["color"], alpha=0.13, linewidth=0)
    x_label, y_label = AXIS_LABELS[statistic]
    ax.set(xlabel=x_label, ylabel=y_label % (2 * order_index) if is_multipole else y_label)
    ax.set(xscale="log", yscale="log" if has_positive_values and not is_multipole else "linear")
    set_plain_ticks(ax.xaxis)


def generate_plots(source: Source) -> Iterator[Plot]:
    if source.options.volume:
        raise InputError(f"{source.file.filename}: --volume does not apply to a {source.kind}")
    measured = read_correlation(source, "This catalogue")
    statistic, order_count = measured.statistic, len(measured.values)
    correlations = [
        *(load_comparison(spec, source, statistic) for spec in source.options.compare),
        measured,
        *(load_observation(spec, statistic) for spec in source.options.observed),
    ]
    figure, axes = create_panels(1, order_count, (PAGE_WIDTH if order_count > 1 else 5, 3.6))
    for order_index, ax in enumerate(axes):
        draw_correlations(ax, correlations, order_index)
    charts.add_top_legend(figure)
    caption = "Bands are jackknife errors. A logarithmic axis omits values that are not positive."
    yield Plot(statistic, "Correlation function", caption, figure)


def draw_fractions(ax: Any, source: Source, name: str, x: Array, colour: str, label: str) -> None:
    for index, version in enumerate(VERSIONS):
        group = f"Population/{version}/{name}"
        fractions, counts = source[f"{group}/quenched_fraction"], source[f"{group}/galaxy_count"]
        ax.errorbar(
            x + 0.03 * index,
            fractions,
            np.sqrt(fractions * (1 - fractions) / np.maximum(counts, 1)),
            fmt=("o--", "s-")[index],
            color=colour,
            markerfacecolor=("white", colour)[index],
            markersize=4,
            elinewidth=0.7,
            label=label and f"{label}, {version.lower()}",
        )


def generate_population_plots(source: Source) -> Iterator[Plot]:
    sample = "Held-out galaxies above 1e9 Msun."
    if "Population/True/Centrals" in source:
        figure, (ax, conformity_ax) = create_panels(1, 2, (PAGE_WIDTH, 3.2), sharey=True)
        log_masses = np.log10(source["Population/min_stellar_mass"]) + 0.25
        draw_fractions(ax, source, "Centrals", log_masses, BLUE, "Centrals")
        draw_fractions(ax, source, "Satellites", log_masses, RED, "Satellites")
        ax.set(xlabel=r"$\log\,(M_\star\,/\,\mathrm{M}_\odot)$", ylabel="Quenched fraction")
        ax.set_ylim(-0.03, 1.03)
        draw_fractions(conformity_ax, source, "Conformity", np.arange(2), RED, "")
        conformity_ax.set_xticks([0, 1], ["Star-forming central", "Quenched central"])
        conformity_ax.set_xlim(-0.5, 1.5)
        charts.add_top_legend(figure)
        caption = f"{sample} Quenched is a specific SFR below 1e-11 per year; errors are binomial."
        yield Plot("quenched_fractions", "Quenched fractions and conformity", caption, figure)
    if "Population/True/Clustering" in source:
        names = list(source.file["Population/True/Clustering"])
        figure, axes = create_panels(1, len(names), (2.4 * max(len(names), 1.5), 3))
        for name, ax in zip(names, axes, strict=True):
            groups = {version: f"Population/{version}/Clustering/{name}" for version in VERSIONS}
            draw_correlations(ax, [read_correlation(source, *item) for item in groups.items()])
            ax.set_title(name)
        charts.add_top_legend(figure)
        caption = f"{sample} Red is g - r of at least 0.6, and bands are jackknife errors."
        yield Plot("clustering", "True and painted clustering", caption, figure)
