"""One catalogue gives a bitwise identical fit from every table format."""

import gzip

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits
from astropy.table import Table

BANDS = "uBVrizYJHK"
ROW_COUNT = 3000
MODEL_SECTIONS = {
    "mock": {
        "spectra": {"output": "spectra"},
        "photometry": {"count": ROW_COUNT, "missing": 0.05, "output": "mock.h5"},
    },
    "library": {
        "preset": "paper",
        "ssp": "spectra/ssp_0.008.ised",
        "filters": {band: f"spectra/{band}.res" for band in BANDS},
        "tau": [3e8, 3e9],
        "redshift": [0.8, 1.0, 1.2],
        "output": "library.h5",
    },
    "som": {"library": "library.h5", "shape": [12, 10], "output": "som.h5"},
}


def build_fit_section(path):
    bands = {band: [f"f_{band}", f"e_{band}"] for band in BANDS}
    photometry = {"path": path, "id": "id", "redshift": "redshift", "unit": "uJy", "bands": bands}
    return {"fit": {"som": "som.h5", "photometry": photometry, "output": "fit.h5"}}


def run_fit(galmap, path, ranks=1):
    galmap("fit", build_fit_section(path), ranks=ranks)
    return galmap.read_all_datasets("fit.h5")


@pytest.fixture(scope="module")
def catalogue(module_galmap):
    """The columns, with ids above 2^53, and their fit from uncompressed HDF5."""
    module_galmap("run", MODEL_SECTIONS)
    columns = module_galmap.read("mock.h5", "Galaxies")
    columns = {name: values for name, values in columns.items() if "true" not in name}
    columns["id"] = 2**60 + np.arange(ROW_COUNT)
    with h5py.File(module_galmap.directory / "plain.h5", "w") as file:
        file.update(columns)
    return columns, run_fit(module_galmap, "plain.h5")


def format_text_lines(columns, separator=" ", field_format="{}"):
    rows = [columns, *zip(*(values.tolist() for values in columns.values()), strict=True)]
    return [separator.join(field_format.format(value) for value in row) for row in rows]


def write_text(path, columns):
    path.write_text("# " + "\n".join(format_text_lines(columns)))


def write_spreadsheet(path, columns):
    header, *rows = format_text_lines(columns, ";", '" {} "')
    lines = [
        "My survey, 2027;;",
        "",
        header.upper().replace("_", " "),
        *rows[:9],
        ";;;",
        *rows[9:],
        "",
    ]
    path.write_bytes("\r\n".join(lines).replace("e-", "D-").encode("utf-8-sig"))


def write_gzip(path, columns):
    path.write_bytes(gzip.compress("\n".join(format_text_lines(columns, "\t")).encode(), 1))


def write_fits(path, columns):
    Table(columns).write(path, format="fits")


def write_double_fits(path, columns):
    doubles = {
        name: values.astype("f8") if values.dtype.kind == "f" else values
        for name, values in columns.items()
    }
    write_fits(path, {"name": ["galaxy"] * len(columns["id"]), **doubles})


def write_hdf5(path, columns):
    with h5py.File(path, "w") as file:
        for name, values in columns.items():
            big_endian = values.astype(values.dtype.newbyteorder(">"))
            file.create_dataset(f"a/b/{name}", data=big_endian, compression="gzip")


def write_parquet(path, columns):
    table = pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
    pq.write_table(table, path, row_group_size=700, data_page_size=512)


WRITERS = [write_text, write_spreadsheet, write_gzip, write_fits, write_double_fits, write_hdf5]
WRITERS += [write_parquet]


@pytest.mark.parametrize("write", WRITERS)
def test_each_format_gives_the_same_fit(module_galmap, catalogue, write):
    columns, expected = catalogue
    write(module_galmap.directory / write.__name__, columns)
    assert run_fit(module_galmap, write.__name__) == expected


