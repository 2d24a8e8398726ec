"""Learns the built-in template correction, and writes it to src/sed/correction_bc03.c.

It uses the training half of the COSMOS2020 galaxies with spectroscopic redshifts, and takes about a
minute. Each round finds every galaxy's posterior over the cells of a map at its known redshift,
then fits ln(observed / model) by robust ridge regression. The catalogue's zero points are fitted
too and then discarded, so that they do not enter the correction.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray
from redshift_samples import COSMOS_ELEVEN_BANDS, ROOT, Sample, load_cosmos2020, run_stages

Array = NDArray[Any]

# As in include/galmap/sed/correction.h.
LOG_KNOTS = np.linspace(np.log(1000), np.log(40000), 40)
TERM_COUNT = 3
COEFFICIENT_COUNT = TERM_COUNT * len(LOG_KNOTS)

ROUND_COUNT = 8
ERROR_FLOOR = 0.04
MIN_SIGNAL_TO_NOISE = 4
MAX_WAVELENGTH = 30000  # Angstrom, in the rest frame; dust emission contributes beyond it
STUDENT_DEGREES_OF_FREEDOM = 4
# Standard deviations of the Gaussian priors on ln(flux ratio).
COEFFICIENT_SIGMA = 0.01
DIFFERENCE_SIGMA = 0.01  # between adjacent knots
ZERO_POINT_SIGMA = 0.05


def compute_terms(log_ssfr: Array, ebv: Array) -> Array:
    ssfr_term = np.clip((log_ssfr + 9.75) / 1.25, -1, 1)
    return np.stack([np.ones_like(ebv), ssfr_term, np.minimum(ebv, 0.6) / 0.3], axis=-1)


def compute_knot_weights(curve: Array, redshift: float) -> Array:
    """The share of each knot in a band's flux, for a spectrum that is flat in f_nu."""
    log_wavelength = np.linspace(np.log(curve[0, 0]), np.log(curve[-1, 0]), 400)
    response = np.interp(np.exp(log_wavelength), curve[:, 0], np.maximum(curve[:, 1], 0))
    distance = (
        np.clip(log_wavelength - np.log1p(redshift), *LOG_KNOTS[[0, -1]])[:, None] - LOG_KNOTS
    )
    basis = np.maximum(1 - np.abs(distance) / (LOG_KNOTS[1] - LOG_KNOTS[0]), 0)
    return np.asarray(response @ basis / response.sum())


@dataclass
class Slice:
    """The cells of one redshift slice, and the galaxies that are nearest to it."""

    template: Array  # [cell, band]
    terms: Array  # [cell, term]
    log_prior: Array  # [cell]
    knot_weights: Array  # [band, knot]
    flux: Array  # [galaxy, band]
    weight: Array  # inverse variances; 0 for a band that is left out


def read_slices(path: Path, sample: Sample) -> Iterator[Slice]:
    curves = [np.loadtxt(filter_path) for filter_path in sample.filters.values()]
    flux = np.nan_to_num(sample.flux)
    weight = np.nan_to_num(1 / (sample.error**2 + (ERROR_FLOOR * flux) ** 2))
    with h5py.File(path) as file:
        cells, wavelengths = file["Cells"], file["Bands/wavelength"][:]
        names, redshifts = list(cells["properties"].asstr()), cells["slice_redshift"][:]
        nearest = np.abs(sample.redshift[:, None] - redshifts).argmin(axis=1)
        for index in np.unique(nearest):
            is_occupied, rows = cells["weight"][index] > 0, nearest == index
            centre = cells["centre"][index][is_occupied]
            yield Slice(
                cells["template"][index][is_occupied],
                compute_terms(centre[:, names.index("log_ssfr")], centre[:, names.index("ebv")]),
                np.log(cells["weight"][index][is_occupied]),
                np.array([compute_knot_weights(curve, redshifts[index]) for curve in curves]),
                flux[rows],
                weight[rows] * (wavelengths / (1 + redshifts[index]) < MAX_WAVELENGTH),
            )


