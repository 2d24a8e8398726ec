#include "galmap/paint/training_set.h"

#include <gsl/gsl_statistics_float.h>

#include "galmap/forest/predictor.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/table_exchange.h"
#include "sample.h"

/* Jo and Kim (2019), section 2.5.1: dm_mass >= 1e9 Msun, stellar_mass > 0 and gas_mass > 0. */
static bool apply_paper_cuts(const struct context *context, struct table *halos, const char *path,
                             struct error *error)
{
    const float *dm_mass = table_get_floats(halos, "dm_mass");
    const float *stellar_mass = table_get_floats(halos, "stellar_mass");
    const float *gas_mass = table_get_floats(halos, "gas_mass");
    AUTO_FREE bool *is_selected = NEW(bool, halos->row_count);
    for (size_t i = 0; i < halos->row_count; i++)
        is_selected[i] = (!dm_mass || dm_mass[i] >= 1e9f) &&
                         (!stellar_mass || stellar_mass[i] > 0) && (!gas_mass || gas_mass[i] > 0);
    const struct table selected = sample_copy_rows(context, halos, is_selected);
    log_info(context, "the paper's cuts keep %zu of %zu halos", selected.row_count,
             halos->row_count);
    table_free(halos);
    *halos = selected;
    if (halos->row_count == 0)
        return error_set(
            error,
            "%s: no halo passes the paper's cuts (dm_mass >= 1e9 Msun, stellar_mass > 0 and "
            "gas_mass > 0); check the units, or use method: default",
            path);
    return true;
}

/* Subfind gives SubhaloFlag 0 to clumps that formed within a galaxy, such as fragments of a disc.
 */
static bool remove_flagged_clumps(const struct context *context, struct table *halos,
                                  const char *path, struct error *error)
{
    const float *flags = table_get_floats(halos, "subhalo_flag");
    if (!flags)
        return true;
    AUTO_FREE size_t *rows = NEW(size_t, halos->row_count);
    size_t count = 0;
    for (size_t i = 0; i < halos->row_count; i++)
        if (flags[i] != 0)
            rows[count++] = i;
    if (count == 0)
        return error_set(
            error, "%s: subhalo_flag is 0 for all halos, so none is a galaxy; check that column",
            path);
    if (count < halos->row_count) {
        log_info(context, "omitting %zu subhalos with subhalo_flag 0, which are not galaxies",
                 halos->row_count - count);
        table_select_rows(halos, rows, count, context->thread_count);
    }
    return true;
}

/* Catalogues use various placeholders, including 0, for the magnitudes of halos without stars. */
static void mask_starless_magnitudes(const struct context *context, struct table *halos)
{
    const float *stellar_mass = table_get_floats(halos, "stellar_mass");
    if (!stellar_mass)
        return;
#pragma omp parallel for schedule(dynamic) num_threads(context->thread_count)
    for (size_t c = 0; c < halos->column_count; c++) {
        float *values = halos->columns[c].data;
        if (paint_is_magnitude(halos->columns[c].quantity.name))
            for (size_t i = 0; i < halos->row_count; i++)
                values[i] = stellar_mass[i] > 0 ? values[i] : NAN;
    }
}

static void warn_if_mass_is_implausible(const struct context *context, const struct table *halos,
                                        const char *path)
{
    static const char *const names[] = {"dm_mass", "gas_mass", "stellar_mass", "bh_mass"};
    for (size_t n = 0; n < COUNT_OF(names); n++) {
        const float *masses = table_get_floats(halos, names[n]);
        float max_mass = 0;
        const size_t row_count = masses ? halos->row_count : 0;
#pragma omp parallel for reduction(max : max_mass) num_threads(context->thread_count)
        for (size_t i = 0; i < row_count; i++)
            max_mass = MAX(max_mass, masses[i]);
        if (max_mass > 0 && max_mass < 1e5f)
            log_warning(
                context,
                "%s: the maximum %s is only %.3g Msun; if the column is logarithmic, convert it to "
                "linear values, and if it has another unit, specify that in halos.columns",
                path, names[n], max_mass);
    }
}

