#include <math.h>
#include <string.h>
#include <strings.h>

#include "galmap/io/export.h"
#include "stage.h"

struct export_options {
    const char *input_path, *group;
    struct string_list column_names;
    int64_t slice;
    struct block_list region; /* Of struct value_range. */
    double fraction;
    int format; /* An enum export_format, or -1. */
    const char *output_path;
};

static const char *const format_names[] = {"csv", "fits", "parquet", "qp", nullptr};
static const char *const extensions[] = {
    [EXPORT_FORMAT_CSV] = ".csv",
    [EXPORT_FORMAT_FITS] = ".fits",
    [EXPORT_FORMAT_PARQUET] = ".parquet",
    [EXPORT_FORMAT_QP] = ".hdf5",
};

#define OFFSET(field) offsetof(struct export_options, field)
static const struct param export_params[] = {
    {"input", PARAM_INPUT, OFFSET(input_path), "Any output of galmap", .is_required = true},
    {"group", PARAM_STRING, OFFSET(group),
     "The HDF5 group to export; by default the file's main table"},
    {"columns", PARAM_STRING_LIST, OFFSET(column_names), "The columns to export; by default all"},
    {"slice", PARAM_INTEGER, OFFSET(slice),
     "For arrays whose first axis is redshift, the index along that axis, from 0", .max = INFINITY},
    {"region", PARAM_NAMED_BLOCKS, OFFSET(region),
     "Keep only the rows within all these ranges, as in `{x: [0, 50], y: [0, 50]}`",
     .block = &value_range_block},
    {"fraction", PARAM_DOUBLE, OFFSET(fraction), "Keep this fraction of the rows, chosen at random",
     "1", .max = 1},
    {"format", PARAM_CHOICE, OFFSET(format),
     "The file format; by default it follows from the extension of `output`. `qp` writes a fit's "
     "p(z)",
     .choices = format_names},
    {"output", PARAM_OUTPUT, OFFSET(output_path),
     "A path that ends in `.fits`, `.csv` or `.parquet`, or in `.hdf5` for `qp`",
     .is_required = true},
    {},
};

/* Returns -1 if there is none. qp is not a table format, so it must be requested. */
static int find_extension_format(const char *path)
{
    const char *extension = strrchr(path, '.');
    for (int format = 0; extension && format < EXPORT_FORMAT_QP; format++)
        if (!strcasecmp(extension, extensions[format]))
            return format;
    return -1;
}

static int find_format(const struct export_options *options)
{
    return options->format >= 0 ? options->format : find_extension_format(options->output_path);
}

static bool check_format(const struct settings *settings, const struct export_options *options,
                         struct error *error)
{
    const char *path = options->output_path, *extension = strrchr(path, '.');
    const int format = find_format(options), extension_format = find_extension_format(path);
    if (format < 0)
        return param_set_error(settings, &options->output_path, error,
                               "'%s' has no known format; end the name with .fits, .csv or "
                               ".parquet, or set export.format",
                               path);
    /* qp.read selects its reader by the extension. */
    if (format == EXPORT_FORMAT_QP ? !extension || strcmp(extension, extensions[format]) != 0
                                   : extension_format >= 0 && extension_format != format)
        return param_set_error(settings, &options->output_path, error,
                               "'%s' does not match the format %s; end the name with %s", path,
                               format_names[format], extensions[format]);
    return export_is_format_available(format) ||
           param_set_error(settings, &options->output_path, error,
                           "this galmap was built without Parquet; rebuild it with ARROW (see "
                           "doc/install.md), or export to FITS");
}

static bool check_export_options(const struct context *context, const void *stage_options,
                                 struct error *error)
{
    const struct export_options *options = stage_options;
    if (!check_format(context->settings, options, error))
        return false;
    const struct value_range *intervals = options->region.items;
    for (size_t i = 0; i < options->region.count; i++)
        if (!value_range_check(context->settings, &intervals[i], error))
            return false;
    return true;
}

static bool run_export_stage(const struct context *context, const void *stage_options,
                             const struct job *job, struct error *error)
{
    const struct export_options *options = stage_options;
    const struct export_config config = {
        .input_path = options->input_path,
        .group = options->group,
        .column_names = options->column_names,
        .slice = param_is_specified(context->settings, &options->slice) ? options->slice : -1,
        .region_names = {options->region.count, options->region.names},
        .region_intervals = options->region.items,
        .fraction = options->fraction,
        .seed = job->seed,
        .output_path = options->output_path,
        .format = find_format(options),
    };
    return export_write_table(context, &config, error);
}

const struct stage export_stage = {
    .name = "export",
    .summary = "Copy all or part of an output to FITS, CSV, Parquet or qp",
    .block = &(const struct param_block){export_params, sizeof(struct export_options)},
    .check = check_export_options,
    .run = run_export_stage,
};
