/* The groups /Residuals and /RedshiftDiagnostics of a fit's output. */
#pragma once

#include "galmap/fit/model.h"

struct hdf5_writer;

/* Collective. `accumulators` holds the sums over all ranks. */
void fit_write_diagnostics(const struct fit_model *model, int64_t *accumulators,
                           struct hdf5_writer *writer);
