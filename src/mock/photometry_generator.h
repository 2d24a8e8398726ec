/* Draws galaxies from a library, and computes their noisy fluxes. All functions are local. */
#pragma once

#include "galmap/core/batch.h"
#include "galmap/mock/mock.h"
#include "galmap/sed/library.h"

/* Immutable once built. */
struct mock_photometry_generator;

/* Borrows `options` and `library`. `redshift` must be within the library's range. Fails if no model
 * is younger than the Universe in that interval. */
struct mock_photometry_generator *
mock_photometry_generator_new(const struct context *context,
                              const struct mock_photometry_options *options,
                              const struct library *library, struct mock_interval redshift,
                              uint64_t seed, struct error *error);

void mock_photometry_generator_free(struct mock_photometry_generator *generator);
DEFINE_AUTO_RELEASE(struct mock_photometry_generator, mock_photometry_generator_free);

/* Its model is a generator, and its one output has the columns of survey_create_table. A galaxy
 * depends only on the seed and its id, which is its row. */
extern const struct batch_operator mock_photometry_operator;
