"""The --compare and --observed overlays: other catalogues, and tables of observations."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np

from ..errors import InputError
from ..tables.hdf5_file import check_file_is_readable, is_galmap_file
from . import population
from .conversions import UNITS, Conversion, parse_conversion
from .external_tables import Column, convert_table_errors, open_table
from .options import Overlay
from .population import RELATIONS, Population
from .quantities import TARGETS, is_magnitude, scale_values
from .source import Array, Source, open_source

QUANTITIES = ["dm_mass", *TARGETS]
ERROR_COLUMNS = ["error", "error_low", "error_high"]
CATALOGUE_KINDS = ("galaxy catalogue", "halo catalogue")
CONE_KINDS = ("light cone", "synthetic photometry")

# The power of h in each observed quantity: luminosities scale as h^-2, distances as h^-1.
H_POWERS = {"stellar_mass": -2, "gas_mass": -2, "sfr": -2, "dm_mass": -1, "bh_mass": -1, "phi": 3}


def check_overlay_options(source: Source) -> None:
    options = source.options
    if source.kind not in (*CATALOGUE_KINDS, "correlation function", *CONE_KINDS) and (
        options.compare or options.observed or options.volume
    ):
        raise InputError(
            f"{source.file.filename}: is a {source.kind}; --compare, --observed and --volume are "
            "for catalogues of halos or painted galaxies, correlation functions and light cones"
        )


@contextmanager
def open_columns(spec: Overlay, quantities: list[str]) -> Iterator[dict[str, Column]]:
    """Yields the table's column for each of `quantities` that it has."""
    names = {key: spec.keys.get(key, "").partition(":")[0] or key for key in quantities}
    with open_table(spec.path, list(names.values())) as table:
        for quantity, name in names.items():
            if quantity in spec.keys and name not in table:
                raise ValueError(f"has no column {name}")
        yield {quantity: table[name] for quantity, name in names.items() if name in table}


def resolve_conversion(spec: Overlay, quantity: str, column: Column) -> Conversion:
    """Uses the specified unit, else the file's. A column with galmap's name needs none."""
    name, _, text = spec.keys.get(quantity, "").partition(":")
    if text or column.unit:
        return parse_conversion(quantity, text or column.unit, spec.parse_number("h", 2))
    if quantity in UNITS and name not in ("", quantity):
        raise ValueError(f"specify the unit of {name}, as in {quantity}={name}:{UNITS[quantity]}")
    return Conversion()


def check_range(quantity: str, values: Array) -> None:
    """Rejects implausible values, such as logarithms or 1e10 Msun read as Msun."""
    values = values[np.isfinite(values) & (values != 0) & (values != -99)]
    edges, scaled_values = population.get_bin_edges(quantity), scale_values(quantity, values)
    if np.sum((scaled_values >= edges[0]) & (scaled_values <= edges[-1])) < len(values) / 2:
        raise ValueError(
            f"the median {quantity} of {np.median(values):.3g} is implausible; "
            "specify its unit, as in "
            "stellar_mass=COLUMN:'log Msun' or :'1e10 Msun/h'"
        )


def convert_chunks(spec: Overlay, columns: dict[str, Column]) -> Iterator[dict[str, Array]]:
    units = {name: resolve_conversion(spec, name, column) for name, column in columns.items()}
    for chunk in population.split_into_chunks(columns):
        converted = {name: units[name].convert(values) for name, values in chunk.items()}
        for name, values in converted.items():
            check_range(name, values)
        yield converted


def is_galmap_output(path: Path) -> bool:
    with convert_table_errors(path):
        if not h5py.is_hdf5(path):
            return False
        with h5py.File(path) as file:
            return is_galmap_file(file)


def load_galmap_comparison(spec: Overlay, source: Source) -> Population:
    with open_source(spec.path) as other:
        if other.kind not in CATALOGUE_KINDS:
            raise InputError(f"{spec.path}: is a {other.kind}, not a catalogue to compare with")
        if set(spec.keys) - {"label"}:
            raise InputError(
                f"{spec.path}: a galmap output stores its units and box; only label= is allowed"
            )
        label_suffix = " (synthetic)" if other.is_synthetic and not source.is_synthetic else ""
        return population.load_catalogue(other, spec.format_label() + label_suffix)


def load_comparison(spec: Overlay, source: Source) -> Population:
    spec.check_keys(["label", "box", "h", *QUANTITIES])
    if is_galmap_output(spec.path):
        return load_galmap_comparison(spec, source)
    box_size, h = spec.parse_number("box", 1e5), spec.parse_number("h", 2)
    if box_size and not h:
        raise InputError(f"{spec.path}: box= is in Mpc/h and requires h=")
    with open_columns(spec, QUANTITIES) as columns:
        loaded = population.build_population(spec.format_label(), convert_chunks(spec, columns))
        if not loaded.histograms:
            raise ValueError("has no values to compare; name a column, as in sfr=SFR:Msun/yr")
    if box_size and h:
        loaded.assign_box_volume(
            box_size, h, population.read_header_number(source, "Header", "Redshift")
        )
    else:
        loaded.missing_volume_reason = "box= is not specified"
    return loaded


