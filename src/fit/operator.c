#include "galmap/fit/operator.h"

#include "catalogue.h"
#include "diagnostics.h"
#include "galmap/fit/process.h"
#include "galmap/photometry/band_counts.h"
#include "gpu_campaign.h"
#include "mass_comparison.h"
#include "method.h"
#include "posterior_rows.h"
#include "source.h"
#include "statistics.h"
#include "tolerance.h"

/* Rows of fixed redshift between two checks for cancellation. */
constexpr int64_t FIXED_ROWS_PER_CHUNK = 8192;

struct map_workspace {
    struct fit_workspace *fit;
    struct fit_batch batch;
    struct map_workspace *fallback; /* for map_fit.fallback */
};

struct operator_workspace {
    struct context context; /* of one thread */
    size_t map_count;
    struct map_workspace *maps;
    struct photometry_batch photometry;
    struct fit_tolerance_state tolerance;
};

static void *create_workspace(const void *model)
{
    const struct fit_campaign *campaign = model;
    struct operator_workspace *workspace = NEW(struct operator_workspace, 1);
    *workspace =
        (struct operator_workspace){{.thread_count = 1, .isa = campaign->context->isa},
                                    campaign->map_count,
                                    NEW_ZEROED(struct map_workspace, campaign->map_count)};
    for (size_t i = 0; i < campaign->map_count; i++) {
        const struct map_fit *map_fit = &campaign->map_fits[i];
        workspace->maps[i].fit = fit_workspace_new(map_fit->model);
        if (map_fit->fallback) {
            workspace->maps[i].fallback = NEW_ZEROED(struct map_workspace, 1);
            workspace->maps[i].fallback->fit = fit_workspace_new(map_fit->fallback->model);
        }
    }
    return workspace;
}

static void free_workspace(void *state)
{
    struct operator_workspace *workspace = state;
    for (size_t i = 0; i < workspace->map_count; i++) {
        struct map_workspace *fallback = workspace->maps[i].fallback;
        for (struct map_workspace *map = &workspace->maps[i]; map; map = map->fallback) {
            fit_workspace_free(map->fit);
            fit_batch_free(&map->batch);
        }
        free(fallback);
    }
    photometry_batch_free(&workspace->photometry);
    free(workspace->tolerance.verifications.data);
    free(workspace->maps);
    free(workspace);
}

/* Fits a range of sorted rows whose redshifts are all fixed, or all free. */
static bool fit_sorted_rows(const struct map_fit *map_fit, struct map_workspace *workspace,
                            const struct batch *batch, struct range rows, int64_t max_chunk_size)
{
    const int64_t chunk_count = (rows.count + max_chunk_size - 1) / max_chunk_size;
    for (int64_t i = 0; i < chunk_count; i++) {
        struct range chunk = range_get_part(rows.count, i, chunk_count);
        chunk.first += rows.first;
        fit_process_rows(map_fit->model, workspace->fit, &workspace->batch, chunk);
        if (batch_is_cancelled(batch))
            return false;
    }
    return true;
}

static bool set_unbuilt_slice_error(struct error *error)
{
    return error_set(error, "the photometry's redshifts changed while it was being read; "
                            "run the fit again");
}

/* An unbuilt slice would give arbitrary results. */
static bool check_slices(const struct template_index *index, const struct fit_batch *batch,
                         struct error *error)
{
    for (size_t s = 0; s < index->slice_count; s++)
        if (batch->required_slices[s] && !index->slices[s].is_built)
            return set_unbuilt_slice_error(error);
    return true;
}

bool fit_campaign_check_pass(const struct fit_campaign *campaign, struct error *error)
{
    return campaign->accumulators[campaign->unbuilt_row_count_offset] == 0 ||
           set_unbuilt_slice_error(error);
}

static bool fit_with_map(const struct context *context, const struct map_fit *map_fit,
                         struct map_workspace *workspace, const struct photometry_batch *photometry,
                         const struct batch *batch, struct error *error)
{
    struct fit_batch *fit = &workspace->batch;
    fit_batch_prepare(context, fit, map_fit->model, photometry, &map_fit->band_mapping);
    fit->is_cancelled = batch->is_cancelled;
    const struct range fixed_rows = {0, (int64_t)fit->fixed_row_count};
    const struct range free_rows = {fixed_rows.count,
                                    (int64_t)fit->sorted_row_count - fixed_rows.count};
    const bool is_fitted =
        check_slices(map_fit->index, fit, error) &&
        fit_sorted_rows(map_fit, workspace, batch, free_rows,
                        map_fit->model->method->max_free_group_size) &&
        fit_sorted_rows(map_fit, workspace, batch, fixed_rows, FIXED_ROWS_PER_CHUNK);
    fit_workspace_flush_distribution(workspace->fit, fit);
    return is_fitted;
}

/* Replaces the results of the rows outside the calibration's coverage. A template correction that
 * was learnt on other galaxies can bias them. */
