#include "trend.h"

#include <gsl/gsl_fit.h>
#include <gsl/gsl_linalg.h>

#include "galmap/kernels/simd/column_math.h"
#include "galmap/parallel/comm.h"

constexpr int MAX_PAIR_COUNT = 60000;
constexpr int MAX_SAMPLED_TREES = 3;
constexpr int MIN_PAIRS_PER_INPUT = 30;
constexpr int MIN_TOP_DECADE_ROWS = 5;

/* Two training rows that are adjacent in a tree's `members`, and therefore have similar inputs. */
struct row_pair {
    int32_t first, second;
};

struct pair_sample {
    size_t count;
    struct row_pair *pairs;
    float *input_differences; /* [pair][input] */
};

/* Samples pairs at a fixed stride from the first trees, on whichever ranks hold them. */
static struct row_pair *sample_pairs(const struct comm *comm, const struct forest *forest,
                                     size_t *pair_count)
{
    const size_t row_count = forest->row_count;
    const size_t local_start =
        (size_t)comm_exscan_sum(comm, (int64_t)forest->tree_count) * row_count;
    const size_t total_tree_count = (size_t)comm_allreduce_sum(comm, (int64_t)forest->tree_count);
    const size_t member_count = MIN(total_tree_count, MAX_SAMPLED_TREES) * row_count;
    const size_t end = MIN(member_count, local_start + forest->tree_count * row_count);
    struct row_pair *pairs = NEW(struct row_pair, MAX_PAIR_COUNT);
    size_t local_count = 0;
    for (size_t index = 1; index < end; index += member_count / MAX_PAIR_COUNT + 1)
        if (index > local_start && index % row_count != 0)
            pairs[local_count++] = (struct row_pair){forest->members[index - local_start - 1],
                                                     forest->members[index - local_start]};
    return comm_allgather_resize(comm, pairs, local_count, sizeof *pairs, pair_count);
}

static float *compute_input_differences(const struct paint_model *model,
                                        const struct pair_sample *sample)
{
    float *differences = NEW(float, sample->count * model->input_count);
    for (size_t i = 0; i < model->input_count; i++) {
        const float *values = model->inputs[i].values;
        for (size_t p = 0; p < sample->count; p++)
            differences[p * model->input_count + i] =
                values[sample->pairs[p].first] - values[sample->pairs[p].second];
    }
    return differences;
}

/* Ridge regression on the differences within pairs, which gives the slopes within a leaf. The ridge
 * term divides a slope among correlated inputs. */
static void fit_local_slopes(const struct pair_sample *sample, size_t input_count,
                             struct paint_target *target)
{
    const double ridge = 0.05;
    double normal_matrix[PAINT_MAX_INPUTS * PAINT_MAX_INPUTS] = {}, slopes[PAINT_MAX_INPUTS] = {};
    size_t used_count = 0;
    for (size_t p = 0; p < sample->count; p++) {
        const float *dx = sample->input_differences + p * input_count;
        const double dy =
            target->values[sample->pairs[p].first] - target->values[sample->pairs[p].second];
        if (!isfinite(dy))
            continue;
        used_count++;
        for (size_t i = 0; i < input_count; i++) {
            slopes[i] += dx[i] * dy;
            for (size_t j = 0; j <= i; j++)
                normal_matrix[i * input_count + j] += (double)dx[i] * dx[j];
        }
    }
    if (used_count < MIN_PAIRS_PER_INPUT * input_count)
        return;
    for (size_t i = 0; i < input_count; i++) {
        double *diagonal = &normal_matrix[i * input_count + i];
        *diagonal = *diagonal > 0 ? *diagonal * (1 + ridge) : 1;
    }
    gsl_matrix_view matrix = gsl_matrix_view_array(normal_matrix, input_count, input_count);
    gsl_vector_view vector = gsl_vector_view_array(slopes, input_count);
    gsl_linalg_cholesky_decomp1(&matrix.matrix);
    gsl_linalg_cholesky_svx(&matrix.matrix, &vector.vector);
    for (size_t i = 0; i < input_count; i++)
        target->trend[i] = isfinite(slopes[i]) ? (float)slopes[i] : 0;
}

/* The slope against log10(dm_mass) over the top decade of mass, or `default_slope` if that has
 * fewer than MIN_TOP_DECADE_ROWS rows. */
