/* Applies a column transform to a batch of values, and validates the results. Functions are local
 * unless marked. */
#pragma once

#include "source_internal.h"

enum value_constraint {
    CONSTRAINT_NONE,
    CONSTRAINT_FINITE,
    CONSTRAINT_NON_NEGATIVE, /* and finite */
    CONSTRAINT_MAGNITUDE,    /* sentinel values become NaN */
    CONSTRAINT_POSITION,     /* in or near the box, into which it is wrapped */
};

/* Of the finite, non-zero results, before they are rounded to single precision. */
struct magnitude_range {
    double min, max; /* absolute values */
    int64_t count, underflow_count;
};

struct column_converter {
    struct column_transform transform;
    double factor; /* from source_compute_factor */
    enum value_constraint constraint;
    double box_size;              /* comoving Mpc/h */
    int64_t previous_input;       /* for TRANSFORM_EQUALS_PREVIOUS */
    bool has_double_inputs;       /* the inputs may be beyond the range of single precision */
    struct magnitude_range range; /* if has_double_inputs */
};

/* Fails on all ranks if the factor depends on an unknown h or redshift, or if the unit in the files
 * is unusable. */
bool converter_init(struct column_converter *converter, const struct halo_source *source,
                    const struct column_transform *transform, struct error *error);

/* Computes `count` floats. `inputs` are arrays of float, of double if has_double_inputs, or of
 * int64_t for TRANSFORM_EQUALS_PREVIOUS; nullptr if unused. Returns the index of the first invalid
 * result, or `count`. */
size_t converter_compute_values(struct column_converter *converter,
                                const void *const inputs[MAX_TRANSFORM_INPUTS], float *results,
                                size_t count);

/* Collective. Fails if the results so far do not fit in single precision. */
bool converter_check_range(const struct column_converter *converter,
                           const struct halo_source *source, struct error *error);

/* Describes the invalid result `value`. Returns false. */
bool converter_set_error(const struct column_converter *converter, float value,
                         struct error *error);

/* The index of the first value that is NaN or outside [minimum, maximum], or `count`. */
size_t converter_find_out_of_range(const float *values, size_t count, float minimum, float maximum);
