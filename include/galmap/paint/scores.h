/* The accuracy of a model on halos that it was not trained on. */
#pragma once

#include "galmap/paint/model.h"

/* The first six compare the predicted mean with the non-zero true values, in log10 or in
 * magnitudes; see Jo and Kim (2019), equations 2 to 6. */
enum paint_score {
    PAINT_SCORE_ROW_COUNT,
    PAINT_SCORE_RMSE,
    PAINT_SCORE_MSE,
    PAINT_SCORE_PEARSON,
    PAINT_SCORE_MBE,
    PAINT_SCORE_MBSD,
    PAINT_MEAN_SCORE_COUNT,
    PAINT_SCORE_KS = PAINT_MEAN_SCORE_COUNT,
    PAINT_SCORE_TRUE_ZERO_FRACTION,
    PAINT_SCORE_DRAWN_ZERO_FRACTION,
    PAINT_SCORE_COVERAGE,
    PAINT_SCORE_COUNT,
};

/* A score is NaN if no rows contribute to it. */
struct paint_scores {
    double values[PAINT_SCORE_COUNT][PAINT_MAX_TARGETS];
};

/* Both are collective, with the same `halos` on every rank, and gather the model's forests. Unless
 * `predictions` is nullptr, it receives the painted columns, and the caller frees it. */

/* Scores the means, draws and quantiles. */
struct paint_scores paint_score_model(const struct context *context, struct paint_model *model,
                                      const struct table *halos, uint64_t seed,
                                      struct table *predictions);

/* Scores the means only. */
struct paint_scores paint_score_means(const struct context *context, struct paint_model *model,
                                      const struct table *halos, struct table *predictions);

/* Local. */
void paint_log_scores(const struct context *context, const struct string_list *targets,
                      const struct paint_scores *scores);
