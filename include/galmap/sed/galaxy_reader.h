/* Reads painted galaxies for survey_operator, and omits the rows that are not in the survey. Each
 * rank has a contiguous part of the table, and keeps one bit for each of its rows. Functions are
 * collective unless marked local. */
#pragma once

#include "galmap/io/table_reader.h"
#include "galmap/sed/survey.h"

/* Everything that it points to is borrowed. */
struct galaxy_reader_config {
    struct table_reader *table;
    const char *path; /* for messages */
    /* From survey_create_input_table. `sfr` and `metallicity` are NaN if the table lacks them. */
    const struct table *input_schema;
    /* The numeric columns to copy, which have these names in the output too. The first is `id`,
     * which is the row's index if the table lacks it. */
    const struct table *copied_schema;
    double redshift;   /* of every row; NaN to read the table's */
    bool is_lightcone; /* random numbers are then keyed by halo_id, replica and snapshot */
};

struct galaxy_reader;

/* Local. Selects no rows. */
struct galaxy_reader *galaxy_reader_new(const struct context *context,
                                        const struct galaxy_reader_config *config);

/* Local. Accepts nullptr. */
void galaxy_reader_free(struct galaxy_reader *reader);
DEFINE_AUTO_RELEASE(struct galaxy_reader, galaxy_reader_free);

struct redshift_limits {
    struct value_range observed, cosmological;
};

/* The two selections each make a pass over the table, and fail with STATUS_CHECKPOINT if a stop is
 * requested during a long one. */

/* Selects the rows with a positive stellar mass, and sets `redshifts` to the closed interval of
 * their redshifts. Rejects a row with invalid values or a redshift outside `limits`. */
bool galaxy_reader_select_galaxies(struct galaxy_reader *reader,
                                   const struct redshift_limits *limits,
                                   struct value_range *redshifts, struct error *error);

/* Of the selected rows, keeps those within the survey's magnitude limits. */
bool galaxy_reader_apply_magnitude_limits(struct galaxy_reader *reader, const struct survey *survey,
                                          struct error *error);

/* Local. The selected rows of all ranks, and this rank's range of them. */
int64_t galaxy_reader_get_selected_count(const struct galaxy_reader *reader);
struct range galaxy_reader_get_local_rows(const struct galaxy_reader *reader);

/* Its source is a reader, and a batch's rows are a range of this rank's selected rows. */
extern const struct batch_source galaxy_reader_source;
