/* What the files of the `clustering` stage share. */
#pragma once

#include "galmap/clustering/correlation.h"
#include "galmap/clustering/footprint.h"
#include "galmap/halo/catalogue.h"

struct clustering_cross_options {
    struct halo_options *catalogue; /* nullptr for that of the first sample */
    struct block_list select;
};

struct clustering_options {
    struct halo_options catalogue;
    struct block_list select;
    struct clustering_cross_options *cross;
    enum clustering_statistic statistic;
    struct double_array bins;
    double pi_max, omega_m, random_factor;
    bool redshift_space;
    int line_of_sight;
    struct halo_options *randoms;
    struct footprint footprint;
    int64_t region_count;
    struct halo_definitions definitions;
    const char *output;
};

/* The parameters of one sample. */
struct clustering_sample_options {
    const struct halo_options *catalogue;
    const struct block_list *select; /* applies as well as catalogue->select; may be nullptr */
};

/* Whether positions are displaced by their velocities. */
static inline bool clustering_is_redshift_space(const struct context *context,
                                                const struct clustering_options *options)
{
    return param_is_specified(context->settings, &options->redshift_space)
               ? options->redshift_space
               : options->statistic == CLUSTERING_MULTIPOLES;
}

/* Collective. Opens a sample's catalogue, and checks that it has the required columns and
 * metadata. Returns nullptr on failure. */
struct halo_source *clustering_open_sample(const struct context *context,
                                           const struct clustering_options *options,
                                           struct clustering_sample_options sample,
                                           struct error *error);

/* Collective. Reads the selected points into the zeroed `set`, which the caller frees. */
bool clustering_load_sample(const struct context *context, const struct clustering_options *options,
                            struct clustering_sample_options sample, struct halo_source *source,
                            struct point_set *set, struct error *error);

/* Collective. Reads or generates samples->randoms. With a rectangular footprint, stores it and
 * removes the points outside it. */
bool clustering_prepare_randoms(const struct context *context,
                                const struct clustering_options *options, uint64_t seed,
                                struct clustering_samples *samples, struct footprint *footprint,
                                struct error *error);
