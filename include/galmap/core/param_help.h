/* Documentation generated from the parameter schema. */
#pragma once

#include <stdio.h>

#include "galmap/core/params.h"

/* A block that several keys use. The reference lists it once, under the heading "`name` block". */
struct shared_block {
    const char *name;
    const struct param_block *block;
    const char *key_prefix; /* of its rows, such as "halos." */
};

/* Lists a block's keys for a terminal. */
void params_print_help(const struct param_block *block, FILE *stream);

/* Lists them as a Markdown table, with links instead of the keys of `shared_blocks`, which ends
 * with
 * {}. */
void params_print_markdown(const struct param_block *block, const char *key_prefix,
                           const struct shared_block *shared_blocks, FILE *stream);
