#include "galmap/paint/training.h"

#include "methods.h"
#include "quantile_calibration.h"

const struct paint_method *const paint_methods[PAINT_METHOD_COUNT] = {
    [PAINT_METHOD_DEFAULT] = &paint_default_method,
    [PAINT_METHOD_PAPER] = &paint_paper_method,
    [PAINT_METHOD_PAPER_BASELINE] = &paint_paper_baseline_method,
};

const char *const paint_method_names[PAINT_METHOD_COUNT + 1] = {
    [PAINT_METHOD_DEFAULT] = "default",
    [PAINT_METHOD_PAPER] = "paper",
    [PAINT_METHOD_PAPER_BASELINE] = "paper-baseline",
};

struct paint_model *paint_train_model(const struct context *context,
                                      const struct paint_method *method, const struct table *halos,
                                      const struct paint_training_config *config)
{
    AUTO_CLEANUP(validation_split_free)
    struct validation_split split = validation_split_new(context, halos, config->forest.seed);
    struct paint_training_config tuned_config = *config;
    tuned_config.log_progress = true;
    if (method->tune_config)
        method->tune_config(context, &split, &tuned_config);
    struct paint_model *model = method->train_model(context, halos, &tuned_config);
    calibrate_quantile_levels(context, method, &tuned_config, &split, model);
    return model;
}
