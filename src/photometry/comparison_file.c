/* Reads the reference catalogue of the `compare` block, and writes /Comparison. */
#include "galmap/photometry/comparison.h"

#include <math.h>
#include <string.h>

#include "galmap/core/log.h"
#include "galmap/core/string.h"
#include "galmap/io/hdf5_writer.h"
#include "galmap/photometry/residual_statistics.h"

struct column_options {
    const char *name; /* in the reference catalogue */
    bool is_linear;
    double outlier_threshold; /* NaN for the default */
};

struct comparison_options {
    struct string_list paths;
    const char *id_column;
    struct block_list columns; /* of struct column_options, named by fitted property */
};

#define OFFSET(field) offsetof(struct column_options, field)
static const struct param column_params[] = {
    {"column", PARAM_STRING, OFFSET(name), "The column in the reference catalogue",
     .is_required = true},
    {"linear", PARAM_BOOL, OFFSET(is_linear),
     "The reference values are linear, so take their log10 before comparing", "false"},
    {"outlier", PARAM_DOUBLE, OFFSET(outlier_threshold),
     "The absolute difference above which a galaxy is an outlier; by default 0.5, or 0.15 in "
     "dz/(1+z) for a redshift",
     .min = 1e-3, .max = 10},
    {},
};
static const struct param_block column_block = {column_params, sizeof(struct column_options),
                                                .positional_count = 1};
#undef OFFSET

#define OFFSET(field) offsetof(struct comparison_options, field)
static const struct param params[] = {
    {"path", PARAM_INPUT_LIST, OFFSET(paths), "The reference catalogue", .is_required = true},
    {"id", PARAM_STRING, OFFSET(id_column), "The reference catalogue's column of ids", "id"},
    {"columns", PARAM_NAMED_BLOCKS, OFFSET(columns),
     "The reference column for each fitted property NAME, as in `{log_stellar_mass: lmass}`",
     .is_required = true, .block = &column_block},
    {},
};
const struct param_block comparison_block = {params, sizeof(struct comparison_options)};

bool comparison_has_property(const struct comparison_options *options, const char *name)
{
    for (size_t i = 0; options && i < options->columns.count; i++)
        if (strcmp(options->columns.names[i], name) == 0)
            return true;
    return false;
}

struct compared_property {
    const char *name;                  /* of the fitted column */
    const char *reference_column;      /* in the reference catalogue */
    char *output_column;               /* "reference_<name>" */
    char *lower_column, *upper_column; /* "<name>_p16" and "<name>_p84", which may be absent */
    struct residual_config config;
};

struct comparison {
    const struct context *context;
    size_t property_count;
    struct compared_property *properties;
    struct join *join; /* nullptr without options */
};

/* Initialises one property, and adds its reference column to `table`. */
static bool init_property(const struct context *context, const struct block_list *columns,
                          size_t index, struct compared_property *property, struct table *table,
                          struct error *error)
{
    const char *name = columns->names[index];
    const struct column *fitted = table_find_column(table, name);
    if (!fitted || fitted->quantity.type != TYPE_FLOAT || fitted->width != 1)
        return param_set_error(context->settings, columns, error,
                               "the fit has no property `%s`; specify one such as "
                               "log_stellar_mass, log_sfr or redshift",
                               name);

    const struct column_options *options = (const struct column_options *)columns->items + index;
    bool is_redshift = strncmp(name, "redshift", strlen("redshift")) == 0;
    double outlier_threshold = options->outlier_threshold;
    if (isnan(outlier_threshold))
        outlier_threshold = is_redshift ? 0.15 : 0.5;
    *property = (struct compared_property){
        .name = name,
        .reference_column = options->name,
        .output_column = string_format("reference_%s", name),
        .lower_column = string_format("%s_p16", name),
        .upper_column = string_format("%s_p84", name),
        .config = {is_redshift, options->is_linear, outlier_threshold},
    };
    table_add_column(table,
                     &(struct quantity){property->output_column, TYPE_FLOAT, fitted->quantity.unit,
                                        "The reference catalogue's value, NaN where it has none"});
    return true;
}

struct comparison *comparison_open(const struct context *context,
                                   const struct comparison_options *options, struct table *table,
                                   struct error *error)
{
    AUTO_RELEASE(comparison_close) struct comparison *comparison = NEW(struct comparison, 1);
    *comparison = (struct comparison){context};
    if (!options)
        return MOVE_POINTER(comparison);

