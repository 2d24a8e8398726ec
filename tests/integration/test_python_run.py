"""galmap.run, and the package's conduct in its process: Ctrl-C, threads, forks and MPI."""

import signal
import subprocess
import sys
from pathlib import Path

import galmap as package
import numpy as np
import pytest
from conftest import ENVIRONMENT, ROOT
from python_models import BANDS, build_map

pytestmark = pytest.mark.unsanitized

PRELUDE = """
import galmap, h5py, numpy as np, signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job ignores it
with h5py.File("survey.h5") as file:
    som = galmap.Map("som.h5")
    flux, error = (np.stack([file[f"Galaxies/{p}_{b}"] for b in som.bands], 1) for p in "fe")
"""


@pytest.fixture(scope="module")
def runner(module_galmap):
    build_map(module_galmap)
    return module_galmap


@pytest.fixture
def params(runner, monkeypatch):
    monkeypatch.chdir(runner.directory)
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    bands = {band: (f"f_{band}", f"e_{band}") for band in BANDS}
    photometry = {"path": Path("survey.h5"), "unit": "uJy", "redshift": "redshift", "bands": bands}
    section = {"som": "som.h5", "photometry": photometry, "error_floor": np.float64(0.07)}
    return {"fit": section | {"output": "galaxies: é\u2028 #1.h5"}}


