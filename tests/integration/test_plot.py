"""scripts/plot and galmap.plot, on the outputs of the photometric chain."""

import base64
import re
import shutil
import subprocess
import sys

import h5py
import matplotlib
import numpy as np
import pytest
import yaml
from conftest import ROOT
from figures import generate_plots
from galmap import InputError, plot

pytestmark = pytest.mark.unsanitized

MARKUP_LABEL = "<b>$x^^$"


@pytest.fixture(scope="module")
def runner(module_galmap):
    """Runs a reduced demo-photometry.yml, with a band name that contains markup."""
    text = (ROOT / "run/demo-photometry.yml").read_text().replace("output/demo/", "")
    params = yaml.safe_load(text.replace(" u: ", f" '{MARKUP_LABEL}': "))
    params["mock"]["photometry"]["count"] = 200
    params["som"]["shape"] = [16, 12]
    params["fit"]["pdfs"] = [5]
    params["calibrate"] = {key: params["fit"][key] for key in ("som", "photometry")}
    params["calibrate"] |= {"trees": 10, "output": "calibration.h5"}
    module_galmap("run", params)
    return module_galmap


def run_plot(runner, *arguments, status=0):
    command = [sys.executable, "-W", "error::RuntimeWarning", ROOT / "scripts/plot", *arguments]
    process = subprocess.run(
        command, cwd=runner.directory, capture_output=True, text=True, check=False
    )
    assert process.returncode == status, process.stderr
    return process.stdout + process.stderr


@pytest.mark.parametrize(
    ("output", "figure_names"),
    [
        ("library", "colours models"),
        ("som", "map cells"),
        (
            "properties",
            "map occupancy comparison_log_stellar_mass band_residuals population galaxy_5",
        ),
        ("calibration", "scores correction"),
        ("survey", "galaxies"),
    ],
)
def test_report_embeds_every_figure(runner, output, figure_names):
    directory = runner.directory / f"{output}_plots"
    assert run_plot(runner, f"{output}.h5").split()[-1] == f"{output}_plots/report.html"
    page = (directory / "report.html").read_text()
    sources = re.findall(r'src="([^"]*)"', page)
    embedded = [
        base64.b64decode(source.removeprefix("data:image/png;base64,")) for source in sources
    ]
    assert embedded == [(directory / f"{name}.png").read_bytes() for name in figure_names.split()]
    assert "synthetic data" in page and MARKUP_LABEL not in page


def test_non_hdf5_file_is_rejected(runner):
    assert "not an HDF5 file" in run_plot(runner, "params.yml", status=2)


def test_galaxies_are_selected_by_name(runner):
    names = [f"../{MARKUP_LABEL}{row}" for row in range(200)]
    names[3] = "J1000+0221"
    shutil.copy(runner.directory / "survey.h5", runner.directory / "named_survey.h5")
    with h5py.File(runner.directory / "named_survey.h5", "r+") as file:
        del file["Galaxies/id"]
        file["Galaxies/id"] = np.array(names, "S")
    text = (ROOT / "run/demo-photometry.yml").read_text().replace("output/demo/", "")
    fit = yaml.safe_load(text.replace(" u: ", f" '{MARKUP_LABEL}': "))["fit"]
    fit["photometry"]["path"] = "named_survey.h5"
    del fit["compare"]
    runner("fit", {"fit": fit | {"pdfs": names[3:6], "output": "named.h5"}})
    run_plot(runner, "named.h5", "--galaxy", names[3], names[5])
    directory = runner.directory / "named_plots"
    assert {path.stem for path in directory.glob("galaxy_*")} == {
        "galaxy_J1000_0221",
        "galaxy_row_5",
    }
    assert MARKUP_LABEL not in (directory / "report.html").read_text()


def test_function_returns_the_report_and_leaves_matplotlib_unchanged(runner, tmp_path):
    from matplotlib import pyplot

    path = runner.directory / "calibration.h5"
    expected = plot(path, tmp_path / "expected").with_name("correction.png").read_bytes()
    with matplotlib.rc_context({"font.size": 30, "figure.facecolor": "red"}):
        settings = dict(dict.items(matplotlib.rcParams))
        report = plot(str(path), tmp_path / "actual", pdf=True)
        assert dict(dict.items(matplotlib.rcParams)) == settings
    assert pyplot.get_fignums() == []
    assert report == tmp_path / "actual/report.html" and report.with_name("scores.pdf").exists()
    assert report.with_name("correction.png").read_bytes() == expected


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("absent.h5", {}, "no such file"),
        ("properties.h5", {"galaxy": 6}, "galaxy 6 has no posterior"),
        ("som.h5", {"compare": {"path": "a.fits", "h": 0.7}}, "is a map"),
        ("som.h5", {"observed": [{"h": 0.7}]}, "a mapping with a 'path'"),
        ("calibration.h5", {"output": __file__}, "specify another output directory"),
    ],
)
def test_function_raises_input_error(runner, name, options, message):
    with pytest.raises(InputError, match=message):
        plot(runner.directory / name, **options)


