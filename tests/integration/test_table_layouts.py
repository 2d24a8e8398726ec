"""Tables as surveys and libraries write them give the fit of the same rows in plain HDF5."""

import json
import os
import re
import subprocess
import sys

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits
from astropy.table import MaskedColumn, Table
from test_table_formats import MODEL_SECTIONS, format_text_lines, write_parquet

BANDS = "uBVrizYJHK"
ROW_COUNT = 60
FLUX_NAMES = [f"{kind}_{band}" for band in BANDS for kind in "fe"]
MASKED_ROWS = np.arange(ROW_COUNT) % 7 == 3
VECTOR_BANDS = {band: [f"FLUX[{i}]", f"ERROR[{i}]"] for i, band in enumerate(BANDS)}
NUMBERED_BANDS = {band: [str(3 + 2 * i), str(4 + 2 * i)] for i, band in enumerate(BANDS)}


class Survey:
    """A synthetic catalogue, and fits of its files."""

    def __init__(self, galmap):
        self.galmap = galmap
        self.directory = galmap.directory
        galmap("run", MODEL_SECTIONS, "--set", f"mock.photometry.count={ROW_COUNT}")
        mock = galmap.read("mock.h5", "Galaxies")
        self.columns = {"id": 2**60 + np.arange(ROW_COUNT)}
        self.columns |= {name: mock[name].astype("f8") for name in ["redshift", *FLUX_NAMES]}
        self.columns["f_r"] = np.where(MASKED_ROWS, np.nan, self.columns["f_r"])
        self.expected = self.fit_columns(self.columns)

    @staticmethod
    def build_params(path, **keys):
        bands = {band: [f"f_{band}", f"e_{band}"] for band in BANDS}
        photometry = {"path": path, "redshift": "redshift", "unit": "uJy", "bands": bands} | keys
        return {"fit": {"som": "som.h5", "photometry": photometry, "output": "fit.h5"}}

    def fit(self, path, ranks=1, **keys):
        self.galmap("fit", self.build_params(path, **keys), ranks=ranks)
        return {
            name: values.tobytes()
            for name, values in self.galmap.read("fit.h5", "Galaxies").items()
        }

    def fit_columns(self, columns, **keys):
        with h5py.File(self.directory / "plain.h5", "w") as file:
            file.update(columns)
        return self.fit("plain.h5", **keys)

    def get_error_message(self, path, **keys):
        return self.galmap.get_error_message("fit", self.build_params(path, **keys))

    def build_table(self, unit=None):
        """The missing fluxes of `f_r` are masked zeros."""
        table = Table(self.columns)
        table["f_r"] = MaskedColumn(np.nan_to_num(self.columns["f_r"]), mask=np.isnan(table["f_r"]))
        for name in FLUX_NAMES:
            table[name].unit = unit
        return table

    def build_vector_table(self):
        table = Table({name: self.columns[name] for name in ("id", "redshift")})
        for name, kind in (("FLUX", "f"), ("ERROR", "e")):
            table[name] = np.column_stack([self.columns[f"{kind}_{band}"] for band in BANDS])
        return table

    def select_rows(self, start, stop):
        return {name: values[start:stop] for name, values in self.columns.items()}


@pytest.fixture(scope="module")
def survey(module_galmap):
    return Survey(module_galmap)


def write_astropy(table, path):
    """Writes the format of the extension, with metadata and with mask columns."""
    options = {
        ".fits": {"serialize_method": "data_mask"},
        ".ecsv": {"serialize_method": "data_mask"},
        ".h5": {"path": "data", "serialize_meta": True},
        ".tbl": {"format": "ascii.ipac"},
    }
    table.write(path, overwrite=True, **options.get(path.suffix, {}))


