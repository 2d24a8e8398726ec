"""Fixtures that run the built program as a user does."""

import os
import subprocess
import tempfile
from pathlib import Path

import h5py
import numpy as np
import pytest
import yaml

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = ROOT / os.environ.get("BUILD", "build") / "galmap"
DATA = ROOT.parent / "shared" / "data"

# Launchers that start together race to create and remove a shared session directory.
SESSION_DIRECTORY = tempfile.TemporaryDirectory(prefix="galmap-", ignore_cleanup_errors=True)

ENVIRONMENT = os.environ | {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_orte_tmpdir_base": SESSION_DIRECTORY.name,
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    # No grace period after a rank fails.
    "OMPI_MCA_odls_base_sigkill_timeout": "0",
    # Tests share the cores, so waiting threads and ranks must not spin.
    "OMP_WAIT_POLICY": "passive",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    # Probing for network transports would add 0.3 s to every launch.
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "HWLOC_COMPONENTS": "-gl,-opencl,-pci,-linuxio",
    "ASAN_OPTIONS": "detect_leaks=1:" + os.environ.get("ASAN_OPTIONS", ""),
    "LSAN_OPTIONS": f"suppressions={ROOT}/tests/leak_suppressions.txt:print_suppressions=0",
}


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Starts the longest modules first, so that no worker is still running one at the end."""
    items.sort(key=lambda item: item.path.name not in {"test_install.py", "test_slurm.py"})


def build_command(stage, params, *flags, ranks=1):
    launcher = ["mpirun", "-np", str(ranks)] if ranks > 1 else []
    return [*launcher, str(PROGRAM), stage, str(params), *map(str, flags)]


class Galmap:
    """Runs galmap in one directory. Parameters are a dictionary, YAML text or a Path."""

    def __init__(self, directory):
        self.directory = directory

    def __call__(self, stage, params, *flags, ranks=1, status=0):
        """Returns the log, followed by any error messages."""
        if not isinstance(params, Path):
            text = params if isinstance(params, str) else yaml.dump(params, sort_keys=False)
            params = self.directory / "params.yml"
            params.write_text(text)
        process = subprocess.run(
            build_command(stage, params, *flags, ranks=ranks),
            cwd=self.directory,
            env=ENVIRONMENT,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert process.returncode == status, process.stdout + process.stderr
        return process.stdout + process.stderr

    def get_error_message(self, stage, params, *flags, ranks=1):
        """Returns the single error message of a run that exits with status 2."""
        log = self(stage, params, *flags, ranks=ranks, status=2)
        messages = [line for line in log.splitlines() if line.startswith("galmap: error: ")]
        assert len(messages) == 1, log
        return messages[0]

    def read(self, name, group):
        """The datasets of one group of an output, by name."""
        with h5py.File(self.directory / name) as file:
            items = file[group].items()
            return {key: item[()] for key, item in items if isinstance(item, h5py.Dataset)}

    def read_all_datasets(self, name):
        """The bytes of every dataset of an output but its parameters, for comparing runs."""
        datasets = {}

        def record_dataset(path, item):
            if isinstance(item, h5py.Dataset) and not path.startswith("Parameters"):
                datasets[path] = np.asarray(item[()]).tobytes()

        with h5py.File(self.directory / name) as file:
            file.visititems(record_dataset)
        assert datasets
        return datasets


yaml.add_multi_representer(Path, lambda dumper, path: dumper.represent_str(str(path)))
yaml.add_multi_representer(np.generic, lambda dumper, value: dumper.represent_data(value.item()))


@pytest.fixture
def galmap(tmp_path):
    return Galmap(tmp_path)


@pytest.fixture(scope="module")
def module_galmap(tmp_path_factory):
    """A runner in a directory that a module's tests share."""
    return Galmap(tmp_path_factory.mktemp("shared"))


@pytest.fixture(params=["cpu", "gpu"])
def device_flags(request, monkeypatch):
    """The options that select each device. For the GPU, the program is the CUDA emulator's."""
    if request.param == "gpu":
        monkeypatch.setitem(globals(), "PROGRAM", PROGRAM.parent / "cuda-emulator" / "galmap")
    return "--set", f"device={request.param}"


@pytest.fixture(scope="session")
def data():
    """The directory of real public data."""
    if not DATA.is_dir():
        pytest.skip("real data are not beside the checkout")
    return DATA


@pytest.fixture(scope="session")
def build_injector_environment(tmp_path_factory):
    """Returns a function from the variables of crash_injector.c to an environment that loads it."""
    library = tmp_path_factory.mktemp("injector") / "crash_injector.so"
    source = ROOT / "tests/integration/crash_injector.c"
    subprocess.run(["gcc", "-D_GNU_SOURCE", "-shared", "-fPIC", source, "-o", library], check=True)
    environment = ENVIRONMENT | {
        "LD_PRELOAD": str(library),
        "ASAN_OPTIONS": ENVIRONMENT["ASAN_OPTIONS"] + ":verify_asan_link_order=0",
    }
    return lambda **variables: environment | {k: str(value) for k, value in variables.items()}
