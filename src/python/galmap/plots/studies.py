"""Plots of a forest's feature importances, and of the optional studies of `train`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.colors import PowerNorm

from .charts import DENSITY_COLOUR_MAP, add_top_legend, get_line_style
from .quantities import format_symbol, select_main_targets
from .source import Array, Source
from .style import BLUE, COLUMN_WIDTH, PAGE_WIDTH, RED, Plot, create_panels, escape_label


def draw_table(
    rows: list[str],
    targets: list[str],
    texts: list[list[str]],
    values: Array,
    **colour_options: Any,
) -> Any:
    """Draws a table of `texts`, coloured by `values`, with one column per target."""
    size = (min(PAGE_WIDTH, 2.2 + 0.7 * len(targets)), 0.6 + 0.27 * len(rows))
    figure, (ax,) = create_panels(size=size)
    image = ax.imshow(values, aspect="auto", **colour_options)
    for (row, column), value in np.ndenumerate(values):
        is_dark = np.isfinite(value) and sum(image.to_rgba(value)[:3]) < 1.4
        colour = "white" if is_dark else "black"
        ax.text(column, row, texts[row][column], ha="center", va="center", size=8, color=colour)
    ax.set_xticks(range(len(targets)), targets)
    ax.set_yticks(range(len(rows)), [escape_label(row) for row in rows])
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    return figure


def read_importance_table(source: Source) -> tuple[list[str], list[str], Array]:
    """Returns the input names, the column titles, and importances[input, column]."""
    if "Studies/Importances" in source:
        group = "Studies/Importances"
        titles = [format_symbol(name) for name in source.read_strings(f"{group}/target")]
        return source.read_strings(f"{group}/input"), titles, source[f"{group}/importances"].T
    inputs: dict[str, None] = {}
    titles, forest_importances = [], []
    for number in sorted(source.file["Forests"], key=int):
        group = f"Forests/{number}"
        if not source.read_attributes(group).get("Intermediate"):
            names, targets = (
                source.read_strings(f"{group}/inputs"),
                source.read_strings(f"{group}/targets"),
            )
            inputs |= dict.fromkeys(names)
            titles.append(format_symbol(targets[0]) if len(targets) == 1 else "All targets")
            forest_importances.append(dict(zip(names, source[f"{group}/importances"], strict=True)))
    table = [[forest.get(name, np.nan) for forest in forest_importances] for name in inputs]
    return list(inputs), titles, np.array(table)


def plot_importances(source: Source) -> Plot:
    inputs, titles, table = read_importance_table(source)
    if len(titles) == 1:
        order = np.argsort(table[:, 0])
        figure, (ax,) = create_panels(size=(1.2 * COLUMN_WIDTH, 0.8 + 0.22 * len(inputs)))
        bars = ax.barh([escape_label(inputs[i]) for i in order], table[order, 0], color=BLUE)
        ax.bar_label(bars, fmt="%.3f", size=8, padding=2)
        ax.set(xlabel="Importance", xmargin=0.15)
        ax.tick_params(axis="y", length=0)
    else:
        texts = [["" if np.isnan(value) else f"{value:.2f}" for value in row] for row in table]
        figure = draw_table(
            inputs, titles, texts, table, cmap=DENSITY_COLOUR_MAP, norm=PowerNorm(0.5, 0, 1)
        )
    caption = "Each input's fraction of the variance that the trees' splits remove."
    return Plot("importances", "Feature importances", caption, figure)


def plot_importances_by_snapshot(source: Source, group: str) -> Plot:
    targets, inputs = source.read_strings(f"{group}/target"), source.read_strings(f"{group}/input")
    plotted_targets = [name for name in ("stellar_mass", "bh_mass") if name in targets] or targets[
        :1
    ]
    redshifts, table = source[f"{group}/redshift"], source[f"{group}/importances"]
    order = np.argsort(redshifts)
    peaks = table[:, [targets.index(target) for target in plotted_targets]].max(axis=(0, 1))
    plotted_inputs = np.sort(np.argsort(-peaks)[:5])
    figure, axes = create_panels(
        1, len(plotted_targets), (0.7 + 2.7 * len(plotted_targets), 2.9), sharey=True
    )
    for target, ax in zip(plotted_targets, axes, strict=True):
        fractions = table[order, targets.index(target)]
        if len(redshifts) == 1:
            ax.bar([format_symbol(name) for name in inputs], fractions[0], 0.6, color=BLUE)
        else:
            for rank, index in enumerate(plotted_inputs):
                style = get_line_style(rank + 1) | {
                    "marker": "o",
                    "markersize": 3,
                    "label": format_symbol(inputs[index]),
                }
                ax.plot(redshifts[order], fractions[:, index], **style)
            ax.set_xlabel("Redshift")
            ax.invert_xaxis()
        ax.set(title=format_symbol(target), ylim=(0, 1))
    axes[0].set_ylabel("Importance")
    add_top_legend(figure)
    caption = "For the baseline model, retrained on each snapshot; at most five inputs."
    return Plot("importances_in_time", "Importances by snapshot", caption, figure)


def plot_learning_curves(source: Source, group: str) -> Plot:
    targets = source.read_strings(f"{group}/target")
    plotted_targets, sizes = select_main_targets(targets), source[f"{group}/training_rows"]
    column_count = min(len(plotted_targets), 3)
    row_count = -(-len(plotted_targets) // column_count)
    figure, axes = create_panels(
        row_count, column_count, (PAGE_WIDTH * column_count / 3, 1.9 * row_count + 0.3)
    )
    for index, (target, ax) in enumerate(zip(plotted_targets, axes, strict=False)):
        ax.semilogx(sizes, source[f"{group}/pearson"][:, targets.index(target)], "o-", markersize=3)
        ax.text(0.93, 0.08, format_symbol(target), transform=ax.transAxes, ha="right")
        ax.set_ylabel("" if index % column_count else "Pearson $r$")
        ax.set_xlabel("Training halos" if index + column_count >= len(plotted_targets) else "")
    for ax in axes[len(plotted_targets) :]:
        ax.remove()
    caption = "The baseline model on held-out halos, against the size of its training set."
    return Plot("learning_curves", "Learning curves", caption, figure)


def plot_band_study(source: Source, group: str) -> Plot:
    figure, (lower,) = create_panels(size=(1.3 * COLUMN_WIDTH, 3.7))
    upper = lower.twiny()
    for ax, name, text, style in [
        (lower, "BestFirst", "Most important band first", {"color": RED}),
        (upper, "WorstFirst", "Least important band first", {"color": BLUE, "linestyle": "--"}),
    ]:
        models = source.read_strings(f"{group}/{name}/model")
        ax.plot(source[f"{group}/{name}/mbe"][:, 0], marker="o", markersize=3, **style)
        names = [f"${model}$" for model in models]
        alignment = "right" if ax is lower else "left"
        ax.set_xticks(range(len(models)), names, rotation=30, ha=alignment, rotation_mode="anchor")
        ax.tick_params(axis="x", labelcolor=style["color"])
        ax.set_xlabel(text, color=style["color"])
    lower.set_ylabel(
        f"Mean binned error of {format_symbol(source.read_strings(f'{group}/BestFirst/target')[0])}"
    )
    caption = "Two-stage learning with an increasing number of predicted magnitudes."
    return Plot("bands", "Error by number of bands", caption, figure)


def plot_score_table(source: Source, group: str, score: str) -> Any:
    """Plots `score`, coloured by its relative change from the first row."""
    targets = source.read_strings(f"{group}/target")
    plotted_targets = select_main_targets(targets)
    table = source[f"{group}/{score}"][:, [targets.index(name) for name in plotted_targets]]
    texts = [[f"{value:.4f}" for value in row] for row in table]
    with np.errstate(divide="ignore", invalid="ignore"):
        change = table / table[0] - 1
    models, titles = (
        source.read_strings(f"{group}/model"),
        [format_symbol(name) for name in plotted_targets],
    )
    return draw_table(models, titles, texts, change, cmap="RdBu_r", vmin=-0.5, vmax=0.5)


def generate_plots(source: Source) -> Iterator[Plot]:
    yield plot_importances(source)
    for group, plot_study in [
        ("Studies/Importances/Baseline", plot_importances_by_snapshot),
        ("Studies/LearningCurves", plot_learning_curves),
        ("Studies/Bands", plot_band_study),
    ]:
        if group in source:
            yield plot_study(source, group)
    for group, score, name, title, score_name in [
        ("Studies/Ablation", "mbe", "ablation", "Ablation study", "Mean binned error"),
        ("Studies/Inputs", "rmse", "further_inputs", "Additional inputs", "RMSE"),
    ]:
        if group in source:
            caption = (
                f"{score_name} on held-out halos. Blue is better than the first row, and red worse."
            )
            yield Plot(name, title, caption, plot_score_table(source, group, score))
