/* The attributes of a light cone's /Header and /Cosmology, which a survey made from it inherits. */
#pragma once

#include "galmap/core/selection.h"
#include "galmap/io/hdf5_reader.h"
#include "galmap/io/hdf5_writer.h"

/* An unknown value is NaN, and has no attribute. */
struct lightcone_header {
    double h, omega_m, omega_b;
    struct value_range ra, dec;   /* degrees; ra.max > ra.min, so ra may extend past [0, 360] */
    struct value_range redshift;  /* cosmological */
    double area;                  /* square degrees */
    double box_repeats;           /* the cone's volume over the box's */
    double complete_stellar_mass; /* Msun */
    double dm_fraction;           /* the factor included in dm_mass */
    bool is_synthetic;
};

/* Both are collective. A painted snapshot has a subset of these attributes. */
bool lightcone_read_header(struct hdf5_reader *reader, struct lightcone_header *header,
                           struct error *error);
void lightcone_write_header(struct hdf5_writer *writer, const struct lightcone_header *header);

/* Collective. Stores NaN if the attribute is absent. */
bool lightcone_read_optional_attribute(struct hdf5_reader *reader, const char *object,
                                       const char *name, double *value, struct error *error);