@pytest.mark.parametrize("extension", ["fits", "ecsv", "h5", "parquet", "tbl"])
def test_masks_and_units_of_astropy_are_applied(survey, extension):
    path = survey.directory / f"masked.{extension}"
    table = survey.build_table("uJy")
    table["name"] = ["NGC 1", ""] * (ROW_COUNT // 2)
    write_astropy(table, path)
    assert survey.fit(path.name) == survey.expected
    message = survey.get_error_message(path.name, unit="mJy")
    assert "uJy" in message
    assert "mJy" in message


def test_units_of_attributes_and_fields_must_agree_between_files(survey):
    with h5py.File(survey.directory / "units.h5", "w") as file:
        file.update(survey.select_rows(10, 30))
        file["f_u"].attrs["units"] = "1e-6 Jy"
    write_parquet(survey.directory / "no_units.parquet", survey.select_rows(0, 10))
    table = pa.table(survey.select_rows(30, ROW_COUNT))
    for unit in ("uJy", "nJy"):
        index = table.schema.get_field_index("f_u")
        schema = table.schema.set(index, table.field(index).with_metadata({"unit": unit}))
        pq.write_table(table.cast(schema), survey.directory / f"{unit}.parquet")
    paths = ["no_units.parquet", "units.h5"]
    assert survey.fit([*paths, "uJy.parquet"]) == survey.expected
    assert "'nJy', but in '1e-6 Jy'" in survey.get_error_message([*paths, "nJy.parquet"])


@pytest.mark.parametrize("extension", ["fits", "ecsv", "h5", "parquet"])
def test_elements_of_vector_columns(survey, extension):
    path = survey.directory / f"vectors.{extension}"
    write_astropy(survey.build_vector_table(), path)
    assert survey.fit(path.name, bands=VECTOR_BANDS) == survey.expected
    if extension in {"fits", "parquet"}:
        bands = VECTOR_BANDS | {"K": ["FLUX[10]", "ERROR[9]"]}
        assert "has 10 values" in survey.get_error_message(path.name, bands=bands)


def test_sextractor_header_with_vectors_and_units(survey):
    header = [
        "#   1 id         Running object number",
        "#   2 redshift   Redshift of the id",
        "#   3 FLUX       Flux vector within fixed circular aperture(s)  [uJy]",
        "#  13 ERROR      RMS error vector for aperture flux(es)         [uJy]",
    ]
    names = ["id", "redshift", *FLUX_NAMES[::2], *FLUX_NAMES[1::2]]
    rows = format_text_lines({name: survey.columns[name] for name in names}, " ", "{:>24}")[1:]
    (survey.directory / "objects.cat").write_text("\n".join(header + rows))
    assert survey.fit("objects.cat", bands=VECTOR_BANDS, ranks=2) == survey.expected
    assert "uJy" in survey.get_error_message("objects.cat", bands=VECTOR_BANDS, unit="nJy")


@pytest.mark.parametrize(
    ("prefix", "separator"),
    [("", " "), ("\ufeff", ","), ("# The id comes first\nMy survey\n", "\t")],
    ids=["blanks", "byte-order mark", "title"],
)
def test_columns_without_a_header_are_named_by_number(survey, prefix, separator):
    rows = format_text_lines(survey.columns, separator)[1:]
    (survey.directory / "objects.in").write_text(prefix + "\n".join(rows))
    assert survey.fit("objects.in", id="1", redshift="2", bands=NUMBERED_BANDS) == survey.expected


def test_blanks_may_replace_some_tabs(survey):
    lines = format_text_lines(survey.columns, "\t")
    lines[5::9] = [line.replace("\t", " ", 3) for line in lines[5::9]]
    (survey.directory / "tabs.dat").write_text("\n".join(lines))
    assert survey.fit("tabs.dat") == survey.expected


def test_booleans_are_one_and_zero_in_every_format(survey):
    is_limit = np.arange(ROW_COUNT) % 3 == 0
    bands = {band: [f"f_{band}", f"e_{band}"] for band in BANDS}
    bands["u"] = {"flux": "f_u", "error": "e_u", "limit": "is_limit"}
    expected = survey.fit_columns(survey.columns | {"is_limit": 1 * is_limit}, bands=bands)
    assert expected != survey.expected
    table = Table(survey.columns | {"is_limit": is_limit})
    paths = [f"limits.{extension}" for extension in ("csv", "fits", "h5", "parquet")]
    for i, path in enumerate(paths):
        write_astropy(table[15 * i : 15 * i + 15], survey.directory / path)
    assert survey.fit(paths, bands=bands) == expected


def write_tables(path, *named_columns):
    tables = [fits.BinTableHDU(Table(columns), name=name) for name, columns in named_columns]
    fits.HDUList([fits.PrimaryHDU(), *tables]).writeto(path)


@pytest.mark.parametrize("name", ["chips.fits", "chips.fits.gz"])
def test_fits_tables_of_the_same_columns_are_concatenated(survey, name):
    summary = {"id": [1, 2], "flag": [0, 0]}
    reordered = dict(reversed(survey.select_rows(25, ROW_COUNT).items()))
    chips = [("FLAGS", summary), ("CCD1", survey.select_rows(0, 25)), ("CCD12", reordered)]
    write_tables(survey.directory / name, *chips)
    assert survey.fit(name, ranks=1 if name.endswith("gz") else 3) == survey.expected


def test_hdu_selects_among_ambiguous_fits_tables(survey):
    halves = [("NORTH", survey.select_rows(0, 25)), ("SOUTH", survey.select_rows(25, ROW_COUNT))]
    write_tables(survey.directory / "halves.fits", *halves)
    assert "HDU 1 (NORTH), 2 (SOUTH)" in survey.get_error_message("halves.fits")
    assert "has no table '3'" in survey.get_error_message("halves.fits", hdu=3)
    assert survey.fit("halves.fits", hdu="all") == survey.expected
    for hdu in (2, "south"):
        assert survey.fit("halves.fits", hdu=hdu)["id"] == survey.columns["id"][25:].tobytes()


def test_fits_ascii_table_keeps_long_ids(survey):
    columns = [
        fits.Column(name, "I20" if name == "id" else "D25.17", array=values, ascii=True)
        for name, values in survey.columns.items()
    ]
    fits.TableHDU.from_columns(columns).writeto(survey.directory / "ascii.fits")
    assert survey.fit("ascii.fits") == survey.expected


@pytest.mark.parametrize("dtype", ["u8", "S20"])
def test_fits_ids_may_be_unsigned_or_digits(survey, dtype):
    path = survey.directory / f"ids_{dtype}.fits"
    Table(survey.columns | {"id": survey.columns["id"].astype(dtype)}).write(path)
    assert survey.fit(path.name) == survey.expected


@pytest.mark.parametrize(
    ("extension", "dtype", "location"),
    [
        ("fits", "i8", ", row 8: "),
        ("fits", "S20", ", row 8: "),
        ("parquet", "i8", ", row 8: "),
        ("csv", "i8", ":9: "),
    ],
)
def test_null_id_is_rejected_with_its_row(survey, extension, dtype, location):
    table = Table(survey.columns)
    table["id"] = MaskedColumn(table["id"].astype(dtype), mask=np.arange(ROW_COUNT) == 7)
    table["id"].fill_value = "" if dtype == "S20" else 999999
    path = survey.directory / f"null_{dtype}.{extension}"
    table.write(path)
    assert path.name + location in survey.get_error_message(path.name)


@pytest.mark.parametrize(
    ("extension", "first_id", "dtype", "text_format"),
    [("h5", 2**24, "f4", None), ("csv", 2**60, "f8", ".18e"), ("csv", 123456789, "f8", "g")],
)
def test_rounded_ids_are_rejected(survey, extension, first_id, dtype, text_format):
    table = Table(survey.columns | {"id": (first_id + np.arange(ROW_COUNT)).astype(dtype)})
    table["id"].format = text_format
    write_astropy(table, survey.directory / f"rounded.{extension}")
    assert "precision" in survey.get_error_message(f"rounded.{extension}")


def test_pandas_range_index_is_a_column(survey):
    index = {"kind": "range", "name": "id", "start": 2**60, "stop": 2**60 + ROW_COUNT, "step": 1}
    metadata = {"pandas": json.dumps({"index_columns": [index], "columns": []})}
    table = pa.table(survey.columns, metadata=metadata).drop_columns("id")
    pq.write_table(table, survey.directory / "index.parquet")
    assert survey.fit("index.parquet") == survey.expected


def test_hats_collection_gives_only_its_primary_partitions(survey):
    partitions = {
        "objects/dataset/Norder=1/Dir=0/Npix=9.parquet": (0, 20),
        "objects/dataset/Norder=1/Dir=0/Npix=20/part0.parquet": (20, ROW_COUNT),
        "objects/dataset/data_thumbnail.parquet": (0, 2),
        "objects/per_partition_statistics.parquet": (0, 2),
        "objects_margin/dataset/Norder=1/Dir=0/Npix=9.parquet": (20, 22),
    }
    root = survey.directory / "hats/survey"
    for name, rows in partitions.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        write_parquet(root / name, survey.select_rows(*rows))
    (root / "collection.properties").write_text("#HATS\nhats_primary_table_url=objects\n")
    (root / "objects/hats.properties").write_text("dataproduct_type=object\n")
    (root / "objects_margin/hats.properties").write_text("dataproduct_type=margin\n")
    for path in ("hats", "hats/survey", "hats/survey/objects"):
        assert survey.fit(path) == survey.expected


def test_hdf5_storage_forms(survey):
    """A user block, an external link, and a compound with strings and chunks."""
    with h5py.File(survey.directory / "linked.h5", "w", userblock_size=1024) as file:
        file.update(survey.select_rows(0, 30))
        file.move("f_u", "unused")
        file["f_u"] = h5py.ExternalLink("target.h5", "values")
    with h5py.File(survey.directory / "target.h5", "w") as file:
        file["values"] = survey.columns["f_u"][:30]
    types = [(name, ">f8") for name in survey.columns if name != "id"]
    rows = np.zeros(30, [("id", h5py.string_dtype()), ("half", "f2"), *types])
    for name, values in survey.select_rows(30, ROW_COUNT).items():
        rows[name] = values.astype(str) if name == "id" else values
    with h5py.File(survey.directory / "compound.h5", "w") as file:
        file.create_dataset("tables/objects", data=rows, chunks=(7,), compression="gzip")
    assert survey.fit(["linked.h5", "compound.h5"]) == survey.expected


def test_virtual_dataset_needs_its_sources(survey):
    directory = survey.directory / "virtual"
    directory.mkdir()
    with h5py.File(directory / "all.h5", "w") as file:
        for name, values in survey.columns.items():
            layout = h5py.VirtualLayout((ROW_COUNT,), values.dtype)
            for start in (0, 30):
                layout[start : start + 30] = h5py.VirtualSource(f"part{start}.h5", name, (30,))
            file.create_virtual_dataset(name, layout)
    for start in (0, 30):
        with h5py.File(directory / f"part{start}.h5", "w") as file:
            file.update(survey.select_rows(start, start + 30))
    assert survey.fit("virtual/all.h5") == survey.expected
    (directory / "part30.h5").unlink()
    assert "'part30.h5', which is missing" in survey.get_error_message("virtual/all.h5")


def test_missing_hdf5_filter_is_named(survey):
    with h5py.File(survey.directory / "filter.h5", "w") as file:
        for name, values in survey.columns.items():
            file.create_dataset(name, data=values, compression=511, allow_unknown_filter=True)
    assert "(511), which is not installed" in survey.get_error_message("filter.h5")


@pytest.mark.parametrize(
    ("format_name", "expected_name"), [("votable", "VOTable"), ("ascii.mrt", "machine-readable")]
)
def test_unsupported_format_is_named_with_a_working_conversion(survey, format_name, expected_name):
    path = survey.directory / f"it's $HOME.{format_name}"
    columns = {name: np.nan_to_num(values) for name, values in survey.select_rows(0, 5).items()}
    table = Table(columns | {"id": np.arange(5)})
    table.write(path, format=format_name)
    message = survey.get_error_message(path.name)
    assert expected_name in message
    (survey.directory / "table.ecsv").unlink(missing_ok=True)
    environment = os.environ | {"PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    command = message.split("convert it with: ")[1]
    subprocess.run(["sh", "-c", command], cwd=survey.directory, env=environment, check=True)
    assert survey.fit("table.ecsv")["id"] == np.arange(5).tobytes()


@pytest.mark.parametrize(
    ("contents", "expected_cause"),
    [
        (b"#ASDF 1.0.0\n%YAML 1.1\nid: 1\n...\n\xd3BLK\0", "an ASDF file"),
        (b"An ordinary first line, with id\n\xff\xfe\0\1", "has binary data"),
    ],
    ids=["ASDF", "binary"],
)
def test_binary_file_is_not_read_as_text(survey, contents, expected_cause):
    (survey.directory / "binary").write_bytes(contents)
    message = survey.get_error_message("binary")
    assert expected_cause in message
    assert re.fullmatch("[ -~]*", message)


def test_pandas_hdf5_layout_is_named(survey):
    with h5py.File(survey.directory / "pandas.h5", "w") as file:
        file.create_group("frame").attrs["pandas_type"] = np.bytes_("frame")
        file["frame/block0_items"] = np.array(FLUX_NAMES, "S")
        file["frame/block0_values"] = np.zeros((ROW_COUNT, len(FLUX_NAMES)))
    assert "pandas.read_hdf" in survey.get_error_message("pandas.h5")


def test_ecsv_columns_keep_their_units_when_named_by_number(survey):
    survey.build_table("uJy").write(survey.directory / "numbered.ecsv", delimiter=",")
    keys = {"id": "1", "redshift": "2", "bands": NUMBERED_BANDS}
    assert survey.fit("numbered.ecsv", **keys) == survey.expected
    assert "uJy" in survey.get_error_message("numbered.ecsv", unit="nJy", **keys)


@pytest.mark.parametrize("ranks", [1, 2])
def test_threads_share_files_of_many_blocks(galmap, ranks):
    """Rows are read from every format in several slices, blocks and row groups."""
    generator = np.random.default_rng(19)
    row_count = 50_000
    ids = generator.permutation(4 * row_count)
    masses = 10 ** generator.uniform(10, 14, len(ids)).astype("f4")
    velocities = generator.uniform(50, 900, (len(ids), 3)).astype("f4")
    table = Table({"id": ids, "dm_mass": masses, "velocity": velocities})
    paths = ["0.fits", "1.h5", "2.h5", "3.parquet"]
    parts = [table[i * row_count : (i + 1) * row_count] for i in range(len(paths))]
    write_astropy(parts[0], galmap.directory / paths[0])
    write_astropy(parts[1], galmap.directory / paths[1])
    with h5py.File(galmap.directory / paths[2], "w") as file:
        for name in table.colnames:
            file.create_dataset(name, data=parts[2][name], chunks=True, shuffle=True)
    ragged_lists = [row[: 2 + i % 2] for i, row in enumerate(parts[3]["velocity"].tolist())]
    columns = {
        "id": pa.array(parts[3]["id"].astype(str).tolist()),
        "dm_mass": np.asarray(parts[3]["dm_mass"]),
        "velocity": pa.array(ragged_lists, pa.list_(pa.float32())),
    }
    pq.write_table(pa.table(columns), galmap.directory / paths[3], row_group_size=35_000)
    halos = {"path": paths, "format": "table", "columns": {"vmax": {"name": "velocity[1]"}}}
    params = {"features": {"halos": halos, "output": "features.h5"}}
    galmap("features", params, "--threads", 5, ranks=ranks)
    result = galmap.read("features.h5", "Halos")
    np.testing.assert_array_equal(result["id"], ids)
    np.testing.assert_array_equal(result["dm_mass"], masses)
    np.testing.assert_array_equal(result["vmax"], velocities[:, 1])
