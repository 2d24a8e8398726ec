#include "gpu_model.h"

#include "galmap/device/memory.h"
#include "galmap/kernels/fit/gpu_free_redshift.h"
#include "galmap/kernels/fit/warp_search.h"
#include "galmap/kernels/simd/counting_sort.h"
#include "imposed_redshift.h"
#include "model_parameters.h"
#include "slice_tables.h"
#include "task.h"
#include "template_bvh.h"

/* A block's rows are mostly of one slice, whose boxes then stay in its L1 cache. */
constexpr size_t MIN_ROWS_PER_BLOCK = 32;
/* Each warp of a posterior search has its own samples, so this limits the number of blocks. */
constexpr size_t MAX_SAMPLE_BYTES = 256 << 20;

/* At a free redshift the GPU resamples single templates. This many are as accurate as one of the
 * CPU's resampled tiles. */
constexpr int SAMPLES_PER_TILE = 4;

struct fit_gpu {
    struct device_pool pool; /* all device memory */
    const struct fit_model *model;

    struct fit_parameters parameters;
    struct gpu_fit_index index;
    struct gpu_free_plan free_plan; /* if the model has slice_tables */
    const unsigned char *built_slices;
    const struct fit_index_mapping *mapping;
    void *refiner; /* a copy of model->redshift_refiner's data, if it is used */
};

/* Returns nullptr for an empty array, and after any error. */
static void *upload_bytes(struct fit_gpu *gpu, const void *source, size_t byte_count,
                          struct error *error)
{
    return byte_count ? device_pool_upload_copy(&gpu->pool, source, byte_count, error) : nullptr;
}

#define UPLOAD_ARRAY(gpu, array, count, error)                                                     \
    upload_bytes(gpu, array, (count) * sizeof *(array), error)

static bool upload_slice(const struct fit_gpu *gpu, const struct template_index_slice *slice,
                         float *memory, struct error *error)
{
    const size_t offsets[] = {slice->offset, slice->values_offset, slice->prior_offset};
    const size_t sizes[] = {
        slice->size, template_bvh_get_values_size(slice->template_count, slice->bvh.property_count),
        slice->prior_size};
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        if (sizes[i] > 0 && !device_upload(gpu->pool.device, memory + offsets[i],
                                           gpu->model->index->memory + offsets[i],
                                           sizes[i] * sizeof *memory, error))
            return false;
    return true;
}

/* Returns the copy of template_index.memory, or nullptr. */
static float *upload_index(struct fit_gpu *gpu, struct error *error)
{
    const struct template_index *index = gpu->model->index;
    float *memory = device_pool_add_block(
        &gpu->pool, device_allocate(gpu->pool.device, index->byte_count, error));
    if (!memory)
        return nullptr;
    AUTO_FREE unsigned char *built_slices = NEW(unsigned char, index->slice_count);
    for (size_t s = 0; s < index->slice_count; s++) {
        const struct template_index_slice *slice = &index->slices[s];
        built_slices[s] = slice->is_built;
        if (slice->is_built && slice->template_count > 0 &&
            !upload_slice(gpu, slice, memory, error))
            return nullptr;
    }
    gpu->built_slices = UPLOAD_ARRAY(gpu, built_slices, index->slice_count, error);
    return memory;
}

static void upload_parameters(struct fit_gpu *gpu, const float *index_memory, struct error *error)
{
    const struct fit_model *model = gpu->model;
    AUTO_CLEANUP(fit_parameters_free)
    struct fit_parameters host = fit_create_parameters(model, index_memory);
    const size_t slice_count = host.grid.count;
    struct fit_parameters *copy = &gpu->parameters;
    *copy = host;
    copy->map_bands = UPLOAD_ARRAY(gpu, host.map_bands, host.band_count, error);
    copy->grid.redshifts = UPLOAD_ARRAY(gpu, host.grid.redshifts, slice_count, error);
    copy->bvhs = UPLOAD_ARRAY(gpu, host.bvhs, slice_count, error);
    copy->slices = UPLOAD_ARRAY(gpu, host.slices, slice_count, error);
    if (model->slice_tables)
        copy->flat_penalties =
            UPLOAD_ARRAY(gpu, model->parameters.flat_penalties, slice_count, error);
    AUTO_FREE struct distance_table *distances = NEW(struct distance_table, 1);
    *distances = *host.distances;
    distances->slice_redshifts = copy->grid.redshifts;
    copy->distances = UPLOAD_ARRAY(gpu, distances, 1, error);
    for (int kind = 0; kind < FIT_POINT_SOURCE_KIND_COUNT; kind++) {
        const struct fit_point_sources *sources = &host.point_sources[kind];
        copy->point_sources[kind].flux =
            UPLOAD_ARRAY(gpu, sources->flux, sources->count * host.map_band_count, error);
    }
}

