"""Jobs across three hosts: network namespaces on a private bridge, each with its own /dev/shm."""

import os
import re
import shlex
import shutil
import subprocess
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import ENVIRONMENT, PROGRAM

pytestmark = pytest.mark.unsanitized

DIRECTORY = Path(__file__).resolve().parent
SUBNET = "10.78.0"
PARAMS = """
mock:
  halos:
    hydro: {count: 2000, output: out/hydro.h5}
    dark: {count: 40000, rockstar: out/dark.list}
  spectra: {output: out/spectra}
  photometry: {count: 3000, output: out/survey.h5}
train:
  halos: {path: out/hydro.h5, format: galmap}
  inputs: [dm_mass, vmax, local_density]
  targets: [stellar_mass, sfr, mag_r]
  trees: 7
  output: out/forest.h5
paint:
  halos: {path: out/dark.list, format: rockstar}
  forest: out/forest.h5
  output: out/galaxies.h5
library:
  preset: paper
  ssp: out/spectra/ssp_0.008.ised
  filters: {u: out/spectra/u.res, r: out/spectra/r.res, J: out/spectra/J.res, K: out/spectra/K.res}
  tau: [3.0e8, 3.0e9]
  age: {min: 1.0e8, max: 5.0e9, count: 20, spacing: log}
  redshift: {min: 0.8, max: 1.2, count: 7}
  output: out/library.h5
som: {library: out/library.h5, shape: [12, 9], output: out/som.h5}
fit:
  som: out/som.h5
  photometry:
    path: out/survey.h5
    redshift: redshift
    unit: uJy
    bands: {u: [f_u, e_u], r: [f_r, e_r], J: [f_J, e_J], K: [f_K, e_K]}
  compare: {path: reference.h5, columns: {log_stellar_mass: mass}}
  output: out/properties.h5
export: {input: out/properties.h5, output: out/properties.fits}
"""
HDF5_OUTPUTS = ["forest", "galaxies", "library", "som", "properties"]


def run_ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True)


class Hosts:
    def __init__(self, galmap, namespace_prefix):
        self.galmap, self.directory = galmap, galmap.directory
        self.environment = ENVIRONMENT | {
            "NAMESPACE_PREFIX": namespace_prefix,
            "OMPI_MCA_btl": "self,vader,tcp",
            "OMPI_MCA_btl_tcp_if_include": f"{SUBNET}.0/24",
            "OMPI_MCA_oob_tcp_if_include": f"{SUBNET}.0/24",
            "OMPI_MCA_plm_rsh_agent": str(DIRECTORY / "remote_shell"),
            "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
        }

    def run(self, stage, *flags, rank_counts=(1, 2, 1), status=0, mpirun_flags=(), **variables):
        """Returns the log, followed by any error messages."""
        hosts = ",".join(f"{SUBNET}.{i}:{count}" for i, count in enumerate(rank_counts, 1))
        command = ["mpirun", "--timeout", 60, "-H", hosts, "-np", sum(rank_counts), *mpirun_flags]
        command += [PROGRAM, stage, "job.yml", "--threads", 1, *flags]
        process = subprocess.run(
            [DIRECTORY / "remote_shell", f"{SUBNET}.1", "exec " + shlex.join(map(str, command))],
            cwd=self.directory,
            env=self.environment | variables,
            capture_output=True,
            text=True,
            timeout=90,
        )
        assert process.returncode == status, process.stdout + process.stderr
        return process.stdout + process.stderr

    def get_error_message(self, *arguments, **options):
        log = self.run(*arguments, status=2, **options)
        (message,) = [line for line in log.splitlines() if line.startswith("galmap: error: ")]
        return message


@pytest.fixture(scope="module")
def hosts(module_galmap):
    """A serial run has written serial/, and a run on all hosts out/ and writes.log."""
    if os.geteuid() != 0 or not shutil.which("ip"):
        pytest.skip("needs iproute2, and root to create network namespaces")
    prefix = f"galmap-test-{os.getpid()}-"
    with ExitStack() as cleanup:
        for number in 1, 2, 3:
            if subprocess.run(["ip", "netns", "add", f"{prefix}{number}"]).returncode != 0:
                pytest.skip("this container does not permit network namespaces")
            cleanup.callback(run_ip, f"netns delete {prefix}{number}")
            run_ip(f"-n {prefix}{number} link set lo up")
        run_ip(f"-n {prefix}1 link add eth0 type bridge")
        for number in 2, 3:
            peer = f"peer name eth0 netns {prefix}{number}"
            run_ip(f"-n {prefix}1 link add port{number} type veth {peer}")
            run_ip(f"-n {prefix}1 link set port{number} master eth0 up")
        for number in 1, 2, 3:
            run_ip(f"-n {prefix}{number} address add {SUBNET}.{number}/24 dev eth0")
            run_ip(f"-n {prefix}{number} link set eth0 up")
        hosts = Hosts(module_galmap, prefix)
        run_reference_jobs(hosts)
        yield hosts


