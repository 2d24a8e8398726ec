#include "galmap/paint/resolution.h"

#include <gsl/gsl_sort_float.h>

#include "completeness.h"
#include "galmap/core/counting_sort.h"
#include "galmap/parallel/comm.h"
#include "satellites.h"

constexpr double COMPLETE_FRACTION = 0.95;
constexpr int SORT_BUCKET_BITS = 12;
constexpr int MARGIN_BIN_COUNT = 3; /* from the peak of a mass function to where it is complete */
constexpr double MAX_DEFICIT_RATIO = 0.8; /* a smaller deficit may be noise or cosmology */

/* Bin 0 holds the halos without mass. */
static int find_peak_bin(const int64_t counts[MASS_GRID_SIZE])
{
    int peak_bin = 1;
    for (int bin = 1; bin < MASS_GRID_SIZE; bin++)
        peak_bin = counts[bin] > counts[peak_bin] ? bin : peak_bin;
    return peak_bin;
}

bool paint_measure_resolved_fractions(const struct context *context,
                                      const struct paint_model *model, const struct table *halos,
                                      float resolved_fractions[MASS_GRID_SIZE])
{
    if (!model->has_mass || !table_find_column(halos, "dm_mass") ||
        !table_find_column(&model->training_set, "stellar_mass"))
        return false;
    int64_t training_counts[MASS_GRID_SIZE] = {}, counts[MASS_GRID_SIZE] = {};
    completeness_count_halos(context, &model->training_set, training_counts);
    completeness_count_halos(context, halos, counts);
    comm_allreduce_sum_array(context->comm, counts, MASS_GRID_SIZE);

    /* The heavier halos give the ratio of the volumes, which the headers may not. */
    const int peak_bin = find_peak_bin(counts), training_peak_bin = find_peak_bin(training_counts);
    double training_sum = 1, sum = 1;
    for (int bin = MAX(peak_bin, training_peak_bin) + MARGIN_BIN_COUNT; bin < MASS_GRID_SIZE;
         bin++) {
        training_sum += (double)training_counts[bin];
        sum += (double)counts[bin];
    }
    for (int bin = 0; bin < MASS_GRID_SIZE; bin++) {
        const double expected = (double)training_counts[bin] * sum / training_sum;
        const double ratio = counts[bin] ? (double)counts[bin] / expected : 0;
        resolved_fractions[bin] = bin < peak_bin && ratio < MAX_DEFICIT_RATIO ? (float)ratio : 1;
    }
    return true;
}

/* Positive floats are ordered as their bits are. */
static size_t get_sort_bucket(float positive_value)
{
    uint32_t bits;
    memcpy(&bits, &positive_value, sizeof bits);
    return bits >> (31 - SORT_BUCKET_BITS);
}

/* Sorts the rows with a positive key by it. Sets *count, and returns their keys followed by their
 * values, which the caller frees. */
static float *sort_positive_keys(const struct context *context, const float *keys,
                                 const float *values, size_t row_count, size_t *count)
{
    constexpr size_t bucket_count = (size_t)1 << SORT_BUCKET_BITS;
    AUTO_FREE size_t *cursors = NEW_ZEROED(size_t, bucket_count);
    AUTO_FREE size_t *offsets = NEW(size_t, bucket_count + 1);
    for (size_t row = 0; row < row_count; row++)
        if (keys[row] > 0)
            cursors[get_sort_bucket(keys[row])]++;
    compute_bucket_offsets(cursors, 1, bucket_count, offsets);
    *count = offsets[bucket_count];
    float *sorted_keys = NEW(float, 2 * *count), *sorted_values = sorted_keys + *count;
    for (size_t row = 0; row < row_count; row++)
        if (keys[row] > 0) {
            const size_t index = cursors[get_sort_bucket(keys[row])]++;
            sorted_keys[index] = keys[row];
            sorted_values[index] = values[row];
        }
#pragma omp parallel for schedule(dynamic) num_threads(context->thread_count)
    for (size_t bucket = 0; bucket < bucket_count; bucket++)
        gsl_sort2_float(sorted_keys + offsets[bucket], 1, sorted_values + offsets[bucket], 1,
                        offsets[bucket + 1] - offsets[bucket]);
    return sorted_keys;
}

double paint_find_complete_stellar_mass(const struct context *context,
                                        const struct paint_model *model,
                                        const float resolved_fractions[MASS_GRID_SIZE],
                                        bool has_satellites)
{
    const struct table *training_set = &model->training_set;
    const float *stellar_masses = table_get_floats(training_set, "stellar_mass");
    const float *masses = table_get_floats(training_set, "dm_mass");
    const struct host_columns hosts = satellite_get_host_columns(training_set);
    AUTO_FREE float *fractions = NEW(float, training_set->row_count);
#pragma omp parallel for num_threads(context->thread_count)
    for (size_t row = 0; row < training_set->row_count; row++) {
        float fraction = resolved_fractions[satellite_find_mass_bin(masses[row])];
        if (has_satellites && satellite_get_host(&hosts, row).distance > 0)
            fraction +=
                (1 - fraction) *
                resolved_fractions[satellite_find_mass_bin(satellite_get_host(&hosts, row).mass)];
        fractions[row] = fraction;
    }
    size_t count;
    AUTO_FREE float *sorted_masses =
        sort_positive_keys(context, stellar_masses, fractions, training_set->row_count, &count);
    const float *sorted_fractions = sorted_masses + count;
    double complete_mass = INFINITY, resolved_count = 0;
    for (size_t i = count; i-- > 0;) {
        resolved_count += sorted_fractions[i];
        if (resolved_count >= COMPLETE_FRACTION * (double)(count - i))
            complete_mass = sorted_masses[i];
    }
    return complete_mass;
}