bool paint_gather_training_halos(const struct context *context, struct halo_catalogue *catalogue,
                                 const char *path, const struct paint_method *method,
                                 struct table *halos, struct error *error)
{
    if (catalogue->total_row_count == 0 || catalogue->total_row_count > FOREST_MAX_ROWS)
        return error_set(error, "%s: has %lld halos, but training requires 1 to %d", path,
                         (long long)catalogue->total_row_count, FOREST_MAX_ROWS);
    *halos = catalogue->halos;
    catalogue->halos = (struct table){};
    table_allgather_rows(context, halos);
    if (!remove_flagged_clumps(context, halos, path, error))
        return false;
    mask_starless_magnitudes(context, halos);
    warn_if_mass_is_implausible(context, halos, path);
    return !method->applies_paper_cuts || apply_paper_cuts(context, halos, path, error);
}

void paint_split_test_set(const struct context *context, const struct table *halos,
                          double test_fraction, uint64_t seed, struct table *training_set,
                          struct table *test_set)
{
    *training_set =
        sample_split_rows(context, halos, test_fraction, seed, FOREST_RANDOM_TEST_ROWS, test_set);
}

bool paint_has_nonzero_values(const struct table *halos, const char *name)
{
    const float *values = table_get_floats(halos, name);
    for (size_t i = 0; i < halos->row_count; i++)
        if (isfinite(values[i]) && values[i] != 0)
            return true;
    return false;
}

double paint_measure_main_sequence(const struct table *halos)
{
    const size_t min_count = 30;
    const float *masses = table_get_floats(halos, "stellar_mass"),
                *sfr = table_get_floats(halos, "sfr");
    AUTO_FREE float *ratios = NEW(float, halos->row_count);
    size_t count = 0;
    for (size_t row = 0; row < halos->row_count && masses && sfr; row++)
        if (masses[row] > 1e9f && masses[row] < 3e10f && sfr[row] > 0)
            ratios[count++] = sfr[row] / masses[row];
    return count >= min_count ? gsl_stats_float_median(ratios, 1, count) : NAN;
}

double paint_find_min_halo_mass(const struct context *context, const struct table *halos)
{
    const float *masses = table_get_floats(halos, "dm_mass");
    const size_t row_count = masses ? halos->row_count : 0;
    float local_min = INFINITY;
#pragma omp simd reduction(min : local_min)
    for (size_t i = 0; i < row_count; i++)
        local_min = MIN(local_min, masses[i]);
    double min_mass = local_min;
    comm_allreduce_min_array(context->comm, &min_mass, 1);
    return isfinite(min_mass) ? min_mass : NAN;
}

struct paint_training_size paint_estimate_training_size(const struct context *context,
                                                        const struct paint_method *method,
                                                        const struct paint_training_config *config,
                                                        size_t row_count, bool has_test_set)
{
    const size_t tree_count = config->forest.tree_count, target_count = config->targets.count;
    const size_t member_count = row_count * tree_count;
    const size_t leaf_count = member_count / (size_t)config->forest.min_leaf_size * 3 / 4;
    const double forest_count = method->has_forest_per_target ? (double)target_count : 1;
    const size_t targets_per_forest = method->has_forest_per_target ? 1 : target_count;

    const double table_bytes = 4 * (double)(row_count * (config->inputs.count + target_count + 7));
    const double builder_bytes = table_bytes * context->thread_count;
    const double stored_bytes = forest_count * (4 * (double)member_count + 17 * (double)leaf_count);
    /* Forests remain distributed unless they are used for prediction. */
    const double forest_bytes =
        has_test_set || method->has_second_stage
            ? forest_count * forest_estimate_memory(member_count, leaf_count, targets_per_forest)
            : stored_bytes / (double)MIN((size_t)comm_get_size(context->comm), tree_count);
    return (struct paint_training_size){3 * table_bytes + builder_bytes + forest_bytes,
                                        table_bytes + stored_bytes};
}
