/* The name, type, unit and description of every column that galmap writes. The writer and the
 * reference page use them. The definitions are in src/core/columns/. */
#pragma once

#include <stddef.h>

#include "galmap/core/units.h"

enum value_type {
    TYPE_FLOAT,
    TYPE_DOUBLE,
    TYPE_UINT8,
    TYPE_INT32,
    TYPE_UINT32,
    TYPE_INT64,
    TYPE_TEXT, /* one byte of UTF-8; a row of a column is `width` of them, padded with NULs */
};

size_t type_get_size(enum value_type type);

/* The NumPy name, such as "float32". */
const char *type_get_name(enum value_type type);

struct quantity {
    const char *name;
    enum value_type type;
    enum unit unit;
    const char *description;
    const char *unit_text; /* an input file's unit that `unit` cannot express, or nullptr */
};

/* Each list ends with {}. */
extern const struct quantity halo_quantities[];       /* halos, and their training targets */
extern const struct quantity galaxy_quantities[];     /* forests and painted catalogues */
extern const struct quantity clustering_quantities[]; /* correlation functions */
extern const struct quantity lightcone_quantities[];  /* light cones */
extern const struct quantity model_quantities[];      /* libraries and photometry */
extern const struct quantity property_quantities[];   /* maps and fitted properties */

/* Returns nullptr if `list` has no such name. */
const struct quantity *quantity_find(const struct quantity *list, const char *name);

/* As quantity_find, for a name that is a constant of the program: its absence is a bug. */
const struct quantity *quantity_get(const struct quantity *list, const char *name);
