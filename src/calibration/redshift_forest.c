#include "redshift_forest.h"

#include <math.h>
#include <string.h>

#include <gsl/gsl_statistics_float.h>

#include "forest_inputs.h"
#include "galmap/core/range.h"
#include "galmap/forest/forest.h"
#include "galmap/sed/curve.h"

constexpr int MIN_LEAF_SIZE = 3;

struct tree_ensemble {
    struct forest trees;
    int32_t *member_offsets; /* [leaf], within its tree's members */
};

/* Trees that take the templates' percentiles inherit their catastrophic errors, and trees that do
 * not need more spectra. A mixture has fewer outliers than either. */
enum {
    ENSEMBLE_STACKED,
    ENSEMBLE_PHOTOMETRIC,
    ENSEMBLE_COUNT
};
static_assert(ENSEMBLE_COUNT == CALIBRATION_ENSEMBLE_COUNT);

struct redshift_forest {
    struct calibration_rows rows;
    size_t slice_count, tree_count;
    struct tree_ensemble ensembles[ENSEMBLE_COUNT];
    struct slice_position *positions; /* [row] */
    float inverse_variances[FOREST_MAX_INPUTS];
};

static struct tree_ensemble train_ensemble(const struct context *context,
                                           const struct forest_training_data *data,
                                           size_t tree_count, uint64_t seed)
{
    struct forest_config config = {tree_count, MIN_LEAF_SIZE, seed};
    struct forest trees = forest_train(context, data, &config, nullptr, 0);
    forest_allgather(context, &trees);
    int32_t *member_offsets = NEW(int32_t, trees.leaf_offsets[tree_count]);
#pragma omp parallel for num_threads(context->thread_count)
    for (size_t tree = 0; tree < tree_count; tree++) {
        int32_t offset = 0;
        for (int64_t leaf = trees.leaf_offsets[tree]; leaf < trees.leaf_offsets[tree + 1]; leaf++) {
            member_offsets[leaf] = offset;
            offset += trees.leaf_sizes[leaf];
        }
    }
    return (struct tree_ensemble){trees, member_offsets};
}

static void train_ensembles(const struct context *context, struct redshift_forest *forest,
                            uint64_t seed)
{
    const struct calibration_rows *rows = &forest->rows;
    struct forest_training_data data = {rows->count, rows->input_count, 1};
    AUTO_FREE float *columns = NEW(float, (rows->input_count + 1) * rows->count);
#pragma omp parallel for num_threads(context->thread_count)
    for (size_t i = 0; i < rows->input_count; i++) {
        float *column = columns + i * rows->count;
        for (size_t row = 0; row < rows->count; row++)
            column[row] = rows->inputs[row * rows->input_count + i];
        data.inputs[i] = column;
        double variance = gsl_stats_float_variance(column, 1, rows->count);
        forest->inverse_variances[i] = variance > 1e-12 ? (float)(1 / variance) : 0;
    }
    float *column = columns + rows->input_count * rows->count;
    for (size_t row = 0; row < rows->count; row++)
        column[row] = log1pf(rows->redshifts[row]);
    data.split_targets[0] = column;
    size_t stacked_count = forest->tree_count / 2;
    forest->ensembles[ENSEMBLE_STACKED] = train_ensemble(context, &data, stacked_count, seed);
    /* No tree splits on a constant input. */
    memset(columns + CALIBRATION_INPUT_PERCENTILES * rows->count, 0,
           3 * rows->count * sizeof *columns);
    forest->ensembles[ENSEMBLE_PHOTOMETRIC] =
        train_ensemble(context, &data, forest->tree_count - stacked_count, ~seed);
}

struct redshift_forest *redshift_forest_train(const struct context *context,
                                              const struct som_map *map,
                                              const struct calibration_rows *rows,
                                              size_t tree_count, uint64_t seed)
{
    const struct double_array *redshifts = &map->cells.redshifts;
    struct redshift_forest *forest = NEW(struct redshift_forest, 1);
    *forest = (struct redshift_forest){*rows, redshifts->count, tree_count};
    train_ensembles(context, forest, seed);
    forest->positions = NEW(struct slice_position, rows->count);
    for (size_t row = 0; row < rows->count; row++) {
        int slice =
            sed_find_interval(redshifts->items, (int)redshifts->count, rows->redshifts[row]);
        const double *z = redshifts->items + slice;
        double fraction = (rows->redshifts[row] - z[0]) / (z[1] - z[0]);
        forest->positions[row] = (struct slice_position){slice, (float)fmin(fmax(fraction, 0), 1)};
    }
    return forest;
}

void redshift_forest_free(struct redshift_forest *forest)
{
    if (!forest)
        return;
    for (int i = 0; i < ENSEMBLE_COUNT; i++) {
        forest_free(&forest->ensembles[i].trees);
        free(forest->ensembles[i].member_offsets);
    }
    free(forest->positions);
    free(forest);
}

/* Returns an index into the leaves of all trees. */
static int64_t find_leaf(const struct forest *trees, size_t tree, const float *inputs)
{
    int64_t first_split = trees->leaf_offsets[tree] - (int64_t)tree;
    int32_t node = forest_get_leaf_count(trees, tree) > 1 ? 0 : ~0;
    while (node >= 0) {
        int64_t split = first_split + node;
        node = trees->split_children[split][inputs[trees->split_inputs[split]] >
                                            trees->split_thresholds[split]];
    }
    return trees->leaf_offsets[tree] + ~node;
}

struct calibration_members redshift_forest_get_members(const struct redshift_forest *forest)
{
    return (struct calibration_members){forest->tree_count, forest->rows.input_count,
                                        forest->rows.inputs, forest->inverse_variances,
                                        forest->positions};
}

const struct forest *redshift_forest_get_ensemble(const struct redshift_forest *forest, int index)
{
    return &forest->ensembles[index].trees;
}

double redshift_forest_predict(const struct redshift_forest *forest, const float *inputs,
                               double *probabilities)
{
    const struct calibration_members training = redshift_forest_get_members(forest);
    struct calibration_prediction prediction = {inputs, probabilities, INFINITY};
    memset(probabilities, 0, forest->slice_count * sizeof *probabilities);
    for (int i = 0; i < ENSEMBLE_COUNT; i++) {
        const struct forest *trees = &forest->ensembles[i].trees;
        for (size_t tree = 0; tree < trees->tree_count; tree++) {
            int64_t leaf = find_leaf(trees, tree, inputs);
            const int32_t *members = trees->members + tree * trees->row_count +
                                     forest->ensembles[i].member_offsets[leaf];
            calibration_accumulate_leaf(&training, tree, members, trees->leaf_sizes[leaf],
                                        &prediction);
        }
    }
    return calibration_get_distance(&training, &prediction);
}
