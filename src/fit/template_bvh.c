#include "template_bvh.h"

#include <string.h>

#include "galmap/core/memory.h"
#include "galmap/kernels/fit/template_order.h"

struct fit_templates fit_templates_new(size_t count, int band_count, int property_count)
{
    return (struct fit_templates){
        .count = count,
        .band_count = band_count,
        .property_count = property_count,
        .flux = NEW(float, count * band_count),
        .centre = NEW(float, count * property_count),
        .half_width = NEW(float, count * property_count),
        .weight = NEW(float, count),
        .cell = NEW(int32_t, count),
    };
}

void fit_templates_free(struct fit_templates *templates)
{
    free(templates->flux);
    free(templates->centre);
    free(templates->half_width);
    free(templates->weight);
    free(templates->cell);
}

size_t fit_templates_list_weighted(const struct fit_templates *templates, int32_t *indices)
{
    size_t count = 0;
    for (size_t i = 0; i < templates->count; i++)
        if (templates->weight[i] > 0)
            indices[count++] = (int32_t)i;
    return count;
}

static size_t count_tiles(size_t item_count)
{
    return (item_count + FIT_TILE_SIZE - 1) / FIT_TILE_SIZE;
}

/* The levels of boxes, numbered from the leaves. Offsets are in floats; the fluxes come first. */
struct box_levels {
    int count;
    size_t block_counts[FIT_MAX_LEVELS], offsets[FIT_MAX_LEVELS];
    size_t end_offset;
};

static struct box_levels compute_box_levels(size_t template_count, size_t band_count)
{
    struct box_levels levels = {};
    size_t block_count = count_tiles(template_count);
    levels.end_offset = block_count * band_count * FIT_TILE_SIZE;
    do {
        block_count = count_tiles(block_count);
        levels.block_counts[levels.count] = block_count;
        levels.offsets[levels.count++] = levels.end_offset;
        levels.end_offset += block_count * band_count * 2 * FIT_TILE_SIZE;
    } while (block_count > FIT_MAX_ROOT_BLOCKS);
    return levels;
}

size_t template_bvh_get_size(size_t template_count, int band_count)
{
    return compute_box_levels(template_count, band_count).end_offset;
}

size_t template_bvh_get_values_size(size_t template_count, int property_count)
{
    return count_tiles(template_count) * fit_count_tile_rows(property_count) * FIT_TILE_SIZE;
}

struct fit_bvh template_bvh_view_memory(const float *memory, const float *values,
                                        size_t template_count, int band_count, int property_count)
{
    struct box_levels levels = compute_box_levels(template_count, band_count);
    struct fit_bvh bvh = {
        .band_count = band_count,
        .property_count = property_count,
        .level_count = levels.count,
        .root_block_count = (int)levels.block_counts[levels.count - 1],
        .flux = memory,
        .values = values,
    };
    for (int level = 0; level < levels.count; level++)
        bvh.boxes[level] = memory + levels.offsets[levels.count - 1 - level];
    return bvh;
}

void template_bvh_compute_layout(enum isa isa, const struct fit_templates *templates,
                                 const struct fit_bvh_layout *layout)
{
    size_t count = layout->slot_count, band_count = templates->band_count;
    AUTO_FREE int32_t *indices = NEW(int32_t, count);
    AUTO_FREE int32_t *order = NEW(int32_t, count);
    AUTO_FREE float *flux = NEW(float, count * band_count);
    AUTO_FREE float *scale = NEW(float, count);
    AUTO_FREE float *scratch = NEW(float, fit_get_order_scratch_size(count, templates->band_count));
    fit_templates_list_weighted(templates, indices);
    for (size_t i = 0; i < count; i++)
        memcpy(flux + i * band_count, templates->flux + indices[i] * band_count,
               band_count * sizeof *flux);
    KERNEL_CALL(isa, fit_order_templates)(flux, count, templates->band_count, scratch, order,
                                          scale);
    for (size_t slot = 0; slot < count; slot++) {
        layout->order[slot] = indices[order[slot]];
        layout->scale[slot] = scale[order[slot]];
    }
}

void template_bvh_compute_boxes(enum isa isa, float *memory, const struct fit_bvh_layout *layout,
                                int band_count)
{
    struct box_levels levels = compute_box_levels(layout->slot_count, band_count);
    struct fit_bvh_level children = {layout->slot_count, band_count, memory, layout->scale};
    for (int level = 0; level < levels.count; level++) {
        float *boxes = memory + levels.offsets[level];
        KERNEL_CALL(isa, fit_compute_bounding_boxes)(&children, boxes);
        children = (struct fit_bvh_level){count_tiles(children.count), band_count, boxes};
    }
}

void template_bvh_fill_memory(enum isa isa, float *memory, const struct fit_templates *templates,
                              const struct fit_bvh_layout *layout)
{
    float *values = memory + template_bvh_get_size(layout->slot_count, templates->band_count);
    KERNEL_CALL(isa, fit_pack_template_fluxes)(templates, layout, memory);
    template_bvh_compute_boxes(isa, memory, layout, templates->band_count);
    KERNEL_CALL(isa, fit_pack_template_values)(templates, layout, values);
}
