"""A set of halos and galaxies, reduced to the histograms that the plots need."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np

from ..tables.hdf5_file import read_dataset
from . import abundance
from .quantities import MIN_LOG_SSFR, TARGETS, is_magnitude, scale_values
from .source import Array, Source

SSFR_RELATION = "ssfr_against_stellar"
RELATIONS = {
    "stellar_against_halo": ("dm_mass", "stellar_mass"),
    SSFR_RELATION: ("stellar_mass", "ssfr"),
}
CHUNK_ROW_COUNT = 1_000_000

# A catalogue with less than this fraction of the expected halos covers only part of its box.
MIN_HALO_FRACTION = 0.6


@dataclass
class Histogram:
    counts: Array
    edges: Array
    y_edges: Array | None = None

    def rebin_counts(self, edges: Array) -> Array:
        """Returns the counts of a 1D histogram, interpolated to `edges`."""
        cumulative = np.concatenate([[0], np.cumsum(self.counts)])
        return np.diff(np.interp(np.round(edges, 6), np.round(self.edges, 6), cumulative))

    def compute_quantile(self, fraction: float) -> float:
        """Returns a quantile of a non-empty 1D histogram."""
        cumulative = np.cumsum(self.counts)
        target_count = np.clip(fraction * cumulative[-1], 1e-9, cumulative[-1])
        index = np.searchsorted(cumulative, target_count)
        excess_fraction = (cumulative[index] - target_count) / self.counts[index]
        return float(
            self.edges[index + 1] - excess_fraction * (self.edges[index + 1] - self.edges[index])
        )

    def compute_marginal(self, axis: int) -> "Histogram":
        assert self.y_edges is not None
        return Histogram(self.counts.sum(axis=1 - axis), (self.edges, self.y_edges)[axis])


@dataclass
class Population:
    label: str
    histograms: dict[str, Histogram]  # by quantity or relation; none is empty
    volume: float | None = None  # comoving Mpc^3; None if unknown or not fully sampled
    missing_volume_reason: str = "its volume is not known"
    is_mean: bool = False  # a forest's means, which are never 0

    def assign_box_volume(
        self, box_size: float, h: float, redshift: float, fraction: float = 1
    ) -> None:
        """Sets `volume` to `fraction` of a box of side `box_size` (Mpc/h), if the halo count fits.

        The count is compared with the theoretical mass function, because a cut-out has the same
        header as the whole box.
        """
        volume = fraction * (box_size / h) ** 3
        if not volume > 0:
            self.missing_volume_reason = "its box size or h is not known"
            return
        if "dm_mass" in self.histograms and np.isfinite(redshift):
            halos = self.histograms["dm_mass"]
            edges = np.arange(halos.edges[np.argmax(halos.counts)] + 0.5, 17.05, 0.1)
            actual_count = halos.rebin_counts(edges).sum()
            expected_count = volume * abundance.compute_halo_densities(edges, redshift, h).sum()
            if actual_count + 3 * np.sqrt(expected_count) < MIN_HALO_FRACTION * expected_count:
                self.missing_volume_reason = (
                    f"it has only {actual_count / expected_count:.0%} "
                    "of the halos that a whole box would "
                    f"have above {10 ** edges[0]:.0e} Msun"
                )
                self.label += " (partial)"
                return
        self.volume = volume


def get_bin_edges(name: str) -> Array:
    """Returns the bin edges that `paint` uses, so that the bins of all populations align."""
    if is_magnitude(name):
        return np.linspace(-34, 6, 161)
    special = {"sfr": (-7, 5, 121), "ssfr": (-16, -6, 101), "metallicity": (-7, 0, 141)}
    return np.linspace(*special.get(name, (3, 17, 141)))


def compute_bin_indices(values: Array, edges: Array) -> Array:
    """Returns each value's bin index, or the bin count if it is out of range or not finite."""
    bin_count = len(edges) - 1
    position = (values - edges[0]) * (bin_count / (edges[-1] - edges[0]))
    return np.where((position >= 0) & (position < bin_count), position, bin_count).astype(np.intp)