static float fit_top_decade_slope(const struct paint_model *model, const float *log_masses,
                                  const struct paint_target *target, float default_slope)
{
    const size_t row_count = model->training_set.row_count;
    AUTO_FREE double *x = NEW(double, row_count);
    AUTO_FREE double *y = NEW(double, row_count);
    size_t count = 0;
    for (size_t i = 0; i < row_count; i++)
        if (log_masses[i] >= model->mass_range.max - 1 && isfinite(target->values[i])) {
            x[count] = log_masses[i];
            y[count++] = target->values[i];
        }
    double slope = NAN, unused;
    if (count >= MIN_TOP_DECADE_ROWS)
        gsl_fit_linear(x, 1, y, 1, count, &unused, &slope, &unused, &unused, &unused, &unused);
    return isfinite(slope) ? (float)slope : default_slope;
}

/* Below the mass range, a target is proportional to dm_mass. Above it, d log(target) /
 * d log(dm_mass) is clamped to [0, 1], or to [0, 2] for gas_mass. Metallicity is intensive, and is
 * not extrapolated. A user-defined target follows its slope upwards only, within [-1, 1]. */
static void fit_outer_slopes(const struct paint_model *model, const float *log_masses,
                             struct paint_target *target)
{
    if (target->is_user_defined && target->range.is_logarithmic)
        target->slope_above =
            fminf(fmaxf(fit_top_decade_slope(model, log_masses, target, 0), -1), 1);
    if (target->is_user_defined || !strcmp(target->name, "metallicity"))
        return;
    const float proportional_slope = target->is_magnitude ? -2.5f : 1;
    const float exponent =
        fit_top_decade_slope(model, log_masses, target, proportional_slope) / proportional_slope;
    const float max_exponent = strcmp(target->name, "gas_mass") ? 1 : 2;
    target->slope_below = proportional_slope;
    target->slope_above = proportional_slope * MIN(MAX(exponent, 0), max_exponent);
}

/* Shrinks each band's trend by 90% towards the mean over the bands, and gives all bands one
 * slope_above. Drawn colours are then continuous, without broadening the red sequence. */
static void shrink_band_slopes(enum isa isa, struct paint_model *model)
{
    const float retained_fraction = 0.1f;
    float trend_sums[PAINT_MAX_INPUTS] = {}, slope_sum = 0, band_count = 0;
    for (size_t t = 0; t < model->target_count; t++) {
        const struct paint_target *target = &model->targets[t];
        if (!target->is_magnitude)
            continue;
        band_count++;
        slope_sum += target->slope_above;
        KERNEL_CALL(isa, column_add_scaled)(1, target->trend, model->input_count, trend_sums);
    }
    for (size_t t = 0; t < model->target_count; t++) {
        struct paint_target *target = &model->targets[t];
        if (!target->is_magnitude)
            continue;
        target->slope_above = slope_sum / band_count;
        for (size_t i = 0; i < model->input_count; i++)
            target->trend[i] +=
                (1 - retained_fraction) * (trend_sums[i] / band_count - target->trend[i]);
    }
}

void trend_fit_slopes(const struct context *context, struct paint_model *model)
{
    const size_t row_count = model->training_set.row_count;
    struct pair_sample sample = {};
    sample.pairs = sample_pairs(context->comm, &model->forests[0].forest, &sample.count);
    sample.input_differences = compute_input_differences(model, &sample);
    AUTO_FREE float *log_masses = NEW(float, row_count);
    if (model->has_mass) {
        const float *masses = table_get_floats(&model->training_set, "dm_mass");
        KERNEL_CALL(context->isa, column_compute_log10)(masses, row_count, log_masses);
    }
#pragma omp parallel for schedule(dynamic) num_threads(context->thread_count)
    for (size_t t = 0; t < model->target_count; t++) {
        fit_local_slopes(&sample, model->input_count, &model->targets[t]);
        if (model->has_mass)
            fit_outer_slopes(model, log_masses, &model->targets[t]);
    }
    /* The scale factor was a covariate only: epoch.h models the evolution at each mass. */
    for (size_t i = 0; i < model->input_count; i++)
        for (size_t t = 0; t < model->target_count; t++)
            if (paint_is_time_input(model, model->inputs[i].name))
                model->targets[t].trend[i] = 0;
    shrink_band_slopes(context->isa, model);
    model->has_trends = true;
    free(sample.pairs);
    free(sample.input_differences);
}
