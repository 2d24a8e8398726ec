"""The history inputs against a reference traversal, in each merger tree format."""

import csv
import random

import h5py
import numpy as np
import pytest
from halo_reference import (
    HISTORY_COLUMNS,
    H,
    build_sublink_columns,
    compute_reference_history,
    format_tree_row,
    generate_trees,
    get_features_error,
    run_features,
    write_consistent_trees,
    write_cosmosim,
    write_hdf5,
    write_subfind,
    write_text,
)

LAST_SNAPSHOT = 11
BRANCH_COLUMNS = ["peak_mass", "peak_vmax", "formation_scale"]
TO_MSUN = 0.843 / H
NODES = generate_trees(1, root_count=40)


def assert_history(actual, expected, names=(*HISTORY_COLUMNS, *BRANCH_COLUMNS)):
    for name in names:
        np.testing.assert_allclose(actual[name], expected[name], rtol=1e-6, err_msg=name)


def shuffle_nodes(nodes):
    return random.Random(2).sample(nodes, len(nodes))


def write_tree_catalogue(path, nodes, **options):
    return {"path": write_consistent_trees(path, nodes, **options), "format": "consistent-trees"}


def write_rockstar_catalogue(path, nodes, snapshot=LAST_SNAPSHOT):
    lines = ["#ID DescID Mvir Vmax", f"#a = {(snapshot + 1) / 16}", f"#Om = 0.3; h = {H}"]
    lines += [
        f"{n['finder_id']} -1 {n['mass']} {n['vmax']}" for n in nodes if n["snapshot"] == snapshot
    ]
    return {"path": write_text(path, lines), "format": "rockstar"}


def write_subfind_catalogue(galmap, nodes, snapshot=LAST_SNAPSHOT):
    masses = build_sublink_columns([n for n in nodes if n["snapshot"] == snapshot])[
        "SubhaloMassType"
    ]
    path = write_subfind(galmap.directory, {"SubhaloMassType": masses}, [len(masses)], snapshot)
    return {"path": path, "format": "subfind", "merger_trees": "tree_extended.*.hdf5"}


@pytest.mark.parametrize(
    ("name", "with_roots", "ranks"), [("t.dat", True, 1), ("t.dat", False, 3), ("t.gz", True, 2)]
)
def test_consistent_trees(galmap, name, with_roots, ranks):
    halos = write_tree_catalogue(galmap.directory / name, NODES, with_roots=with_roots)
    actual = run_features(galmap, halos, ranks=ranks, carry=BRANCH_COLUMNS)
    expected = compute_reference_history(NODES, LAST_SNAPSHOT, TO_MSUN)
    assert expected["major_mergers"].max() > 1
    assert actual["id"].tolist() == expected["id"].tolist()
    assert_history(actual, expected)


def test_earlier_snapshot_with_custom_definitions(galmap):
    halos = write_tree_catalogue(galmap.directory / "t.dat", NODES) | {"redshift": 1}
    actual = run_features(
        galmap, halos, carry=BRANCH_COLUMNS, history={"min_mass": 2e10, "major_ratio": 0.1}
    )
    assert_history(actual, compute_reference_history(NODES, 7, TO_MSUN, 2e10, 0.1))
    assert "no snapshot at redshift" in get_features_error(galmap, halos | {"redshift": 40})


@pytest.mark.parametrize("ranks", [1, 3])
def test_cosmosim_rows_in_any_order(galmap, ranks):
    path = write_cosmosim(galmap.directory / "query.csv", shuffle_nodes(NODES))
    actual = run_features(
        galmap, {"path": path, "format": "cosmosim", "h": H}, ranks=ranks, carry=BRANCH_COLUMNS
    )
    assert_history(actual, compute_reference_history(NODES, LAST_SNAPSHOT, TO_MSUN))


def test_shuffled_rows_without_root_ids(galmap):
    lines = ["scale id desc_id mvir vmax mmp", f"#h0 = {H}"]
    lines += [" ".join(format_tree_row(node)[:6]) for node in shuffle_nodes(NODES)]
    halos = {"path": write_text(galmap.directory / "t.dat", lines), "format": "consistent-trees"}
    actual = run_features(galmap, halos, ranks=3, carry=BRANCH_COLUMNS)
    assert_history(actual, compute_reference_history(NODES, LAST_SNAPSHOT, TO_MSUN))
    write_text(halos["path"], [*lines, "0.1 1 2 1e11 90 1", "0.2 2 1 1e11 90 1"])
    assert "cycle" in get_features_error(galmap, halos | {"partial": True}, ranks=2)


