/* The fields of the `photometry` block. */
#pragma once

#include "galmap/photometry/options.h"

enum photometry_unit_name {
    PHOTOMETRY_UNIT_UNSPECIFIED = -1,
    PHOTOMETRY_UNIT_NANOJANSKY,
    PHOTOMETRY_UNIT_MICROJANSKY,
    PHOTOMETRY_UNIT_MILLIJANSKY,
    PHOTOMETRY_UNIT_JANSKY,
    PHOTOMETRY_UNIT_CGS,
    PHOTOMETRY_UNIT_AB,
};

/* Exactly one field is specified. */
struct photometry_unit {
    enum photometry_unit_name name;
    double zero_point; /* the AB magnitude of a flux of 1, or NaN */
};

struct photometry_band_options {
    const char *flux_column, *error_column, *limit_column;
    double factor, offset; /* zero-point corrections of the flux and of the magnitude */
    double milky_way;      /* mag per unit E(B-V), or NaN for the default */
    struct photometry_unit *unit;
};

struct photometry_redshift_options {
    const char *column, *error_column;
    struct string_list paths; /* empty if the columns are in the photometric catalogue */
    const char *id_column;
};

enum photometry_aperture_kind {
    PHOTOMETRY_APERTURE_MAGNITUDE,
    PHOTOMETRY_APERTURE_FACTOR,
};

struct photometry_aperture_options {
    const char *column;
    enum photometry_aperture_kind kind;
    struct string_list band_names; /* empty for all bands */
};

enum photometry_error_kind {
    PHOTOMETRY_ERROR_SIGMA,
    PHOTOMETRY_ERROR_INVERSE_VARIANCE,
};

struct photometry_options {
    struct string_list paths;
    const char *hdu;
    const char *id_column;
    bool is_id_text;
    struct string_list carried_columns;
    struct photometry_redshift_options *redshift;
    struct photometry_unit *unit; /* nullptr for the units that the files state */
    bool ignores_file_units;
    struct block_list bands; /* of struct photometry_band_options */
    struct photometry_aperture_options *aperture;
    const char *ebv_column;
    bool negative_error_is_limit;
    double limit_sigma, depth_sigma;
    enum photometry_error_kind error_kind;
};

/* The flux in uJy of a catalogue value of 1, or of magnitude 0. */
double photometry_get_unit_scale(const struct photometry_unit *unit);

/* The unit as in a parameter file. The caller frees it. */
char *photometry_format_unit(const struct photometry_unit *unit);
