/* Construction of a bounding volume hierarchy (BVH) over one set of templates. */
#pragma once

#include "galmap/kernels/fit/templates.h"

/* Allocates uninitialised arrays for `count` templates. */
struct fit_templates fit_templates_new(size_t count, int band_count, int property_count);
void fit_templates_free(struct fit_templates *templates);

/* Writes the indices of the templates with positive weight, and returns their number. */
size_t fit_templates_list_weighted(const struct fit_templates *templates, int32_t *indices);

/* The number of floats in the fluxes and boxes of `template_count` > 0 templates, and in their
 * values. Both are multiples of FIT_TILE_SIZE. */
size_t template_bvh_get_size(size_t template_count, int band_count);
size_t template_bvh_get_values_size(size_t template_count, int property_count);

/* The BVH whose fluxes and boxes are in `memory`, which need not be filled yet. `scaled_mask` and
 * `log_mean_flux` are zero. */
struct fit_bvh template_bvh_view_memory(const float *memory, const float *values,
                                        size_t template_count, int band_count, int property_count);

/* Fills `layout`, whose slot_count must be the number of templates with positive weight. */
void template_bvh_compute_layout(enum isa isa, const struct fit_templates *templates,
                                 const struct fit_bvh_layout *layout);

/* Writes the fluxes, the boxes and then the values. Any layout of the same template indices gives a
 * correct BVH; the one computed for `templates` gives the fastest searches. */
void template_bvh_fill_memory(enum isa isa, float *memory, const struct fit_templates *templates,
                              const struct fit_bvh_layout *layout);

/* Writes only the boxes, from the packed fluxes at the start of `memory`. */
void template_bvh_compute_boxes(enum isa isa, float *memory, const struct fit_bvh_layout *layout,
                                int band_count);