@pytest.mark.parametrize("snapshot", [LAST_SNAPSHOT, 8])
def test_single_snapshot_has_no_history(galmap, snapshot):
    nodes = [node for node in NODES if node["snapshot"] == snapshot]
    path = write_cosmosim(galmap.directory / "query.csv", nodes)
    halos = {"path": path, "format": "cosmosim", "h": H}
    actual = run_features(galmap, halos)
    assert len(actual["id"]) == len(nodes)
    assert "mergers" not in actual
    assert "single snapshot" in get_features_error(galmap, halos | {"merger_trees": path})


@pytest.mark.parametrize(("snapshot", "ranks"), [(LAST_SNAPSHOT, 3), (8, 1)])
def test_sublink(galmap, snapshot, ranks):
    middle_root = NODES[len(NODES) // 2]["root"]
    for number, is_first_half in enumerate([True, False]):
        part = [node for node in NODES if (node["root"] < middle_root) == is_first_half]
        write_hdf5(galmap.directory / f"tree_extended.{number}.hdf5", build_sublink_columns(part))
    halos = write_subfind_catalogue(galmap, NODES, snapshot) | {
        "scale_factors": [(s + 1) / 16 for s in range(12)]
    }
    actual = run_features(galmap, halos, ranks=ranks, carry=BRANCH_COLUMNS)
    assert_history(actual, compute_reference_history(NODES, snapshot, 0.8 / H))


def test_tree_deeper_than_batch_and_call_stack(galmap):
    depth = 150_000
    lines = ["#scale(0) id(1) desc_id(2) mvir(3) mmp?(4)", f"#h0 = {H}"]
    lines += [f"{1 - i / 2e5} {i} {i - 1} 1e12 1" for i in range(depth)]
    lines += [f"0.2 {depth} {depth - 2} 5e11 0", f"1 {depth + 1} -1 1e12 1"]
    halos = {"path": write_text(galmap.directory / "t.dat", lines), "format": "consistent-trees"}
    actual = run_features(galmap, halos, ranks=3)
    assert_history(
        actual,
        {name: [1, 0] for name in HISTORY_COLUMNS} | {"last_major_ratio": [0.5, 0]},
        HISTORY_COLUMNS,
    )


def test_halos_without_tree_are_flagged_and_history_is_stored(galmap):
    roots = sorted({node["root"] for node in NODES})
    remaining_nodes = [node for node in NODES if node["root"] not in roots[:3]]
    halos = write_rockstar_catalogue(galmap.directory / "out_11.list", NODES)
    halos["merger_trees"] = write_consistent_trees(galmap.directory / "t.dat", remaining_nodes)
    log = galmap("features", {"features": {"halos": halos, "output": "stored.h5"}}, ranks=2)
    assert "3 of 40 halos have no merger tree" in log

    stored = {"path": "stored.h5", "format": "galmap"}
    actual = run_features(galmap, stored)
    assert actual["flags"].tolist() == [1] * 3 + [0] * 37
    expected = compute_reference_history(remaining_nodes, LAST_SNAPSHOT, TO_MSUN)
    assert_history(
        actual, {name: [0, 0, 0, *expected[name]] for name in HISTORY_COLUMNS}, HISTORY_COLUMNS
    )
    assert "`merger_trees`" in get_features_error(galmap, stored, history={"min_mass": 1e11})


def test_table_matches_by_node_id_or_finder_id(galmap):
    final_nodes = [node for node in NODES if node["snapshot"] == LAST_SNAPSHOT]
    trees = write_consistent_trees(galmap.directory / "t.dat", NODES)
    for key in ["id", "finder_id"]:
        columns = {
            "id": [n[key] for n in final_nodes],
            "dm_mass": [n["mass"] / H for n in final_nodes],
        }
        halos = {"path": write_hdf5(galmap.directory / "halos.h5", columns), "format": "table"}
        actual = run_features(galmap, halos | {"merger_trees": trees})
        assert_history(
            actual, compute_reference_history(NODES, LAST_SNAPSHOT, 1 / H), HISTORY_COLUMNS
        )


def test_trees_of_other_halos_are_rejected(galmap):
    halos = write_rockstar_catalogue(galmap.directory / "out_11.list", NODES)
    halos["merger_trees"] = write_consistent_trees(
        galmap.directory / "t.dat", generate_trees(9, 40)
    )
    assert "do not match" in get_features_error(galmap, halos)
    unmatched_nodes = [node | {"finder_id": node["finder_id"] + 1000} for node in NODES]
    write_consistent_trees(galmap.directory / "t.dat", unmatched_nodes)
    assert "no halo" in get_features_error(galmap, halos)


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        ({"descendant": 5}, "dangling link"),
        ({"descendant": NODES[2]["id"]}, "cycle"),
        ({"descendant": NODES[1]["id"]}, "cycle"),
        ({"id": NODES[2]["id"]}, "repeated"),
        ({"mass": -1}, "mass of -"),
    ],
)
def test_invalid_links_are_rejected(galmap, change, expected_message):
    nodes = [NODES[0], NODES[1] | change, *NODES[2:]]
    assert expected_message in get_features_error(
        galmap, write_tree_catalogue(galmap.directory / "t.dat", nodes)
    )