static void upload_free_plan(struct fit_gpu *gpu, struct error *error)
{
    const struct fit_model *model = gpu->model;
    struct quadrature_tables tables = model->slice_tables->quadrature;
    const size_t slice_count = tables.slice_count;
    const size_t band_table_size = tables.flux_changes ? slice_count * gpu->index.band_count : 0;
    tables.redshifts = gpu->parameters.grid.redshifts;
    tables.widths = UPLOAD_ARRAY(gpu, tables.widths, slice_count, error);
    tables.flux_changes = UPLOAD_ARRAY(gpu, tables.flux_changes, band_table_size, error);
    tables.model_variances = UPLOAD_ARRAY(gpu, tables.model_variances, band_table_size, error);
    gpu->index.log_distance_factors =
        UPLOAD_ARRAY(gpu, model->slice_tables->log_distance_factors, slice_count, error);
    gpu->free_plan = (struct gpu_free_plan){
        .index = gpu->index,
        .quadrature = tables,
        .max_slice_step = model->search.max_slice_step,
        .sample_count = SAMPLES_PER_TILE * model->search.resampled_tile_count,
        .mixture_draw_count = FIT_SLICE_DRAW_COUNT,
    };
}

struct fit_gpu *fit_gpu_new(struct device *device, const struct fit_model *model,
                            const struct fit_band_mapping *band_mapping, struct error *error)
{
    struct fit_gpu *gpu = NEW(struct fit_gpu, 1);
    *gpu = (struct fit_gpu){{device}, model};
    const float *index_memory = upload_index(gpu, error);
    if (index_memory)
        upload_parameters(gpu, index_memory, error);
    struct fit_index_mapping mapping = {};
    fit_index_mapping_init(&mapping, model, band_mapping);
    gpu->mapping = UPLOAD_ARRAY(gpu, &mapping, 1, error);
    gpu->index = (struct gpu_fit_index){
        .bvhs = gpu->parameters.bvhs,
        .band_count = model->parameters.band_count,
        .slice_count = (int)model->index->slice_count,
        .max_template_count = (int)model->index->max_template_count,
        .property_count = model->search.computes_posterior ? model->parameters.property_count : 0,
        .max_delta_chi2 = model->search.max_delta_chi2,
        .max_box_delta_chi2 = model->search.max_box_delta_chi2,
        .tolerance = model->search.percentile_tolerance,
        .variance_factor = SOM_UNIFORM_VARIANCE_FACTOR,
    };
    if (model->slice_tables)
        upload_free_plan(gpu, error);
    const struct fit_redshift_refiner *refiner = model->redshift_refiner;
    if (!error->status && refiner && model->search.computes_posterior)
        gpu->refiner = refiner->upload(refiner->user_data, model->index->context, error);
    if (!error->status)
        return gpu;
    fit_gpu_free(gpu);
    return nullptr;
}

void fit_gpu_free(struct fit_gpu *gpu)
{
    if (!gpu)
        return;
    device_pool_free(&gpu->pool);
    if (gpu->refiner)
        gpu->model->redshift_refiner->free_copy(gpu->refiner);
    free(gpu);
}

static struct gpu_warp_search plan_warp_search(const struct fit_gpu *gpu, size_t row_count,
                                               void *scratch)
{
    const struct gpu_fit_index *index = &gpu->index;
    const size_t block_count = (row_count + MIN_ROWS_PER_BLOCK - 1) / MIN_ROWS_PER_BLOCK;
    if (index->property_count == 0)
        return (struct gpu_warp_search){block_count, 0, scratch};
    const size_t capacity = MIN(index->max_template_count, FIT_MAX_FREE_SAMPLES);
    const size_t block_bytes =
        GPU_SEARCH_WARPS_PER_BLOCK * capacity * sizeof(struct gpu_fit_sample);
    return (struct gpu_warp_search){MIN(block_count, MAX_SAMPLE_BYTES / block_bytes), (int)capacity,
                                    scratch};
}

static size_t get_search_scratch_size(const struct fit_gpu *gpu, size_t row_count)
{
    const struct gpu_warp_search search = plan_warp_search(gpu, row_count, nullptr);
    return search.block_count * GPU_SEARCH_WARPS_PER_BLOCK * search.sample_capacity *
           sizeof(struct gpu_fit_sample);
}