    size_t property_count = comparison->property_count = options->columns.count;
    comparison->properties = NEW_ZEROED(struct compared_property, property_count);
    AUTO_FREE const char **reference_columns = NEW(const char *, property_count);
    for (size_t i = 0; i < property_count; i++) {
        if (!init_property(context, &options->columns, i, &comparison->properties[i], table, error))
            return nullptr;
        reference_columns[i] = comparison->properties[i].reference_column;
    }
    comparison->join = join_open(context, &options->paths, options->id_column, reference_columns,
                                 property_count, error);
    return comparison->join ? MOVE_POINTER(comparison) : nullptr;
}

bool comparison_join_reference(struct comparison *comparison, struct id_column fitted_ids,
                               const char *output_path, struct error *error)
{
    return !comparison->join || join_match_ids(comparison->join, fitted_ids, output_path, error);
}

size_t comparison_get_accumulator_count(const struct comparison *comparison)
{
    return comparison->property_count * residual_get_accumulator_count();
}

void comparison_list_output_columns(const struct comparison *comparison, struct string_list *names)
{
    for (size_t i = 0; i < comparison->property_count; i++)
        string_list_add(names, comparison->properties[i].output_column);
}

bool comparison_read_batch(struct comparison *comparison, const struct table *batch,
                           int64_t first_row, struct error *error)
{
    if (comparison->property_count == 0)
        return true;
    AUTO_FREE float **reference_values = NEW(float *, comparison->property_count);
    for (size_t i = 0; i < comparison->property_count; i++)
        reference_values[i] = table_get_floats(batch, comparison->properties[i].output_column);
    if (!join_read_rows(comparison->join, (struct range){first_row, (int64_t)batch->row_count},
                        reference_values, error))
        return false;
    for (size_t i = 0; i < comparison->property_count; i++)
        residual_convert_references(&comparison->properties[i].config, reference_values[i],
                                    batch->row_count);
    return true;
}

void comparison_accumulate_batch(const struct comparison *comparison, const struct table *batch,
                                 int64_t *accumulators)
{
    for (size_t i = 0; i < comparison->property_count; i++) {
        const struct compared_property *property = &comparison->properties[i];
        struct residual_estimates estimates = {table_get_floats(batch, property->lower_column),
                                               table_get_floats(batch, property->name),
                                               table_get_floats(batch, property->upper_column)};
        residual_accumulate_rows(&property->config, &estimates,
                                 table_get_floats(batch, property->output_column), batch->row_count,
                                 accumulators + i * residual_get_accumulator_count());
    }
}

static void log_statistics(const struct context *context, const struct compared_property *property,
                           const struct residual_statistics *statistics)
{
    if (statistics->count == 0)
        log_warning(
            context,
            "no fitted galaxy has a value of `%s` in the reference catalogue; check its ids",
            property->reference_column);
    else
        log_info(context,
                 "%s against `%s`%s, %lld galaxies: median %+.3f, sigma_F %.3f, NMAD %.3f, "
                 "sigma_O %.3f, outliers %.1f%%",
                 property->name, property->reference_column,
                 property->config.is_redshift ? " in dz/(1+z)" : "", (long long)statistics->count,
                 statistics->median, statistics->rms, statistics->nmad, statistics->inlier_rms,
                 100 * statistics->outlier_fraction);
    if (!isnan(statistics->coverage))
        log_info(context, "the 16-84 interval of %s holds `%s` for %.1f%% of the galaxies",
                 property->name, property->reference_column, 100 * statistics->coverage);
    if (fabs(statistics->median) > 2)
        log_warning(context,
                    "the median difference between %s and `%s` is %+.3f; check the column's unit, "
                    "and `linear`",
                    property->name, property->reference_column, statistics->median);
}

void comparison_write_statistics(const struct comparison *comparison, const int64_t *accumulators,
                                 struct hdf5_writer *writer)
{
    for (size_t i = 0; i < comparison->property_count; i++) {
        const struct compared_property *property = &comparison->properties[i];
        struct residual_statistics statistics =
            residual_compute_statistics(accumulators + i * residual_get_accumulator_count());
        log_statistics(comparison->context, property, &statistics);

        AUTO_FREE char *group = string_format("/Comparison/%s", property->name);
        hdf5_write_string_attribute(writer, group, "column", property->reference_column);
        residual_write_statistics(writer, group, &statistics);
        hdf5_write_double_attribute(writer, group, "outlier_threshold",
                                    property->config.outlier_threshold);
    }
}

void comparison_close(struct comparison *comparison)
{
    if (!comparison)
        return;
    join_close(comparison->join);
    for (size_t i = 0; i < comparison->property_count; i++) {
        free(comparison->properties[i].output_column);
        free(comparison->properties[i].lower_column);
        free(comparison->properties[i].upper_column);
    }
    free(comparison->properties);
    free(comparison);
}
