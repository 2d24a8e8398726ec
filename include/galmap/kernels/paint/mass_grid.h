/* The grid on which functions of dm_mass are tabulated: 10^4 to 10^18 Msun in steps of 0.1 dex. */
#pragma once

#include "galmap/kernels/isa.h"

constexpr int MASS_GRID_MIN_LOG_MASS = 4;
constexpr int MASS_GRID_POINTS_PER_DEX = 10;
constexpr int MASS_GRID_SIZE = 14 * MASS_GRID_POINTS_PER_DEX + 1;

ELEMENTWISE float mass_grid_get_log_mass(int index)
{
    return MASS_GRID_MIN_LOG_MASS + (float)index / MASS_GRID_POINTS_PER_DEX;
}

/* The fractional grid index of `log_mass`, clamped to [0, MASS_GRID_SIZE - 1). */
ELEMENTWISE float mass_grid_get_coordinate(float log_mass)
{
    float coordinate = (log_mass - MASS_GRID_MIN_LOG_MASS) * MASS_GRID_POINTS_PER_DEX;
    coordinate = coordinate > 0 ? coordinate : 0;
    return coordinate < MASS_GRID_SIZE - 1.001f ? coordinate : MASS_GRID_SIZE - 1.001f;
}

/* The index of the grid point at or below `log_mass`. */
ELEMENTWISE int mass_grid_find_bin(float log_mass)
{
    return (int)mass_grid_get_coordinate(log_mass);
}

ELEMENTWISE float mass_grid_interpolate_value(const float values[MASS_GRID_SIZE], float log_mass)
{
    float coordinate = mass_grid_get_coordinate(log_mass);
    int bin = (int)coordinate;
    return values[bin] + (coordinate - (float)bin) * (values[bin + 1] - values[bin]);
}
