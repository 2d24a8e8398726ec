#include "gpu_campaign.h"

#include "catalogue.h"
#include "diagnostics.h"
#include "galmap/device/memory.h"
#include "galmap/kernels/photometry/gpu.h"
#include "gpu_model.h"
#include "source.h"
#include "statistics.h"

struct gpu_map {
    struct fit_gpu *model, *fallback;
    const uint8_t *cell_selection;
};

struct fit_campaign_gpu {
    struct device *device;
    struct photometry_conversion conversion;
    size_t map_count;
    struct gpu_map *maps;
};

static bool upload_map(struct device *device, const struct map_fit *map_fit, struct gpu_map *map,
                       struct error *error)
{
    const struct map_fit *fallback = map_fit->fallback;
    map->model = fit_gpu_new(device, map_fit->model, &map_fit->band_mapping, error);
    if (!error->status && fallback)
        map->fallback = fit_gpu_new(device, fallback->model, &fallback->band_mapping, error);
    if (!error->status && map_fit->cell_selection)
        map->cell_selection = device_upload_copy(device, map_fit->cell_selection,
                                                 som_map_count_cells(&map_fit->map), error);
    return !error->status;
}

struct fit_campaign_gpu *fit_campaign_gpu_new(const struct fit_campaign *campaign,
                                              struct error *error)
{
    struct fit_campaign_gpu *gpu = NEW(struct fit_campaign_gpu, 1);
    *gpu = (struct fit_campaign_gpu){
        campaign->context->device, *photometry_get_conversion(campaign->reader),
        campaign->map_count, NEW_ZEROED(struct gpu_map, campaign->map_count)};
    struct photometry_conversion *conversion = &gpu->conversion;
    conversion->bands = device_upload_copy(
        gpu->device, conversion->bands, conversion->band_count * sizeof *conversion->bands, error);
    bool is_uploaded = conversion->bands != nullptr;
    for (size_t i = 0; is_uploaded && i < gpu->map_count; i++)
        is_uploaded = upload_map(gpu->device, &campaign->map_fits[i], &gpu->maps[i], error);
    if (is_uploaded)
        return gpu;
    fit_campaign_gpu_free(gpu);
    return nullptr;
}

void fit_campaign_gpu_free(struct fit_campaign_gpu *gpu)
{
    if (!gpu)
        return;
    for (size_t i = 0; i < gpu->map_count; i++) {
        fit_gpu_free(gpu->maps[i].model);
        fit_gpu_free(gpu->maps[i].fallback);
        device_deallocate(gpu->device, gpu->maps[i].cell_selection);
    }
    device_deallocate(gpu->device, gpu->conversion.bands);
    free(gpu->maps);
    free(gpu);
}

static struct photometry_arrays map_photometry(size_t band_count, size_t row_count,
                                               struct gpu_arena *arena)
{
    struct photometry_arrays arrays = {batch_get_stride(row_count)};
    arrays.redshift = GPU_ARENA_NEW(arena, float, row_count);
    arrays.redshift_error = GPU_ARENA_NEW(arena, float, row_count);
    arrays.flux = GPU_ARENA_NEW(arena, float, band_count *arrays.stride);
    arrays.flux_error = GPU_ARENA_NEW(arena, float, band_count *arrays.stride);
    return arrays;
}

/* The maps run one after another, in the same memory. */
size_t fit_campaign_get_scratch_size(const void *model, size_t row_count)
{
    const struct fit_campaign_gpu *gpu = ((const struct fit_campaign *)model)->gpu;
    struct gpu_arena shared_arena = {};
    const struct photometry_arrays photometry =
        map_photometry(gpu->conversion.band_count, row_count, &shared_arena);
    size_t size = 0;
    for (const struct gpu_map *map = gpu->maps; map < gpu->maps + gpu->map_count; map++) {
        struct gpu_arena arena = shared_arena;
        fit_gpu_map_batch(map->model, &photometry, row_count, &arena);
        if (map->fallback)
            fit_gpu_map_batch(map->fallback, &photometry, row_count, &arena);
        size = MAX(size, arena.size);
    }
    return size;
}

static int launch_output(const struct fit_campaign *campaign, size_t map_index,
                         const struct batch *batch, const struct gpu_fit_batch *arrays)
{
    const struct map_fit *map_fit = &campaign->map_fits[map_index];
    int64_t *accumulators = batch->accumulators;
    struct gpu_fit_output output = {
        .cell_selection = campaign->gpu->maps[map_index].cell_selection,
        .first_row = batch->rows.first,
        .statistics = fit_statistics_view_accumulators(&map_fit->map,
                                                       accumulators + map_fit->statistics_offset),
        .diagnostics = fit_diagnostics_view_accumulators(
            &map_fit->map, accumulators + map_fit->diagnostics_offset),
        .reference_redshifts = fit_get_reference_redshifts(batch),
    };
    fit_find_catalogue_columns(map_fit, &batch->outputs[map_index], &output.columns);
    if (map_index > 0) {
        output.first_log_masses = table_get_floats(&batch->outputs[0], "log_stellar_mass");
        output.mass_histogram = accumulators + map_fit->mass_comparison_offset;
    }
    return gpu_launch_fit_output(arrays, &output, batch->stream);
}

static int launch_map(const struct fit_campaign *campaign, size_t map_index,
                      const struct batch *batch, const struct photometry_arrays *photometry,
                      struct gpu_arena arena)
{
    const struct gpu_map *map = &campaign->gpu->maps[map_index];
    const size_t row_count = (size_t)batch->rows.count;
    struct fit_gpu_batch fit = fit_gpu_map_batch(map->model, photometry, row_count, &arena);
    fit.arrays.unbuilt_row_count = batch->accumulators + campaign->unbuilt_row_count_offset;
    int status = fit_gpu_launch_batch(map->model, &fit, batch->stream);
    if (map->fallback) {
        struct fit_gpu_batch refit =
            fit_gpu_map_batch(map->fallback, photometry, row_count, &arena);
        refit.arrays.unbuilt_row_count = fit.arrays.unbuilt_row_count;
        refit.arrays.calibrated_results = fit.arrays.results;
        refit.arrays.fixed_rows.indices = nullptr;
        status = status ?: fit_gpu_launch_batch(map->fallback, &refit, batch->stream);
        status = status ?: gpu_launch_fit_merge(&fit.arrays, &refit.arrays, batch->stream);
    }
    return status ?: launch_output(campaign, map_index, batch, &fit.arrays);
}

int fit_campaign_launch_batch(const void *model, const struct batch *batch)
{
    const struct fit_campaign *campaign = model;
    const size_t row_count = (size_t)batch->rows.count;
    struct gpu_arena arena = {batch->scratch};
    const struct gpu_photometry_batch photometry = {
        .conversion = campaign->gpu->conversion,
        .raw = fit_get_raw_columns(batch),
        .row_count = row_count,
        .output = map_photometry(campaign->band_names.count, row_count, &arena),
        .counts =
            (struct photometry_band_counts *)(batch->accumulators + campaign->band_counts_offset),
    };
    int status = gpu_launch_photometry_conversion(&photometry, batch->stream);
    for (size_t i = 0; i < campaign->map_count && !status; i++)
        status = launch_map(campaign, i, batch, &photometry.output, arena);
    return status;
}
