/* The metadata in the leading comments of Rockstar, Consistent Trees and CosmoSim files. */
#pragma once

#include "galmap/core/arrays.h"
#include "galmap/core/context.h"
#include "galmap/core/error.h"

constexpr int ROCKSTAR_PREFIX_CAPACITY = 128;

/* A double that is not in the header is NaN. */
struct rockstar_header {
    double scale_factor, h, omega_m;
    double box_size;      /* comoving Mpc/h */
    double particle_mass; /* Msun/h */
    double volume;        /* within the bounds of an .ascii chunk, in (comoving Mpc/h)^3 */
    int64_t tree_count;   /* from the line before the first tree, or 0 */
    bool is_synthetic;
    char prefix[ROCKSTAR_PREFIX_CAPACITY]; /* of CosmoSim's columns, as in MDPL2__Rockstar__Mvir */
};

/* Collective. Returns the header of the first file, with `volume` and `tree_count` summed over all
 * files. Fails if the files differ in scale factor, h or box size. */
bool rockstar_read_headers(const struct context *context, const struct string_list *paths,
                           struct rockstar_header *header, struct error *error);
