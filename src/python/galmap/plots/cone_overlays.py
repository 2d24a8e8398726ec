"""The --observed tables of a light cone: number counts, and mass functions at known redshifts."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from ..errors import InputError
from . import overlays
from .cone_summary import Footprint, Interval
from .external_tables import convert_table_errors, is_comment, parse_numbers, read_lines
from .options import Overlay
from .overlays import Observation
from .quantities import scale_values
from .source import Array, Source

NUMBER = r"(\d+(?:\.\d+)?)"


@dataclass
class ConeObservations:
    # Of log10 galaxies per square degree and half magnitude. `x` is the survey's band.
    counts: list[Observation] = field(default_factory=list)
    mass_functions: dict[Interval, list[Observation]] = field(default_factory=dict)


def read_headerless_rows(spec: Overlay) -> list[list[str]]:
    """Returns the first five fields of each row, if the file is text without column names."""
    with convert_table_errors(spec.path):
        try:
            lines = read_lines(spec.path)
        except UnicodeError:
            return []
    if spec.keys.keys() & {"phi", "stellar_mass"} or any("stellar_mass" in s for s in lines):
        return []
    rows = [re.split(r"[\s,;]+", line.strip())[:5] for line in lines if not is_comment(line)]
    return rows if rows and re.fullmatch(r"[-+.\deE]+", "".join(rows[0][2:])) else []


def parse_fields(spec: Overlay, rows: list[list[str]], first: int, layout: str) -> Array:
    """Returns the columns from `first` to the fifth."""
    if short_row := next((row for row in rows if len(row) < 5), None):
        raise InputError(f"{spec.path}: the row '{' '.join(short_row)[:80]}' is not {layout}")
    with convert_table_errors(spec.path):
        return parse_numbers([" ".join(row[first:]) for row in rows])


def load_counts(spec: Overlay, rows: list[list[str]], bands: list[str]) -> list[Observation]:
    """The layout of Driver et al. (2016). A band of the table matches a survey's by its name."""
    spec.check_keys(["label"])
    layout = "a facility, a band, an AB magnitude, a count and its error"
    magnitudes, counts, errors = parse_fields(spec, rows, 2, layout)
    table_bands = np.array([row[1].lower() for row in rows])
    observations = []
    for band in bands:
        if (is_match := table_bands == band.lower()).any():
            bounds = (
                scale_values("counts", np.maximum(counts + k * errors, 0)) for k in (0, -1, 1)
            )
            points = (values[is_match] for values in (magnitudes, *bounds))
            observations.append(Observation(spec.format_label(), band, "counts", *points))
    if not observations:
        raise InputError(
            f"{spec.path}: has number counts, but in no band of this file "
            f"({', '.join(bands) or 'it has none'}); plot a survey that `observe` wrote, with "
            "bands named as in the table"
        )
    return observations


def load_binned_mass_function(
    spec: Overlay, rows: list[list[str]], footprint: Footprint
) -> Observation:
    """The layout of COSMOS2020 (Weaver et al. 2023)."""
    layout = "log10 of a stellar mass, a bin width, a density, and its lower and upper bounds"
    log_mass, _, *densities = parse_fields(spec, rows, 0, layout)
    spec.check_keys(["label", "h"])
    h = spec.require_h()
    if not (np.all((log_mass > 3) & (log_mass < 15)) and np.nanmin(densities[0]) >= 0):
        raise InputError(f"{spec.path}: a table without column names must have {layout}")
    bounds = (scale_values("phi", np.maximum(values, 0)) for values in densities)
    label = spec.format_label(re.sub(rf"[_-]?{NUMBER}<?z<?{NUMBER}", "", spec.path.stem))
    return Observation(label, "stellar_mass", "phi", log_mass, *bounds).convert_h(footprint.h / h)


def find_redshift_range(path: Path, option: str | None) -> Interval:
    """From redshift=MIN,MAX, a Galacticus XML file, or a name such as smf_0.2z0.5.txt."""
    if option is None and path.suffix.lower() == ".xml":
        columns = ElementTree.parse(path).getroot().iterfind("massFunction/columns")
        option = next(
            f"{c.findtext('redshiftLow', '0')},{c.findtext('redshiftHigh')}" for c in columns
        )
    match = (
        re.search(rf"{NUMBER}<?z<?{NUMBER}", path.name)
        if option is None
        else re.fullmatch(rf"\s*{NUMBER}\s*,\s*{NUMBER}\s*", option)
    )
    if not match or float(match[1]) >= float(match[2]):
        raise InputError(f"{path}: specify the table's range of redshift, as in redshift=0.2,0.5")
    return float(match[1]), float(match[2])


def load_observations(source: Source, footprint: Footprint, bands: list[str]) -> ConeObservations:
    """A mass function's interval is clipped to the cone's."""
    observed = ConeObservations()
    for overlay in source.options.observed:
        spec = Overlay(overlay.path, dict(overlay.keys))
        redshift_option = spec.keys.pop("redshift", None)
        rows = read_headerless_rows(spec)
        if rows and re.search("[A-Za-z]", re.sub(r"\d[eE]", "", "".join(rows[0][:2]))):
            observed.counts += load_counts(overlay, rows, bands)
            continue
        if np.isnan(footprint.h):
            raise InputError(f"{source.file.filename}: has no h to convert {spec.path} to")
        points = (
            load_binned_mass_function(spec, rows, footprint)
            if rows
            else overlays.load_observation(spec, source)
        )
        if (points.x, points.y) != ("stellar_mass", "phi"):
            raise InputError(f"{spec.path}: is neither a stellar mass function nor number counts")
        low, high = find_redshift_range(spec.path, redshift_option)
        interval = max(low, footprint.redshift[0]), min(high, footprint.redshift[1])
        if interval[0] >= interval[1]:
            raise InputError(
                f"{spec.path}: is for redshifts {low:g} to {high:g}, but the cone spans "
                f"{footprint.redshift[0]:g} to {footprint.redshift[1]:g}"
            )
        observed.mass_functions.setdefault(interval, []).append(points)
    return observed
