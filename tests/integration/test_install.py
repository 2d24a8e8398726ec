"""Each way to install galmap gives a copy that works after its sources are deleted.

The builds also cover the supported toolchains. They install the last commit, not the working tree.
Those with GCC are quick only with the ccache settings of `scripts/bootstrap test`.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import h5py
import numpy as np
import pyarrow.parquet
import pytest
import yaml
from conftest import ENVIRONMENT, PROGRAM, ROOT
from galmap import __version__

pytestmark = pytest.mark.unsanitized
requires_git = pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")

# Those of GCC 12, whose run-time libraries a Python process may have loaded already.
MAX_SYMBOL_VERSIONS = {
    "GLIBCXX": (3, 4, 30),
    "CXXABI": (1, 3, 13),
    "GOMP": (5, 1),
    "GCC": (12, 0, 0),
}

PYTHON_SCRIPT = """
import importlib.resources, sys
import galmap, numpy, pyarrow

assert galmap.__file__.startswith(sys.argv[1]), galmap.__file__
assert importlib.resources.files("galmap").joinpath("py.typed").is_file()
galmap.run({"export": {"input": "output/demo/properties.h5", "output": "properties.csv"}})
assert len(galmap.read("properties.csv")) == 20000
flux = numpy.ones((3, 12))
fitted = galmap.Map("output/demo/som.h5").fit(flux, 0.1 * flux, redshift=numpy.ones(3))
assert list(numpy.isfinite(fitted["log_stellar_mass"])) == [True] * 3
"""


def run_command(*command, cwd, status=0, **variables):
    """Returns the output. An outer make's variables do not reach the command."""
    environment = ENVIRONMENT | {"BUILD": "build", "MAKEFLAGS": "-j2", "NVCC": "", "PYTHONPATH": ""}
    process = subprocess.run(
        command, cwd=cwd, env=environment | variables, capture_output=True, text=True
    )
    assert process.returncode == status, process.stdout + process.stderr
    return process.stdout + process.stderr


def clone_repository(directory):
    run_command("git", "clone", "--quiet", ROOT.as_uri(), "source", cwd=directory)
    return directory / "source"


def run_pip_install(prefix, *arguments):
    pip = [sys.executable, "-m", "pip", "--python", prefix / "bin/python"]
    run_command(*pip, "install", "--no-compile", *arguments, cwd=prefix)


def run_demo(prefix, directory, **variables):
    """Returns the attributes that describe the build. PATH does not include `prefix`."""
    assert (prefix / "bin/galmap").read_bytes().startswith(b"\x7fELF")
    assert (prefix / "share/man/man1/galmap.1").is_file()
    log = run_command(prefix / "bin/galmap-demo", cwd=directory, **variables)
    assert len(list(directory.glob("output/demo/**/*.html"))) == log.count(".html") == 3
    with h5py.File(directory / "output/demo/galaxies.h5") as file:
        assert len(file["Galaxies/id"]) >= 100
        attributes = {name: value.decode() for name, value in file["Code"].attrs.items()}
    assert attributes["Version"] == __version__
    assert attributes["Revision"] == run_command("git", "describe", "--always", cwd=ROOT).strip()
    return attributes


def check_parquet_export(prefix, directory):
    for binary in "bin/galmap", "lib/libgalmap.so":
        dynamic_section = run_command("readelf", "--dynamic", binary, cwd=prefix)
        (run_path,) = re.findall(r"path: \[(.*)\]", dynamic_section)
        assert run_path == "$ORIGIN/../libexec/galmap:$ORIGIN"
    export = {"input": "output/demo/galaxies.h5", "output": "galaxies.parquet"}
    (directory / "export.yml").write_text(yaml.dump({"export": export}))
    run_command(prefix / "bin/galmap", "export", "export.yml", cwd=directory)
    actual = pyarrow.parquet.read_table(directory / "galaxies.parquet")["stellar_mass"]
    with h5py.File(directory / "output/demo/galaxies.h5") as file:
        np.testing.assert_array_equal(actual, file["Galaxies/stellar_mass"])


