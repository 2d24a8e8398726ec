/* Builds the template indices that a catalogue needs, and selects the device. */
#include "galmap/core/log.h"
#include "galmap/fit/operator.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/node.h"
#include "galmap/parallel/stop_monitor.h"
#include "gpu_campaign.h"
#include "method.h"
#include "source.h"

/* A catalogue of at most this many rows is read twice, to build only the slices that it needs. */
constexpr int64_t SCAN_ROW_COUNT = 1 << 16;

/* The slices that a thread builds between two checks for a stop request. */
constexpr int SLICES_PER_THREAD = 16;

/* Collective. Sets the slices that this rank's part of the catalogue requires, as counts over the
 * ranks. */
static bool scan_required_slices(const struct context *context, const struct map_fit *map_fit,
                                 struct photometry_reader *reader, int64_t *rank_counts,
                                 struct error *error)
{
    AUTO_CLEANUP(photometry_batch_free) struct photometry_batch photometry = {};
    AUTO_CLEANUP(fit_batch_free) struct fit_batch batch = {};
    const struct range rows = comm_get_local_range(context->comm, photometry_get_row_count(reader));
    for (int64_t offset = 0; offset < rows.count; offset += SCAN_ROW_COUNT) {
        const struct range part = {rows.first + offset, MIN(SCAN_ROW_COUNT, rows.count - offset)};
        if (!photometry_read_batch(reader, part, &photometry, error))
            break;
        fit_batch_prepare(context, &batch, map_fit->model, &photometry, &map_fit->band_mapping);
        for (size_t s = 0; s < map_fit->index->slice_count; s++)
            rank_counts[s] |= batch.required_slices[s];
    }
    comm_allreduce_sum_array(context->comm, rank_counts, map_fit->index->slice_count);
    return comm_check_error(context->comm, error);
}

/* Collective. A slice of library models is so large that a scan always costs less than building
 * those that no row needs. */
static bool build_index(const struct context *context, const struct map_fit *map_fit,
                        struct photometry_reader *reader, struct error *error)
{
    struct template_index *index = map_fit->index;
    const size_t slice_count = index->slice_count;
    const bool is_scanned = photometry_get_row_count(reader) <= SCAN_ROW_COUNT ||
                            (index->has_library_models &&
                             map_fit->model->config.free_redshift != FIT_FREE_REDSHIFT_ALL);
    AUTO_FREE int64_t *rank_counts = NEW_ZEROED(int64_t, slice_count);
    if (is_scanned && !scan_required_slices(context, map_fit, reader, rank_counts, error))
        return false;

    double group_size = SLICES_PER_THREAD * context->thread_count * node_get_size(context->comm);
    comm_allreduce_max_array(context->comm, &group_size, 1);
    AUTO_FREE unsigned char *required_slices = NEW(unsigned char, slice_count);
    for (size_t first = 0; first < slice_count; first += (size_t)group_size) {
        const double group_start_time = clock_get_seconds();
        for (size_t s = 0; s < slice_count; s++)
            required_slices[s] = s < first + (size_t)group_size && (!is_scanned || rank_counts[s]);
        template_index_build_slices(index, required_slices, error);
        const double now = clock_get_seconds();
        if (!comm_check_error(context->comm, error) ||
            (first + (size_t)group_size < slice_count &&
             !stop_monitor_check_loading(context, now - group_start_time, error)))
            return false;
    }
    return true;
}

bool fit_campaign_prepare_pass(struct fit_campaign *campaign, struct photometry_reader *reader,
                               struct error *error)
{
    for (size_t i = 0; i < campaign->map_count; i++)
        for (const struct map_fit *map_fit = &campaign->map_fits[i]; map_fit;
             map_fit = map_fit->fallback)
            if (map_fit->model->method->uses_index &&
                !build_index(campaign->context, map_fit, reader, error))
                return false;
    campaign->reader = reader;
    memset(campaign->accumulators, 0, campaign->accumulator_count * sizeof(int64_t));
    fit_campaign_gpu_free(MOVE_POINTER(campaign->gpu));
    fit_create_input_schema(campaign);
    const struct context *context = campaign->context;
    if (context->device && !campaign->map_fits[0].model->method->uses_index)
        log_info(context, "fitting on the CPU, because method paper has no GPU kernel");
    else if (context->device)
        campaign->gpu = fit_campaign_gpu_new(campaign, error);
    return comm_check_error(context->comm, error);
}
