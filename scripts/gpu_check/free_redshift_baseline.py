"""Method posterior with free redshifts in PyTorch: every galaxy against every template.

It has galmap's model errors and population prior, and gives p(z), the best template, and the
percentiles of redshift and properties. torch.compile fuses the comparison into one reduction, so
no value is stored for a single template. The timing favours this baseline: it excludes files,
compilation and flags, its input is in pinned memory, and the batch size is tuned.
"""

import importlib
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from numpy.typing import NDArray

from .baseline import DEVICE, pin_if_cuda
from .runner import CheckError, Runner

sys.path.append(str(Path(__file__).parents[2] / "tests" / "reference"))
reference = importlib.import_module("population_reference")

CHUNK_SIZE = 256  # templates, all of one slice
CHUNK_DRAW_COUNT, SAMPLE_COUNT = 64, 1024  # for the percentiles of the properties
SCALED_PROPERTY_NAMES = {b"log_stellar_mass", b"log_formed_mass", b"log_sfr"}
QUANTILE_LEVELS = (0.16, 0.5, 0.84)
BATCH_SIZES = (2048, 8192) if DEVICE.type == "cuda" else (16,)
TIMED_SECONDS = 3


@dataclass
class Model:
    templates: torch.Tensor  # [flux of each band, then log density, slope and mass][chunk][slot]
    properties: torch.Tensor  # [chunk * slot][centre, half-width][property]
    is_scaled: torch.Tensor  # [property]
    chunk_slices: torch.Tensor
    variances: torch.Tensor  # [band][slice], the squared fractional errors
    edges: torch.Tensor  # of the slices


def compute_background(z: float, cosmology: Any) -> tuple[float, float, float]:
    """Returns the age in years, the distance factor, and dV/dz in arbitrary units."""
    matter, h = cosmology["Omega_m"], cosmology["h"]
    grid = np.linspace(0, z, 1000)
    inverse_rate = (matter * (1 + grid) ** 3 + 1 - matter) ** -0.5
    distance = 2997.92458 / h * np.trapezoid(inverse_rate, grid)
    age = np.arcsinh(np.sqrt((1 / matter - 1) / (1 + z) ** 3)) / np.sqrt(1 - matter) * 6.5186e9 / h
    return age, (1e5 * distance * (1 + z)) ** 2, distance**2 * inverse_rate[-1]


def to_device(array: Any) -> torch.Tensor:
    return torch.tensor(np.ascontiguousarray(array), dtype=torch.float32, device=DEVICE)


