/* Opens the galaxies of `observe`: a light cone, a painted snapshot or any table. */
#include "galmap/core/log.h"
#include "galmap/core/string.h"
#include "galmap/halo/catalogue_file.h"
#include "galmap/io/h5.h"
#include "galmap/parallel/comm.h"
#include "observe.h"

/* The galmap files that it accepts. Any other is reported as not being the first. */
static const struct file_kind {
    const char *name;
    int format_version;
} file_kinds[] = {{LIGHTCONE_KIND, LIGHTCONE_VERSION},
                  {GALAXY_CATALOGUE_KIND, GALAXY_CATALOGUE_VERSION}};

/* Collective. Returns nullptr if galmap did not write the file. */
static const struct file_kind *find_file_kind(const struct context *context, const char *path)
{
    int index = -1;
    const hid_t file =
        comm_is_root(context->comm) ? h5_open_file(path, &(struct error){}) : H5I_INVALID_HID;
    if (file >= 0) {
        AUTO_FREE char *code = h5_read_string_attribute(file, "/Header", "Code");
        AUTO_FREE char *kind = h5_read_string_attribute(file, "/Header", "Kind");
        if (code && kind && strcmp(code, "galmap") == 0)
            index = strcmp(kind, file_kinds[1].name) == 0;
        H5Fclose(file);
    }
    comm_broadcast(context->comm, &index, sizeof index);
    return index < 0 ? nullptr : &file_kinds[index];
}

/* Also sets *redshift, to NaN unless the file is a snapshot that states it. */
static bool read_header(const struct context *context, const char *path,
                        const struct file_kind *kind, struct lightcone_header *header,
                        double *redshift, struct error *error)
{
    *redshift = NAN;
    const struct value_range unknown = {NAN, NAN};
    *header =
        (struct lightcone_header){NAN, NAN, NAN, unknown, unknown, unknown, NAN, NAN, NAN, NAN};
    if (!kind)
        return true;
    AUTO_RELEASE(hdf5_reader_close)
    struct hdf5_reader *reader =
        hdf5_reader_open(context, path, kind->name, kind->format_version, error);
    return reader && lightcone_read_header(reader, header, error) &&
           lightcone_read_optional_attribute(reader, "/Header", "Redshift", redshift, error);
}

/* Fails with the reader's own message, which names the closest match, if the column is missing. */
static bool require_column(struct table_reader *table, const char *name, struct error *error)
{
    return table_reader_has_column(table, name) ||
           table_reader_read_rows(table, (struct range){},
                                  &(struct column_request){name, TYPE_FLOAT}, 1, error);
}

static bool check_unit(const struct galaxy_reader_config *config, const char *name,
                       struct error *error)
{
    if (!table_reader_has_column(config->table, name))
        return true;
    const char *text = table_reader_describe_column(config->table, name).unit;
    const enum unit unit = quantity_get(halo_quantities, name)->unit;
    struct unit_conversion conversion;
    return unit_is_blank(text) ||
           (unit_parse_conversion(text, unit, &conversion, &(struct error){}) &&
            !conversion.is_logarithmic && conversion.h_exponent == 0 &&
            fabs(conversion.factor - 1) < 1e-3) ||
           error_set(error, "%s: the column %s has the unit `%s`; convert it to %s", config->path,
                     name, text, unit_get_info(unit)->symbol);
}

static bool select_magnitudes(const struct context *context, const struct observe_options *options,
                              struct observe_input *input, struct error *error)
{
    const struct string_list *bands = &options->magnitude_bands;
    const bool is_specified = param_is_specified(context->settings, bands);
    const struct string_list *names = table_reader_get_column_names(input->config.table);
    bool has_any = false;
    for (size_t b = 0; b < STANDARD_BAND_COUNT; b++) {
        /* The case must match, because mag_U and mag_u are different bands. */
        AUTO_FREE char *name = string_format("mag_%s", standard_band_names[b]);
        bool is_present = false;
        for (size_t i = 0; i < names->count; i++) {
            const char *slash = strrchr(names->items[i], '/');
            is_present |= strcmp(slash ? slash + 1 : names->items[i], name) == 0;
        }
        input->has_magnitude[b] =
            is_specified ? string_list_contains(bands, standard_band_names[b]) : is_present;
        if (input->has_magnitude[b] && !is_present)
            return param_set_error(context->settings, bands, error, "%s has no column %s",
                                   options->galaxies_path, name);
        has_any |= input->has_magnitude[b];
    }
    if (!has_any && !table_reader_has_column(input->config.table, "sfr"))
        log_warning(context,
                    "%s has neither sfr nor magnitudes, so every galaxy is taken to be "
                    "star-forming",
                    options->galaxies_path);
    return true;
}

