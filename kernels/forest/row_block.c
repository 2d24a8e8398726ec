#include "galmap/kernels/forest/row_block.h"

#include <math.h>

#include "galmap/kernels/prefetch.h"
#include "galmap/kernels/simd/column_sort.h"
#include "traversal_queue.h"

constexpr int WORDS_PER_SET = ROW_BLOCK_SIZE / 16;
constexpr int VECTORS_PER_SET = sizeof(struct row_set) / sizeof(vint);
constexpr int LEAF_INDEX_BITS = 10;

static_assert(ROW_BLOCK_SIZE == 1 << LEAF_INDEX_BITS && ROW_BLOCK_SIZE == COLUMN_SORT_LONG_LENGTH);

static inline vint load_set(const struct row_set *set, int vector)
{
    vint words;
    memcpy(&words, (const vint *)set + vector, sizeof words);
    return words;
}

static inline void store_set(struct row_set *set, int vector, vint words)
{
    memcpy((vint *)set + vector, &words, sizeof words);
}

/* Counts the values <= limit among ROW_BLOCK_GROUP_SIZE values. */
static inline int count_values_up_to(const float *values, float limit)
{
    int count = 0;
    for (int i = 0; i < ROW_BLOCK_GROUP_SIZE; i += LANE_COUNT)
        count +=
            __builtin_popcount(vfloat_compare_le(vfloat_load(values + i), vfloat_splat(limit)));
    return count;
}

static inline void compute_prefix_unions(struct row_set sets[ROW_BLOCK_GROUP_SIZE + 1])
{
    for (int i = 1; i <= ROW_BLOCK_GROUP_SIZE; i++)
        for (int v = 0; v < VECTORS_PER_SET; v++)
            store_set(&sets[i], v, load_set(&sets[i], v) | load_set(&sets[i - 1], v));
}

static void build_input_index(const float *values, const float *sorted, size_t row_count,
                              struct row_block_index *index)
{
    memset(index, 0, sizeof *index);
    for (size_t i = 0; i < ROW_BLOCK_SIZE; i++)
        index->sorted[i] = sorted[i * LANE_COUNT];
    for (size_t group = 0; group < ROW_BLOCK_GROUP_SIZE; group++)
        index->group_maxima[group] = index->sorted[(group + 1) * ROW_BLOCK_GROUP_SIZE - 1];
    index->group_maxima[ROW_BLOCK_GROUP_SIZE - 1] = NAN; /* stops every search at the last group */

    int ranks[ROW_BLOCK_SIZE]; /* 1-based; ties all get the highest rank */
    for (size_t row = 0; row < row_count; row++)
        ranks[row] = ROW_BLOCK_GROUP_SIZE *
                     count_values_up_to(index->group_maxima, values[row * LANE_COUNT]);
    for (size_t row = 0; row < row_count; row++)
        ranks[row] += count_values_up_to(index->sorted + ranks[row], values[row * LANE_COUNT]);
    for (size_t row = 0; row < row_count; row++) {
        size_t rank = (size_t)ranks[row] - 1, word = row % WORDS_PER_SET;
        uint16_t bit = (uint16_t)(1 << row / WORDS_PER_SET);
        index->before_group[rank / ROW_BLOCK_GROUP_SIZE + 1].words[word] |= bit;
        index->before_offset[rank % ROW_BLOCK_GROUP_SIZE + 1].words[word] |= bit;
    }
    compute_prefix_unions(index->before_group);
    compute_prefix_unions(index->before_offset);
}

