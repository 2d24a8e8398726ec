/* Moves per-point values from their original ranks and order into the order of a domain. */
#pragma once

#include "galmap/spatial/domain.h"

struct migration {
    size_t source_count, destination_count; /* local point counts before and after */
    uint32_t *send_permutation;    /* sorts the points before sending; nullptr for the identity */
    size_t *send_counts;           /* per rank; nullptr on one rank */
    uint32_t *receive_permutation; /* sorts the received points; nullptr for the identity */
    void *scratch;
};

/* Collective. Takes ownership of `cell_indices`, from domain_decompose. Replaces `*ids`, an
 * allocated array of `point_count` globally unique ids, by the ids of this rank's new points. */
struct migration migration_plan(const struct context *context, const struct domain *domain,
                                uint32_t *cell_indices, int64_t **ids, size_t point_count);

/* Collective. Takes ownership of `values`, source_count values of `value_size` (4 or 8) bytes, and
 * returns the destination_count values of this rank's new points, which the caller frees. */
void *migration_move_values(const struct context *context, struct migration *migration,
                            void *values, size_t value_size);

/* Local. Frees the scratch buffer. The migration remains usable. */
void migration_release_scratch(struct migration *migration);

/* Local. */
void migration_free(struct migration *migration);
