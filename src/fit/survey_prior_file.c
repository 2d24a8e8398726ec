#include "survey_prior_file.h"

#include <math.h>

#include "galmap/core/log.h"
#include "galmap/io/table_scan.h"
#include "galmap/parallel/comm.h"
#include "population_prior.h"

/* The histogram's steps in ln(1 + z), which reach LIBRARY_MAX_REDSHIFT, and in log10 Msun. */
constexpr int REDSHIFT_STEP_COUNT = 138;
constexpr double REDSHIFT_STEP = 0.025;
constexpr int MASS_BIN_COUNT = 70;
constexpr double MIN_LOG_MASS = 6;
constexpr double MASS_BIN_WIDTH = 0.1;

/* A redshift bin has at least this many steps and galaxies, unless it is the only one. */
constexpr int MIN_STEPS_PER_BIN = 2;
constexpr int64_t MIN_GALAXIES_PER_BIN = 1000;
constexpr int64_t MIN_GALAXY_COUNT = 100;
constexpr double MIN_REDSHIFT_RANGE = 1e-3;

/* This fraction of a class, at its lowest masses, is not fitted. A magnitude limit, a selection or
 * the simulation's resolution makes it incomplete. */
constexpr double INCOMPLETE_FRACTION = 0.25;

/* The fit starts at this mass bin, of 10^10.5 Msun, or below it, unless that fraction of all
 * classes reaches higher. A few very massive galaxies would otherwise imply a vast number of light
 * ones. */
constexpr int MAX_FIRST_MASS_BIN = 45;

/* The grid of Schechter functions, and Gaussian priors that decide the fit of a sparse class. */
constexpr int SLOPE_COUNT = 51;
constexpr int CHARACTERISTIC_MASS_COUNT = 13;
constexpr double MIN_SLOPE = -1;
constexpr double SLOPE_STEP = 0.05;
constexpr double TYPICAL_SLOPE = -0.3;
constexpr double SLOPE_SIGMA = 0.3;
constexpr double TYPICAL_LOG_MASS = 10.8;
constexpr double LOG_MASS_SIGMA = 0.2;

enum {
    REDSHIFT,
    LOG_MASS,
    LOG_SFR,
    LOG_AGE,
    EBV,
    COLUMN_COUNT
};
static const char *const column_names[COLUMN_COUNT] = {"redshift", "true_log_stellar_mass",
                                                       "true_log_sfr", "true_log_age", "true_ebv"};

typedef int64_t class_histograms[SURVEY_PRIOR_CLASS_COUNT][MASS_BIN_COUNT];

struct survey_histogram {
    double negated_min_redshift, max_redshift;
    int64_t step_counts[REDSHIFT_STEP_COUNT];
    class_histograms counts[REDSHIFT_STEP_COUNT];
};

/* Ignores a galaxy with an unknown value or a mass outside the histogram. */
static void add_galaxies(const float *const *columns, size_t row_count,
                         const double *log_universe_ages, struct survey_histogram *histogram)
{
    for (size_t i = 0; i < row_count; i++) {
        const double z = fmax(columns[REDSHIFT][i], 0), log_mass = columns[LOG_MASS][i];
        const double position = log1p(z) / REDSHIFT_STEP;
        const double mass_bin = (log_mass - MIN_LOG_MASS) / MASS_BIN_WIDTH;
        if (!(position < REDSHIFT_STEP_COUNT && mass_bin >= 0 && mass_bin < MASS_BIN_COUNT) ||
            isnan(columns[REDSHIFT][i] + columns[LOG_SFR][i] + columns[LOG_AGE][i] +
                  columns[EBV][i]))
            continue;
        const int step = (int)position;
        const double *ages = log_universe_ages + step;
        const int class = survey_prior_classify_galaxy(
            columns[LOG_SFR][i] - log_mass, columns[EBV][i], columns[LOG_AGE][i],
            ages[0] + (position - step) * (ages[1] - ages[0]));
        histogram->counts[step][class][(int)mass_bin]++;
        histogram->step_counts[step]++;
        histogram->negated_min_redshift = MAX(histogram->negated_min_redshift, -z);
        histogram->max_redshift = MAX(histogram->max_redshift, z);
    }
}