void KERNEL(row_block_build_index)(const float *values, size_t input_count, const uint32_t *rows,
                                   size_t row_count, struct row_block *block)
{
    block->row_count = row_count;
    for (size_t first = 0; first < input_count; first += LANE_COUNT) {
        alignas(64) float unsorted[ROW_BLOCK_SIZE][LANE_COUNT], sorted[ROW_BLOCK_SIZE][LANE_COUNT];
        for (size_t i = 0; i < ROW_BLOCK_SIZE; i++) {
            vfloat value = vfloat_splat(INFINITY); /* pads the block, and replaces NaN */
            if (i < row_count)
                value = vfloat_min(vfloat_load(values + rows[i] * input_count + first), value);
            vfloat_store(unsorted[i], value);
        }
        memcpy(sorted, unsorted, sizeof unsorted);
        KERNEL(column_sort_ascending)((float *)sorted, ROW_BLOCK_SIZE, LANE_COUNT, LANE_COUNT);
        for (size_t lane = 0; lane < LANE_COUNT && first + lane < input_count; lane++)
            build_input_index((float *)unsorted + lane, (float *)sorted + lane, row_count,
                              &block->input_indices[first + lane]);
    }
}

static inline bool has_any_bit(vint v)
{
#if LANE_COUNT == 16
    return _mm512_test_epi32_mask((__m512i)v, (__m512i)v);
#elif LANE_COUNT == 8
    return !_mm256_testz_si256((__m256i)v, (__m256i)v);
#else
    return (v[0] | v[1]) | (v[2] | v[3]);
#endif
}

/* Each row's index in row_block_leaves.leaves, as one set per bit. The index is a Gray code, so
 * that appending a leaf flips one bit of the rows that are still unassigned. */
struct leaf_codes {
    struct row_set unassigned, bits[LEAF_INDEX_BITS + 1];
};

static inline void append_leaf(const struct row_set *set, int32_t leaf, struct leaf_codes *codes,
                               struct row_block_leaves *result)
{
    result->leaves[result->leaf_count++] = leaf;
    struct row_set *bit = &codes->bits[__builtin_ctz((unsigned)result->leaf_count)];
    for (int v = 0; v < VECTORS_PER_SET; v++) {
        vint unassigned = load_set(&codes->unassigned, v) ^ load_set(set, v);
        store_set(&codes->unassigned, v, unassigned);
        store_set(bit, v, load_set(bit, v) ^ unassigned);
    }
}

static void decode_leaf_indices(const struct leaf_codes *codes, struct row_block_leaves *result)
{
    typedef uint16_t vshort __attribute__((vector_size(sizeof(vint))));
    for (int v = 0; v < VECTORS_PER_SET; v++) {
        vshort indices[16] = {}, binary = {};
        for (int bit = 31 - __builtin_clz((unsigned)result->leaf_count); bit >= 0; bit--) {
            binary ^= (vshort)load_set(&codes->bits[bit], v);
            for (int shift = 0; shift < 16; shift++)
                indices[shift] = indices[shift] << 1 | (binary >> shift & 1);
        }
        for (int shift = 0; shift < 16; shift++)
            memcpy(result->row_to_leaf + shift * WORDS_PER_SET + v * 2 * LANE_COUNT,
                   &indices[shift], sizeof binary);
    }
}

/* Partitions the row set of each node in at_splits between its two children. A tag is
 * set index * ROW_BLOCK_MAX_TREES + tree, or -1 for an empty set. The loops are separate and short
 * so that their iterations overlap. */
