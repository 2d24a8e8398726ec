/* The searchable form of a map's templates: one bounding volume hierarchy (BVH) per redshift slice,
 * in node-shared memory. A slice is built when a batch first requires it, and is constant
 * afterwards.
 *
 * Ordering the templates costs far more than filling a BVH, so adjacent slices with the same
 * templates reuse the layout of a reference slice. If the templates are library models, whose
 * properties do not depend on redshift, those slices also share their values.
 */
#pragma once

#include "galmap/sed/correction.h"
#include "galmap/som/map.h"

/* Offsets and sizes are in floats of template_index.memory. */
struct template_index_slice {
    size_t template_count; /* a slice without templates has no BVH */
    double total_weight;
    struct fit_bvh bvh;
    size_t offset, size; /* of the BVH, excluding its values */
    size_t values_offset;
    size_t prior_offset, prior_size; /* of the slice's penalty, its model variances and its prior */
    double distance_factor;          /* as from fit_get_slice_distance_factor */
    bool is_built;
    size_t reference_slice;
    size_t layout_offset; /* valid in a reference slice */
    bool has_layout;      /* valid in a reference slice */
};

/* Ascending indices into a map's bands. */
struct template_index_bands {
    size_t count;
    uint16_t map_bands[LIBRARY_MAX_BANDS];
};

enum template_prior {
    TEMPLATE_PRIOR_NONE,       /* the BVHs have only FIT_ROW_WEIGHT */
    TEMPLATE_PRIOR_WEIGHTS,    /* fit_bvh.prior has those weights, whose range is wide */
    TEMPLATE_PRIOR_POPULATION, /* it also has the mass functions */
};

struct template_index {
    const struct context *context;
    const struct som_map *map;
    const float *cell_prior; /* [cell], the weight of each model in the cell; 0 excludes it */
    struct template_index_bands bands;
    /* Optional and borrowed. Multiplies the cells' fluxes; set it before any slice is built. */
    const struct template_correction *correction;
    enum template_prior prior;
    /* Optional and owned, with TEMPLATE_PRIOR_POPULATION. Set it before any slice is built. */
    struct survey_prior *survey_prior;
    bool has_model_errors;
    bool has_library_models;              /* the templates are models instead of cells */
    struct som_model_values model_values; /* only if has_library_models */
    size_t slice_count;
    struct template_index_slice *slices;
    size_t max_template_count; /* over the slices */
    size_t byte_count;         /* of `memory`; unbuilt slices use no pages */
    float *memory;
    bool has_failed;
};

/* Collective. The templates are the map's models if it was loaded with SOM_LOAD_MODELS, and its
 * cells otherwise. A subset of the bands requires cells. Borrows `context`, `map`
 * and `cell_prior`. Returns nullptr on failure. */
struct template_index *template_index_new(const struct context *context, const struct som_map *map,
                                          const float *cell_prior,
                                          const struct template_index_bands *bands,
                                          enum template_prior prior, struct error *error);

/* Collective. Accepts nullptr. */
void template_index_free(struct template_index *index);

/* Collective over the node only, so that it can be called for every batch. Builds each slice that
 * any rank of the node has set in `required_slices`, which is overwritten. It fails on all ranks of
 * the node if the map file is unreadable; every later call then fails too. */
bool template_index_build_slices(struct template_index *index, unsigned char *required_slices,
                                 struct error *error);

/* fit_bvh.model_variances[band] of an index with model errors. The slice need not be built. */
float template_index_compute_model_variance(const struct template_index *index, size_t slice,
                                            size_t band);

/* Local. The cell or library model in a slot of a slice that is built. */
size_t template_index_get_template(const struct template_index *index, size_t slice, size_t slot);

/* Local. The BVH of a slice, with pointers into `memory`: index->memory or a copy of it. */
struct fit_bvh template_index_view_bvh(const struct template_index *index, size_t slice,
                                       const float *memory);
