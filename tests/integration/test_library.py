"""The `library` stage, and the synthetic spectra and photometry of `mock`."""

import gzip
import struct

import h5py
import numpy as np
import pytest
import sed_reference as reference
from sed_reference import BAND_NAMES, get_mock_filters

SSP_PATH = "spectra/ssp_0.008.ised"
SMALL_LIBRARY = {
    "preset": "paper",
    "ssp": SSP_PATH,
    "filters": get_mock_filters(["u", "r", "K"]),
    "tau": [1e8, 3e9],
    "age": [2e7, 4e9],
    "ebv": [0, 0.4],
    "redshift": [0.5, 1.1],
}


@pytest.fixture(scope="module")
def runner(module_galmap):
    spectra = {"metallicities": [0.004, 0.008], "output": "spectra"}
    module_galmap("mock", {"mock": {"spectra": spectra}})
    return module_galmap


def build_library(runner, *flags, ranks=1, **keys):
    runner(
        "library", {"library": SMALL_LIBRARY | keys | {"output": "library.h5"}}, *flags, ranks=ranks
    )
    return runner.read("library.h5", "Models")


def get_library_error(runner, **keys):
    return runner.get_error_message(
        "library", {"library": SMALL_LIBRARY | keys | {"output": "rejected.h5"}}
    )


def read_header(runner, name="library.h5"):
    with h5py.File(runner.directory / name) as file:
        return dict(file["Header"].attrs)


@pytest.mark.kernels
def test_all_model_types_match_brute_force(runner):
    shapes, redshifts = ["exponential", "delayed", "constant", "burst", "quenched"], [0, 0.37, 1.5]
    (runner.directory / "law.txt").write_text("500 12\n5500 3\n60000 0\n")
    laws = [
        reference.evaluate_calzetti,
        lambda wavelength: np.interp(wavelength, [500, 5500, 60000], [12, 3, 0]),
    ]
    models = build_library(
        runner,
        ssp=["spectra/ssp_0.004.ised", SSP_PATH],
        sfh=shapes,
        dust=["calzetti", "law.txt"],
        redshift=redshifts,
        rest_filters=get_mock_filters(["V"]),
        cosmology={"h": 0.67, "omega_m": 0.32},
    )
    assert models["magnitude"].shape == (3, 2 * (2 + 2 + 1 + 2 + 2) * 2 * 2 * 2, 3)
    curves = {name: np.loadtxt(runner.directory / f"spectra/{name}.res") for name in "urKV"}
    moduli = [reference.compute_distance_modulus(z, 0.67, 0.32) for z in redshifts]
    populations = {
        z: reference.Population.read(runner.directory / f"spectra/ssp_{z}.ised")
        for z in (0.004, 0.008)
    }
    for model_index, metallicity in enumerate(models["metallicity"]):
        ssp = populations[metallicity]
        fractions, sfr = ssp.compute_mass_fractions(
            shapes[models["sfh"][model_index]],
            models["tau"][model_index],
            models["age"][model_index],
        )
        dust = 10 ** (
            -0.4 * models["ebv"][model_index] * laws[models["dust"][model_index]](ssp.wavelength)
        )
        spectrum = ssp.wavelength, fractions @ ssp.luminosity * dust
        expected = [
            [
                reference.compute_absolute_magnitude(*spectrum, curves[band], z) + modulus
                for band in "urK"
            ]
            for z, modulus in zip(redshifts, moduli, strict=True)
        ]
        rest = reference.compute_absolute_magnitude(*spectrum, curves["V"], 0)
        np.testing.assert_allclose(models["magnitude"][:, model_index], expected, atol=3e-4)
        assert models["rest_magnitude"][model_index, 0] == pytest.approx(rest, abs=3e-4)
        assert models["stellar_mass"][model_index] == pytest.approx(
            fractions @ ssp.series[1], rel=1e-4
        )
        assert models["sfr"][model_index] == pytest.approx(sfr, rel=1e-4, abs=0)
    assert read_header(runner)["SyntheticModels"] == 1


def test_library_is_identical_for_any_rank_and_thread_count(runner):
    grid = {"age": {"min": 1e7, "max": 1e10, "count": 70, "spacing": "log"}}
    native = build_library(runner, "--threads", 1, **grid)["magnitude"]
    expected = runner.read_all_datasets("library.h5")
    build_library(runner, "--threads", 2, ranks=3, **grid)
    assert runner.read_all_datasets("library.h5") == expected
    baseline = build_library(runner, "--set", "simd=baseline", **grid)["magnitude"]
    np.testing.assert_allclose(baseline, native, atol=2e-5)


