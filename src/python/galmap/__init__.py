"""Paints galaxies onto dark matter halos, and measures galaxies from photometry."""

from ._version import __version__
from .errors import GalmapError, GalmapWarning, InputError, JobStoppedError
from .forest import Forest
from .job import run
from .map import Map
from .plotting import plot
from .reading import read

__all__ = [
    "Forest",
    "GalmapError",
    "GalmapWarning",
    "InputError",
    "JobStoppedError",
    "Map",
    "__version__",
    "plot",
    "read",
    "run",
]
