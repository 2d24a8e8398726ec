/* Everything that a fit needs apart from the galaxies. A model is immutable, and shared by all
 * threads. */
#pragma once

#include "galmap/cosmology/distance_table.h"
#include "galmap/fit/config.h"
#include "galmap/fit/template_index.h"
#include "galmap/kernels/fit/parameters.h"
#include "galmap/som/map_file.h"

struct fit_batch;
struct fit_model;
struct gpu_fit_batch;

/* Improves the p(z) of each row that has no redshift in the catalogue. */
struct fit_redshift_refiner {
    /* Thread-safe. The row's result has the templates' best match and redshift percentiles.
     * Replaces their normalised probabilities[slice], or returns false if it cannot. */
    bool (*refine_pdf)(const void *user_data, const struct fit_model *model,
                       const struct fit_batch *batch, size_t row, double *probabilities);
    /* Local. Returns a copy of `user_data` for context->device. Call free_copy even after an error.
     */
    void *(*upload)(const void *user_data, const struct context *context, struct error *error);
    void (*free_copy)(void *copy);
    /* As refine_pdf, for the free rows of a batch on the GPU: replaces their `probabilities` and
     * `slice_weights`, and sets `is_refined`. Returns a cudaError_t. */
    int (*launch_refinement)(const void *copy, const struct gpu_fit_batch *batch, void *stream);
    const void *user_data;
};

struct fit_model {
    const struct som_map *map;
    const struct template_index *index;
    struct fit_config config;
    enum isa isa;

    const struct fit_method_ops *method;
    void *method_data;
    struct fit_search_config search;            /* for the catalogue */
    struct fit_search_config diagnostic_search; /* for a single row's full posterior */

    float error_floor;                 /* config.error_floor, unless the method raises it */
    int percentile_count;              /* values per property: 1 or 3 */
    size_t max_sample_tile_count;      /* in a workspace */
    double min_redshift, max_redshift; /* the catalogue redshifts that can be fitted */
    struct distance_table *distances;
    struct fit_parameters parameters;      /* owns `bvhs` and `slices` */
    struct fit_slice_tables *slice_tables; /* nullptr unless a row can have a free redshift */
    const struct fit_redshift_refiner
        *redshift_refiner; /* optional, borrowed; set before any fit */
};

/* Identifies the map that an occupancy or a calibration refers to: an FNV-1a hash of its column
 * count and of each model's cell. */
int64_t fit_compute_map_fingerprint(const struct som_map *map);

/* How the map must be loaded for config->method. */
enum som_load_mode fit_get_map_load_mode(const struct fit_config *config);

/* Collective. As template_index_new, with the bands and priors that `config` needs. */
struct template_index *fit_create_template_index(const struct context *context,
                                                 const struct som_map *map, const float *cell_prior,
                                                 const struct fit_config *config,
                                                 struct error *error);

/* config->error_floor, or the default for the map's library if that is NaN. */
double fit_get_error_floor(const struct fit_config *config, const struct som_map *map);

/* Local. Borrows `index`, which several models may share. Returns nullptr if the map does not
 * support `config`, or is unreadable. */
struct fit_model *fit_model_new(const struct context *context, const struct template_index *index,
                                const struct fit_config *config, struct error *error);

/* Local. Accepts nullptr. */
void fit_model_free(struct fit_model *model);
DEFINE_AUTO_RELEASE(struct fit_model, fit_model_free);

/* The batch size that takes one thread about a second in the worst case. */
int64_t fit_model_get_batch_row_count(const struct fit_model *model);