def compute_normal_equations(part: Slice, solution: Array) -> tuple[Array, Array]:
    """For the step from `solution`: the coefficients, then the zero points."""
    coefficients = solution[:COEFFICIENT_COUNT].reshape(TERM_COUNT, -1)
    log_factor = part.terms @ (coefficients @ part.knot_weights.T) + solution[COEFFICIENT_COUNT:]
    template = part.template * np.exp(log_factor)
    dot = (part.weight * part.flux) @ template.T
    amplitude = np.maximum(dot, 0) / (part.weight @ (template**2).T)
    log_posterior = amplitude * dot / 2 + part.log_prior
    posterior = np.exp(log_posterior - log_posterior.max(axis=1, keepdims=True))
    posterior /= posterior.sum(axis=1, keepdims=True)
    model, terms = (posterior * amplitude) @ template, posterior @ part.terms

    squared_snr = model**2 * part.weight
    is_used = (squared_snr > MIN_SIGNAL_TO_NOISE**2) & (part.flux > 0)
    residual = np.log(np.divide(part.flux, model, out=np.ones_like(model), where=is_used))
    chi2 = np.sum(is_used * squared_snr * residual**2, axis=1, keepdims=True)
    band_count = is_used.sum(axis=1, keepdims=True)
    robust_factor = (STUDENT_DEGREES_OF_FREEDOM + band_count) / (STUDENT_DEGREES_OF_FREEDOM + chi2)
    weight = is_used * squared_snr * np.minimum(robust_factor, 1)

    curve_columns = np.einsum("gt,bk->gbtk", terms, part.knot_weights).reshape(*model.shape, -1)
    zero_point_columns = np.broadcast_to(np.eye(model.shape[1]), (*model.shape, model.shape[1]))
    design = np.concatenate([curve_columns, zero_point_columns], axis=2)
    # A galaxy's amplitude is free, so its weighted mean over bands carries no information.
    total_weight = weight.sum(axis=1)[:, None, None] + 1e-30
    design -= np.sum(weight[..., None] * design, axis=1, keepdims=True) / total_weight
    design = design.reshape(weight.size, -1)
    weighted = design.T * weight.ravel()
    return weighted @ design, weighted @ residual.ravel()


def build_prior_precision(band_count: int) -> Array:
    identity = np.eye(len(LOG_KNOTS))
    difference = np.diff(identity, axis=0)
    curve = identity / COEFFICIENT_SIGMA**2 + difference.T @ difference / DIFFERENCE_SIGMA**2
    precision = np.eye(COEFFICIENT_COUNT + band_count) / ZERO_POINT_SIGMA**2
    precision[:COEFFICIENT_COUNT, :COEFFICIENT_COUNT] = np.kron(np.eye(TERM_COUNT), curve)
    return precision


def learn_correction(slices: list[Slice]) -> Array:
    precision = build_prior_precision(slices[0].flux.shape[1])
    solution = np.zeros(len(precision))
    for _ in range(ROUND_COUNT):
        equations = [compute_normal_equations(part, solution) for part in slices]
        matrix, vector = map(sum, zip(*equations, strict=True))
        step = np.linalg.solve(matrix + precision, vector - precision @ solution)
        solution += step
    print(f"largest change in the last round: {np.abs(step).max():.4f}")
    print("discarded zero points:", np.round(solution[COEFFICIENT_COUNT:], 3))
    return solution[:COEFFICIENT_COUNT].reshape(TERM_COUNT, -1)


def write_source(coefficients: Array) -> None:
    lines = [
        "/* Generated by scripts/learn_template_correction.py. */",
        '#include "galmap/sed/correction.h"',
        "",
        "/* clang-format off */",
        "const struct template_correction correction_bc03 = {{",
    ]
    for curve in coefficients:
        rows = (" ".join(f"{value:+.3f}f," for value in row) for row in curve.reshape(-1, 10))
        lines += ["    {", *(f"        {row}" for row in rows), "    },"]
    lines += ["}};", "/* clang-format on */", ""]
    (ROOT / "src" / "sed" / "correction_bc03.c").write_text("\n".join(lines))


def main() -> None:
    sample = load_cosmos2020(COSMOS_ELEVEN_BANDS, is_training=True)
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        run_stages(sample.make_map_params(directory, correction=False), directory)
        write_source(learn_correction(list(read_slices(directory / "som.h5", sample))))


if __name__ == "__main__":
    main()
