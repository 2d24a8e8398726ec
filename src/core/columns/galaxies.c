#include "galmap/core/quantity.h"

const struct quantity galaxy_quantities[] = {
    {"flags", TYPE_UINT32, UNIT_NONE,
     "Bit flags. 1: no merger tree; 2: more massive than every training halo; 4: below the masses "
     "that the training set covers; 8: another input is outside the training range; 16: an input "
     "is missing; 32: an added satellite, below the catalogue's resolution"},
    {"source_id", TYPE_INT64, UNIT_NONE,
     "Id of the training galaxy that was drawn, or -1 for none. If /Header has SourceIdStride, "
     "that stride times the index of the galaxy's snapshot is added"},
    {"scale_factor", TYPE_FLOAT, UNIT_NONE, "1 / (1 + z) of the halo's snapshot"},
    {"shift", TYPE_FLOAT, UNIT_DEX,
     "In /Matching: the offset that match_inputs adds to log10 of an input, at each dm_mass"},
    {"completeness", TYPE_FLOAT, UNIT_NONE,
     "In /Matching: the fraction of the halos in each bin of dm_mass that may get a galaxy"},

    {"counts", TYPE_INT64, UNIT_NONE, "In /Histograms and /Slice: the number of rows in each bin"},
    {"edges", TYPE_DOUBLE, UNIT_DEX,
     "Bin edges along a histogram's first axis, as log10 values or magnitudes"},
    {"y_edges", TYPE_DOUBLE, UNIT_DEX,
     "Bin edges along a histogram's second axis, as log10 values"},
    {"slice_mass", TYPE_DOUBLE, UNIT_MSUN,
     "In /Slice: the stellar mass in each pixel of an image of a slab of the box"},

    {"rows", TYPE_DOUBLE, UNIT_NONE, "Number of test halos whose true value is not zero"},
    {"rmse", TYPE_DOUBLE, UNIT_DEX,
     "Root mean square error of the predicted mean, in dex or magnitudes"},
    {"mse", TYPE_DOUBLE, UNIT_NONE, "The square of rmse"},
    {"pearson", TYPE_DOUBLE, UNIT_NONE,
     "Pearson correlation between the predicted mean and the true value"},
    {"mbe", TYPE_DOUBLE, UNIT_NONE,
     "Mean binned error: the mean of abs(error / true value) in each of 20 bins of the true value, "
     "averaged over the bins"},
    {"mbsd", TYPE_DOUBLE, UNIT_NONE,
     "Standard deviation of abs(error / true value) in each of the bins of mbe, averaged over the "
     "bins"},
    {"ks", TYPE_DOUBLE, UNIT_NONE,
     "Kolmogorov-Smirnov distance between the drawn and the true values, excluding zeros"},
    {"zeros_true", TYPE_DOUBLE, UNIT_NONE, "Fraction of the true values that are zero"},
    {"zeros_drawn", TYPE_DOUBLE, UNIT_NONE, "Fraction of the drawn values that are zero"},
    {"coverage", TYPE_DOUBLE, UNIT_NONE,
     "Fraction of the true values between p16 and p84, among the rows where neither percentile is "
     "zero"},
    {"importances", TYPE_DOUBLE, UNIT_NONE,
     "Each input's fraction of the variance reduction achieved by the trees' splits"},
    {"training_rows", TYPE_INT64, UNIT_NONE,
     "Number of training halos at each point of a learning curve"},
    {"redshift", TYPE_DOUBLE, UNIT_NONE, "Redshift of each snapshot; NaN if unknown"},

    {"min_stellar_mass", TYPE_DOUBLE, UNIT_MSUN,
     "In /Population: the lower edge of each bin of stellar mass"},
    {"galaxy_count", TYPE_INT64, UNIT_NONE,
     "In /Population: the number of test galaxies in each bin, or around star-forming and around "
     "quenched centrals"},
    {"quenched_fraction", TYPE_DOUBLE, UNIT_NONE,
     "In /Population: the fraction of the galaxies with sfr / stellar_mass below 1e-11 per year"},

    {"trend", TYPE_FLOAT, UNIT_NONE,
     "Slope of each target against each input, in scaled values (usually log10)"},
    {"outer_slopes", TYPE_FLOAT, UNIT_NONE,
     "Slope of each scaled target against log10 dm_mass, below and above the training range"},
    {"levels", TYPE_FLOAT, UNIT_NONE,
     "Calibrated quantile levels, from 0 to 1, that are reported as p16, p50 and p84"},
    {"leaf_counts", TYPE_INT64, UNIT_NONE,
     "Number of leaves in each tree; a tree has one split fewer than leaves"},
    {"split_inputs", TYPE_UINT8, UNIT_NONE, "Index of the input that each split tests"},
    {"split_thresholds", TYPE_FLOAT, UNIT_NONE,
     "Threshold of each split; scaled values up to it go to the first child"},
    {"split_children", TYPE_INT32, UNIT_NONE,
     "The two children of each split: a split's index in the tree, or -1 minus a leaf's index"},
    {"leaf_sizes", TYPE_INT32, UNIT_NONE, "Number of training rows in each leaf"},
    {"members", TYPE_INT32, UNIT_NONE,
     "For each tree, the indices of the rows of /Training, ordered by leaf"},
    {},
};
