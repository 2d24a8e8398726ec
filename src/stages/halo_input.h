/* Resolves the defaults of the parameter blocks that the halo stages share. */
#pragma once

#include "galmap/halo/source.h"

/* Collective. halo_source_open with options->snapshot if it is specified. */
struct halo_source *stage_open_halo_source(const struct context *context,
                                           const struct halo_options *options,
                                           double training_dm_fraction, struct error *error);

/* Local. Returns the `parsed` definitions (the parsed blocks, not a copy), with each unspecified
 * field replaced by the value stored in `source`, if there is one. */
struct halo_definitions stage_resolve_halo_definitions(const struct context *context,
                                                       const struct halo_source *source,
                                                       const struct halo_definitions *parsed);
