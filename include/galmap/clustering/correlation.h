/* Two-point correlation functions, with their jackknife covariance. */
#pragma once

#include "galmap/clustering/points.h"
#include "galmap/core/arrays.h"
#include "galmap/core/context.h"
#include "galmap/core/error.h"
#include "galmap/kernels/spatial/pair_counts.h"

enum clustering_statistic {
    CLUSTERING_XI,
    CLUSTERING_WP,
    CLUSTERING_MULTIPOLES, /* of orders 0, 2 and 4 */
    CLUSTERING_ANGULAR,
};

/* Indexed by enum clustering_statistic; ends with nullptr. */
extern const char *const clustering_statistic_names[];

struct clustering_config {
    enum clustering_statistic statistic;
    /* 2 to PAIR_MAX_BIN_COUNT + 1 ascending values: comoving Mpc/h up to half of box_size, or
     * degrees up to 180. */
    struct double_array bin_edges;
    double pi_max;    /* for wp; at most half of box_size */
    double box_size;  /* unused on the sky */
    int region_count; /* at least 2; in a box, a cube number */
};

struct clustering_samples {
    struct point_set first;
    struct point_set second;  /* for a cross-correlation */
    struct point_set randoms; /* for CLUSTERING_ANGULAR */
    bool has_second;
};

/* Local. */
void clustering_samples_free(struct clustering_samples *samples);

/* Identical on all ranks. A value is one multipole in one bin: [order][bin]. */
struct clustering_result {
    size_t bin_count, value_count;
    int64_t first_count, second_count, random_count;
    int empty_region_count; /* of the first sample */
    /* [bin]: unordered pairs or, with a second sample, pairs of one point from each. */
    int64_t *pair_counts;
    double *values;           /* [value]; NaN without points or without pairs of randoms */
    double *jackknife_values; /* [region][value], without that region */
    double *covariance;       /* [value][value] */
};

/* Collective. Frees `samples`. Positions in a box may be outside it, and are wrapped. The caller
 * frees the zeroed `result`, even on failure. */
bool clustering_measure(const struct context *context, const struct clustering_config *config,
                        struct clustering_samples *samples, struct clustering_result *result,
                        struct error *error);

/* Local. */
void clustering_result_free(struct clustering_result *result);