def run_reference_jobs(hosts):
    directory = hosts.directory
    (directory / "job.yml").write_text(PARAMS)
    # Over 2^21 ids in reverse order, so that three ranks each join a bucket.
    with h5py.File(directory / "reference.h5", "w") as file:
        file["id"] = np.arange(2**21 + 1)[::-1]
        file["mass"] = (8 + file["id"][()] % 1000 / 256).astype("f4")
    hosts.galmap("run", directory / "job.yml", "--threads", 1)
    (directory / "out").rename(directory / "serial")
    logger = directory / "write_logger.so"
    compiler = ["gcc", "-D_GNU_SOURCE", "-shared", "-fPIC"]
    subprocess.run([*compiler, DIRECTORY / "write_logger.c", "-o", logger], check=True)
    variables = ["-x", f"LD_PRELOAD={logger}", "-x", f"WRITE_LOG={directory}/writes.log"]
    assert "4 ranks" in hosts.run("run", mpirun_flags=variables)


@pytest.mark.parametrize("name", HDF5_OUTPUTS)
def test_hdf5_outputs_match_a_serial_run(hosts, name):
    read_datasets = hosts.galmap.read_all_datasets
    assert read_datasets(f"out/{name}.h5") == read_datasets(f"serial/{name}.h5")


@pytest.mark.parametrize("name", ["dark.list", "properties.fits"])
def test_other_outputs_match_a_serial_run(hosts, name):
    actual, expected = (hosts.directory / parent / name for parent in ("out", "serial"))
    assert actual.read_bytes() == expected.read_bytes()


def test_join_finds_every_id(hosts):
    galaxies = hosts.galmap.read("out/properties.h5", "Galaxies")
    expected = 8 + galaxies["id"] % 1000 / 256
    np.testing.assert_array_equal(galaxies["reference_log_stellar_mass"], expected)


def test_no_two_hosts_write_one_page(hosts):
    page_size = os.sysconf("SC_PAGESIZE")
    page_writers, file_writers = defaultdict(set), defaultdict(set)
    for line in (hosts.directory / "writes.log").read_text().splitlines():
        host, name, offset, size = line.split()
        file_writers[name].add(host)
        for page in range(int(offset) // page_size, -(-(int(offset) + int(size)) // page_size)):
            page_writers[name, page].add(host)
    shared_names = [name for name, writers in file_writers.items() if len(writers) > 1]
    for prefix in "dark.list", "properties.h5":
        assert any(name.startswith(prefix) for name in shared_names), shared_names
    assert [page for page, writers in page_writers.items() if len(writers) > 1] == []


def test_fit_resumes_on_another_layout_of_ranks(hosts):
    (hosts.directory / "large.yml").write_text(
        "mock: {photometry: {count: 400000, output: large.h5}}"
    )
    hosts.galmap("mock", hosts.directory / "large.yml")
    flags = ["--set", "fit.photometry.path=large.h5", "--set", "fit.method=best"]
    hosts.galmap("fit", hosts.directory / "job.yml", *flags, "--set", "fit.output=uninterrupted.h5")
    flags += ["--set", "fit.output=resumed.h5"]
    hosts.run("fit", *flags, "--set", "stop.wall_time=0", rank_counts=(1, 1, 1), status=3)
    assert "resuming" in hosts.run("fit", *flags, "--resume", rank_counts=(2, 1, 1))
    read_datasets = hosts.galmap.read_all_datasets
    assert read_datasets("resumed.h5") == read_datasets("uninterrupted.h5")
    assert [path.name for path in hosts.directory.glob("resumed.h5*")] == ["resumed.h5"]


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_an_unshared_output_directory_is_rejected(hosts, flags):
    directory = hosts.directory / "local"
    directory.mkdir(exist_ok=True)
    flags = [*flags, "--set", "paint.output=local/new/galaxies.h5"]
    message = hosts.get_error_message(
        "paint", *flags, HOST_SETUP_3=f"mount -t tmpfs local {directory}"
    )
    assert "local/new/galaxies.h5: host node3 cannot write" in message
    assert list(directory.iterdir()) == []


def test_an_unshared_input_is_rejected(hosts):
    setup = f"mount -t tmpfs local {hosts.directory}/out"
    message = hosts.get_error_message("fit", "--set", "fit.output=rejected.h5", HOST_SETUP_3=setup)
    assert "out/som.h5: cannot read" in message
    assert message.endswith("(on host node3)")


@pytest.mark.parametrize("stage", ["som", "fit"])
def test_a_small_shared_memory_is_rejected(hosts, stage):
    message = hosts.get_error_message(
        stage,
        *["--set", f"{stage}.output=rejected.h5"],
        mpirun_flags=["--mca", "btl", "self,tcp"],  # the transport itself needs 4 MB for each rank
        HOST_SETUP_2="mount -o remount,size=128k /dev/shm",
    )
    assert re.search(r"/dev/shm on host node2 has 0\.1\d* MB free, but .* 2 ranks need", message)
    assert list(hosts.directory.glob("rejected.h5*")) == []
