"""Plots of a calibration: its scores and its template correction."""

from collections.abc import Iterator

from .fit import compute_padded_limits, draw_galaxies
from .source import Source
from .style import GREY, PAGE_WIDTH, Plot, create_panels, escape_label

STEP_TITLES = {
    "templates": "Uncalibrated",
    "corrected": "Corrected templates",
    "calibrated": "Forest, cross-validated",
}
TERM_LABELS = ("Constant", "sSFR term", "E(B-V) term")


def plot_scores(source: Source) -> Plot:
    reference = source["Forest/redshift"]
    low, high = compute_padded_limits(reference)
    figure, axes = create_panels(1, 3, (PAGE_WIDTH, 2.7), sharey=True)
    summaries = []
    for ax, (step, title) in zip(axes, STEP_TITLES.items(), strict=True):
        draw_galaxies(ax, reference, source[f"Scores/{step}/redshift"], (low, high, low, high))
        ax.plot([low, high], [low, high], color=GREY, linewidth=0.8)
        ax.set(title=title, xlabel="Spectroscopic redshift")
        scores = source.read_attributes(f"Scores/{step}")
        summaries.append(
            f"{title}: bias {scores['median']:+.3f}, NMAD {scores['NMAD']:.3f}, outliers "
            f"{scores['outlier_fraction']:.1%}, coverage {scores['coverage']:.0%}."
        )
    axes[0].set_ylabel("Photometric redshift")
    caption = f"{len(reference):,} galaxies. Red points on an edge lie beyond it. "
    caption += " ".join(summaries)
    return Plot("scores", "Redshifts at each step", caption, figure)


def plot_correction(source: Source) -> Plot:
    figure, (left, right) = create_panels(1, 2, (PAGE_WIDTH, 3.0))
    names = [escape_label(name) for name in source.read_strings("ZeroPoints/band")]
    left.axhline(1, color=GREY, linewidth=0.8)
    left.plot(source["ZeroPoints/factor"], "o")
    left.set_xticks(range(len(names)), names, rotation=90 if len(names) > 12 else 0)
    left.set(xlabel="Band", ylabel="Zero-point factor")
    wavelengths = source["Correction/rest_wavelength"] / 1e4
    for curve, label in zip(source["Correction/coefficient"], TERM_LABELS, strict=True):
        right.semilogx(wavelengths, curve, label=label)
    right.set(xlabel=r"Rest wavelength [$\mu$m]", ylabel="ln(measured / template flux)")
    right.legend()
    caption = "The factors that multiply the measured fluxes, and the correction of the templates."
    return Plot("correction", "Zero points and template correction", caption, figure)


def generate_plots(source: Source) -> Iterator[Plot]:
    yield plot_scores(source)
    yield plot_correction(source)