def check_python_package(python, prefix, directory, **variables):
    run_command(python, "-c", PYTHON_SCRIPT, prefix, cwd=directory, **variables)


def check_c_program(prefix, directory):
    """Compiles and runs the example in doc/python.md."""
    assert [path.name for path in prefix.glob("include/galmap/*")] == ["galmap.h"]
    pkg_config = ["pkg-config", "--cflags", "--libs", f"galmap = {__version__}"]
    flags = run_command(*pkg_config, cwd=directory, PKG_CONFIG_PATH=str(prefix / "lib/pkgconfig"))
    (source,) = re.findall(r"(?s)```c\n(.*?)```", (ROOT / "doc/python.md").read_text())
    (directory / "paint.c").write_text(source)
    run_command("cc", "-Wall", "-Werror", "paint.c", *shlex.split(flags), cwd=directory)
    halos = {"path": "output/demo/chain/hydro_0.h5", "format": "galmap"}
    train = {"halos": halos, "inputs": ["dm_mass"], "trees": 4, "output": "forest.h5"}
    (directory / "train.yml").write_text(yaml.dump({"train": train}))
    run_command(prefix / "bin/galmap", "train", "train.yml", cwd=directory)
    values = dict(line.split() for line in run_command("./a.out", cwd=directory).splitlines())
    assert float(values["dm_mass"]) == 1e12 and 1e9 < float(values["stellar_mass_mean"]) < 1e12


@requires_git
def test_pip_installs_a_git_url_with_its_dependencies(tmp_path):
    source, prefix = clone_repository(tmp_path), tmp_path / "environment"
    venv.create(prefix, symlinks=True)
    run_pip_install(prefix, f"git+{source.as_uri()}")
    shutil.rmtree(source)
    run_demo(prefix, tmp_path)
    check_parquet_export(prefix, tmp_path)
    check_python_package(prefix / "bin/python", prefix, tmp_path)
    check_c_program(prefix, tmp_path)


@requires_git
@pytest.mark.parametrize("compiler", ["GCC", pytest.param("Clang", marks=pytest.mark.clang)])
def test_pip_installs_a_wheel_built_from_the_sdist_with_mpich(tmp_path, compiler):
    source, prefix = clone_repository(tmp_path), tmp_path / "environment"
    variables = {"MPI_PKG": "mpich"}
    if compiler == "Clang":
        variables |= {"CC": "clang-22", "CXX": "clang++-22", "CFLAGS": "-O1"}
    run_command(sys.executable, "-m", "build", "--outdir=.", source, cwd=tmp_path, **variables)
    shutil.rmtree(source)
    assert (tmp_path / f"galmap-{__version__}.tar.gz").is_file()
    # This environment shares the tests' NumPy and astropy, which saves installing them again.
    venv.create(prefix, symlinks=True)
    (site_packages,) = prefix.glob("lib/python*/site-packages")
    (site_packages / "shared.pth").write_text(sysconfig.get_path("purelib"))
    wheel = tmp_path / f"galmap-{__version__}-py3-none-linux_{os.uname().machine}.whl"
    run_pip_install(prefix, wheel)

    attributes = run_demo(prefix, tmp_path)
    assert ("Clang" in attributes["Compiler"]) == (compiler == "Clang")
    assert "MPICH" in attributes["MPI"]
    assert attributes["Flags"] == variables.get("CFLAGS", "-O3 -g1")
    check_parquet_export(prefix, tmp_path)
    check_python_package(prefix / "bin/python", prefix, tmp_path)

    target = tmp_path / "target"
    run_pip_install(prefix, "--no-deps", f"--target={target}", wheel)
    check_python_package(sys.executable, target, tmp_path, PYTHONPATH=str(target))

    launcher = ["mpiexec.mpich", "-np", "2", prefix / "bin/galmap"]
    for stage, job, output in ("paint", "halos", "galaxies"), ("fit", "photometry", "properties"):
        arguments = [stage, ROOT / f"run/demo-{job}.yml", "--set", f"{stage}.output=parallel.h5"]
        assert "2 ranks" in run_command(*launcher, *arguments, cwd=tmp_path)
        with (
            h5py.File(tmp_path / f"output/demo/{output}.h5") as serial_file,
            h5py.File(tmp_path / "parallel.h5") as parallel_file,
        ):
            for name, column in serial_file["Galaxies"].items():
                assert column[()].tobytes() == parallel_file["Galaxies"][name][()].tobytes(), name


