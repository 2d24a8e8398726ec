/* Validation of a join by id: with the wrong ids, the joined halos have unrelated masses. */
#pragma once

#include "galmap/core/context.h"
#include "galmap/core/table.h"

struct join_quality {
    int64_t joined_count;
    int64_t similar_count; /* of the joined rows, those of similar dm_mass */
};

/* Collective. rows[i] is the global row of `other` that is joined to row i of `halos`, or
 * ID_ABSENT. Masses are similar if their ratio is at most `max_ratio`, or if either table has no
 * dm_mass. */
struct join_quality halo_measure_join_quality(const struct context *context, const int64_t *rows,
                                              const struct table *halos, const struct table *other,
                                              float max_ratio);
