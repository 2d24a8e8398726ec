#include "galmap/core/quantity.h"

const struct quantity clustering_quantities[] = {
    {"bin_edges", TYPE_DOUBLE, UNIT_COMOVING_MPC_PER_H,
     "Edges of the separation bins: comoving, or in degrees for `angular`. A bin includes its "
     "lower edge"},
    {"pair_count", TYPE_INT64, UNIT_NONE,
     "Number of pairs in each bin, each counted once. In a cross-correlation, a pair has one row "
     "from each sample"},
    {"xi", TYPE_DOUBLE, UNIT_NONE, "Correlation function, averaged over each spherical shell"},
    {"wp", TYPE_DOUBLE, UNIT_COMOVING_MPC_PER_H,
     "Correlation function, integrated along the line of sight from -pi_max to pi_max"},
    {"multipoles", TYPE_DOUBLE, UNIT_NONE,
     "Legendre multipoles of orders 0, 2 and 4, indexed [order / 2, bin]"},
    {"angular", TYPE_DOUBLE, UNIT_NONE, "Angular correlation function"},
    {"covariance", TYPE_DOUBLE, UNIT_NONE,
     "Jackknife covariance of the statistic, with multipoles concatenated into one vector"},
    {"jackknife_values", TYPE_DOUBLE, UNIT_NONE,
     "The statistic with each jackknife region omitted in turn, with multipoles concatenated"},
    {},
};
