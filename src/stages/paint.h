/* The options of the `paint` stage, and its checks of a catalogue against a model. */
#pragma once

#include "galmap/halo/catalogue.h"
#include "galmap/paint/model.h"

struct paint_options {
    struct block_list halos; /* of struct halo_options */
    const char *forest;
    struct string_list estimates, carry;
    bool match_inputs, fade_incomplete, allow_redshift_mismatch, unresolved_satellites;
    struct string_list outputs; /* one for each entry of `halos` */
};

/* One catalogue of the section. Everything is borrowed. */
struct paint_task {
    const struct paint_options *options;
    const struct halo_options *halos;
    const struct paint_model *model;
    const struct paint_training_metadata *metadata;
};

/* Both are collective. */

/* Checks the headers: the redshift, the inputs, the carried columns and dm_fraction. */
bool paint_check_source(const struct context *context, const struct paint_task *task,
                        struct halo_source *source, struct error *error);

/* Checks what is known only after loading: the mass resolution, and the redshift of merger trees.
 */
bool paint_check_catalogue(const struct context *context, const struct paint_task *task,
                           const struct halo_catalogue *catalogue, struct error *error);