struct fit_gpu_batch fit_gpu_map_batch(const struct fit_gpu *gpu,
                                       const struct photometry_arrays *photometry, size_t row_count,
                                       struct gpu_arena *arena)
{
    const struct fit_parameters *parameters = &gpu->parameters;
    const size_t band_count = parameters->band_count, pdf_size = row_count * parameters->grid.count;
    struct gpu_fit_batch batch = {
        .parameters = *parameters,
        .built_slices = gpu->built_slices,
        .row_count = row_count,
        .photometry = {photometry->flux, photometry->flux_error, photometry->stride,
                       parameters->band_count, gpu->mapping->input_bands,
                       gpu->mapping->zero_point_factors, gpu->model->error_floor},
        .redshift = photometry->redshift,
        .redshift_error = photometry->redshift_error,
    };
    batch.records = GPU_ARENA_NEW(arena, float, row_count *(FIT_RECORD_FLUX + 2 * band_count));
    batch.row_slices = GPU_ARENA_NEW(arena, int32_t, row_count);
    batch.rows = GPU_ARENA_NEW(arena, struct gpu_fit_row, row_count);
    batch.hinges =
        GPU_ARENA_NEW(arena, struct fit_hinge, row_count * band_count * FIT_HINGES_PER_LIMIT);
    batch.sort_keys = GPU_ARENA_NEW(arena, uint32_t, row_count);
    batch.matches = GPU_ARENA_NEW(arena, struct gpu_fit_match, row_count);
    batch.percentiles = GPU_ARENA_NEW(arena, float, row_count * 3 * gpu->index.property_count);
    batch.results = GPU_ARENA_NEW(arena, char, row_count * parameters->result_size);
    batch.fixed_rows.count = GPU_ARENA_NEW(arena, uint32_t, 2);
    batch.free_rows.count = batch.fixed_rows.count ? batch.fixed_rows.count + 1 : nullptr;

    size_t search_size = 0;
    if (parameters->uses_catalogue_redshifts) {
        batch.sort_scratch = GPU_ARENA_NEW(arena, uint32_t, gpu_get_sort_scratch_length(row_count));
        batch.fixed_rows.indices = GPU_ARENA_NEW(arena, uint32_t, row_count);
        search_size = get_search_scratch_size(gpu, row_count);
    }
    if (gpu->model->slice_tables) {
        batch.free_rows.indices = GPU_ARENA_NEW(arena, uint32_t, row_count);
        batch.penalties = GPU_ARENA_NEW(arena, float, pdf_size);
        batch.slice_weights = GPU_ARENA_NEW(arena, float, pdf_size);
        batch.probabilities = GPU_ARENA_NEW(arena, double, pdf_size);
        search_size = MAX(search_size, gpu_free_get_scratch_size(&gpu->free_plan, row_count));
    }
    if (gpu->refiner) {
        batch.is_refined = GPU_ARENA_NEW(arena, bool, row_count);
        batch.refinement_scratch = GPU_ARENA_NEW(arena, double, 2 * pdf_size);
    }
    return (struct fit_gpu_batch){batch, GPU_ARENA_NEW(arena, char, search_size)};
}

static int launch_warp_search(const struct fit_gpu *gpu, const struct fit_gpu_batch *batch,
                              void *stream)
{
    const struct gpu_fit_rows rows = gpu_fit_get_rows(&batch->arrays, false);
    const struct gpu_warp_search search =
        plan_warp_search(gpu, rows.capacity, batch->search_scratch);
    return gpu_launch_warp_search(&gpu->index, &rows, &search, stream);
}

static int launch_refinement(const struct fit_gpu *gpu, const struct fit_gpu_batch *batch,
                             void *stream)
{
    const int status = gpu_launch_free_match_recording(&batch->arrays, stream);
    if (status || !gpu->refiner)
        return status;
    return gpu->model->redshift_refiner->launch_refinement(gpu->refiner, &batch->arrays, stream);
}

static int launch_free_search(const struct fit_gpu *gpu, const struct fit_gpu_batch *batch,
                              void *stream)
{
    const struct gpu_fit_rows rows = gpu_fit_get_rows(&batch->arrays, true);
    const struct gpu_free_plan *plan = &gpu->free_plan;
    void *scratch = batch->search_scratch;
    int status = gpu_launch_free_search(plan, &rows, scratch, stream);
    status = status ?: launch_refinement(gpu, batch, stream);
    if (status || plan->index.property_count == 0)
        return status;
    return gpu_launch_free_percentiles(plan, &rows, batch->arrays.is_refined, scratch, stream);
}

int fit_gpu_launch_batch(const struct fit_gpu *gpu, const struct fit_gpu_batch *batch, void *stream)
{
    int status = gpu_launch_fit_preparation(&batch->arrays, stream);
    if (batch->arrays.fixed_rows.indices)
        status = status ?: launch_warp_search(gpu, batch, stream);
    if (batch->arrays.free_rows.indices)
        status = status ?: launch_free_search(gpu, batch, stream);
    return status ?: gpu_launch_fit_finalisation(&batch->arrays, stream);
}
