/* The experiments of Jo and Kim (2019), and one on further inputs. Each trains separate models, and
 * does not affect the stored one. The paint_run_* functions are collective, with the same tables on
 * every rank. The caller frees their results, which borrow names from the study's config. */
#pragma once

#include "galmap/paint/scores.h"
#include "galmap/paint/training.h"

struct paint_study {
    const struct table *training_set, *test_set;
    struct paint_training_config config;
};

/* The test scores of several models. */
struct paint_comparison {
    const char *name; /* its group under /Studies */
    struct string_list targets;
    size_t model_count;
    char **model_names;
    struct paint_scores *scores;
    struct table baseline_predictions; /* of the ablation study; otherwise without columns */
    int64_t *training_row_counts;      /* [model] of the learning curves; otherwise nullptr */
};

void paint_comparison_free(struct paint_comparison *comparison);

/* Table 2: the baseline, each improvement alone, and the stored model with its `scores`. */
struct paint_comparison paint_run_ablation_study(const struct context *context,
                                                 const struct paint_study *study,
                                                 const char *method_name,
                                                 const struct paint_scores *scores);

/* Figure 8: the baseline, trained on 10, 32, 100, ... rows. */
struct paint_comparison paint_run_learning_curve_study(const struct context *context,
                                                       const struct paint_study *study);

/* Figure 9: stellar mass in two stages, adding bands in ascending and descending importance. */
void paint_run_band_study(const struct context *context, const struct paint_study *study,
                          struct paint_comparison *worst_first,
                          struct paint_comparison *best_first);

/* The default method on the baseline's inputs, with each other input in turn, and with all. */
struct paint_comparison paint_run_input_study(const struct context *context,
                                              const struct paint_study *study);

struct paint_importances {
    struct string_list targets, inputs, baseline_inputs;
    size_t snapshot_count;
    double *redshifts;       /* [snapshot] */
    double *values;          /* [target][input], on the training set */
    double *baseline_values; /* [snapshot][target][baseline input] */
};

void paint_importances_free(struct paint_importances *importances);

/* Local. The inputs whose importances are compared between snapshots: those of the baseline or,
 * if several snapshots have only one of these, all but scale_factor. Release them with
 * string_list_free. */
struct string_list paint_get_snapshot_inputs(const struct paint_training_config *config);

struct paint_snapshot_table {
    struct table halos;
    double redshift;
};

/* Figure 7: all inputs on the training set, and the baseline on each of `snapshots`. */
struct paint_importances paint_run_importance_study(const struct context *context,
                                                    const struct paint_study *study,
                                                    const struct paint_snapshot_table *snapshots,
                                                    size_t snapshot_count);
