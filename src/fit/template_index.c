#include "galmap/fit/template_index.h"

#include <string.h>

#include "cell_correction.h"
#include "galmap/core/memory.h"
#include "galmap/core/range.h"
#include "galmap/kernels/fit/prior.h"
#include "galmap/parallel/node.h"
#include "galmap/sed/model_error.h"
#include "galmap/som/map_file.h"
#include "galmap/som/redshift_slices.h"
#include "population_prior.h"
#include "redshift_prior.h"
#include "template_bvh.h"

constexpr int MAX_SLICES_PER_LAYOUT = 15;
/* A layout stores `order` and `scale` for each template. */
constexpr int LAYOUT_WORDS_PER_TEMPLATE = 2;

static struct som_slice make_model_slice(const struct template_index *index, size_t slice)
{
    const struct som_map *map = index->map;
    return som_make_slice(index->context, &map->library, &map->properties, &index->model_values,
                          map->cells.redshifts.items[slice]);
}

static float get_model_weight(const struct template_index *index, const struct som_slice *models,
                              size_t model)
{
    return som_slice_contains_model(models, model)
               ? index->cell_prior[index->map->model_cells[model]] *
                     (float)library_get_weight(models->library, model)
               : 0;
}

static float get_cell_weight(const struct template_index *index, size_t slice, size_t cell)
{
    return som_map_get_cell_weight(index->map, slice, cell) * index->cell_prior[cell];
}

static void count_templates(const struct template_index *index, size_t slice_index)
{
    struct template_index_slice *slice = &index->slices[slice_index];
    if (index->has_library_models) {
        struct som_slice models = make_model_slice(index, slice_index);
        for (size_t model = 0; model < index->map->library.models.count; model++) {
            float weight = get_model_weight(index, &models, model);
            slice->template_count += weight > 0;
            slice->total_weight += weight;
        }
        return;
    }
    for (size_t cell = 0; cell < som_map_count_cells(index->map); cell++) {
        float weight = get_cell_weight(index, slice_index, cell);
        slice->template_count += weight > 0;
        slice->total_weight += weight;
    }
}

static bool have_same_templates(const struct template_index *index, size_t a, size_t b)
{
    size_t cell_count = som_map_count_cells(index->map);
    const int32_t *counts = index->map->cells.model_counts;
    return index->slices[a].template_count == index->slices[b].template_count &&
           !memcmp(counts + a * cell_count, counts + b * cell_count, cell_count * sizeof *counts);
}

/* The reference of each run of slices with the same templates is its middle slice. */
static void assign_reference_slices(const struct template_index *index)
{
    for (size_t first = 0, end = 0; first < index->slice_count; first = end) {
        while (end < index->slice_count && end - first < MAX_SLICES_PER_LAYOUT &&
               have_same_templates(index, first, end))
            end++;
        for (size_t s = first; s < end; s++)
            index->slices[s].reference_slice = (first + end) / 2;
    }
}

/* The end of the boxes of a BVH at `offset`. Cell values or models' log_mean_flux follow them. */
static size_t get_boxes_end(const struct template_index *index, size_t offset,
                            size_t template_count)
{
    return offset + template_bvh_get_size(template_count, (int)index->bands.count);
}

static size_t round_up_to_tile(size_t count)
{
    return (count + FIT_TILE_SIZE - 1) / FIT_TILE_SIZE * FIT_TILE_SIZE;
}

/* The floats at prior_offset that precede fit_bvh.prior: the penalty, and the model variances. */
static size_t get_prior_header_size(const struct template_index *index)
{
    return round_up_to_tile(1 + index->bands.count);
}

/* Assigns the offsets of a slice's arrays, starting at `offset`, and returns their end. */
static size_t assign_offsets(const struct template_index *index, size_t slice_index, size_t offset)
{
    struct template_index_slice *slice = &index->slices[slice_index];
    int property_count = index->map->properties.count;
    slice->offset = offset;
    offset = get_boxes_end(index, offset, slice->template_count);
    if (index->has_library_models)
        offset += round_up_to_tile(slice->template_count);
    slice->size = offset - slice->offset;
    if (!index->has_library_models || slice->reference_slice == slice_index) {
        slice->values_offset = offset;
        offset += template_bvh_get_values_size(slice->template_count, property_count);
    }
    slice->prior_offset = offset;
    if (index->prior != TEMPLATE_PRIOR_NONE || index->has_model_errors)
        slice->prior_size = get_prior_header_size(index);
    if (index->prior != TEMPLATE_PRIOR_NONE)
        slice->prior_size += FIT_PRIOR_ROW_COUNT * round_up_to_tile(slice->template_count);
    return offset + slice->prior_size;
}

