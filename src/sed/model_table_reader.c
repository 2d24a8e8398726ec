#include "galmap/sed/model_table.h"

#include <math.h>

#include "galmap/core/memory.h"
#include "galmap/core/string.h"
#include "galmap/io/table_reader.h"
#include "galmap/parallel/comm.h"

/* A larger magnitude in the table, such as 99, means zero flux. */
constexpr double MAX_TABLE_MAGNITUDE = 90;
/* Per solar mass formed. The youngest starbursts reach about -4. */
constexpr double MIN_ABSOLUTE_MAGNITUDE = -10;

enum property {
    REDSHIFT,
    STELLAR_MASS,
    FORMED_MASS,
    SFR,
    AGE,
    EBV,
    METALLICITY,
    PROPERTY_COUNT,
};

static const struct {
    double min, max;
    const char *description;
    enum unit unit;
} valid_ranges[PROPERTY_COUNT] = {
    [REDSHIFT] = {0, LIBRARY_MAX_REDSHIFT, "a redshift"},
    [STELLAR_MASS] = {1e-3, 1e15, "a mass in Msun", UNIT_MSUN},
    [FORMED_MASS] = {1e-3, 1e15, "a mass in Msun", UNIT_MSUN},
    [SFR] = {0, 1e7, "a rate in Msun/yr, not its logarithm", UNIT_MSUN_PER_YEAR},
    [AGE] = {1e4, 1e11, "an age in years, not its logarithm", UNIT_YEAR},
    [EBV] = {0, 100, "a reddening in magnitudes", UNIT_MAG},
    [METALLICITY] = {0, 1, "a mass fraction"},
};

struct model_table_options {
    struct string_list paths;
    struct block_list bands, rest_bands; /* of column names */
    const char *id_column, *columns[PROPERTY_COUNT], *imf;
    const char *hdu;
    bool ignores_file_units;
};

static const struct param band_params[] = {
    {"column", PARAM_STRING, 0, "The column of AB magnitudes", .is_required = true},
    {},
};
static const struct param_block band_block = {band_params, sizeof(char *), .positional_count = 1};

#define OFFSET(field) offsetof(struct model_table_options, field)
static const struct param params[] = {
    {"path", PARAM_INPUT_LIST, OFFSET(paths),
     "A table with one row for each model at each redshift", .is_required = true},
    {"bands", PARAM_NAMED_BLOCKS, OFFSET(bands),
     "Each band's name and column of apparent magnitudes; list them by increasing wavelength",
     .is_required = true, .block = &band_block},
    {"rest_bands", PARAM_NAMED_BLOCKS, OFFSET(rest_bands),
     "Columns of rest-frame absolute magnitudes", .block = &band_block},
    {"id", PARAM_STRING, OFFSET(id_column),
     "The column of ids that links a model's rows; by default each row is a separate model"},
    {"redshift", PARAM_STRING, OFFSET(columns[REDSHIFT]), "The column of redshift", "redshift"},
    {"stellar_mass", PARAM_STRING, OFFSET(columns[STELLAR_MASS]),
     "The column of surviving stellar mass, in Msun", "stellar_mass"},
    {"formed_mass", PARAM_STRING, OFFSET(columns[FORMED_MASS]),
     "The column of total stellar mass formed, in Msun; by default the surviving mass"},
    {"sfr", PARAM_STRING, OFFSET(columns[SFR]), "The column of star formation rate, in Msun/yr",
     "sfr"},
    {"age", PARAM_STRING, OFFSET(columns[AGE]), "The column of age, in years", "age"},
    {"ebv", PARAM_STRING, OFFSET(columns[EBV]),
     "The column of E(B-V), in mag; by default `ebv` if it exists, or else the value is 0"},
    {"metallicity", PARAM_STRING, OFFSET(columns[METALLICITY]),
     "The column of metal mass fraction; by default `metallicity` if it exists, or else the value "
     "is 0"},
    {"imf", PARAM_STRING, OFFSET(imf), "The initial mass function, to record in the outputs",
     "unknown"},
    {"hdu", PARAM_STRING, OFFSET(hdu),
     "Which table of a FITS file to read: its number (the primary HDU is 0), its name, or `all`"},
    {"ignore_file_units", PARAM_BOOL, OFFSET(ignores_file_units),
     "Ignore the units that the files state; use this if they are wrong", "false"},
    {},
};
const struct param_block model_table_block = {params, sizeof(struct model_table_options)};

