"""The command line, the parameter file, and what every output records."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import h5py
import pytest
from conftest import ENVIRONMENT, PROGRAM, ROOT

LIBRARY = """\
mock:
  spectra: {output: spectra}
library:
  ssp: spectra/ssp_0.008.ised
  filters: {u: spectra/u.res, "=r, \\"red\\"": {file: spectra/r.res}}
  tau: [3e9, 1e9]
  age: {min: 1e8, max: 1e9, count: 3, spacing: log}
  ebv: 0.1
  redshift: [0.5, 1]
  output: library.h5
  preset: paper
"""
EXPONENTIAL_ALIASES = "a0: &a0 [1, 1]\n" + "".join(
    f"a{i}: &a{i} [*a{i - 1}, *a{i - 1}]\n" for i in range(1, 40)
)


def get_stdout(*arguments):
    return subprocess.run([PROGRAM, *arguments], capture_output=True, text=True, check=True).stdout


@pytest.fixture(scope="module")
def runner(module_galmap):
    module_galmap("run", LIBRARY)
    return module_galmap


def test_reference_page_is_current():
    assert get_stdout("--reference") == (ROOT / "doc/reference.md").read_text(), "make reference"


def test_help_lists_a_stages_keys():
    assert "trees  (integer" in get_stdout("train", "--help")


@pytest.mark.unsanitized
def test_serial_processes_can_start_concurrently():
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(get_stdout, ["--version"] * 40))) == 1


def test_manual_page_has_every_option():
    manual = (ROOT / "doc/galmap.1").read_text().replace("\\-", "-")
    options = [line.split()[0] for line in get_stdout("--help").splitlines() if line[:4] == "  --"]
    assert len(options) > 5
    assert all(option in manual for option in options)


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        ("  ebv:", "  evb:", "params.yml:8: unknown key 'evb' in library; did you mean 'ebv'?"),
        ("library:", "Libary:", "params.yml:3: unknown key 'Libary'; did you mean 'library'?"),
        ("ebv: 0.1", "ebv: lots", "params.yml:8: library.ebv: 'lots' is not a number"),
        ("ebv: 0.1", "ebv:", "params.yml:8: library.ebv: has no value"),
        ("ebv: 0.1", "ebv: 0\n  ebv: 1", "params.yml:9: the key 'ebv' is given twice"),
        ("  ebv", "\tebv", "params.yml:8: not valid YAML"),
        ("count: 3", "count: 1e9", "library.age: count: 1000000000 is out of range"),
        ("spacing: log", "spacing: lg", "did you mean 'log'?"),
        ("  output: library.h5\n", "", "params.yml:3: library.output is missing"),
        ("spectra/u.res", "v.res", "params.yml:5: library.filters.u.file: there is no file 'v.r"),
        ("library.h5", "./spectra/../spectra/u.res", "is also an input"),
        ("library.h5", "new/../spectra/u.res", "is also an input"),
        ("library.h5", "$GALMAP_UNSET/library.h5", "the variable GALMAP_UNSET is not set"),
        ("  preset: paper", "preset: paper", "check the indentation: another block has that key"),
        ("library.h5", "params.yml", "is the parameter file itself"),
        ("library.h5", "params.yml/library.h5", "cannot write"),
        ("library.h5", "spectra", "params.yml:10: library.output: 'spectra' is a directory"),
        ("library.h5", "new/", "'new/' is a directory"),
        ("ebv: 0.1", "<<: 0.1", "params.yml:8: '<<' takes a block"),
        ("ebv: 0.1", "ebv: " + "[" * 100000, "nested deeper than the limit of 32"),
        ("mock:", EXPONENTIAL_ALIASES + "mock:", "aliases expanded"),
    ],
    ids=lambda value: value[:24],
)
def test_invalid_parameter_is_rejected_with_its_location(runner, original, replacement, message):
    before = (runner.directory / "library.h5").read_bytes()
    assert message in runner.get_error_message("library", LIBRARY.replace(original, replacement))
    assert (runner.directory / "library.h5").read_bytes() == before
    assert not list(runner.directory.glob("*.partial"))


def test_non_utf8_parameter_file_is_rejected(galmap):
    path = galmap.directory / "params.yml"
    path.write_text(LIBRARY.replace("0.1", "0.1  # at 5500 Å"), "cp1252")
    assert re.search("params.yml:8: not plain text.*UTF-8", galmap.get_error_message("run", path))


def test_merge_keys_keep_order_and_explicit_keys_take_precedence(runner):
    merged = "{g: spectra/B.res, <<: [{u: a, V: spectra/V.res}, {V: b}], u: spectra/u.res}"
    log = runner("library", LIBRARY, "--dry-run", "--set", f"library.filters={merged}")
    assert re.findall(r"(\w):\s+file: spectra/(\w)", log) == [("g", "B"), ("u", "u"), ("V", "V")]


def test_output_directory_is_created_and_variable_is_expanded(runner, monkeypatch):
    monkeypatch.setitem(ENVIRONMENT, "SCRATCH", "s")
    runner("library", LIBRARY, "--set", "library.output=${SCRATCH}/$a.h5")
    assert runner.read_all_datasets("s/$a.h5") == runner.read_all_datasets("library.h5")


def test_many_ranks_give_one_message(runner):
    assert "did you mean 'seed'?" in runner.get_error_message(
        "library", LIBRARY, "--set", "sead=1", ranks=3
    )


def test_run_checks_every_section_before_it_starts(galmap):
    assert "som.library" in galmap.get_error_message(
        "run", LIBRARY + "som: {library: no.h5, output: m.h5}"
    )
    assert [path.name for path in galmap.directory.iterdir()] == ["params.yml"]


@pytest.mark.parametrize("ranks", [1, 2])
def test_run_finds_a_misnamed_column_before_it_starts(galmap, ranks):
    (galmap.directory / "survey.csv").write_text("id,z,f_a,e_a,f_b,e_b\n1,1,1,1,1,1\n")
    later_sections = """
