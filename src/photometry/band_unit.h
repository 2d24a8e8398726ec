/* Reconciles a band's unit in the parameters with the units that the files state. */
#pragma once

#include "galmap/io/table_reader.h"
#include "options_private.h"

struct photometry_band_unit {
    bool is_magnitude;
    double scale; /* as from photometry_get_unit_scale */
};

/* Local, with the same result on every rank. Fails if there is no unit, or if two disagree. `table`
 * must have the band's columns. */
bool photometry_resolve_band_unit(const struct context *context,
                                  const struct photometry_options *options,
                                  const struct photometry_band_options *band,
                                  const struct table_reader *table,
                                  struct photometry_band_unit *unit, struct error *error);
