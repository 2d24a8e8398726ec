"""scripts/plot on halos, forests and painted catalogues: checks the plotted values."""

import gzip
import shutil
import subprocess
import sys

import h5py
import numpy as np
import pytest
from astropy.table import Table
from conftest import ROOT
from figures import generate_plots, open_source
from galmap import InputError
from galmap.plots import overlays, population
from galmap.plots.options import Overlay

pytestmark = pytest.mark.unsanitized

BOX, H = 50, 0.6777
VOLUME = (BOX / H) ** 3
MARKUP_LABEL = "_<b>$x^^$"


@pytest.fixture(scope="module")
def runner(module_galmap):
    hydro = {"path": "hydro.h5", "format": "galmap"}
    mock = {
        "hydro": {"count": 3000, "output": "hydro.h5"},
        "dark": {"count": 10000, "box_size": BOX, "output": "dark.h5"},
    }
    train = {
        "halos": hydro,
        "inputs": ["dm_mass", "velocity_dispersion", "vmax", "spin"],
        "targets": ["gas_mass", "stellar_mass", "sfr", "mag_g", "mag_r"],
        "trees": 8,
        "studies": ["ablation", "importances", "learning_curves", "bands", "inputs"],
        "snapshots": [hydro],
        "output": "forest.h5",
    }
    paint = {"halos": hydro | {"path": "dark.h5"}, "forest": "forest.h5", "output": "galaxies.h5"}
    module_galmap("run", {"mock": {"halos": mock}, "train": train, "paint": paint})
    return module_galmap


@pytest.fixture(autouse=True)
def change_directory(runner, monkeypatch):
    monkeypatch.chdir(runner.directory)


@pytest.fixture(scope="module")
def galaxies(runner):
    return runner.read("galaxies.h5", "Galaxies")


def get_curve(ax, label):
    return next(line for line in ax.lines if line.get_label() == label).get_data()


def compute_log_density(values, centres, volume):
    width = centres[1] - centres[0]
    edges = np.append(centres - width / 2, centres[-1] + width / 2)
    counts = np.histogram(np.log10(values[values > 0].astype(float)), edges)[0]
    return np.log10(np.where(counts, counts, np.nan) / (width * volume))


def assert_same_counts(actual, expected, names):
    """Allows a total difference of 4, for values that rounding moves across a bin edge."""
    for name in names:
        actual_histogram, expected_histogram = actual.histograms[name], expected.histograms[name]
        assert actual_histogram.edges == pytest.approx(expected_histogram.edges)
        assert np.abs(actual_histogram.counts - expected_histogram.counts).sum() <= 4, name


def test_catalogue_is_plotted_from_histograms_without_rows(runner):
    shutil.copy("galaxies.h5", "no_rows.h5")
    with h5py.File("no_rows.h5", "a") as file:
        del file["Galaxies"]
    plot_command = [
        sys.executable,
        "-W",
        "error::RuntimeWarning",
        ROOT / "scripts/plot",
        "no_rows.h5",
    ]
    subprocess.run([*plot_command, "--compare", "hydro.h5", f"label={MARKUP_LABEL}"], check=True)
    assert {path.stem for path in runner.directory.glob("no_rows_plots/*.png")} == {
        *["distributions", "halo_mass_function", "stellar_mass_density", "slice", "matching"],
        *["stellar_against_halo", "ssfr_against_stellar"],
    }
    page = (runner.directory / "no_rows_plots/report.html").read_text()
    assert "synthetic" in page and "<b>" not in page


