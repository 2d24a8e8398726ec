/* The parameters of the `observe` stage, and its table of galaxies. */
#pragma once

#include "galmap/lightcone/header.h"
#include "galmap/sed/galaxy_reader.h"

struct observe_options {
    const char *galaxies_path, *library_path;
    struct block_list depths, magnitude_limits; /* of doubles */
    double calibration_error, missing_probability;
    struct survey_dust dust;
    struct string_list magnitude_bands, vega_bands;
    double redshift;
    struct string_list carried_columns;
    const char *output_path;
};

struct observe_input {
    struct galaxy_reader_config config; /* owns its table, and points to the next two fields */
    struct table input_schema, copied_schema;
    struct string_list paths; /* that the table borrows */
    struct lightcone_header header;
    bool has_magnitude[STANDARD_BAND_COUNT];
};

/* Collective. Opens the table and checks its columns. Call observe_input_free even after a failure.
 * `input` must not be moved. */
bool observe_open_input(const struct context *context, const struct observe_options *options,
                        struct observe_input *input, struct error *error);

void observe_input_free(struct observe_input *input);
