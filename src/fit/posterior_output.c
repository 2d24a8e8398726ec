#include "posterior_output.h"

#include "galmap/io/hdf5_writer.h"
#include "galmap/parallel/comm.h"
#include "method.h"
#include "posterior_rows.h"
#include "posterior_table.h"

constexpr int MAX_EXAMPLES = 4;
constexpr int MAX_EXAMPLE_CANDIDATES = 32;

/* Reads and fits single rows on the root. On the other ranks the batch is always empty. */
struct row_fitter {
    const struct context *context;
    const struct map_fit *map_fit;
    struct photometry_reader *reader;
    struct photometry_batch photometry;
    struct fit_batch batch;
    struct fit_task task;
};

static void row_fitter_init(struct row_fitter *fitter, const struct context *context,
                            const struct map_fit *map_fit, const struct fit_model *model,
                            struct photometry_reader *reader)
{
    *fitter = (struct row_fitter){
        .context = context,
        .map_fit = map_fit,
        .reader = reader,
        .task = {model, &model->diagnostic_search, fit_workspace_new(model), &fitter->batch},
    };
}

static void row_fitter_free(struct row_fitter *fitter)
{
    fit_workspace_free(fitter->task.workspace);
    fit_batch_free(&fitter->batch);
    photometry_batch_free(&fitter->photometry);
}

/* Collective, because the ranks of the root's node build the required slices together. */
static bool load_rows(struct row_fitter *fitter, struct range rows, struct error *error)
{
    const struct context *context = fitter->context;
    if (comm_is_root(context->comm))
        photometry_read_batch(fitter->reader, rows, &fitter->photometry, error);
    if (!comm_check_error(context->comm, error))
        return false;
    fit_batch_prepare(context, &fitter->batch, fitter->task.model, &fitter->photometry,
                      &fitter->map_fit->band_mapping);
    template_index_build_slices(fitter->map_fit->index, fitter->batch.required_slices, error);
    return comm_check_error(context->comm, error);
}

static const struct fit_result *fit_loaded_row(const struct row_fitter *fitter, size_t row)
{
    if (fitter->batch.row_slices[row] != FIT_SLICE_NONE)
        fitter->task.model->method->fit_single_row(&fitter->task, row);
    return fit_batch_get_result(&fitter->batch, row);
}

/* Collective. `rows` needs capacity for MAX_EXAMPLES. */
static bool select_example_rows(const struct context *context, const struct map_fit *map_fit,
                                struct photometry_reader *reader, struct int64_array *rows,
                                struct error *error)
{
    AUTO_CLEANUP(row_fitter_free) struct row_fitter fitter;
    row_fitter_init(&fitter, context, map_fit, map_fit->model, reader);
    int64_t candidate_count = MIN(photometry_get_row_count(reader), MAX_EXAMPLE_CANDIDATES);
    if (!load_rows(&fitter, (struct range){0, candidate_count}, error))
        return false;
    constexpr uint32_t excluded_flags = FIT_FLAGS_UNFITTED | FIT_FLAG_POOR_FIT | FIT_FLAG_FAINT;
    for (size_t row = 0; row < fitter.photometry.row_count && rows->count < MAX_EXAMPLES; row++)
        if (!(fit_loaded_row(&fitter, row)->flags & excluded_flags))
            rows->items[rows->count++] = (int64_t)row;
    comm_broadcast(context->comm, &rows->count, sizeof rows->count);
    comm_broadcast(context->comm, rows->items, rows->count * sizeof(int64_t));
    return true;
}

/* Collective. */
static bool write_rows(const struct context *context, const struct map_fit *map_fit,
                       const struct int64_array *rows, struct photometry_reader *reader,
                       struct hdf5_writer *writer, struct error *error)
{
    const struct fit_model *model = map_fit->model;
    AUTO_RELEASE(fit_model_free) struct fit_model *posterior_model = nullptr;
    if (!model->search.computes_posterior) {
        struct fit_config config = model->config;
        config.method = FIT_METHOD_POSTERIOR;
        posterior_model = fit_model_new(context, map_fit->index, &config, error);
        model = posterior_model;
        if (!comm_check_error(context->comm, error))
            return false;
    }

    bool is_root = comm_is_root(context->comm);
    AUTO_CLEANUP(row_fitter_free) struct row_fitter fitter;
    row_fitter_init(&fitter, context, map_fit, model, reader);
    AUTO_CLEANUP(row_fitter_free) struct row_fitter fallback = {};
    if (map_fit->fallback)
        row_fitter_init(&fallback, context, map_fit->fallback, map_fit->fallback->model, reader);
    AUTO_CLEANUP(table_free)
    struct table table = fit_create_posterior_table(model, is_root ? rows->count : 0);
    photometry_set_id_type(reader, &table);
    for (size_t i = 0; i < rows->count; i++) {
        struct range row = {rows->items[i], 1};
        if (!load_rows(&fitter, row, error) ||
            (map_fit->fallback && !load_rows(&fallback, row, error)))
            return false;
        if (is_root) {
            table_get_int64s(&table, "row")[i] = rows->items[i];
            bool is_uncalibrated = fit_loaded_row(&fitter, 0)->flags & FIT_FLAG_UNCALIBRATED;
            if (is_uncalibrated)
                fit_loaded_row(&fallback, 0);
            fit_fill_posterior_row(is_uncalibrated ? &fallback.task : &fitter.task, &table, i,
                                   error);
        }
        if (!comm_check_error(context->comm, error))
            return false;
    }
    hdf5_write_table(writer, "/Details", &table);
    return true;
}

bool fit_write_posteriors(const struct fit_campaign *campaign, const struct map_fit *map_fit,
                          struct photometry_reader *reader, struct hdf5_writer *writer,
                          struct error *error)
{
    const struct context *context = campaign->context;
    bool has_ids = campaign->posterior_ids.count > 0;
    struct int64_array rows =
        has_ids ? fit_get_posterior_rows(context, &campaign->posterior_ids,
                                         &campaign->posterior_names, campaign->accumulators)
                : (struct int64_array){0, NEW(int64_t, MAX_EXAMPLES)};
    bool is_ok = (has_ids || select_example_rows(context, map_fit, reader, &rows, error)) &&
                 (rows.count == 0 || write_rows(context, map_fit, &rows, reader, writer, error));
    free(rows.items);
    return is_ok;
}
