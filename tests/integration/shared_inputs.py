"""Input files that several test modules use, built once for all pytest-xdist workers."""

import fcntl
import os
import shutil

from conftest import Galmap


def copy_shared_inputs(module_galmap, name, write_inputs):
    """Copies the files of write_inputs(galmap), which runs once per session for each `name`."""
    base_directory = module_galmap.directory.parent
    if "PYTEST_XDIST_WORKER" in os.environ:
        base_directory = base_directory.parent
    input_directory = base_directory / name
    with open(base_directory / f"{name}.lock", "w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        if not (completion_marker := base_directory / f"{name}.complete").exists():
            input_directory.mkdir(exist_ok=True)
            write_inputs(Galmap(input_directory))
            completion_marker.touch()
    shutil.copytree(input_directory, module_galmap.directory, dirs_exist_ok=True)
