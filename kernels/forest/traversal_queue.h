/* Queue compaction between the steps of a traversal. */
#pragma once

#include "galmap/kernels/forest/row_block.h"
#include "simd/simd_math.h"

static inline unsigned get_negative_mask(vint v)
{
    return vfloat_compare_le(vfloat_from_int(v), vfloat_splat(-1));
}

/* Drops the entries of `source` with a negative tag. Of the others, links to splits replace the
 * contents of at_splits, which may be `source`, and links to leaves are appended to at_leaves.
 * Returns the length of at_splits. */
static inline size_t partition_queue(struct traversal_queue *source, size_t count,
                                     struct traversal_queue *at_splits,
                                     struct traversal_queue *at_leaves, size_t *at_leaves_count)
{
    size_t split_count = 0, leaf_count = *at_leaves_count;
    for (size_t i = 0; i < count; i += LANE_COUNT) {
        const vint links = vint_load(source->links + i), tags = vint_load(source->tags + i);
        unsigned active = simd_make_tail_mask(count - i) & ~get_negative_mask(tags);
        unsigned leaf_mask = active & get_negative_mask(links), split_mask = active ^ leaf_mask;
        vint_store(at_splits->links + split_count,
                   vint_compress(simd_make_compress_mask(split_mask), links));
        vint_store(at_splits->tags + split_count,
                   vint_compress(simd_make_compress_mask(split_mask), tags));
        vint_store(at_leaves->links + leaf_count,
                   vint_compress(simd_make_compress_mask(leaf_mask), links));
        vint_store(at_leaves->tags + leaf_count,
                   vint_compress(simd_make_compress_mask(leaf_mask), tags));
        split_count += (size_t)__builtin_popcount(split_mask);
        leaf_count += (size_t)__builtin_popcount(leaf_mask);
    }
    *at_leaves_count = leaf_count;
    return split_count;
}