static inline void partition_sets(const struct forest_node *nodes, struct row_block *block,
                                  size_t count, const struct row_set *sets,
                                  struct row_set *child_sets)
{
    for (size_t i = 0; i < count; i++) {
        const struct forest_node *node = &nodes[block->at_splits.links[i]];
        block->splits[i].index = &block->input_indices[node->input];
        block->splits[i].threshold = node->threshold;
        memcpy(block->children.links + 2 * i, node->links, sizeof node->links);
    }
    for (struct row_block_split *split = block->splits; split < block->splits + count; split++)
        split->group = count_values_up_to(split->index->group_maxima, split->threshold);
    for (struct row_block_split *split = block->splits; split < block->splits + count; split++)
        split->offset = count_values_up_to(
            split->index->sorted + split->group * ROW_BLOCK_GROUP_SIZE, split->threshold);
    for (size_t i = 0; i < count; i++) {
        const uint32_t tag = (uint32_t)block->at_splits.tags[i];
        const struct row_set *group_set =
            &block->splits[i].index->before_group[block->splits[i].group];
        const struct row_set *offset_set =
            &block->splits[i].index->before_offset[block->splits[i].offset];
        vint unions[2] = {};
        for (int v = 0; v < VECTORS_PER_SET; v++) {
            vint below =
                load_set(group_set, v) | (load_set(group_set + 1, v) & load_set(offset_set, v));
            vint parent = load_set(&sets[tag / ROW_BLOCK_MAX_TREES], v);
            vint left = parent & below, right = parent ^ left;
            store_set(&child_sets[2 * i], v, left), unions[0] |= left;
            store_set(&child_sets[2 * i + 1], v, right), unions[1] |= right;
        }
        for (size_t side = 0; side < 2; side++)
            block->children.tags[2 * i + side] =
                (int32_t)((2 * i + side) * ROW_BLOCK_MAX_TREES + tag % ROW_BLOCK_MAX_TREES) |
                -!has_any_bit(unions[side]);
    }
}

void KERNEL(row_block_traverse_trees)(const struct forest_node *nodes, const int32_t *roots,
                                      size_t tree_count, struct row_block *block,
                                      struct row_block_leaves *results)
{
    struct leaf_codes codes[ROW_BLOCK_MAX_TREES];
    block->sets[0][0] = block->input_indices[0].before_group[ROW_BLOCK_GROUP_SIZE];
    for (size_t tree = 0; tree < tree_count; tree++) {
        codes[tree] = (struct leaf_codes){block->sets[0][0]};
        results[tree].leaf_count = 0;
        block->children.links[tree] = roots[tree], block->children.tags[tree] = (int32_t)tree;
    }
    for (size_t count = tree_count, parity = 0; count > 0; count *= 2, parity = !parity) {
        size_t leaf_count = 0;
        count = partition_queue(&block->children, count, &block->at_splits, &block->at_leaves,
                                &leaf_count);
        for (size_t i = 0; i < count; i++)
            prefetch_address(&nodes[block->at_splits.links[i]]);
        for (size_t i = 0; i < leaf_count; i++) {
            const uint32_t tag = (uint32_t)block->at_leaves.tags[i];
            const uint32_t tree = tag % ROW_BLOCK_MAX_TREES;
            append_leaf(&block->sets[parity][tag / ROW_BLOCK_MAX_TREES], ~block->at_leaves.links[i],
                        &codes[tree], &results[tree]);
        }
        partition_sets(nodes, block, count, block->sets[parity], block->sets[!parity]);
    }
    for (size_t tree = 0; tree < tree_count; tree++)
        decode_leaf_indices(&codes[tree], &results[tree]);
}

void KERNEL(row_block_select_leaves)(const struct row_block_leaves *results, size_t first_tree,
                                     size_t tree_count, size_t row_count, int32_t *selections)
{
    int32_t rows[ROW_BLOCK_SIZE + LANE_COUNT];
    size_t selected_count = 0;
    for (size_t i = 0; i < row_count; i += LANE_COUNT) {
        vint tree = ~vint_load(selections + i) - (int32_t)first_tree;
        vint row = vint_iota() + (int32_t)i;
        unsigned bits =
            get_negative_mask(~tree & (tree - (int32_t)tree_count) & (row - (int32_t)row_count));
        vint_store(rows + selected_count, vint_compress(simd_make_compress_mask(bits), row));
        selected_count += (size_t)__builtin_popcount(bits);
    }
    for (const int32_t *row = rows; row < rows + selected_count; row++) {
        const struct row_block_leaves *result = &results[(size_t)~selections[*row] - first_tree];
        selections[*row] = result->leaves[result->row_to_leaf[*row]];
    }
}
