/* The band fluxes of star and quasar templates. All functions are local. */
#pragma once

#include "galmap/sed/filter.h"

/* Reads spectra of wavelength in Angstrom and f_lambda on any scale. A star gives one template, and
 * a quasar one per redshift up to 7. The library that holds `templates` frees it, also after a
 * failure. */
bool point_sources_compute_templates(enum point_source_kind kind, const struct string_list *paths,
                                     const struct filter_set *filters, enum igm_model igm,
                                     struct point_source_templates *templates, struct error *error);