@requires_git
def test_make_installs_the_tarball_with_the_mpi_wrapper_and_without_arrow(tmp_path):
    source, prefix = tmp_path / f"galmap-{__version__}", tmp_path / "prefix"
    run_command("make", "dist", f"BUILD={tmp_path}", cwd=ROOT)
    run_command("tar", "xf", f"{source}.tar.gz", cwd=tmp_path)
    variables = [f"PREFIX={prefix}", "CC=mpicc", "MPI_PKG=", "ARROW="]
    # ccache reuses objects only if the wrapper runs a compiler of the same name.
    run_command("make", "install", *variables, cwd=source, OMPI_CC=os.environ.get("CC", "cc"))
    shutil.rmtree(source)
    search_path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    assert "Open MPI" in run_demo(prefix, tmp_path, PATH=search_path)["MPI"]
    python_path = str(prefix / "share/galmap/src/python")
    check_python_package(sys.executable, prefix, tmp_path, PYTHONPATH=python_path)
    check_c_program(prefix, tmp_path)

    (tmp_path / "survey.parquet").write_bytes(b"PAR1\x15")
    fit = [prefix / "bin/galmap", "fit", ROOT / "run/demo-photometry.yml", "--set"]
    log = run_command(*fit, "fit.photometry.path=survey.parquet", cwd=tmp_path, status=2)
    assert "make ARROW=" in log
    assert "GPU" in run_command(*fit, "device=gpu", cwd=tmp_path, status=2)


def get_backend_error(hook_name, directory, **variables):
    script = f"import sys, hatchling.build; hatchling.build.{hook_name}(sys.argv[1])"
    log = run_command(sys.executable, "-c", script, directory, cwd=ROOT, status=1, **variables)
    assert "Traceback" not in log and not list(directory.iterdir())
    return log


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"PATH": "/nonexistent"}, "without GNU make"),
        ({"CC": "/nonexistent/cc"}, "GCC 16 or clang 22 as the C compiler"),
        ({"PKG_CONFIG_LIBDIR": "/nonexistent", "PKG_CONFIG_PATH": ""}, "pkg-config package gsl"),
        ({"MPI_PKG": "", "HDF5_PKG": ""}, "HDF5 built for MPI"),
    ],
)
def test_missing_build_dependency_is_reported_with_the_debian_packages(
    tmp_path, variables, expected
):
    log = get_backend_error("build_wheel", tmp_path, **variables)
    assert expected in log and re.search("apt install .*libhdf5-openmpi-dev", log)


def test_editable_install_is_rejected_with_an_alternative(tmp_path):
    assert "PYTHONPATH" in get_backend_error("build_editable", tmp_path)


def test_library_exports_only_the_functions_of_the_public_header():
    header = (ROOT / "include/galmap/galmap.h").read_text()
    command = ["nm", "--dynamic", "--defined-only", "--just-symbols", "libgalmap.so"]
    exported = set(run_command(*command, cwd=PROGRAM.parent).split())
    assert exported and exported == set(re.findall(r"\b(galmap_\w+)\(", header))


def test_library_needs_no_symbol_version_newer_than_gcc_12():
    symbols = run_command("nm", "--dynamic", "--undefined-only", "libgalmap.so", cwd=PROGRAM.parent)
    requirements = re.findall(rf"(\S+)@({'|'.join(MAX_SYMBOL_VERSIONS)})_([\d.]+)", symbols)
    assert requirements
    for symbol, library, version in requirements:
        assert tuple(map(int, version.split("."))) <= MAX_SYMBOL_VERSIONS[library], symbol


def test_citation_and_spack_recipe_have_the_current_version():
    assert yaml.safe_load((ROOT / "CITATION.cff").read_text())["version"] == __version__
    assert f'version("{__version__}")' in (ROOT / "packaging/spack/package.py").read_text()
