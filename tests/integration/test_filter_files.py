"""Filter curves and tables of models in the layouts in which they are published."""

import numpy as np
import pytest
from astropy.table import Table
from sed_reference import get_mock_filters

WAVELENGTH = np.linspace(14000, 20000, 61)
RESPONSE = np.clip(np.minimum(WAVELENGTH - 14000, 20000 - WAVELENGTH) / 1000, 0, 0.8)
GRIDS = {"preset": "paper", "tau": [1e9], "age": [1e9], "ebv": [0], "redshift": [1]}


@pytest.fixture(scope="module")
def runner(module_galmap):
    module_galmap("mock", {"mock": {"spectra": {"output": "spectra"}}})
    texts = {
        "bars": "| lambda | pass |\n" + format_rows("| {0} | {1} |"),
        "parts": "# wave total optics\n" + format_rows("{0} {1} 0.5"),
        "third": format_rows("{0}, 1, {1}"),
        "energy": "# name\n# energy\n# description\n" + format_rows("{0} {1}"),
        "photon": "# name\n# photon\n# energy bands\n" + format_rows("{0} {1}"),
        "indexed": format_rows("{2} {0} {1}"),
        "commas": format_rows("{0:.0f} {1:.2f}").replace(".", ","),
        "ragged": format_rows("{0} {1} 1") + "20100 0\n",
        "votable": '<?xml version="1.0"?>\n<VOTABLE version="1.1">\n</VOTABLE>\n',
    }
    for name, text in texts.items():
        (module_galmap.directory / name).write_text(text)
    for name, unit, scale in [("nm.ecsv", "nm", 10), ("um.fits", "um", 1e4), ("Hz.ecsv", "Hz", 1)]:
        table = Table({"wavelength": WAVELENGTH / scale, "response": RESPONSE}, units=[unit, None])
        table.write(module_galmap.directory / name)
    return module_galmap


def format_rows(pattern):
    rows = zip(WAVELENGTH, RESPONSE, range(1, len(WAVELENGTH) + 1), strict=True)
    return "".join(pattern.format(*row) + "\n" for row in rows)


def build_params(filters):
    library = {"ssp": "spectra/ssp_0.008.ised", "filters": filters, "output": "library.h5"}
    return {"library": library | GRIDS}


def compute_pivot_wavelength(photon_response):
    return np.sqrt(
        np.trapezoid(photon_response * WAVELENGTH) / np.trapezoid(photon_response / WAVELENGTH)
    )


def test_published_layouts_give_the_same_curve(runner):
    photon_filters = [
        "bars",
        "parts",
        {"file": "third", "column": 3},
        "photon",
        "nm.ecsv",
        {"file": "nm.ecsv", "unit": "nm"},
        "um.fits",
        {"file": "energy", "ignore_file_units": True},
    ]
    energy_filters = [
        "energy",
        {"file": "energy", "energy": True},
        {"file": "bars", "energy": True},
    ]
    runner(
        "library",
        build_params({f"b{i}": entry for i, entry in enumerate(photon_filters + energy_filters)}),
    )
    expected = [compute_pivot_wavelength(RESPONSE)] * len(photon_filters)
    expected += [compute_pivot_wavelength(RESPONSE / WAVELENGTH)] * len(energy_filters)
    np.testing.assert_allclose(
        runner.read("library.h5", "Bands")["wavelength"], expected, rtol=2e-5
    )


@pytest.mark.parametrize(
    ("entries", "expected_words"),
    [
        ([{"file": "nm.ecsv", "unit": "angstrom"}], ["1 nm", "`unit: angstrom`"]),
        ([{"file": "energy", "energy": False}], ["# energy", "`energy: false`"]),
        ([{"file": "photon", "energy": True}], ["# photon", "`energy: true`"]),
        ([{"file": "parts", "column": 4}], ["parts:2", "column 4"]),
        (["parts", "parts"], ["`column`", "b0 and b1"]),
        (["Hz.ecsv"], ["'Hz'"]),
        (["indexed"], ["indexed:2", "row index"]),
        (["commas"], ["commas:1", "not a comma"]),
        (["ragged"], ["ragged:62"]),
        (["votable"], ["VOTable", "astropy"]),
    ],
)
def test_ambiguous_filters_are_rejected(runner, entries, expected_words):
    message = runner.get_error_message(
        "library", build_params({f"b{i}": entry for i, entry in enumerate(entries)})
    )
    assert all(word in message for word in expected_words), message


def test_model_table_units_are_converted(runner):
    columns = {
        "redshift": [1.0, 1.0],
        "stellar_mass": [1.0, 2.0],
        "sfr": [3e9, 1e9],
        "age": [0.5, 2.0],
        "g": [24.0, 25.0],
    }
    units = {"stellar_mass": "1e10 Msun", "sfr": "Msun / Gyr", "age": "Gyr", "g": "mag"}
    params = {
        "library": {"table": {"path": "models.ecsv", "bands": {"g": "g"}}, "output": "table.h5"}
    }
    Table(columns, units=units).write(runner.directory / "models.ecsv")
    runner("library", params)
    models = runner.read("table.h5", "Models")
    np.testing.assert_allclose([models["age"], models["sfr"]], [[5e8, 2e9], [3e-10, 5e-11]])
    Table(columns, units=units | {"g": "uJy"}).write(
        runner.directory / "models.ecsv", overwrite=True
    )
    assert "'uJy' for the column 'g'" in runner.get_error_message("library", params)


def test_band_names_with_slashes_reach_a_fits_export(runner):
    names = ["CFHT/MegaCam.u", "Generic/Johnson.V", "SLOAN/SDSS.z", "2MASS/2MASS.Ks"]
    filters = dict(zip(names, get_mock_filters("uVzK").values(), strict=True))
    params = build_params(filters)
    params["library"] |= {
        "age": [1e8, 3e8, 1e9, 3e9],
        "ebv": [0, 0.2, 0.4],
        "rest_filters": {names[1]: filters[names[1]]},
    }
    runner("library", params)
    bands = {name: [f"{prefix}_{name.replace('/', '_')}" for prefix in "fe"] for name in names}
    photometry = {"path": "survey.h5", "redshift": "redshift", "bands": bands}
    runner(
        "run",
        {
            "mock": {"photometry": {"library": "library.h5", "count": 20, "output": "survey.h5"}},
            "som": {"library": "library.h5", "shape": [3, 2], "output": "som.h5"},
            "fit": {"som": "som.h5", "photometry": photometry, "output": "fit.h5"},
            "export": {"input": "fit.h5", "output": "fit.fits"},
        },
    )
    assert list(runner.read("fit.h5", "Bands")["name"].astype(str)) == names
    expected = runner.read("fit.h5", "Galaxies")["rest_mag_Generic_Johnson.V"]
    exported = Table.read(runner.directory / "fit.fits")
    (name,) = (name for name in exported.colnames if "Johnson" in name and name.endswith("V"))
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(exported[name], expected)
