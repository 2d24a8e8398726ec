"""Reduces a light cone or a survey of one to histograms and samples, in one pass over its rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from . import population
from .population import Histogram
from .quantities import scale_values
from .source import Array, Source

HUBBLE_DISTANCE = 2997.92458  # Mpc/h
AB_ZERO_POINT = 23.9  # for uJy
MAGNITUDE_EDGES = np.arange(4.75, 40, 0.5)
MAX_SAMPLE_SIZE, MAX_WEDGE_SIZE = 1_000_000, 150_000
MAX_WEDGE_THICKNESS = 4.0  # degrees

Interval = tuple[float, float]


@dataclass
class Footprint:
    ra: Interval  # may extend below 0 or above 360
    dec: Interval
    redshift: Interval
    area: float  # square degrees
    h: float
    omega_m: float

    @classmethod
    def read(cls, source: Source) -> "Footprint":
        header = source.read_attributes("Header")
        ra, dec, redshift = (
            (header[f"{name}Min"], header[f"{name}Max"]) for name in ("Ra", "Dec", "Redshift")
        )
        h, omega_m = (
            population.read_header_number(source, "Cosmology", k) for k in ("h", "Omega_m")
        )
        return cls(ra, dec, redshift, header["Area"], h, omega_m)

    @property
    def wedge_dec(self) -> Interval:
        centre, thickness = np.mean(self.dec), min(self.dec[1] - self.dec[0], MAX_WEDGE_THICKNESS)
        return float(centre - thickness / 2), float(centre + thickness / 2)

    def unwrap_ra(self, ra: Array) -> Array:
        return np.asarray((ra - self.ra[0]) % 360 + self.ra[0])

    def compute_volume(self, redshift: Interval) -> float:
        """In comoving Mpc^3."""
        nodes, weights = np.polynomial.legendre.leggauss(64)
        z = np.outer(redshift, nodes + 1) / 2
        integrals = (self.omega_m * (1 + z) ** 3 + 1 - self.omega_m) ** -0.5 @ weights / 2
        near, far = HUBBLE_DISTANCE / self.h * integrals * redshift
        return float(self.area * np.radians(1) ** 2 / 3 * (far**3 - near**3))


@dataclass
class ConeSummary:
    """`sample` has every `stride`-th row, and `wedge` some of those within the wedge's dec."""

    stride: int
    sample: dict[str, Array] = field(default_factory=dict)
    wedge: dict[str, Array] = field(default_factory=dict)
    mass_histograms: dict[Interval, Histogram] = field(default_factory=dict)
    magnitude_counts: dict[str, Array] = field(default_factory=dict)  # by band


def convert_to_magnitudes(fluxes: Array) -> Array:
    return AB_ZERO_POINT - 2.5 * scale_values("flux", fluxes)


def count_in_bins(values: Array, edges: Array) -> Array:
    return np.bincount(population.compute_bin_indices(values, edges), minlength=len(edges))[:-1]


def concatenate_chunks(chunks: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}


def summarise_rows(
    source: Source, footprint: Footprint, bands: list[str], redshift_bins: list[Interval]
) -> ConeSummary:
    """The file has at least one row."""
    group = source.file["Galaxies"]
    names = ["ra", "dec", "redshift", "cosmological_redshift", "mag_g", "mag_r", "stellar_mass"]
    names += ["true_log_stellar_mass", *(f"{kind}_{band}" for band in bands for kind in "fe")]
    row_count, mass_edges = len(group["ra"]), population.get_bin_edges("stellar_mass")
    heights = np.diff(np.sin(np.radians([footprint.wedge_dec, footprint.dec])))[:, 0]
    wedge_stride = int(row_count * heights[0] / heights[1] / MAX_WEDGE_SIZE) + 1
    summary = ConeSummary(row_count // MAX_SAMPLE_SIZE + 1)
    summary.magnitude_counts = {band: np.zeros(len(MAGNITUDE_EDGES) - 1) for band in bands}
    if "stellar_mass" in group or "true_log_stellar_mass" in group:
        summary.mass_histograms = {
            interval: Histogram(np.zeros(len(mass_edges) - 1), mass_edges)
            for interval in redshift_bins
        }
    samples, wedges = [], []
    for chunk in population.split_into_chunks({n: group[n] for n in names if n in group}):
        samples.append({name: values[:: summary.stride].copy() for name, values in chunk.items()})
        low, high = footprint.wedge_dec
        rows = np.flatnonzero((chunk["dec"] >= low) & (chunk["dec"] <= high))[::wedge_stride]
        wedges.append({name: chunk[name][rows] for name in ("ra", "redshift")})
        for band, counts in summary.magnitude_counts.items():
            counts += count_in_bins(convert_to_magnitudes(chunk[f"f_{band}"]), MAGNITUDE_EDGES)
        if not summary.mass_histograms:
            continue
        redshift = chunk.get("cosmological_redshift", chunk["redshift"])
        log_mass = chunk.get("true_log_stellar_mass")
        log_mass = scale_values("mass", chunk["stellar_mass"]) if log_mass is None else log_mass
        for (low, high), histogram in summary.mass_histograms.items():
            is_in_bin = (redshift >= low) & (redshift < high)
            histogram.counts += count_in_bins(log_mass[is_in_bin], mass_edges)
    summary.sample, summary.wedge = concatenate_chunks(samples), concatenate_chunks(wedges)
    return summary
