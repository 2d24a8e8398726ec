"""`galmap.plot`: figures and an HTML report of any output."""

import os
from collections.abc import Iterable
from pathlib import Path

from .plots.options import OverlayArgument, PlotOptions, convert_overlays


def plot(
    path: str | os.PathLike[str],
    output: str | os.PathLike[str] | None = None,
    *,
    pdf: bool = False,
    galaxy: int | str | Iterable[int | str] = (),
    compare: OverlayArgument | Iterable[OverlayArgument] = (),
    observed: OverlayArgument | Iterable[OverlayArgument] = (),
    volume: float | None = None,
) -> Path:
    """Writes PNG figures and report.html, as `galmap-plot` does, and returns the report's path.

    The caller's matplotlib backend, settings and figures are unchanged.

    Args:
        path: An HDF5 output of galmap.
        output: The directory to write to. The default is NAME_plots, beside NAME.h5.
        pdf: Whether to save each figure as PDF too.
        galaxy: The ids of the fitted galaxies to plot. They must be listed in `fit.pdfs`.
        compare: Other catalogues to draw. Each is a path, or a mapping of "path" and the keys of
            `--compare`, such as {"path": "sam.fits", "stellar_mass": "Mstar:Msun/h", "h": 0.7}.
        observed: Tables of measurements to draw, likewise with the keys of `--observed`.
        volume: The catalogue's volume in (Mpc/h)^3. The default is that of its box.

    Raises:
        InputError: A file or an argument is invalid.
        GalmapError: A figure cannot be written.
    """
    from .plots.report import create_report

    galaxies = galaxy if isinstance(galaxy, Iterable) and not isinstance(galaxy, str) else [galaxy]
    options = PlotOptions(
        output_directory=None if output is None else Path(output),
        saves_pdf=pdf,
        galaxy_ids=[str(galaxy_id) for galaxy_id in galaxies],
        compare=convert_overlays("compare", compare),
        observed=convert_overlays("observed", observed),
        volume=volume,
    )
    return create_report(Path(path), options)[-1]
