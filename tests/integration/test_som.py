"""Map training, cell summaries and validation of the map file."""

import shutil

import h5py
import numpy as np
import pytest
from fit_reference import COSMOLOGY, SMALL_GRID, build_map, make_fit_params
from scipy.spatial import cKDTree

ROW_COUNT, COLUMN_COUNT = 24, 18


@pytest.fixture(scope="module")
def library(module_galmap):
    return build_map(module_galmap, "som", redshift=[0.9, 1.0, 1.1], **SMALL_GRID)


def run_som(galmap, *flags, ranks=1, **options):
    som = {
        "library": "som_library.h5",
        "shape": [ROW_COUNT, COLUMN_COUNT],
        "output": "retrained.h5",
    } | options
    return galmap("som", {"som": som}, *flags, ranks=ranks)


@pytest.mark.unsanitized
@pytest.mark.parametrize(("ranks", "threads"), [(1, 3), (2, 1), (3, 2), (5, 1)])
def test_output_is_independent_of_rank_and_thread_counts(module_galmap, library, ranks, threads):
    run_som(module_galmap, "--threads", threads, ranks=ranks)
    assert module_galmap.read_all_datasets("retrained.h5") == module_galmap.read_all_datasets(
        "som.h5"
    )


def test_more_ranks_and_cells_than_models(galmap):
    build_map(
        galmap, "som", (ROW_COUNT, COLUMN_COUNT), tau=[1e9], age=[1e9, 2e9], ebv=[0], redshift=[1]
    )
    run_som(galmap, ranks=3)
    assert galmap.read_all_datasets("retrained.h5") == galmap.read_all_datasets("som.h5")
    assert galmap.read("som.h5", "Map")["models"].sum() == 2


@pytest.mark.parametrize("simd", ["auto", "baseline"])
def test_quantisation_and_topographic_errors_at_one_redshift(module_galmap, library, simd):
    run_som(module_galmap, "--set", f"simd={simd}", redshift=1)
    with h5py.File(module_galmap.directory / "retrained.h5") as file:
        neurons, cell = file["Map/colour"][()].reshape(-1, 11), file["Models/cell"][()]
        attributes = dict(file["Map"].attrs)
    colours = -np.diff(library.models["magnitude"][1], axis=1)
    distance, nearest = cKDTree(neurons).query(colours, 2)
    grid_distance = np.abs(np.diff(np.divmod(nearest, COLUMN_COUNT), axis=2)).max(axis=0)

    assert np.mean(nearest[:, 0] == cell) > 0.9
    quantisation_error = np.linalg.norm(colours - neurons[cell], axis=1).mean()
    assert attributes["QuantisationError"] == pytest.approx(quantisation_error, rel=1e-4)
    assert attributes["TopographicError"] == pytest.approx(np.mean(grid_distance > 1), abs=0.03)
    assert attributes["TopographicError"] < 0.15
    # Despite the smoothing, the neurons quantise better than equally many random models.
    sample = np.random.default_rng(1).choice(len(colours), ROW_COUNT * COLUMN_COUNT, replace=False)
    others = np.delete(colours, sample, axis=0)
    assert distance[:, 0].mean() < cKDTree(colours[sample]).query(others)[0].mean()


def test_cell_membership_is_independent_of_redshift(module_galmap, library):
    cells, cell = module_galmap.read("som.h5", "Cells"), library.models["cell"]
    assert np.diff(np.log1p(cells["slice_redshift"])).max() <= 0.008
    for z, flux, is_allowed in zip(library.redshift, library.flux, library.is_allowed, strict=True):
        (index,) = np.flatnonzero(cells["slice_redshift"] == z)
        count = np.bincount(cell[is_allowed], minlength=ROW_COUNT * COLUMN_COUNT)
        assert np.array_equal(cells["models"][index], count)
        assert not is_allowed.all()

        mean_flux = flux.mean(axis=1) * 10 ** (0.4 * COSMOLOGY.distmod(z).value)
        log_mass = np.log10(library.models["stellar_mass"] / mean_flux)
        for c in np.flatnonzero(count)[::10]:
            is_member = is_allowed & (cell == c)
            template = np.mean(
                flux[is_member] / flux[is_member].mean(axis=1, keepdims=True), axis=0
            )
            assert cells["template"][index, c] == pytest.approx(template, rel=1e-5)
            assert cells["centre"][index, c, 0] == pytest.approx(
                log_mass[is_member].mean(), abs=1e-4
            )


def test_map_images_contain_medians_and_spreads(module_galmap, library):
    images = {name: a.ravel() for name, a in module_galmap.read("som.h5", "Map").items()}
    models = library.models
    with h5py.File(module_galmap.directory / "som.h5") as file:
        assert file["Map"].attrs["MassToLightBand"] == b"K"
        frequency = 2.99792458e18 / file["Bands/wavelength"][9]
    area = 4 * np.pi * COSMOLOGY.luminosity_distance(1).to_value("cm") ** 2
    luminosity = area * library.flux[1, :, 9] * 1e-29 * frequency / 3.826e33
    values = {
        "log_age": np.log10(models["age"]),
        "ebv": models["ebv"],
        "log_ssfr": np.log10(models["sfr"] / models["stellar_mass"]),
        "log_mass_to_light": np.log10(models["stellar_mass"] / luminosity),
    }
    for name, value in values.items():
        assert np.array_equal(np.isnan(images[f"{name}_median"]), images["models"] == 0)
        for c in np.flatnonzero(images["models"]):
            member_values = value[library.is_allowed[1] & (models["cell"] == c)]
            assert images[f"{name}_median"][c] == pytest.approx(np.median(member_values), abs=2e-4)
            if len(member_values) < 7:
                assert images[f"{name}_spread"][c] == pytest.approx(
                    np.ptp(member_values) / 2, abs=2e-4
                )


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"shape": [80]}, "two numbers"),
        ({"shape": [1000, 1000]}, "at most 250000 cells"),
        ({"redshift": 2}, "outside the library's redshifts"),
        ({"library": "som.h5"}, "library"),
    ],
)
def test_invalid_parameters_are_rejected(module_galmap, library, options, expected_message):
    som = {"library": "som_library.h5", "output": "retrained.h5"} | options
    assert expected_message in module_galmap.get_error_message("som", {"som": som})


@pytest.mark.parametrize(
    ("dataset", "value", "expected_message"),
    [
        ("Models/cell", ROW_COUNT * COLUMN_COUNT, "but the map has 432 cells"),
        ("Cells/template", np.nan, "not finite"),
        ("Cells/half_width", -1, "negative or not finite"),
        ("Cells/models", -1, "negative count"),
        ("Cells/slice_redshift", 5, "is not ascending"),
    ],
)
def test_corrupt_map_is_rejected(module_galmap, library, dataset, value, expected_message):
    library.sample_galaxies(np.random.default_rng(1), 3, 10).write_catalogue(
        module_galmap.directory / "galaxies.h5"
    )
    shutil.copy(module_galmap.directory / "som.h5", module_galmap.directory / "corrupt.h5")
    with h5py.File(module_galmap.directory / "corrupt.h5", "r+") as file:
        file[dataset][1] = value
        del file[dataset].attrs["CRC32"]
    assert expected_message in module_galmap.get_error_message("fit", make_fit_params("corrupt.h5"))