def test_catalogue_plots_match_rows(galaxies):
    plots = generate_plots("galaxies.h5", "--compare", "hydro.h5", f"label={MARKUP_LABEL}")
    for name, column in [
        ("stellar_mass_density", "stellar_mass"),
        ("halo_mass_function", "dm_mass"),
    ]:
        x, y = get_curve(plots[name].figure.axes[0], "Painted")
        assert y == pytest.approx(
            compute_log_density(galaxies[column], x, VOLUME), abs=0.01, nan_ok=True
        )

    with h5py.File("galaxies.h5") as file:
        expected_limit = np.log10(file["Header"].attrs["CompleteStellarMass"])
    x, _ = get_curve(plots["stellar_mass_density"].figure.axes[0], "Completeness limit")
    assert x[0] == pytest.approx(expected_limit)

    ax, residual_ax = plots["halo_mass_function"].figure.axes
    (x, painted), (_, training) = get_curve(ax, "Painted"), get_curve(ax, "Training set")
    assert residual_ax.lines[0].get_ydata() == pytest.approx(painted - training, nan_ok=True)
    well_sampled = (x > 11) & (x < 12)
    assert np.mean((painted - training)[well_sampled]) == pytest.approx(0, abs=0.07)
    assert any("x^^" in text.get_text() for text in ax.figure.legends[0].get_texts())

    x, y = plots["stellar_against_halo"].figure.axes[1].containers[0].lines[0].get_data()
    is_in_bin = (np.abs(np.log10(galaxies["dm_mass"]) - x[2]) < 0.15) & (
        galaxies["stellar_mass"] > 0
    )
    assert y[2] == pytest.approx(np.log10(np.median(galaxies["stellar_mass"][is_in_bin])), abs=0.02)

    image = plots["slice"].figure.axes[0].images[0].get_array()
    is_in_region = (
        (galaxies["z"] < 20) & (galaxies["x"] < BOX / 2) & (galaxies["stellar_mass"] >= 1e8)
    )
    mass = image[:, : len(image) // 2].sum() * (BOX / len(image)) ** 2
    assert mass == pytest.approx(galaxies["stellar_mass"][is_in_region].sum(), rel=0.01)


@pytest.mark.parametrize("estimate", ["histograms", "rows"])
def test_quenched_galaxies_are_drawn_and_counted_in_medians(runner, estimate):
    """The SFR of most galaxies above 1e10 Msun is 0 or tiny."""
    shutil.copy("hydro.h5", "quenched.h5")
    with h5py.File("quenched.h5", "r+") as file:
        mass, sfr = file["Halos/stellar_mass"][:], file["Halos/sfr"]
        sfr[:] = mass * np.where(mass > 1e10, np.resize([0, 1e-30, 0, 1e-10], len(mass)), 1e-10)
        sfr.attrs.pop("CRC32", None)
    path, group = "quenched.h5", "Halos"
    if estimate == "histograms":
        halos, targets = {"path": path, "format": "galmap"}, ["stellar_mass", "sfr"]
        train = {"halos": halos, "targets": targets, "trees": 2, "output": "q.h5"}
        path, group = "quenched_galaxies.h5", "Galaxies"
        runner("run", {"train": train, "paint": {"halos": halos, "forest": "q.h5", "output": path}})
    rows = runner.read(path, group)
    mass, sfr = (rows[name][rows["stellar_mass"] > 0] for name in ("stellar_mass", "sfr"))
    plot = generate_plots(path, last_name="ssfr_against_stellar")["ssfr_against_stellar"]
    ax = plot.figure.axes[estimate == "histograms"]
    percentage, _, note = ax.texts[0].get_text().partition("%")
    assert float(percentage) == pytest.approx(100 * np.mean(sfr < 1e-14 * mass), rel=0.01)
    assert "SFR = 0" in note and ax.get_ylim()[0] < -14.1
    x, median = ax.containers[0].lines[0].get_data()
    assert median[np.argmax(x > 10.2)] == pytest.approx(-14.05, abs=0.05)
    assert median[np.argmax(x > 9)] == pytest.approx(-10, abs=0.15)
    if estimate == "histograms":
        means_ax = plot.figure.axes[2]
        assert [text.get_text() for text in means_ax.texts] == ["Means exclude SFR = 0"]
        assert "Training set, median" in ax.get_legend_handles_labels()[1]
        assert "Training set, median" not in means_ax.get_legend_handles_labels()[1]


def test_forest_plots_match_scores(runner):
    plots = generate_plots("forest.h5")
    assert list(plots) == [
        *["predicted_against_true", "accuracy", "distributions", "stellar_against_halo"],
        *[
            "ssfr_against_stellar",
            "clustering",
            "importances",
            "importances_in_time",
            "learning_curves",
        ],
        *["bands", "ablation", "further_inputs"],
    ]
    scores = runner.read("forest.h5", "Scores")
    for ax, rmse in zip(plots["accuracy"].figure.axes, scores["rmse"], strict=True):
        assert float(ax.texts[0].get_text().split()[2]) == pytest.approx(rmse, abs=6e-4)
    zero_fraction = np.mean(runner.read("forest.h5", "Test/Truth")["sfr"] == 0)
    assert plots["accuracy"].figure.axes[2].get_title().startswith(f"{100 * zero_fraction:.3g}%")
    assert plots["predicted_against_true"].figure.axes[1].get_title() == "Baseline"
    pearson = runner.read("forest.h5", "Studies/LearningCurves")["pearson"][:, 1]
    assert plots["learning_curves"].figure.axes[1].lines[0].get_ydata() == pytest.approx(pearson)
    x, y = get_curve(plots["distributions"].figure.axes[2], "Truth")
    assert np.nansum(10**y) * (x[1] - x[0]) == pytest.approx(1, abs=0.01)


def test_halo_catalogue_plots(runner):
    plots = generate_plots("dark.h5")
    assert list(plots) == ["halo_mass_function", "inputs", "slice"]
    x, y = get_curve(plots["halo_mass_function"].figure.axes[0], "Catalogue")
    masses = runner.read("dark.h5", "Halos")["dm_mass"]
    assert y == pytest.approx(compute_log_density(masses, x, VOLUME), abs=0.01, nan_ok=True)


def test_forest_without_test_rows_and_means_only_catalogue_are_plotted(runner):
    halos = {"path": "hydro.h5", "format": "galmap"}
    train = {"halos": halos, "targets": ["sfr"], "trees": 2, "test_fraction": 0, "output": "f.h5"}
    paint = {"halos": halos, "forest": "f.h5", "estimates": ["mean"], "output": "means.h5"}
    runner("run", {"train": train, "paint": paint})
    assert list(generate_plots("f.h5")) == ["distributions", "importances"]
    assert get_curve(generate_plots("means.h5")["distributions"].figure.axes[0], "Painted (means)")


def write_external_catalogue(galaxies, name):
    table = Table()
    table["Mstar"] = galaxies["stellar_mass"].astype(float) * H / 1e10
    table["SFR"] = galaxies["sfr"].astype(float) * H * 1e9
    table["logMh"] = np.log10(galaxies["dm_mass"].astype(float))
    if name in ("sam.fits", "sam.fits.gz", "sam.ecsv"):
        table.write(name)
    elif name == "compound.h5":
        table.write(name, path="model/galaxies")
    elif name == "columns.h5":
        with h5py.File(name, "w") as file:
            file.create_group("z0").update({key: table[key] for key in table.colnames})
    elif name == "sam.dat.gz":
        with gzip.open(name, "wt") as file:
            np.savetxt(file, table.as_array(), header="A model's SFR\nMstar SFR logMh")
    else:
        lines = [";".join(f"{value:.12e}" for value in row) for row in table.as_array()]
        text = "\r\n".join(["A model;;", '"MSTAR";"SFR";"LOGMH"', *lines[:5], ";;", *lines[5:]])
        with open(name, "wb") as file:
            file.write(text.replace("e+", "D+").encode("utf-8-sig"))


@pytest.mark.parametrize(
    "name",
    ["sam.fits", "sam.fits.gz", "sam.ecsv", "compound.h5", "columns.h5", "sam.dat.gz", "sam.csv"],
)
def test_comparison_in_other_units_matches_stored_histograms(galaxies, name, monkeypatch):
    monkeypatch.setattr(population, "CHUNK_ROW_COUNT", 3000)
    write_external_catalogue(galaxies, name)
    keys = ["stellar_mass=Mstar:1e10 Msun/h", "sfr=SFR:Msun/h/Gyr", "dm_mass=logMh:log Msun"]
    painted = open_source("galaxies.h5")
    actual = overlays.load_comparison(Overlay.parse([name, f"box={BOX}", f"h={H}", *keys]), painted)
    assert actual.volume == pytest.approx(VOLUME)
    names = ["stellar_mass", "sfr", "dm_mass", *population.RELATIONS]
    assert_same_counts(actual, population.load_catalogue(painted, ""), names)


def test_partial_box_has_no_number_densities(runner, galaxies):
    subsample = galaxies["dm_mass"][::3]
    np.savetxt("part.txt", subsample, header="dm_mass")
    options = ["--compare", "part.txt", f"box={BOX}", f"h={H}"]
    plot = generate_plots("dark.h5", *options, last_name="halo_mass_function")["halo_mass_function"]
    ax = plot.figure.axes[0]
    assert "Mpc" not in ax.get_ylabel() and "of the halos that a whole box" in plot.caption
    assert get_curve(ax, "part (partial)")[1][2] == pytest.approx(
        get_curve(ax, "Catalogue")[1][2], abs=0.05
    )

    shutil.copy("dark.h5", "wide.h5")
    with h5py.File("wide.h5", "a") as file:
        file["Header"].attrs["BoxSize"] = 2.0 * BOX
    (runner.directory / "hmf.txt").write_text("dm_mass phi\n1e12 0.004\n")
    observed = ["--observed", "hmf.txt", "h=0.7"]
    with pytest.raises(InputError, match=r"only \d+% of the halos.*--volume"):
        generate_plots("wide.h5", *observed)
    plots = generate_plots("wide.h5", *observed, "--volume", BOX**3, last_name="dm_mass_density")
    x, y = plots["dm_mass_density"].figure.axes[0].lines[0].get_data()
    assert y == pytest.approx(
        compute_log_density(galaxies["dm_mass"], x, VOLUME), abs=0.01, nan_ok=True
    )


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("stellar_mass,phi,error\n2e10,0.003,0.001\n", "h=0.5"),
        ("M,n,error\n5e9,0.024,0.008\n", "h=1|stellar_mass=M:Msun|phi=n:Mpc^-3"),
        (
            "M,n,e\n9.69897,24,8\n",
            "h=0.7|stellar_mass=M:log Msun/h^2|phi=n:1e-3 h^3 Mpc^-3|error=e",
        ),
    ],
)
def test_observations_are_converted_to_catalogue_h(runner, text, keys):
    (runner.directory / "observed.csv").write_text(text)
    observation = overlays.load_observation(
        Overlay.parse(["observed.csv", *keys.split("|")]), open_source("galaxies.h5")
    )
    assert 10**observation.x_values == pytest.approx([5e9 / H**2], rel=1e-5)
    bounds = np.concatenate([observation.y_low, observation.y_values, observation.y_high])
    assert 10**bounds == pytest.approx(np.array([0.016, 0.024, 0.032]) * H**3)


