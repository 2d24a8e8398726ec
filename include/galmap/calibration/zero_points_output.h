/* The /ZeroPoints group of a fit's output. */
#pragma once

#include "galmap/core/arrays.h"
#include "galmap/core/context.h"

struct hdf5_writer;

/* Collective. Logs and writes one factor for each of `band_names`. */
void calibration_write_zero_points(const struct context *context,
                                   const struct string_list *band_names, const float *factors,
                                   struct hdf5_writer *writer);
