"""Selects the plots for a file, saves them and writes the report."""

import errno
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import GalmapError, InputError
from . import calibration, clustering, columns, fit, forest, halos, library, lightcone, som, style
from .options import PlotOptions
from .overlays import check_overlay_options
from .page import SavedFigure, format_page
from .source import Source, open_source

# Keyed by the Kind attribute of /Header.
PLOT_GENERATORS: dict[str, Callable[[Source], Iterator[style.Plot]]] = {
    "halo catalogue": halos.generate_halo_plots,
    "forest": forest.generate_plots,
    "galaxy catalogue": halos.generate_galaxy_plots,
    "correlation function": clustering.generate_plots,
    "light cone": lightcone.generate_plots,
    "synthetic photometry": lightcone.generate_plots,
    "library": library.generate_plots,
    "map": som.generate_plots,
    "calibration": calibration.generate_plots,
    "catalogue of properties": fit.generate_plots,
}


@contextmanager
def write_to_directory(directory: Path) -> Iterator[None]:
    """Creates `directory`, and converts an OSError within the block."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        is_system_failure = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO)
        raise (GalmapError if is_system_failure else InputError)(
            f"{error.filename or directory}: cannot be written: {error.strerror}; "
            "specify another output directory"
        ) from error


def generate_plots(source: Source) -> Iterator[style.Plot]:
    check_overlay_options(source)
    return PLOT_GENERATORS.get(source.kind, columns.generate_plots)(source)


def save_plot(plot: style.Plot, source: Source, directory: Path) -> SavedFigure:
    figure = plot.figure
    if source.is_synthetic:
        figure.supxlabel("Synthetic data", x=0.995, ha="right", size=7, color=style.GREY)
    path = directory / (re.sub(r"[^\w-]", "_", plot.name) + ".png")
    with write_to_directory(directory):
        figure.savefig(path, dpi=200)
        if source.options.saves_pdf:
            figure.savefig(path.with_suffix(".pdf"), dpi=300)
    return SavedFigure(plot.title, plot.caption, path, figure.get_figwidth())


def create_report(path: Path, options: PlotOptions) -> list[Path]:
    """Returns the paths of the PNG files, followed by that of the report."""
    with open_source(path, options) as source, style.use_style():
        directory = options.output_directory or path.with_name(f"{path.stem}_plots")
        figures = [save_plot(plot, source, directory) for plot in generate_plots(source)]
        page = format_page(source, figures)
    with write_to_directory(directory):
        (directory / "report.html").write_text(page, encoding="utf-8", errors="replace")
    return [*(figure.path for figure in figures), directory / "report.html"]
