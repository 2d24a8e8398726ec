"""Plots of a forest's accuracy on held-out halos."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from . import charts, clustering, population, studies
from .population import Population
from .quantities import format_label, is_magnitude, scale_values, select_main_targets
from .source import Array, Source
from .style import GREY, PAGE_WIDTH, RED, Plot, compute_limits, create_panels

BASELINE = "Studies/Ablation/Baseline"


def read_value_pairs(source: Source, target: str, column: str) -> tuple[Array, Array]:
    """Returns the scaled true and predicted values of the rows in which both are nonzero."""
    truth, predicted = (
        scale_values(target, source[name]) for name in (f"Test/Truth/{target}", column)
    )
    is_finite = np.isfinite(truth) & np.isfinite(predicted)
    return truth[is_finite].astype(float), predicted[is_finite].astype(float)


def compute_edges(truth: Array) -> Array:
    low, high = compute_limits(truth, 0.02)
    margin = 0.04 * (high - low)
    return np.linspace(low - margin, high + margin, int(np.clip(len(truth) ** 0.5, 20, 70)))


def draw_pairs(ax: Any, target: str, truth: Array, predicted: Array, edges: Array) -> Any:
    """A value beyond `edges` is drawn in the nearest bin."""
    clipped = np.clip([truth, predicted], edges[0], edges[-1])
    fraction = np.histogram2d(clipped[0], clipped[1], [edges, edges])[0] / max(len(truth), 1)
    norm = LogNorm(0.3 / max(len(truth), 1), max(fraction.max(), 1 / max(len(truth), 1)))
    mesh = ax.pcolormesh(
        edges, edges, fraction.T, norm=norm, cmap=charts.DENSITY_COLOUR_MAP, rasterized=True
    )
    ax.locator_params(nbins=5, steps=[1, 2, 5, 10])
    ax.plot(edges, edges, ":", color="black", linewidth=0.8)
    if len(truth) > 1 and truth.std() > 0 and predicted.std() > 0:
        rmse, r = np.sqrt(np.mean((predicted - truth) ** 2)), np.corrcoef(truth, predicted)[0, 1]
        text = f"RMSE = {rmse:.3f} {'mag' if is_magnitude(target) else 'dex'}\n$r$ = {r:.3f}"
        ax.text(0.05, 0.95, text, transform=ax.transAxes, va="top", size=8)
    if is_magnitude(target):
        ax.invert_xaxis()
        ax.invert_yaxis()
    return mesh


def plot_predicted_against_true(source: Source, target: str) -> Plot:
    columns = {
        "Baseline": f"{BASELINE}/{target}_mean",
        "Mean": f"Test/Predicted/{target}_mean",
        "Draw": f"Test/Predicted/{target}",
    }
    value_pairs = {
        title: read_value_pairs(source, target, name)
        for title, name in columns.items()
        if name in source
    }
    edges = compute_edges(value_pairs["Mean"][0])
    figure = Figure(figsize=(PAGE_WIDTH, 0.75 + 5.7 / len(value_pairs)), layout="constrained")
    widths = [6, 1] * len(value_pairs) + [0.3]
    grid, meshes = (
        figure.add_gridspec(2, len(widths), width_ratios=widths, height_ratios=(1, 6)),
        [],
    )
    for index, (title, (truth, predicted)) in enumerate(value_pairs.items()):
        ax = figure.add_subplot(grid[1, 2 * index])
        top = figure.add_subplot(grid[0, 2 * index], sharex=ax)
        right = figure.add_subplot(grid[1, 2 * index + 1], sharey=ax)
        meshes.append(draw_pairs(ax, target, truth, predicted, edges))
        meshes[-1].set_norm(meshes[0].norm)
        true_counts, counts = (np.histogram(values, edges)[0] for values in (truth, predicted))
        top.stairs(true_counts, edges, fill=True, color=GREY, alpha=0.4)
        right.stairs(true_counts, edges, fill=True, color=GREY, alpha=0.4, orientation="horizontal")
        right.stairs(counts, edges, color=RED, orientation="horizontal")
        top.set_title(title)
        top.set_axis_off()
        right.set_axis_off()
        ax.set(
            xlabel=f"True {format_label(target)}",
            ylabel="" if index else f"Predicted {format_label(target)}",
        )
    bar = figure.colorbar(meshes[0], figure.add_subplot(grid[1, -1]), label="Fraction of halos")
    bar.ax.tick_params(which="minor", labelright=False)
    caption = (
        "Held-out halos, where neither value is zero. The margins show the true distribution "
        "(grey) and the predicted one (red). Draws include scatter, so their RMSE is higher."
    )
    return Plot("predicted_against_true", "Predicted against true", caption, figure)


def plot_accuracy(source: Source, targets: list[str]) -> Plot:
    column_count = min(len(targets), 3)
    row_count = -(-len(targets) // column_count)
    figure, axes = create_panels(
        row_count, column_count, (PAGE_WIDTH * column_count / 3, 2.35 * row_count)
    )
    for target, ax in zip(targets, axes, strict=False):
        truth, mean = read_value_pairs(source, target, f"Test/Predicted/{target}_mean")
        draw_pairs(ax, target, truth, mean, compute_edges(truth))
        ax.set(xlabel=f"True {format_label(target)}", ylabel=f"Predicted {format_label(target)}")
        if zero_fraction := 1 - len(truth) / len(source.file[f"Test/Truth/{target}"]):
            text = f"{100 * zero_fraction:.3g}% have none, and are omitted"
            ax.set_title(text, size=7, color=GREY, pad=3)
    for ax in axes[len(targets) :]:
        ax.remove()
    caption = "The forest's mean for held-out halos whose true value is not zero."
    return Plot("accuracy", "Accuracy by property", caption, figure)


def load_predictions(source: Source, title: str, group: str, suffix: str) -> Population:
    """Loads draws or means. Means assume a nonzero value, so rows with a zero truth are omitted."""
    truth, columns = source.file["Test/Truth"], {}
    for target in source.read_strings("Scores/target"):
        columns[target] = source[f"{group}/{target}{suffix}"]
        if suffix:
            columns[target][~np.isfinite(scale_values(target, truth[target][()]))] = np.nan
    if "dm_mass" in truth:
        columns["dm_mass"] = truth["dm_mass"][()]
    return replace(population.build_population(title, [columns]), is_mean=suffix == "_mean")


def generate_test_plots(source: Source) -> Iterator[Plot]:
    truth = population.load_rows(
        "Truth", source.file["Test/Truth"], source.read_strings("Scores/target")
    )
    targets = select_main_targets(
        set(source.read_strings("Scores/target")) & truth.histograms.keys()
    )
    if not targets:
        return
    yield plot_predicted_against_true(
        source, "stellar_mass" if "stellar_mass" in targets else targets[0]
    )
    yield plot_accuracy(source, targets)
    populations = [
        truth,
        load_predictions(source, "Draws", "Test/Predicted", ""),
        load_predictions(source, "Means, if not zero", "Test/Predicted", "_mean"),
    ]
    baseline = (
        [load_predictions(source, "Baseline", BASELINE, "_mean")] if BASELINE in source else []
    )
    figure, caption = charts.plot_distributions(
        populations + baseline, targets, charts.Normalisation.TOTAL
    )
    yield Plot("distributions", "Held-out halos' galaxies", caption, figure)
    yield from charts.generate_relation_plots(populations)


def generate_plots(source: Source) -> Iterator[Plot]:
    if "Test" in source:
        yield from generate_test_plots(source)
        yield from clustering.generate_population_plots(source)
    else:
        targets = source.read_strings("Model/targets")
        training = population.load_rows("Training set", source.file["Training"], targets)
        yield from charts.generate_distribution_plots([training])
        yield from charts.generate_relation_plots([training])
    yield from studies.generate_plots(source)