@dataclass
class Observation:
    """Scaled points of `y` against `x`.

    For a mass or luminosity function `y` is "phi", per Mpc^3 and per dex or magnitude.
    """

    label: str
    x: str
    y: str
    x_values: Array
    y_values: Array
    y_low: Array
    y_high: Array

    def convert_h(self, h_ratio: float) -> "Observation":
        """Returns the observation for an h that is `h_ratio` times the assumed one."""

        def compute_shift(name: str) -> float:
            return float((5 if is_magnitude(name) else H_POWERS.get(name, 0)) * np.log10(h_ratio))

        y_arrays = (
            values + compute_shift(self.y) for values in (self.y_values, self.y_low, self.y_high)
        )
        return Observation(
            self.label, self.x, self.y, self.x_values + compute_shift(self.x), *y_arrays
        )


def read_mass_function(spec: Overlay) -> tuple[Observation, float]:
    """Reads a stellar mass function in Galacticus XML. Returns it and its h."""
    if set(spec.keys) - {"label"}:
        raise InputError(f"{spec.path}: the XML stores its units and h; only label= is allowed")
    check_file_is_readable(spec.path)
    try:
        root = ElementTree.parse(spec.path).getroot()

        def read_column(name: str) -> Array:
            path = f"massFunction/columns/{name}"
            values = np.array([float(datum.text or "") for datum in root.findall(f"{path}/datum")])
            is_log = root.findtext(f"{path}/scaling") == "log10"
            if is_log and name.endswith("Error"):
                raise ValueError("its errors are logarithmic")
            return 10**values if is_log else values

        if root.findtext("massFunction/columns/massFunction/units") != "Mpc^-3 dex^-1":
            raise ValueError("its unit is not Mpc^-3 dex^-1")
        mass, phi, low, high = map(
            read_column, ["mass", "massFunction", "lowerError", "upperError"]
        )
        if len({len(mass), len(phi), len(low), len(high)}) > 1:
            raise ValueError("its columns differ in length")
        h = float(root.findtext("cosmology/hubble", "")) / 100
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{spec.path}: invalid mass function: {error}") from error
    name = root.findtext("label", spec.path.stem)
    if max_redshift := root.findtext("massFunction/columns/redshiftHigh"):
        name += f", z = {root.findtext('massFunction/columns/redshiftLow', '0')} to {max_redshift}"
    y_arrays = (
        scale_values("phi", values) for values in (phi, np.maximum(phi - low, 0), phi + high)
    )
    return Observation(spec.format_label(name), "stellar_mass", "phi", np.log10(mass), *y_arrays), h


def read_points(spec: Overlay) -> tuple[Observation, float]:
    h = spec.require_h()
    with open_columns(spec, [*QUANTITIES, "ssfr", "phi", *ERROR_COLUMNS]) as columns:
        pairs = [*((name, "phi") for name in QUANTITIES), *RELATIONS.values()]
        matching_pairs = [(x, y) for x, y in pairs if x in columns and y in columns]
        if len(matching_pairs) != 1:
            raise ValueError(
                "requires exactly one column pair: phi and a property, "
                "dm_mass and stellar_mass, or "
                f"stellar_mass and ssfr; it has {', '.join(columns) or 'none of these'}"
            )
        x, y = matching_pairs[0]
        raw = {name: column[:] for name, column in columns.items()}
        x_values = resolve_conversion(spec, x, columns[x]).convert(raw[x])
        unit = resolve_conversion(spec, y, columns[y])
        check_range(x, x_values)
        if y != "phi":
            check_range(y, unit.convert(raw[y]))
        elif not unit.is_logarithmic and np.sum(raw[y] < 0) > len(x_values) / 2:
            raise ValueError("phi is negative; specify its unit, as in phi=COLUMN:'log Mpc^-3'")
        low, high = (np.abs(raw.get(name, raw.get("error", 0))) for name in ERROR_COLUMNS[1:])
        bounds = (unit.convert(values) for values in (raw[y], raw[y] - low, raw[y] + high))
        y_arrays = [scale_values(y, np.maximum(values, 0)) for values in bounds]
    return Observation(spec.format_label(), x, y, scale_values(x, x_values), *y_arrays), h


def load_observation(spec: Overlay, source: Source) -> Observation:
    """Reads an --observed table and converts it to the catalogue's h."""
    spec.check_keys(["label", "h", *QUANTITIES, "ssfr", "phi", *ERROR_COLUMNS])
    observed, h = (read_mass_function if spec.path.suffix.lower() == ".xml" else read_points)(spec)
    catalogue_h = population.read_header_number(source, "Cosmology", "h")
    if np.isnan(catalogue_h):
        raise InputError(f"{source.file.filename}: has no h to convert {spec.path} to; set halos.h")
    return observed.convert_h(catalogue_h / h)
