/* The names of the environment inputs: a base name, optionally followed by _SIDE in Mpc. */
#pragma once

enum environment_input {
    ENVIRONMENT_DENSITY,
    ENVIRONMENT_COUNT,
    ENVIRONMENT_POTENTIAL,
    ENVIRONMENT_MAX_POTENTIAL,
    ENVIRONMENT_INPUT_COUNT,
};

/* The input whose base name is a prefix of `name`, or -1. */
int environment_find_input(const char *name);

/* The cube side of the column `name` in Mpc: its suffix, or `default_side` if it has none. NaN if
 * `name` is not an environment input. */
double environment_get_side(const char *name, double default_side);