@pytest.mark.parametrize(
    "text",
    [
        "# stellar_mass in Msun\n# stellar_mass phi error\n# Table 2\n1e10 3e-3 1e-3\n1e11 -- 0\n",
        "Müller's phi\r\n\r\nName;Stellar_Mass;PHI\r\nÅ b;1.0D+10;0.003\r\n;;\r\nc;1e11;#N/A",
        "id\tstellar_mass\tphi\nNGC 1\t1e10\t0.003\nNGC 2\t1e11\t\n",
        '"stellar_mass", "phi"\r1e10, 0.003\r1e11, NA\r',
    ],
)
def test_text_table_is_read_as_people_save_it(runner, text):
    (runner.directory / "saved.txt").write_bytes(text.encode("utf-8-sig"))
    spec = Overlay.parse(["saved.txt", f"h={H}"])
    observation = overlays.load_observation(spec, open_source("galaxies.h5"))
    assert observation.x_values == pytest.approx([10, 11])
    assert 10**observation.y_values == pytest.approx([0.003, np.nan], nan_ok=True)


def test_units_that_a_file_states_are_used(runner):
    units = {"stellar_mass": "dex(solMass)", "phi": "1e-3 Mpc-3 dex-1"}
    Table({"stellar_mass": [10.0], "phi": [3.0]}, units=units).write("stated.ecsv")
    spec = Overlay.parse(["stated.ecsv", f"h={H}"])
    observation = overlays.load_observation(spec, open_source("galaxies.h5"))
    assert [*observation.x_values, *10**observation.y_values] == pytest.approx([10, 0.003])


