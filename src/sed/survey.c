#include "galmap/sed/survey.h"

#include "galmap/core/string.h"
#include "galmap/device/memory.h"
#include "matcher.h"

struct survey {
    enum isa isa;
    struct matcher_tables tables;
    struct sed_observer observer;
    float *min_fluxes; /* [band], uJy; NaN for no limit */

    struct device_pool pool;
    struct sed_matcher device_matcher;
    struct sed_observer device_observer;
};

struct table survey_create_input_table(const bool has_magnitude[STANDARD_BAND_COUNT])
{
    static const char *const names[SURVEY_INPUT_MAGNITUDES] = {
        "random_key", "redshift", "cosmological_redshift", "stellar_mass", "sfr", "metallicity"};
    struct table table = {};
    for (int i = 0; i < SURVEY_INPUT_MAGNITUDES; i++)
        table_add_column(&table,
                         &(struct quantity){names[i],
                                            i == SURVEY_INPUT_RANDOM_KEY ? TYPE_INT64 : TYPE_FLOAT,
                                            UNIT_NONE, ""});
    for (size_t b = 0; b < STANDARD_BAND_COUNT; b++) {
        AUTO_FREE char *name = string_format("mag_%s", standard_band_names[b]);
        if (has_magnitude[b])
            table_add_column(&table, quantity_get(halo_quantities, name));
    }
    return table;
}

/* Returns nullptr on failure, or if `error` is already set. */
static bool upload_tables(struct survey *survey, const struct library *library, struct error *error)
{
    struct sed_matcher *matcher = &survey->device_matcher;
    struct sed_observer *observer = &survey->device_observer;
    *matcher = survey->tables.matcher;
    *observer = survey->observer;
    const size_t slice_count = library->redshifts.count, model_count = library->models.count;
#define UPLOAD(array, count)                                                                       \
    array = device_pool_upload_copy(&survey->pool, array, (count) * sizeof *(array), error)
    UPLOAD(matcher->cells, survey->tables.cell_count);
    UPLOAD(matcher->age_classes, SED_NODE_COUNT);
    UPLOAD(matcher->histories, survey->tables.history_count);
    UPLOAD(matcher->model_ebv, model_count);
    UPLOAD(matcher->dust_screens, SED_DUST_BIN_COUNT);
    UPLOAD(observer->magnitudes, slice_count * model_count * observer->band_count);
    UPLOAD(observer->intervals, MAX(slice_count - 1, 1));
    UPLOAD(observer->nodes, SED_NODE_COUNT);
    UPLOAD(observer->sky_errors, observer->band_count);
#undef UPLOAD
    return !error->status;
}

struct survey *survey_new(const struct context *context, const struct survey_config *config,
                          const struct library *library, const struct cosmology *cosmology,
                          struct value_range redshifts, struct error *error)
{
    const size_t band_count = library->bands.names.count;
    AUTO_RELEASE(survey_free) struct survey *survey = NEW(struct survey, 1);
    *survey = (struct survey){
        .isa = context->isa,
        .observer =
            observer_create(library, cosmology, redshifts.max, &config->noise, config->seed),
        .min_fluxes = NEW(float, band_count),
        .pool = {context->device},
    };
    for (size_t b = 0; b < band_count; b++)
        survey->min_fluxes[b] =
            (float)exp10(0.4 * (LIBRARY_MICROJANSKY_ZERO_POINT - config->magnitude_limits[b]));
    if (!matcher_build_tables(context, config, library, cosmology, redshifts, &survey->tables,
                              error) ||
        (survey->pool.device && !upload_tables(survey, library, error)))
        return nullptr;
    return MOVE_POINTER(survey);
}

void survey_free(struct survey *survey)
{
    if (!survey)
        return;
    device_pool_free(&survey->pool);
    matcher_tables_free(&survey->tables);
    observer_free(&survey->observer);
    free(survey->min_fluxes);
    free(survey);
}

