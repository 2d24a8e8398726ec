/* The estimator of Landy and Szalay (1993), and its delete-one jackknife. Local. */
#pragma once

#include "galmap/clustering/correlation.h"
#include "region_pairs.h"

enum sample_index {
    SAMPLE_FIRST,
    SAMPLE_SECOND,
    SAMPLE_RANDOMS,
    SAMPLE_COUNT,
};

/* For an autocorrelation, the second sample's pointers equal the first's. */
struct estimator_inputs {
    int region_count;
    const double *point_counts[SAMPLE_COUNT]; /* [region] */
    const struct region_pairs *data_data, *data_random[2], *random_random;
    bool has_discrete_randoms;
    double scale; /* multiplies the correlation function */
};

/* Allocates and fills the values, jackknife values and covariance of `result`. */
void estimator_compute_result(const struct estimator_inputs *inputs,
                              struct clustering_result *result);
