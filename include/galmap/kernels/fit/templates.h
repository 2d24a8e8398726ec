/* Template arrays, and the kernels that pack them into a BVH. */
#pragma once

#include "galmap/kernels/fit/bvh.h"

/* The templates of one redshift slice, in any order. Those with weight 0 are left out of the BVH.
 * The arrays need the padding of NEW. */
struct fit_templates {
    size_t count;
    int band_count, property_count;
    uint64_t scaled_mask;       /* as in struct fit_bvh */
    float *flux;                /* [template][band], of order 1 */
    float *centre, *half_width; /* [template][property] */
    float *weight;
    int32_t *cell;
};

/* The assignment of templates to slots. It can be reused for a similar set of templates. */
struct fit_bvh_layout {
    size_t slot_count;
    int32_t *order; /* [slot], the template index */
    float *scale;   /* [slot], the factor that normalises the template's brightness */
};

/* Writes fit_bvh.flux. Unused slots get zero flux. */
KERNEL_DECLARE(void, fit_pack_template_fluxes,
               (const struct fit_templates *templates, const struct fit_bvh_layout *layout,
                float *flux));

/* Writes fit_bvh.values. Unused slots repeat the last template, so that they are finite. */
KERNEL_DECLARE(void, fit_pack_template_values,
               (const struct fit_templates *templates, const struct fit_bvh_layout *layout,
                float *values));

/* One level of a BVH: its packed template fluxes, or a level of boxes. */
struct fit_bvh_level {
    size_t count, band_count;
    const float *data;
    const float *scale; /* fit_bvh_layout.scale, read 15 values past its end; nullptr for boxes */
};

/* Writes the parent level of `children`: one box per tile or block. */
KERNEL_DECLARE(void, fit_compute_bounding_boxes,
               (const struct fit_bvh_level *children, float *boxes));
