/* Joins the galaxies of a hydrodynamic simulation to the halos of its dark-matter-only run. */
#pragma once

#include "galmap/halo/catalogue.h"

/* The `match` parameter block. */
struct halo_match_options {
    struct halo_options halos; /* of the dark-matter-only run */
    struct string_list path;   /* the table of matched pairs */
    const char *hydro_id, *dark_id;
};

extern const struct param_block halo_match_block;

/* Collective. Replaces the rows of `dark` by one row for each matched pair, in the order of the
 * match table, and adds the columns of `hydro` that `dark` does not have. `dark` is loaded from
 * options->halos with the inputs, and `hydro` with the targets. On failure `dark` is unchanged. */
bool halo_match_catalogues(const struct context *context, struct halo_catalogue *dark,
                           const struct halo_catalogue *hydro,
                           const struct halo_match_options *options, struct error *error);
