/* The schemas of the parameter blocks that the halo stages share. */
#include "galmap/halo/options.h"

#include "galmap/core/selection.h"
#include "galmap/halo/definitions.h"
#include "galmap/halo/match.h"

#define OFFSET(field) offsetof(struct halo_environment_definition, field)
static const struct param environment_params[] = {
    {"side", PARAM_DOUBLE, OFFSET(side),
     "Side of the cube, centred on a halo, that contains its neighbours", "2", "comoving Mpc",
     .min = 0.01, .max = 1e4},
    {"min_mass", PARAM_DOUBLE, OFFSET(min_mass),
     "Minimum `dm_mass` of a neighbour. Both the training and the painted simulation must resolve "
     "it",
     "5.0e10", "Msun", .max = 1e17},
    {},
};
const struct param_block halo_environment_block = {environment_params,
                                                   sizeof(struct halo_environment_definition)};
#undef OFFSET

#define OFFSET(field) offsetof(struct halo_history_definition, field)
static const struct param history_params[] = {
    {"major_ratio", PARAM_DOUBLE, OFFSET(major_ratio), "Mass ratio above which a merger is major",
     "0.333333", .max = 1},
    {"min_mass", PARAM_DOUBLE, OFFSET(min_mass),
     "Minimum peak `dm_mass` of a merging halo. Both the training and the painted simulation must "
     "resolve it",
     "5.0e10", "Msun", .max = 1e17},
    {},
};
const struct param_block halo_history_block = {history_params,
                                               sizeof(struct halo_history_definition)};
#undef OFFSET

#define OFFSET(field) offsetof(struct halo_column_option, field)
static const struct param column_params[] = {
    {"name", PARAM_STRING_LIST, OFFSET(name),
     "The file column, or three columns that form a vector whose length is used",
     .is_required = true},
    {"unit", PARAM_STRING, OFFSET(unit),
     "Unit of the file column if it is not galmap's, such as `1e10 Msun/h`, `ckpc/h` or "
     "`log10(Msun)`"},
    {"factor", PARAM_DOUBLE, OFFSET(factor),
     "Multiply the values by this factor, for example to bring them within single precision",
     .min = 1e-300, .max = 1e300},
    {},
};
static const struct param_block column_block = {column_params, sizeof(struct halo_column_option),
                                                .positional_count = 1};
#undef OFFSET

static const char *const format_names[] = {
    "subfind", "rockstar", "consistent-trees", "cosmosim", "table", "galmap", nullptr};

#define OFFSET(field) offsetof(struct halo_options, field)
static const struct param halo_params[] = {
    {"path", PARAM_INPUT_LIST, OFFSET(path), "Catalogue files", .is_required = true},
    {"format", PARAM_CHOICE, OFFSET(format), "Format of the catalogue files", .is_required = true,
     .choices = format_names},
    {"hdu", PARAM_STRING, OFFSET(hdu),
     "Which table of a FITS file to read: its number (the primary HDU is 0), its name, or `all`"},
    {"merger_trees", PARAM_INPUT_LIST, OFFSET(merger_trees),
     "SubLink, Consistent Trees or CosmoSim merger tree files of the same simulation"},
    {"partial", PARAM_BOOL, OFFSET(partial),
     "Accept a subset of a snapshot's files, and merger trees that refer to missing halos",
     "false"},
    {"h", PARAM_DOUBLE, OFFSET(h), "H0 in units of 100 km/s/Mpc, if not in the file headers",
     .min = 0.1, .max = 2},
    {"box_size", PARAM_DOUBLE, OFFSET(box_size),
     "Side of the periodic box, if not in the file headers", nullptr, "comoving Mpc/h", .min = 1e-3,
     .max = 1e5},
    {"redshift", PARAM_DOUBLE, OFFSET(redshift),
     "Redshift, if not in the file headers. For a file of several snapshots, it selects one; by "
     "default the last",
     .min = -0.1, .max = 1000},
    {"particle_mass", PARAM_DOUBLE, OFFSET(particle_mass),
     "Mass of a dark matter particle, if not in the file headers", nullptr, "Msun/h", .min = 1e-9,
     .max = 1e16},
    {"dm_fraction", PARAM_DOUBLE, OFFSET(dm_fraction),
     "Factor that converts the file's halo mass to `dm_mass`; by default 1 - Omega_b/Omega_m for a "
     "dark-matter-only run, otherwise 1",
     .min = 0.1, .max = 1},
    {"snapshot", PARAM_INTEGER, OFFSET(snapshot),
     "The catalogue's SnapNum in SubLink trees; by default the number in the catalogue's file "
     "name, or else the last snapshot",
     .max = 1e6},
    {"scale_factors", PARAM_DOUBLE_LIST, OFFSET(scale_factors),
     "The scale factor of every snapshot, from snapshot 0; needed to compute `formation_scale` "
     "from SubLink trees",
     .max = 100},
    {"columns", PARAM_NAMED_BLOCKS, OFFSET(columns),
     "The file column to read for each galmap column NAME, as in `{vmax: Vmax_kms}`",
     .block = &column_block},
    {"select", PARAM_NAMED_BLOCKS, OFFSET(select),
     "Keep only the rows within all these ranges, as in `{dm_mass: {min: 1e11}}`. The other rows "
     "still count as neighbours and hosts",
     .block = &value_range_block},
    {"ignore_file_units", PARAM_BOOL, OFFSET(ignores_file_units),
     "Ignore the units that the files state; use this if they are wrong", "false"},
    {},
};
const struct param_block halo_options_block = {halo_params, sizeof(struct halo_options)};
#undef OFFSET

#define OFFSET(field) offsetof(struct halo_match_options, field)
static const struct param match_params[] = {
    {"halos", PARAM_BLOCK, OFFSET(halos), "The halo catalogue of the dark-matter-only run",
     .block = &halo_options_block, .is_required = true},
    {"path", PARAM_INPUT_LIST, OFFSET(path), "A table that pairs the halo ids of the two runs",
     .is_required = true},
    {"hydro_id", PARAM_STRING, OFFSET(hydro_id),
     "The table's column of ids in the hydrodynamic run; by default the row index, from 0"},
    {"dark_id", PARAM_STRING, OFFSET(dark_id),
     "The table's column of ids in the dark-matter-only run; a negative id means no match",
     .is_required = true},
    {},
};
const struct param_block halo_match_block = {match_params, sizeof(struct halo_match_options)};