def test_all_spectrum_formats_give_identical_models(runner):
    expected = build_library(runner)
    records = reference.read_records(runner.directory / SSP_PATH)
    text = reference.format_ascii(records).replace("\n", "\r\n").encode()
    encodings = [reference.join_records(records, "<q"), gzip.compress(text, 1)]
    for contents in encodings:
        (runner.directory / "other.ised").write_bytes(contents)
        models = build_library(runner, ssp="other.ised")
        for name, values in expected.items():
            np.testing.assert_array_equal(models[name], values)


def test_all_filter_formats_give_equal_magnitudes(runner):
    curve = np.loadtxt(runner.directory / "spectra/r.res")
    rows = "".join(f"{i + 1} {wavelength} {value}\n" for i, (wavelength, value) in enumerate(curve))
    files = {
        "eazy": f"2 another filter\n1 4000 1\n2 5000 1\n  {len(curve)} this one\n{rows}",
        "spreadsheet": "\ufeffThe r band\r\nwavelength;response\r\n;\r\n"
        + "\r\n".join(f'"{wavelength}";{90 * value}' for wavelength, value in curve[::-1]),
        "nm": "".join(f"{wavelength / 10},{value * wavelength}\n" for wavelength, value in curve),
    }
    for name, text in files.items():
        (runner.directory / name).write_text(text)
    filters = {
        "plain": "spectra/r.res",
        "eazy": {"file": "eazy", "number": 2},
        "spreadsheet": "spreadsheet",
        "nm": {"file": "nm", "unit": "nm", "energy": True},
    }
    assert np.ptp(build_library(runner, filters=filters)["magnitude"], axis=2).max() < 1e-5
    assert "unit: nm" in get_library_error(runner, filters={"r": "nm"})
    assert "`number`" in get_library_error(runner, filters={"r": "eazy"})
    assert "has 2 filters" in get_library_error(
        runner, filters={"r": {"file": "eazy", "number": 3}}
    )


def test_remnant_mass_is_added_for_the_2016_release(runner):
    records = reference.read_records(runner.directory / SSP_PATH)
    mass, remnants = map(reference.parse_first_array, (records[-11], records[-3]))
    records[-11] = struct.pack("<i", len(mass)) + (mass - remnants).astype("<f4").tobytes()
    (runner.directory / "release_2016.ised").write_bytes(
        reference.join_records(records + records[-1:] * 4)
    )
    expected = build_library(runner)["stellar_mass"]
    np.testing.assert_allclose(
        build_library(runner, ssp="release_2016.ised")["stellar_mass"], expected, rtol=1e-6
    )
    assert b"stars and remnants" in read_header(runner)["MassConvention"]
    assert np.all(
        build_library(runner, ssp="release_2016.ised", remnants=False)["stellar_mass"] < expected
    )
    assert b"living stars" in read_header(runner)["MassConvention"]
    assert "2016" in get_library_error(runner, remnants=False)
    assert "release" in get_library_error(
        runner, ssp=["spectra/ssp_0.004.ised", "release_2016.ised"]
    )


def test_igm_absorbs_only_below_lyman_alpha(runner):
    (runner.directory / "narrow").write_text("4590 1\n4610 1\n")
    keys = {"filters": {"narrow": "narrow"} | get_mock_filters(["u", "K"]), "redshift": [1, 3, 12]}
    unabsorbed = build_library(runner, igm="none", **keys)["magnitude"]
    x = 4600 / 1215.67
    depths = {"madau": 3.6e-3 * x**3.46, "inoue": 2.354e-3 * x**3.7 + 5.39e-5 * x**3}
    for igm, depth in depths.items():
        absorption = build_library(runner, igm=igm, **keys)["magnitude"] - unabsorbed
        np.testing.assert_allclose(absorption[1, :, 0], 1.0857 * depth, atol=2e-3)
        assert np.all(absorption[0] == 0) and np.all(absorption[:, :, 2] == 0)
        assert np.all(np.isfinite(absorption)) and np.all(absorption >= 0)