def test_file_truncated_at_line_boundary_is_rejected(galmap):
    halos = write_tree_catalogue(galmap.directory / "t.dat", NODES)
    write_text(halos["path"], halos["path"].read_text().splitlines()[: len(NODES) // 2])
    assert "the header counts 40 trees" in get_features_error(galmap, halos)


def test_missing_progenitors_are_reported(galmap):
    lines = ["scale id desc_id mvir num_prog", f"#h0 = {H}", "1 1 -1 2e12 3", "0.9 2 1 1e12 0"]
    halos = {"path": write_text(galmap.directory / "t.dat", lines), "format": "consistent-trees"}
    log = galmap("features", {"features": {"halos": halos, "output": "features.h5"}})
    assert "count 2 more progenitors" in log


def test_partial_accepts_incomplete_trees(galmap):
    leaf = max(NODES, key=lambda node: (not node["is_main"], node["mass"]))
    truncated_nodes = [node for node in NODES if node is not leaf]
    halos = write_tree_catalogue(galmap.directory / "t.dat", truncated_nodes)
    assert "partial: true" in get_features_error(galmap, halos, ranks=2)
    actual = run_features(galmap, halos | {"partial": True}, carry=BRANCH_COLUMNS)
    assert_history(actual, compute_reference_history(truncated_nodes, LAST_SNAPSHOT, TO_MSUN))


@pytest.mark.parametrize(
    ("link", "target", "expected_message"),
    [
        ("FirstProgenitorID", 7, "dangling link"),
        ("FirstProgenitorID", NODES[0]["id"], "disagree"),
        ("NextProgenitorID", NODES[1]["id"], "cycle"),
    ],
)
def test_invalid_sublink_links_are_rejected(galmap, link, target, expected_message):
    columns = build_sublink_columns(NODES)
    columns[link][1] = target
    write_hdf5(galmap.directory / "tree_extended.0.hdf5", columns)
    assert expected_message in get_features_error(galmap, write_subfind_catalogue(galmap, NODES))


def test_real_mdpl2_trees(galmap, data):
    path = data / "halos/cosmosim/mdpl2_trees_four.csv"
    names = {"id": "rockstarId", "descendant": "descId", "snapshot": "snapnum", "is_main": "mmp"}
    float_names = {"mass": "Mvir", "vmax": "Vmax", "scale": "scale"}
    with path.open() as file:
        nodes = [
            {key: int(row[f"MDPL2__Rockstar__{name}"]) for key, name in names.items()}
            | {key: float(row[f"MDPL2__Rockstar__{name}"]) for key, name in float_names.items()}
            for row in csv.DictReader(file)
        ]
    halos = {"path": path, "format": "cosmosim", "h": 0.6777, "box_size": 1000}
    assert "dangling link" in get_features_error(galmap, halos)
    actual = run_features(galmap, halos | {"partial": True}, ranks=2, carry=BRANCH_COLUMNS)
    assert len(actual["id"]) == 84
    assert actual["mergers"].sum() > 0
    assert_history(actual, compute_reference_history(nodes, 125, 0.843 / 0.6777))


def test_real_sublink_main_branch(galmap, data):
    path = data / "halos/sublink/sublink_mpb_565261.hdf5"
    columns = {"id": "SubfindID", "dm_mass": {"name": "Mass", "unit": "1e10 Msun/h"}}
    with h5py.File(path) as file:
        write_hdf5(galmap.directory / "root.h5", {n: file[n][:1] for n in ["SubfindID", "Mass"]})
        peak = file["Mass"][()].max() * 1e10 / 0.6774
    halos = {"path": "root.h5", "format": "table", "h": 0.6774, "columns": columns}
    halos["merger_trees"] = path
    assert "dangling link" in get_features_error(galmap, halos)
    actual = run_features(galmap, halos | {"partial": True}, carry=["peak_mass"])
    assert_history(actual, {"mergers": [0], "peak_mass": [peak]}, ["mergers", "peak_mass"])
