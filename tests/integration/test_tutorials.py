"""Runs the code blocks of the tutorials, and compares the results with the pages and the truth.

The sections "With real data" run with samples of real data in place of the downloads.
"""

import csv
import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml
from astropy.table import Table
from conftest import ENVIRONMENT, PROGRAM, ROOT
from galmap.plots.command import main as run_plot_command
from matplotlib.figure import Figure

pytestmark = pytest.mark.unsanitized

REAL_DATA_HEADING = "\n## With real data\n"
PYTHON_HEADING = "\n## In Python\n"
NUMBER_PATTERN = re.compile(r"[-+]?\d+(?:\.\d+)?(?:e[-+]\d+)?")


def read_page(name):
    """Returns the text before and after the heading "With real data"."""
    return (ROOT / "doc" / name).read_text().partition(REAL_DATA_HEADING)[::2]


def parse_log_line(line):
    """Returns the words and the numbers of `line`, without its timestamp."""
    line = re.sub(r"^\[.*?\]", "", line)
    return NUMBER_PATTERN.sub("0", line).split(), list(map(float, NUMBER_PATTERN.findall(line)))


def check_quoted_output(quoted_output, output):
    """Numbers may differ a little, because rounding depends on the instruction set."""
    actual_lines = list(map(parse_log_line, output.splitlines()))
    for line in quoted_output.splitlines():
        words, numbers = parse_log_line(line)
        expected = words, pytest.approx(numbers, rel=0.1, abs=0.005)
        assert expected in actual_lines, f"no line like {line!r} in:\n{output}"