def test_h_alpha_is_proportional_to_the_ionising_photon_rate(runner):
    (runner.directory / "wide").write_text("12700 1\n14000 1\n")
    keys = {"filters": {"wide": "wide"}, "sfh": "constant", "age": [1e8], "redshift": [1]}
    without_lines, with_lines = (
        build_library(runner, nebular=enabled, **keys)["magnitude"] for enabled in (False, True)
    )
    ssp = reference.Population.read(runner.directory / SSP_PATH)
    spectrum = ssp.compute_mass_fractions("constant", np.inf, 1e8)[0] @ ssp.luminosity
    photons = spectrum * ssp.wavelength * np.gradient(ssp.wavelength) / 1.98645e-8
    # H alpha, [N II] and [S II], relative to H beta.
    lines = 4.757e-13 * photons[ssp.wavelength < 911.75].sum() * (2.863 + 0.540 + 0.510)
    passband = np.linspace(6350, 7000, 100)
    continuum = np.mean(np.interp(passband, ssp.wavelength, spectrum) * passband) * 650 / 6590
    flux_excess = 10 ** (0.4 * (without_lines - with_lines)[0, 0, 0]) - 1
    assert flux_excess == pytest.approx(lines / continuum, rel=0.01)


def test_invalid_spectra_and_grids_are_rejected(runner):
    data = (runner.directory / SSP_PATH).read_bytes()
    (runner.directory / "truncated.ised").write_bytes(data[:-100])
    assert "truncated.ised: a record is truncated" in get_library_error(
        runner, ssp="truncated.ised"
    )
    assert "u.res:" in get_library_error(runner, ssp="spectra/u.res")
    assert "exceeds the file's maximum age" in get_library_error(runner, age=[1e9, 3e10])
    assert "library.age" in get_library_error(runner, age=[8.0, 9.0])
    (runner.directory / "far").write_text("2e6 1\n3e6 1\n")
    assert "extends to 3e+06" in get_library_error(runner, filters={"far": "far"})
    large_grid = {"min": 1e8, "max": 1e10, "count": 5000}
    assert "fewer steps" in get_library_error(runner, age=large_grid, tau=large_grid)
    assert not (runner.directory / "rejected.h5").exists()


def test_implausible_filter_and_dust_units_give_warnings(runner):
    np.savetxt(runner.directory / "K.nm", np.loadtxt(runner.directory / "spectra/K.res") / [10, 1])
    wavelength = np.geomspace(900, 3e4, 50)
    np.savetxt(
        runner.directory / "over_av.txt",
        np.c_[wavelength, reference.evaluate_calzetti(wavelength) / 4.05],
    )
    library = SMALL_LIBRARY | {
        "dust": ["calzetti", "milky_way", "lmc", "smc"],
        "output": "units.h5",
    }
    assert "warning" not in runner("library", {"library": library})
    library |= {"filters": SMALL_LIBRARY["filters"] | {"K": "K.nm"}, "dust": "over_av.txt"}
    log = runner("library", {"library": library})
    assert "`unit: nm`" in log and "not A / A(V)" in log


def test_model_table_reproduces_the_library(runner):
    models = build_library(runner)
    formed = np.linspace(1e9, 5e9, len(models["age"]))
    mass, sfr = formed * models["stellar_mass"], formed * models["sfr"]
    properties = np.c_[formed, mass, sfr, models["age"], models["ebv"]]
    apparent = models["magnitude"] - 2.5 * np.log10(formed)[:, None]
    rows = [
        np.c_[np.arange(len(formed)), np.full(len(formed), z), properties, magnitudes]
        for z, magnitudes in zip(SMALL_LIBRARY["redshift"], apparent, strict=True)
    ]
    rows = np.random.default_rng(1).permutation(np.vstack(rows))
    names = "galaxy redshift formed stellar_mass sfr age ebv mu mr mK"
    table = {"path": "models.txt", "id": "galaxy", "formed_mass": "formed"}
    table["bands"] = {band: f"m{band}" for band in "urK"}
    params = {
        "library": {"table": table, "filters": SMALL_LIBRARY["filters"], "output": "from_table.h5"}
    }

    np.savetxt(runner.directory / "models.txt", rows, header=names)
    runner("library", params)
    actual = runner.read("from_table.h5", "Models")
    for name in ("magnitude", "stellar_mass", "sfr", "age", "ebv"):
        np.testing.assert_allclose(actual[name], models[name], rtol=1e-6)
    np.savetxt(runner.directory / "models.txt", rows[1:], header=names)
    assert "one row at each of the same redshifts" in runner.get_error_message("library", params)


@pytest.mark.parametrize(
    ("name", "value"),
    [("Models/magnitude", np.nan), ("Models/age", -1), ("Models/dust", 7), ("Redshifts", 0.5)],
)
def test_corrupt_library_is_rejected(runner, name, value):
    build_library(runner)
    with h5py.File(runner.directory / "library.h5", "r+") as file:
        file[name][-1] = value
        del file[name].attrs["CRC32"]
    assert name in runner.get_error_message(
        "som", {"som": {"library": "library.h5", "output": "rejected.h5"}}
    )


