/* Builds the tables with which the kernels select a library model for a painted galaxy. Local. */
#pragma once

#include "galmap/sed/survey.h"

struct matcher_tables {
    struct sed_matcher matcher;
    size_t cell_count, history_count;
};

/* The galaxies' redshifts are within `redshifts`. `cosmology` is the galaxies'; a model is younger
 * than the Universe in both it and the library's. Call matcher_tables_free even after a failure. */
bool matcher_build_tables(const struct context *context, const struct survey_config *config,
                          const struct library *library, const struct cosmology *cosmology,
                          struct value_range redshifts, struct matcher_tables *tables,
                          struct error *error);

void matcher_tables_free(struct matcher_tables *tables);
