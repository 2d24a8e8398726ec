"""Plots that test a fit: residuals by band, and the PIT histogram and n(z) against a reference."""

from collections.abc import Iterator

import numpy as np

from .source import Array, Source
from .style import BLUE, GREY, PAGE_WIDTH, Plot, compute_bin_edges, create_panels, escape_label


def compute_density(redshifts: Array, counts: Array, galaxy_count: float) -> tuple[Array, Array]:
    """Merges slices into about 2 sqrt(galaxy_count) bins. Returns their densities and edges."""
    slice_count = len(redshifts)
    starts = np.arange(0, slice_count, max(1, round(slice_count / np.sqrt(4 * galaxy_count))))
    edges = compute_bin_edges(redshifts)[[*starts, slice_count]]
    return np.add.reduceat(counts, starts) / np.diff(edges), edges


def plot_redshift_diagnostics(source: Source) -> Plot:
    pit_counts = source["RedshiftDiagnostics/pit_galaxies"]
    galaxy_count = pit_counts.sum()
    figure, (left, right) = create_panels(1, 2, (PAGE_WIDTH, 3.0))
    left.stairs(pit_counts, np.linspace(0, 1, len(pit_counts) + 1), color=BLUE, linewidth=1.3)
    left.axhline(pit_counts.mean(), color=GREY, linestyle="--", linewidth=0.8)
    left.set(xlabel="Probability integral transform", ylabel="Galaxies", xlim=(0, 1))

    redshifts = source["RedshiftDistribution/slice_redshift"]
    for name, label, style in [
        ("reference_galaxies", "Reference", {"color": GREY, "fill": True, "alpha": 0.4}),
        ("expected_galaxies", "Sum of p(z)", {"color": BLUE, "linewidth": 1.3}),
    ]:
        counts = source[f"RedshiftDiagnostics/{name}"]
        right.stairs(*compute_density(redshifts, counts, galaxy_count), label=label, **style)
    right.set(xlabel="Redshift", ylabel="Galaxies per unit redshift", xlim=redshifts[[0, -1]])
    right.legend()
    caption = (
        f"The {galaxy_count:,} galaxies with a fitted and a reference redshift. Left: the PIT "
        "histogram, of the probability below the reference redshift. It is flat for accurate p(z), "
        "U-shaped if they are too narrow, and sloped if they are biased. Right: n(z) beside the "
        "reference."
    )
    return Plot("redshift_diagnostics", "PIT histogram and n(z)", caption, figure)


def plot_residuals(source: Source) -> Plot:
    counts, residuals = source["Residuals/galaxies"], source["Residuals/flux_residual"]
    bands = np.flatnonzero(counts.sum(axis=1))
    fractions = np.cumsum(counts[bands], axis=1) / counts[bands].sum(axis=1, keepdims=True)
    lower, median, upper = (
        100 * residuals[np.argmax(fractions >= level, axis=1)] for level in (0.16, 0.5, 0.84)
    )
    names = source.read_strings("Bands/name")
    figure, (ax,) = create_panels(1, 1, (PAGE_WIDTH, 3.0))
    positions = np.arange(len(bands))
    ax.axhline(0, color=GREY, linewidth=0.8)
    ax.errorbar(positions, median, [median - lower, upper - median], fmt="o", color=BLUE)
    labels = [escape_label(names[band]) for band in bands]
    ax.set_xticks(positions, labels, rotation=90 if len(bands) > 12 else 0)
    ax.set(xlabel="Band", ylabel="Measured minus model flux [%]")
    caption = (
        "The median and 16-84 range of each band's residuals from the best template, where its "
        "signal-to-noise ratio exceeds 5. An offset in one band suggests a zero-point error."
    )
    return Plot("band_residuals", "Residuals by band", caption, figure)


def generate_plots(source: Source) -> Iterator[Plot]:
    if "RedshiftDiagnostics" in source:
        yield plot_redshift_diagnostics(source)
    if "Residuals" in source and source["Residuals/galaxies"].any():
        yield plot_residuals(source)
