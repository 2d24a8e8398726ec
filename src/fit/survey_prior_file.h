/* Measures a survey_prior from the true properties in a synthetic survey. */
#pragma once

#include "survey_prior.h"

/* Collective. The caller frees the result. Returns nullptr on failure. */
struct survey_prior *survey_prior_read_file(const struct context *context, const char *path,
                                            const struct cosmology *cosmology,
                                            double builtin_weight, struct error *error);
