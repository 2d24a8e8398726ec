#include "galmap/core/quantity.h"

const struct quantity lightcone_quantities[] = {
    {"id", TYPE_INT64, UNIT_NONE, "The row's index in the light cone"},
    {"halo_id", TYPE_INT64, UNIT_NONE, "The galaxy's id in its snapshot"},
    {"replica", TYPE_INT64, UNIT_NONE,
     "Index of the copy of the box; 0 is the original. It is the same for any range of ra and dec"},
    {"snapshot", TYPE_INT32, UNIT_NONE, "The galaxy's snapshot, as a row index of /Shells"},
    {"ra", TYPE_DOUBLE, UNIT_DEGREE, "Right ascension, in [0, 360), from +x towards +y"},
    {"dec", TYPE_DOUBLE, UNIT_DEGREE, "Declination; the +z axis is at 90"},
    {"cosmological_redshift", TYPE_DOUBLE, UNIT_NONE,
     "Redshift that corresponds to the comoving distance"},
    {"redshift", TYPE_DOUBLE, UNIT_NONE,
     "Observed redshift: (1 + cosmological_redshift) (1 + radial peculiar velocity / c) - 1"},

    {"snapshot_redshift", TYPE_DOUBLE, UNIT_NONE, "In /Shells: the redshift of each snapshot"},
    {"min_redshift", TYPE_DOUBLE, UNIT_NONE,
     "In /Shells: the lowest redshift that the snapshot fills, inclusive"},
    {"max_redshift", TYPE_DOUBLE, UNIT_NONE,
     "In /Shells: the highest redshift that the snapshot fills, exclusive. It equals min_redshift "
     "if the snapshot is unused"},
    {"complete_stellar_mass", TYPE_DOUBLE, UNIT_MSUN,
     "In /Shells: the snapshot's CompleteStellarMass; NaN if unknown"},
    {"galaxy_count", TYPE_INT64, UNIT_NONE,
     "In /Shells and /Replicas: the number of galaxies from each snapshot or copy of the box"},
    {"origin", TYPE_DOUBLE, UNIT_COMOVING_MPC_PER_H,
     "In /Replicas: the copy's offset. A galaxy at p in the box is at origin + sign * ((p[axis] + "
     "shift) mod box size) relative to the observer"},
    {"axis", TYPE_INT32, UNIT_NONE,
     "In /Replicas: which axis of the box (0 to 2) lies along the cone's x, y and z"},
    {"sign", TYPE_INT32, UNIT_NONE, "In /Replicas: -1 for a reflected axis, else 1"},
    {"shift", TYPE_DOUBLE, UNIT_COMOVING_MPC_PER_H, "In /Replicas: the periodic translation"},
    {},
};
