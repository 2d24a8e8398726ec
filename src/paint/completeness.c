#include "completeness.h"

#include "galmap/kernels/simd/column_math.h"
#include "galmap/parallel/comm.h"

constexpr int BLOCK_SIZE = 4096;
constexpr int NORMALISATION_BIN_COUNT = 5; /* over which the two mass functions are normalised */

void completeness_count_halos(const struct context *context, const struct table *halos,
                              int64_t counts[MASS_GRID_SIZE])
{
    const size_t row_count = halos->row_count;
    const float *masses = table_get_floats(halos, "dm_mass");
#pragma omp parallel for reduction(+ : counts[ : MASS_GRID_SIZE])                                  \
    num_threads(context->thread_count) if (row_count > 100000)
    for (size_t first = 0; first < row_count; first += BLOCK_SIZE) {
        float log_masses[BLOCK_SIZE];
        const size_t count = MIN(BLOCK_SIZE, row_count - first);
        KERNEL_CALL(context->isa, column_compute_log10)(masses + first, count, log_masses);
        for (size_t i = 0; i < count; i++)
            counts[mass_grid_find_bin(log_masses[i])]++;
    }
}

/* The first bin with at least half of the maximum count. Bin 0 holds halos without mass. */
static int find_half_maximum_bin(const int64_t counts[MASS_GRID_SIZE])
{
    int64_t max_count = 0;
    for (int bin = 1; bin < MASS_GRID_SIZE; bin++)
        max_count = MAX(max_count, counts[bin]);
    int bin = 1;
    while (2 * counts[bin] < max_count)
        bin++;
    return bin;
}

/* The first bin below `complete_bin` whose starless fraction is similar to that of `complete_bin`,
 * which shows that it was not selected on stellar mass; `complete_bin` if there is none. */
static int find_first_unbiased_bin(const struct table *training_set,
                                   const int64_t counts[MASS_GRID_SIZE], int complete_bin)
{
    const float *masses = table_get_floats(training_set, "dm_mass");
    const float *stellar_masses = table_get_floats(training_set, "stellar_mass");
    int64_t starless_counts[MASS_GRID_SIZE] = {};
    for (size_t i = 0; i < training_set->row_count && stellar_masses; i++)
        starless_counts[mass_grid_find_bin(portable_log10f(masses[i]))] += stellar_masses[i] == 0;
    const double reference_fraction =
        (double)starless_counts[complete_bin] / (double)MAX(counts[complete_bin], 1);
    for (int bin = 1; bin < complete_bin; bin++)
        if (starless_counts[bin] > 2 &&
            (double)starless_counts[bin] > 0.8 * reference_fraction * (double)counts[bin] &&
            starless_counts[bin] > counts[bin] / 20)
            return bin;
    return complete_bin;
}

struct training_mass_function completeness_measure_training(const struct context *context,
                                                            const struct table *training_set)
{
    struct training_mass_function training = {};
    const int64_t *counts = training.counts;
    completeness_count_halos(context, training_set, training.counts);
    int bin = find_half_maximum_bin(counts);
    /* A sharp cut in dm_mass leaves one bin partly filled, but unbiased. */
    if (bin > 1 && counts[bin - 2] == 0 && counts[bin - 1] > 0)
        bin--;
    training.complete_bin = find_first_unbiased_bin(training_set, counts, bin);
    return training;
}

float completeness_measure_fractions(const struct context *context,
                                     const struct training_mass_function *training,
                                     const struct table *halos, float fractions[MASS_GRID_SIZE])
{
    const int64_t *training_counts = training->counts;
    int64_t catalogue_counts[MASS_GRID_SIZE] = {};
    completeness_count_halos(context, halos, catalogue_counts);
    comm_allreduce_sum_array(context->comm, catalogue_counts, MASS_GRID_SIZE);

    const int half_maximum_bin = find_half_maximum_bin(training_counts);
    double training_sum = 0, catalogue_sum = 1;
    for (int bin = half_maximum_bin;
         bin < MIN(half_maximum_bin + NORMALISATION_BIN_COUNT, MASS_GRID_SIZE); bin++) {
        training_sum += (double)training_counts[bin];
        catalogue_sum += (double)catalogue_counts[bin];
    }
    const double scale = training_sum / catalogue_sum;

    float complete_log_mass = -INFINITY;
    for (int bin = 0; bin < MASS_GRID_SIZE; bin++) {
        const double actual = (double)training_counts[bin],
                     expected = (double)catalogue_counts[bin];
        /* A deficit of at least a factor of 2, allowing 3 Poisson deviations in both counts. */
        const bool is_incomplete =
            bin < training->complete_bin &&
            2 * (actual + 3 * sqrt(actual) + 3) < scale * (expected - 3 * sqrt(expected));
        fractions[bin] = is_incomplete ? (float)(actual / (scale * expected)) : 1;
        if (is_incomplete)
            complete_log_mass = mass_grid_get_log_mass(bin + 1);
    }
    return complete_log_mass;
}

float completeness_find_unbiased_mass(const int64_t counts[MASS_GRID_SIZE])
{
    constexpr int MAX_MARGIN_BIN_COUNT = 5;
    int64_t total_count = 0;
    for (int bin = 1; bin < MASS_GRID_SIZE; bin++)
        total_count += counts[bin];

    /* The bias extends further above the half maximum than the lightest 1% lie below it. */
    const int half_maximum_bin = find_half_maximum_bin(counts);
    int tail_bin = 1;
    for (int64_t sum = counts[1]; 100 * sum < total_count; sum += counts[tail_bin])
        tail_bin++;
    const int width = half_maximum_bin - tail_bin;
    return width > 0
               ? mass_grid_get_log_mass(half_maximum_bin + MIN(2 + width, MAX_MARGIN_BIN_COUNT))
               : -INFINITY;
}
