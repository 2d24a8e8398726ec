/* A campaign's batches on the GPU. All functions are local. */
#pragma once

#include "galmap/core/batch.h"
#include "galmap/fit/campaign.h"

/* Uploads what the kernels need, once the indices are built and campaign->reader is set. Returns
 * nullptr on failure. */
struct fit_campaign_gpu *fit_campaign_gpu_new(const struct fit_campaign *campaign,
                                              struct error *error);

/* Accepts nullptr. */
void fit_campaign_gpu_free(struct fit_campaign_gpu *gpu);

/* As in struct batch_operator. `model` is a campaign with a `gpu`. */
size_t fit_campaign_get_scratch_size(const void *model, size_t row_count);
int fit_campaign_launch_batch(const void *model, const struct batch *batch);
