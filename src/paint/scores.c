#include "galmap/paint/scores.h"

#include <gsl/gsl_statistics_float.h>

#include "epoch_table.h"
#include "galmap/core/counting_sort.h"
#include "galmap/kernels/simd/scalar_math.h"
#include "galmap/parallel/comm.h"
#include "painter_table.h"
#include "scaling.h"

constexpr int ERROR_BIN_COUNT = 20;

/* Compacts `values` to the rows whose scaled key is finite, and returns their count. */
static size_t remove_zeros(float *values, const float *keys, size_t row_count)
{
    size_t nonzero_count = 0;
    for (size_t i = 0; i < row_count; i++) {
        const bool is_nonzero = isfinite(keys[i]);
        values[nonzero_count] = values[i];
        nonzero_count += is_nonzero;
    }
    return nonzero_count;
}

/* MBE and MBSD: the mean and standard deviation of the relative error in equal-width bins of the
 * true value, each averaged over the non-empty bins. */
static void compute_binned_errors(const float *truth, const float *mean, size_t row_count,
                                  double *scores)
{
    float min_value, max_value;
    gsl_stats_float_minmax(&min_value, &max_value, truth, 1, row_count);
    double counts[ERROR_BIN_COUNT] = {}, sums[ERROR_BIN_COUNT] = {},
           square_sums[ERROR_BIN_COUNT] = {};
    for (size_t i = 0; i < row_count; i++) {
        if (truth[i] == 0)
            continue;
        int bin = max_value > min_value
                      ? (int)((truth[i] - min_value) / (max_value - min_value) * ERROR_BIN_COUNT)
                      : 0;
        bin = MIN(bin, ERROR_BIN_COUNT - 1);
        const double relative_error = fabs((double)(mean[i] - truth[i]) / truth[i]);
        counts[bin]++;
        sums[bin] += relative_error;
        square_sums[bin] += relative_error * relative_error;
    }
    double bin_count = 0, error_sum = 0, deviation_sum = 0;
    for (int bin = 0; bin < ERROR_BIN_COUNT; bin++)
        if (counts[bin] > 0) {
            const double mean_error = sums[bin] / counts[bin];
            bin_count++;
            error_sum += mean_error;
            deviation_sum +=
                sqrt(fmax(square_sums[bin] / counts[bin] - mean_error * mean_error, 0));
        }
    scores[PAINT_SCORE_MBE] = bin_count ? error_sum / bin_count : NAN;
    scores[PAINT_SCORE_MBSD] = bin_count ? deviation_sum / bin_count : NAN;
}

static void score_mean(const float *truth, const float *mean, size_t row_count, double *scores)
{
    double square_sum = 0;
    for (size_t i = 0; i < row_count; i++)
        square_sum += (double)(mean[i] - truth[i]) * (mean[i] - truth[i]);
    scores[PAINT_SCORE_MSE] = square_sum / (double)row_count;
    scores[PAINT_SCORE_RMSE] = sqrt(scores[PAINT_SCORE_MSE]);
    const double pearson = gsl_stats_float_correlation(truth, 1, mean, 1, row_count);
    scores[PAINT_SCORE_PEARSON] = isfinite(pearson) ? pearson : NAN;
    compute_binned_errors(truth, mean, row_count, scores);
}

/* Radix sort; qsort would take 5% of the training time. */
static void sort_floats(float *values, size_t count)
{
    AUTO_FREE float *scratch = NEW(float, count);
    float *const buffers[] = {values, scratch};
    for (int byte = 0; byte < 4; byte++) {
        const float *source = buffers[byte % 2];
        float *destination = buffers[!(byte % 2)];
        size_t cursors[256] = {}, bucket_offsets[256 + 1];
        for (size_t i = 0; i < count; i++)
            cursors[float_to_sort_key(source[i]) >> 8 * byte & 255]++;
        compute_bucket_offsets(cursors, 1, 256, bucket_offsets);
        for (size_t i = 0; i < count; i++)
            destination[cursors[float_to_sort_key(source[i]) >> 8 * byte & 255]++] = source[i];
    }
}

/* The two-sample Kolmogorov-Smirnov statistic. Sorts both samples. */
static double compute_ks_distance(float *a, size_t a_count, float *b, size_t b_count)
{
    sort_floats(a, a_count);
    sort_floats(b, b_count);
    double distance = 0;
    for (size_t i = 0, j = 0; i < a_count && j < b_count;) {
        const float value = MIN(a[i], b[j]);
        while (i < a_count && a[i] == value)
            i++;
        while (j < b_count && b[j] == value)
            j++;
        distance = fmax(distance, fabs((double)i / (double)a_count - (double)j / (double)b_count));
    }
    return distance;
}

/* The fraction of true values within [p16, p84]. Intervals that extend to zero are excluded: they
 * contain every zero, whatever its probability. */
