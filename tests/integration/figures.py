"""The figures of `galmap-plot`, unsaved, for tests of the plotted values."""

import h5py
from galmap.plots import report, source
from galmap.plots.command import parse_arguments
from galmap.plots.options import PlotOptions


def open_source(path):
    return source.Source(h5py.File(path), PlotOptions())


def generate_plots(*arguments, last_name=None):
    """Returns the plots by name, up to `last_name`. `arguments` are those of the command."""
    plots = {}
    with source.open_source(*parse_arguments(list(map(str, arguments)))) as plot_source:
        for plot in report.generate_plots(plot_source):
            plots[plot.name] = plot
            if plot.name == last_name:
                break
    return plots
