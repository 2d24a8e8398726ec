/* The groups of a fit's output that follow /Galaxies. */
#pragma once

#include "galmap/fit/campaign.h"
#include "galmap/photometry/reader.h"

struct hdf5_writer;

/* For both, campaign->accumulators must hold the sums over all ranks. */

/* Local. Logs one map's statistics, and warns about implausible results. */
void fit_campaign_log_summary(const struct fit_campaign *campaign, size_t map_index,
                              const struct photometry_options *photometry_options);

/* Collective. Writes one map's metadata, statistics, comparisons and /Details. */
bool fit_campaign_write_summary(const struct fit_campaign *campaign, size_t map_index,
                                struct photometry_reader *reader, struct hdf5_writer *writer,
                                struct error *error);
