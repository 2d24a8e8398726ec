#include "estimator.h"

#include <math.h>

/* Stores the pairs of all regions in counts[region_count], and those that remain without each
 * region in counts[region]. A pair with one point in that region is partly removed, by the weight
 * of Mohammad and Percival (2022) that makes its variance that of a pair within the region. */
static void resample_pairs(const struct region_pairs *pairs, int region_count, size_t value_count,
                           size_t value, double *counts)
{
    const double boundary_weight = region_count / (2 + M_SQRT2 * (region_count - 1));
    double total = 0;
    for (int region = 0; region < region_count; region++)
        total += pairs->endpoints[region * value_count + value] / 2;
    for (int region = 0; region < region_count; region++) {
        const double internal = pairs->internal[region * value_count + value];
        const double boundary = pairs->endpoints[region * value_count + value] - 2 * internal;
        counts[region] = total - internal - boundary_weight * boundary;
    }
    counts[region_count] = total;
}

/* As resample_pairs, for points. The caller frees the result. */
static double *resample_points(const double *point_counts, int region_count)
{
    double *counts = NEW_ZEROED(double, region_count + 1);
    for (int region = 0; region < region_count; region++)
        counts[region_count] += point_counts[region];
    for (int region = 0; region < region_count; region++)
        counts[region] = counts[region_count] - point_counts[region];
    return counts;
}

static void compute_covariance(int region_count, struct clustering_result *result)
{
    const size_t count = result->value_count;
    AUTO_FREE double *means = NEW_ZEROED(double, count);
    for (int region = 0; region < region_count; region++)
        for (size_t i = 0; i < count; i++)
            means[i] += result->jackknife_values[region * count + i] / region_count;
    result->covariance = NEW_ZEROED(double, count * count);
    const double factor = (region_count - 1.0) / region_count;
    for (int region = 0; region < region_count; region++) {
        const double *values = result->jackknife_values + region * count;
        for (size_t i = 0; i < count; i++)
            for (size_t j = 0; j < count; j++)
                result->covariance[i * count + j] +=
                    factor * ((values[i] - means[i]) * (values[j] - means[j]));
    }
}

void estimator_compute_result(const struct estimator_inputs *inputs,
                              struct clustering_result *result)
{
    const int region_count = inputs->region_count;
    const size_t value_count = result->value_count, length = region_count + 1;
    AUTO_FREE double *first = resample_points(inputs->point_counts[SAMPLE_FIRST], region_count);
    AUTO_FREE double *second = resample_points(inputs->point_counts[SAMPLE_SECOND], region_count);
    AUTO_FREE double *randoms = resample_points(inputs->point_counts[SAMPLE_RANDOMS], region_count);
    /* N points have N (N - 1) ordered pairs, not N^2. */
    const bool is_autocorrelation = inputs->data_random[0] == inputs->data_random[1];
    const double dd_factor = 1 / (1 - is_autocorrelation / first[region_count]);
    const double rr_factor = 1 / (1 - inputs->has_discrete_randoms / randoms[region_count]);

    AUTO_FREE double *dd = NEW(double, 5 * length);
    double *dr = dd + length, *rd = dr + length, *rr = rd + length, *monopole_rr = rr + length;
    result->values = NEW(double, value_count);
    result->jackknife_values = NEW(double, region_count * value_count);
    for (size_t value = 0; value < value_count; value++) {
        resample_pairs(inputs->data_data, region_count, value_count, value, dd);
        resample_pairs(inputs->data_random[0], region_count, value_count, value, dr);
        resample_pairs(inputs->data_random[1], region_count, value_count, value, rd);
        resample_pairs(inputs->random_random, region_count, value_count, value, rr);
        resample_pairs(inputs->random_random, region_count, value_count, value % result->bin_count,
                       monopole_rr);
        for (int i = 0; i <= region_count; i++) {
            const double first_ratio = randoms[i] / first[i], second_ratio = randoms[i] / second[i];
            const double excess = dd_factor * dd[i] * first_ratio * second_ratio -
                                  dr[i] * first_ratio - rd[i] * second_ratio + rr_factor * rr[i];
            const double estimate = inputs->scale * excess / (rr_factor * monopole_rr[i]);
            double *destination = i < region_count
                                      ? &result->jackknife_values[i * value_count + value]
                                      : &result->values[value];
            *destination = isfinite(estimate) ? estimate : NAN;
        }
    }
    compute_covariance(region_count, result);
}
