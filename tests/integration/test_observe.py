"""The `observe` stage and `fit.prior.population`, on synthetic spectra and galaxies."""

import itertools
import shutil
import subprocess

import h5py
import numpy as np
import pytest
import yaml
from astropy.cosmology import FlatLambdaCDM
from astropy.table import Table
from conftest import ENVIRONMENT, PROGRAM, ROOT
from lightcones import OMEGA_M, write_snapshot
from observe_reference import Library
from scipy import stats

BANDS = ["u", "B", "V", "r", "i", "z"]
EBV_GRID = [0, 0.02, 0.04, 0.07, 0.1, 0.15, 0.2, 0.3, 0.5]
COSMOLOGY = FlatLambdaCDM(65, OMEGA_M)
GALAXY_COUNT = 20000


def make_library_section(**options):
    return {
        "ssp": "spectra/*.ised",
        "filters": {band: f"spectra/{band}.res" for band in BANDS},
        "redshift": {"min": 0, "max": 2, "count": 21},
        "sfh": ["delayed", "quenched"],
        "tau": [4e8, 2e9, 1e10],
        "age": [1e8, 5e8, 1e9, 2e9, 3e9, 5e9, 7e9, 1e10, 1.2e10],
        "dust": "calzetti",
        "ebv": EBV_GRID,
        "output": "library.h5",
    } | options


@pytest.fixture(scope="module")
def library(module_galmap):
    params = {"mock": {"spectra": {"output": "spectra"}}, "library": make_library_section()}
    module_galmap("run", params, "--threads", "1")
    return Library(module_galmap.directory / "library.h5")


