/* The prior of a template, which depends on its stellar mass and so on its fitted amplitude.
 *
 * With u = stellar mass / the characteristic mass of a Schechter function, the prior is
 * proportional to u^slope exp(-u). It is constant below FIT_PRIOR_MIN_MASS. Above
 * FIT_PRIOR_TAIL_MASS a power law replaces the exponential, so that good photometry can overrule
 * it.
 *
 * The kernels add the penalty, -2 ln(prior / the slice's highest prior), to chi2. It is never
 * negative, so a lower bound on chi2 is also one on the sum.
 */
#pragma once

constexpr float FIT_PRIOR_MIN_MASS = 0x1p-15f;
constexpr int FIT_PRIOR_LOG2_TAIL_MASS = 2;
constexpr float FIT_PRIOR_TAIL_MASS = 1 << FIT_PRIOR_LOG2_TAIL_MASS;

/* The rows of one tile in fit_bvh.prior. */
enum {
    FIT_PRIOR_ROW_CONSTANT, /* of the penalty */
    FIT_PRIOR_ROW_SLOPE,    /* of the penalty, per unit of log2(u) */
    FIT_PRIOR_ROW_MASS,     /* u for an amplitude of 1 uJy at the slice's distance */
    FIT_PRIOR_ROW_COUNT,
};