static bool read_histogram(const struct context *context, const char *path,
                           const struct cosmology *cosmology, struct survey_histogram *histogram,
                           struct error *error)
{
    const struct table_reader_options options = {column_names, COLUMN_COUNT, .is_scan_only = true};
    const struct string_list paths = {1, &path};
    AUTO_RELEASE(table_reader_close)
    struct table_reader *reader = table_reader_open(context, &paths, &options, error);
    if (!reader)
        return false;
    for (int c = 0; c < COLUMN_COUNT; c++)
        if (!table_reader_has_column(reader, column_names[c]))
            return error_set(error,
                             "%s: has no column %s; prior.population takes a survey that `observe` "
                             "wrote",
                             path, column_names[c]);
    double log_universe_ages[REDSHIFT_STEP_COUNT + 1];
    for (int step = 0; step <= REDSHIFT_STEP_COUNT; step++)
        log_universe_ages[step] =
            log10(cosmology_compute_age(cosmology, expm1(step * REDSHIFT_STEP)));

    AUTO_RELEASE(table_scan_free) struct table_scan *scan = table_scan_new_local(reader);
    size_t indices[COLUMN_COUNT];
    for (int c = 0; c < COLUMN_COUNT; c++)
        indices[c] =
            table_scan_add_column(scan, (struct column_request){column_names[c], TYPE_FLOAT});
    histogram->negated_min_redshift = -INFINITY;
    for (size_t row_count; (row_count = table_scan_read_batch(scan, error));) {
        const float *columns[COLUMN_COUNT];
        for (int c = 0; c < COLUMN_COUNT; c++)
            columns[c] = table_scan_get_values(scan, indices[c]);
        add_galaxies(columns, row_count, log_universe_ages, histogram);
    }
    if (!table_scan_check_error(scan, error))
        return false;
    comm_allreduce_max_array(context->comm, &histogram->negated_min_redshift, 1);
    comm_allreduce_max_array(context->comm, &histogram->max_redshift, 1);
    comm_allreduce_sum_array(context->comm, histogram->step_counts, REDSHIFT_STEP_COUNT);
    comm_allreduce_sum_array(context->comm, (int64_t *)histogram->counts,
                             sizeof histogram->counts / sizeof(int64_t));
    return true;
}

/* A Schechter function of the grid, with a log_density of 0. */
struct trial_function {
    struct schechter_function function;
    double log_prior;
    double log_densities[MASS_BIN_COUNT];
    double log_integrals[MASS_BIN_COUNT]; /* over ln M, from the start of each bin upwards */
};

constexpr int TRIAL_COUNT = SLOPE_COUNT * CHARACTERISTIC_MASS_COUNT;

static struct trial_function *create_trial_functions()
{
    struct trial_function *trials = NEW(struct trial_function, TRIAL_COUNT);
    const double log_mass_step =
        (SURVEY_PRIOR_MAX_LOG_CHARACTERISTIC_MASS - SURVEY_PRIOR_MIN_LOG_CHARACTERISTIC_MASS) /
        (CHARACTERISTIC_MASS_COUNT - 1);
    for (int t = 0; t < TRIAL_COUNT; t++) {
        const int mass_index = t / SLOPE_COUNT;
        const double slope = MIN_SLOPE + SLOPE_STEP * (t % SLOPE_COUNT);
        const double log_mass =
            SURVEY_PRIOR_MIN_LOG_CHARACTERISTIC_MASS + log_mass_step * mass_index;
        struct trial_function *trial = &trials[t];
        trial->function = (struct schechter_function){0, slope, log_mass};
        trial->log_prior = -0.5 * (pow((slope - TYPICAL_SLOPE) / SLOPE_SIGMA, 2) +
                                   pow((log_mass - TYPICAL_LOG_MASS) / LOG_MASS_SIGMA, 2));
        double integral = 0;
        for (int bin = MASS_BIN_COUNT - 1; bin >= 0; bin--) {
            trial->log_densities[bin] = schechter_compute_log_density(
                trial->function, MIN_LOG_MASS + (bin + 0.5) * MASS_BIN_WIDTH);
            integral += exp(trial->log_densities[bin]) * MASS_BIN_WIDTH * M_LN10;
            trial->log_integrals[bin] = log(integral);
        }
    }
    return trials;
}

