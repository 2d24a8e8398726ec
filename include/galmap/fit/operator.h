/* The pass of a campaign over a catalogue, for the executor. */
#pragma once

#include "galmap/core/batch.h"
#include "galmap/fit/campaign.h"

/* Collective; call it before each pass. Builds the slices of each template index that the catalogue
 * may need, and uploads them to any GPU. Borrows `reader`. After a stop request, it fails with
 * STATUS_CHECKPOINT. */
bool fit_campaign_prepare_pass(struct fit_campaign *campaign, struct photometry_reader *reader,
                               struct error *error);

/* The source and the operator's model are the campaign. */
extern const struct batch_source fit_source;
const struct batch_operator *fit_campaign_get_operator(const struct fit_campaign *campaign);

/* Call it after the pass. Fails on every rank if a row needed a slice that was not built. */
bool fit_campaign_check_pass(const struct fit_campaign *campaign, struct error *error);
