/* The per-slice constants of a free-redshift search. They are part of the model. */
#pragma once

#include "galmap/fit/model.h"
#include "galmap/kernels/fit/quadrature.h"

struct fit_slice_tables {
    struct fit_bvh *bvhs;        /* [slice] */
    float *log_distance_factors; /* [slice] */
    double *flat_penalties;      /* [slice], for a row without a redshift prior */
    struct quadrature_tables quadrature;
};

/* The other fields of `model` must be complete. */
struct fit_slice_tables *fit_slice_tables_new(const struct fit_model *model);

/* Accepts nullptr. */
void fit_slice_tables_free(struct fit_slice_tables *tables);