static double sum_counts(const int64_t *counts, int first_bin)
{
    double sum = 0;
    for (int bin = first_bin; bin < MASS_BIN_COUNT; bin++)
        sum += (double)counts[bin];
    return sum;
}

/* The first mass bin above the INCOMPLETE_FRACTION of counts[mass bin]. */
static int find_first_complete_bin(const int64_t *counts)
{
    double remaining_count = INCOMPLETE_FRACTION * sum_counts(counts, 0);
    int bin = 0;
    while ((double)counts[bin] / 2 < remaining_count)
        remaining_count -= (double)counts[bin++];
    return bin;
}

/* The most probable Schechter function for counts[mass bin], as dN / d ln M. */
static struct mass_densities fit_mass_function(const struct trial_function *trials,
                                               const int64_t *counts, int max_first_bin)
{
    const int first = MIN(find_first_complete_bin(counts), max_first_bin);
    const double count = sum_counts(counts, first);
    struct mass_densities densities = {};
    if (count == 0)
        return densities;

    const struct trial_function *best = trials;
    double max_score = -INFINITY;
    for (const struct trial_function *trial = trials; trial < trials + TRIAL_COUNT; trial++) {
        double score = trial->log_prior - count * trial->log_integrals[first];
        for (int bin = first; bin < MASS_BIN_COUNT; bin++)
            score += (double)counts[bin] * trial->log_densities[bin];
        if (score > max_score) {
            max_score = score;
            best = trial;
        }
    }
    for (int i = 0; i < SURVEY_PRIOR_MASS_COUNT; i++)
        densities.values[i] =
            count * exp(schechter_compute_log_density(best->function, SURVEY_PRIOR_LOG_MASSES[i]) -
                        best->log_integrals[first]);
    return densities;
}

/* Fits the histogram's `steps`, as dN / d ln M per unit of the returned volume. */
static double fit_bin(const struct survey_histogram *histogram, const struct trial_function *trials,
                      const struct cosmology *cosmology, struct range steps,
                      struct survey_prior_bin *bin)
{
    const int64_t end = steps.first + steps.count;
    const double low =
        fmax(expm1((double)steps.first * REDSHIFT_STEP), -histogram->negated_min_redshift);
    const double high = fmin(expm1((double)end * REDSHIFT_STEP), histogram->max_redshift);
    const double volume = pow(cosmology_compute_comoving_distance(cosmology, high), 3) -
                          pow(cosmology_compute_comoving_distance(cosmology, low), 3);
    double galaxy_count = 0, position_sum = 0;
    for (int64_t step = steps.first; step < end; step++) {
        galaxy_count += (double)histogram->step_counts[step];
        position_sum += (double)histogram->step_counts[step] * ((double)step + 0.5);
    }
    bin->redshift = expm1(position_sum / galaxy_count * REDSHIFT_STEP);
    class_histograms counts = {};
    int64_t total_counts[MASS_BIN_COUNT] = {};
    for (int64_t step = steps.first; step < end; step++)
        for (int class = 0; class < SURVEY_PRIOR_CLASS_COUNT; class++)
            for (int mass_bin = 0; mass_bin < MASS_BIN_COUNT; mass_bin++) {
                counts[class][mass_bin] += histogram->counts[step][class][mass_bin];
                total_counts[mass_bin] += histogram->counts[step][class][mass_bin];
            }
    const int max_first_bin = MAX(find_first_complete_bin(total_counts), MAX_FIRST_MASS_BIN);
    for (int class = 0; class < SURVEY_PRIOR_CLASS_COUNT; class++) {
        bin->classes[class] = fit_mass_function(trials, counts[class], max_first_bin);
        for (int i = 0; i < SURVEY_PRIOR_MASS_COUNT; i++)
            bin->classes[class].values[i] /= volume;
    }
    return volume;
}

/* Scales the survey so that it has as many galaxies of 1e10 Msun as the built-in prior has in the
 * same volume. Its area is then not needed. */
