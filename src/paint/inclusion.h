/* The selection function of a training set that was cut on a galaxy property.
 *
 * The probability that a halo would be in the training set is logistic in its inputs. It is fitted
 * by maximum likelihood, as the ratio of the densities of training rows and catalogue halos. The
 * ratio's normalisation is free, so neither volume is needed.
 */
#pragma once

#include "galmap/kernels/paint/row_transform.h"
#include "galmap/paint/matching.h"

/* Collective, over each rank's `halos`. Given the shifts and complete_log_mass of `matching`, sets
 * its inclusion and updates its completeness. Does nothing if the two tables overlap too little. */
void inclusion_fit_probability(const struct context *context, const struct paint_model *model,
                               const struct table *halos, struct paint_matching *matching);