static bool fit_uncalibrated_rows(const struct context *context, const struct map_fit *fallback,
                                  struct map_workspace *workspace, const struct batch *batch)
{
    struct fit_batch *fit = &workspace->batch, *refit = &workspace->fallback->batch;
    fit_batch_prepare(context, refit, fallback->model, fit->photometry, &fallback->band_mapping);
    uint32_t *rows = refit->sorted_rows + refit->fixed_row_count;
    int64_t row_count = 0;
    for (size_t i = 0; i < refit->sorted_row_count - refit->fixed_row_count; i++)
        if (fit_batch_get_result(fit, rows[i])->flags & FIT_FLAG_UNCALIBRATED)
            rows[row_count++] = rows[i];
    if (!fit_sorted_rows(fallback, workspace->fallback, batch,
                         (struct range){(int64_t)refit->fixed_row_count, row_count},
                         fallback->model->method->max_free_group_size))
        return false;
    fit_workspace_flush_distribution(workspace->fallback->fit, fit);

    size_t slice_count = fallback->index->slice_count;
    for (int64_t i = 0; i < row_count; i++) {
        fit_copy_uncalibrated_result(&fallback->model->parameters,
                                     fit_batch_get_result(fit, rows[i]),
                                     fit_batch_get_result(refit, rows[i]));
        if (fit->redshift_pdfs)
            memcpy(fit->redshift_pdfs + rows[i] * slice_count,
                   refit->redshift_pdfs + rows[i] * slice_count, slice_count * sizeof(float));
    }
    return true;
}

static bool process_batch(const void *model, void *state, struct batch *batch, struct error *error)
{
    const struct fit_campaign *campaign = model;
    struct operator_workspace *workspace = state;
    struct photometry_batch *photometry = &workspace->photometry;
    int64_t *accumulators = batch->accumulators;
    workspace->tolerance.table = nullptr;
    photometry_convert_rows(photometry_get_conversion(campaign->reader), fit_get_raw_columns(batch),
                            (size_t)batch->rows.count, photometry);
    photometry_compute_id_keys(&batch->outputs[0], photometry->id);
    photometry_accumulate_band_counts(photometry, campaign->band_names.count,
                                      accumulators + campaign->band_counts_offset);
    for (size_t i = 0; i < campaign->map_count; i++) {
        const struct map_fit *map_fit = &campaign->map_fits[i];
        struct map_workspace *map = &workspace->maps[i];
        if (!fit_with_map(&workspace->context, map_fit, map, photometry, batch, error))
            return false;
        if (map_fit->fallback &&
            !fit_uncalibrated_rows(&workspace->context, map_fit->fallback, map, batch))
            return false;
        fit_fill_catalogue_table(map_fit, &map->batch, &batch->outputs[i]);
        fit_statistics_accumulate_batch(map_fit->model, &map->batch,
                                        accumulators + map_fit->statistics_offset);
        fit_diagnostics_accumulate_batch(map_fit->model, &map->batch, batch->rows.first,
                                         fit_get_reference_redshifts(batch),
                                         accumulators + map_fit->diagnostics_offset);
        if (i > 0)
            mass_comparison_accumulate_batch(&batch->outputs[0], &batch->outputs[i],
                                             accumulators + map_fit->mass_comparison_offset);
    }
    return true;
}

/* The statistics of the source columns, which a GPU does not have. */
static bool complete_batch(const void *model, void *, struct batch *batch, struct error *)
{
    const struct fit_campaign *campaign = model;
    fit_accumulate_posterior_rows(&campaign->posterior_ids, &batch->outputs[0], batch->rows.first,
                                  batch->accumulators);
    for (size_t i = 0; i < campaign->map_count; i++)
        comparison_accumulate_batch(campaign->map_fits[i].comparison, &batch->outputs[i],
                                    batch->accumulators + campaign->map_fits[i].comparison_offset);
    return true;
}

static bool is_within_tolerance(const void *model, void *state, const struct batch *expected,
                                const struct batch *actual, size_t output, size_t column,
                                size_t row)
{
    const struct map_fit *map_fit = &((const struct fit_campaign *)model)->map_fits[output];
    struct operator_workspace *workspace = state;
    struct map_workspace *map = &workspace->maps[output];
    struct fit_comparison comparison = {
        .map_fit = map_fit,
        .task = {map_fit->model, &map_fit->model->search, map->fit, &map->batch},
        .expected = &expected->outputs[output],
        .actual = &actual->outputs[output],
    };
    if (map_fit->fallback)
        comparison.fallback_task =
            (struct fit_task){map_fit->fallback->model, &map_fit->fallback->model->search,
                              map->fallback->fit, &map->fallback->batch};
    return fit_is_within_tolerance(&comparison, column, row, &workspace->tolerance);
}

const struct batch_operator *fit_campaign_get_operator(const struct fit_campaign *campaign)
{
    static const struct batch_operator cpu_operator = {create_workspace, free_workspace,
                                                       process_batch, complete_batch};
    static const struct batch_operator gpu_operator = {create_workspace,
                                                       free_workspace,
                                                       process_batch,
                                                       complete_batch,
                                                       fit_campaign_get_scratch_size,
                                                       fit_campaign_launch_batch,
                                                       is_within_tolerance};
    return campaign->gpu ? &gpu_operator : &cpu_operator;
}