struct fit_bvh template_index_view_bvh(const struct template_index *index, size_t slice,
                                       const float *memory)
{
    size_t offset = index->slices[slice].offset, count = index->slices[slice].template_count;
    const struct som_properties *properties = &index->map->properties;
    struct fit_bvh bvh =
        template_bvh_view_memory(memory + offset, memory + index->slices[slice].values_offset,
                                 count, (int)index->bands.count, properties->count);
    bvh.scaled_mask = properties->scaled_mask;
    const float *prior_header = memory + index->slices[slice].prior_offset;
    if (count > 0 && index->has_model_errors)
        bvh.model_variances = prior_header + 1;
    if (count > 0 && index->prior != TEMPLATE_PRIOR_NONE)
        bvh.prior = prior_header + get_prior_header_size(index);
    if (index->has_library_models)
        bvh.log_mean_flux = memory + get_boxes_end(index, offset, count);
    return bvh;
}

static void set_bvh_pointers(const struct template_index *index, size_t slice_index)
{
    struct template_index_slice *slice = &index->slices[slice_index];
    if (index->has_library_models)
        slice->values_offset = index->slices[slice->reference_slice].values_offset;
    slice->bvh = template_index_view_bvh(index, slice_index, index->memory);
}

struct template_index *template_index_new(const struct context *context, const struct som_map *map,
                                          const float *cell_prior,
                                          const struct template_index_bands *bands,
                                          enum template_prior prior, struct error *error)
{
    size_t slice_count = map->cells.redshifts.count, size = 0;
    struct template_index *index = NEW(struct template_index, 1);
    *index = (struct template_index){
        .context = context,
        .map = map,
        .cell_prior = cell_prior,
        .bands = *bands,
        .prior = prior,
        .has_model_errors = library_has_weights(&map->library),
        .has_library_models = map->library.magnitude != nullptr,
        .slice_count = slice_count,
        .slices = NEW_ZEROED(struct template_index_slice, slice_count),
    };
    if (index->has_library_models)
        index->model_values = som_model_values_new(context, &map->properties, &map->library);
#pragma omp parallel for num_threads(context->thread_count)
    for (size_t s = 0; s < slice_count; s++)
        count_templates(index, s);
    assign_reference_slices(index);

    for (size_t s = 0; s < slice_count; s++) {
        struct template_index_slice *slice = &index->slices[s];
        slice->is_built = slice->template_count == 0;
        double z = fit_get_slice_redshift(&map->cells.redshifts, s);
        slice->distance_factor =
            exp10(0.4 * cosmology_compute_distance_modulus(&map->library.cosmology, z));
        if (slice->template_count > 0)
            size = assign_offsets(index, s, size);
        index->max_template_count = MAX(index->max_template_count, slice->template_count);
    }
    /* The layouts come last, because their sizes would break the alignment of the BVHs. */
    for (size_t s = 0; s < slice_count; s++)
        if (index->slices[s].reference_slice == s) {
            index->slices[s].layout_offset = size;
            size += LAYOUT_WORDS_PER_TEMPLATE * index->slices[s].template_count;
        }
    index->byte_count = size * sizeof(float);
    index->memory = node_memory_new(context->comm, index->byte_count, error);
    if (!index->memory) {
        template_index_free(index);
        return nullptr;
    }
    for (size_t s = 0; s < slice_count; s++)
        set_bvh_pointers(index, s);
    return index;
}

void template_index_free(struct template_index *index)
{
    if (!index)
        return;
    node_memory_free(index->context->comm, index->memory);
    som_model_values_free(&index->model_values);
    free(index->survey_prior);
    free(index->slices);
    free(index);
}

/* A view of the layout of a slice's reference slice. */
static struct fit_bvh_layout view_layout(const struct template_index *index,
                                         const struct template_index_slice *slice)
{
    float *words = index->memory + index->slices[slice->reference_slice].layout_offset;
    return (struct fit_bvh_layout){slice->template_count, (int32_t *)words,
                                   words + slice->template_count};
}

size_t template_index_get_template(const struct template_index *index, size_t slice, size_t slot)
{
    return view_layout(index, &index->slices[slice]).order[slot];
}

