/* Star formation histories (SFHs), as mixtures of simple stellar populations. */
#pragma once

enum sfh_shape {
    SFH_EXPONENTIAL, /* exp(-t / tau) */
    SFH_DELAYED,     /* t exp(-t / tau) */
    SFH_CONSTANT,    /* tau is infinite */
    SFH_BURST,       /* delayed, with a raised rate in the last 100 Myr or quarter of the age */
    SFH_QUENCHED,    /* delayed, with a rate close to 0 in the last 30% of the age */
    SFH_SHAPE_COUNT,
};

/* Terminated by nullptr. */
extern const char *const sfh_shape_names[];

/* `name` must be one of sfh_shape_names, ignoring case. */
enum sfh_shape sfh_find_shape(const char *name);

struct sfh {
    enum sfh_shape shape;
    double tau; /* years */
    double age; /* years since the first stars formed */
};

/* Distributes one solar mass formed over populations whose `ages`, in years, ascend from 0 to at
 * least history->age. Luminosity and mass are taken as linear in age between populations, and the
 * history is integrated exactly. Fills fractions[age_count], and returns the current star formation
 * rate per year. */
double sfh_compute_mass_fractions(const struct sfh *history, const double *ages, int age_count,
                                  double *fractions);
