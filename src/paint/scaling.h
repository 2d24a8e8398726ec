/* Conversion of columns to the scaled values that the forests use. */
#pragma once

#include "galmap/paint/model.h"

/* Each returns a column whose `values` the caller frees, and borrows the column's name. */
struct paint_input scaling_create_input(enum isa isa, const struct column *column,
                                        size_t row_count);
struct paint_target scaling_create_target(enum isa isa, const struct column *column,
                                          size_t row_count);

/* Returns the scaled values of `target`; the caller frees them. */
float *scaling_convert_target(enum isa isa, const struct paint_target *target, const float *linear,
                              size_t count);

/* d log(input) / d log(dm_mass) among halos of equal shape and density; 0 if it is not known. */
float scaling_get_virial_exponent(const char *input_name);

/* Whether it is a velocity or the spin, which baryons and redshift change at a fixed dm_mass. */
bool scaling_is_structural_input(const char *input_name);
