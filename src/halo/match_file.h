/* The table of matched halo ids. */
#pragma once

#include "galmap/halo/match.h"

/* This rank's pairs, as ids or as global rows of the two catalogues. */
struct match_pairs {
    size_t count;
    int64_t *hydro, *dark;
};

/* Collective. Reads this rank's range of the table. The caller frees `pairs`, even on failure. */
bool match_read_ids(const struct context *context, const struct halo_match_options *options,
                    struct match_pairs *pairs, struct error *error);

void match_pairs_free(struct match_pairs *pairs);
