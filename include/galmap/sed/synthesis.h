/* Population synthesis: computes a library from its configuration. */
#pragma once

#include "galmap/core/range.h"
#include "galmap/sed/library_config.h"

/* Local and threaded. The result's `magnitude` holds only the redshifts with indices in `slices`.
 * Every SSP must have passed library_config_check_ssp. Release the result with library_free. */
struct library synthesis_build_library(const struct context *context,
                                       const struct library_config *config, struct range slices);

/* Local. Takes the SSPs and the filters from `config`, which may then only be freed. */
struct spectrum_inputs synthesis_move_spectrum_inputs(struct library_config *config);
