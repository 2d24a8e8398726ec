/* The steps from a halo catalogue to its galaxies, for a file or a table in memory. Functions with
 * a context are collective. */
#pragma once

#include "galmap/paint/catalogue.h"
#include "galmap/paint/epoch.h"
#include "paint.h"

struct hdf5_writer;

/* An open catalogue, with the columns to load from it. */
struct paint_inputs {
    struct paint_task task;
    struct halo_source *source;
    struct string_list copied_columns; /* to the output; the first is `id` */
    struct halo_request request;
};

/* Opens entry `index` of paint.halos. The caller frees `inputs`, also on failure. */
bool paint_open_inputs(const struct context *context, const struct paint_task *section,
                       size_t index, struct paint_inputs *inputs, struct error *error);
void paint_inputs_free(struct paint_inputs *inputs);

struct painter_options paint_resolve_painter_options(const struct paint_options *options);

/* What successive passes with one model can share. Initialise with {}. */
struct paint_cache {
    struct paint_epoch *epoch;
    struct paint_matching_reference *reference; /* of epoch->population */
    struct painter *painter;                    /* of epoch->model */
    enum isa isa;
};

void paint_cache_free(struct paint_cache *cache);

struct paint_pass {
    /* Set by the caller. */
    struct paint_cache *cache;
    uint64_t seed;
    struct table *memory_output; /* receives the galaxies in file order; nullptr for a file */

    struct paint_inputs inputs;
    struct halo_catalogue catalogue;
    struct paint_matching *matching;
    double complete_stellar_mass; /* Msun; NaN if it is unknown */
    struct paint_operator *paint;
    int64_t *accumulators;
};

/* Loads entry `index` of paint.halos, and compares it with the training set. */
bool paint_pass_prepare(const struct context *context, const struct paint_task *section,
                        size_t index, struct paint_pass *pass, struct error *error);

/* Paints the halos into /Galaxies of `writer` or, if that is nullptr, into pass->memory_output. */
bool paint_pass_run(const struct context *context, struct paint_pass *pass,
                    struct hdf5_writer *writer, struct error *error);

void paint_pass_free(struct paint_pass *pass);