struct sort_key {
    int64_t id;
    double redshift;
    int64_t row;
};

/* The columns, in file order. */
struct model_table {
    struct table_reader *reader;
    size_t row_count;
    const char *column_names[PROPERTY_COUNT]; /* nullptr if absent; the values are then 0 */
    double *values[PROPERTY_COUNT];
    float *magnitudes;     /* [bands, then rest bands][row] */
    struct sort_key *keys; /* sorted by id, then redshift */
};

static void model_table_free(struct model_table *table)
{
    for (int p = 0; p < PROPERTY_COUNT; p++)
        free(table->values[p]);
    free(table->magnitudes);
    free(table->keys);
    table_reader_close(table->reader);
}

/* `band` indexes the observed bands, then the rest-frame bands. */
static const char *get_band_column(const struct model_table_options *options, size_t band)
{
    size_t observed_count = options->bands.count;
    return band < observed_count
               ? ((const char **)options->bands.items)[band]
               : ((const char **)options->rest_bands.items)[band - observed_count];
}

static int compare_keys(const void *left, const void *right)
{
    const struct sort_key *a = left, *b = right;
    if (a->id != b->id)
        return a->id < b->id ? -1 : 1;
    if (a->redshift != b->redshift)
        return a->redshift < b->redshift ? -1 : 1;
    return a->row < b->row ? -1 : 1;
}

static bool check_properties(const struct model_table *table, struct error *error)
{
    for (int p = 0; p < PROPERTY_COUNT; p++)
        for (size_t row = 0; row < table->row_count; row++) {
            double value = table->values[p][row];
            if (!(value >= valid_ranges[p].min && value <= valid_ranges[p].max))
                return table_reader_set_row_error(
                    table->reader, (int64_t)row, error, "`%s` is %g, outside %g to %g; expected %s",
                    table->column_names[p], value, valid_ranges[p].min, valid_ranges[p].max,
                    valid_ranges[p].description);
        }
    return true;
}

static bool set_unit_error(const struct model_table_options *options, const char *column,
                           const char *unit, const char *expected, struct error *error)
{
    return error_set(
        error,
        "%s: the file states the unit '%s' for the column '%s', which cannot be converted to %s; "
        "name another column or, if the file is wrong, set `ignore_file_units: true`",
        options->paths.items[0], unit, column, expected);
}

/* Converts the properties from the units that the files state, and checks those of the bands. */
static bool apply_file_units(const struct model_table_options *options, struct model_table *table,
                             struct error *error)
{
    for (int p = 0; p < PROPERTY_COUNT; p++) {
        const char *name = table->column_names[p];
        const char *unit = name ? table_reader_describe_column(table->reader, name).unit : nullptr;
        if (unit_is_blank(unit))
            continue;
        struct unit_conversion conversion;
        if (!unit_parse_conversion(unit, valid_ranges[p].unit, &conversion, &(struct error){}) ||
            conversion.h_exponent != 0)
            return set_unit_error(options, name, unit, valid_ranges[p].description, error);
        double *values = table->values[p];
        for (size_t row = 0; row < table->row_count; row++)
            values[row] =
                conversion.factor * (conversion.is_logarithmic ? exp10(values[row]) : values[row]);
    }
    for (size_t b = 0; b < options->bands.count + options->rest_bands.count; b++) {
        const char *name = get_band_column(options, b);
        const char *unit = table_reader_describe_column(table->reader, name).unit;
        if (!unit_is_blank(unit) &&
            (!unit_is_magnitude(unit) || strcasestr(unit, "vega") || strstr(unit, "ST")))
            return set_unit_error(options, name, unit, "an AB magnitude", error);
    }
    return true;
}

