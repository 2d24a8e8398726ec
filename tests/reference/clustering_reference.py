"""Brute-force pair counts in double precision, and synthetic clustered points."""

import numpy as np


def make_clustered_positions(count, box_size, seed):
    """Half of the points are uniform, and half are in Gaussian clumps. Returns float32 [N, 3]."""
    random = np.random.default_rng(seed)
    centres = random.uniform(0, box_size, (count // 40 + 1, 3))
    positions = centres[random.integers(len(centres), size=count)]
    positions += random.normal(0, box_size / 60, (count, 3))
    positions[::2] = random.uniform(0, box_size, positions[::2].shape)
    return (positions % box_size).astype(np.float32) % np.float32(box_size)


def compute_offsets(first, second, box_size):
    """The absolute minimum-image offsets of all pairs; unordered if `second` is None."""
    offsets = np.abs(first[:, None].astype(float) - (first if second is None else second)[None])
    offsets = offsets[np.triu_indices(len(first), 1)] if second is None else offsets.reshape(-1, 3)
    offsets %= box_size
    return np.minimum(offsets, box_size - offsets)


def sum_by_bin(squared_distances, edges, weights=None):
    indices = np.searchsorted(np.square(edges), squared_distances, side="right")
    return np.bincount(indices, weights, len(edges) + 1)[1:-1]


def measure_in_box(statistic, offsets, edges, box_size, pi_max=None):
    """Returns the pair counts and the statistic. The line of sight is the last axis."""
    edges, density = np.array(edges, float), len(offsets) / box_size**3
    if statistic == "wp":
        counts = sum_by_bin(np.sum(offsets[offsets[:, 2] < pi_max, :2] ** 2, axis=1), edges)
        return counts, counts / (density * np.pi * np.diff(edges**2)) - 2 * pi_max
    squares = np.sum(offsets**2, axis=1)
    counts, expected = sum_by_bin(squares, edges), density * 4 / 3 * np.pi * np.diff(edges**3)
    if statistic == "xi":
        return counts, counts / expected - 1
    mu = offsets[:, 2] / np.sqrt(np.maximum(squares, 1e-300))
    sums = [
        (2 * order + 1) * sum_by_bin(squares, edges, np.polynomial.Legendre.basis(order)(mu))
        for order in (0, 2, 4)
    ]
    return counts, np.array(sums) / expected - [[1], [0], [0]]


def count_sky_pairs(first, second, edges):
    """Ordered pairs of (ra, dec) arrays in degrees, by the haversine formula. edges[0] > 0."""
    (ra, dec), (other_ra, other_dec) = np.radians(first)[:, :, None], np.radians(second)
    haversine = np.sin((dec - other_dec) / 2) ** 2
    haversine += np.cos(dec) * np.cos(other_dec) * np.sin((ra - other_ra) / 2) ** 2
    return np.histogram(np.degrees(2 * np.arcsin(np.sqrt(haversine))), edges)[0]
