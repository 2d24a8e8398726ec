#include "galmap/halo/definitions.h"

#include <math.h>
#include <string.h>

#include "environment_columns.h"
#include "galmap/core/number_text.h"

const char *const halo_default_inputs[HALO_DEFAULT_INPUT_COUNT] = {
    "dm_mass",
    "velocity_dispersion",
    "vmax",
    "spin",
    "mergers",
    "major_mergers",
    "last_major_ratio",
    "local_density",
    "local_count",
    "local_potential",
    "local_max_potential",

    "local_density_6",
    "host_mass",
    "host_distance",
    "outer_host_mass",
    "outer_host_distance",
};

const char *const halo_targets[HALO_TARGET_COUNT] = {
    "gas_mass", "stellar_mass", "bh_mass", "sfr",   "metallicity", "mag_U", "mag_B",
    "mag_V",    "mag_K",        "mag_g",   "mag_r", "mag_i",       "mag_z",
};

static const char *const environment_names[ENVIRONMENT_INPUT_COUNT] = {
    [ENVIRONMENT_DENSITY] = "local_density",
    [ENVIRONMENT_COUNT] = "local_count",
    [ENVIRONMENT_POTENTIAL] = "local_potential",
    [ENVIRONMENT_MAX_POTENTIAL] = "local_max_potential",
};

int environment_find_input(const char *name)
{
    for (int input = 0; input < ENVIRONMENT_INPUT_COUNT; input++)
        if (strncmp(name, environment_names[input], strlen(environment_names[input])) == 0)
            return input;
    return -1;
}

double environment_get_side(const char *name, double default_side)
{
    const int input = environment_find_input(name);
    if (input < 0)
        return NAN;
    const char *suffix = name + strlen(environment_names[input]);
    if (!*suffix)
        return default_side;
    double side;
    if (*suffix == '_' && parse_double(suffix + 1, suffix + strlen(suffix), &side) && side > 0)
        return side;
    return NAN;
}

enum halo_column_kind halo_get_column_kind(const char *name)
{
    if (!strcmp(name, "mergers") || !strcmp(name, "major_mergers") ||
        !strcmp(name, "last_major_ratio"))
        return HALO_COLUMN_MERGERS;
    if (!strcmp(name, "peak_mass") || !strcmp(name, "peak_vmax") ||
        !strcmp(name, "formation_scale"))
        return HALO_COLUMN_MAIN_BRANCH;
    if (!strcmp(name, "host_id") || !strcmp(name, "host_mass") || !strcmp(name, "host_distance") ||
        !strcmp(name, "outer_host_mass") || !strcmp(name, "outer_host_distance"))
        return HALO_COLUMN_HOST;
    return isnan(environment_get_side(name, 1)) ? HALO_COLUMN_INTRINSIC : HALO_COLUMN_ENVIRONMENT;
}

const struct quantity *halo_find_quantity(const char *name)
{
    if (halo_get_column_kind(name) == HALO_COLUMN_ENVIRONMENT)
        for (const struct quantity *quantity = halo_quantities; quantity->name; quantity++)
            if (strncmp(name, quantity->name, strlen(quantity->name)) == 0)
                return quantity;
    return quantity_find(halo_quantities, name);
}

struct quantity halo_get_column_quantity(const char *name, enum value_type default_type)
{
    const struct quantity *standard = halo_find_quantity(name);
    struct quantity quantity = {name, default_type, UNIT_NONE, "As in the halo catalogue"};
    if (standard)
        quantity = *standard;
    quantity.name = name;
    return quantity;
}
