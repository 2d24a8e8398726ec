/* Text files of curves. All functions are local. Call sed_curve_free even after a failure. */
#pragma once

#include <stddef.h>

#include "galmap/core/error.h"
#include "galmap/sed/curve.h"

/* Which curve of a file to read. */
struct sed_curve_selection {
    long filter_number; /* from 1, in the format of EAZY's FILTER.RES; 0 for a table */
    long column;        /* of the values in a table, from 1; 0 for the second */
};

enum sed_response_kind {
    SED_RESPONSE_UNSTATED,
    SED_RESPONSE_PHOTON,
    SED_RESPONSE_ENERGY,
};

/* What a file states about its curve. */
struct sed_curve_metadata {
    double angstroms_per_unit; /* of the wavelengths; NaN if unstated */
    enum sed_response_kind response_kind;
    int column_count; /* 2 in EAZY's format */
};

/* A table's rows follow an optional title or header, and start with the wavelength, which may
 * ascend or descend. `path` is used in error messages only. */
bool sed_curve_parse_text(struct sed_curve *curve, const char *path, const char *text, size_t size,
                          struct sed_curve_selection selection, struct sed_curve_metadata *metadata,
                          struct error *error);

/* As sed_curve_parse_text, from a file, which may also be ECSV or FITS. Wavelengths keep the file's
 * unit. */
bool sed_curve_read_selection(struct sed_curve *curve, const char *path,
                              struct sed_curve_selection selection,
                              struct sed_curve_metadata *metadata, struct error *error);

/* Reads a table of exactly two columns, with wavelengths in Angstrom unless it states their unit.
 */
bool sed_curve_read_file(struct sed_curve *curve, const char *path, struct error *error);
