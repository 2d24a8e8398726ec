#include "galmap/sed/observer.h"

#include <math.h>

#include "galmap/core/batch.h"

#define QUANTITY(name) quantity_get(model_quantities, name)

constexpr double TEN_PARSECS_PER_MPC = 1e5;

static struct sed_slice_interval *create_intervals(const struct library *library)
{
    const double *z = library->redshifts.items;
    const size_t last_slice = library->redshifts.count - 1, count = MAX(last_slice, 1);
    struct sed_slice_interval *intervals = NEW(struct sed_slice_interval, count);
    for (size_t i = 0; i < count; i++) {
        const double low = z[i], high = z[MIN(i + 1, last_slice)];
        const double modulus = cosmology_compute_distance_modulus(&library->cosmology, low);
        intervals[i] = (struct sed_slice_interval){
            .min_redshift = (float)low,
            .max_redshift = i + 1 < count ? (float)high : INFINITY,
            .inverse_width = high > low ? (float)(1 / (high - low)) : 0,
            .distance_modulus = (float)modulus,
            .distance_modulus_change =
                (float)(cosmology_compute_distance_modulus(&library->cosmology, high) - modulus),
        };
    }
    return intervals;
}

static struct sed_redshift_node *create_nodes(const struct cosmology *cosmology,
                                              const struct sed_slice_interval *intervals,
                                              double steps_per_redshift)
{
    struct sed_redshift_node *nodes = NEW(struct sed_redshift_node, SED_NODE_COUNT);
    int32_t interval = 0;
    for (int i = 0; i < SED_NODE_COUNT; i++) {
        /* The margin covers the rounding of a redshift's node index. */
        while ((i - 0.01) / steps_per_redshift > intervals[interval].max_redshift)
            interval++;
        const double z = fmax(i / steps_per_redshift, 1e-7);
        const double distance = cosmology_compute_comoving_distance(cosmology, z);
        nodes[i] =
            (struct sed_redshift_node){(float)(distance / z * TEN_PARSECS_PER_MPC), interval};
    }
    return nodes;
}

float observer_compute_steps_per_redshift(double max_redshift)
{
    /* With a power of 2, catalogues of similar depth get the same tables, and so the same bits. */
    return (float)(SED_REDSHIFT_STEP_COUNT / exp2(ceil(log2(fmax(max_redshift, 4)))));
}

struct sed_observer observer_create(const struct library *library,
                                    const struct cosmology *cosmology, double max_redshift,
                                    const struct survey_noise *noise, uint64_t seed)
{
    const size_t band_count = library->bands.names.count;
    float *sky_errors = NEW(float, band_count);
    for (size_t b = 0; b < band_count; b++)
        sky_errors[b] =
            isnan(noise->depths[b])
                ? 0
                : (float)(exp10(0.4 * (LIBRARY_MICROJANSKY_ZERO_POINT - noise->depths[b])) / 5);
    struct sed_observer observer = {
        .magnitudes = library->magnitude,
        .slice_stride = library->redshifts.count > 1 ? library->models.count * band_count : 0,
        .band_count = (int)band_count,
        .intervals = create_intervals(library),
        .steps_per_redshift = observer_compute_steps_per_redshift(max_redshift),
        .sky_errors = sky_errors,
        .calibration_error = (float)noise->calibration_error,
        .missing_probability = (float)noise->missing_probability,
        .seed = seed,
    };
    observer.nodes = create_nodes(cosmology, observer.intervals, observer.steps_per_redshift);
    return observer;
}

void observer_free(struct sed_observer *observer)
{
    free((void *)observer->intervals);
    free((void *)observer->nodes);
    free((void *)observer->sky_errors);
    *observer = (struct sed_observer){};
}

struct table survey_create_table(const struct string_list *band_names)
{
    struct table table = {};
    table_add_column(&table, QUANTITY("id"));
    table_add_column(&table, QUANTITY("redshift"));
    for (size_t b = 0; b < band_names->count; b++) {
        const char *name = band_names->items[b];
        table_add_suffixed_column(&table, QUANTITY("f"), name, name);
        table_add_suffixed_column(&table, QUANTITY("e"), name, name);
    }
    table_add_column(&table, QUANTITY("true_model"));
    table_add_column(&table, QUANTITY("true_log_stellar_mass"));
    table_add_column(&table, QUANTITY("true_log_sfr"));
    table_add_column(&table, QUANTITY("true_log_age"));
    table_add_column(&table, QUANTITY("true_ebv"));
    return table;
}

struct sed_survey_columns survey_view_columns(const struct table *table, size_t band_count)
{
    const struct column *truth = table->columns + 2 + 2 * band_count;
    return (struct sed_survey_columns){
        .redshift = table->columns[1].data,
        .fluxes = table->columns[2].data,
        .stride = batch_get_stride(table->row_count),
        .model = truth[0].data,
        .log_stellar_mass = truth[1].data,
        .log_sfr = truth[2].data,
        .log_age = truth[3].data,
        .ebv = truth[4].data,
    };
}