static double compute_coverage(enum isa isa, const struct paint_target *target, const float *truth,
                               const struct table *predictions)
{
    const size_t row_count = predictions->row_count;
    AUTO_FREE float *lower = scaling_convert_target(
        isa, target, painter_get_quantile_column(predictions, target->name, 0.16f), row_count);
    AUTO_FREE float *upper = scaling_convert_target(
        isa, target, painter_get_quantile_column(predictions, target->name, 0.84f), row_count);
    double interval_count = 0, covered_count = 0;
    for (size_t i = 0; i < row_count; i++)
        if (isfinite(lower[i]) && isfinite(upper[i])) {
            interval_count++;
            covered_count += lower[i] <= truth[i] && truth[i] <= upper[i];
        }
    return interval_count ? covered_count / interval_count : NAN;
}

/* Computes scores[enum paint_score] for the estimates that `predictions` has. */
static void score_target(enum isa isa, const struct paint_target *target, const struct table *halos,
                         const struct table *predictions, double *scores)
{
    const size_t row_count = predictions->row_count;
    for (int score = 0; score < PAINT_SCORE_COUNT; score++)
        scores[score] = NAN;
    AUTO_FREE float *truth =
        scaling_convert_target(isa, target, table_get_floats(halos, target->name), row_count);
    AUTO_FREE float *mean = scaling_convert_target(
        isa, target, painter_get_mean_column(predictions, target->name), row_count);
    if (painter_get_quantile_column(predictions, target->name, 0.16f))
        scores[PAINT_SCORE_COVERAGE] = compute_coverage(isa, target, truth, predictions);
    remove_zeros(mean, truth, row_count);
    const size_t true_count = remove_zeros(truth, truth, row_count);
    scores[PAINT_SCORE_ROW_COUNT] = (double)true_count;
    if (true_count > 0)
        score_mean(truth, mean, true_count, scores);

    const float *linear_draws = table_get_floats(predictions, target->name);
    if (!linear_draws || row_count == 0)
        return;
    AUTO_FREE float *draws = scaling_convert_target(isa, target, linear_draws, row_count);
    const size_t drawn_count = remove_zeros(draws, draws, row_count);
    scores[PAINT_SCORE_TRUE_ZERO_FRACTION] = 1 - (double)true_count / (double)row_count;
    scores[PAINT_SCORE_DRAWN_ZERO_FRACTION] = 1 - (double)drawn_count / (double)row_count;
    if (true_count > 0 && drawn_count > 0)
        scores[PAINT_SCORE_KS] = compute_ks_distance(truth, true_count, draws, drawn_count);
}

/* The targets are divided among the ranks and their threads. */
static struct paint_scores predict_and_score(const struct context *context,
                                             struct paint_model *model,
                                             const struct painter_options *options,
                                             const struct table *halos, struct table *predictions)
{
    struct table galaxies = epoch_predict_table(context, model, options, halos);
    struct paint_scores scores = {};
    const struct range local_targets =
        comm_get_local_range(context->comm, (int64_t)model->painted_target_count);
#pragma omp parallel for schedule(dynamic) num_threads(context->thread_count)
    for (int64_t t = local_targets.first; t < local_targets.first + local_targets.count; t++) {
        double target_scores[PAINT_SCORE_COUNT];
        score_target(context->isa, &model->targets[t], halos, &galaxies, target_scores);
        for (int score = 0; score < PAINT_SCORE_COUNT; score++)
            scores.values[score][t] = target_scores[score];
    }
    for (int score = 0; score < PAINT_SCORE_COUNT; score++)
        comm_allgather_in_place(context->comm, scores.values[score], (size_t)local_targets.count,
                                sizeof(double));
    if (predictions)
        *predictions = galaxies;
    else
        table_free(&galaxies);
    return scores;
}

struct paint_scores paint_score_model(const struct context *context, struct paint_model *model,
                                      const struct table *halos, uint64_t seed,
                                      struct table *predictions)
{
    const struct painter_options options = {
        .has_draws = true, .has_means = true, .has_quantiles = true, .seed = seed};
    return predict_and_score(context, model, &options, halos, predictions);
}

struct paint_scores paint_score_means(const struct context *context, struct paint_model *model,
                                      const struct table *halos, struct table *predictions)
{
    const struct painter_options options = {.has_means = true};
    return predict_and_score(context, model, &options, halos, predictions);
}

void paint_log_scores(const struct context *context, const struct string_list *targets,
                      const struct paint_scores *scores)
{
    log_info(context, "%-13s %8s %7s %8s %7s %8s %8s | %6s %6s %6s | %5s", "test scores", "not 0",
             "RMSE", "MSE", "r", "MBE", "MBSD", "KS", "zeros", "drawn", "16-84");
    const double (*values)[PAINT_MAX_TARGETS] = scores->values;
    for (size_t t = 0; t < targets->count; t++)
        log_info(context, "%-13s %8.0f %7.4f %8.5f %7.4f %8.4f %8.4f | %6.3f %6.3f %6.3f | %5.3f",
                 targets->items[t], values[PAINT_SCORE_ROW_COUNT][t], values[PAINT_SCORE_RMSE][t],
                 values[PAINT_SCORE_MSE][t], values[PAINT_SCORE_PEARSON][t],
                 values[PAINT_SCORE_MBE][t], values[PAINT_SCORE_MBSD][t], values[PAINT_SCORE_KS][t],
                 values[PAINT_SCORE_TRUE_ZERO_FRACTION][t],
                 values[PAINT_SCORE_DRAWN_ZERO_FRACTION][t], values[PAINT_SCORE_COVERAGE][t]);
}
