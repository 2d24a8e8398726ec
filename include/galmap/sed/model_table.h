/* A library from a user's table of models, such as the galaxies of a simulation. */
#pragma once

#include "galmap/core/context.h"
#include "galmap/core/params.h"
#include "galmap/sed/library.h"

struct model_table_options;
extern const struct param_block model_table_block;

/* Collective. Gives every rank the whole library, with NaN for the bands' wavelengths. Each model
 * must have one row at each redshift of the table. Call library_free even after a failure. */
bool model_table_read_library(const struct context *context,
                              const struct model_table_options *options, struct cosmology cosmology,
                              struct library *library, struct error *error);