@pytest.fixture
def run_tutorial(galmap, monkeypatch, capfd):
    """Returns a function that runs a text's blocks in order, and returns its Python variables."""
    search_path = f"{PROGRAM.parent}:{os.environ['PATH']}"
    for name, value in (ENVIRONMENT | {"PATH": search_path}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(galmap.directory)
    # Figures are built but not rendered: rendering is slow, and the plot tests cover it.
    monkeypatch.setattr(Figure, "savefig", lambda _figure, path, **_options: Path(path).touch())

    def run_blocks(text):
        variables = {}
        for language, code in re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
            if language == "yaml":
                with Path(re.match(r"# (\S+\.yml)", code)[1]).open("a") as file:
                    file.write(code)
            elif code.startswith("galmap-plot "):
                monkeypatch.setattr("sys.argv", shlex.split(code))
                assert run_plot_command() == 0
            elif language == "sh":
                subprocess.run(["sh", "-ec", code], check=True, timeout=300)
            elif language == "python":
                exec(code, variables)
            else:
                assert language == "text"
                check_quoted_output(code, capfd.readouterr().out)

        for path in re.findall(r"`(\w+_plots/report.html)`", text):
            assert Path(path).is_file()
        plot_table = re.search(r"\| Plot \| Expect \|\n((?:\|.*\n)+)", text)[1]
        for row in plot_table.splitlines()[1:]:
            for name in re.findall("`(.*?)`", row.split("|")[1]):
                assert list(Path().glob(f"*_plots/{name.replace('<id>', '*')}.png")), name
        return variables

    return run_blocks


def compute_nmad(differences):
    return 1.48 * np.nanmedian(np.abs(differences))


def test_painting(galmap, run_tutorial):
    run_tutorial(read_page("tutorial-painting.md")[0])
    painted, true = galmap.read("galaxies.h5", "Galaxies"), galmap.read("hydro.h5", "Halos")
    assert len(painted["id"]) == 50000

    def compute_mass_percentiles(galaxies, min_halo_mass):
        halo_mass = galaxies["dm_mass"]
        is_in_bin = (halo_mass > min_halo_mass) & (halo_mass < 2 * min_halo_mass)
        return np.log10(np.percentile(galaxies["stellar_mass"][is_in_bin], [16, 50, 84]))

    for min_halo_mass in 1e11, 3e11, 1e12:
        expected = compute_mass_percentiles(true, min_halo_mass)
        assert compute_mass_percentiles(painted, min_halo_mass) == pytest.approx(expected, abs=0.07)

    edges = [1e7, 1e8, 1.3e9, 1e10, 1e12]
    density_ratios = (np.histogram(painted["stellar_mass"], edges)[0] / 74**3) / (
        np.histogram(true["stellar_mass"], edges)[0] / 35**3
    )
    assert density_ratios[0] < 0.5
    assert density_ratios[2:] == pytest.approx(1, abs=0.1)

    exported = Table.read("galaxies.fits", unit_parse_strict="silent")
    assert list(exported["id"]) == list(painted["id"][painted["stellar_mass"] >= 1.3e9])


def test_fitting(galmap, run_tutorial, tmp_path_factory, monkeypatch):
    command_text, python_text = read_page("tutorial-fitting.md")[0].split(PYTHON_HEADING)
    run_tutorial(command_text)
    true, fitted = galmap.read("survey.h5", "Galaxies"), galmap.read("properties.h5", "Galaxies")
    assert compute_nmad((fitted["redshift"] - true["redshift"]) / (1 + true["redshift"])) < 0.035
    mass_nmad = compute_nmad(fitted["log_stellar_mass"] - true["true_log_stellar_mass"])
    assert mass_nmad == pytest.approx(0.08, abs=0.01)
    is_unfitted = np.isnan(fitted["log_stellar_mass"])
    assert set(fitted["flags"][is_unfitted] & 8) == {8}
    assert np.any(fitted["flags"] & 64)

    known = galmap.read("known_redshift.h5", "Galaxies")
    known_nmad = compute_nmad(known["log_stellar_mass"] - true["true_log_stellar_mass"])
    assert known_nmad == pytest.approx(0.07, abs=0.005)

    monkeypatch.chdir(tmp_path_factory.mktemp("python"))
    variables = run_tutorial(python_text)
    for variable, expected in ("fitted", fitted), ("fitted_at_known_redshift", known):
        for name in expected.keys() - {"reference_redshift", "reference_log_stellar_mass"}:
            np.testing.assert_array_equal(variables[variable][name], expected[name], name)


def test_mock_survey(galmap, run_tutorial):
    run_tutorial(read_page("tutorial-mock-survey.md")[0])
    true, fitted = galmap.read("survey.h5", "Galaxies"), galmap.read("properties.h5", "Galaxies")
    assert (true["ra"].min(), true["ra"].max()) == pytest.approx((149.85, 150.15), abs=0.002)
    assert 23.9 - 2.5 * np.log10(true["f_i"].min()) == pytest.approx(24, abs=0.01)
    np.testing.assert_array_equal(fitted["ra"], true["ra"])
    assert compute_nmad((fitted["redshift"] - true["redshift"]) / (1 + true["redshift"])) < 0.025
    mass_bias = np.median(fitted["log_stellar_mass"] - true["true_log_stellar_mass"])
    assert mass_bias == pytest.approx(-0.07, abs=0.01)
    # The page's explanation of that bias.
    assert np.median(fitted["log_age"] - true["true_log_age"]) < 0
    assert np.median(fitted["ebv"] - true["true_ebv"]) > 0


def run_real_data_commands(galmap, page, *flags):
    text = read_page(page)[1].replace("\\\n", "")
    commands = re.findall(r"^(?:mpirun -np \d+ )?galmap (\w+ run/.*)", text, re.MULTILINE)
    assert commands
    for stage, params, *page_flags in (shlex.split(line, comments=True) for line in commands):
        galmap(stage, ROOT / params, *page_flags, *flags)


def create_symlink(galmap, name, target):
    (galmap.directory / name).parent.mkdir(parents=True, exist_ok=True)
    (galmap.directory / name).symlink_to(target)


def test_mdpl2(galmap, data):
    groups = data / "halos/hydro/tng100-1_groups_repacked.hdf5"
    create_symlink(galmap, "data/tng100/fof_subhalo_tab_099.0.hdf5", groups)
    query = re.search("SELECT (.*)", (ROOT / "doc/tutorial-painting.md").read_text())[1].split(", ")
    with (data / "halos/cosmosim/mdpl2_trees_four.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["MDPL2__Rockstar__snapnum"] == "125"]
    query_result = {name: [row[f"MDPL2__Rockstar__{name}"] for row in rows] for name in query}
    (galmap.directory / "data/mdpl2").mkdir()
    Table(query_result).write(galmap.directory / "data/mdpl2/query.csv")

    # Neither sample is a whole box, so neither has a usable environment.
    internal = "train.inputs=[dm_mass, velocity_dispersion, vmax, spin]"
    run_real_data_commands(
        galmap, "tutorial-painting.md", "--set", internal, "--set", "train.trees=5"
    )
    galaxies = galmap.read("output/mdpl2/galaxies.h5", "Galaxies")
    assert sorted(galaxies["id"]) == sorted(map(int, query_result["rockstarId"]))
    assert 0.003 < np.median(galaxies["stellar_mass"] / galaxies["dm_mass"]) < 0.03


def test_cosmos(galmap, data):
    """The catalogue is synthetic: models of 1e10 Msun under COSMOS2015's column names."""
    create_symlink(galmap, "data/bc03", data / "sed/bc03/ssp_2003")
    create_symlink(galmap, "data/filters", data / "sed/filters/cosmos")
    example = ROOT / "run/cosmos2015.yml"
    coarse = ["--set", "library.tau=[1e9, 3e9]", "--set", "som.shape=[12, 10]"]
    galmap("library", example, *coarse)
    models = galmap.read("output/cosmos2015/library.h5", "Models")
    magnitudes = models["magnitude"][20] - 2.5 * np.log10(1e10 / models["stellar_mass"])[:, None]
    magnitudes = magnitudes[::40]

    catalogue = Table({"NUMBER": np.arange(len(magnitudes)) + 1})
    for name, value in {"PHOTOZ": 1.0, "OFFSET": 0.0, "EBV": 0.0, "MASS_MED": 10.0}.items():
        catalogue[name] = value
    bands = yaml.safe_load(example.read_text())["fit"]["photometry"]["bands"].values()
    for band, column in zip(bands, magnitudes.T, strict=True):
        catalogue[band["flux"]], catalogue[band["error"]] = column - band.get("offset", 0), 0.05
    catalogue.write(galmap.directory / "data/COSMOS2015.fits")

    run_real_data_commands(galmap, "tutorial-fitting.md", *coarse)
    exported = Table.read(galmap.directory / "output/cosmos2015/properties.fits")
    assert list(exported["id"]) == list(catalogue["NUMBER"])
    assert np.median(np.abs(exported["log_stellar_mass"] - 10)) < 0.1
