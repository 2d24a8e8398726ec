/* Applies a survey's template correction to a map's cells. */
#pragma once

#include "galmap/fit/template_index.h"
#include "galmap/kernels/fit/templates.h"

/* Multiplies the fluxes of one slice's cells, in the index's bands, by index->correction at each
 * band's pivot wavelength. A band without a wavelength is unchanged. */
void fit_correct_cells(const struct template_index *index, size_t slice,
                       const struct fit_templates *cells);