def test_observed_relation_is_plotted(runner):
    (runner.directory / "sequence.txt").write_text("M S low high\n10 -10.2 0.1 0.3\n")
    keys = ["stellar_mass=M:log Msun", "ssfr=S:log 1/yr", "error_low=low", "error_high=high"]
    plots = generate_plots("hydro.h5", "--observed", "sequence.txt", f"h={H}", *keys)
    points = plots["ssfr_against_stellar"].figure.axes[0].containers[-1]
    assert points.lines[2][0].get_segments()[0].ravel() == pytest.approx([10, -10.3, 10, -9.9])


@pytest.mark.parametrize(
    ("option", "keys", "message"),
    [
        ("--compare", "stellar_mass=M", "specify the unit of M"),
        ("--compare", "stellar_mass=M:Msun", "median stellar_mass of 10.5 is implausible"),
        ("--compare", "stellar_mass=M:log Msun/h", "needs h="),
        ("--compare", "stellar_mass=M:km", "not a unit of stellar_mass"),
        ("--compare", "stellar_mass=M:log Msun|sfr=Q:Msun/yr", "has no column Q"),
        ("--compare", "stellar_mass=comma:log Msun", "row 1 of comma is '10,5'"),
        ("--compare", "stars=M", "one of the keys label"),
        ("--compare", "box=100", "requires h="),
        ("--observed", "stellar_mass=M:log Msun", "specify the h"),
        ("--observed", "h=70", "h=70 is not a number from 0 to 2"),
        ("--observed", "h=0.7|stellar_mass=M:log Msun", "phi is negative"),
    ],
)
def test_invalid_overlay_is_rejected(runner, option, keys, message):
    (runner.directory / "bad.csv").write_text("M;phi;comma\n10.5;-2.5;10,5\n")
    with pytest.raises(InputError, match=message):
        generate_plots("galaxies.h5", option, "bad.csv", *keys.split("|"))


