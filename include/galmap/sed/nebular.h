/* Emission lines from gas that young stars ionise. */
#pragma once

#include "galmap/sed/ssp.h"

/* Converts all ionising photons of each spectrum to lines, by case B recombination. Each line is
 * divided between the two wavelengths that bracket it, which conserves its luminosity and centroid.
 * Lyman alpha, whose escape fraction is low, and the nebular continuum are omitted. */
void nebular_add_lines(struct ssp *ssp);
