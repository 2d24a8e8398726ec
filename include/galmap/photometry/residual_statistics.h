/* Statistics of the residuals fitted - reference, as in Hemmati et al. (2019). All functions but
 * the last are local. The accumulators are integers, so they can be summed over ranks in any order.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct residual_config {
    bool is_redshift;         /* residuals are divided by 1 + reference */
    bool is_linear;           /* the reference needs log10 first */
    double outlier_threshold; /* on the absolute residual */
};

/* NaN where `count` is 0. */
struct residual_statistics {
    int64_t count;
    double median;
    double rms, inlier_rms; /* sigma_F and sigma_O */
    double nmad;            /* 1.48 times the median absolute residual */
    double outlier_fraction;
    double coverage; /* the fraction of references within [lower, upper]; NaN without intervals */
};

/* Columns of the 16th, 50th and 84th percentiles. `lower` and `upper` may both be nullptr. */
struct residual_estimates {
    const float *lower, *median, *upper;
};

/* The length of the `accumulators` arrays below. */
size_t residual_get_accumulator_count();

/* Converts `reference` in place to the scale of the fitted values, with NaN for sentinels. */
void residual_convert_references(const struct residual_config *config, float *reference,
                                 size_t row_count);

/* Adds the finite residuals from the converted `reference` to `accumulators`. */
void residual_accumulate_rows(const struct residual_config *config,
                              const struct residual_estimates *fitted, const float *reference,
                              size_t row_count, int64_t *accumulators);

struct residual_statistics residual_compute_statistics(const int64_t *accumulators);

struct hdf5_writer;

/* Collective. Writes the statistics as attributes of `group`. */
void residual_write_statistics(struct hdf5_writer *writer, const char *group,
                               const struct residual_statistics *statistics);