def test_fits_columns_follow_columns_of_any_type(module_galmap, catalogue):
    """The byte offset of a numeric column depends on the sizes of all columns before it."""
    columns, expected = catalogue
    arrays = np.array([np.arange(i % 3, dtype="i4") for i in range(ROW_COUNT)], dtype=object)
    leading_columns = [
        fits.Column("bits", "11X", array=np.ones((ROW_COUNT, 11), bool)),
        fits.Column("logical", "3L", array=np.ones((ROW_COUNT, 3), bool)),
        fits.Column("label", "5A", array=["abc"] * ROW_COUNT),
        fits.Column("complex", "C", array=np.ones(ROW_COUNT, "c8")),
        fits.Column("array32", "PJ()", array=arrays),
        fits.Column("array64", "QJ()", array=arrays),
        fits.Column("unsigned", "I", bzero=2**15, array=np.ones(ROW_COUNT, "u2")),
    ]
    numeric_columns = fits.table_to_hdu(Table(columns)).columns
    table = fits.BinTableHDU.from_columns([*leading_columns, *numeric_columns])
    table.writeto(module_galmap.directory / "types.fits")
    assert run_fit(module_galmap, "types.fits") == expected


def test_files_of_mixed_formats_make_one_table_in_natural_order(module_galmap, catalogue):
    columns, expected = catalogue
    boundaries = [0, 0, 1, 5, 400, 900, 1000, 1000, 1700, 1800, 2000, 2100, 2101, 2200, ROW_COUNT]
    for i in range(len(boundaries) - 1):
        part = {name: values[boundaries[i] : boundaries[i + 1]] for name, values in columns.items()}
        WRITERS[i % len(WRITERS)](module_galmap.directory / f"part.{i}", part)
    assert run_fit(module_galmap, "part.*", ranks=3) == expected
    assert "twice" in module_galmap.get_error_message(
        "fit", build_fit_section(["part.*", "./part.3"])
    )


def test_directory_of_partitions_is_one_table(module_galmap, catalogue):
    columns, expected = catalogue
    for tract, rows in ((2, slice(0, 1000)), (10, slice(1000, ROW_COUNT))):
        directory = module_galmap.directory / f"objects/tract={tract}"
        directory.mkdir(parents=True)
        write_parquet(
            directory / "0.parquet", {name: values[rows] for name, values in columns.items()}
        )
    (module_galmap.directory / "objects/_metadata.parquet").write_text("no rows here")
    assert run_fit(module_galmap, "objects", ranks=2) == expected


@pytest.mark.parametrize("write", WRITERS[:1] + WRITERS[2:])
def test_truncated_file_is_rejected(module_galmap, catalogue, write):
    path = module_galmap.directory / f"truncated_{write.__name__}"
    write(path, catalogue[0])
    path.write_bytes(path.read_bytes()[: -3000 if "fits" in path.name else -100])
    ranks = 3 if write is write_text else 1
    assert path.name in module_galmap.get_error_message(
        "fit", build_fit_section(path.name), ranks=ranks
    )


@pytest.mark.parametrize("write", [write_text, write_fits, write_hdf5, write_parquet])
@pytest.mark.parametrize(
    "ids", [np.full(ROW_COUNT, 0.5), np.full(ROW_COUNT, 2**63, "u8")], ids=["½", "2^63"]
)
def test_ids_are_exact_or_rejected(module_galmap, catalogue, write, ids):
    path = module_galmap.directory / f"{ids.dtype}_{write.__name__}"
    write(path, catalogue[0] | {"id": ids})
    assert "'id'" in module_galmap.get_error_message("fit", build_fit_section(path.name))


def test_rows_above_the_header_are_rejected(module_galmap, catalogue):
    header, first_row, *other_rows = format_text_lines(catalogue[0])
    (module_galmap.directory / "sorted.txt").write_text("\n".join([first_row, header, *other_rows]))
    assert "above the header" in module_galmap.get_error_message(
        "fit", build_fit_section("sorted.txt")
    )
