/* The traversal of one slice's BVH by a row_group. Each thread tests the boxes for one row. */
#pragma once

#include "free_redshift_group.cuh"
#include "sample_math.h"

/* Added to the address of a vector, it makes vfloat_load give every thread the four lanes from
 * `first_lane` on. */
INLINE int get_lane_offset(int first_lane)
{
    return first_lane - quad_get_first_lane();
}

/* Calls visit(first box, projection) for each four boxes of a block, in a single thread. */
template <class Visitor>
INLINE void project_block(const float *boxes, int32_t block, int band_count,
                          const fit_galaxy &galaxy, float inverse_squared_norm, Visitor visit)
{
    boxes += (size_t)block * band_count * 2 * FIT_TILE_SIZE;
#pragma unroll 1
    for (int first = 0; first < FIT_TILE_SIZE; first += QUAD_SIZE) {
        const float *lanes = boxes + get_lane_offset(first);
        inner_products sums =
            compute_inner_products(&lanes, 1, band_count, 2 * FIT_TILE_SIZE, &galaxy);
        visit(first, project_boxes(&sums, 0, inverse_squared_norm));
    }
}

INLINE float get_min_lane(vfloat x)
{
    return fminf(fminf(x[0], x[1]), fminf(x[2], x[3]));
}

template <int BAND_COUNT> INLINE void descend_to_tile(const row_group<BAND_COUNT> &group)
{
    float values[2 * BAND_COUNT + 1];
    fit_galaxy galaxy = get_galaxy<BAND_COUNT>(load_row(group), group.get_band_count(), values);
    galaxy.hinges = group.get_hinges(group.position);
    fit_bvh bvh = group.copy_bvh();
    int32_t node = 0, end = group.bvh.root_block_count;
    for (int level = 0; level < group.bvh.level_count; level++, end = node + 1) {
        float max_squared_cosine = -1;
        for (int32_t block = node; block < end; block++)
            project_block(group.bvh.boxes[level], block, bvh.band_count, galaxy, 1,
                          [&](int first, box_projection box) {
                              vfloat squared_cosine = box.parallel / box.centre;
                              UNROLL
                              for (int i = 0; i < QUAD_SIZE; i++)
                                  if (squared_cosine[i] > max_squared_cosine &&
                                      box.centre[i] >= FLT_MIN) {
                                      max_squared_cosine = squared_cosine[i];
                                      node = block * FIT_TILE_SIZE + first + i;
                                  }
                          });
        if (max_squared_cosine < 0) /* the first box of a block is never empty */
            node *= FIT_TILE_SIZE;
    }

    float min_chi2 = INFINITY;
#pragma unroll 1
    for (int first = 0; first < FIT_TILE_SIZE; first += QUAD_SIZE) {
        fit_bvh lanes = bvh;
        lanes.flux += get_lane_offset(first);
        lanes.prior = bvh.prior ? bvh.prior + get_lane_offset(first) : nullptr;
        vfloat chi2, amplitude;
        score_tiles(&lanes, &node, 1, &galaxy, &chi2, &amplitude);
        min_chi2 = fminf(min_chi2, get_min_lane(chi2));
    }
    group.get_state().min_chi2 = min_chi2;
    group.get_state().reference_chi2 = min_chi2;
}

/* Writes the tile_mask of this thread's row, and returns a bit for each of its non-zero words. The
 * threads take the blocks in the same order, so that they share their loads. */
template <int BAND_COUNT>
INLINE unsigned find_chunk_tiles(const row_group<BAND_COUNT> &group, int32_t chunk, bool is_active,
                                 float max_box_chi2)
{
    const fit_bvh &bvh = group.bvh;
    group_row &row = group.get_row(warp_get_lane());
    float values[2 * BAND_COUNT + 1];
    const fit_galaxy galaxy = get_galaxy<BAND_COUNT>(row, group.get_band_count(), values);
    const float inverse_squared_norm = 1 / galaxy.squared_norm;
    const float max_squared_sine =
        compute_max_squared_sine(&bvh, inverse_squared_norm, add_score_margin(max_box_chi2));
    auto test_block = [&](const float *boxes, int32_t block) {
        unsigned mask = 0;
        project_block(boxes, block, group.get_band_count(), galaxy, inverse_squared_norm,
                      [&](int first, box_projection box) {
                          mask |= test_box_bounds(box, max_squared_sine) << first;
                      });
        return mask;
    };

    const int level_count = bvh.level_count;
    unsigned block_mask = level_count > 1 ? test_block(bvh.boxes[level_count - 2], chunk)
                                          : (1u << bvh.root_block_count) - 1;
    block_mask = is_active ? block_mask : 0;
    const float *tile_boxes = bvh.boxes[level_count - 1];
    unsigned word_mask = 0;
    for (int word = 0; word < MASK_WORD_COUNT; word++)
        row.tile_mask[word] = 0;
    for (unsigned blocks = __reduce_or_sync(FULL_WARP_MASK, block_mask); blocks;
         blocks &= blocks - 1) {
        int block = __ffs(blocks) - 1;
        if (block_mask >> block & 1) {
            unsigned mask = test_block(tile_boxes, chunk * FIT_TILE_SIZE + block);
            row.tile_mask[block / 2] |= mask << block % 2 * FIT_TILE_SIZE;
            word_mask |= (mask != 0) << block / 2;
        }
    }
    return word_mask;
}

