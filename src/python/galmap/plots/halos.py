"""Plots of halo catalogues and painted galaxy catalogues."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from matplotlib.colors import LogNorm

from ..errors import InputError
from . import abundance, charts, columns, overlays, population
from .overlays import Observation
from .population import RELATIONS, Population, read_header_number
from .quantities import MSUN, SYMBOLS, TARGETS, format_label, format_symbol, scale_values
from .source import Array, Source
from .style import (
    COLUMN_WIDTH,
    GREY,
    ORANGE,
    PAGE_WIDTH,
    Plot,
    compute_limits,
    create_panels,
    escape_label,
)

SLICE_DEPTH, SLICE_PIXELS = 20.0, 512
NON_INPUT_COLUMNS = {"id", "flags", "x", "y", "z", "vx", "vy", "vz", "dm_mass", *TARGETS}


@dataclass
class PlotData:
    """A catalogue, with the catalogues and observations to compare it with."""

    catalogue: Population
    comparisons: list[Population]
    observed: list[Observation]


def load_plot_data(source: Source, name: str) -> PlotData:
    catalogue, options = population.load_catalogue(source, name), source.options
    if options.volume is not None:
        catalogue.volume = options.volume / read_header_number(source, "Cosmology", "h") ** 3
        if not 0 < catalogue.volume < np.inf:
            raise InputError(
                f"--volume is {options.volume:g}; it must be positive, "
                "and the catalogue must have an h"
            )
    observed = [overlays.load_observation(spec, source) for spec in options.observed]
    for points, spec in zip(observed, options.observed, strict=True):
        relation_name = {pair: name for name, pair in RELATIONS.items()}.get((points.x, points.y))
        if (relation_name or points.x) not in catalogue.histograms:
            raise InputError(
                f"{spec.path}: the catalogue has no {relation_name or points.x} to compare with"
            )
        if points.y == "phi" and not catalogue.volume:
            raise InputError(
                f"{source.file.filename}: cannot be compared with the number densities "
                f"of {spec.path}, "
                f"because {catalogue.missing_volume_reason}; "
                "if it covers a known volume, specify --volume"
            )
    return PlotData(
        catalogue,
        [overlays.load_comparison(spec, source) for spec in options.compare],
        observed,
    )


def load_training_set(source: Source) -> Population:
    group = "Histograms/Training"
    training = population.load_histograms("Training set", source.file[group])
    keys = ("BoxSize", "HubbleParam", "Redshift", "TrainingShare")
    training.assign_box_volume(*(read_header_number(source, group, key) for key in keys))
    return training


def plot_halo_mass_function(source: Source, populations: list[Population]) -> Plot:
    figure, caption = charts.plot_distributions(populations, ["dm_mass"])
    ax, redshift = figure.axes[0], read_header_number(source, "Header", "Redshift")
    if all(sample.volume for sample in populations) and np.isfinite(redshift):
        edges = np.linspace(*ax.get_xlim(), 50)
        expected = abundance.compute_halo_densities(
            edges, redshift, read_header_number(source, "Cosmology", "h")
        )
        log_density = scale_values("phi", expected / np.diff(edges))
        ax.plot(
            charts.compute_centres(edges),
            log_density,
            color=GREY,
            linewidth=0.6,
            label="Sheth-Tormen",
        )
        figure.legends[0].remove()
        charts.add_top_legend(figure)
        caption += " The thin line is for host halos alone, in Planck's cosmology."
    caption += charts.describe_missing_volumes(populations)
    return Plot("halo_mass_function", "Halo masses", caption, figure)


def plot_number_densities(
    source: Source, name: str, populations: list[Population], observed: list[Observation]
) -> Plot:
    """Plots the mass or luminosity function of the populations that have a volume."""
    figure, (ax,) = create_panels(size=(1.2 * COLUMN_WIDTH, 3.7))
    charts.draw_distribution(ax, None, name, populations, charts.Normalisation.VOLUME, observed)
    ax.set_ylabel(charts.format_density_label(name, charts.Normalisation.VOLUME))
    complete_mass = read_header_number(source, "Header", "CompleteStellarMass")
    if name == "stellar_mass" and complete_mass > 0:
        charts.draw_limit(ax, np.log10(complete_mass), "Completeness limit")
    charts.add_top_legend(figure)
    caption = "Number densities per comoving volume; bands are Poisson errors."
    if observed:
        caption += " Observations are converted to the catalogue's h."
    if reasons := charts.describe_missing_volumes(populations):
        caption += f" Omitted:{reasons}"
    return Plot(f"{name}_density", f"Abundance by {name.replace('_', ' ')}", caption, figure)


def generate_abundance_plots(
    source: Source, plot_data: PlotData, references: list[Population]
) -> Iterator[Plot]:
    populations = [*references, plot_data.catalogue, *plot_data.comparisons]
    for plot in charts.generate_distribution_plots(
        [sample for sample in populations if sample.histograms.keys() & set(TARGETS)],
        plot_data.observed,
    ):
        plot.caption += charts.describe_missing_volumes(populations)
        yield plot
    if "dm_mass" in plot_data.catalogue.histograms:
        yield plot_halo_mass_function(
            source, [sample for sample in populations if "dm_mass" in sample.histograms]
        )
    column_names = [
        "stellar_mass",
        *(points.x for points in plot_data.observed if points.y == "phi"),
    ]
    for name in dict.fromkeys(column_names):
        if plot_data.catalogue.volume and name in plot_data.catalogue.histograms:
            yield plot_number_densities(source, name, populations, plot_data.observed)


def plot_box_slice(source: Source, masses: Array, depth: float, name: str, caption: str) -> Plot:
    """`masses` are in Msun, indexed [x, y]."""
    box_size = read_header_number(source, "Header", "BoxSize")
    while len(masses) > 128 and np.count_nonzero(masses) < 0.08 * masses.size:
        masses = masses.reshape(len(masses) // 2, 2, -1, 2).sum(axis=(1, 3))
    density = masses.T / (box_size / len(masses)) ** 2
    low, high = np.percentile(density[density > 0], [1, 99.9])
    figure, (ax,) = create_panels(size=(0.75 * PAGE_WIDTH, 0.62 * PAGE_WIDTH))
    image = ax.imshow(
        density,
        origin="lower",
        extent=(0, box_size, 0, box_size),
        cmap="inferno",
        norm=LogNorm(low / 10, high),
        interpolation="nearest",
    )
    unit = r"$h^{-1}\,\mathrm{Mpc}$"
    ax.set(xlabel=f"$x$ ({unit})", ylabel=f"$y$ ({unit})", facecolor="black")
    ax.tick_params(direction="out", top=False, right=False)
    text = rf"{format_symbol(name)} per area ($h^2\,{MSUN}\,\mathrm{{Mpc^{{-2}}}}$)"
    figure.colorbar(image, ax=ax, label=text, pad=0.02, aspect=30)
    caption += f" in the lowest {depth:.3g} Mpc/h of the box along z. Lengths are comoving."
    return Plot("slice", "A slice of the box", caption, figure)


def generate_halo_slice(source: Source) -> Iterator[Plot]:
    halos, box_size = source.file["Halos"], read_header_number(source, "Header", "BoxSize")
    if not (box_size > 0 and all(name in halos for name in ("x", "y", "z", "dm_mass"))):
        return
    masses, edges = (
        np.zeros((SLICE_PIXELS, SLICE_PIXELS)),
        np.linspace(0, box_size, SLICE_PIXELS + 1),
    )
    for chunk in population.split_into_chunks(
        {name: halos[name] for name in ("x", "y", "z", "dm_mass")}
    ):
        is_in_slice = chunk["z"] < SLICE_DEPTH
        x, y, mass = (chunk[name][is_in_slice] for name in ("x", "y", "dm_mass"))
        masses += np.histogram2d(x, y, [edges, edges], weights=mass)[0]
    if masses.any():
        yield plot_box_slice(source, masses, min(SLICE_DEPTH, box_size), "dm_mass", "Halos")


def plot_inputs_against_mass(source: Source, group: str, names: list[str]) -> Plot:
    mass = scale_values("dm_mass", source.read_sample(f"{group}/dm_mass"))
    edges, column_count = np.linspace(*compute_limits(mass, 0), 49), min(len(names), 3)
    row_count = -(-len(names) // column_count)
    figure, axes = create_panels(
        row_count, column_count, (PAGE_WIDTH * column_count / 3, 2 * row_count)
    )
    for name, ax in zip(names, axes, strict=False):
        values = source.read_sample(f"{group}/{name}").astype(float)
        low, high = compute_limits(values[values != 0])
        is_log = name in SYMBOLS or (low > 0 and high > 1000 * low)
        if is_log and np.any(values == 0):
            ax.set_title(f"{np.mean(values == 0):.0%} are zero", size=8, color=GREY, pad=3)
        values = scale_values(name, values) if is_log else values
        is_finite = np.isfinite(mass + values)
        x, y = mass[is_finite], values[is_finite]
        low, high = compute_limits(y, 0.01)
        is_count = high - low < 48 and np.all(y == np.round(y))
        y_edges = np.arange(low // 1 - 0.5, high + 1) if is_count else np.linspace(low, high, 49)
        if is_finite.any():
            counts = np.histogram2d(x, y, [edges, y_edges])[0]
            norm = LogNorm(0.3, max(counts.max(), 2))
            ax.pcolormesh(
                edges, y_edges, counts.T, norm=norm, cmap=charts.DENSITY_COLOUR_MAP, rasterized=True
            )
        ax.locator_params(axis="y", integer=bool(is_count))
        bin_indices = np.digitize(x, edges[::3])
        populated_bins = np.flatnonzero(np.bincount(bin_indices) >= charts.MIN_ROWS_FOR_MEDIAN)
        means = [[axis[bin_indices == index].mean() for index in populated_bins] for axis in (x, y)]
        ax.plot(*means, color=ORANGE)
        ax.set(
            xlabel=format_label("dm_mass"),
            ylabel=format_label(name) if is_log else escape_label(name),
        )
    for ax in axes[len(names) :]:
        ax.remove()
    caption = "Colours are logarithmic and lines are means, from a sample if there are many halos."
    return Plot("inputs", "The halos' properties against their mass", caption, figure)


def plot_matching(source: Source, inputs: list[str], halos: population.Histogram) -> Plot:
    mass = np.log10(source["Matching/dm_mass"])
    is_in_range = (mass >= halos.compute_quantile(0.001)) & (mass <= halos.compute_quantile(1))
    figure, (ax,) = create_panels(size=(COLUMN_WIDTH, 2.7))
    for name in inputs:
        ax.plot(
            mass[is_in_range], source[f"Matching/{name}"][is_in_range], label=format_symbol(name)
        )
    ax.axhline(0, color=GREY, linewidth=0.6)
    ax.set(xlabel=format_label("dm_mass"), ylabel="Shift (dex)")
    charts.add_top_legend(figure)
    caption = (
        "The offset added to each input to match the training set at equal halo mass. A "
        "large shift means that the two samples are selected or resolved differently."
    )
    return Plot("matching", "Matching of the inputs", caption, figure)


def generate_halo_plots(source: Source) -> Iterator[Plot]:
    plot_data, halos = load_plot_data(source, "Catalogue"), source.file["Halos"]
    yield from generate_abundance_plots(source, plot_data, [])
    yield from charts.generate_relation_plots(
        [plot_data.catalogue], plot_data.comparisons, plot_data.observed
    )
    names = [name for name in halos if name not in NON_INPUT_COLUMNS and halos[name].ndim == 1]
    if names and "dm_mass" in plot_data.catalogue.histograms:
        yield plot_inputs_against_mass(source, "Halos", names[:24])
    else:
        yield from columns.generate_plots(source)
    yield from generate_halo_slice(source)


def generate_galaxy_plots(source: Source) -> Iterator[Plot]:
    plot_data, training = load_plot_data(source, "Painted"), load_training_set(source)
    yield from generate_abundance_plots(source, plot_data, [training])
    density_populations = [training, plot_data.catalogue]
    painted = source.file["Histograms/Painted"]
    if "stellar_mass" in painted:
        density_populations.append(
            population.load_histograms("Means, if not zero", painted, "_mean")
        )
    for plot in charts.generate_relation_plots(
        density_populations, plot_data.comparisons, plot_data.observed
    ):
        if len(density_populations) > 2:
            plot.caption += " The means are of all halos, including those that drew no galaxy."
        yield plot
    if "Slice" in source and (masses := source["Slice/slice_mass"]).any():
        slice_attributes = source.read_attributes("Slice")
        caption = (
            f"Galaxies with {slice_attributes['MinStellarMass']:.0e} solar masses of stars or more"
        )
        yield plot_box_slice(source, masses, slice_attributes["Depth"], "stellar_mass", caption)
    shifted_inputs = sorted(set(source.file.get("Matching", ())) - {"dm_mass", "completeness"})
    if shifted_inputs and "dm_mass" in plot_data.catalogue.histograms:
        yield plot_matching(source, shifted_inputs, plot_data.catalogue.histograms["dm_mass"])
