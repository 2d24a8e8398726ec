#include "validation.h"

#include "galmap/core/range.h"
#include "sample.h"

constexpr int MAX_VALIDATION_TREES = 32;
constexpr int MAX_ROWS_PER_MASS_BIN = 2000;
constexpr double VALIDATION_FRACTION = 0.4;

struct validation_split validation_split_new(const struct context *context,
                                             const struct table *halos, uint64_t seed)
{
    AUTO_CLEANUP(table_free)
    struct table sample = sample_stratify_by_mass(context, halos, MAX_ROWS_PER_MASS_BIN, false);
    struct validation_split split = {};
    split.training_set = sample_split_rows(context, &sample, VALIDATION_FRACTION, seed,
                                           FOREST_RANDOM_VALIDATION_ROWS, &split.validation_set);
    if (split.training_set.row_count == 0) {
        table_free(&split.training_set);
        split.training_set = sample_copy_rows(context, &sample, nullptr);
        table_resize(&split.validation_set, 0);
    }
    return split;
}

void validation_split_free(struct validation_split *split)
{
    table_free(&split->training_set);
    table_free(&split->validation_set);
}

struct paint_training_config validation_reduce_config(const struct paint_training_config *config)
{
    struct paint_training_config reduced = *config;
    reduced.forest.tree_count = MIN(config->forest.tree_count, MAX_VALIDATION_TREES);
    reduced.log_progress = false;
    return reduced;
}

struct paint_scores validation_score_config(const struct context *context,
                                            const struct paint_method *method,
                                            const struct paint_training_config *config,
                                            const struct table *training_set,
                                            const struct table *test_set)
{
    AUTO_RELEASE(paint_model_free)
    struct paint_model *model = method->train_model(context, training_set, config);
    return paint_score_means(context, model, test_set, nullptr);
}
