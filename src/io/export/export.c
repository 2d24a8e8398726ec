#include "galmap/io/export.h"

#include "export_writer.h"
#include "galmap/core/log.h"
#include "galmap/core/string.h"
#include "galmap/parallel/comm.h"

static bool (*const format_writers[])(const struct export_job *, struct error *) = {
    [EXPORT_FORMAT_CSV] = csv_write_export,
    [EXPORT_FORMAT_FITS] = fits_write_export,
    [EXPORT_FORMAT_PARQUET] = parquet_write_export,
    [EXPORT_FORMAT_QP] = qp_write_export,
};

bool export_is_format_available([[maybe_unused]] enum export_format format)
{
#ifdef HAVE_PARQUET
    return true;
#else
    return format != EXPORT_FORMAT_PARQUET;
#endif
}

static const char *find_main_group(hid_t file)
{
    static const char *const groups[] = {"/Galaxies", "/Halos", "/Map", "/Models", "/Test"};
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        if (h5_has_object(file, groups[i]))
            return groups[i];
    return "/";
}

static bool check_input(const struct export_config *config, hid_t file, struct error *error)
{
    const char *path = config->input_path;
    int64_t is_complete = 1;
    if (h5_read_int64_attribute(file, "/Header", "Complete", &is_complete) && !is_complete)
        return error_set(error, "%s: is a checkpoint, with rows missing; finish it with --resume",
                         path);
    return h5_verify_metadata(file) ||
           error_set(error, "%s: is corrupt: a group or an attribute is unreadable; regenerate it",
                     path);
}

/* The view has the *column_count exported columns, followed by any others that the region needs. */
static bool open_view(const struct export_config *config, hid_t file, const char *group,
                      struct table_view *view, size_t *column_count, struct error *error)
{
    const char *path = config->input_path;
    const bool needs_pdfs = config->format == EXPORT_FORMAT_QP;
    AUTO_CLEANUP(string_list_free) struct string_list names = {};
    string_list_add_all(&names, &config->column_names);
    AUTO_FREE char *pdf_path = string_format("%s/%s", group, EXPORT_PDF_COLUMN);
    if (needs_pdfs && !h5_has_object(file, pdf_path))
        return error_set(error, "%s: has no p(z) in %s; fit with `redshift_pdfs: true`", path,
                         group);
    if (names.count && needs_pdfs)
        string_list_add(&names, EXPORT_PDF_COLUMN);
    *column_count = names.count;
    if (names.count)
        string_list_add_all(&names, &config->region_names);
    if (!table_view_open(view, file, &(struct view_request){path, group, names, config->slice},
                         error))
        return false;
    if (*column_count == 0)
        *column_count = view->schema.column_count;
    for (size_t i = 0; i < config->region_names.count; i++) {
        const char *name = config->region_names.items[i];
        const struct column *column = table_find_column(&view->schema, name);
        if (!column || column->width != 1 || column->quantity.type == TYPE_TEXT)
            return error_set(error, "%s: has no scalar column '%s' of numbers; check export.region",
                             path, name);
    }
    return true;
}

static bool export_group(const struct context *context, const struct export_config *config,
                         hid_t file, struct error *error)
{
    const char *group = config->group ? config->group : find_main_group(file);
    AUTO_CLEANUP(table_view_close) struct table_view view = {};
    AUTO_CLEANUP(metadata_free) struct export_metadata metadata = {};
    size_t column_count = 0;
    if (!check_input(config, file, error) ||
        !open_view(config, file, group, &view, &column_count, error) ||
        !metadata_read(file, config->input_path, group, &metadata, error))
        return false;
    if (view.omitted_names)
        log_info(context,
                 "omitted, because their shapes do not match the table's rows (see export.slice): "
                 "%s",
                 view.omitted_names);
    struct row_selection selection = {context, config, &view};
    const bool is_counted = row_selection_count_rows(&selection, error);
    AUTO_FREE int64_t *batch_offsets = selection.batch_offsets;
    if (!is_counted)
        return false;
    const struct export_job job = {
        .context = context,
        .path = config->output_path,
        .schema = {0, column_count, view.schema.columns},
        .row_count = batch_offsets[view.batch_count],
        .metadata = &metadata,
        .selection = &selection,
    };
    log_info(context, "keeping %lld of %lld rows, in %zu columns", (long long)job.row_count,
             (long long)view.row_count, column_count);
    return format_writers[config->format](&job, error);
}

bool export_write_table(const struct context *context, const struct export_config *config,
                        struct error *error)
{
    struct context serial_context = *context;
    serial_context.comm = nullptr;
    const hid_t file =
        comm_is_root(context->comm) ? h5_open_file(config->input_path, error) : H5I_INVALID_HID;
    if (file >= 0) {
        export_group(&serial_context, config, file, error);
        H5Fclose(file);
    }
    return comm_check_error(context->comm, error);
}
