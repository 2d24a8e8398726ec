/* Prediction with a forest: draws, means and quantiles of target values attached to its training
 * rows.
 *
 * An infinite target value represents log(0). It can be drawn and counts in quantiles, but means
 * exclude it. The results for a row do not depend on the other rows. A predictor is immutable, and
 * threads may use it concurrently.
 */
#pragma once

#include "galmap/core/memory.h"
#include "galmap/forest/forest.h"

constexpr int FOREST_MAX_QUANTILES = 32;

/* Each mode supports the outputs of those before it, and takes longer to prepare. */
enum forest_predictor_mode {
    FOREST_PREDICT_DRAWS,
    FOREST_PREDICT_QUANTILES,
    FOREST_PREDICT_MEANS,
};

struct forest_predictor;

/* Collective. Copies target_values[target][training row]. Borrows the forest, which must be
 * identical on all ranks and not distributed. */
struct forest_predictor *forest_predictor_new(const struct context *context,
                                              const struct forest *forest,
                                              const float *const *target_values,
                                              size_t target_count, enum forest_predictor_mode mode);
void forest_predictor_free(struct forest_predictor *predictor);
DEFINE_AUTO_RELEASE(struct forest_predictor, forest_predictor_free)

/* Approximate bytes of a forest and its predictor; member_count is tree_count * row_count. */
double forest_estimate_memory(size_t member_count, size_t leaf_count, size_t target_count);

/* Borrowed input columns of the rows to predict. */
struct forest_batch {
    size_t row_count;
    const float *inputs[FOREST_MAX_INPUTS];
};

/* The requested outputs: columns of row_count floats, indexed by target. */
struct forest_request {
    /* Unless draws[0] is nullptr: the targets of one training row. draw_bits[row].word[0] selects
     * the tree, and word[1] a member of the row's leaf. */
    const struct random_bits *draw_bits;
    float *draws[FOREST_MAX_TARGETS];
    int32_t *drawn_rows; /* the index of that training row; or nullptr */

    /* Unless means[0] is nullptr: the mean over the trees of the leaf means. A leaf with fewer than
     * min_leaf_size finite values is padded to that count with its parent's mean. */
    float *means[FOREST_MAX_TARGETS];

    /* Quantiles of the training rows in the row's leaves, at ascending levels in (0, 1). */
    size_t quantile_count;
    float quantile_levels[FOREST_MAX_TARGETS][FOREST_MAX_QUANTILES];
    float *quantiles[FOREST_MAX_TARGETS][FOREST_MAX_QUANTILES];
};

/* Local and single-threaded. Computes whatever `request` specifies, which may be nothing. Larger
 * batches are faster per row. `workspace` is the calling thread's reusable buffer, or nullptr. */
void forest_predict(const struct forest_predictor *predictor, struct scratch *workspace,
                    const struct forest_batch *batch, const struct forest_request *request);
