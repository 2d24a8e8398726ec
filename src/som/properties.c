#include "galmap/som/properties.h"

#include <math.h>
#include <string.h>

#include "galmap/core/memory.h"
#include "galmap/core/range.h"
#include "galmap/core/string.h"

constexpr int MAX_AXIS_VALUES = 1024;

/* log10(SFR) of a model with SFR = 0. */
constexpr double MIN_LOG_SFR = -99;

/* In dex. A weighted library's smooth histories stand for real ones, which fluctuate about them. */
constexpr float HISTORY_MASS_HALF_WIDTH = 0.075f;
constexpr float HISTORY_SFR_HALF_WIDTH = 0.3f;
/* Young stars outshine old ones, so the half-width of the mass grows by OUTSHINING_HALF_WIDTH over
 * the decade of sSFR above MIN_OUTSHINING_LOG_SSFR. */
constexpr float OUTSHINING_HALF_WIDTH = 0.125f;
constexpr float MIN_OUTSHINING_LOG_SSFR = -8.5f;

/* Returns the first index whose value is >= `value`, or axis->count. */
static size_t find_lower_bound(const struct som_axis *axis, double value)
{
    size_t low = 0, high = axis->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (axis->values[middle] < value)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Ignores NaN. */
static struct som_axis build_axis(const double *values, size_t count)
{
    struct som_axis axis = {0, NEW(double, MAX_AXIS_VALUES), INFINITY, -INFINITY};
    bool is_grid = true;
    for (size_t i = 0; i < count; i++) {
        if (isnan(values[i]) || (i > 0 && values[i] == values[i - 1]))
            continue;
        axis.min = MIN(axis.min, values[i]);
        axis.max = MAX(axis.max, values[i]);
        if (!is_grid)
            continue;
        size_t index = find_lower_bound(&axis, values[i]);
        if (index < axis.count && axis.values[index] == values[i])
            continue;
        is_grid = axis.count < MAX_AXIS_VALUES;
        if (is_grid) {
            memmove(axis.values + index + 1, axis.values + index,
                    (axis.count++ - index) * sizeof(double));
            axis.values[index] = values[i];
        }
    }
    if (!is_grid)
        axis.count = 0;
    return axis;
}

/* Returns half the distance from `value`, which is on the axis, to its nearest neighbour. */
static double compute_half_step(const struct som_axis *axis, double value)
{
    if (axis->count < 2)
        return 0;
    size_t index = MIN(find_lower_bound(axis, value - 1e-12), axis->count - 1);
    double lower_step = index > 0 ? value - axis->values[index - 1] : INFINITY;
    double upper_step = index + 1 < axis->count ? axis->values[index + 1] - value : INFINITY;
    return MIN(lower_step, upper_step) / 2;
}

static double compute_max_log_ssfr(const struct library_models *models, int thread_count)
{
    double max_ssfr = 0;
#pragma omp parallel for reduction(max : max_ssfr) num_threads(thread_count)
    for (size_t m = 0; m < models->count; m++)
        max_ssfr =
            fmax(max_ssfr, fmax(models->sfr[m], pow(10, MIN_LOG_SFR)) / models->stellar_mass[m]);
    return log10(max_ssfr);
}

bool som_properties_init(const struct context *context, struct som_properties *properties,
                         const struct library *library, struct error *error)
{
    const struct library_models *models = &library->models;
    *properties = (struct som_properties){
        .scaled_mask =
            1 << SOM_PROPERTY_MASS | 1 << SOM_PROPERTY_FORMED_MASS | 1 << SOM_PROPERTY_SFR,
        .max_log_ssfr = compute_max_log_ssfr(models, context->thread_count),
    };
    struct som_axis *axes[] = {&properties->log_age, &properties->ebv, &properties->metallicity};
    const double *axis_values[] = {models->age, models->ebv, models->metallicity};
#pragma omp parallel for num_threads(context->thread_count)
    for (size_t i = 0; i < COUNT_OF(axes); i++)
        *axes[i] = build_axis(axis_values[i], models->count);
    struct som_axis *log_age = &properties->log_age;
    for (size_t i = 0; i < log_age->count; i++)
        log_age->values[i] = log10(log_age->values[i]);
    log_age->min = log10(log_age->min);
    log_age->max = log10(log_age->max);

    bool has_metallicity = properties->metallicity.min < properties->metallicity.max;
    for (size_t m = 0; has_metallicity && m < models->count; m++)
        has_metallicity = !isnan(models->metallicity[m]);
    properties->count = properties->first_rest_band = SOM_PROPERTY_METALLICITY + has_metallicity;

    const struct string_list *rest_bands = &library->rest_bands.names;
    size_t max_rest_band_count = FIT_MAX_PROPERTIES - properties->first_rest_band;
    if (rest_bands->count > max_rest_band_count)
        return error_set(error,
                         "the library has %zu rest-frame bands, but a fit supports at most %zu; "
                         "rebuild it with fewer `rest_filters`",
                         rest_bands->count, max_rest_band_count);
    properties->rest_band_columns = NEW(char *, rest_bands->count);
    for (size_t b = 0; b < rest_bands->count; b++) {
        properties->rest_band_columns[b] =
            string_make_column_name("rest_mag_", rest_bands->items[b]);
        properties->scaled_mask |= (uint64_t)1 << properties->count++;
    }
    return true;
}

void som_properties_free(struct som_properties *properties)
{
    for (int b = 0; b < properties->count - properties->first_rest_band; b++)
        free(properties->rest_band_columns[b]);
    free(properties->rest_band_columns);
    free(properties->log_age.values);
    free(properties->ebv.values);
    free(properties->metallicity.values);
    *properties = (struct som_properties){};
}

struct quantity som_properties_get_quantity(const struct som_properties *properties, int property)
{
    static const char *const names[] = {
        [SOM_PROPERTY_MASS] = "log_stellar_mass",
        [SOM_PROPERTY_FORMED_MASS] = "log_formed_mass",
        [SOM_PROPERTY_SFR] = "log_sfr",
        [SOM_PROPERTY_SSFR] = "log_ssfr",
        [SOM_PROPERTY_AGE] = "log_age",
        [SOM_PROPERTY_EBV] = "ebv",
        [SOM_PROPERTY_METALLICITY] = "metallicity",
    };
    if (property < properties->first_rest_band)
        return *quantity_get(property_quantities, names[property]);
    struct quantity quantity = *quantity_get(property_quantities, "rest_mag");
    quantity.name = properties->rest_band_columns[property - properties->first_rest_band];
    return quantity;
}

struct som_model_values som_model_values_new(const struct context *context,
                                             const struct som_properties *properties,
                                             const struct library *library)
{
    const struct library_models *models = &library->models;
    size_t property_count = properties->count;
    size_t rest_band_count = property_count - properties->first_rest_band;
    struct som_model_values values = {NEW(float, models->count * property_count),
                                      NEW_ZEROED(float, models->count * property_count)};
#pragma omp parallel for num_threads(context->thread_count)
    for (size_t m = 0; m < models->count; m++) {
        float *centre = values.centre + m * property_count;
        float *half_width = values.half_width + m * property_count;
        double log_mass = log10(models->stellar_mass[m]), log_age = log10(models->age[m]);
        double log_sfr = fmax(log10(models->sfr[m]), MIN_LOG_SFR);
        centre[SOM_PROPERTY_MASS] = (float)log_mass;
        centre[SOM_PROPERTY_FORMED_MASS] = 0;
        centre[SOM_PROPERTY_SFR] = (float)log_sfr;
        centre[SOM_PROPERTY_SSFR] = (float)(log_sfr - log_mass);
        centre[SOM_PROPERTY_AGE] = (float)log_age;
        centre[SOM_PROPERTY_EBV] = (float)models->ebv[m];
        half_width[SOM_PROPERTY_AGE] = (float)compute_half_step(&properties->log_age, log_age);
        half_width[SOM_PROPERTY_EBV] = (float)compute_half_step(&properties->ebv, models->ebv[m]);
        if (library_has_weights(library)) {
            float excess = MIN(MAX(centre[SOM_PROPERTY_SSFR] - MIN_OUTSHINING_LOG_SSFR, 0), 1);
            half_width[SOM_PROPERTY_MASS] = half_width[SOM_PROPERTY_FORMED_MASS] =
                HISTORY_MASS_HALF_WIDTH + OUTSHINING_HALF_WIDTH * excess;
            half_width[SOM_PROPERTY_SFR] = half_width[SOM_PROPERTY_SSFR] = HISTORY_SFR_HALF_WIDTH;
        }
        if (properties->first_rest_band > SOM_PROPERTY_METALLICITY) {
            centre[SOM_PROPERTY_METALLICITY] = (float)models->metallicity[m];
            half_width[SOM_PROPERTY_METALLICITY] =
                (float)compute_half_step(&properties->metallicity, models->metallicity[m]);
        }
        for (size_t b = 0; b < rest_band_count; b++)
            centre[properties->first_rest_band + b] =
                -0.4f * library->rest_magnitude[m * rest_band_count + b];
        for (size_t p = 0; p < property_count; p++)
            half_width[p] = MAX(half_width[p], SOM_MIN_HALF_WIDTH);
    }
    return values;
}

void som_model_values_free(struct som_model_values *values)
{
    free(values->centre);
    free(values->half_width);
    *values = (struct som_model_values){};
}
