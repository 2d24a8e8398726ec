/* The spectrum of a galaxy's best template: one library model, or the mean of a cell's models. */
#pragma once

#include "galmap/fit/template_index.h"
#include "galmap/kernels/fit/result.h"
#include "galmap/sed/mean_spectrum.h"

/* Local, on the root rank. The galaxy must be fitted, and the map must have spectrum inputs. Writes
 * observed wavelengths in Angstrom and f_nu in uJy. Fails if the map file is unreadable. */
bool fit_compute_template_spectrum(const struct template_index *index,
                                   const struct fit_result *result,
                                   float wavelengths[SPECTRUM_BIN_COUNT],
                                   float spectrum[SPECTRUM_BIN_COUNT], struct error *error);