def test_mock_photometry_from_mock_files_matches_the_default(runner):
    def generate_survey(**keys):
        runner("mock", {"mock": {"photometry": {"count": 50, "output": "survey.h5"} | keys}})
        return runner.read("survey.h5", "Galaxies")

    default, from_files = (
        generate_survey(bands=2),
        generate_survey(ssp=SSP_PATH, filters=get_mock_filters(["B", "u"])),
    )
    np.testing.assert_allclose(from_files["e_u"], default["e_u"], rtol=1e-3)
    assert "f_V" not in default


def test_mock_photometry_matches_its_library_within_the_errors(runner):
    models = build_library(runner, redshift=[1.0])
    keys = {"library": "library.h5", "count": 4000, "missing": 0.15, "output": "survey.h5"}
    runner("mock", {"mock": {"photometry": keys}})
    survey = runner.read("survey.h5", "Galaxies")
    model = survey["true_model"]
    formed = 10 ** survey["true_log_stellar_mass"] / models["stellar_mass"][model]
    for b, band in enumerate("urK"):
        truth = formed * 10 ** (0.4 * (23.9 - models["magnitude"][0, model, b]))
        normalised_residual = (survey[f"f_{band}"] - truth) / survey[f"e_{band}"]
        assert np.mean(np.isnan(normalised_residual)) == pytest.approx(0.15, abs=0.02)
        assert (
            abs(np.nanmean(normalised_residual)) < 0.06
            and abs(np.nanstd(normalised_residual) - 1) < 0.05
        )
    assert read_header(runner, "survey.h5")["Synthetic"] == 1


def test_mock_galaxies_are_plausible_on_any_number_of_ranks(runner):
    params = {"mock": {"photometry": {"count": 3000, "output": "survey.h5"}}}
    runner("mock", params, ranks=2)
    expected = runner.read_all_datasets("survey.h5")
    runner("mock", params)
    assert runner.read_all_datasets("survey.h5") == expected
    survey = runner.read("survey.h5", "Galaxies")
    assert all(f"f_{band}" in survey for band in BAND_NAMES)
    assert 0.8 <= survey["redshift"].min() < survey["redshift"].max() <= 1.2
    quenched = survey["true_log_sfr"] - survey["true_log_stellar_mass"] < -10.5
    assert 0.05 < quenched.mean() < 0.4
    # Real galaxies of 1e10 Msun at z = 1 have K near 22.
    k_at_1e10 = 23.9 - 2.5 * np.log10(
        np.median(survey["f_K"] * 10 ** (10 - survey["true_log_stellar_mass"]))
    )
    assert 21 < k_at_1e10 < 23


COSMOS_FILTERS = (
    "u_megaprime_sagem.res B_subaru.res V_subaru.res r_subaru.res i_subaru.res suprime_FDCCD_z.res "
    "Y.lowres J.lowres H.lowres K.lowres irac_ch1.res irac_ch2.res"
)


@pytest.mark.parametrize(
    ("ssp", "dust"),
    [
        ("bc03/ssp_2003/bc2003_lr_m52_chab_ssp.ised", None),
        ("reference/CONVERTED_bc2003_lr_m52_chab_ssp.ised_ASCII.gz", "dust/SB_calzetti.dat"),
    ],
)
def test_bc03_magnitudes_match_galaxev_and_lephare(runner, data, ssp, dust):
    sed = data / "sed"
    table = np.loadtxt(sed / "reference/ref_mags_galaxev_lephare.csv", delimiter=",", skiprows=1)
    table = table[table[:, 3] <= 1.2]
    axes = ("tau", "age", "ebv", "redshift")
    grids = {name: np.unique(table[:, i]).tolist() for i, name in enumerate(axes)}
    curves = [sed / "filters/cosmos" / name for name in COSMOS_FILTERS.split()]
    filters = dict(zip(BAND_NAMES, curves, strict=True))
    models = build_library(
        runner, ssp=sed / ssp, filters=filters, dust=sed / dust if dust else "calzetti", **grids
    )
    for tau, age, ebv, z, mass, sfr, *magnitudes in table:
        (model_index,) = np.flatnonzero(
            (models["tau"] == tau) & (models["age"] == age) & (models["ebv"] == ebv)
        )
        actual = models["magnitude"][grids["redshift"].index(z), model_index]
        np.testing.assert_allclose(actual, magnitudes, atol=0.01)
        assert models["stellar_mass"][model_index] == pytest.approx(mass, rel=0.005)
        assert models["sfr"][model_index] == pytest.approx(sfr, rel=0.005, abs=0)
    assert (
        read_header(runner)["IMF"].startswith(b"Chabrier")
        and not read_header(runner)["SyntheticModels"]
    )
