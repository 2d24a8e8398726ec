/* Training of a model on a table of halos and their galaxies. */
#pragma once

#include "galmap/paint/model.h"

/* The improvements over the baseline of Jo and Kim (2019), section 3.2. */
constexpr unsigned PAINT_IMPROVE_LOGARITHM = 1;
constexpr unsigned PAINT_IMPROVE_INPUTS = 2;
constexpr unsigned PAINT_IMPROVE_TWO_STAGES = 4;

/* A copy borrows the lists of the original. */
struct paint_training_config {
    struct string_list inputs, targets;
    struct string_list bands; /* the predicted magnitudes that are inputs of a second stage */
    struct forest_config forest;
    struct paint_snapshots snapshots;
    unsigned improvements[PAINT_MAX_TARGETS]; /* PAINT_IMPROVE_* bits, for per-target forests */
    bool log_progress;
};

struct validation_split;

/* A way to build a model. Its functions are collective, with the same table on every rank. */
struct paint_method {
    size_t default_input_count; /* the leading entries of halo_default_inputs */
    bool applies_paper_cuts;
    bool has_forest_per_target;
    bool has_second_stage;
    bool tests_candidate_inputs; /* with paint_select_inputs */

    /* Optional. Completes `config`, using the validation rows if it needs to. */
    void (*tune_config)(const struct context *context, const struct validation_split *split,
                        struct paint_training_config *config);
    /* Returns a model with distributed forests and uncalibrated quantiles. */
    struct paint_model *(*train_model)(const struct context *context, const struct table *halos,
                                       const struct paint_training_config *config);
};

enum paint_method_id {
    PAINT_METHOD_DEFAULT,
    PAINT_METHOD_PAPER,
    PAINT_METHOD_PAPER_BASELINE,
    PAINT_METHOD_COUNT,
};

/* Indexed by enum paint_method_id. The names end with nullptr. */
extern const struct paint_method *const paint_methods[PAINT_METHOD_COUNT];
extern const char *const paint_method_names[PAINT_METHOD_COUNT + 1];

/* Collective, with the same `halos` on every rank. Tunes the method on validation rows, trains on
 * all of `halos` and calibrates the quantiles. The caller frees the model. Its forests are
 * distributed. */
struct paint_model *paint_train_model(const struct context *context,
                                      const struct paint_method *method, const struct table *halos,
                                      const struct paint_training_config *config);

/* Collective, with the same `halos` on every rank. Removes from config->inputs those of the last
 * `candidate_count` that lower the default method's validation RMSE by less than 1%. */
void paint_select_inputs(const struct context *context, const struct table *halos,
                         struct paint_training_config *config, size_t candidate_count);

/* Local. Those of dm_mass, velocity_dispersion and vmax that are in config->inputs, or all inputs
 * if none is; with several snapshots, also scale_factor. Release the result with string_list_free.
 */
struct string_list paint_get_baseline_inputs(const struct paint_training_config *config);
