"""Plots of single galaxies: photometry with the best model, the position on the map, and the
posterior of each property (Figure 4 of Hemmati et al. 2019).
"""

import re
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..errors import InputError
from .library import format_label
from .quantities import get_floor
from .source import Array, Source
from .style import (
    BLUE,
    GREY,
    ORANGE,
    PAGE_WIDTH,
    RED,
    Plot,
    compute_bin_edges,
    escape_label,
    set_plain_ticks,
)

DEFAULT_GALAXY_COUNT = 4
PROPERTIES = ("log_stellar_mass", "log_age", "log_ssfr", "ebv")


def draw_spectrum(ax: Any, source: Source, index: int) -> bool:
    """Draws the best model's spectrum, if the file has one, or else a note."""
    if "Details/model_spectrum" in source:
        spectrum = source.file["Details/model_spectrum"][index]
        if np.isfinite(spectrum).all():
            wavelength = source.file["Details/model_wavelength"][index] / 1e4
            label = f"Model spectrum, $z$ = {source['Details/model_redshift'][index]:.3f}"
            ax.plot(wavelength, spectrum, color=GREY, linewidth=0.5, label=label)
            return True
    ax.plot([], [], linestyle="none", label="No model spectrum is stored")
    return False


def draw_photometry(top: Any, bottom: Any, source: Source, index: int) -> None:
    flux, error, model = (
        source.file[f"Details/{name}"][index] for name in ("flux", "flux_error", "model_flux")
    )
    x: Array = source["Bands/wavelength"] / 1e4
    if np.all(np.isfinite(x)):
        bottom.set(xscale="log", xlabel=r"Observed wavelength ($\mu$m)")
    else:
        x = np.arange(len(x))
        bottom.set_xticks(x, [escape_label(name) for name in source.read_strings("Bands/name")])

    has_spectrum = draw_spectrum(top, source, index)
    top.plot(x, model, "s", color=ORANGE, mfc="white", label="Model fluxes")
    is_detected, is_limit = (error > 0) & (flux > error), error < 0
    top.errorbar(
        x[is_detected],
        flux[is_detected],
        error[is_detected],
        fmt="o",
        color=BLUE,
        ms=3.5,
        label="Observed",
    )
    # A logarithmic axis cannot show a flux near zero, so plot its 2-sigma upper bound.
    is_undetected = (error > 0) & ~is_detected
    bound = np.maximum(flux, 0) + 2 * error
    for mask, y, colour, name in [
        (is_undetected, bound, BLUE, r"Undetected, $2\sigma$"),
        (is_limit, flux, RED, "Upper limit"),
    ]:
        if mask.any():
            top.plot(x[mask], y[mask], "v", color=colour, mfc="none", ms=5, label=name)
    plotted_fluxes = np.concatenate(
        [flux[is_detected], bound[is_undetected], flux[is_limit], [model.max()]]
    )
    plotted_fluxes = plotted_fluxes[plotted_fluxes > 0]
    top.set(
        yscale="log",
        ylabel=r"$f_\nu$ ($\mu$Jy)",
        ylim=(plotted_fluxes.min() / 2.5, plotted_fluxes.max() * 3),
    )
    set_plain_ticks(top.yaxis)
    if has_spectrum:
        top.set_xlim(x.min() / 1.2, x.max() * 1.2)
    top.legend(fontsize=7.5, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, borderpad=0)
    top.tick_params(labelbottom=False)

    error_floor = source.read_attributes("Header")["ErrorFloor"]
    pull = np.where(error > 0, (flux - model) / np.hypot(error, error_floor * flux), np.nan)
    max_pull = max(3, 1.25 * np.nanmax(np.abs(pull)))
    bottom.axhline(0, color=GREY, linewidth=0.8)
    bottom.plot(x, pull, "o", color=BLUE, ms=3.5)
    bottom.set(ylabel=r"$\chi$", ylim=(-max_pull, max_pull))
    if bottom.get_xscale() == "log":
        set_plain_ticks(bottom.xaxis)


def compute_contour_levels(density: Array, fractions: list[float]) -> Array:
    """Returns the ascending contour levels that enclose `fractions` of the total density."""
    descending = np.sort(density, axis=None)[::-1]
    return np.unique(
        descending[np.searchsorted(np.cumsum(descending) / descending.sum(), fractions)]
    )


def smooth_image(image: Array, width: float) -> Array:
    rows, columns = (np.arange(size) for size in image.shape)
    row_kernel, column_kernel = (
        np.exp(-0.5 * ((x[:, None] - x) / width) ** 2) for x in (rows, columns)
    )
    return np.asarray(row_kernel @ image @ column_kernel)


def draw_map_position(ax: Any, source: Source, index: int, cell: int) -> None:
    occupancy = source["Occupancy/galaxies"]
    name = "cell_realisations" if "Details/cell_realisations" in source else "cell_probability"
    density = smooth_image(source.file[f"Details/{name}"][index].reshape(occupancy.shape), 1.2)
    ax.imshow(occupancy > 0, "Greys", vmin=0, vmax=7, origin="lower", interpolation="nearest")
    levels = compute_contour_levels(density, [0.95, 0.68])
    masked_density = np.ma.masked_less(density, levels[0])
    ax.imshow(
        masked_density, "Blues", vmin=-0.3 * density.max(), origin="lower", interpolation="nearest"
    )
    if min(occupancy.shape) > 1:
        ax.contour(density, levels, colors=BLUE, linewidths=0.7)
    row, column = divmod(cell, occupancy.shape[1])
    ax.plot(column, row, "+", color=RED, markersize=7, scalex=False, scaley=False)
    ax.set(xlabel="Column", ylabel="Row")


