/* The p(z) of the redshift forest, from the members of the leaves that a row reaches. */
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>

#include "galmap/kernels/isa.h"

constexpr int CALIBRATION_ENSEMBLE_COUNT = 2;

/* A few trees' leaves almost always include the nearest training row. */
constexpr size_t CALIBRATION_DISTANCE_TREE_COUNT = 8; /* per ensemble */

/* A training row's redshift, as a linear interpolation between `slice` and the next. */
struct slice_position {
    int32_t slice;
    float fraction;
};

/* The training rows. */
struct calibration_members {
    size_t tree_count; /* in all ensembles */
    size_t input_count;
    const float *inputs;                    /* [row][input] */
    const float *inverse_variances;         /* [input] */
    const struct slice_position *positions; /* [row] */
};

struct calibration_prediction {
    const float *inputs;
    double *probabilities;      /* [slice], initially 0 */
    float min_squared_distance; /* to a member; initially infinite */
};

/* Adds the leaf of an ensemble's `tree`, which has the training rows members[0, count). */
ELEMENTWISE void calibration_accumulate_leaf(const struct calibration_members *training,
                                             size_t tree, const int32_t *members, int32_t count,
                                             struct calibration_prediction *prediction)
{
    const double weight = 1 / ((double)training->tree_count * count);
    for (int32_t m = 0; m < count; m++) {
        const struct slice_position position = training->positions[members[m]];
        prediction->probabilities[position.slice] += weight * (1 - position.fraction);
        prediction->probabilities[position.slice + 1] += weight * position.fraction;
        if (tree >= CALIBRATION_DISTANCE_TREE_COUNT)
            continue;
        const float *member_inputs = training->inputs + members[m] * training->input_count;
        float sum = 0;
        for (size_t i = 0; i < training->input_count; i++) {
            float difference = prediction->inputs[i] - member_inputs[i];
            sum += training->inverse_variances[i] * difference * difference;
        }
        prediction->min_squared_distance = fminf(prediction->min_squared_distance, sum);
    }
}

/* The root mean square of the inputs' differences from the nearest member, in standard deviations.
 */
ELEMENTWISE double calibration_get_distance(const struct calibration_members *training,
                                            const struct calibration_prediction *prediction)
{
    return sqrt((double)prediction->min_squared_distance / (double)training->input_count);
}
