/* The input columns of a campaign's batches. All functions are local. */
#pragma once

#include "galmap/core/batch.h"
#include "galmap/fit/campaign.h"
#include "galmap/kernels/photometry/conversion.h"

/* Sets campaign->input_schema and campaign->source_columns, for campaign->reader. */
void fit_create_input_schema(struct fit_campaign *campaign);

struct photometry_raw_columns fit_get_raw_columns(const struct batch *batch);

/* Returns nullptr unless each p(z) is compared with a reference redshift. */
float *fit_get_reference_redshifts(const struct batch *batch);