static void normalise_prior(struct survey_prior *prior, const double *volumes)
{
    constexpr int REFERENCE_MASS_INDEX = 1;
    double survey_count = 0, builtin_count = 0;
    for (size_t b = 0; b < prior->bin_count; b++) {
        const struct survey_prior_bin *bin = &prior->bins[b];
        builtin_count +=
            volumes[b] * fit_compute_population_density(
                             bin->redshift, SURVEY_PRIOR_LOG_MASSES[REFERENCE_MASS_INDEX]);
        for (int class = 0; class < SURVEY_PRIOR_CLASS_COUNT; class++)
            survey_count += volumes[b] * bin->classes[class].values[REFERENCE_MASS_INDEX];
    }
    for (size_t b = 0; b < prior->bin_count; b++)
        for (int class = 0; class < SURVEY_PRIOR_CLASS_COUNT; class++)
            for (int i = 0; i < SURVEY_PRIOR_MASS_COUNT; i++)
                prior->bins[b].classes[class].values[i] *= builtin_count / survey_count;
}

static struct survey_prior *fit_histogram(const struct survey_histogram *histogram,
                                          int64_t galaxy_count, const struct cosmology *cosmology)
{
    struct survey_prior *prior =
        memory_new_zeroed(1, sizeof *prior + REDSHIFT_STEP_COUNT * sizeof(struct survey_prior_bin));
    prior->min_redshift = -histogram->negated_min_redshift;
    prior->max_redshift = histogram->max_redshift;
    AUTO_FREE struct trial_function *trials = create_trial_functions();
    double volumes[REDSHIFT_STEP_COUNT];
    struct range steps = {(int64_t)(log1p(prior->min_redshift) / REDSHIFT_STEP), 0};
    for (int64_t bin_galaxy_count = 0, remaining_count = galaxy_count; remaining_count > 0;) {
        const int64_t step_count = histogram->step_counts[steps.first + steps.count++];
        bin_galaxy_count += step_count;
        remaining_count -= step_count;
        if (remaining_count > 0 &&
            (steps.count < MIN_STEPS_PER_BIN ||
             MIN(bin_galaxy_count, remaining_count) < MIN_GALAXIES_PER_BIN ||
             expm1((double)(steps.first + steps.count + 1) * REDSHIFT_STEP) > prior->max_redshift))
            continue;
        volumes[prior->bin_count] =
            fit_bin(histogram, trials, cosmology, steps, &prior->bins[prior->bin_count]);
        prior->bin_count++;
        steps = (struct range){steps.first + steps.count, 0};
        bin_galaxy_count = 0;
    }
    normalise_prior(prior, volumes);
    return prior;
}

struct survey_prior *survey_prior_read_file(const struct context *context, const char *path,
                                            const struct cosmology *cosmology,
                                            double builtin_weight, struct error *error)
{
    AUTO_FREE struct survey_histogram *histogram = NEW_ZEROED(struct survey_histogram, 1);
    if (!read_histogram(context, path, cosmology, histogram, error))
        return nullptr;
    int64_t galaxy_count = 0;
    for (int step = 0; step < REDSHIFT_STEP_COUNT; step++)
        galaxy_count += histogram->step_counts[step];
    if (galaxy_count < MIN_GALAXY_COUNT)
        error_set(error,
                  "%s: has %lld galaxies above 1e%g Msun, but a prior needs at least %lld; "
                  "observe a larger light cone",
                  path, (long long)galaxy_count, MIN_LOG_MASS, (long long)MIN_GALAXY_COUNT);
    else if (histogram->max_redshift + histogram->negated_min_redshift < MIN_REDSHIFT_RANGE)
        error_set(error,
                  "%s: all its galaxies are at the redshift %g, but a prior needs a range; observe "
                  "a light cone",
                  path, histogram->max_redshift);
    if (error->status)
        return nullptr;
    struct survey_prior *prior = fit_histogram(histogram, galaxy_count, cosmology);
    prior->builtin_weight = builtin_weight;
    log_info(context,
             "the prior is that of %lld galaxies in %s, at redshifts %.3g to %.3g, plus %g times "
             "the built-in one, which alone applies at other redshifts",
             (long long)galaxy_count, path, prior->min_redshift, prior->max_redshift,
             builtin_weight);
    return prior;
}