static struct sed_galaxy_columns view_inputs(const struct survey *survey,
                                             const struct table *inputs)
{
    const struct column *columns = inputs->columns;
    struct sed_galaxy_columns galaxies = {
        .random_key = columns[SURVEY_INPUT_RANDOM_KEY].data,
        .redshift = columns[SURVEY_INPUT_REDSHIFT].data,
        .cosmological_redshift = columns[SURVEY_INPUT_COSMOLOGICAL_REDSHIFT].data,
        .stellar_mass = columns[SURVEY_INPUT_STELLAR_MASS].data,
        .sfr = columns[SURVEY_INPUT_SFR].data,
        .metallicity = columns[SURVEY_INPUT_METALLICITY].data,
    };
    for (size_t b = 0, next = SURVEY_INPUT_MAGNITUDES; b < STANDARD_BAND_COUNT; b++)
        galaxies.magnitudes[b] =
            survey->tables.matcher.colour_scales[b] > 0 ? columns[next++].data : nullptr;
    return galaxies;
}

static bool process_batch(const void *model, void *, struct batch *batch, struct error *)
{
    const struct survey *survey = model;
    const struct sed_galaxy_columns galaxies = view_inputs(survey, &batch->inputs);
    const struct sed_survey_columns outputs =
        survey_view_columns(batch->outputs, survey->observer.band_count);
    KERNEL_CALL(survey->isa, sed_observe_galaxies)
    (&survey->tables.matcher, &survey->observer, &galaxies, batch->rows.count, &outputs,
     batch->accumulators);
    return true;
}

static int launch_batch(const void *model, const struct batch *batch)
{
    const struct survey *survey = model;
    const struct sed_galaxy_columns galaxies = view_inputs(survey, &batch->inputs);
    const struct sed_survey_columns outputs =
        survey_view_columns(batch->outputs, survey->observer.band_count);
    return sed_launch_observation(&survey->device_matcher, &survey->device_observer, &galaxies,
                                  batch->rows.count, &outputs, batch->accumulators, batch->stream);
}

const struct batch_operator survey_operator = {.process_batch = process_batch,
                                               .launch_batch = launch_batch};

void survey_apply_magnitude_limits(const struct survey *survey, const struct table *inputs,
                                   bool *is_selected)
{
    const size_t band_count = survey->observer.band_count;
    const size_t row_count = inputs->row_count, stride = batch_get_stride(row_count);
    AUTO_FREE float *values = NEW(float, (2 * band_count + 5) * stride);
    AUTO_FREE int32_t *models = NEW(int32_t, row_count);
    float *truth = values + 2 * band_count * stride;
    const struct sed_survey_columns outputs = {truth,
                                               values,
                                               stride,
                                               models,
                                               truth + stride,
                                               truth + 2 * stride,
                                               truth + 3 * stride,
                                               truth + 4 * stride};
    const struct sed_galaxy_columns galaxies = view_inputs(survey, inputs);
    KERNEL_CALL(survey->isa, sed_observe_galaxies)
    (&survey->tables.matcher, &survey->observer, &galaxies, row_count, &outputs,
     (int64_t[SED_STATISTIC_COUNT]){});
    for (size_t b = 0; b < band_count; b++) {
        const float min_flux = survey->min_fluxes[b], *flux = values + 2 * b * stride;
        for (size_t row = 0; !isnan(min_flux) && row < row_count; row++)
            is_selected[row] &= flux[row] >= min_flux;
    }
}

struct survey_match_statistics survey_compute_match_statistics(const struct survey *survey,
                                                               const int64_t *accumulators)
{
    const int64_t galaxy_count = accumulators[SED_STATISTIC_COUNT_WITH_MAGNITUDES];
    const double scale = 1 / ((double)galaxy_count * SED_STATISTIC_SCALE);
    double weight_sum = 0;
    for (size_t b = 0; b < STANDARD_BAND_COUNT; b++)
        weight_sum += pow(survey->tables.matcher.colour_scales[b], 2);
    const double mean = scale * (double)accumulators[SED_STATISTIC_MASS_OFFSET];
    const double mean_square = scale * (double)accumulators[SED_STATISTIC_SQUARED_MASS_OFFSET];
    return (struct survey_match_statistics){
        .galaxy_count = galaxy_count,
        .colour_rms = sqrt(scale * (double)accumulators[SED_STATISTIC_COLOUR_CHI2] / weight_sum),
        .mean_mass_offset = mean,
        .mass_scatter = sqrt(fmax(mean_square - mean * mean, 0)),
    };
}