def test_caption_quotes_a_label_verbatim(tmp_path):
    path = tmp_path / "other.csv"
    Table({"stellar_mass": np.geomspace(1e8, 1e11, 50)}).write(path)
    arguments = "galaxies.h5", "--compare", path, r"label=a$b\$c"
    caption = generate_plots(*arguments, last_name="distributions")["distributions"].caption
    assert r" a$b\$c: box= is not specified." in caption


def test_overlay_on_forest_is_rejected():
    with pytest.raises(InputError, match="is a forest"):
        generate_plots("forest.h5", "--compare", "hydro.h5")


def test_xml_mass_function_uses_stored_h(runner):
    columns = {"mass": 10, "massFunction": 0.004, "lowerError": 0.001, "upperError": 0.002}
    text = "".join(
        f"<{name}><units>Mpc^-3 dex^-1</units><datum>{value}</datum>"
        f"<scaling>{'log10' if name == 'mass' else 'linear'}</scaling></{name}>\n"
        for name, value in columns.items()
    )
    (runner.directory / "synthetic.xml").write_text(
        "<dataSets><cosmology><hubble>100</hubble></cosmology>\n"
        f"<massFunction><columns>\n{text}</columns></massFunction></dataSets>\n"
    )
    observation = overlays.load_observation(
        Overlay.parse(["synthetic.xml"]), open_source("galaxies.h5")
    )
    assert 10**observation.x_values == pytest.approx([1e10 / H**2])
    bounds = np.concatenate([observation.y_low, observation.y_values, observation.y_high])
    assert 10**bounds == pytest.approx(np.array([0.003, 0.004, 0.006]) * H**3)


def test_real_gama_mass_function(data):
    path = data / "halos/observed/Stellar_Mass_Function_GAMA_2012.xml"
    observation = overlays.load_observation(Overlay(path), open_source("galaxies.h5"))
    assert len(observation.x_values) == 27 and observation.label.startswith("Baldry")
    assert observation.x_values[0] == pytest.approx(6.25 + 2 * np.log10(0.7 / H))
    assert 10 ** observation.y_high[0] == pytest.approx((31.1e-3 + 21.6e-3) * (H / 0.7) ** 3)


@pytest.mark.parametrize(
    ("path", "kind", "is_complete"),
    [
        ("rockstar/foggie_z0/out_0.list", "rockstar", True),
        ("hydro/tng100-1_groups_repacked.hdf5", "subfind", False),
    ],
)
def test_real_partial_box_is_detected(runner, data, path, kind, is_complete):
    halos = {"path": data / "halos" / path, "format": kind}
    runner(
        "features", {"features": {"halos": halos, "inputs": ["dm_mass"], "output": f"{kind}.h5"}}
    )
    assert (
        population.load_catalogue(open_source(f"{kind}.h5"), "").volume is not None
    ) == is_complete
