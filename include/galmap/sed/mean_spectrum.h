/* The observed spectrum of a set of a library's models, from its spectrum inputs. All functions are
 * local, and need library->spectrum_inputs.ssp_count > 0. */
#pragma once

#include "galmap/kernels/isa.h"
#include "galmap/sed/library.h"

/* The bins have equal widths in ln(observed wavelength), and span the library's filters. */
constexpr int SPECTRUM_BIN_COUNT = 2000;

/* The observed wavelength in Angstrom, `position` bins from the blue edge of the first bin. */
double spectrum_compute_wavelength(const struct library *library, double position);

/* Needs the root rank's library. Writes the mean f_nu in each bin, of the weighted mean of
 * `models` at `redshift`. As in a map's cell, each model is first scaled to a mean flux of 1 over
 * the library's bands. The result is NaN if a model does not match the spectrum inputs. */
void spectrum_compute_mean(enum isa isa, const struct library *library, const size_t *models,
                           size_t model_count, double redshift, float spectrum[SPECTRUM_BIN_COUNT]);
