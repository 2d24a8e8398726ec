/* A halo source's column transforms. All functions are local. */
#pragma once

#include "source_internal.h"

/* Returns nullptr if `column` has no transform. The pointer is valid until one is added. */
const struct column_transform *source_find_transform(const struct halo_source *source,
                                                     const char *column);

/* Adds `transform`, replacing any other for the same column. */
void source_set_transform(struct halo_source *source, struct column_transform transform);

/* Removes the transform of `column`, if there is one. */
void source_remove_transform(struct halo_source *source, const char *column);

/* Adds `transform`, unless its column has one or an input is not in the files. The name of each
 * input is a space-separated list of aliases. */
void source_register_transform(struct halo_source *source, struct column_transform transform);

/* Registers a transform that copies the file column with one of these `aliases`. */
void source_register_identity(struct halo_source *source, const char *column, const char *aliases);

/* The first input of the format's transform for `column` that the files lack, or nullptr. */
const char *source_find_missing_input(struct halo_source *source, const char *column);

/* Sets the conversion of a table's `transform` from the unit that the files state for its input.
 * Fails identically on all ranks if that unit is unusable, or contradicts the specified one. */
bool source_apply_file_unit(const struct halo_source *source, struct column_transform *transform,
                            struct error *error);

/* The complete factor of `transform`; NaN if it depends on an unknown h or redshift. */
double source_compute_factor(const struct halo_source *source,
                             const struct column_transform *transform);

/* Sets the transforms of the `columns` parameter. Fails identically on all ranks. */
bool source_apply_column_options(struct halo_source *source, struct error *error);
