"""Synthetic halos and merger trees in each format, and reference calculations in NumPy."""

import gzip
from collections import defaultdict

import h5py
import numpy as np
from astropy.cosmology import FlatLambdaCDM

H = 0.7
PLANCK = FlatLambdaCDM(H0=67.74, Om0=0.3089, Ob0=0.0486)
ENVIRONMENT_COLUMNS = ["local_density", "local_count", "local_potential", "local_max_potential"]
HISTORY_COLUMNS = ["mergers", "major_mergers", "last_major_ratio"]


def sort_by_id(halos):
    order = np.argsort(halos["id"])
    return {name: values[order] for name, values in halos.items()}


def run_features(galmap, halos, *flags, ranks=1, **options):
    """Runs `features` on a `halos` block, and returns its columns sorted by id."""
    params = {"features": {"halos": halos, "output": "features.h5", **options}}
    galmap("features", params, *flags, ranks=ranks)
    return sort_by_id(galmap.read("features.h5", "Halos"))


def get_features_error(galmap, halos, ranks=1, **options):
    """Returns the error message of a `features` run, which must leave no output."""
    params = {"features": {"halos": halos, "output": "rejected.h5", **options}}
    message = galmap.get_error_message("features", params, ranks=ranks)
    assert not list(galmap.directory.glob("rejected*"))
    return message


def write_hdf5(path, columns):
    with h5py.File(path, "w") as file:
        for name, values in columns.items():
            file[name] = values
    return path


def write_text(path, lines):
    opener = gzip.open if path.suffix == ".gz" else open
    with opener(path, "wt") as file:
        file.write("\n".join(lines) + "\n")
    return path


def compute_reference_environment(position, mass, box_size, h, side, min_mass):
    """Evaluates all pairs in double precision. Positions are in Mpc/h and masses in Msun."""
    position, mass = position.astype(float), mass.astype(float)
    candidates = np.flatnonzero(mass >= np.float32(min_mass))
    results = np.zeros((len(mass), 4))
    for i in range(len(mass)):
        offset = np.abs(position[candidates] - position[i])
        offset = np.minimum(offset, box_size - offset)
        is_neighbour = (offset.max(axis=1) <= side * h / 2) & (candidates != i)
        if is_neighbour.any():
            neighbour_mass = mass[candidates[is_neighbour]]
            distance = np.maximum(np.linalg.norm(offset[is_neighbour], axis=1) / h, 0.001)
            max_potential = (
                neighbour_mass.max() / distance[neighbour_mass == neighbour_mass.max()].min()
            )
            results[i] = (
                neighbour_mass.sum() / side**3,
                (neighbour_mass > 0.8 * mass[i]).sum(),
                (neighbour_mass / distance).sum(),
                max_potential,
            )
    return dict(zip(ENVIRONMENT_COLUMNS, results.T, strict=True))


def generate_trees(seed, root_count, snapshot_count=12, first_id=2**55 + 1):
    """Returns nodes in depth-first order, with random masses (Msun/h). 15% of links skip a
    snapshot.
    """
    random = np.random.default_rng(seed)
    nodes, per_snapshot = [], defaultdict(int)
    for _ in range(root_count):
        root = first_id + len(nodes)
        stack = [(-1, snapshot_count - 1, 10 ** random.uniform(11, 13), True)]
        while stack:
            descendant, snapshot, mass, is_main = stack.pop()
            node = {
                "id": first_id + len(nodes),
                "descendant": descendant,
                "root": root,
                "snapshot": snapshot,
                "scale": (snapshot + 1) / 16,
                "finder_id": per_snapshot[snapshot],
                "mass": float(f"{mass:.5e}"),
                "vmax": round(random.uniform(50, 500), 2),
                "is_main": is_main,
            }
            nodes.append(node)
            per_snapshot[snapshot] += 1
            if snapshot < 2 or mass < 1e10:
                continue
            for progenitor_index in reversed(range(random.choice([1, 1, 1, 2, 3]))):
                mass_ratio = (
                    10 ** random.uniform(-2, 0) if progenitor_index else random.uniform(0.5, 1.2)
                )
                skip = random.random() < 0.15
                stack.append(
                    (node["id"], snapshot - 1 - int(skip), mass * mass_ratio, progenitor_index == 0)
                )
    return nodes


def compute_reference_history(nodes, snapshot, to_msun, min_mass=5e10, major_ratio=0.333333):
    """Returns the history columns of the nodes at `snapshot`, sorted by id."""
    progenitors = defaultdict(list)
    for node in nodes:
        progenitors[node["descendant"]].append(node)

    def get_main_branch(node):
        branch = [node]
        while progenitors[branch[-1]["id"]]:
            branch.append(max(progenitors[branch[-1]["id"]], key=lambda p: p["is_main"]))
        return branch

    results = defaultdict(list)
    for final_node in sorted(
        (n for n in nodes if n["snapshot"] == snapshot), key=lambda n: n["id"]
    ):
        branch = get_main_branch(final_node)
        on_branch = {node["id"] for node in branch}
        mergers = []
        for secondary in (
            p for n in branch for p in progenitors[n["id"]] if p["id"] not in on_branch
        ):
            peak = max(get_main_branch(secondary), key=lambda n: n["mass"])
            if peak["mass"] * to_msun >= min_mass:
                main_node = min(
                    branch,
                    key=lambda n, peak_snapshot=peak["snapshot"]: abs(
                        n["snapshot"] - peak_snapshot
                    ),
                )
                ratio = peak["mass"] / main_node["mass"]
                mergers.append((peak["snapshot"], min(ratio, 1 / ratio)))
        major = [merger for merger in mergers if merger[1] > major_ratio]
        peak_mass = max(node["mass"] for node in branch)
        history = {
            "id": final_node["id"],
            "mergers": len(mergers),
            "major_mergers": len(major),
            "last_major_ratio": max(major)[1] if major else 0,
            "peak_mass": peak_mass * to_msun,
            "peak_vmax": max(node["vmax"] for node in branch),
            "formation_scale": min(n["scale"] for n in branch if n["mass"] >= peak_mass / 2),
        }
        for name, value in history.items():
            results[name].append(value)
    return {name: np.array(values) for name, values in results.items()}