def start_python(runner, code, launcher=(), imports=""):
    return subprocess.Popen(
        [*launcher, sys.executable, "-u", "-c", imports + PRELUDE + code],
        cwd=runner.directory,
        env=ENVIRONMENT | {"PYTHONPATH": str(ROOT / "src/python")},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish_python(process):
    try:
        output = process.communicate(timeout=120)[0]
    finally:
        process.kill()
    assert process.returncode == 0, output
    return output


def test_a_dict_a_file_and_a_launcher_give_the_same_bits(runner, params, capsys):
    package.run(params)
    assert "fit: done" in capsys.readouterr().out
    expected = runner.read_all_datasets(params["fit"]["output"])

    photometry = params["fit"]["photometry"]
    photometry["bands"] = {band: list(names) for band, names in photometry["bands"].items()}
    runner("fit", params, "--set", "fit.output=command.h5")
    package.run(Path("params.yml"), overrides={"fit.output": "file.h5"}, threads=1, quiet=True)
    assert capsys.readouterr().out == ""
    overrides = {"fit.output": "ranks.h5"}
    package.run(params, stage="fit", overrides=overrides, launcher=["mpirun", "-np", 2])
    assert "2 ranks" in capsys.readouterr().out
    for name in ("command.h5", "file.h5", "ranks.h5"):
        assert runner.read_all_datasets(name) == expected


def test_a_stopped_job_resumes(runner, params):
    params["fit"]["output"] = "resumed.h5"
    package.run(params, dry_run=True, quiet=True)
    with pytest.raises(package.JobStoppedError, match=r"^stopped at a checkpoint"):
        package.run(params | {"stop": {"wall_time": 1e-9}}, threads=2, quiet=True)
    assert not Path("resumed.h5").exists()
    package.run(params, resume=True, quiet=True)
    assert len(runner.read("resumed.h5", "Galaxies")["id"]) == 400


def test_errors_and_warnings_reach_the_caller(params):
    for arguments, options, message in [
        ({"fit": params["fit"] | {"metod": "best"}}, {}, "^parameters: unknown key 'metod'"),
        ({"fit": params["fit"] | {"som": object()}}, {}, "is not a number"),
        ("absent.yml", {}, "^absent.yml"),
        ("--help", {}, "^--help"),
        (params, {"stage": "paint"}, "no 'paint' section"),
        (params, {"threads": 0}, "positive integer"),
        (params, {"stage": ["fit"]}, "name of one stage"),
        (params, {"overrides": ["seed=2"]}, "give a dict"),
        (params, {"overrides": {"fit.output": "a\0b.h5"}}, "null character"),
        (params, {"launcher": "mpirun -np 2"}, "give a list"),
        (None, {}, "not a path"),
    ]:
        with pytest.raises(package.InputError, match=message):
            package.run(arguments, **options)
    with pytest.raises(package.GalmapError, match="cannot start absent-launcher"):
        package.run(params, launcher=["absent-launcher"])
    with pytest.raises(package.GalmapError, match="failed with the status 1"):
        package.run(params, launcher=["false"])
    with pytest.warns(package.GalmapWarning, match="implausibly") as records:
        overrides = {"fit.photometry.unit": "Jy", "fit.photometry.ignore_file_units": True}
        package.run(params, overrides=overrides, quiet=True)
    assert records[0].filename == __file__


def test_ctrl_c_stops_a_job_and_removes_its_files(runner):
    code = """
try:
    galmap.run({"mock": {"photometry": {"count": 10**8, "output": "large/survey.h5"}}}, threads=1)
except KeyboardInterrupt:
    print("interrupted", len(som.fit(flux, error)["id"]))
"""
    process = start_python(runner, code)
    assert "1 thread" in process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert "interrupted 400" in finish_python(process)
    assert not list(runner.directory.glob("large/*"))


def test_a_fit_releases_the_gil_and_responds_to_ctrl_c(runner):
    """The fit would outlast the timeout. The timer's thread can run only without the GIL."""
    code = """
import os, signal, threading
expected = som.fit(flux, error)["redshift"]
options = {"method": "paper", "realisations": 100000}
large = [np.broadcast_to(values[0], (10**6, 6)) for values in (flux, error)]
threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    som.fit(*large, **options)
except KeyboardInterrupt:
    print("interrupted", som.fit(flux, error)["redshift"].tobytes() == expected.tobytes())
"""
    assert "interrupted True" in finish_python(start_python(runner, code))


def test_ctrl_c_before_the_first_batch_stops_the_fit(runner):
    """The fit would outlast the timeout. It waits for the lock until after the interrupt, which
    does not wake the main thread, like a signal that another thread receives."""
    code = """
import _thread, threading
large = [np.broadcast_to(values[0], (10**6, 6)) for values in (flux, error)]
with som._handle.lock:
    threading.Timer(0.2, _thread.interrupt_main).start()
    try:
        som.fit(*large, method="paper", realisations=100000)
    except KeyboardInterrupt:
        print("interrupted")
"""
    assert "interrupted" in finish_python(start_python(runner, code))


def test_openssl_can_be_imported_after_the_library(runner):
    """PyPI's libparquet, which the library may link, exports OpenSSL's symbols."""
    code = "import hashlib, ssl; ssl.create_default_context(); print(hashlib.sha256().hexdigest())"
    assert "e3b0c442" in finish_python(start_python(runner, code))


def test_a_forked_process_can_use_threads(runner):
    code = """
import multiprocessing
def fit_redshifts(_):
    return som.fit(flux, error, threads=2)["redshift"].tobytes()
expected = fit_redshifts(0)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(fit_redshifts, range(2)) == [expected] * 2)
"""
    assert "True" in finish_python(start_python(runner, code))


@pytest.mark.parametrize("launcher", ["mpirun", "mpiexec.mpich"])
def test_ranks_of_mpi4py_work_independently(runner, launcher, tmp_path):
    """With MPICH, the process has two MPI libraries."""
    abi = "mpich" if "mpich" in launcher else "openmpi"
    # Debian gives MPICH's library another name than mpi4py's wheel expects.
    (tmp_path / "libmpi.so.12").symlink_to(next(Path("/usr/lib").glob("*/libmpich.so.12")))
    variables = ["env", f"LD_LIBRARY_PATH={tmp_path}", f"MPI4PY_MPIABI={abi}"]
    code = f"""
comm = MPI.COMM_WORLD
rows = slice(200 * comm.rank, 200 * (comm.rank + 1))
parts = comm.gather(galmap.Map("som.h5").fit(flux[rows], error[rows])["redshift"])
if comm.rank == 0:
    galmap.run({{"export": {{"input": "survey.h5", "output": "{abi}.csv"}}}})
    print(np.concatenate(parts).tobytes() == som.fit(flux, error)["redshift"].tobytes())
comm.barrier()
"""
    output = finish_python(
        start_python(runner, code, [launcher, "-np", "2", *variables], "from mpi4py import MPI")
    )
    assert "1 rank of" in output and "True" in output
