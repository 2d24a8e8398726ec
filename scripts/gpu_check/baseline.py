"""The paper's GPU method in PyTorch: every galaxy against every occupied cell.

The timing favours this baseline: weights are precomputed and sorted by slice in pinned memory, the
batch size is tuned, and the posterior gives means and variances instead of percentiles.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
import torch
from numpy.typing import NDArray

from .runner import BANDS, Runner

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
BATCH_SIZES = [2**power for power in range(10, 19, 2)]


@dataclass
class Slice:
    rows: NDArray[np.intp]
    galaxies: torch.Tensor  # on the host: [galaxy, flux or weight, band]
    flux: torch.Tensor  # [band, cell]
    count: torch.Tensor
    centre: torch.Tensor  # [cell, property]


def fit_amplitudes(cells: Slice, galaxies: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Returns each cell's best amplitude and the resulting reduction in chi-square."""
    flux, weight = galaxies.unbind(1)
    dot = (flux * weight) @ cells.flux
    amplitude = (dot / (weight @ cells.flux**2)).clamp_(min=1e-30)
    return amplitude, dot.mul_(amplitude)


def fit_best(cells: Slice, galaxies: torch.Tensor) -> torch.Tensor:
    amplitude, chi2_reduction = fit_amplitudes(cells, galaxies)
    cell = chi2_reduction.argmax(1)
    values = cells.centre[cell]
    values[:, :3] += amplitude.gather(1, cell[:, None]).log10()
    return values


def fit_posterior(cells: Slice, galaxies: torch.Tensor) -> torch.Tensor:
    amplitude, chi2_reduction = fit_amplitudes(cells, galaxies)
    weight = torch.softmax(torch.add(cells.count.log(), chi2_reduction, alpha=0.5), 1)
    mean, mean_square = weight @ cells.centre, weight @ cells.centre**2
    weight *= amplitude.log10_()
    mean[:, :3] += weight.sum(1, keepdim=True)
    mean_square[:, :3] += 2 * weight @ cells.centre[:, :3] + (weight * amplitude).sum(
        1, keepdim=True
    )
    return torch.cat([mean, mean_square - mean**2], 1)


def pin_if_cuda(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.pin_memory() if DEVICE.type == "cuda" else tensor


def read_slices(runner: Runner, error_floor: float) -> list[Slice]:
    with h5py.File(runner.directory / "survey.h5") as file:
        redshift = file["Galaxies/redshift"][()]
        flux, error = (
            np.stack([file[f"Galaxies/{kind}_{band}"][()] for band in BANDS], 1) for kind in "fe"
        )
    galaxies = np.stack([flux, 1 / (error**2 + (error_floor * flux) ** 2)], 1, dtype=np.float32)
    cells = runner.read_group("som.h5", "Cells")
    grid = cells["slice_redshift"]
    nearest = np.searchsorted((grid[1:] + grid[:-1]) / 2, redshift)
    slices = []
    for slice_index in np.unique(nearest):
        rows, is_occupied = np.flatnonzero(nearest == slice_index), cells["models"][slice_index] > 0
        arrays = (
            cells["template"][slice_index, is_occupied].T,
            cells["models"][slice_index, is_occupied],
            cells["centre"][slice_index, is_occupied],
        )
        model = (torch.tensor(array, dtype=torch.float32, device=DEVICE) for array in arrays)
        slices.append(Slice(rows, pin_if_cuda(torch.from_numpy(galaxies[rows])), *model))
    return slices


def time_method(
    method: Callable[[Slice, torch.Tensor], torch.Tensor], slices: list[Slice], batch_size: int
) -> tuple[float, torch.Tensor]:
    column_count = method(slices[0], slices[0].galaxies[:1].to(DEVICE)).shape[1]
    results = pin_if_cuda(torch.empty(sum(len(cells.rows) for cells in slices), column_count))
    start_time, row_offset = time.perf_counter(), 0
    for cells in slices:
        for galaxies in cells.galaxies.split(batch_size):
            values = method(cells, galaxies.to(DEVICE, non_blocking=True))
            results[row_offset : row_offset + len(values)].copy_(values, non_blocking=True)
            row_offset += len(values)
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start_time, results


def run_fit(runner: Runner, name: str, error_floor: float) -> tuple[float, NDArray[Any]]:
    """Returns the host-to-host time in seconds and each galaxy's log sSFR."""
    method, slices = (
        {"best": fit_best, "posterior": fit_posterior}[name],
        read_slices(runner, error_floor),
    )
    middle_slice = [slices[len(slices) // 2]]

    def time_batch_size(batch_size: int) -> float:
        try:
            return min(time_method(method, middle_slice, batch_size)[0] for _ in range(2))
        except torch.cuda.OutOfMemoryError:
            return np.inf

    seconds, results = time_method(method, slices, min(BATCH_SIZES, key=time_batch_size))
    log_ssfr = np.empty(len(results))
    log_ssfr[np.concatenate([cells.rows for cells in slices])] = results[:, 3].numpy()
    torch.cuda.empty_cache()
    return seconds, log_ssfr
