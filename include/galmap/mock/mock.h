/* Generators of synthetic inputs, one for each block of the `mock` section.
 * Each function is collective, and writes the files that its options specify. */
#pragma once

#include "galmap/core/context.h"
#include "galmap/core/params.h"

struct mock_halos_options;
extern const struct param_block mock_halos_block;
bool mock_write_halos(const struct context *context, const struct mock_halos_options *options,
                      uint64_t seed, struct error *error);

struct mock_spectra_options;
extern const struct param_block mock_spectra_block;
bool mock_write_spectra(const struct context *context, const struct mock_spectra_options *options,
                        struct error *error);

enum mock_population {
    MOCK_POPULATION_REALISTIC,
    MOCK_POPULATION_UNIFORM,
};

struct mock_interval {
    double min, max;
};

struct mock_photometry_options {
    int64_t galaxy_count, band_count;
    const char *library_path, *ssp_path;
    struct block_list filters;     /* of filter_block */
    struct mock_interval redshift; /* NaN for the limit of the library */
    enum mock_population population;
    double depth;             /* AB magnitude of a 5-sigma detection */
    double calibration_error; /* as a fraction of the flux */
    double missing_probability;
    const char *output_path;
};

extern const struct param_block mock_photometry_block;
bool mock_write_photometry(const struct context *context,
                           const struct mock_photometry_options *options, uint64_t seed,
                           struct error *error);
