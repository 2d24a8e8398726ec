#include "galmap/paint/evaluation_output.h"

#include "galmap/core/string.h"

static const char *const score_names[PAINT_SCORE_COUNT] = {
    "rows", "rmse", "mse", "pearson", "mbe", "mbsd", "ks", "zeros_true", "zeros_drawn", "coverage",
};

static void write_array(struct hdf5_writer *writer, const char *group, const char *name,
                        const void *data, struct array_shape shape)
{
    hdf5_write_array(writer, group, quantity_get(galaxy_quantities, name), data, shape);
}

void paint_write_test_results(const struct paint_study *study, const struct table *predictions,
                              const struct paint_scores *scores, struct hdf5_writer *writer)
{
    const struct string_list *targets = &study->config.targets;
    hdf5_write_table(writer, "/Test/Truth", study->test_set);
    hdf5_write_table(writer, "/Test/Predicted", predictions);
    hdf5_write_strings(writer, "/Scores", "target", targets);
    for (int score = 0; score < PAINT_SCORE_COUNT; score++)
        write_array(writer, "/Scores", score_names[score], scores->values[score],
                    ARRAY_SHAPE(targets->count));
}

void paint_write_comparison(const struct paint_comparison *comparison, struct hdf5_writer *writer)
{
    const size_t model_count = comparison->model_count, target_count = comparison->targets.count;
    AUTO_FREE char *group = string_format("/Studies/%s", comparison->name);
    if (comparison->baseline_predictions.column_count > 0) {
        AUTO_FREE char *baseline_group = string_format("%s/Baseline", group);
        hdf5_write_table(writer, baseline_group, &comparison->baseline_predictions);
    }
    hdf5_write_strings(writer, group, "target", &comparison->targets);
    AUTO_FREE double *values = NEW(double, model_count * target_count);
    for (int score = 0; score < PAINT_MEAN_SCORE_COUNT; score++) {
        for (size_t m = 0; m < model_count; m++)
            memcpy(values + m * target_count, comparison->scores[m].values[score],
                   target_count * sizeof *values);
        write_array(writer, group, score_names[score], values,
                    ARRAY_SHAPE(model_count, target_count));
    }
    hdf5_write_strings(writer, group, "model",
                       &(struct string_list){model_count, (const char **)comparison->model_names});
    if (comparison->training_row_counts)
        write_array(writer, group, "training_rows", comparison->training_row_counts,
                    ARRAY_SHAPE(model_count));
}

void paint_write_importances(const struct paint_importances *importances,
                             struct hdf5_writer *writer)
{
    const size_t target_count = importances->targets.count;
    const char *group = "/Studies/Importances";
    hdf5_write_strings(writer, group, "target", &importances->targets);
    hdf5_write_strings(writer, group, "input", &importances->inputs);
    write_array(writer, group, "importances", importances->values,
                ARRAY_SHAPE(target_count, importances->inputs.count));

    group = "/Studies/Importances/Baseline";
    hdf5_write_strings(writer, group, "target", &importances->targets);
    hdf5_write_strings(writer, group, "input", &importances->baseline_inputs);
    write_array(
        writer, group, "importances", importances->baseline_values,
        ARRAY_SHAPE(importances->snapshot_count, target_count, importances->baseline_inputs.count));
    write_array(writer, group, "redshift", importances->redshifts,
                ARRAY_SHAPE(importances->snapshot_count));
}
