/* Builds template BVHs for unit tests. */
#pragma once

#include "fit/template_bvh.h"
#include "galmap/core/memory.h"

static inline size_t get_bvh_float_count(const struct fit_templates *templates)
{
    return template_bvh_get_size(templates->count, templates->band_count) +
           template_bvh_get_values_size(templates->count, templates->property_count);
}

/* `memory` is the result of build_bvh, or a copy of it. */
static inline struct fit_bvh view_bvh(const float *memory, const struct fit_templates *templates)
{
    const float *values = memory + template_bvh_get_size(templates->count, templates->band_count);
    return template_bvh_view_memory(memory, values, templates->count, templates->band_count,
                                    templates->property_count);
}

/* Returns the memory of a BVH over `templates`, with the layout computed for layout_templates. The
 * caller frees it. */
static inline float *build_bvh(enum isa isa, const struct fit_templates *templates,
                               const struct fit_templates *layout_templates)
{
    const size_t count = templates->count;
    struct fit_bvh_layout layout = {count, NEW(int32_t, count), NEW(float, count)};
    float *memory = NEW(float, get_bvh_float_count(templates));
    template_bvh_compute_layout(isa, layout_templates, &layout);
    template_bvh_fill_memory(isa, memory, templates, &layout);
    free(layout.order);
    free(layout.scale);
    return memory;
}
