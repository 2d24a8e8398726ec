/* Checks a GPU's results against the operator's CPU code. */
#pragma once

#include "batch_buffer.h"

/* One thread's copies of the sampled rows. Initialise with {}. */
struct verifier {
    struct batch_buffer expected, actual;
    struct scratch memory;
    int64_t *accumulators; /* never read */
};

/* Recomputes `sample`, a subrange of batch->rows. On a mismatch, sets an error that names the row,
 * column and values. */
bool verifier_check_rows(struct verifier *verifier, const struct executor_config *config,
                         void *workspace, const struct batch *batch, struct range sample,
                         struct error *error);

void verifier_free(struct verifier *verifier);