static bool read_columns(const struct model_table_options *options, struct model_table *table,
                         struct error *error)
{
    size_t row_count = table->row_count, request_count = 0;
    size_t band_count = options->bands.count + options->rest_bands.count;
    AUTO_FREE struct column_request *requests =
        NEW(struct column_request, PROPERTY_COUNT + band_count + 1);
    const char *default_names[PROPERTY_COUNT] = {[FORMED_MASS] = options->columns[STELLAR_MASS],
                                                 [EBV] = "ebv",
                                                 [METALLICITY] = "metallicity"};
    for (int p = 0; p < PROPERTY_COUNT; p++) {
        const char *name = options->columns[p];
        if (!name && table_reader_has_column(table->reader, default_names[p]))
            name = default_names[p];
        table->column_names[p] = name;
        table->values[p] = NEW_ZEROED(double, row_count);
        if (name)
            requests[request_count++] =
                (struct column_request){name, TYPE_DOUBLE, table->values[p]};
    }
    table->magnitudes = NEW(float, band_count * row_count);
    for (size_t b = 0; b < band_count; b++)
        requests[request_count++] = (struct column_request){get_band_column(options, b), TYPE_FLOAT,
                                                            table->magnitudes + b * row_count};
    AUTO_FREE int64_t *ids = NEW(int64_t, row_count);
    if (options->id_column)
        requests[request_count++] = (struct column_request){options->id_column, TYPE_INT64, ids};

    if (!table_reader_read_rows(table->reader, (struct range){0, (int64_t)row_count}, requests,
                                request_count, error) ||
        (!options->ignores_file_units && !apply_file_units(options, table, error)) ||
        !check_properties(table, error))
        return false;
    table->keys = NEW(struct sort_key, row_count);
    for (int64_t row = 0; row < (int64_t)row_count; row++)
        table->keys[row] = (struct sort_key){options->id_column ? ids[row] : row,
                                             table->values[REDSHIFT][row], row};
    qsort(table->keys, row_count, sizeof *table->keys, compare_keys);
    return true;
}

/* Returns the redshifts of the first model, and checks that every model has the same ones, with
 * constant properties. */
static bool find_redshifts(const struct model_table *table, struct double_array *redshifts,
                           struct error *error)
{
    const struct sort_key *keys = table->keys;
    size_t slice_count = 1;
    while (slice_count < table->row_count && keys[slice_count].id == keys[0].id &&
           keys[slice_count].redshift > keys[slice_count - 1].redshift)
        slice_count++;
    *redshifts = (struct double_array){slice_count, NEW(double, slice_count)};
    for (size_t i = 0; i < table->row_count; i++) {
        size_t slice = i % slice_count;
        bool is_new_model = i == 0 || keys[i].id != keys[i - 1].id;
        bool is_incomplete = i + 1 == table->row_count && slice + 1 < slice_count;
        if (keys[i].redshift != keys[slice].redshift || is_new_model != (slice == 0) ||
            is_incomplete)
            return table_reader_set_row_error(
                table->reader, keys[i].row, error,
                "every model needs one row at each of the same redshifts, all with the same `id`; "
                "the first model has %zu redshifts, from %g to %g",
                slice_count, keys[0].redshift, keys[slice_count - 1].redshift);
        redshifts->items[slice] = keys[i].redshift;
        for (int p = REDSHIFT + 1; p < PROPERTY_COUNT; p++) {
            double value = table->values[p][keys[i].row];
            double first_value = table->values[p][keys[i - slice].row];
            if (value != first_value)
                return table_reader_set_row_error(
                    table->reader, keys[i].row, error,
                    "`%s` differs between the rows of model %lld (%g and %g); a model must have "
                    "the same properties at every redshift",
                    table->column_names[p], (long long)keys[i].id, first_value, value);
        }
    }
    return true;
}

static void fill_models(const struct model_table *table, size_t slice_count,
                        struct library_models *models)
{
    for (size_t model = 0; model < models->count; model++) {
        int64_t row = table->keys[model * slice_count].row;
        double formed_mass = table->values[FORMED_MASS][row];
        models->sfh[model] = models->dust[model] = 0;
        models->tau[model] = NAN;
        models->age[model] = table->values[AGE][row];
        models->ebv[model] = table->values[EBV][row];
        models->metallicity[model] = table->values[METALLICITY][row];
        models->stellar_mass[model] = table->values[STELLAR_MASS][row] / formed_mass;
        models->sfr[model] = table->values[SFR][row] / formed_mass;
    }
}

