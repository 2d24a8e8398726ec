"""Plots of light cones, and of the surveys that `observe` makes from them."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..errors import InputError
from . import charts, columns
from .cone_overlays import load_observations
from .cone_summary import (
    MAGNITUDE_EDGES,
    ConeSummary,
    Footprint,
    Interval,
    convert_to_magnitudes,
    summarise_rows,
)
from .overlays import Observation
from .population import Population, read_header_number
from .quantities import format_label, scale_values
from .source import Array, Source
from .style import (
    BLUE,
    GREY,
    ORANGE,
    PAGE_WIDTH,
    RED,
    Plot,
    compute_limits,
    create_panels,
    escape_label,
)

MIN_WEDGE_ANGLE = 30.0  # degrees; a narrower field is stretched
MIN_SIGNAL_TO_NOISE = 5
MAX_PANEL_COUNT = 12


def create_grid(panel_count: int, **options: Any) -> tuple[Figure, list[Any]]:
    column_count = min(panel_count, 3)
    row_count = -(-panel_count // column_count)
    size = (min(PAGE_WIDTH, 1.8 + 2.4 * column_count), 0.7 + 2.2 * row_count)
    figure, axes = create_panels(row_count, column_count, size, **options)
    for ax in axes[panel_count:]:
        ax.remove()
    return figure, axes[:panel_count]


def format_ra(value: float, _: object = None) -> str:
    return f"{round(value, 6) % 360:g}"


def plot_sky(summary: ConeSummary, footprint: Footprint) -> Plot:
    ra, dec = footprint.unwrap_ra(summary.sample["ra"]), summary.sample["dec"]
    width, height = np.diff([footprint.ra, footprint.dec])[:, 0]
    is_global = width == 360 and height > 90
    aspect = np.clip(width * np.cos(np.radians(np.mean(footprint.dec))) / height, 0.4, 4)
    pixel_count = np.clip(len(ra) / 25, 100, 40_000)
    ra_edges = np.linspace(*footprint.ra, int(np.sqrt(pixel_count * aspect)) + 1)
    min_sine, max_sine = np.sin(np.radians(footprint.dec))
    sines = np.linspace(min_sine, max_sine, int(np.sqrt(pixel_count / aspect)) + 1)
    dec_edges = np.degrees(np.arcsin(sines))
    counts = np.histogram2d(dec, ra, [dec_edges, ra_edges])[0]
    density = counts * summary.stride * counts.size / footprint.area
    low, high = compute_limits(density)
    size = (min(PAGE_WIDTH, 1.9 + 3.4 * aspect), min(3.9, 1 + 5.4 / aspect))
    options = {"vmin": low, "vmax": high, "cmap": "inferno", "rasterized": True}
    if is_global:
        figure, (ax,) = create_panels(size=size, subplot_kw={"projection": "mollweide"})
        centre = sum(footprint.ra) / 2
        mesh = ax.pcolormesh(
            np.radians(centre - ra_edges), np.radians(dec_edges), density, **options
        )
        offsets = np.arange(-120, 121, 60)
        ax.set_xticks(
            np.radians(offsets), [f"{format_ra(centre - x)}°" for x in offsets], color="w"
        )
        ax.set_yticks(np.radians(np.arange(-60, 61, 30)))
    else:
        figure, (ax,) = create_panels(size=size)
        mesh = ax.pcolormesh(ra_edges, dec_edges, density, **options)
        ax.set(xlabel="RA (deg)", ylabel="Dec (deg)", xlim=footprint.ra[::-1])
        ax.xaxis.set_major_formatter(format_ra)
        ax.tick_params(direction="out", top=False, right=False)
    figure.colorbar(mesh, ax=ax, label=r"Galaxies (deg$^{-2}$)", pad=0.02, aspect=25)
    caption = f"{footprint.area:.5g} square degrees, in pixels of equal area. East is to the left."
    return Plot("sky", "The sky", caption, figure)


def plot_wedge(summary: ConeSummary, footprint: Footprint) -> Plot:
    width, centre = footprint.ra[1] - footprint.ra[0], np.mean(footprint.ra)
    opening = max(width, MIN_WEDGE_ANGLE)
    angles = np.radians((footprint.unwrap_ra(summary.wedge["ra"]) - centre) * opening / width)
    height = PAGE_WIDTH * min(0.1 + 1.9 * np.sin(np.radians(min(opening, 90) / 2)), 0.9)
    figure, (ax,) = create_panels(size=(PAGE_WIDTH, height), subplot_kw={"projection": "polar"})
    size = np.clip(15_000 / max(len(angles), 1), 0.12, 4)
    ax.scatter(angles, summary.wedge["redshift"], size, "black", linewidths=0, rasterized=True)
    ax.set(thetalim=np.radians([-opening / 2, opening / 2]), rlim=(0, footprint.redshift[1]))
    fractions = np.linspace(-0.5, 0.5, 9 if width == 360 else 5)[int(width == 360) :]
    labels = [f"{format_ra(centre + width * fraction)}°" for fraction in fractions]
    ax.set_xticks(np.radians(opening * fractions), labels)
    ticks = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(0, footprint.redshift[1])
    ax.set_yticks([tick for tick in ticks if 0 < tick < 0.95 * footprint.redshift[1]])
    ax.yaxis.set_major_formatter(lambda z, index: f"{z:g}" if index else f"$z$ = {z:g}")
    ax.tick_params(axis="x", pad=8)
    ax.tick_params(axis="y", labelcolor=RED, labelright=False)
    ax.grid(linewidth=0.3, color=GREY, alpha=0.4)
    if opening <= 90:  # polar axes reserve a square, which a sector fills only in part
        figure.set_layout_engine("none")
        side = min(0.86, 0.92 * height / PAGE_WIDTH / (2 * np.sin(np.radians(opening / 2))))
        side *= max(1, 2 * np.sin(np.radians(opening / 2)))
        scaled = side * PAGE_WIDTH / height
        ax.set_position((0.48 - side / 2, 0.5 - scaled / 2, side, scaled))
    caption = (
        "Observed redshift (red labels) against right ascension, for a sample of the galaxies at "
        "declinations {:.4g} to {:.4g} degrees.".format(*footprint.wedge_dec)
    )
    if opening > width:
        note = f"Angles are stretched {opening / width:.3g} times."
        figure.text(0.02, 0.97, note, va="top", size=9)
        caption += f" {note}"
    return Plot("wedge", "A redshift wedge", caption, figure)


def plot_redshift_distribution(source: Source, summary: ConeSummary, footprint: Footprint) -> Plot:
    redshifts = summary.sample["redshift"]
    edges = np.linspace(*footprint.redshift, int(np.clip(len(redshifts) ** 0.35, 10, 100)) + 1)
    counts = np.histogram(redshifts, edges)[0] * summary.stride
    figure, (ax,) = create_panels(size=(5, 3.2))
    ax.stairs(counts / np.diff(edges) / footprint.area, edges, color=BLUE, linewidth=1.3)
    ax.set(xlabel="Observed redshift", ylabel=r"$\mathrm{d}N/\mathrm{d}z$ (deg$^{-2}$)")
    ax.set_xlim(footprint.redshift)
    caption = "Galaxies per square degree and unit redshift."
    if "Shells" in source and len(shell_edges := np.unique(source["Shells/max_redshift"])) > 1:
        for edge in shell_edges[:-1]:
            ax.axvline(edge, color=GREY, linewidth=0.6, linestyle=":")
        caption += " The snapshot changes at each dotted line."
    return Plot("redshift_distribution", "The redshift distribution", caption, figure)


def compute_colours(sample: dict[str, Array], bands: list[str]) -> dict[str, Array]:
    """By axis label: those of adjacent bands, or the painted g - r without bands."""
    if not bands and {"mag_g", "mag_r"} <= sample.keys():
        return {"Rest-frame $g - r$": sample["mag_g"] - sample["mag_r"]}
    magnitudes = {}
    for band in bands:
        flux, error = sample[f"f_{band}"], sample.get(f"e_{band}", 0)
        is_detected = (flux > 0) & (flux >= MIN_SIGNAL_TO_NOISE * error)
        magnitudes[band] = convert_to_magnitudes(np.where(is_detected, flux, np.nan))
    return {
        escape_label(f"{blue} \N{MINUS SIGN} {red}"): magnitudes[blue] - magnitudes[red]
        for blue, red in pairwise(bands[: MAX_PANEL_COUNT + 1])
    }


def plot_colours(colours: dict[str, Array], redshifts: Array, footprint: Footprint) -> Plot:
    figure, axes = create_grid(len(colours))
    edges = np.linspace(*footprint.redshift, 61)
    for ax, (label, values) in zip(axes, colours.items(), strict=True):
        ax.set(xlabel="Observed redshift", ylabel=label, xlim=footprint.redshift)
        x, y = redshifts[np.isfinite(values)], values[np.isfinite(values)]
        y_edges = np.linspace(*compute_limits(y, 0.1), 61)
        counts = np.histogram2d(y, x, [y_edges, edges])[0]
        norm = LogNorm(0.5, max(counts.max(), 2))
        ax.pcolormesh(edges, y_edges, counts, norm=norm, cmap="Blues", rasterized=True)
        indices = np.digitize(x, edges[::3]) - 1
        groups = [y[indices == index] for index in range(len(edges) // 3)]
        medians = [np.median(g) if len(g) >= charts.MIN_ROWS_FOR_MEDIAN else np.nan for g in groups]
        ax.plot(charts.compute_centres(edges[::3]), medians, color=ORANGE)
    caption = "Shading is logarithmic, and lines are medians."
    return Plot("colours", "Colours against redshift", caption, figure)


def plot_number_counts(
    source: Source, summary: ConeSummary, footprint: Footprint, observed: list[Observation]
) -> Plot:
    limits = dict(
        zip(source.read_strings("Bands/name"), source["Bands/magnitude_limit"], strict=True)
    )
    bands = sorted(summary.magnitude_counts, key=lambda b: all(p.x != b for p in observed))
    bands = [band for band in summary.magnitude_counts if band in bands[:MAX_PANEL_COUNT]]
    figure, axes = create_grid(len(bands))
    centres = charts.compute_centres(MAGNITUDE_EDGES)
    for index, (ax, band) in enumerate(zip(axes, bands, strict=True)):
        counts = summary.magnitude_counts[band]
        ax.set_xlabel(f"{escape_label(band)} (AB mag)")
        if index % 3 == 0:
            ax.set_ylabel(r"$\log\,(N\,/\,\mathrm{deg^{-2}\,(0.5\,mag)^{-1}})$")
        if not counts.any():
            continue
        x, counts = centres[counts > 0], counts[counts > 0]
        y, error = scale_values("counts", counts / footprint.area), np.log10(1 + counts**-0.5)
        ax.plot(x, y, color=RED, marker=".", markersize=2.5, label="Survey", zorder=6)
        ax.fill_between(x, y - error, y + error, color=RED, alpha=0.13, linewidth=0)
        ax.set(xlim=(x[0] - 0.5, min(x[-1], x[np.argmax(y)] + 2.5) + 0.5))
        ax.set(ylim=(y.min() - 0.5, y.max() + 1))
        charts.draw_limit(ax, limits[band], "Magnitude limit")
        charts.draw_observed(
            ax, [points for points in observed if points.x == band], band, "counts"
        )
    charts.add_top_legend(figure)
    caption = (
        "Bands are Poisson errors. The survey has only the resolved galaxies at redshifts {:g} to "
        "{:g}, so its faint counts are lower limits.".format(*footprint.redshift)
    )
    if np.isfinite(list(limits.values())).any():
        caption += " The magnitude limit lowers the faint counts in every band, and truncates the "
        caption += "bin that contains it."
    return Plot("number_counts", "Number counts", caption, figure)


def plot_mass_functions(
    source: Source,
    summary: ConeSummary,
    footprint: Footprint,
    observed: dict[Interval, list[Observation]],
) -> Plot:
    figure, axes = create_grid(len(summary.mass_histograms))
    by_volume, is_survey = charts.Normalisation.VOLUME, source.kind != "light cone"
    # A survey's magnitude limit can make it incomplete far above this mass.
    complete_mass = 0 if is_survey else read_header_number(source, "Header", "CompleteStellarMass")
    labels = list(dict.fromkeys(points.label for group in observed.values() for points in group))
    for index, (interval, histogram) in enumerate(summary.mass_histograms.items()):
        ax = axes[index]
        ax.set(
            title="$z$ = {:.3g} to {:.3g}".format(*interval), xlabel=format_label("stellar_mass")
        )
        if index % 3 == 0:
            ax.set_ylabel(charts.format_density_label("stellar_mass", by_volume))
        if not histogram.counts.any():
            continue
        volume = footprint.compute_volume(interval)
        galaxies = Population(
            "Survey" if is_survey else "Cone", {"stellar_mass": histogram}, volume
        )
        # Empty entries keep each population's style and each table's marker in every panel.
        tables = {points.label: points for points in observed.get(interval, [])}
        absent = Observation("", "", "", *[np.empty(0)] * 4)
        points = [tables.get(label, absent) for label in labels]
        charts.draw_distribution(
            ax, None, "stellar_mass", [Population("", {}), galaxies], by_volume, points
        )
        if complete_mass > 0:
            charts.draw_limit(ax, np.log10(complete_mass), "Completeness limit")
    charts.add_top_legend(figure)
    caption = "Number densities per comoving volume; bands are Poisson errors."
    if complete_mass > 0:
        caption += " Every snapshot is complete above the dotted line."
    if is_survey:
        caption += " These are true masses, with no correction for the magnitude limit."
    if observed:
        caption += " Observations are converted to the cone's h; a panel has the part of their "
        caption += "redshift range that the cone covers."
    return Plot("mass_functions", "Stellar mass functions", caption, figure)


def generate_plots(source: Source) -> Iterator[Plot]:
    options, name = source.options, source.file.filename
    if options.compare or options.volume:
        raise InputError(f"{name}: --compare and --volume do not apply to a {source.kind}")
    if "Area" not in source.read_attributes("Header"):
        if options.observed:
            raise InputError(f"{name}: is not from a light cone, so --observed does not apply")
        yield from columns.generate_plots(source)
        return
    if len(source.file["Galaxies/ra"]) == 0:
        raise InputError(f"{name}: has no galaxies")
    footprint = Footprint.read(source)
    bands = source.read_strings("Bands/name") if "Bands" in source else []
    observed = load_observations(source, footprint, bands)
    redshift_bins = sorted(observed.mass_functions) or [
        (float(low), float(high)) for low, high in pairwise(np.linspace(*footprint.redshift, 4))
    ]
    summary = summarise_rows(source, footprint, bands, redshift_bins)
    if observed.mass_functions and not summary.mass_histograms:
        raise InputError(f"{name}: has no stellar_mass to compare with the observed mass functions")
    yield plot_sky(summary, footprint)
    yield plot_wedge(summary, footprint)
    yield plot_redshift_distribution(source, summary, footprint)
    if colours := compute_colours(summary.sample, bands):
        plot = plot_colours(colours, summary.sample["redshift"], footprint)
        if bands:
            plot.caption += (
                f" Both bands have a signal-to-noise ratio of {MIN_SIGNAL_TO_NOISE} or more."
            )
        yield plot
    if bands:
        yield plot_number_counts(source, summary, footprint, observed.counts)
    if summary.mass_histograms and np.isfinite(footprint.h):
        yield plot_mass_functions(source, summary, footprint, observed.mass_functions)
