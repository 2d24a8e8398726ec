#include "galmap/kernels/forest/node_block.h"

#include "galmap/kernels/prefetch.h"
#include "traversal_queue.h"

constexpr int PREFETCH_DISTANCE = 40;

/* Returns row[inputs[lane]]. With at most 16 inputs, a register permutation replaces the gather. */
static inline vfloat gather_inputs(const float *row, const uint8_t *inputs,
                                   [[maybe_unused]] bool fits_registers)
{
#if LANE_COUNT == 16
    __m512i indices = _mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)inputs));
    if (fits_registers)
        return _mm512_permutexvar_ps(indices, vfloat_load(row));
    return _mm512_i32gather_ps(indices, row, sizeof *row);
#elif LANE_COUNT == 8
    __m256i indices = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)inputs));
    if (fits_registers)
        return _mm256_blendv_ps(_mm256_permutevar8x32_ps(vfloat_load(row), indices),
                                _mm256_permutevar8x32_ps(vfloat_load(row + 8), indices),
                                (vfloat)_mm256_slli_epi32(indices, 28));
    return _mm256_i32gather_ps(row, indices, sizeof *row);
#else
    return (vfloat){row[inputs[0]], row[inputs[1]], row[inputs[2]], row[inputs[3]]};
#endif
}

/* Returns a bit mask of the splits at which the row goes right. */
static inline uint16_t evaluate_splits(const struct node_block *block, const float *row,
                                       bool fits_registers)
{
#if LANE_COUNT == 16
    return _mm512_cmp_ps_mask(gather_inputs(row, block->inputs, fits_registers),
                              vfloat_load(block->thresholds), _CMP_NLE_UQ);
#else
    unsigned goes_left = 0;
    for (int first = 0; first < NODE_BLOCK_CHILD_COUNT; first += LANE_COUNT)
        goes_left |= vfloat_compare_le(gather_inputs(row, block->inputs + first, fits_registers),
                                       vfloat_load(block->thresholds + first))
                     << first;
    return (uint16_t)~goes_left;
#endif
}

/* Returns the first child whose left mask has no bit in common with goes_right. */
static inline unsigned find_child(const uint16_t *left_masks, uint16_t goes_right)
{
#ifdef __AVX512CD__
    __m512i masks = _mm512_cvtepu16_epi32(_mm256_loadu_si256((const __m256i *)left_masks));
    return _tzcnt_u32(_mm512_testn_epi32_mask(_mm512_broadcastmw_epi32(goes_right), masks));
#elif LANE_COUNT > 4
    __m256i conflicts =
        _mm256_set1_epi16((short)goes_right) & _mm256_loadu_si256((const __m256i *)left_masks);
    return _tzcnt_u32(_mm256_movemask_epi8(_mm256_cmpeq_epi16(conflicts, (__m256i){}))) / 2;
#else
    int16_t first = NODE_BLOCK_CHILD_COUNT;
    for (int16_t child = 0; child < NODE_BLOCK_CHILD_COUNT; child++) {
        int16_t candidate =
            (int16_t)(left_masks[child] & goes_right ? NODE_BLOCK_CHILD_COUNT : child);
        first = (int16_t)(candidate < first ? candidate : first);
    }
    return (unsigned)first;
#endif
}

/* Each pass advances all unfinished rows by one block. The steps of a pass are independent and
 * branch-free, so that the processor overlaps their cache misses. */
void KERNEL(node_block_find_leaves)(const struct node_block *blocks, const float *values,
                                    size_t stride, size_t input_count, size_t row_count,
                                    int32_t *links)
{
    struct traversal_queue active, finished;
    size_t count = row_count, finished_count = 0;
    for (size_t row = 0; row < row_count; row++)
        active.links[row] = links[row], active.tags[row] = (int32_t)row;
    while ((count = partition_queue(&active, count, &active, &finished, &finished_count)) > 0) {
        /* Prefetch all cache lines of a block, which would otherwise be fetched serially. */
        for (size_t i = 0; i < count; i++) {
            const struct node_block *upcoming =
                &blocks[active.links[i + PREFETCH_DISTANCE < count ? i + PREFETCH_DISTANCE : i]];
            for (size_t byte = 0; byte < sizeof *upcoming; byte += 64)
                prefetch_address((const char *)upcoming + byte);
            const struct node_block *block = &blocks[active.links[i]];
            const float *row = values + (size_t)active.tags[i] * stride;
            uint16_t goes_right = evaluate_splits(block, row, input_count <= 16);
            active.links[i] = block->children[find_child(block->left_masks, goes_right)];
        }
    }
    for (size_t i = 0; i < finished_count; i++)
        links[finished.tags[i]] = ~finished.links[i];
}
