/* Zero-point factors, fitted to galaxies of known redshift. */
#pragma once

#include "galmap/fit/batch.h"
#include "galmap/photometry/reader.h"

/* Collective. Updates band_mapping->zero_point_factors so that, in each band, the median ratio of
 * measured flux to best-template flux is 1. Their geometric mean stays 1, because a common factor
 * is degenerate with stellar mass. Only the error floor and the minimum band count of `config` are
 * used. `input_band_count` is the number of bands in the reader's batches. */
bool calibration_fit_zero_points(const struct context *context, struct template_index *index,
                                 const struct fit_config *config, struct photometry_reader *reader,
                                 size_t input_band_count, struct fit_band_mapping *band_mapping,
                                 struct error *error);