def format_tree_row(node):
    keys = ["scale", "id", "descendant", "mass", "vmax", "is_main", "root", "finder_id"]
    return [str(int(node[key]) if key == "is_main" else node[key]) for key in keys]


def write_consistent_trees(path, nodes, with_roots=True):
    names = ["scale", "id", "desc_id", "mvir", "vmax", "mmp?", "Tree_root_ID", "Orig_halo_ID"]
    names[6] = names[6] if with_roots else "Unused"
    lines = [
        "#" + " ".join(f"{name}({number})" for number, name in enumerate(names)),
        f"#Omega_M = 0.3; Omega_L = 0.7; h0 = {H}",
        "#Full box size = 50.0 Mpc/h",
        str(len({node["root"] for node in nodes})),
    ]
    for previous, node in zip([None, *nodes], nodes, strict=False):
        if not previous or previous["root"] != node["root"]:
            lines.append(f"#tree {node['root']}")
        lines.append(" ".join(format_tree_row(node)))
    return write_text(path, lines)


def write_cosmosim(path, nodes):
    names = ["scale", "rockstarId", "descId", "Mvir", "Vmax", "mmp", "treeRootId", "origHaloId"]
    header = ",".join(['"row_id"', *(f'"Any__Rockstar__{name}"' for name in names)])
    rows = (",".join([str(number), *format_tree_row(node)]) for number, node in enumerate(nodes))
    return write_text(path, [header, *rows])


def build_sublink_columns(nodes):
    first_progenitor, next_progenitor = {}, {}
    for node in sorted(nodes, key=lambda node: node["is_main"]):
        next_progenitor[node["id"]] = first_progenitor.get(node["descendant"], -1)
        if node["descendant"] != -1:
            first_progenitor[node["descendant"]] = node["id"]
    masses = np.zeros((len(nodes), 6), np.float32)
    masses[:, 1] = [node["mass"] / 1e10 for node in nodes]
    return {
        "SubhaloID": np.array([node["id"] for node in nodes]),
        "DescendantID": np.array([node["descendant"] for node in nodes]),
        "FirstProgenitorID": np.array([first_progenitor.get(node["id"], -1) for node in nodes]),
        "NextProgenitorID": np.array([next_progenitor[node["id"]] for node in nodes]),
        "RootDescendantID": np.array([node["root"] for node in nodes]),
        "SnapNum": np.array([node["snapshot"] for node in nodes], np.int16),
        "SubfindID": np.array([node["finder_id"] for node in nodes], np.int32),
        "SubhaloMassType": masses,
        "SubhaloVmax": np.array([node["vmax"] for node in nodes], np.float32),
    }


def write_subfind(directory, subhalos, sizes, snapshot=99, redshift=0.0, gadget4=False):
    """Writes one chunk file per entry of `sizes`, which may be 0. Returns their glob."""
    count_prefix = "Nsubhalos" if gadget4 else "Nsubgroups"
    for chunk, size in enumerate(sizes):
        first = sum(sizes[:chunk])
        with h5py.File(directory / f"fof_subhalo_tab_{snapshot:03}.{chunk}.hdf5", "w") as file:
            header, parameters = file.create_group("Header"), file.create_group("Parameters")
            header.attrs.update(
                {f"{count_prefix}_ThisFile": size, f"{count_prefix}_Total": sum(sizes)}
            )
            header.attrs.update(NumFiles=len(sizes), Redshift=redshift)
            header.attrs["BoxSize"] = 50.0 if gadget4 else 50000.0
            (parameters if gadget4 else header).attrs.update(HubbleParam=H, Omega0=0.3)
            parameters.attrs["OmegaBaryon"] = 0.06
            parameters.attrs["UnitLength_in_cm"] = 3.085678e24 if gadget4 else 3.085678e21
            group = file.create_group("Subhalo")
            for name, values in subhalos.items() if size else ():
                group[name] = values[first : first + size]
    return f"fof_subhalo_tab_{snapshot:03}.*.hdf5"


def compute_reference_hosts(position, mass, box_size, h, redshift, radius_multiple):
    """Returns each halo's host index and its distance in virial radii, from all pairs."""
    position, mass = position.astype(float), mass.astype(float)
    omega = PLANCK.Om(redshift)
    overdensity = (18 * np.pi**2 + 82 * (omega - 1) - 39 * (omega - 1) ** 2) / omega
    density = (PLANCK.Odm0 * PLANCK.critical_density0).to_value("Msun / Mpc3")
    radius = h * np.cbrt(mass / (4 / 3 * np.pi * overdensity * density))
    offset = (position[:, None] - position + box_size / 2) % box_size - box_size / 2
    distance = np.linalg.norm(offset, axis=2) / radius
    is_candidate = (distance <= radius_multiple) & (mass > mass[:, None])
    np.fill_diagonal(is_candidate, True)
    host = np.lexsort((distance, -mass * is_candidate))[:, 0]
    return host, distance[np.arange(len(mass)), host]
