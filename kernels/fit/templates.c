#include "galmap/kernels/fit/templates.h"

#include "simd/simd_math.h"

/* Loads table[members[lane]][first + i] into lane `lane` of columns[i]. */
INLINE void load_columns(const float *table, size_t column_count, size_t first,
                         const size_t *members, vfloat columns[LANE_COUNT])
{
#pragma GCC unroll 16
    for (int i = 0; i < LANE_COUNT; i++)
        columns[i] = vfloat_load(table + members[i] * column_count + first);
    vfloat_transpose(columns);
}

/* Writes the template index of each slot of a tile. Unused slots repeat the last template. */
INLINE void get_tile_members(const struct fit_bvh_layout *layout, size_t tile,
                             size_t members[FIT_TILE_SIZE])
{
    for (size_t i = 0, slot = tile * FIT_TILE_SIZE; i < FIT_TILE_SIZE; i++, slot++)
        members[i] = layout->order[slot < layout->slot_count ? slot : layout->slot_count - 1];
}

/* Packs the values of LANE_COUNT templates. */
INLINE void pack_values(const struct fit_templates *templates, const size_t *members, float *values)
{
    size_t property_count = templates->property_count;
    for (int i = 0; i < LANE_COUNT; i++) {
        values[FIT_ROW_WEIGHT * FIT_TILE_SIZE + i] = templates->weight[members[i]];
        values[FIT_ROW_CELL * FIT_TILE_SIZE + i] = (float)templates->cell[members[i]];
    }
    for (size_t first = 0; first < property_count; first += LANE_COUNT) {
        vfloat centre[LANE_COUNT], half_width[LANE_COUNT];
        load_columns(templates->centre, property_count, first, members, centre);
        load_columns(templates->half_width, property_count, first, members, half_width);
        for (size_t p = first; p < property_count && p < first + LANE_COUNT; p++) {
            float *rows = values + (FIT_ROW_PROPERTIES + 2 * p) * FIT_TILE_SIZE;
            vfloat width = 2 * vfloat_max(half_width[p - first], vfloat_splat(1e-6f));
            vfloat_store(rows, centre[p - first]);
            vfloat_store(rows + FIT_TILE_SIZE,
                         templates->scaled_mask >> p & 1 ? width * width : 1 / width);
        }
    }
}

void KERNEL(fit_pack_template_values)(const struct fit_templates *templates,
                                      const struct fit_bvh_layout *layout, float *values)
{
    for (size_t tile = 0; tile * FIT_TILE_SIZE < layout->slot_count; tile++) {
        size_t members[FIT_TILE_SIZE];
        get_tile_members(layout, tile, members);
        for (size_t lane = 0; lane < FIT_TILE_SIZE; lane += LANE_COUNT)
            pack_values(templates, members + lane, values + lane);
        values += fit_count_tile_rows(templates->property_count) * FIT_TILE_SIZE;
    }
}

void KERNEL(fit_pack_template_fluxes)(const struct fit_templates *templates,
                                      const struct fit_bvh_layout *layout, float *flux)
{
    size_t band_count = templates->band_count;
    size_t members[FIT_TILE_SIZE], next_members[FIT_TILE_SIZE];
    for (size_t tile = 0; tile * FIT_TILE_SIZE < layout->slot_count;
         tile++, flux += band_count * FIT_TILE_SIZE) {
        get_tile_members(layout, tile, members);
        get_tile_members(layout, tile + 1, next_members);
        for (size_t i = 0; i < FIT_TILE_SIZE; i++)
            __builtin_prefetch(templates->flux + next_members[i] * band_count + band_count / 2);
        for (size_t first = 0; first < band_count; first += LANE_COUNT)
            for (size_t lane = 0; lane < FIT_TILE_SIZE; lane += LANE_COUNT) {
                vint is_used = vint_iota() + (int32_t)(tile * FIT_TILE_SIZE + lane) <
                               (int32_t)layout->slot_count;
                vfloat columns[LANE_COUNT];
                load_columns(templates->flux, band_count, first, members + lane, columns);
                for (size_t b = first; b < band_count && b < first + LANE_COUNT; b++)
                    vfloat_store(flux + b * FIT_TILE_SIZE + lane,
                                 vfloat_select(is_used, columns[b - first], (vfloat){}));
            }
    }
}

