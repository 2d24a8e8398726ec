#include "format_detection.h"

#include <string.h>

#include "galmap/io/memory_table.h"

constexpr int PREFIX_BYTES = 8 << 10;
constexpr int MIN_USER_BLOCK_BYTES = 512;
constexpr int MAX_USER_BLOCK_BYTES = 16 << 20;
static const char HDF5_SIGNATURE[] = "\x89HDF\r\n\x1a\n";

#define PYTHON_COMMAND(statements) "python -c \"import sys; " statements "\""
#define ASTROPY_COMMAND(format)                                                                    \
    PYTHON_COMMAND("from astropy.table import Table; Table.read(sys.argv[1], format='" format      \
                   "').write('table.ecsv')")

static const struct unsupported_format {
    const char *signature; /* At the start of the file, unless `is_embedded`. */
    const char *name, *conversion_command;
    bool is_embedded;
} UNSUPPORTED_FORMATS[] = {
    {"#ASDF", "an ASDF file",
     PYTHON_COMMAND("import asdf, numpy; from astropy.table import Table; "
                    "data = asdf.open(sys.argv[1])['data']; Table({name: numpy.array(data[name]) "
                    "for name in data.keys()}).write('table.fits')")},
    {"<VOTABLE", "a VOTable", ASTROPY_COMMAND("votable"), true},
    {"\nByte-by-byte Description of file", "a CDS or AAS machine-readable table",
     ASTROPY_COMMAND("ascii.cds"), true},
    {"\x93NUMPY", "a NumPy array",
     PYTHON_COMMAND("import numpy; from astropy.table import Table; "
                    "Table(numpy.load(sys.argv[1])).write('table.fits')")},
    {"ARROW1", "an Arrow IPC (Feather) file",
     PYTHON_COMMAND("import pandas; pandas.read_feather(sys.argv[1]).to_parquet('table.parquet')")},
    {"BZh91AY", "compressed with bzip2", "bunzip2 -k"},
    {"\xfd\x37zXZ", "compressed with xz", "unxz -k"},
    {"\x28\xb5\x2f\xfd", "compressed with Zstandard", "unzstd"},
};

static bool has_prefix(const char *bytes, const char *prefix)
{
    return !strncmp(bytes, prefix, strlen(prefix));
}

/* HDF5's signature may follow a user block, whose size is a power of two. */
static bool has_hdf5_user_block(const struct table_file *file)
{
    char signature[sizeof HDF5_SIGNATURE] = {};
    for (int64_t offset = MIN_USER_BLOCK_BYTES;
         !file->gzip && offset < MIN(file->version.size, MAX_USER_BLOCK_BYTES + 1); offset *= 2) {
        table_file_read_bytes(file, offset, signature, sizeof signature - 1, &(struct error){});
        if (has_prefix(signature, HDF5_SIGNATURE))
            return true;
    }
    return false;
}

static bool has_binary_data(const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if ((unsigned char)bytes[i] < '\a')
            return true;
    return false;
}

/* `prefix` holds the first `size` bytes and a NUL. */
static bool check_text_prefix(const struct table_file *file, const char *prefix, size_t size,
                              struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(UNSUPPORTED_FORMATS); i++) {
        const struct unsupported_format *format = &UNSUPPORTED_FORMATS[i];
        if (format->is_embedded ? strstr(prefix, format->signature) != nullptr
                                : has_prefix(prefix, format->signature))
            return table_file_set_format_error(file, format->name, format->conversion_command,
                                               error);
    }
    const char *cause = nullptr;
    if (has_prefix(prefix, HDF5_SIGNATURE) || has_prefix(prefix, "PAR1\x15"))
        cause = *prefix == 'P' ? "is a gzipped Parquet file; decompress it with gunzip"
                               : "is a gzipped HDF5 file; decompress it with gunzip";
    else if (has_prefix(prefix, "\xff\xfe") || has_prefix(prefix, "\xfe\xff"))
        cause = "is UTF-16 text; save it as UTF-8";
    else if (size == 0)
        cause = "is empty; check the path, or download it again";
    else if (has_prefix(prefix, "PK\x03\x04"))
        cause = "is a ZIP archive or a spreadsheet, not a text, FITS, HDF5 or Parquet table; "
                "extract it with unzip, or save it as CSV";
    else if (!strncasecmp(prefix, "<!DOCTYPE html", 14) || !strncasecmp(prefix, "<html", 5))
        cause = "is a web page, not a table; check the address, and download it again";
    else if (has_binary_data(prefix, size))
        cause = "has binary data, but is not a text, FITS, HDF5 or Parquet table; convert it to "
                "one of those";
    return !cause || error_set(error, "%s: %s", file->path, cause);
}

/* Returns nullptr on failure. */
static const struct table_format *detect_format(const struct table_file *file, struct error *error)
{
    char prefix[PREFIX_BYTES + 1] = {};
    const ssize_t size = table_file_read_bytes(file, 0, prefix, PREFIX_BYTES, error);
    if (size < 0)
        return nullptr;
    if (has_prefix(prefix, "SIMPLE  ="))
        return &fits_table_format;
    if (!file->gzip && has_prefix(prefix, "PAR1\x15"))
        return &parquet_table_format;
    if (!file->gzip && (has_prefix(prefix, HDF5_SIGNATURE) || has_hdf5_user_block(file)))
        return &hdf5_table_format;
    return check_text_prefix(file, prefix, size, error) ? &text_table_format : nullptr;
}

struct table_file *table_file_open(const struct context *context, const char *path,
                                   const struct table_reader_options *options, struct error *error)
{
    AUTO_RELEASE(table_file_close) struct table_file *file = nullptr;
    if (context->memory_table && !strcmp(path, MEMORY_TABLE_PATH)) {
        file = NEW(struct table_file, 1);
        *file = (struct table_file){context, path, &memory_table_format, .descriptor = -1};
    } else if ((file = table_file_new(context, path, error))) {
        file->format = detect_format(file, error);
    }
    return file && file->format && file->format->open(file, options, error) ? MOVE_POINTER(file)
                                                                            : nullptr;
}