som: {library: library.h5, output: som.h5}
fit:
  som: som.h5
  photometry: {path: survey.csv, unit: uJy, bands: {u: [f_a, e_a], r: [f_b, err_b]}}
  output: fit.h5
"""
    assert "no column 'err_b'" in galmap.get_error_message(
        "run", LIBRARY + later_sections, ranks=ranks
    )
    assert not list(galmap.directory.glob("*.h5"))


def test_dry_run_writes_nothing(galmap, runner):
    assert "an earlier stage writes its input" in galmap("run", LIBRARY, "--dry-run")
    assert [path.name for path in galmap.directory.iterdir()] == ["params.yml"]
    assert "GB of memory per rank" in runner("library", LIBRARY, "--dry-run")


def test_recorded_parameters_reproduce_the_output(runner):
    runner("library", LIBRARY, "--set", "library.output=a.h5", "--set", "library.ebv=[0, 0.3]")
    with h5py.File(runner.directory / "a.h5") as file:
        header = file["Header"].attrs
        assert (header["Code"], header["FormatVersion"], header["Complete"]) == (b"galmap", 2, 1)
        assert file["Code"].attrs["Version"].decode() in get_stdout("--version")
        assert file["Parameters"].attrs["library.ebv"] == b"[0, 0.3]"
        assert file["Models/age"].attrs["Units"] == b"yr"
        assert sorted(set(file["Models/age"])) == pytest.approx([1e8, 10**8.5, 1e9])
        recorded = file["Parameters"].attrs["yaml"].decode()
    runner("library", recorded, "--set", "library.output=b.h5")
    assert runner.read_all_datasets("a.h5") == runner.read_all_datasets("b.h5")


def test_resume_skips_finished_stages_only(galmap):
    galmap("run", LIBRARY)
    assert galmap("run", LIBRARY, "--resume").count("finished already") == 2
    log = galmap("run", LIBRARY, "--resume", "--set", "library.ebv=0.2")
    assert "mock: finished already" in log
    assert galmap.read("library.h5", "Models")["ebv"] == pytest.approx(0.2)