def make_galaxies(library, count, seed, max_redshift=1.9):
    """The columns of a light cone, scattered about the library's dust-free models."""
    random = np.random.default_rng(seed)
    columns = library.describe_models(random.choice(library.dust_free, count))
    log_mass = random.uniform(8, 11.5, count)
    for name, values in columns.items():
        if name.startswith("mag_"):
            columns[name] = values - 2.5 * log_mass + random.normal(0, 0.02, count)
        else:
            scale = 0 if name == "metallicity" else log_mass
            columns[name] = values * 10 ** (scale + random.normal(0, 0.1, count))
    columns = {name: np.float32(values) for name, values in columns.items()}
    z = max_redshift * random.random(count) ** 3
    return columns | {
        "id": np.arange(count) + (1 << 40),
        "halo_id": np.arange(count) // 4,
        "replica": np.arange(count) % 2,
        "snapshot": np.int32(np.arange(count) // 2 % 2),
        "ra": random.uniform(0, 360, count),
        "dec": random.uniform(-90, 90, count),
        "cosmological_redshift": z,
        "redshift": z + (1 + z) * random.normal(0, 1e-3, count),
    }


def write_cone(galmap, name, columns):
    path = galmap.directory / name
    return write_snapshot(path, None, columns, has_cells=False, Kind="light cone", h=COSMOLOGY.h)


@pytest.fixture(scope="module")
def cone(module_galmap, library):
    columns = make_galaxies(library, GALAXY_COUNT, 1)
    write_cone(module_galmap, "cone.h5", columns)
    return columns


def make_params(**options):
    section = {"galaxies": "cone.h5", "library": "library.h5", "output": "survey.h5"}
    return {"observe": section | options}


def run_observe(galmap, **options):
    galmap("observe", make_params(**options), "--threads", "1")
    return galmap.read(options.get("output", "survey.h5"), "Galaxies")


def stack_bands(survey, prefix):
    return np.stack([np.float64(survey[f"{prefix}_{band}"]) for band in BANDS], axis=1)


def get_magnitudes(survey):
    return 23.9 - 2.5 * np.log10(stack_bands(survey, "f"))


@pytest.fixture(scope="module")
def noiseless(module_galmap, cone):
    return run_observe(module_galmap, output="noiseless.h5", carry=["stellar_mass", "halo_id"])


@pytest.mark.kernels
def test_fluxes_are_those_of_the_true_model(library, cone, noiseless):
    assert np.any(cone["redshift"] < 0)
    expected = library.compute_magnitudes(noiseless, cone["cosmological_redshift"], COSMOLOGY)
    np.testing.assert_allclose(get_magnitudes(noiseless), expected, atol=2e-4)
    for name in "id", "ra", "dec", "stellar_mass", "halo_id":
        np.testing.assert_array_equal(noiseless[name], cone[name])
    models = {
        name: values[noiseless["true_model"]]
        for name, values in library.models.items()
        if name != "magnitude"
    }
    log_ssfr = noiseless["true_log_sfr"] - noiseless["true_log_stellar_mass"]
    np.testing.assert_allclose(
        log_ssfr, np.log10(models["sfr"] / models["stellar_mass"]), atol=1e-5
    )
    np.testing.assert_allclose(10.0 ** noiseless["true_log_age"], models["age"], rtol=1e-5)
    np.testing.assert_allclose(noiseless["true_ebv"], models["ebv"], rtol=1e-6)
    for cosmology in COSMOLOGY, library.cosmology:
        assert np.all(models["age"] < cosmology.age(cone["redshift"].clip(0)).to_value("yr"))


@pytest.mark.kernels
def test_match_is_close_to_an_exhaustive_search(library, cone, noiseless):
    galaxies = {name: values[:3000] for name, values in cone.items()}
    galaxies["redshift"] = galaxies["redshift"].clip(0)
    scores = library.compute_scores(galaxies)
    selected = np.searchsorted(library.dust_free, noiseless["true_model"][:3000], "right") - 1
    excess = scores[np.arange(3000), selected] - scores.min(axis=1)
    assert np.mean(excess < 0.01) > 0.9
    assert np.mean(excess > 2) < 0.02


@pytest.mark.unsanitized
def test_snapshot_without_dust_returns_its_magnitudes(module_galmap, library):
    """The synthetic V and r filters resemble the standard bands, and V is in the Vega system."""
    columns = make_galaxies(library, 2000, 2)
    columns = {name: values for name, values in columns.items() if "redshift" not in name}
    write_snapshot(module_galmap.directory / "box.h5", 0, columns, has_cells=False)
    survey = run_observe(module_galmap, galaxies="box.h5", dust=0)
    assert not survey["redshift"].any() and not survey["true_ebv"].any()
    for band in "V", "r":
        residuals = get_magnitudes(survey)[:, BANDS.index(band)] - columns[f"mag_{band}"]
        assert np.sqrt(np.mean(residuals**2)) < 0.05

    columns["mag_U"] += 0.77
    columns["mag_B"] -= 0.11
    columns["mag_K"] += 1.86
    write_snapshot(module_galmap.directory / "box.h5", 0, columns, has_cells=False)
    in_ab = run_observe(module_galmap, galaxies="box.h5", dust=0, vega=[])
    assert np.mean(in_ab["true_model"] == survey["true_model"]) > 0.99


def test_dust_follows_the_relation(cone, noiseless):
    ssfr = 10.0 ** (noiseless["true_log_sfr"] - noiseless["true_log_stellar_mass"]) + 3e-12
    median = 0.06 * (cone["stellar_mass"] / 1e10) ** 0.35 * (ssfr / 1e-10) ** 0.3
    for low, high in itertools.pairwise(EBV_GRID):
        probability = stats.norm.sf(np.log10((low + high) / 2 / median) / 0.25)
        sigma = np.sqrt(np.sum(probability * (1 - probability)))
        assert abs(np.sum(noiseless["true_ebv"] > (low + high) / 2) - probability.sum()) < 4 * sigma


@pytest.mark.kernels
def test_noise_is_normal_and_independent(module_galmap, noiseless):
    depths = dict(zip(BANDS, np.linspace(24, 27, 6), strict=True))
    survey = run_observe(module_galmap, depth=depths, calibration=0.03, missing=0.1)
    flux, error = stack_bands(noiseless, "f"), stack_bands(survey, "e")
    is_measured = np.isfinite(error)
    assert np.array_equal(is_measured, np.isfinite(stack_bands(survey, "f")))
    assert abs(np.mean(is_measured) - 0.9) < 0.005
    expected = np.hypot(10 ** (0.4 * (23.9 - np.array([*depths.values()]))) / 5, 0.03 * flux)
    np.testing.assert_allclose(error[is_measured], expected[is_measured], rtol=1e-5)
    deviates = ((stack_bands(survey, "f") - flux) / error)[is_measured.all(axis=1)]
    assert stats.kstest(deviates.ravel(), "norm").pvalue > 1e-3
    assert np.abs(np.corrcoef(np.c_[deviates, deviates**2].T) - np.eye(12)).max() < 0.04
    assert np.abs(np.corrcoef(deviates[1:, 0], deviates[:-1, 0])[0, 1]) < 0.04


def test_magnitude_limit_and_starless_rows_only_remove_rows(module_galmap, cone):
    complete = run_observe(module_galmap, depth=25)
    np.testing.assert_allclose(np.unique(stack_bands(complete, "e")), 10**-0.44 / 5, rtol=1e-6)
    columns = {name: values.copy() for name, values in cone.items()}
    has_stars = np.random.default_rng(1).random(GALAXY_COUNT) < 0.8
    has_stars[8000:17000] = False
    columns["stellar_mass"][~has_stars] = 0
    columns["mag_r"][~has_stars] = np.nan
    write_cone(module_galmap, "sparse.h5", columns)
    for limits in {}, {"i": 24, "u": 26}, {"i": -30}:
        survey = run_observe(module_galmap, galaxies="sparse.h5", depth=25, magnitude_limit=limits)
        is_expected = has_stars.copy()
        for band, limit in limits.items():
            is_expected &= complete[f"f_{band}"] >= 10 ** (0.4 * (23.9 - limit))
        for name, values in complete.items():
            np.testing.assert_array_equal(survey[name], values[is_expected], err_msg=name)


@pytest.mark.unsanitized
def test_galaxy_is_the_same_in_a_shallower_cone(module_galmap, cone, noiseless):
    rows = np.flatnonzero(cone["redshift"] < 0.4)[::-1]
    columns = {name: values[rows] for name, values in cone.items()} | {"id": np.arange(len(rows))}
    survey = run_observe(module_galmap, galaxies=write_cone(module_galmap, "near.h5", columns))
    for name in "true_model", "f_u":
        np.testing.assert_array_equal(survey[name], noiseless[name][rows])


@pytest.mark.parametrize("names", [[], ["sfr"], ["mag_r"], ["mag_g", "mag_r", "mag_i"]])
def test_table_with_few_columns(module_galmap, library, names):
    galaxies = make_galaxies(library, 500, 3, max_redshift=0.05)
    galaxies["redshift"] = galaxies["cosmological_redshift"]
    table = Table({name: galaxies[name] for name in ["redshift", "stellar_mass", *names]})
    table.write(module_galmap.directory / "table.csv", overwrite=True)
    survey = run_observe(module_galmap, galaxies="table.csv", dust=0)
    assert np.array_equal(survey["id"], np.arange(500)) and "ra" not in survey
    model_mass = 10.0 ** survey["true_log_stellar_mass"]
    models = library.describe_models(survey["true_model"])
    if "mag_r" in names:
        residuals = models["mag_r"] - 2.5 * np.log10(model_mass) - galaxies["mag_r"]
        assert np.sqrt(np.mean(residuals**2)) < 0.03
    else:
        np.testing.assert_allclose(model_mass, galaxies["stellar_mass"], rtol=1e-5)
    ssfr = galaxies["sfr"] / galaxies["stellar_mass"] if names else 1e-10
    if names != ["mag_r"]:
        assert np.median(np.abs(np.log10((models["sfr"] + 3e-12) / (ssfr + 3e-12)))) < 0.25


def test_row_with_unknown_values_uses_the_others(module_galmap, cone, noiseless):
    columns = {name: values[:300].copy() for name, values in cone.items()}
    columns["mag_K"][:50], columns["mag_g"][50:100] = np.nan, 99
    columns["sfr"][100:200], columns["metallicity"][200:] = np.nan, 0
    survey = run_observe(module_galmap, galaxies=write_cone(module_galmap, "gaps.h5", columns))
    log_mass = survey["true_log_stellar_mass"]
    np.testing.assert_allclose(log_mass[:100], np.log10(columns["stellar_mass"][:100]), atol=1e-5)
    assert np.isfinite(get_magnitudes(survey)).all()
    assert np.median(np.abs(log_mass - noiseless["true_log_stellar_mass"][:300])[100:]) < 0.05


@pytest.mark.unsanitized
def test_recorded_parameters_reproduce_the_survey(module_galmap, cone):
    expected = run_observe(module_galmap, depth=25, magnitude_limit={"r": 25}, dust=0.1)
    with h5py.File(module_galmap.directory / "survey.h5") as file:
        text = np.asarray(file["Parameters"].attrs["yaml"], dtype=str).item()
    module_galmap("observe", text, "--threads", "1")
    np.testing.assert_array_equal(
        module_galmap.read("survey.h5", "Galaxies")["f_u"], expected["f_u"]
    )


@pytest.mark.kernels
def test_same_bits_on_any_ranks_threads_and_device(module_galmap, library):
    galmap = module_galmap
    write_cone(galmap, "large.h5", make_galaxies(library, 70001, 4))
    params = make_params(galaxies="large.h5", depth=26, magnitude_limit={"r": 27}, missing=0.01)
    galmap("observe", params, "--threads", "1")
    expected = galmap.read_all_datasets("survey.h5")
    assert "writes about" in galmap("observe", params, "--dry-run")
    for flags, ranks in (["--threads", "3", "--set", "simd=baseline"], 1), (["--threads", "2"], 3):
        galmap("observe", params, *flags, ranks=ranks)
        assert galmap.read_all_datasets("survey.h5") == expected
    (galmap.directory / "survey.h5").unlink()
    galmap("observe", params, "--threads", "1", "--set", "stop.wall_time=0", status=3)
    assert "resuming with" in galmap("observe", params, "--resume", ranks=2)
    assert galmap.read_all_datasets("survey.h5") == expected


def test_emulated_gpu_gives_the_same_bits(module_galmap, cone):
    galmap = module_galmap
    columns = {name: values[:3001].copy() for name, values in cone.items() if name != "mag_B"}
    columns["mag_g"][::7], columns["sfr"][::5] = np.nan, np.nan
    options = {"depth": {"u": 25, "z": 24}, "calibration": 0.01, "missing": 0.1}
    params = make_params(galaxies=write_cone(galmap, "small.h5", columns), **options)
    results = []
    for device in "cpu", "gpu":
        (galmap.directory / "gpu.yml").write_text(yaml.dump(params | {"device": device}))
        command = [PROGRAM.parent / "cuda-emulator/galmap", "run", "gpu.yml", "--threads", "1"]
        subprocess.run(command, cwd=galmap.directory, env=ENVIRONMENT, check=True)
        with h5py.File(galmap.directory / "survey.h5") as file:
            assert (b"emulator" in file["Code"].attrs["Device"]) == (device == "gpu")
            results.append((galmap.read_all_datasets("survey.h5"), dict(file["Match"].attrs)))
    assert results[0] == results[1]


@pytest.mark.parametrize(
    ("options", "changes", "expected"),
    [
        ({"depth": {"g": 25}}, {}, "the library has no band `g`; it has u, B"),
        ({"depth": [25, 26]}, {}, "observe.depth: takes a block of names"),
        ({"dust": {"law": "smc"}}, {}, "no dust law `smc`"),
        ({"carry": ["redshift"]}, {}, "already a column of the survey"),
        ({"galaxies": "library.h5"}, {}, "is a library, not a light cone"),
        ({"magnitudes": ["K"]}, {"mag_K": None}, "has no column mag_K"),
        ({}, {"stellar_mass": None}, "stellar_mass"),
        ({}, {"redshift": None, "cosmological_redshift": None}, "states no redshift"),
        ({}, {"stellar_mass": [10.1, 9.2, 8.3]}, "must be in Msun"),
        ({}, {"stellar_mass": [1e9, -99, 1e9]}, "row 2: stellar_mass is -99"),
        ({}, {"redshift": [1, 1, 2.5]}, "row 3: the redshift is 2.5, but the library serves"),
        ({}, {"cosmological_redshift": [2.01, 2.05, 1]}, "row 2: the cosmological redshift"),
        ({}, {"cosmological_redshift": [np.nan, 1, 1]}, "row 1: the cosmological redshift is nan"),
    ],
)
def test_invalid_input_is_rejected(module_galmap, cone, options, changes, expected):
    columns = {name: changes.get(name, values[:3]) for name, values in cone.items()}
    write_cone(module_galmap, "invalid.h5", {k: v for k, v in columns.items() if v is not None})
    params = make_params(**{"galaxies": "invalid.h5"} | options)
    assert expected in module_galmap.get_error_message("observe", params, "--threads", "1")


def test_library_of_old_models_is_rejected(module_galmap, cone):
    section = make_library_section(age=[6e9, 1e10], ebv=[0.1], output="old.h5")
    params = {"library": section} | make_params(library="old.h5")
    assert "older than the Universe" in module_galmap.get_error_message("run", params)


def test_stored_library_serves_without_painted_magnitudes(galmap):
    shutil.unpack_archive(ROOT / "tests/stored/version-1.tar.gz", galmap.directory)
    options = {"galaxies": "galaxies.h5", "redshift": 1}
    message = galmap.get_error_message("observe", make_params(**options))
    assert "library.h5: has no rest-frame magnitudes" in message
    survey = run_observe(galmap, **options, magnitudes=[], carry=["stellar_mass"])
    np.testing.assert_allclose(
        10.0 ** survey["true_log_stellar_mass"], survey["stellar_mass"], rtol=1e-5
    )


def make_fit_params(survey, **options):
    bands = {band: [f"f_{band}", f"e_{band}"] for band in BANDS}
    section = {"som": "som.h5", "photometry": {"path": survey, "bands": bands}, "output": "fit.h5"}
    return {"fit": section | options}


@pytest.fixture(scope="module")
def fitted_map(module_galmap, library):
    section = {"library": "library.h5", "shape": [12, 10], "epochs": 4, "output": "som.h5"}
    module_galmap("som", {"som": section}, "--threads", "1")


@pytest.mark.unsanitized
def test_fit_recovers_the_truth(module_galmap, library, fitted_map):
    galaxies = make_galaxies(library, 300, 5)
    galaxies["redshift"] = galaxies["cosmological_redshift"] = np.linspace(0.1, 1, 300)
    run_observe(module_galmap, galaxies=write_cone(module_galmap, "test.h5", galaxies))
    compare = {"path": "survey.h5", "columns": {"log_stellar_mass": "true_log_stellar_mass"}}
    params = make_fit_params("survey.h5", compare=compare, method="exact")
    params["fit"]["photometry"]["redshift"] = "redshift"
    module_galmap("fit", params, "--threads", "1")
    fit = module_galmap.read("fit.h5", "Galaxies")
    residuals = fit["log_stellar_mass"] - fit["reference_log_stellar_mass"]
    assert np.median(np.abs(residuals)) < 0.1


def write_population(galmap, name, redshift_range, slope, count=40000):
    """Star-forming galaxies, uniform in volume, with a Schechter function cut at 1e9 Msun."""
    random = np.random.default_rng(1)
    z = np.linspace(*redshift_range, 1000)
    volumes = FlatLambdaCDM(70, 0.3).comoving_volume(z).value
    log_masses = np.linspace(9, 12, 1000)
    cumulative = np.cumsum(compute_schechter_function(log_masses, slope))
    log_mass = np.interp(random.random(count), cumulative / cumulative[-1], log_masses)
    with h5py.File(galmap.directory / name, "w") as file:
        file["redshift"] = np.interp(random.uniform(*volumes[[0, -1]], count), volumes, z)
        file["true_log_stellar_mass"], file["true_log_sfr"] = log_mass, log_mass - 9.75
        file["true_log_age"], file["true_ebv"] = np.full(count, 9.8), np.full(count, 0.07)
    return name


def compute_schechter_function(log_mass, slope):
    return 10 ** (slope * (log_mass - 10.8)) * np.exp(-(10 ** (log_mass - 10.8)))


def test_population_prior_weights_redshifts(module_galmap, library, fitted_map):
    """Fluxes of low signal-to-noise ratio follow the prior, and precise ones overrule it."""
    galmap = module_galmap
    galaxies = make_galaxies(library, 40, 6)
    galaxies["redshift"] = galaxies["cosmological_redshift"] = np.full(40, 1.5)
    run_observe(galmap, galaxies=write_cone(galmap, "test.h5", galaxies))
    with h5py.File(galmap.directory / "survey.h5", "r+") as file:
        for band in BANDS:
            file[f"Galaxies/f_{band}"][:20], file[f"Galaxies/e_{band}"][:20] = 0.5, 0.25

    def fit_redshifts(ranks=1, **options):
        galmap("fit", make_fit_params("survey.h5", **options), "--threads", "1", ranks=ranks)
        return galmap.read("fit.h5", "Galaxies")

    builtin = fit_redshifts()
    for low, high in (0.1, 0.4), (0.7, 0.9):
        prior = {"population": write_population(galmap, "prior.h5", (low, high), -0.4)}
        fit = fit_redshifts(prior=prior | {"floor": 1e-4})
        assert low < fit["redshift_p16"][0] < fit["redshift_p84"][0] < high + 0.01
    fit = fit_redshifts(prior=prior)
    assert np.median(np.abs(fit["redshift"] - builtin["redshift"])[20:]) < 0.02
    expected = galmap.read_all_datasets("fit.h5")
    fit_redshifts(ranks=2, prior=prior)
    assert galmap.read_all_datasets("fit.h5") == expected


def fit_faint_source(galmap, **options):
    """Returns the cumulative p(z) of a source with little information, under prior.h5."""
    with h5py.File(galmap.directory / "faint.h5", "w") as file:
        for band in BANDS:
            file[f"f_{band}"], file[f"e_{band}"] = [0.5], [0.25]
    prior = {"population": "prior.h5"} | options
    params = make_fit_params("faint.h5", prior=prior, redshift_pdfs=True)
    params["fit"]["photometry"]["unit"] = "uJy"
    galmap("fit", params, "--threads", "1")
    return galmap.read("fit.h5", "Galaxies")["redshift_probability"][0].cumsum()


@pytest.mark.unsanitized
def test_population_prior_has_the_survey_mass_function(module_galmap, fitted_map):
    """At a given flux, a steeper mass function favours lower masses, and so lower redshifts."""
    medians = []
    for slope in -0.8, 0.4:
        write_population(module_galmap, "prior.h5", (0.1, 1), slope)
        medians.append(np.searchsorted(fit_faint_source(module_galmap, floor=1e-4), 0.5))
    assert medians[0] < medians[1] - 5


@pytest.mark.unsanitized
def test_population_prior_ignores_a_single_massive_galaxy(module_galmap, fitted_map):
    """Its class is not extrapolated to a large number of lighter galaxies."""
    write_population(module_galmap, "prior.h5", (0.1, 1), -0.4)
    distributions = []
    for log_mass in 10, 12.9:
        with h5py.File(module_galmap.directory / "prior.h5", "r+") as file:
            file["true_log_stellar_mass"][0], file["true_log_sfr"][0] = log_mass, 0
        distributions.append(fit_faint_source(module_galmap))
    assert np.abs(distributions[0] - distributions[1]).max() < 0.01


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"prior": {}}, "either `occupancy` or `population`"),
        ({"prior": {"population": "cone.h5"}}, "has no column true_log_stellar_mass"),
        ({"prior": {"population": "noiseless.h5", "method": "prune"}}, "applies to `occupancy`"),
        ({"prior": {"population": "noiseless.h5"}, "population_prior": False}, "has no effect"),
        ({"prior": {"population": "few.h5"}}, "has 50 galaxies"),
        ({"prior": {"population": "thin.h5"}}, "needs a range"),
    ],
)
def test_invalid_prior_is_rejected(module_galmap, fitted_map, noiseless, options, expected):
    write_population(module_galmap, "few.h5", (0.1, 1), -0.4, count=50)
    write_population(module_galmap, "thin.h5", (0.5, 0.5001), -0.4, count=500)
    params = make_fit_params("noiseless.h5", **options)
    assert expected in module_galmap.get_error_message("fit", params, "--threads", "1")
