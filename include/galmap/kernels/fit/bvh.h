/* A bounding volume hierarchy (BVH) over the flux templates of one redshift slice.
 *
 * Templates are stored in tiles of 16, and bounding boxes in blocks of 16. For a free,
 * non-negative amplitude, chi2 = |f|^2 sin^2(angle between galaxy and template) in the
 * inverse-variance norm. The angle to a box's centre minus the box's angular radius therefore gives
 * a lower bound on the chi2 of every template in the box.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "galmap/kernels/isa.h"

constexpr int FIT_TILE_SIZE = 16;      /* templates per tile, and boxes per block */
constexpr int FIT_MAX_ROOT_BLOCKS = 4; /* blocks in level 0 */
constexpr int FIT_MAX_LEVELS = 7;
constexpr int FIT_MAX_PROPERTIES = 64;

/* Row indices in a tile's values. */
enum {
    FIT_ROW_WEIGHT,     /* prior weight */
    FIT_ROW_CELL,       /* map cell index */
    FIT_ROW_PROPERTIES, /* property p has rows FIT_ROW_PROPERTIES + 2 p and the next */
};

/* A view: it owns no memory. Slot 16 t + i is template i of tile t. Box i of block b bounds block
 * 16 b + i of the next level or, in the last level, that tile. Unused slots have zero flux. */
struct fit_bvh {
    int band_count, property_count;
    uint64_t scaled_mask; /* bit p: log10(amplitude) is added to property p */
    int level_count, root_block_count;
    const float *boxes[FIT_MAX_LEVELS]; /* [block][band][centre, half-width^2][16] */
    const float *flux;                  /* [tile][band][16], positive and of order 1 */
    /* [tile][row][16]. Each property has a uniform distribution. Its first row is the centre; its
     * second is width^2 if the property is scaled, and 1 / width otherwise. */
    const float *values;
    /* [tile][16], subtracted from the scaled properties; may be nullptr. It lets hierarchies that
     * differ only in `flux` and `log_mean_flux` share `values`. */
    const float *log_mean_flux;
    /* [tile][FIT_PRIOR_ROW_COUNT][16], as in prior.h; may be nullptr. It includes FIT_ROW_WEIGHT,
     * which the kernels then ignore. */
    const float *prior;
    /* [band], the templates' squared fractional errors; may be nullptr. */
    const float *model_variances;
};

/* The number of rows in a tile's values. */
ELEMENTWISE size_t fit_count_tile_rows(size_t property_count)
{
    return FIT_ROW_PROPERTIES + 2 * property_count;
}

/* Points to row 0 of a slot's values. The row stride is FIT_TILE_SIZE. */
ELEMENTWISE const float *fit_bvh_get_values(const struct fit_bvh *bvh, int32_t slot)
{
    size_t row_count = fit_count_tile_rows(bvh->property_count);
    return bvh->values + (size_t)slot / FIT_TILE_SIZE * row_count * FIT_TILE_SIZE +
           (size_t)slot % FIT_TILE_SIZE;
}

ELEMENTWISE float fit_bvh_get_value(const struct fit_bvh *bvh, int32_t slot, int row)
{
    return fit_bvh_get_values(bvh, slot)[(size_t)row * FIT_TILE_SIZE];
}

ELEMENTWISE float fit_bvh_get_log_mean_flux(const struct fit_bvh *bvh, int32_t slot)
{
    return bvh->log_mean_flux ? bvh->log_mean_flux[slot] : 0;
}
