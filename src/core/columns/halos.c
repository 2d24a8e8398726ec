#include "galmap/core/quantity.h"

/* A painted column has the definition of the training run's; these are Subfind's and TNG's. */
#define SUBFIND_APERTURE "In Subfind: the whole subhalo, with no aperture"
#define TNG_LIGHT "rest frame, free of dust, all bound stars with no aperture"

const struct quantity halo_quantities[] = {
    {"id", TYPE_INT64, UNIT_NONE, "The halo's id in its catalogue"},
    {"flags", TYPE_UINT32, UNIT_NONE, "Bit flags. 1: the halo has no merger tree"},
    {"x", TYPE_FLOAT, UNIT_COMOVING_MPC_PER_H, "Comoving position along x, in [0, box size)"},
    {"y", TYPE_FLOAT, UNIT_COMOVING_MPC_PER_H, "Comoving position along y, in [0, box size)"},
    {"z", TYPE_FLOAT, UNIT_COMOVING_MPC_PER_H, "Comoving position along z, in [0, box size)"},
    {"vx", TYPE_FLOAT, UNIT_KM_PER_S, "Peculiar velocity along x"},
    {"vy", TYPE_FLOAT, UNIT_KM_PER_S, "Peculiar velocity along y"},
    {"vz", TYPE_FLOAT, UNIT_KM_PER_S, "Peculiar velocity along z"},

    {"dm_mass", TYPE_FLOAT, UNIT_MSUN, "Bound dark matter mass"},
    {"velocity_dispersion", TYPE_FLOAT, UNIT_KM_PER_S, "One-dimensional velocity dispersion"},
    {"vmax", TYPE_FLOAT, UNIT_KM_PER_S, "Maximum circular velocity"},
    {"spin", TYPE_FLOAT, UNIT_KPC_KM_PER_S,
     "Magnitude of the specific angular momentum, in physical units"},
    {"mergers", TYPE_FLOAT, UNIT_NONE, "Number of mergers onto the main branch of the merger tree"},
    {"major_mergers", TYPE_FLOAT, UNIT_NONE, "Number of major mergers onto the main branch"},
    {"last_major_ratio", TYPE_FLOAT, UNIT_NONE,
     "Mass ratio of the latest major merger; 0 if there is none"},
    {"local_density", TYPE_FLOAT, UNIT_MSUN_PER_CUBIC_MPC,
     "Total dm_mass of the neighbouring halos per comoving volume"},
    {"local_count", TYPE_FLOAT, UNIT_NONE,
     "Number of neighbours with more than 0.8 times the halo's dm_mass"},
    {"local_potential", TYPE_FLOAT, UNIT_MSUN_PER_MPC,
     "Sum of dm_mass / comoving distance over the neighbours"},
    {"local_max_potential", TYPE_FLOAT, UNIT_MSUN_PER_MPC,
     "dm_mass / comoving distance of the most massive neighbour"},
    {"host_id", TYPE_INT64, UNIT_NONE,
     "Id of the host: the most massive halo whose virial radius contains this halo, or else the "
     "halo itself"},
    {"host_mass", TYPE_FLOAT, UNIT_MSUN, "dm_mass of the host"},
    {"host_distance", TYPE_FLOAT, UNIT_NONE,
     "Distance from the host, in units of the host's virial radius; 0 for a halo that is its own "
     "host"},
    {"outer_host_mass", TYPE_FLOAT, UNIT_MSUN,
     "dm_mass of the outer host, which is defined like the host but with three times the virial "
     "radius"},
    {"outer_host_distance", TYPE_FLOAT, UNIT_NONE,
     "Distance from the outer host, in units of that host's virial radius; 0 for a halo that is "
     "its own outer host"},

    {"is_satellite", TYPE_FLOAT, UNIT_NONE, "1 for a subhalo, 0 for a central"},
    {"peak_mass", TYPE_FLOAT, UNIT_MSUN, "Maximum dm_mass along the main branch"},
    {"peak_vmax", TYPE_FLOAT, UNIT_KM_PER_S, "Maximum vmax along the main branch"},
    {"formation_scale", TYPE_FLOAT, UNIT_NONE,
     "Scale factor at which the main branch first held half of its peak mass"},
    {"subhalo_flag", TYPE_FLOAT, UNIT_NONE,
     "IllustrisTNG's SubhaloFlag: 0 for a clump that did not form as a galaxy, otherwise 1"},

    {"gas_mass", TYPE_FLOAT, UNIT_MSUN, "Bound gas mass, of all phases. " SUBFIND_APERTURE},
    {"stellar_mass", TYPE_FLOAT, UNIT_MSUN,
     "Bound stellar mass, intracluster light included. " SUBFIND_APERTURE},
    {"bh_mass", TYPE_FLOAT, UNIT_MSUN, "Summed mass of the black holes. " SUBFIND_APERTURE},
    {"sfr", TYPE_FLOAT, UNIT_MSUN_PER_YEAR, "Instantaneous star formation rate. " SUBFIND_APERTURE},
    {"metallicity", TYPE_FLOAT, UNIT_NONE,
     "Mass fraction of metals in the gas, not in solar units. In IllustrisTNG: weighted by mass, "
     "in an aperture of twice the stellar half-mass radius"},
    {"mag_U", TYPE_FLOAT, UNIT_MAG,
     "Absolute magnitude in U; NaN without stars. In IllustrisTNG: Vega, " TNG_LIGHT},
    {"mag_B", TYPE_FLOAT, UNIT_MAG,
     "Absolute magnitude in B; NaN without stars. In IllustrisTNG: Vega, " TNG_LIGHT},
    {"mag_V", TYPE_FLOAT, UNIT_MAG,
     "Absolute magnitude in V; NaN without stars. In IllustrisTNG: Vega, " TNG_LIGHT},
    {"mag_K", TYPE_FLOAT, UNIT_MAG,
     "Absolute magnitude in K; NaN without stars. In IllustrisTNG: Vega, " TNG_LIGHT},
    {"mag_g", TYPE_FLOAT, UNIT_MAG,
     "Absolute magnitude in g; NaN without stars. In IllustrisTNG: AB, " TNG_LIGHT},
    {"mag_r", TYPE_FLOAT, UNIT_MAG,
     "Absolute magnitude in r; NaN without stars. In IllustrisTNG: AB, " TNG_LIGHT},
    {"mag_i", TYPE_FLOAT, UNIT_MAG,
     "Absolute magnitude in i; NaN without stars. In IllustrisTNG: AB, " TNG_LIGHT},
    {"mag_z", TYPE_FLOAT, UNIT_MAG,
     "Absolute magnitude in z; NaN without stars. In IllustrisTNG: AB, " TNG_LIGHT},

    {"Counts", TYPE_INT64, UNIT_NONE,
     "Number of rows in each cubic cell of the box, indexed [x, y, z]"},
    {"OffsetsInFile", TYPE_INT64, UNIT_NONE, "Index of each cell's first row"},
    {"Centres", TYPE_DOUBLE, UNIT_COMOVING_MPC_PER_H,
     "Comoving coordinates of the cells' centres, the same on each axis"},
    {},
};
