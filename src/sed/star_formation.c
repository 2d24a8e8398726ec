#include "galmap/sed/star_formation.h"

#include <math.h>
#include <stddef.h>
#include <strings.h>

const char *const sfh_shape_names[] = {"exponential", "delayed",  "constant",
                                       "burst",       "quenched", nullptr};

constexpr double BURST_RATE_FACTOR = 5;
constexpr double MAX_BURST_DURATION = 1e8; /* years */
constexpr double MAX_BURST_AGE_FRACTION = 0.25;
constexpr double QUENCHED_RATE_FACTOR = 0.003;
constexpr double QUENCHED_AGE_FRACTION = 0.3;

enum sfh_shape sfh_find_shape(const char *name)
{
    enum sfh_shape shape = 0;
    while (shape + 1 < SFH_SHAPE_COUNT && strcasecmp(name, sfh_shape_names[shape]) != 0)
        shape++;
    return shape;
}

/* moment[k] is the integral of u^k exp(-x u) over 0 < u < 1. */
static void compute_exponential_moments(double x, double moment[3])
{
    if (x > 0.5) {
        moment[0] = -expm1(-x) / x;
        for (int k = 1; k < 3; k++)
            moment[k] = (k * moment[k - 1] - exp(-x)) / x;
        return;
    }
    /* At small x the recurrence suffers cancellation, and the Taylor series converges quickly. */
    moment[0] = moment[1] = moment[2] = 0;
    double term = 1;
    for (int j = 0; fabs(term) > 1e-17; j++, term *= -x / j)
        for (int k = 0; k < 3; k++)
            moment[k] += term / (j + k + 1);
}

/* A part of a history: the stars with ages from `min_age` to `max_age`, in years, which formed at
 * the rate (offset + slope t) exp(-t / tau). */
struct sfh_segment {
    double min_age, max_age;
    double offset, slope, tau;
};

/* Adds the segment's mass to `masses`, and returns it. */
static double integrate_segment(const struct sfh_segment *segment, double total_age,
                                const double *ages, int age_count, double *masses)
{
    double formed_mass = 0;
    for (int i = 0; i + 1 < age_count && ages[i] < segment->max_age; i++) {
        /* The stars of this age interval formed at t = start + u width, for 0 < u < 1. */
        double min_age = fmax(ages[i], segment->min_age);
        double max_age = fmin(ages[i + 1], segment->max_age);
        double start = total_age - max_age, width = max_age - min_age;
        if (width <= 0)
            continue;
        double moment[3], slope = segment->slope;
        compute_exponential_moments(width / segment->tau, moment);
        double scale = width * exp(-start / segment->tau);
        double intercept = segment->offset + slope * start;
        double mass = scale * (intercept * moment[0] + slope * width * moment[1]);
        double first_moment = scale * (intercept * moment[1] + slope * width * moment[2]);
        double older_mass =
            ((mass - first_moment) * width + mass * (min_age - ages[i])) / (ages[i + 1] - ages[i]);
        masses[i] += mass - older_mass;
        masses[i + 1] += older_mass;
        formed_mass += mass;
    }
    return formed_mass;
}

double sfh_compute_mass_fractions(const struct sfh *history, const double *ages, int age_count,
                                  double *fractions)
{
    const double age = history->age;
    const double tau = history->shape == SFH_CONSTANT ? INFINITY : history->tau;
    const double offset = history->shape == SFH_EXPONENTIAL || history->shape == SFH_CONSTANT;
    struct sfh_segment early = {0, age, offset, 1 - offset, tau}, recent = early;
    if (history->shape == SFH_BURST) {
        early.min_age = fmin(MAX_BURST_DURATION, MAX_BURST_AGE_FRACTION * age);
        recent.slope = BURST_RATE_FACTOR;
    } else if (history->shape == SFH_QUENCHED) {
        early.min_age = QUENCHED_AGE_FRACTION * age;
        recent.slope = QUENCHED_RATE_FACTOR;
    }
    recent.max_age = early.min_age;

    for (int i = 0; i < age_count; i++)
        fractions[i] = 0;
    double formed_mass = integrate_segment(&early, age, ages, age_count, fractions);
    formed_mass += integrate_segment(&recent, age, ages, age_count, fractions);
    for (int i = 0; i < age_count; i++)
        fractions[i] /= formed_mass;
    return (recent.offset + recent.slope * age) * exp(-age / tau) / formed_mass;
}
