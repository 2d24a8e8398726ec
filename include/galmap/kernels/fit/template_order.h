/* Spatial ordering of templates, so that each tile and box of a BVH contains similar ones. */
#pragma once

#include "galmap/kernels/fit/bvh.h"

/* The number of floats of scratch for fit_order_templates, which must be aligned as by NEW. */
static inline size_t fit_get_order_scratch_size(size_t template_count, int band_count)
{
    return (template_count + 64) * ((size_t)(band_count + 15) / 16 * 16 + 3);
}

/* From flux[template][band], of order 1, writes order[slot] = template, and scale[template], the
 * factor that normalises its brightness. All three may be accessed 16 values past their ends. */
KERNEL_DECLARE(void, fit_order_templates,
               (const float *flux, size_t template_count, int band_count, float *scratch,
                int32_t *order, float *scale));