/* Normalises the magnitudes to one solar mass formed. */
static bool fill_magnitudes(const struct model_table_options *options,
                            const struct model_table *table, struct library *library,
                            struct error *error)
{
    size_t slice_count = library->redshifts.count, model_count = library->models.count;
    size_t band_count = options->bands.count, rest_band_count = options->rest_bands.count;
    for (size_t slice = 0; slice < slice_count; slice++) {
        double distance_modulus = cosmology_compute_distance_modulus(
            &library->cosmology, library->redshifts.items[slice]);
        for (size_t model = 0; model < model_count; model++) {
            int64_t row = table->keys[model * slice_count + slice].row;
            double mass_offset = 2.5 * log10(table->values[FORMED_MASS][row]);
            for (size_t b = 0; b < band_count + (slice == 0 ? rest_band_count : 0); b++) {
                bool is_apparent = b < band_count;
                double value = table->magnitudes[b * table->row_count + row];
                double distance_offset = is_apparent ? distance_modulus : 0;
                double absolute = value > MAX_TABLE_MAGNITUDE
                                      ? LIBRARY_MAX_ABSOLUTE_MAGNITUDE
                                      : value + mass_offset - distance_offset;
                if (!(absolute > MIN_ABSOLUTE_MAGNITUDE))
                    return table_reader_set_row_error(
                        table->reader, row, error,
                        "`%s` is %g; expected the %s AB magnitude of a galaxy of %g Msun, or 99 "
                        "for zero flux",
                        get_band_column(options, b), value, is_apparent ? "apparent" : "absolute",
                        table->values[FORMED_MASS][row]);
                float *output =
                    is_apparent
                        ? &library->magnitude[(slice * model_count + model) * band_count + b]
                        : &library->rest_magnitude[model * rest_band_count + b - band_count];
                *output = (float)(fmin(absolute, LIBRARY_MAX_ABSOLUTE_MAGNITUDE) + distance_offset);
            }
        }
    }
    return true;
}

/* Local. */
static bool read_models(const struct context *context, const struct model_table_options *options,
                        struct model_table *table, struct library *library, struct error *error)
{
    size_t max_band_count = MAX(options->bands.count, options->rest_bands.count);
    if (max_band_count > LIBRARY_MAX_BANDS)
        return param_set_error(context->settings, &options->bands, error,
                               "%zu bands are specified, but at most %d are supported",
                               max_band_count, LIBRARY_MAX_BANDS);
    if (table->row_count == 0)
        return param_set_error(context->settings, &options->paths, error, "the table has no rows");
    if (!read_columns(options, table, error) || !find_redshifts(table, &library->redshifts, error))
        return false;
    size_t model_count = table->row_count / library->redshifts.count;
    if (model_count > LIBRARY_MAX_MODELS)
        return param_set_error(context->settings, &options->paths, error,
                               "the table has %zu models, but at most %d are supported",
                               model_count, LIBRARY_MAX_MODELS);
    library->models = library_models_new(model_count);
    library->magnitude = NEW(float, table->row_count * options->bands.count);
    library->rest_magnitude = NEW(float, model_count * options->rest_bands.count);
    fill_models(table, library->redshifts.count, &library->models);
    return fill_magnitudes(options, table, library, error);
}

bool model_table_read_library(const struct context *context,
                              const struct model_table_options *options, struct cosmology cosmology,
                              struct library *library, struct error *error)
{
    const char *placeholder_name = "table";
    *library = (struct library){
        .bands = library_bands_new(options->bands.names, options->bands.count),
        .rest_bands = library_bands_new(options->rest_bands.names, options->rest_bands.count),
        .cosmology = cosmology,
        .sfh_names = library_copy_names(&placeholder_name, 1),
        .dust_names = library_copy_names(&placeholder_name, 1),
        .imf = string_format("%s", options->imf),
        .mass_convention = string_format(
            "the column `%s` of a table of models%s", options->columns[STELLAR_MASS],
            options->columns[FORMED_MASS] ? "" : "; the mass formed is taken to equal it"),
    };

    const char *expected_names[] = {options->columns[REDSHIFT], options->columns[STELLAR_MASS],
                                    options->columns[SFR], options->columns[AGE]};
    struct table_reader_options reader_options = {expected_names, COUNT_OF(expected_names),
                                                  .hdu = options->hdu};
    AUTO_CLEANUP(model_table_free)
    struct model_table table = {
        table_reader_open(context, &options->paths, &reader_options, error)};
    if (!table.reader)
        return false;
    table.row_count = (size_t)table_reader_get_row_count(table.reader);
    read_models(context, options, &table, library, error);
    return comm_check_error(context->comm, error);
}
