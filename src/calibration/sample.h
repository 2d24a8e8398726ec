/* Galaxies of known redshift, held in memory. All functions are local. */
#pragma once

#include "galmap/fit/model.h"
#include "galmap/photometry/reader.h"

struct sample_selection {
    size_t band_count; /* of the reader's batches */
    float min_snr; /* config.min_band_count bands must exceed it; -INFINITY for any measurement */
    size_t max_row_count;
    size_t stride; /* keeps one in this many usable rows */
};

/* Reads the first selected rows that have a redshift within the model's range. Free `sample` with
 * photometry_batch_free, also after a failure. If `usable_count` is not nullptr, all rows are read,
 * and it is set to the number of usable ones. */
bool calibration_read_sample(const struct fit_model *model, struct photometry_reader *reader,
                             const struct sample_selection *selection,
                             struct photometry_batch *sample, size_t *usable_count,
                             struct error *error);
