/* A survey's view of a library's models, and the columns of a synthetic survey. `observe` and
 * `mock.photometry` share both. All functions are local. */
#pragma once

#include "galmap/core/table.h"
#include "galmap/kernels/sed/observation.h"
#include "galmap/sed/library.h"

#define SURVEY_KIND "synthetic photometry"
constexpr int SURVEY_FORMAT_VERSION = 1;

struct survey_noise {
    const double *depths; /* [band], AB magnitude of a 5-sigma detection; NaN for no sky noise */
    double calibration_error; /* as a fraction of the flux */
    double missing_probability;
};

/* Borrows the library's magnitudes. `cosmology` gives the distances, and no source may be beyond
 * `max_redshift`. Release the result with observer_free. */
struct sed_observer observer_create(const struct library *library,
                                    const struct cosmology *cosmology, double max_redshift,
                                    const struct survey_noise *noise, uint64_t seed);

void observer_free(struct sed_observer *observer);

/* The value of `steps_per_redshift` in tables that reach `max_redshift`. */
float observer_compute_steps_per_redshift(double max_redshift);

/* The columns, without rows. `id` is the first. The caller frees the table. */
struct table survey_create_table(const struct string_list *band_names);

/* `table` is an executor's batch that starts with the columns of survey_create_table. */
struct sed_survey_columns survey_view_columns(const struct table *table, size_t band_count);
