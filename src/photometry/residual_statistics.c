#include "galmap/photometry/residual_statistics.h"

#include <math.h>

#include "galmap/core/range.h"

/* The histogram's bins are centred on multiples of BIN_WIDTH, from -3 to 3. */
constexpr double BIN_WIDTH = 1e-4;
constexpr int MAX_BIN = 30000;
constexpr double SQUARE_FIXED_POINT_UNIT = 1e-6;
constexpr double MAX_RESIDUAL = 10;
constexpr float SENTINEL_THRESHOLD = 90;

/* Indices into the accumulators. */
enum {
    INTERVAL_COUNT,
    COVERED_COUNT,
    OUTLIER_COUNT,
    INLIER_SQUARE_SUM,
    OUTLIER_SQUARE_SUM,
    ZERO_BIN = OUTLIER_SQUARE_SUM + 1 + MAX_BIN,
    ACCUMULATOR_COUNT = ZERO_BIN + MAX_BIN + 1,
};

size_t residual_get_accumulator_count()
{
    return ACCUMULATOR_COUNT;
}

void residual_convert_references(const struct residual_config *config, float *reference,
                                 size_t row_count)
{
    for (size_t i = 0; i < row_count; i++) {
        float value = config->is_linear ? log10f(reference[i]) : reference[i];
        bool is_sentinel =
            !(fabsf(value) < SENTINEL_THRESHOLD) || (config->is_redshift && value <= 0);
        reference[i] = is_sentinel ? NAN : value;
    }
}

void residual_accumulate_rows(const struct residual_config *config,
                              const struct residual_estimates *fitted, const float *reference,
                              size_t row_count, int64_t *accumulators)
{
    const bool is_redshift = config->is_redshift;
    const double outlier_threshold = config->outlier_threshold;
    for (size_t i = 0; i < row_count; i++) {
        const float value = reference[i];
        double residual = ((double)fitted->median[i] - value) / (is_redshift ? 1 + value : 1);
        if (!isfinite(residual))
            continue;
        if (fitted->lower) {
            accumulators[INTERVAL_COUNT]++;
            accumulators[COVERED_COUNT] += fitted->lower[i] <= value && value <= fitted->upper[i];
        }
        residual = fmax(-MAX_RESIDUAL, fmin(residual, MAX_RESIDUAL));
        long bin = lrint(residual / BIN_WIDTH);
        bool is_outlier = fabs(residual) > outlier_threshold;
        accumulators[ZERO_BIN + MAX(-MAX_BIN, MIN(bin, MAX_BIN))]++;
        accumulators[OUTLIER_COUNT] += is_outlier;
        accumulators[is_outlier ? OUTLIER_SQUARE_SUM : INLIER_SQUARE_SUM] +=
            llrint(residual * residual / SQUARE_FIXED_POINT_UNIT);
    }
}

/* The value at `sorted_index`, from 0, among the residuals or their absolute values. */
static double find_order_statistic(const int64_t *accumulators, int64_t sorted_index,
                                   bool is_absolute)
{
    const int64_t *histogram = accumulators + ZERO_BIN;
    for (int bin = is_absolute ? 0 : -MAX_BIN;; bin++) {
        sorted_index -= histogram[bin] + (is_absolute && bin > 0 ? histogram[-bin] : 0);
        if (sorted_index < 0)
            return bin * BIN_WIDTH;
    }
}

static double compute_median(const int64_t *accumulators, int64_t count, bool is_absolute)
{
    if (count == 0)
        return NAN;
    double lower = find_order_statistic(accumulators, (count - 1) / 2, is_absolute);
    double upper = find_order_statistic(accumulators, count / 2, is_absolute);
    return (lower + upper) / 2;
}

struct residual_statistics residual_compute_statistics(const int64_t *accumulators)
{
    int64_t count = 0;
    for (int bin = -MAX_BIN; bin <= MAX_BIN; bin++)
        count += accumulators[ZERO_BIN + bin];
    double inlier_square_sum = SQUARE_FIXED_POINT_UNIT * accumulators[INLIER_SQUARE_SUM];
    double outlier_square_sum = SQUARE_FIXED_POINT_UNIT * accumulators[OUTLIER_SQUARE_SUM];
    return (struct residual_statistics){
        .count = count,
        .median = compute_median(accumulators, count, false),
        .rms = sqrt((inlier_square_sum + outlier_square_sum) / count),
        .inlier_rms = sqrt(inlier_square_sum / (count - accumulators[OUTLIER_COUNT])),
        .nmad = 1.48 * compute_median(accumulators, count, true),
        .outlier_fraction = (double)accumulators[OUTLIER_COUNT] / count,
        .coverage = (double)accumulators[COVERED_COUNT] / (double)accumulators[INTERVAL_COUNT],
    };
}
