/* Definitions of the environment and history inputs, and the names of the halo columns. A model
 * stores the definitions, so that its training catalogue and the painted catalogue agree.
 * All functions are local. */
#pragma once

#include "galmap/core/params.h"
#include "galmap/core/quantity.h"

struct halo_environment_definition {
    double side;     /* of the cube around each halo, in comoving Mpc */
    double min_mass; /* of a neighbour, in Msun */
};

struct halo_history_definition {
    double major_ratio; /* a merger with a larger mass ratio is major */
    double min_mass;    /* peak mass of a merging branch, in Msun */
};

struct halo_definitions {
    struct halo_environment_definition environment;
    struct halo_history_definition history;
};

/* Parameter schemas of the `environment` and `history` blocks. */
extern const struct param_block halo_environment_block, halo_history_block;

enum halo_column_kind {
    HALO_COLUMN_INTRINSIC,   /* read from the catalogue */
    HALO_COLUMN_ENVIRONMENT, /* depends on a halo_environment_definition */
    HALO_COLUMN_HOST,        /* depends on the positions and dm_mass only */
    HALO_COLUMN_MERGERS,     /* depends on a halo_history_definition */
    HALO_COLUMN_MAIN_BRANCH, /* peak_mass, peak_vmax and formation_scale */
};

/* An environment input may have its cube side in Mpc as a suffix, as in local_density_8. */
enum halo_column_kind halo_get_column_kind(const char *name);

/* Returns the quantity of a standard column, ignoring the suffix of an environment input, or
 * nullptr for a user-defined column. */
const struct quantity *halo_find_quantity(const char *name);

/* The quantity of any column, which borrows `name`. A user-defined column has `default_type`. */
struct quantity halo_get_column_quantity(const char *name, enum value_type default_type);

constexpr int HALO_PAPER_INPUT_COUNT = 11;
constexpr int HALO_DEFAULT_INPUT_COUNT = 16;
constexpr int HALO_TARGET_COUNT = 13;

/* The paper's inputs (4 intrinsic, 3 of mergers, 4 of environment, in this order), then those that
 * clustering needs; and the paper's targets. */
extern const char *const halo_default_inputs[HALO_DEFAULT_INPUT_COUNT];
extern const char *const halo_targets[HALO_TARGET_COUNT];
