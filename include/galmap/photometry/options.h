/* The `photometry` block of the parameter file. */
#pragma once

#include "galmap/core/context.h"
#include "galmap/core/params.h"

constexpr int PHOTOMETRY_MAX_BANDS = 256;

/* The AB magnitude of 1 uJy. */
constexpr double PHOTOMETRY_MICROJANSKY_ZERO_POINT = 23.9;

/* Declare the block as PARAM_OPTIONAL_BLOCK with .is_required, so that its field is a pointer. */
struct photometry_options;
extern const struct param_block photometry_block;

/* Rejects contradictory keys, identically on every rank. Opens no file. */
bool photometry_check_options(const struct context *context,
                              const struct photometry_options *options, struct error *error);

/* Whether the block specifies a redshift column, and a column of its error. */
bool photometry_has_redshift(const struct photometry_options *options);
bool photometry_has_redshift_error(const struct photometry_options *options);
bool photometry_has_redshift_table(const struct photometry_options *options);

/* Both lists are borrowed from `options`. */
struct string_list photometry_get_band_names(const struct photometry_options *options);
struct string_list photometry_get_paths(const struct photometry_options *options);

/* Logs a warning about the flux unit if `mean_log_mass`, the mean log10(stellar mass / Msun) of the
 * fitted galaxies, is outside [7, 11.9]. */
void photometry_warn_if_mass_is_implausible(const struct context *context,
                                            const struct photometry_options *options,
                                            double mean_log_mass);