/* One thread's buffer for the cells of a slice. */
static struct fit_templates allocate_cells(const struct template_index *index)
{
    const struct som_map *map = index->map;
    struct fit_templates cells = fit_templates_new(
        som_map_count_cells(map), (int)som_map_count_bands(map), map->properties.count);
    cells.scaled_mask = map->properties.scaled_mask;
    cells.band_count = (int)index->bands.count;
    for (size_t cell = 0; cell < cells.count; cell++)
        cells.cell[cell] = (int32_t)cell;
    return cells;
}

/* Reads a slice's cells from the map file, and compacts their fluxes to the index's bands. */
static bool read_cells(const struct template_index *index, size_t slice,
                       const struct fit_templates *cells, struct error *error)
{
    size_t map_band_count = som_map_count_bands(index->map), band_count = index->bands.count;
    if (!som_map_read_slice(index->map, slice, cells->flux, cells->centre, cells->half_width,
                            error))
        return false;
    for (size_t i = 0; i < cells->count; i++)
        cells->weight[i] = get_cell_weight(index, slice, i);
    for (size_t i = 0; band_count < map_band_count && i < cells->count; i++)
        for (size_t b = 0; b < band_count; b++)
            cells->flux[i * band_count + b] =
                cells->flux[i * map_band_count + index->bands.map_bands[b]];
    if (index->correction)
        fit_correct_cells(index, slice, cells);
    return true;
}

float template_index_compute_model_variance(const struct template_index *index, size_t slice,
                                            size_t band)
{
    double z = fit_get_slice_redshift(&index->map->cells.redshifts, slice);
    double wavelength = index->map->library.bands.wavelength[index->bands.map_bands[band]];
    return (float)pow(sed_compute_model_error(wavelength / (1 + z)), 2);
}

/* Writes the floats at prior_offset of a slice whose BVH is filled. */
static void write_prior(const struct template_index *index, size_t slice_index)
{
    const struct template_index_slice *slice = &index->slices[slice_index];
    const struct library *library = &index->map->library;
    double z = fit_get_slice_redshift(&index->map->cells.redshifts, slice_index);
    float *header = index->memory + slice->prior_offset;
    for (size_t b = 0; index->has_model_errors && b < index->bands.count; b++)
        header[1 + b] = template_index_compute_model_variance(index, slice_index, b);
    if (index->prior == TEMPLATE_PRIOR_NONE)
        return;
    const struct prior_slice input = {
        .bvh = &slice->bvh,
        .template_count = slice->template_count,
        .cosmology = &library->cosmology,
        .redshift = z,
        .distance_factor = slice->distance_factor,
        .has_population_prior = index->prior == TEMPLATE_PRIOR_POPULATION,
        .survey_prior = index->survey_prior,
        .map = index->map,
        .has_library_models = index->has_library_models,
    };
    header[0] = fit_compute_template_priors(&input, header + get_prior_header_size(index));
}

typedef bool slice_function(const struct template_index *index, size_t slice_index,
                            const struct fit_templates *cells, struct error *error);

static bool compute_cell_layout(const struct template_index *index, size_t slice_index,
                                const struct fit_templates *cells, struct error *error)
{
    struct fit_bvh_layout layout = view_layout(index, &index->slices[slice_index]);
    if (!read_cells(index, slice_index, cells, error))
        return false;
    template_bvh_compute_layout(index->context->isa, cells, &layout);
    return true;
}

static bool build_cell_bvh(const struct template_index *index, size_t slice_index,
                           const struct fit_templates *cells, struct error *error)
{
    const struct template_index_slice *slice = &index->slices[slice_index];
    struct fit_bvh_layout layout = view_layout(index, slice);
    if (!read_cells(index, slice_index, cells, error))
        return false;
    template_bvh_fill_memory(index->context->isa, index->memory + slice->offset, cells, &layout);
    write_prior(index, slice_index);
    return true;
}