@pytest.mark.parametrize("dataset", ["Bands/name", "Cells/slice_redshift"])
def test_fit_omits_an_unrelated_map_with_the_same_path(runner, tmp_path, monkeypatch, dataset):
    monkeypatch.chdir(tmp_path)
    with h5py.File(shutil.copy(runner.directory / "som.h5", tmp_path), "r+") as file:
        file[dataset][:] = file[dataset][:][::-1]
        file[dataset].attrs.pop("CRC32", None)
    plots = generate_plots(runner.directory / "properties.h5", last_name="occupancy")
    assert list(plots) == ["occupancy"]


def test_damaged_file_is_rejected(runner, tmp_path):
    path = shutil.copy(runner.directory / "som.h5", tmp_path)
    with h5py.File(path, "r+") as file:
        del file["Map/models"]
    with pytest.raises(InputError, match=r"corrupt.*models"):
        plot(path)


def test_galaxy_plot_draws_the_stored_spectrum(runner):
    ax = generate_plots(runner.directory / "properties.h5")["galaxy_5"].figure.axes[0]
    details = runner.read("properties.h5", "Details")
    x, y = next(line for line in ax.lines if "spectrum, $z$" in line.get_label()).get_data()
    assert x == pytest.approx(details["model_wavelength"][0] / 1e4)
    assert np.array_equal(y, details["model_spectrum"][0])


def test_galaxy_plot_says_that_an_old_fit_has_no_spectrum(tmp_path):
    shutil.unpack_archive(ROOT / "tests/stored/version-1.tar.gz", tmp_path)
    galaxy_plot = list(generate_plots(tmp_path / "properties.h5").values())[-1]
    labels = galaxy_plot.figure.axes[0].get_legend_handles_labels()[1]
    assert "No model spectrum is stored" in labels and "no model spectrum" in galaxy_plot.caption


def test_sfr_axes_stop_at_a_labelled_floor(runner, tmp_path):
    """A third of the galaxies are given the SFR of an old model with a short time scale."""
    fit, survey = (
        shutil.copy(runner.directory / n, tmp_path) for n in ("properties.h5", "survey.h5")
    )
    with h5py.File(fit, "r+") as file, h5py.File(survey, "r+") as survey_file:
        true_sfr = survey_file["Galaxies/true_log_sfr"]
        true_sfr[::3] = file["Galaxies/log_sfr"][::3] = -38
        file["Galaxies/reference_log_sfr"] = true_sfr[:]
        file.move("Comparison/log_stellar_mass", "Comparison/log_sfr")
        file["Details/log_ssfr_grid"][0] = np.linspace(-48, -8, 200)
        file["Details/log_ssfr_pdf"][0] = 1 / 40
        for dataset in (true_sfr, file["Galaxies/log_sfr"]):
            dataset.attrs.pop("CRC32", None)
    plots = generate_plots(fit) | generate_plots(survey)
    for name in ("population", "comparison_log_sfr"):
        ax = plots[name].figure.axes[0]
        assert ax.get_ylim()[0] > -8 and "are drawn" in ax.get_title()
    for name, label, floor in [("galaxy_5", "sSFR", -14), ("galaxies", "true_log_sfr", -6)]:
        ax = next(ax for ax in plots[name].figure.axes if label in ax.get_xlabel())
        assert ax.get_xlim()[0] > floor - 1 and f"below {floor}" in ax.get_title()


def test_comparison_shows_every_outlier(runner, tmp_path):
    path = shutil.copy(runner.directory / "properties.h5", tmp_path)
    with h5py.File(path, "r+") as file:
        file["Galaxies/reference_log_stellar_mass"][:5] = file["Galaxies/log_stellar_mass"][:5] - 3
        file["Galaxies/reference_log_stellar_mass"].attrs.pop("CRC32", None)
    name = "comparison_log_stellar_mass"
    figure = generate_plots(path, last_name=name)[name].figure
    figure.draw_without_rendering()
    top, bottom = figure.axes
    assert "Outliers" in top.get_title() and not top.texts
    assert top.title.get_window_extent().y0 >= top.get_window_extent().y1
    for ax in (top, bottom):
        y = np.concatenate([points.get_offsets()[:, 1] for points in ax.collections])
        assert len(y) == 200 and np.all(
            (y >= ax.get_ylim()[0] - 1e-6) & (y <= ax.get_ylim()[1] + 1e-6)
        )
    assert np.isclose(y, bottom.get_ylim()[1]).sum() >= 5