/* The flux range, in one band, of each of LANE_COUNT templates or boxes. */
struct extent {
    vfloat low, high;
};

/* Loads the extents of the children from index `first` on. Those past the end are empty. */
INLINE struct extent load_extents(const struct fit_bvh_level *children, size_t band, size_t first,
                                  bool is_box_level)
{
    const struct extent empty = {vfloat_splat(INFINITY), vfloat_splat(0)};
    if (first >= children->count)
        return empty;
    size_t row = (first / FIT_TILE_SIZE * children->band_count + band) * (is_box_level ? 2 : 1);
    const float *source = children->data + row * FIT_TILE_SIZE + first % FIT_TILE_SIZE;
    vfloat centre = is_box_level ? vfloat_load(source)
                                 : vfloat_load(source) * vfloat_load(children->scale + first);
    vfloat half_width =
        is_box_level ? vfloat_sqrt(vfloat_load(source + FIT_TILE_SIZE)) : (vfloat){};
    struct extent extent = {centre - half_width, is_box_level ? centre + half_width : centre};
    if (first + LANE_COUNT <= children->count)
        return extent;
    vint is_used = vint_iota() < (int32_t)(children->count - first);
    return (struct extent){vfloat_select(is_used, extent.low, empty.low),
                           vfloat_select(is_used, extent.high, empty.high)};
}

/* Returns, in lane i, the union of the extents in tile or block `first` + i. */
INLINE struct extent reduce_extents(const struct fit_bvh_level *children, size_t band, size_t first,
                                    bool is_box_level)
{
    struct extent extents[LANE_COUNT];
#pragma GCC unroll 16
    for (size_t i = 0; i < LANE_COUNT; i++) {
        extents[i] = load_extents(children, band, (first + i) * FIT_TILE_SIZE, is_box_level);
        for (size_t lane = LANE_COUNT; lane < FIT_TILE_SIZE; lane += LANE_COUNT) {
            struct extent next =
                load_extents(children, band, (first + i) * FIT_TILE_SIZE + lane, is_box_level);
            extents[i].low = vfloat_min(extents[i].low, next.low);
            extents[i].high = vfloat_max(extents[i].high, next.high);
        }
    }
#pragma GCC unroll 4
    for (int half = LANE_COUNT / 2; half > 0; half /= 2)
#pragma GCC unroll 8
        for (int i = 0; i < half; i++) {
            struct extent a = extents[i], b = extents[i + half];
            extents[i].low = vfloat_min(vfloat_interleave_low(a.low, b.low),
                                        vfloat_interleave_high(a.low, b.low));
            extents[i].high = vfloat_max(vfloat_interleave_low(a.high, b.high),
                                         vfloat_interleave_high(a.high, b.high));
        }
    return extents[0];
}

void KERNEL(fit_compute_bounding_boxes)(const struct fit_bvh_level *shared_children, float *boxes)
{
    const struct fit_bvh_level children = *shared_children;
    for (size_t first = 0; first * FIT_TILE_SIZE < children.count; first += FIT_TILE_SIZE)
        for (size_t b = 0; b < children.band_count; b++, boxes += 2 * FIT_TILE_SIZE)
            for (size_t lane = 0; lane < FIT_TILE_SIZE; lane += LANE_COUNT) {
                struct extent box = children.scale
                                        ? reduce_extents(&children, b, first + lane, false)
                                        : reduce_extents(&children, b, first + lane, true);
                vfloat low = vfloat_min(box.low, box.high); /* an empty box is all zeros */
                vfloat half_width = (box.high - low) / 2 + 1e-5f * box.high; /* rounding margin */
                vfloat_store(boxes + lane, (low + box.high) / 2);
                vfloat_store(boxes + FIT_TILE_SIZE + lane, half_width * half_width);
            }
}