/* Also writes the values that the slices with this layout share. */
static bool compute_model_layout(const struct template_index *index, size_t slice_index,
                                 const struct fit_templates *, struct error *)
{
    enum isa isa = index->context->isa;
    const struct som_map *map = index->map;
    const struct template_index_slice *slice = &index->slices[slice_index];
    struct som_slice models = make_model_slice(index, slice_index);
    size_t model_count = map->library.models.count;
    AUTO_FREE float *flux = NEW(float, model_count * som_map_count_bands(map));
    AUTO_FREE float *weight = NEW(float, model_count);
    AUTO_FREE int32_t *model_indices = NEW(int32_t, model_count);
    for (size_t model = 0; model < model_count; model++) {
        model_indices[model] = (int32_t)model;
        weight[model] = get_model_weight(index, &models, model);
    }
    som_slice_interpolate_models(&models, model_indices, model_count, flux, nullptr);

    struct fit_templates templates = {
        .count = model_count,
        .band_count = (int)som_map_count_bands(map),
        .property_count = map->properties.count,
        .scaled_mask = map->properties.scaled_mask,
        .flux = flux,
        .centre = index->model_values.centre,
        .half_width = index->model_values.half_width,
        .weight = weight,
        .cell = map->model_cells,
    };
    struct fit_bvh_layout layout = view_layout(index, slice);
    template_bvh_compute_layout(isa, &templates, &layout);
    KERNEL_CALL(isa, fit_pack_template_values)
    (&templates, &layout, index->memory + slice->values_offset);
    return true;
}

static bool build_model_bvh(const struct template_index *index, size_t slice_index,
                            const struct fit_templates *, struct error *)
{
    const struct template_index_slice *slice = &index->slices[slice_index];
    struct som_slice models = make_model_slice(index, slice_index);
    struct fit_bvh_layout layout = view_layout(index, slice);
    float *memory = index->memory + slice->offset;
    float *log_mean_flux = index->memory + get_boxes_end(index, slice->offset, layout.slot_count);
    som_slice_interpolate_tiles(&models, layout.order, layout.slot_count, memory, log_mean_flux);
    template_bvh_compute_boxes(index->context->isa, memory, &layout, slice->bvh.band_count);
    write_prior(index, slice_index);
    return true;
}

/* Distributes `slices` over the ranks and threads of the node. A failure sets index->has_failed on
 * all of those ranks, and `error` on the rank where it occurred. */
static void process_slices(struct template_index *index, const size_t *slices, size_t count,
                           slice_function *process_slice, struct error *error)
{
    if (count == 0 || index->has_failed)
        return;
    const struct context *context = index->context;
    size_t node_rank = node_get_rank(context->comm), node_size = node_get_size(context->comm);
    unsigned char has_failed = 0;
#pragma omp parallel num_threads(context->thread_count)
    {
        struct fit_templates cells = allocate_cells(index);
        struct error thread_error = {};
        bool is_ok = true;
#pragma omp for schedule(dynamic)
        for (size_t i = node_rank; i < count; i += node_size)
            is_ok = is_ok && process_slice(index, slices[i], &cells, &thread_error);
        fit_templates_free(&cells);
        if (!is_ok) {
#pragma omp critical(template_index_error)
            {
                has_failed = 1;
                error_merge(error, &thread_error);
            }
        }
    }
    node_synchronise_memory(context->comm);
    node_allreduce_flags(context->comm, &has_failed, 1);
    index->has_failed = has_failed;
}

bool template_index_build_slices(struct template_index *index, unsigned char *required_slices,
                                 struct error *error)
{
    size_t unbuilt_count = 0, reference_count = 0;
    AUTO_FREE size_t *unbuilt_slices = NEW(size_t, index->slice_count);
    AUTO_FREE size_t *reference_slices = NEW(size_t, index->slice_count);
    node_allreduce_flags(index->context->comm, required_slices, index->slice_count);
    for (size_t s = 0; s < index->slice_count; s++) {
        struct template_index_slice *slice = &index->slices[s];
        struct template_index_slice *reference = &index->slices[slice->reference_slice];
        if (!required_slices[s] || slice->is_built)
            continue;
        unbuilt_slices[unbuilt_count++] = s;
        if (!reference->has_layout)
            reference_slices[reference_count++] = slice->reference_slice;
        slice->is_built = reference->has_layout = true;
    }
    process_slices(index, reference_slices, reference_count,
                   index->has_library_models ? compute_model_layout : compute_cell_layout, error);
    process_slices(index, unbuilt_slices, unbuilt_count,
                   index->has_library_models ? build_model_bvh : build_cell_bvh, error);
    if (index->has_failed)
        return error_set_system(error,
                                "%s: was overwritten or became unreadable while a rank of this "
                                "node read it; run the fit again",
                                index->map->path);
    return true;
}
