"""scripts/plot, on light cones and their surveys, and the demo that makes one."""

import shutil

import h5py
import lightcone_reference as reference
import numpy as np
import pytest
from conftest import ROOT
from figures import generate_plots
from galmap import InputError
from lightcones import BOX_SIZE, OMEGA_M, make_cone_params, make_galaxies, write_series
from test_plot import run_plot

pytestmark = pytest.mark.unsanitized

GALAXY_COUNT = 3000


@pytest.fixture(scope="module")
def runner(module_galmap):
    """Writes a cone, observed tables, and a survey with r = 25 - log10 stellar mass."""
    directory = module_galmap.directory
    catalogues = write_series(directory, {z: make_galaxies(GALAXY_COUNT, 1) for z in (0, 0.1)})
    params = make_cone_params(catalogues, redshift=[0, 0.15], ra=[315, 45], dec=[-30, 30])
    module_galmap("lightcone", params)
    shutil.copy(directory / "cone.h5", directory / "survey.h5")
    with h5py.File(directory / "survey.h5", "r+") as file:
        file["Header"].attrs["Kind"] = "synthetic photometry"
        file["Bands/name"], rows = [b"g", b"r"], file["Galaxies"]
        file["Bands/magnitude_limit"] = [np.nan, np.nan]
        rows["true_log_stellar_mass"] = log_mass = np.log10(rows.pop("stellar_mass")[()])
        for band, magnitude in ("g", 25.5 - log_mass), ("r", 25 - log_mass):
            rows[f"f_{band}"] = 10 ** (0.4 * (23.9 - magnitude))
            rows[f"e_{band}"] = np.ones_like(log_mass)
    (directory / "counts.data").write_text(
        "A\tr\t15\t10\t1\t5\nA\tK\t15\t99\t1\nB\tr\t16\t100\t9\n"
    )
    (directory / "smf_0.05z0.3.txt").write_text("9 0.25 1e-2 5e-3 2e-2\n10 0.25 1e-3 0 2e-3\n")
    (directory / "named.csv").write_text("stellar_mass,phi,error\n1e9,0.1,0.01\n")
    return module_galmap


def make_figures(runner, name, *observed):
    options = []
    for path, *keys in map(str.split, observed):
        options += ["--observed", runner.directory / path, *keys]
    plots = generate_plots(runner.directory / name, *options)
    return {name: plot.figure for name, plot in plots.items()}


def test_command_writes_every_plot_of_a_survey(runner):
    run_plot(runner, "survey.h5", "--observed", "counts.data")
    expected = "colours mass_functions number_counts redshift_distribution sky wedge"
    assert sorted(p.stem for p in runner.directory.glob("survey_plots/*.png")) == expected.split()


@pytest.mark.parametrize("name", ["cone.h5", "survey.h5"])
def test_mass_function_is_that_of_the_box(runner, name):
    tables = "smf_0.05z0.3.txt h=0.35", "named.csv h=0.7 redshift=0.1,0.12"
    axes = make_figures(runner, name, *tables)["mass_functions"].axes
    assert [ax.get_title() for ax in axes] == ["$z$ = 0.05 to 0.15", "$z$ = 0.1 to 0.12"]
    expected = np.log10(GALAXY_COUNT / 3 / (BOX_SIZE / 0.7) ** 3)
    for ax in axes:
        assert np.nanmedian(ax.lines[0].get_ydata()) == pytest.approx(expected, abs=0.03)
    has_completeness_line = any(line.get_linestyle() == ":" for line in axes[0].lines)
    assert has_completeness_line == (name == "cone.h5")
    points = axes[0].containers[0][0].get_xydata()
    np.testing.assert_allclose(points - np.log10([2**-2, 2**3]), [[9, -2], [10, -3]])


def test_counts_sky_and_redshifts_are_per_square_degree(runner):
    figures = make_figures(runner, "survey.h5", "counts.data")
    volume = np.pi / 2 / 3 * reference.compute_distance(OMEGA_M, 0.15) ** 3
    area = np.pi / 2 * np.degrees(1) ** 2
    density = GALAXY_COUNT * volume / BOX_SIZE**3 / area
    assert figures["sky"].axes[0].collections[0].get_array().mean() == pytest.approx(density, 0.03)
    values, edges, _ = figures["redshift_distribution"].axes[0].patches[0].get_data()
    assert values @ np.diff(edges) == pytest.approx(density, rel=0.03)
    g_ax, r_ax = figures["number_counts"].axes
    counts = dict(r_ax.lines[0].get_xydata())
    assert counts[15.5] == pytest.approx(np.log10(density / 6), abs=0.05)
    assert r_ax.containers[0][0].get_xydata().tolist() == [[15, 1], [16, 2]]
    assert not g_ax.containers
    assert np.nanmedian(figures["colours"].axes[0].lines[0].get_ydata()) == pytest.approx(0.5, 1e-4)


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("counts.data", "in no band of this file"),
        ("smf_0.05z0.3.txt", "specify the h"),
        ("named.csv h=0.7", "specify the table's range of redshift"),
        ("named.csv h=0.7 redshift=1,2", "but the cone spans 0 to 0.15"),
    ],
)
def test_unusable_observations_are_rejected(runner, table, expected):
    with pytest.raises(InputError, match=expected):
        make_figures(runner, "cone.h5", table)


def test_demo_chain_recovers_the_cone_on_two_ranks(galmap):
    galmap("run", ROOT / "run/demo-survey.yml", "--threads", "1", ranks=2)
    cone, survey, fitted = (
        galmap.read(f"output/demo/chain/{name}.h5", "Galaxies")
        for name in ("cone", "survey", "properties")
    )
    truth = {name: values[fitted["id"]] for name, values in cone.items()}
    assert len(fitted["id"]) == len(survey["id"]) > 5000
    assert set(truth["snapshot"]) == {0, 1, 2}
    np.testing.assert_array_equal(fitted["ra"], truth["ra"])
    errors = (fitted["redshift"] - truth["redshift"]) / (1 + truth["redshift"])
    assert np.median(abs(errors)) < 0.03
    assert np.median(abs(fitted["log_stellar_mass"] - np.log10(truth["stellar_mass"]))) < 0.25
    figures = make_figures(galmap, "output/demo/chain/survey.h5")
    limits = [
        [line.get_xdata()[0] for line in ax.lines if line.get_label() == "Magnitude limit"]
        for ax in figures["number_counts"].axes
    ]
    assert limits == [[], [], [], [24], [], []]
