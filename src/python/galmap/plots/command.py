"""The command `galmap-plot`."""

import argparse
import sys
from pathlib import Path

from ..errors import GalmapError
from .options import Overlay, PlotOptions


def parse_arguments(tokens: list[str] | None = None) -> tuple[Path, PlotOptions]:
    parser = argparse.ArgumentParser(
        description="Plot a galmap output, as PNG figures and one HTML report."
    )
    parser.add_argument("file", type=Path, help="any HDF5 file that galmap wrote")
    parser.add_argument(
        "-o", "--output", type=Path, metavar="DIRECTORY", help="default: NAME_plots, beside NAME.h5"
    )
    parser.add_argument("--pdf", action="store_true", help="also save each figure as PDF")
    parser.add_argument(
        "--galaxy", nargs="+", default=[], metavar="ID", help="galaxies to plot, from fit.pdfs"
    )
    group = parser.add_argument_group("for catalogues and light cones (see doc/plots.md)")
    for option, text in [
        ("--compare", "another catalogue: label=, box=, h=, and columns as in sfr=COLUMN:UNIT"),
        ("--observed", "a table of measurements: label=, h=, and columns as in phi=COLUMN:UNIT"),
    ]:
        group.add_argument(
            option, nargs="+", action="append", default=[], metavar=("FILE", "KEY=VALUE"), help=text
        )
    group.add_argument(
        "--volume", type=float, help="the catalogue's volume in (Mpc/h)^3; default: its box"
    )
    arguments = parser.parse_args(tokens)
    return arguments.file, PlotOptions(
        output_directory=arguments.output,
        saves_pdf=arguments.pdf,
        galaxy_ids=arguments.galaxy,
        compare=list(map(Overlay.parse, arguments.compare)),
        observed=list(map(Overlay.parse, arguments.observed)),
        volume=arguments.volume,
    )


def main() -> int:
    path, options = parse_arguments()
    from .report import create_report  # slow to import, and not needed for --help

    try:
        print(*create_report(path, options), sep="\n")
    except GalmapError as error:
        print(f"plot: error: {error}", file=sys.stderr)
        return 2
    return 0
