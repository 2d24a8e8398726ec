/* Compares a catalogue's inputs with those of the training set at equal halo mass. */
#pragma once

#include "galmap/kernels/paint/mass_grid.h"
#include "galmap/paint/model.h"

/* The probability that the training set would include a halo: 1 above max_log_mass, and otherwise
 * the logistic function of intercept + coefficients . scaled inputs. */
struct paint_inclusion {
    bool is_fitted;
    float max_log_mass, intercept, coefficients[PAINT_MAX_INPUTS];
};

/* Per-catalogue corrections, tabulated on the mass grid. */
struct paint_matching {
    /* Added to each scaled input, so that its median at every mass is that of the training set. */
    bool is_shifted[PAINT_MAX_INPUTS];
    float shifts[PAINT_MAX_INPUTS][MASS_GRID_SIZE];
    /* The fraction of the halos in each bin that the training set would include. It is not used
     * if complete_log_mass is -infinity. Unless `inclusion` is fitted, it is 1 above that mass. */
    float completeness[MASS_GRID_SIZE];
    float complete_log_mass;
    struct paint_inclusion inclusion; /* if fitted, painting uses it instead of `completeness` */
};

struct paint_matching_options {
    const char *catalogue_name; /* for error messages */
    bool shift_inputs;          /* velocity dispersion, Vmax and spin */
    bool measure_completeness;
    bool is_redshift_assumed; /* the catalogue states none, and is taken to be at 0 */
    double resolution;        /* the catalogue's minimum resolved dm_mass, in Msun */
};

/* The statistics of a training set, which all catalogues are compared with. */
struct paint_matching_reference;

/* Local. Borrows `model`. */
struct paint_matching_reference *paint_matching_reference_new(const struct context *context,
                                                              const struct paint_model *model);
void paint_matching_reference_free(struct paint_matching_reference *reference);

/* Collective, over each rank's `halos`. Fails if an input differs from the training set's by more
 * than a factor of 10. The caller frees the result. */
struct paint_matching *paint_measure_matching(const struct context *context,
                                              struct paint_matching_reference *reference,
                                              const struct table *halos,
                                              const struct paint_matching_options *options,
                                              struct error *error);
