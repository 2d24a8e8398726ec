/* Writers of a box of synthetic halos. All are collective. */
#pragma once

#include "galmap/core/context.h"
#include "galmap/core/error.h"
#include "halo_model.h"

/* A galmap halo catalogue, with galaxies if box->is_hydro. */
bool mock_write_halo_catalogue(const struct context *context, const struct mock_box *box,
                               const char *path, struct error *error);

/* A Rockstar out_N.list, with the PID column that find_parents adds. */
bool mock_write_rockstar(const struct context *context, const struct mock_box *box,
                         const char *path, struct error *error);

/* A Consistent Trees tree_0_0_0.dat. A root's id and Orig_halo_ID both equal its halo's id. */
bool mock_write_merger_trees(const struct context *context, const struct mock_box *box,
                             int snapshot_count, const char *path, struct error *error);
