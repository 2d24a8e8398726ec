#include "sample.h"

#include "galmap/core/memory.h"
#include "galmap/kernels/random.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/table_exchange.h"

constexpr int MASS_BIN_COUNT = 512;
constexpr int MIN_PARALLEL_ROWS = 10000;

struct table sample_copy_rows(const struct context *context, const struct table *halos,
                              const bool *is_selected)
{
    AUTO_FREE size_t *indices = NEW(size_t, halos->row_count + 1);
    struct table sample = {};
    for (size_t row = 0; row < halos->row_count; row++) {
        indices[sample.row_count] = row;
        sample.row_count += !is_selected || is_selected[row];
    }
    for (size_t c = 0; c < halos->column_count; c++)
        table_add_vector_column(&sample, &halos->columns[c].quantity, halos->columns[c].width);
#pragma omp parallel for num_threads(context->thread_count) if (sample.row_count >                 \
                                                                    MIN_PARALLEL_ROWS)
    for (size_t c = 0; c < halos->column_count; c++) {
        const size_t size = column_get_row_size(&halos->columns[c]), row_count = sample.row_count;
        const size_t *source_rows = indices;
        const char *source = halos->columns[c].data;
        char *destination = sample.columns[c].data;
        for (size_t i = 0; i < row_count; i++)
            copy_value(destination + i * size, source + source_rows[i] * size, size);
    }
    return sample;
}

struct table sample_split_rows(const struct context *context, const struct table *halos,
                               double fraction, uint64_t seed, uint32_t purpose,
                               struct table *held_out)
{
    const size_t row_count = halos->row_count;
    const int64_t *ids = table_get_int64s(halos, "id");
    AUTO_FREE bool *is_selected = NEW(bool, row_count);
#pragma omp parallel for num_threads(context->thread_count) if (row_count > MIN_PARALLEL_ROWS)
    for (size_t row = 0; row < row_count; row++) {
        const struct random_bits bits = random_generate_bits(seed, purpose, ids[row], 0);
        is_selected[row] = random_get_uniform(bits.word[0]) < fraction;
    }
    *held_out = sample_copy_rows(context, halos, is_selected);
    for (size_t row = 0; row < row_count; row++)
        is_selected[row] = !is_selected[row];
    return sample_copy_rows(context, halos, is_selected);
}

/* The float's exponent and leading mantissa bit: two bins per factor of two. */
static size_t get_mass_bin(const float *masses, size_t row)
{
    uint32_t bits = 0;
    if (masses)
        memcpy(&bits, &masses[row], sizeof bits);
    return bits >> 22 & (MASS_BIN_COUNT - 1);
}

/* A uniform deviate in [0, 1) from SplitMix (Steele, Lea and Flood 2014). It runs on every halo of
 * a box, where Philox would take a measurable time. */
static double generate_uniform(int64_t id)
{
    uint64_t bits = ((uint64_t)id + 1) * 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    return (uint32_t)((bits ^ bits >> 27) * 0x94d049bb133111ebu >> 32) * 0x1p-32;
}

static void count_rows_by_mass(const struct context *context, const struct table *halos,
                               bool is_distributed, int64_t counts[MASS_BIN_COUNT])
{
    const size_t row_count = halos->row_count;
    const float *masses = table_get_floats(halos, "dm_mass");
#pragma omp parallel for reduction(+ : counts[ : MASS_BIN_COUNT])                                  \
    num_threads(context->thread_count) if (row_count > MIN_PARALLEL_ROWS)
    for (size_t row = 0; row < row_count; row++)
        counts[get_mass_bin(masses, row)]++;
    if (is_distributed)
        comm_allreduce_sum_array(context->comm, counts, MASS_BIN_COUNT);
}

double *sample_compute_weights(const struct context *context, const struct table *halos,
                               const struct table *sample, bool is_distributed)
{
    int64_t counts[MASS_BIN_COUNT] = {}, sample_counts[MASS_BIN_COUNT] = {};
    count_rows_by_mass(context, halos, is_distributed, counts);
    count_rows_by_mass(context, sample, false, sample_counts);
    const float *masses = table_get_floats(sample, "dm_mass");
    double *weights = NEW(double, sample->row_count);
    for (size_t row = 0; row < sample->row_count; row++) {
        const size_t bin = get_mass_bin(masses, row);
        weights[row] = (double)counts[bin] / (double)sample_counts[bin];
    }
    return weights;
}

struct table sample_stratify_by_mass(const struct context *context, const struct table *halos,
                                     int64_t max_rows_per_bin, bool is_distributed)
{
    const size_t row_count = halos->row_count;
    const int64_t *ids = table_get_int64s(halos, "id");
    const float *masses = table_get_floats(halos, "dm_mass");
    int64_t counts[MASS_BIN_COUNT] = {};
    count_rows_by_mass(context, halos, is_distributed, counts);

    AUTO_FREE bool *is_selected = NEW(bool, row_count);
#pragma omp parallel for num_threads(context->thread_count) if (row_count > MIN_PARALLEL_ROWS)
    for (size_t row = 0; row < row_count; row++)
        is_selected[row] = generate_uniform(ids[row]) * (double)counts[get_mass_bin(masses, row)] <
                           (double)max_rows_per_bin;
    struct table sample = sample_copy_rows(context, halos, is_selected);
    if (is_distributed)
        table_allgather_rows(context, &sample);
    return sample;
}
