"""A damaged forest, library or map is rejected, or the damage does not affect the result."""

import shutil
import subprocess
import zlib

import h5py
import numpy as np
import pytest
from conftest import ENVIRONMENT, ROOT, build_command

PARAMS = ROOT / "tests/stored/make.yml"
# Each model file's consumer, and the key that names it.
CONSUMERS = {
    "forest.h5": ("paint", "paint.forest"),
    "library.h5": ("som", "som.library"),
    "som.h5": ("fit", "fit.som"),
}


@pytest.fixture(scope="module")
def runner(module_galmap):
    module_galmap("run", PARAMS, "--threads", 1, ranks=2)
    return module_galmap


def build_arguments(name):
    stage, key = CONSUMERS[name]
    flags = ["--threads", 1, "--set", f"{key}=copy.h5", "--set", f"{stage}.output=actual.h5"]
    return [stage, PARAMS, *flags]


def copy_model(runner, name):
    return shutil.copy(runner.directory / name, runner.directory / "copy.h5")


def flip_bit(path, offset, bit=0):
    contents = bytearray(path.read_bytes())
    contents[offset] ^= 1 << bit
    path.write_bytes(contents)


@pytest.mark.parametrize("name", CONSUMERS)
def test_every_dataset_has_the_checksums_of_zlib(runner, name):
    with h5py.File(runner.directory / name) as file:
        for path in runner.read_all_datasets(name):
            values = file[path][()]
            blocks = values if values.ndim >= 3 else [values]
            expected = [zlib.crc32(block.tobytes()) for block in blocks]
            assert list(file[path].attrs["CRC32"]) == expected, path


@pytest.mark.parametrize(
    ("name", "dataset", "ranks"),
    [
        ("forest.h5", "/Forests/0/split_thresholds", 1),
        ("forest.h5", "/Training/vmax", 1),
        ("library.h5", "/Bands/name", 1),
        ("library.h5", "/Models/magnitude", 2),
        ("som.h5", "/Cells/template", 2),
        ("som.h5", "/Cells/models", 1),
    ],
)
def test_one_flipped_bit_is_rejected(runner, name, dataset, ranks):
    path = copy_model(runner, name)
    with h5py.File(path) as file:
        last_offset = (
            file[dataset].id.get_offset() + file[dataset].nbytes - file[dataset].dtype.itemsize
        )
    flip_bit(path, last_offset)
    message = runner.get_error_message(*build_arguments(name), ranks=ranks)
    assert f"copy.h5: is corrupt: {dataset} does not match its checksum" in message


def test_export_rejects_a_damaged_model(runner):
    path = copy_model(runner, "library.h5")
    with h5py.File(path) as file:
        offset = file["Models/age"].id.get_offset()
    flip_bit(path, offset)
    message = runner.get_error_message("export", {"export": {"input": path, "output": "a.fits"}})
    assert "/Models/age does not match its checksum" in message


@pytest.mark.unsanitized  # HDF5 1.10 leaks the object header that it fails to load
def test_an_unreadable_optional_object_is_rejected(runner):
    path = copy_model(runner, "forest.h5")
    with h5py.File(path) as file:
        address = h5py.h5o.get_info(file["Scores"].id).addr
    flip_bit(path, address + 20)
    assert "the forest is corrupt" in runner.get_error_message(*build_arguments("forest.h5"))


def test_an_edited_dataset_is_accepted_without_its_checksum(runner):
    with h5py.File(copy_model(runner, "library.h5"), "r+") as file:
        file["Models/stellar_mass"][...] *= 2
        expected = file["Models/stellar_mass"][()]
        del file["Models/stellar_mass"].attrs["CRC32"]
    runner(*build_arguments("library.h5"))
    np.testing.assert_array_equal(runner.read("actual.h5", "Models")["stellar_mass"], expected)


def test_a_compressed_map_keeps_valid_checksums(runner):
    with h5py.File(copy_model(runner, "som.h5"), "r+") as file:
        for name in "Cells/template", "Cells/models", "Map/colour":
            values, attributes = file[name][()], dict(file[name].attrs)
            del file[name]
            file.create_dataset(name, data=values, compression="gzip").attrs.update(attributes)
    runner(*build_arguments("som.h5"))
    assert runner.read_all_datasets("actual.h5") == runner.read_all_datasets("properties.h5")


@pytest.mark.unsanitized
@pytest.mark.parametrize("name", CONSUMERS)
def test_random_damage_never_changes_a_result(runner, name):
    copy_model(runner, name)
    runner(*build_arguments(name))
    expected = runner.read_all_datasets("actual.h5")
    random, statuses = np.random.default_rng(1), set()
    for _ in range(25):
        path = copy_model(runner, name)
        flip_bit(path, random.integers(path.stat().st_size), int(random.integers(8)))
        command = build_command(*build_arguments(name))
        process = subprocess.run(
            command, cwd=runner.directory, env=ENVIRONMENT, capture_output=True
        )
        statuses.add(process.returncode)
        assert process.returncode != 0 or runner.read_all_datasets("actual.h5") == expected
    assert statuses - {0} == {2}
