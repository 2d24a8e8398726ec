"""A light cone by brute force, with astropy's cosmology and coordinates."""

import itertools

import numpy as np
from astropy.coordinates import cartesian_to_spherical
from astropy.cosmology import FlatLambdaCDM
from scipy.interpolate import CubicSpline

SPEED_OF_LIGHT = 299792.458


def compute_distance(omega_m, redshift):
    """In comoving Mpc/h."""
    return FlatLambdaCDM(H0=100, Om0=omega_m).comoving_distance(redshift).value


def compute_redshift(omega_m, distance, max_redshift):
    grid = np.expm1(np.linspace(0, np.log1p(max_redshift), 2000))
    return CubicSpline(compute_distance(omega_m, grid), grid)(distance)


def stack_columns(columns, names):
    return np.stack([columns[name] for name in names], axis=-1).astype(float)


def tile_box(positions, velocities, box_size, observer, max_distance):
    """Yields the positions from the observer, and the velocities, in each unrotated replica."""
    ranges = [
        range(int((x - max_distance) // box_size) - 1, int((x + max_distance) // box_size) + 1)
        for x in observer
    ]
    for point in itertools.product(*ranges):
        yield positions + (np.array(point) * box_size - observer), velocities


def transform_box(positions, velocities, box_size, replicas):
    """The same for the rows of a cone's /Replicas."""
    for origin, axis, sign, shift in zip(
        *(replicas[name] for name in ("origin", "axis", "sign", "shift")), strict=True
    ):
        yield origin + sign * ((positions[:, axis] + shift) % box_size), sign * velocities[:, axis]


def build_cone(snapshots, box_size, omega_m, options, replicas=None):
    """`snapshots` maps ascending redshifts to columns, and `options` is a `lightcone` section with
    its ranges as pairs. Returns the columns, in no particular order."""
    limits = compute_distance(omega_m, options["redshift"])
    centres = compute_distance(omega_m, list(snapshots))
    edges = np.clip([0, *(centres[1:] + centres[:-1]) / 2, np.inf], *limits)
    (min_ra, max_ra), (min_dec, max_dec) = (
        options.get("ra", (0, 360)),
        options.get("dec", (-90, 90)),
    )
    ra_width = (max_ra - min_ra) % 360 or 360
    parts = []
    for index, columns in enumerate(snapshots.values()):
        box = stack_columns(columns, "xyz"), stack_columns(columns, ["vx", "vy", "vz"]), box_size
        copies = (
            transform_box(*box, replicas)
            if replicas
            else tile_box(*box, options.get("observer", (0, 0, 0)), edges[index + 1])
        )
        positions, velocities = map(np.concatenate, zip(*copies, strict=True))
        distance = np.linalg.norm(positions, axis=1)
        rows = np.flatnonzero((distance >= edges[index]) & (distance < edges[index + 1]))
        dec, ra = (angle.deg for angle in cartesian_to_spherical(*positions[rows].T)[1:])
        is_inside = ((ra - min_ra) % 360 < ra_width) & (dec >= min_dec)
        is_inside &= (dec < max_dec) | (max_dec == 90)
        rows = rows[is_inside]
        redshift = compute_redshift(omega_m, distance[rows], options["redshift"][1])
        speed = np.sum(positions[rows] * velocities[rows], axis=1) / distance[rows].clip(1e-300)
        part = {name: values[rows % len(values)] for name, values in columns.items()}
        part["halo_id"] = part.pop("id")
        part |= {
            "snapshot": np.full(len(rows), index),
            "ra": ra[is_inside],
            "dec": dec[is_inside],
            "cosmological_redshift": redshift,
            "redshift": (1 + redshift) * (1 + speed / SPEED_OF_LIGHT) - 1,
        }
        parts.append(part)
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
