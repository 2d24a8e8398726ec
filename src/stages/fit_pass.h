/* The steps from photometry to properties, for files or a table in memory. Every function is
 * collective. */
#pragma once

#include "fit_options.h"
#include "galmap/calibration/calibrator.h"

struct hdf5_writer;

/* Initialise with {options}. It owns all else. */
struct fit_pass {
    const struct fit_options *options;
    struct fit_campaign *campaign;
    struct calibrator *calibrators[FIT_MAX_MAPS];
    struct photometry_reader *reader;
    struct hdf5_writer *writers[FIT_MAX_MAPS];
};

/* Sets the campaign and the calibrators. */
bool fit_pass_load_maps(const struct context *context, struct fit_pass *fit, uint64_t seed,
                        struct error *error);

/* Sets the reader. */
bool fit_pass_open_photometry(const struct context *context, struct fit_pass *fit,
                              struct error *error);

/* Does nothing unless the options request zero points. */
bool fit_pass_fit_zero_points(const struct context *context, const struct fit_pass *fit,
                              struct map_fit *map_fit, struct error *error);

/* Call it after fit_campaign_prepare_pass. Fits the catalogue into memory_outputs[map] or, if that
 * is nullptr, into /Galaxies of the writers. */
bool fit_pass_run(const struct context *context, const struct fit_pass *fit,
                  struct table *memory_outputs, struct error *error);

void fit_pass_free(struct fit_pass *fit);