def read_model(runner: Runner) -> Model:
    cells = runner.read_group("som.h5", "Cells")
    with h5py.File(runner.directory / "som.h5") as file:
        cosmology, wavelengths = dict(file["Cosmology"].attrs), file["Bands/wavelength"][()]
    grid, names = cells["slice_redshift"], list(cells["properties"])
    edges = np.r_[grid[0], (grid[1:] + grid[:-1]) / 2, grid[-1]]
    redshifts = np.where(grid > 0, grid, edges[1] / 2)
    is_scaled = np.array([name in SCALED_PROPERTY_NAMES or b"rest" in name for name in names])
    templates, properties, chunk_slices = [], [], []
    for index, z in enumerate(redshifts):
        occupied = np.flatnonzero(cells["models"][index])
        flux, centre, half_width, weight = (
            cells[name][index, occupied].astype(float)
            for name in ("template", "centre", "half_width", "weight")
        )
        age, distance_factor, volume = compute_background(z, cosmology)
        density, slope = reference.compute_schechter_parameters(
            z, age, weight, *centre[:, [names.index(b"log_ssfr"), names.index(b"ebv")]].T
        )
        centre += is_scaled * np.log10(distance_factor)
        mass = 10 ** (centre[:, 0] - reference.LOG_CHARACTERISTIC_MASS)
        log_density = np.log(density * volume * (edges[index + 1] - edges[index]))
        slots = np.arange(-(-len(occupied) // CHUNK_SIZE) * CHUNK_SIZE)
        rows = np.c_[flux, log_density, slope, mass].take(slots, axis=0, mode="clip")
        rows[len(occupied) :, -3] = -1e30
        templates.append(rows)
        properties.append(np.stack([centre, half_width], 1).take(slots, axis=0, mode="clip"))
        chunk_slices += [index] * (len(slots) // CHUNK_SIZE)
    return Model(
        to_device(np.concatenate(templates).T.reshape(-1, len(chunk_slices), CHUNK_SIZE)),
        to_device(np.concatenate(properties)),
        to_device(is_scaled),
        torch.tensor(chunk_slices, device=DEVICE),
        to_device(reference.compute_model_errors(wavelengths[:, None] / (1 + redshifts)) ** 2),
        to_device(edges),
    )


def score_templates(templates: Any, weighted_flux: Any, weight: Any) -> tuple[Any, Any]:
    """Returns the amplitude, and ln(prior * likelihood) without the terms that a slice shares."""
    *model_flux, log_density, slope, unit_mass = templates
    dot = sum(model * band for model, band in zip(model_flux, weighted_flux, strict=True))
    square = sum(model * model * band for model, band in zip(model_flux, weight, strict=True))
    amplitude = torch.clamp(dot / square, min=1e-30)
    mass = (amplitude * unit_mass).clamp(min=reference.MIN_MASS)
    log_mass, tail_mass = mass.log(), reference.TAIL_MASS
    cutoff = mass.clamp(max=tail_mass) + tail_mass * (log_mass - np.log(tail_mass)).clamp(min=0)
    return amplitude, amplitude * dot / 2 + log_density + slope * log_mass - cutoff


@torch.compile(dynamic=False, disable=DEVICE.type != "cuda")
def reduce_chunks(templates: Any, weighted_flux: Any, weight: Any) -> tuple[Any, Any]:
    """Returns the highest score and the log of the total weight, as [chunk][galaxy]."""
    score = score_templates(templates[:, :, None], weighted_flux[..., None], weight[..., None])[1]
    peak = score.amax(2)
    return peak, peak + (score - peak[..., None]).exp().sum(2).log()


@torch.compile(dynamic=False, disable=DEVICE.type != "cuda")
def expand_chunks(templates: Any, chunks: Any, weighted_flux: Any, weight: Any) -> tuple[Any, Any]:
    """Returns the amplitudes and normalised weights of chunks[galaxy][draw]."""
    amplitude, score = score_templates(
        templates[:, chunks], weighted_flux[..., None], weight[..., None]
    )
    return amplitude, score.softmax(2)


def draw_systematically(weights: torch.Tensor, count: int) -> torch.Tensor:
    cumulative = weights.cumsum(1)
    levels = (torch.arange(count, device=DEVICE) + 0.5) / count * cumulative[:, -1:]
    return torch.searchsorted(cumulative, levels).clamp_(max=weights.shape[1] - 1)


def compute_redshift_percentiles(model: Model, probability: torch.Tensor) -> torch.Tensor:
    cumulative = probability.cumsum(1)
    levels = torch.tensor(QUANTILE_LEVELS, device=DEVICE).repeat(len(probability), 1)
    slices = torch.searchsorted(cumulative, levels).clamp_(max=probability.shape[1] - 1)
    excess = (cumulative.gather(1, slices) - levels) / probability.gather(1, slices)
    return model.edges[slices + 1] - excess * model.edges.diff()[slices]


def fit_galaxies(model: Model, galaxies: torch.Tensor) -> torch.Tensor:
    """Takes [galaxy][flux, variance][band]. Returns [galaxy][column]: the percentiles of redshift
    and of each property, and then the best template's index."""
    flux, variance = galaxies.permute(1, 2, 0)[:, :, None]
    weight = 1 / (variance + model.variances[..., None] * flux**2)  # [band][slice][galaxy]
    weighted_flux = weight * flux
    squared_norm = (weighted_flux * flux).sum(0)
    offset = ((weight.log().sum(0) - squared_norm) / 2)[model.chunk_slices]
    peak, log_weight = reduce_chunks(
        model.templates, weighted_flux[:, model.chunk_slices], weight[:, model.chunk_slices]
    )
    chunk_probability = (log_weight + offset).T.softmax(1)
    probability = torch.zeros(len(galaxies), len(model.edges) - 1, device=DEVICE)
    probability.index_add_(1, model.chunk_slices, chunk_probability)

    best_chunk = (peak + offset).argmax(0)[:, None]
    chunks = torch.cat([draw_systematically(chunk_probability, CHUNK_DRAW_COUNT), best_chunk], 1)
    index = (
        slice(None),
        model.chunk_slices[chunks],
        torch.arange(len(chunks), device=DEVICE)[:, None],
    )
    amplitude, share = expand_chunks(model.templates, chunks, weighted_flux[index], weight[index])
    best_template = best_chunk * CHUNK_SIZE + share[:, -1:].argmax(2)
    draws = draw_systematically(share[:, :-1].flatten(1), SAMPLE_COUNT)
    templates = chunks.gather(1, draws // CHUNK_SIZE) * CHUNK_SIZE + draws % CHUNK_SIZE
    centre, half_width = model.properties[templates].unbind(2)
    log_amplitude = amplitude.flatten(1).gather(1, draws).log10()[..., None]
    amplitude_variance = np.log10(np.e) ** 2 / squared_norm.amax(0).clamp(min=1)[:, None, None]
    half_width = (half_width**2 + 2.4 * model.is_scaled * amplitude_variance).sqrt()
    values = (
        centre + model.is_scaled * log_amplitude + half_width * (2 * torch.rand_like(centre) - 1)
    )
    ranks = [int(level * SAMPLE_COUNT) for level in QUANTILE_LEVELS]
    percentiles = values.transpose(1, 2).contiguous().sort(2).values[..., ranks].flatten(1)
    return torch.cat(
        [compute_redshift_percentiles(model, probability), percentiles, best_template], 1
    )


def time_fit(model: Model, galaxies: torch.Tensor, batch_size: int) -> tuple[float, NDArray[Any]]:
    """Returns the host-to-host rate and the results, for as many whole batches as there are."""
    galaxies = galaxies[: len(galaxies) // batch_size * batch_size]
    results = pin_if_cuda(torch.empty(len(galaxies), 3 * len(model.is_scaled) + 4))
    start_time = time.perf_counter()
    for batch, output in zip(galaxies.split(batch_size), results.split(batch_size), strict=True):
        output.copy_(fit_galaxies(model, batch.to(DEVICE, non_blocking=True)), non_blocking=True)
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return len(galaxies) / (time.perf_counter() - start_time), results.numpy()


def read_galaxies(runner: Runner) -> torch.Tensor:
    with h5py.File(runner.directory / "out.h5") as file:
        error_floor = file["Header"].attrs["ErrorFloor"]
    with h5py.File(runner.directory / "som.h5") as file:
        bands = file["Bands/name"].asstr()[()]
    with h5py.File(runner.directory / "survey.h5") as file:
        flux, error = (
            np.stack([file[f"Galaxies/{kind}_{band}"][()] for band in bands], 1) for kind in "fe"
        )
    galaxies = np.stack([flux, error**2 + (error_floor * flux) ** 2], 1, dtype=np.float32)
    return pin_if_cuda(torch.from_numpy(galaxies))


def check_agreement(runner: Runner, results: NDArray[Any]) -> None:
    """Nine medians in ten must be within 0.3 of galmap's errors."""
    with h5py.File(runner.directory / "out.h5") as file:
        for name, column in ("redshift", 1), ("log_stellar_mass", 4):
            low, median, high = (
                file[f"Galaxies/{name}{suffix}"][: len(results)] for suffix in ("_p16", "", "_p84")
            )
            difference = np.nanpercentile(
                2 * np.abs(results[:, column] - median) / (high - low), 90
            )
            if not difference < 0.3:
                raise CheckError(
                    f"{name} differs between PyTorch and galmap by {difference:.3g} of its error "
                    "(90th percentile), tolerance 0.3"
                )


def measure_rate(runner: Runner) -> float:
    """Returns galaxies per second. The directory has som.h5, survey.h5 and galmap's out.h5."""
    model, galaxies = read_model(runner), read_galaxies(runner)
    rate, batch_size = max(
        (time_fit(model, galaxies[: repeat_count * size], size)[0], size)
        for size in {min(size, len(galaxies)) for size in BATCH_SIZES}
        for repeat_count in (1, 4)  # the first compiles
    )
    rate, results = time_fit(model, galaxies[: batch_size + int(rate * TIMED_SECONDS)], batch_size)
    check_agreement(runner, results)
    torch.cuda.empty_cache()
    return rate