static bool resolve_redshift(const struct context *context, const struct observe_options *options,
                             double snapshot_redshift, struct galaxy_reader_config *config,
                             struct error *error)
{
    config->redshift = options->redshift;
    if (!isnan(config->redshift) || table_reader_has_column(config->table, "redshift") ||
        table_reader_has_column(config->table, "cosmological_redshift"))
        return true;
    if (isnan(snapshot_redshift))
        return param_set_error(context->settings, &options->galaxies_path, error,
                               "%s states no redshift; run `lightcone` first, or set "
                               "observe.redshift",
                               options->galaxies_path);
    config->redshift = fmax(snapshot_redshift, 0);
    log_info(context, "the galaxies are observed at their snapshot's redshift, %g%s",
             config->redshift, config->redshift > 0 ? "" : ", and so from 10 pc");
    return true;
}

static bool add_copied_column(const struct galaxy_reader_config *config, const char *name,
                              struct table *schema, struct error *error)
{
    if (table_find_column(schema, name))
        return true;
    if (!require_column(config->table, name, error))
        return false;
    const struct column_description description = table_reader_describe_column(config->table, name);
    if (description.type == TYPE_TEXT)
        return error_set(error, "%s: the column %s holds text, which observe.carry cannot copy",
                         config->path, name);
    struct quantity quantity = {name, description.type, UNIT_NONE, "As in the table of galaxies",
                                description.unit};
    const struct quantity *lists[] = {lightcone_quantities, galaxy_quantities, halo_quantities};
    for (size_t i = COUNT_OF(lists); i-- > 0;) {
        const struct quantity *known = quantity_find(lists[i], name);
        if (known && (config->is_lightcone ||
                      (description.unit &&
                       strcmp(description.unit, unit_get_info(known->unit)->symbol) == 0)))
            quantity = *known;
    }
    quantity.type = description.type == TYPE_UINT8 ? TYPE_FLOAT : description.type;
    table_add_column(schema, &quantity);
    return true;
}

static bool select_columns(const struct context *context, const struct observe_options *options,
                           struct observe_input *input, struct error *error)
{
    const struct galaxy_reader_config *config = &input->config;
    if (!require_column(config->table, "stellar_mass", error) ||
        !check_unit(config, "stellar_mass", error) || !check_unit(config, "sfr", error) ||
        !select_magnitudes(context, options, input, error))
        return false;
    input->input_schema = survey_create_input_table(input->has_magnitude);
    table_add_column(&input->copied_schema, quantity_get(model_quantities, "id"));
    AUTO_CLEANUP(string_list_free) struct string_list names = {};
    if (table_reader_has_column(config->table, "ra") &&
        table_reader_has_column(config->table, "dec")) {
        string_list_add(&names, "ra");
        string_list_add(&names, "dec");
    }
    string_list_add_all(&names, &options->carried_columns);
    for (size_t i = 0; i < names.count; i++)
        if (!add_copied_column(config, names.items[i], &input->copied_schema, error))
            return false;
    return true;
}

bool observe_open_input(const struct context *context, const struct observe_options *options,
                        struct observe_input *input, struct error *error)
{
    const struct file_kind *kind = find_file_kind(context, options->galaxies_path);
    *input = (struct observe_input){{.path = options->galaxies_path,
                                     .input_schema = &input->input_schema,
                                     .copied_schema = &input->copied_schema,
                                     .is_lightcone = kind == &file_kinds[0]}};
    double snapshot_redshift;
    if (!read_header(context, options->galaxies_path, kind, &input->header, &snapshot_redshift,
                     error))
        return false;
    input->paths = (struct string_list){1, &input->config.path};
    const struct table_reader_options table_options = {(const char *[]){"stellar_mass"}, 1,
                                                       .group = kind ? "/Galaxies" : nullptr};
    input->config.table = table_reader_open(context, &input->paths, &table_options, error);
    if (!input->config.table)
        return false;
    if (select_columns(context, options, input, error))
        resolve_redshift(context, options, snapshot_redshift, &input->config, error);
    return comm_check_error(context->comm, error);
}

void observe_input_free(struct observe_input *input)
{
    table_reader_close(input->config.table);
    table_free(&input->input_schema);
    table_free(&input->copied_schema);
}
