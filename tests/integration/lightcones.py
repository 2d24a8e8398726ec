"""Synthetic painted snapshots, for the tests of light cones."""

import h5py
import numpy as np

BOX_SIZE, OMEGA_M, CELLS_PER_SIDE = 100.0, 0.31, 4


def make_galaxies(count, seed, positions=None):
    """Uniform in the box, unless `positions` are given, and sorted by cell."""
    random = np.random.default_rng(seed)
    if positions is None:
        positions = random.uniform(0, BOX_SIZE, (count, 3))
    positions = np.float32(positions) % np.float32(BOX_SIZE)
    columns = dict(zip("xyz", positions.T, strict=True))
    columns |= {name: np.float32(random.normal(0, 300, count)) for name in ("vx", "vy", "vz")}
    columns["stellar_mass"] = np.float32(10 ** random.uniform(8, 11, count))
    columns["mag_r"] = np.float32(-21 - 2.5 * np.log10(columns["stellar_mass"] / 1e10))
    columns["mag_g"] = np.float32(columns["mag_r"] + random.uniform(0.2, 0.9, count))
    columns["id"] = random.permutation(count) + (1 << 55)
    columns["flags"] = random.integers(64, size=count, dtype=np.uint32)
    order = np.argsort(find_cells(columns), kind="stable")
    return {name: values[order] for name, values in columns.items()}


def find_cells(columns):
    indices = [(columns[name] // (BOX_SIZE / CELLS_PER_SIDE)).astype(int) for name in "xyz"]
    return np.ravel_multi_index(indices, [CELLS_PER_SIDE] * 3)


def write_snapshot(path, redshift, columns, has_cells=True, **attributes):
    """An attribute of None is omitted."""
    header = {"Code": "galmap", "Kind": "galaxy catalogue", "FormatVersion": 1, "Complete": 1}
    header |= {"BoxSize": BOX_SIZE, "Redshift": redshift, "Synthetic": 1, "ParticleMass": 1e8}
    header |= {"CompleteStellarMass": 1e8 * (1 + (redshift or 0))}
    groups = {"Header": header, "Cosmology": {"h": 0.7, "Omega_m": OMEGA_M}}
    with h5py.File(path, "w") as file:
        for group, defaults in groups.items():
            values = {name: attributes.get(name, value) for name, value in defaults.items()}
            file.create_group(group).attrs.update(
                {k: v for k, v in values.items() if v is not None}
            )
        file.create_group("Galaxies").update(columns)
        if has_cells:
            counts = np.bincount(find_cells(columns), minlength=CELLS_PER_SIDE**3)
            file["Cells/Counts"] = counts.reshape([CELLS_PER_SIDE] * 3)
    return path.name


def write_series(directory, snapshots, **options):
    """`snapshots` maps redshifts to columns. Returns the file names."""
    return [
        write_snapshot(directory / f"snapshot_{index}.h5", redshift, columns, **options)
        for index, (redshift, columns) in enumerate(snapshots.items())
    ]


def make_cone_params(catalogues, **options):
    return {"lightcone": {"catalogues": catalogues, "output": "cone.h5", **options}}
