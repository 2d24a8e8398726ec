#include "quantile_calibration.h"

#include "epoch_table.h"
#include "painter_table.h"

constexpr int RAW_LEVEL_COUNT = FOREST_MAX_QUANTILES;
constexpr int MIN_ROW_COUNT = 100;
constexpr int SUFFICIENT_ROW_COUNT = 2500; /* determines the coverage to 1% */

/* For one target, the number of true values below each raw quantile. Ties count one half. */
struct rank_counts {
    double row_count, below[RAW_LEVEL_COUNT];
};

/* A NaN magnitude is that of a halo without stars, and ranks as the faintest. */
static float replace_nan_by_infinity(float value)
{
    return isnan(value) ? INFINITY : value;
}

/* Rows whose 16-84 interval extends to zero are excluded: it contains every zero, so they do not
 * constrain its width. */
static void accumulate_ranks(const char *target, const struct table *halos,
                             const struct table *predictions, struct rank_counts *counts)
{
    const float *quantiles[RAW_LEVEL_COUNT], *truth = table_get_floats(halos, target);
    for (size_t q = 0; q < RAW_LEVEL_COUNT; q++)
        quantiles[q] = painter_get_quantile_column(predictions, target,
                                                   painter_get_raw_level(q, RAW_LEVEL_COUNT));
    const size_t lower = (size_t)(paint_quantile_levels[0] * RAW_LEVEL_COUNT),
                 upper = RAW_LEVEL_COUNT - 1 - lower;
    for (size_t row = 0; row < halos->row_count; row++) {
        if (quantiles[lower][row] == 0 || isnan(quantiles[upper][row]))
            continue;
        counts->row_count++;
        const float value = replace_nan_by_infinity(truth[row]);
        for (size_t q = 0; q < RAW_LEVEL_COUNT; q++) {
            const float quantile = replace_nan_by_infinity(quantiles[q][row]);
            counts->below[q] += (value < quantile) + 0.5 * (value == quantile);
        }
    }
}

/* The raw level below which `fraction` of the true values lie, by linear interpolation. */
static float find_raw_level(const struct rank_counts *counts, double fraction)
{
    const double *below = counts->below, required_count = fraction * counts->row_count;
    size_t q = 1;
    while (q < RAW_LEVEL_COUNT - 1 && below[q] < required_count)
        q++;
    const double weight =
        below[q] > below[q - 1] ? (required_count - below[q - 1]) / (below[q] - below[q - 1]) : 0;
    return painter_get_raw_level(q - 1, RAW_LEVEL_COUNT) +
           (float)MIN(MAX(weight, 0), 1) / RAW_LEVEL_COUNT;
}

/* Two-fold cross-validation. The second fold runs only if a target has fewer than
 * SUFFICIENT_ROW_COUNT rows after the first. */
void calibrate_quantile_levels(const struct context *context, const struct paint_method *method,
                               const struct paint_training_config *config,
                               const struct validation_split *split, struct paint_model *model)
{
    const struct table *folds[] = {&split->training_set, &split->validation_set};
    const struct paint_training_config reduced = validation_reduce_config(config);
    const struct painter_options options = {.has_quantiles = true,
                                            .raw_quantile_count = RAW_LEVEL_COUNT};
    struct rank_counts counts[PAINT_MAX_TARGETS] = {};
    bool needs_more_rows = split->validation_set.row_count > 0;
    for (int fold = 0; fold < 2 && needs_more_rows; fold++) {
        struct paint_model *calibration_model = method->train_model(context, folds[fold], &reduced);
        struct table predictions =
            epoch_predict_table(context, calibration_model, &options, folds[!fold]);
        needs_more_rows = false;
#pragma omp parallel for schedule(dynamic) reduction(| : needs_more_rows)                          \
    num_threads(context->thread_count)
        for (size_t t = 0; t < model->painted_target_count; t++) {
            accumulate_ranks(model->targets[t].name, folds[!fold], &predictions, &counts[t]);
            needs_more_rows |= counts[t].row_count < SUFFICIENT_ROW_COUNT;
        }
        table_free(&predictions);
        paint_model_free(calibration_model);
    }
    for (size_t t = 0; t < model->painted_target_count; t++)
        for (size_t q = 0; q < PAINT_QUANTILE_COUNT && counts[t].row_count >= MIN_ROW_COUNT; q++)
            model->targets[t].calibrated_levels[q] =
                find_raw_level(&counts[t], paint_quantile_levels[q]);
}