/* Expands the words of row.tile_mask that are in `word_mask`, and returns the number of tiles. */
INLINE int list_tiles(const group_row &row, unsigned word_mask, uint8_t *tiles)
{
    const int lane = warp_get_lane();
    int count = 0;
#pragma unroll 1
    for (; word_mask; word_mask &= word_mask - 1) {
        int word = __ffs(word_mask) - 1;
        unsigned bits = row.tile_mask[word];
        if (bits >> lane & 1)
            tiles[count + __popc(bits & ((1u << lane) - 1))] = (uint8_t)(word * WARP_SIZE + lane);
        count += __popc(bits);
    }
    return count;
}

/* The tiles of one chunk that one row must be compared with. */
struct candidate_tiles {
    const fit_bvh &bvh;
    const fit_galaxy &galaxy;
    fit_weighting weighting;
    const uint8_t *offsets;
    int32_t first_tile;
    int count;
};

/* This thread's four templates of one tile. */
struct scored_templates {
    int32_t tile;
    vfloat chi2, amplitude, weight;
};

INLINE scored_templates score_candidate(const candidate_tiles &candidates, int index)
{
    const fit_bvh *bvh = &candidates.bvh;
    scored_templates scored = {candidates.first_tile + candidates.offsets[index]};
    score_tiles(bvh, &scored.tile, 1, &candidates.galaxy, &scored.chi2, &scored.amplitude);
    scored.weight = compute_sample_weight(bvh, fit_bvh_get_values(bvh, scored.tile * FIT_TILE_SIZE),
                                          &candidates.weighting, scored.chi2, scored.amplitude);
    return scored;
}

/* Calls visit(lane, row, candidates) on the whole warp, for each active row and chunk that has
 * candidates. */
template <int BAND_COUNT, class Visitor>
INLINE void visit_candidates(const row_group<BAND_COUNT> &group, bool is_active, float max_box_chi2,
                             Visitor visit)
{
    /* In memory, each level of boxes is followed by the one above it. */
    const int level_count = group.bvh.level_count;
    const size_t block_size = (size_t)group.get_band_count() * 2 * FIT_TILE_SIZE;
    const int32_t chunk_count =
        level_count <= 2
            ? (level_count == 2 ? group.bvh.root_block_count : 1)
            : (int32_t)((group.bvh.boxes[level_count - 3] - group.bvh.boxes[level_count - 2]) /
                        block_size);
    for (int32_t chunk = 0; chunk < chunk_count; chunk++) {
        const unsigned word_mask = find_chunk_tiles(group, chunk, is_active, max_box_chi2);
        __syncwarp();
        for (unsigned lanes = warp_ballot(word_mask); lanes; lanes &= lanes - 1) {
            const int lane = __ffs(lanes) - 1;
            group_row &row = group.get_row(lane);
            int count = list_tiles(row, warp_read_lane(word_mask, lane), group.get_tile_list());
            __syncwarp();
            const gpu_fit_index &index = group.search.plan.index;
            const fit_weighting weighting = {
                row.reference_chi2, add_score_margin(row.reference_chi2 + index.max_delta_chi2)};
            auto visit_row = [&](const fit_bvh &bvh, const fit_galaxy &galaxy) {
                visit(lane, row,
                      {bvh, galaxy, weighting, group.get_tile_list(), chunk * TILES_PER_CHUNK,
                       count});
            };
            /* The common case is compiled without the branches of score_tiles. */
            fit_bvh bvh = group.copy_bvh();
            if (bvh.prior && !row.hinge_count && !(row.squared_norm > MAX_EXPANDED_SQUARED_NORM)) {
                float values[2 * BAND_COUNT + 1];
                visit_row(bvh, get_galaxy<BAND_COUNT>(row, bvh.band_count, values));
            } else {
                float unused[1];
                bvh.band_count = index.band_count;
                fit_galaxy galaxy = get_galaxy<0>(row, bvh.band_count, unused);
                galaxy.hinges = group.get_hinges(warp_read_lane(group.position, lane));
                visit_row(bvh, galaxy);
            }
            __syncwarp();
        }
    }
}