def draw_pdf(ax: Any, grid: Array, pdf: Array, name: str, fitted: dict[str, float]) -> None:
    """Draws the central 99.8% of a distribution in 24 bins."""
    edges = compute_bin_edges(grid)
    cumulative = np.concatenate([[0], np.cumsum(pdf)]) / pdf.sum()
    first, last = np.searchsorted(cumulative, [0.001, 0.999])
    floor, low, high = get_floor(name), edges[first - 1], edges[last]
    is_clamped = low < floor
    if is_clamped:
        low, high = floor, max(high, floor + 1)
    coarse_edges = np.linspace(low, high, 25)
    coarse_cumulative = np.interp(coarse_edges, edges, cumulative)
    if is_clamped:
        text = f"First bin: {coarse_cumulative[0]:.0%} below {floor:g}"
        ax.set_title(text, size=7, color=GREY, pad=3)
        coarse_cumulative[0] = 0
    density = np.diff(coarse_cumulative)
    ax.stairs(density, coarse_edges, color=BLUE, alpha=0.25, fill=True)
    ax.stairs(density, coarse_edges, color=BLUE, linewidth=1)
    ax.axvline(max(fitted[name], floor), color=RED, linewidth=0.9)
    for bound in (f"{name}_p16", f"{name}_p84"):
        if bound in fitted:
            ax.axvline(max(fitted[bound], floor), color=RED, linewidth=0.7, linestyle=":")
    ax.set(xlabel=format_label(name), yticks=[], ylim=(0, None))
    ax.locator_params(axis="x", nbins=4)


def plot_galaxy(source: Source, index: int) -> Plot:
    galaxy_id, row = source.read_strings("Details/id")[index], source["Details/row"][index]
    fitted = {name: item[row] for name, item in source.file["Galaxies"].items() if item.ndim == 1}
    pdfs = {
        name: [source.file[f"Details/{name}_{part}"][index] for part in ("grid", "pdf")]
        for name in PROPERTIES
    }
    z = source["RedshiftDistribution/slice_redshift"]
    probability = source.file["Details/redshift_probability"][index]
    if np.count_nonzero(probability) > 1:
        pdfs["redshift"] = [z, probability]

    figure = Figure(figsize=(PAGE_WIDTH, 5), layout="constrained")
    upper, lower = np.array(figure.subfigures(2, height_ratios=[2.3, 1]))
    axes = upper.subplot_mosaic("AC;BC", height_ratios=[3, 1], width_ratios=[2, 1])
    axes["A"].sharex(axes["B"])
    draw_photometry(axes["A"], axes["B"], source, index)
    draw_map_position(axes["C"], source, index, fitted["cell"])
    figure.suptitle(
        f"Galaxy {escape_label(galaxy_id)}:  "
        rf"$z$ = {fitted['redshift']:.3f},  $\chi^2$ = {fitted['chi2']:.1f}",
        size=10,
    )
    for (name, (grid, pdf)), ax in zip(pdfs.items(), lower.subplots(1, len(pdfs)), strict=True):
        draw_pdf(ax, grid, pdf, name, fitted)
    distribution_name = (
        "perturbed realisations" if "Details/cell_realisations" in source else "posterior"
    )
    caption = (
        "Left, the photometry over the best model, and the residuals in units of the measurement "
        "error with its floor. Right, the best cell and the "
        f"smoothed 68% and 95% contours of the {distribution_name}, "
        "over the cells that the sample occupies. "
        "Below, each property's distribution, with the catalogue's value and its 16th and 84th "
        "percentiles."
    )
    if "Details/model_spectrum" not in source:
        caption += (
            " The file has no model spectrum: its library is a table of models, or an earlier "
            "version of galmap wrote the library, the map or the fit."
        )
    file_id = galaxy_id if re.fullmatch(r"[\w.+-]{1,100}", galaxy_id) else f"row_{row}"
    return Plot(f"galaxy_{file_id}", f"Galaxy {galaxy_id}", caption, figure)


def select_galaxies(source: Source) -> list[int]:
    """Returns the rows of /Details to plot."""
    indices = {}
    if "Details" in source:
        ids = source.read_strings("Details/id")
        is_fitted = np.isfinite(source["Details/model_flux"]).any(axis=1)
        indices = {ids[index]: int(index) for index in np.flatnonzero(is_fitted)}
    galaxy_ids = source.options.galaxy_ids or list(indices)[:DEFAULT_GALAXY_COUNT]
    for galaxy_id in galaxy_ids:
        if galaxy_id not in indices:
            raise InputError(f"galaxy {galaxy_id} has no posterior in /Details; add it to fit.pdfs")
    return [indices[galaxy_id] for galaxy_id in galaxy_ids]