def compute_chunk_histograms(columns: Mapping[str, Array]) -> Iterator[tuple[str, Histogram]]:
    values = {name: scale_values(name, column) for name, column in columns.items()}
    if "sfr" in values and "stellar_mass" in values:
        with np.errstate(invalid="ignore"):
            # The lowest bin takes the galaxies whose SFR is 0, for gather_quenched_galaxies.
            ssfr = values["sfr"] - values["stellar_mass"]
            values["ssfr"] = np.maximum(ssfr, get_bin_edges("ssfr")[0])
    edges = {name: get_bin_edges(name) for name in values}
    bins = {name: compute_bin_indices(values[name], edges[name]) for name in values}
    for name in columns:
        yield name, Histogram(np.bincount(bins[name], minlength=len(edges[name]))[:-1], edges[name])
    for name, (x, y) in RELATIONS.items():
        if x in bins and y in bins:
            shape = len(edges[x]), len(edges[y])
            counts = np.bincount(bins[x] * shape[1] + bins[y], minlength=shape[0] * shape[1])
            yield name, Histogram(counts.reshape(shape)[:-1, :-1], edges[x], edges[y])


def gather_quenched_galaxies(relation: Histogram, unbinned_counts: Array | int = 0) -> None:
    """Moves the galaxies below MIN_LOG_SSFR, and `unbinned_counts`, to the bin just below it."""
    assert relation.y_edges is not None
    index = np.argmin(np.abs(relation.y_edges - MIN_LOG_SSFR))
    relation.counts[:, index - 1] = relation.counts[:, :index].sum(axis=1) + unbinned_counts
    relation.counts[:, : index - 1] = 0


def build_population(label: str, chunks: Iterable[Mapping[str, Array]]) -> Population:
    """Accumulates histograms over `chunks` of columns in galmap's names and units."""
    totals: dict[str, Histogram] = {}
    for chunk in chunks:
        for name, histogram in compute_chunk_histograms(chunk):
            if name in totals:
                histogram.counts += totals[name].counts
            totals[name] = histogram
    if SSFR_RELATION in totals:
        gather_quenched_galaxies(totals[SSFR_RELATION])
    return Population(label, {name: total for name, total in totals.items() if total.counts.any()})


def split_into_chunks(columns: Mapping[str, Any]) -> Iterator[dict[str, Array]]:
    row_count = min(map(len, columns.values()), default=0)
    for first in range(0, row_count, CHUNK_ROW_COUNT):
        yield {name: column[first : first + CHUNK_ROW_COUNT] for name, column in columns.items()}


def load_rows(label: str, group: h5py.Group, targets: list[str] = TARGETS) -> Population:
    names = ["dm_mass", *(name for name in TARGETS if name in targets)]
    columns = {name: group[name] for name in names if name in group}
    return build_population(label, split_into_chunks(columns))


def load_histograms(label: str, group: h5py.Group, suffix: str = "") -> Population:
    """Loads the histograms that `paint` wrote: of the draws, or of the means for suffix "_mean"."""
    histograms = {}
    for name in ["dm_mass", *TARGETS, *RELATIONS]:
        histogram_group = group.get(name if name == "dm_mass" else name + suffix)
        if histogram_group is not None:
            arrays = {key: read_dataset(dataset) for key, dataset in histogram_group.items()}
            histograms[name] = Histogram(arrays["counts"], arrays["edges"], arrays.get("y_edges"))
    if relation := histograms.get(SSFR_RELATION):
        # `paint` leaves a galaxy whose SFR is 0 out of the relation, but counts its stellar mass.
        unbinned_counts = histograms["stellar_mass"].counts - relation.counts.sum(axis=1)
        gather_quenched_galaxies(relation, unbinned_counts)
    histograms = {name: item for name, item in histograms.items() if item.counts.any()}
    return Population(label, histograms, is_mean=suffix == "_mean")


def read_header_number(source: Source, group: str, name: str) -> float:
    """Returns a numeric attribute of `group`, or NaN if it is absent."""
    return float(source.read_attributes(group).get(name, np.nan)) if group in source else np.nan


def load_catalogue(source: Source, label: str) -> Population:
    """Loads a halo catalogue, or a painted catalogue's draws, or its means if it has no draws."""
    if "Halos" in source:
        population = load_rows(label, source.file["Halos"])
    else:
        group = source.file["Histograms/Painted"]
        has_draws = any(name in group for name in TARGETS)
        population = load_histograms(label, group, "" if has_draws else "_mean")
        population.label += "" if has_draws else " (means)"
    parameters = source.read_attributes("Parameters")
    if any(key.endswith("halos.partial") and text == "true" for key, text in parameters.items()):
        population.label += " (partial)"
        population.missing_volume_reason = "it was read with partial: true"
    else:
        population.assign_box_volume(
            read_header_number(source, "Header", "BoxSize"),
            read_header_number(source, "Cosmology", "h"),
            read_header_number(source, "Header", "Redshift"),
        )
    return population
