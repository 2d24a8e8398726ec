/* The /Details group of a fit's output. */
#pragma once

#include "galmap/fit/campaign.h"
#include "galmap/photometry/reader.h"

struct hdf5_writer;

/* Collective. Refits the galaxies of campaign->posterior_ids on the root, and writes their
 * posteriors. Without ids, it takes a few well-fitted galaxies from the first rows. */
bool fit_write_posteriors(const struct fit_campaign *campaign, const struct map_fit *map_fit,
                          struct photometry_reader *reader, struct hdf5_writer *writer,
                          struct error *error);
