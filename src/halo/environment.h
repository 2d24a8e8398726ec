/* The environment inputs: sums over the other halos in a periodic cube around each halo. */
#pragma once

#include "galmap/halo/catalogue.h"

/* Converts a cube side in comoving Mpc to its half-side in comoving Mpc/h. */
static inline double environment_get_search_radius(double side, double h)
{
    return side * h / 2;
}

/* Collective. Adds the columns `names` to a catalogue that is in the order of its domain. Uses
 * context->device if it is set; only that can fail. */
bool environment_add_columns(const struct context *context, struct halo_catalogue *catalogue,
                             const struct string_list *names, struct error *error);
