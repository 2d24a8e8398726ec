/* The results of a row whose redshift is fitted. */
#pragma once

#include "row.h"

/* Completes a result that already holds any percentiles of its properties. Uses the workspace's
 * best_match and the unnormalised weights in its slice_probabilities, which it normalises. */
void fit_finalise_free_result(const struct fit_task *task, const struct fit_row *row);

/* If the finalised row has a redshift distribution, adds the workspace's slice_probabilities to its
 * redshift_distribution, and stores them in batch->redshift_pdfs. Ignores a row with
 * FIT_FLAG_UNCALIBRATED, which is fitted again. */
void fit_accumulate_redshift_pdf(const struct fit_task *task, size_t row);
