/* A forest of extremely randomised regression trees, trained on columns of floats. Each leaf lists
 * its training rows. predictor.h computes predictions. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "galmap/core/context.h"
#include "galmap/core/error.h"
#include "galmap/core/log.h"
#include "galmap/kernels/random.h"

constexpr int FOREST_MAX_INPUTS = 63;
constexpr int FOREST_MAX_TARGETS = 16;
constexpr int FOREST_MAX_ROWS = 100000000;
constexpr int FOREST_MAX_TREES = 100000;
constexpr int FOREST_MAX_LEAVES = 2000000000; /* summed over all trees */

/* Random number streams of the forest and its users. Reordering them changes results. */
enum forest_random_purpose {
    FOREST_RANDOM_TREE = RANDOM_FOREST,
    FOREST_RANDOM_DRAW,
    FOREST_RANDOM_TEST_ROWS,
    FOREST_RANDOM_VALIDATION_ROWS,
    FOREST_RANDOM_LEARNING_CURVE,
    FOREST_RANDOM_TOP_TREE_ROWS,
    FOREST_RANDOM_EPOCH_ROWS,
};

/* The trees are concatenated in arrays that the forest owns. A tree with n leaves has n - 1 splits,
 * so the splits of tree t start at leaf_offsets[t] - t. Leaves are numbered depth first. */
struct forest {
    size_t tree_count, row_count, input_count;
    int32_t min_leaf_size;
    bool is_distributed;   /* holds only this rank's trees; ranks hold consecutive ranges */
    int64_t *leaf_offsets; /* [tree_count + 1] */
    uint8_t *split_inputs;
    float *split_thresholds;      /* rows with input <= threshold go to child 0 */
    int32_t (*split_children)[2]; /* within the tree: a later split, or ~leaf if negative */
    int32_t *leaf_sizes;
    int32_t *members;                      /* [tree][row_count]: training rows, grouped by leaf */
    double importances[FOREST_MAX_INPUTS]; /* each input's fraction of the variance reduction */
};

/* Borrowed columns of finite values. Splits minimise the summed variance of split_targets. */
struct forest_training_data {
    size_t row_count, input_count, split_target_count;
    const float *inputs[FOREST_MAX_INPUTS];
    const float *split_targets[FOREST_MAX_TARGETS];
};

struct forest_config {
    size_t tree_count;
    int32_t min_leaf_size;
    uint64_t seed;
};

/* Collective; `data` must be identical on all ranks. Each rank builds a range of the trees on all
 * its threads. The result is distributed, but has the importances of the whole forest. `progress`,
 * unless nullptr, is advanced from progress_offset by config->tree_count. Release the result with
 * forest_free. */
struct forest forest_train(const struct context *context, const struct forest_training_data *data,
                           const struct forest_config *config, struct progress *progress,
                           int64_t progress_offset);

/* Collective. Gives every rank all trees. Does nothing unless the forest is distributed. */
void forest_allgather(const struct context *context, struct forest *forest);

static inline int32_t forest_get_leaf_count(const struct forest *forest, size_t tree_index)
{
    return (int32_t)(forest->leaf_offsets[tree_index + 1] - forest->leaf_offsets[tree_index]);
}

/* Local. Returns the index in forest->members of each leaf's first member, followed by the member
 * count. The caller frees it. */
int64_t *forest_compute_member_offsets(const struct context *context, const struct forest *forest);

/* Local. Checks the splits, links, leaf order, leaf sizes and members of a forest read from a file.
 * The caller has checked that each tree has 1 to row_count leaves. The input error names the tree;
 * the caller adds the file name and the remedy. */
bool forest_validate(const struct forest *forest, int thread_count, struct error *error);

void forest_free(struct forest *forest);
