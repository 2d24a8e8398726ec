/* Only the root has rows. The other ranks of its node take part in building the indices. */
#include "galmap/calibration/training.h"

#include <math.h>
#include <string.h>

#include <gsl/gsl_statistics_float.h>

#include "correction_fit.h"
#include "cross_validation.h"
#include "forest_inputs.h"
#include "galmap/core/log.h"
#include "galmap/fit/cell_prior.h"
#include "galmap/fit/engine.h"
#include "galmap/parallel/comm.h"
#include "sample.h"

constexpr int CORRECTION_ROUND_COUNT = 6;
/* The forest's magnitudes are linear in flux below this many median errors. */
constexpr float SOFTENING_FACTOR = 2;
/* A fitted galaxy needs as many bands as all but this fraction of the sample have. */
constexpr double BAND_COUNT_QUANTILE = 0.005;

struct trainer {
    const struct context *context;
    const struct som_map *map;
    const struct fit_config *config;
    float *cell_prior;
    struct photometry_batch sample;
    struct fit_band_mapping band_mapping;
    struct template_correction correction;

    /* The latest fit. */
    struct template_index *index;
    struct fit_model *model;
    struct fit_engine *engine;
};

static void free_fit(struct trainer *trainer)
{
    fit_engine_free(MOVE_POINTER(trainer->engine));
    fit_model_free(MOVE_POINTER(trainer->model));
    template_index_free(MOVE_POINTER(trainer->index));
}

static void trainer_free(struct trainer *trainer)
{
    free_fit(trainer);
    free(trainer->cell_prior);
    photometry_batch_free(&trainer->sample);
}

/* Collective. Replaces the fit by one with the current correction. */
static bool create_fit(struct trainer *trainer, enum fit_free_redshift free_redshift,
                       struct error *error)
{
    const struct context *context = trainer->context;
    struct fit_config config = *trainer->config;
    config.method = FIT_METHOD_POSTERIOR;
    config.free_redshift = free_redshift;
    config.keeps_redshift_pdfs = free_redshift == FIT_FREE_REDSHIFT_ALL;
    free_fit(trainer);
    trainer->index =
        fit_create_template_index(context, trainer->map, trainer->cell_prior, &config, error);
    if (!trainer->index)
        return false;
    trainer->index->correction = &trainer->correction;
    trainer->model = fit_model_new(context, trainer->index, &config, error);
    if (trainer->model)
        trainer->engine =
            fit_engine_new(context, trainer->model, trainer->index, &trainer->band_mapping);
    return comm_check_error(context->comm, error);
}

/* Collective. Returns nullptr on failure. */
static const struct fit_batch *fit_sample(struct trainer *trainer,
                                          enum fit_free_redshift free_redshift, struct error *error)
{
    if (!create_fit(trainer, free_redshift, error))
        return nullptr;
    fit_engine_process_batch(trainer->engine, &trainer->sample, error);
    return comm_check_error(trainer->context->comm, error) ? fit_engine_get_batch(trainer->engine)
                                                           : nullptr;
}

static bool check_row_count(const struct fit_model *model, size_t row_count, struct error *error)
{
    return row_count >= CALIBRATION_MIN_ROWS ||
           error_set(error,
                     "calibrate.photometry: only %zu galaxies have a redshift within the map's "
                     "range, %.3f to %.3f, "
                     "and flux in %lld bands, but %d are needed; check the redshift column, or use "
                     "a larger catalogue",
                     row_count, fmax(model->min_redshift, 0), model->max_redshift,
                     (long long)model->config.min_band_count, CALIBRATION_MIN_ROWS);
}

/* A larger catalogue than CALIBRATION_MAX_ROWS is sampled evenly, since it may be sorted. */
static bool read_spectra(struct trainer *trainer, struct photometry_reader *reader,
                         struct error *error)
{
    struct sample_selection selection = {som_map_count_bands(trainer->map), -INFINITY,
                                         CALIBRATION_MAX_ROWS, 1};
    size_t usable_count = 0;
    if (!calibration_read_sample(trainer->model, reader, &selection, &trainer->sample,
                                 &usable_count, error))
        return false;
    if (usable_count > CALIBRATION_MAX_ROWS) {
        selection.stride = (usable_count + CALIBRATION_MAX_ROWS - 1) / CALIBRATION_MAX_ROWS;
        photometry_batch_free(&trainer->sample);
        if (!calibration_read_sample(trainer->model, reader, &selection, &trainer->sample, nullptr,
                                     error))
            return false;
    }
    log_info(trainer->context,
             "calibrating with %zu of %lld galaxies; %zu have a redshift within the map's range "
             "and enough bands",
             trainer->sample.row_count, (long long)photometry_get_row_count(reader), usable_count);
    return check_row_count(trainer->model, trainer->sample.row_count, error);
}

static void copy_percentiles(const struct fit_batch *batch, float **percentiles)
{
    size_t row_count = batch->photometry->row_count;
    for (int q = 0; q < 3; q++) {
        percentiles[q] = NEW(float, row_count);
        for (size_t row = 0; row < row_count; row++)
            percentiles[q][row] = fit_batch_get_result(batch, row)->redshift[q];
    }
}

/* Collective. */
static bool fit_correction(struct trainer *trainer, struct error *error)
{
    struct comm *comm = trainer->context->comm;
    float *factors = trainer->band_mapping.zero_point_factors;
    for (int round = 0; round < CORRECTION_ROUND_COUNT; round++) {
        const struct fit_batch *batch = fit_sample(trainer, FIT_FREE_REDSHIFT_NONE, error);
        if (!batch)
            return false;
        if (comm_is_root(comm))
            calibration_update_correction(trainer->context, trainer->model, batch, factors,
                                          &trainer->correction);
        comm_broadcast(comm, &trainer->correction, sizeof trainer->correction);
    }
    return true;
}

/* Sets the names, zero points and softening of the index's bands. */
static bool describe_bands(const struct trainer *trainer, const struct fit_batch *batch,
                           struct calibration *calibration, struct error *error)
{
    const struct template_index_bands *bands = &trainer->index->bands;
    const char *names[LIBRARY_MAX_BANDS];
    AUTO_FREE float *errors = NEW(float, trainer->sample.row_count);
    calibration->zero_point_factors = NEW(float, bands->count);
    calibration->softening = NEW(float, bands->count);
    for (size_t b = 0; b < bands->count; b++) {
        size_t map_band = bands->map_bands[b], count = 0;
        names[b] = trainer->map->library.bands.names.items[map_band];
        for (size_t row = 0; row < trainer->sample.row_count; row++) {
            errors[count] = fit_batch_get_measurement(batch, row, map_band).flux_error;
            count += errors[count] > 0;
        }
        if (count == 0)
            return error_set(error,
                             "calibrate.photometry: no galaxy with a redshift is measured in the "
                             "band `%s`; check its columns, or remove it",
                             names[b]);
        calibration->zero_point_factors[b] = trainer->band_mapping.zero_point_factors[map_band];
        calibration->softening[b] =
            SOFTENING_FACTOR * (float)gsl_stats_float_median(errors, 1, count);
    }
    calibration->band_names = library_copy_names(names, bands->count);
    return true;
}

/* Makes the training set of the fitted rows, and compacts `validation` and the batch's p(z) to
 * them. */
static void collect_rows(const struct trainer *trainer, const struct fit_batch *batch,
                         struct calibration *calibration, struct calibration_validation *validation)
{
    const struct photometry_batch *sample = &trainer->sample;
    size_t input_count = calibration_count_inputs(calibration->band_names.count);
    size_t slice_count = trainer->index->slice_count;
    struct calibration_rows *rows = &calibration->rows;
    *rows = (struct calibration_rows){
        0, input_count, NEW(float, sample->row_count * input_count), NEW(float, sample->row_count),
        NEW(int32_t, sample->row_count)};
    validation->ids = NEW(int64_t, sample->row_count);
    AUTO_FREE float *band_counts = NEW(float, sample->row_count);
    for (size_t row = 0; row < sample->row_count; row++) {
        int32_t cell = fit_batch_get_result(batch, row)->cell;
        if (cell < 0)
            continue;
        size_t index = rows->count++;
        calibration_compute_inputs(&trainer->model->parameters, &batch->index_photometry, row,
                                   fit_batch_get_result(batch, row), calibration->softening,
                                   rows->inputs + index * input_count);
        rows->redshifts[index] = sample->redshift[row];
        rows->cells[index] = cell;
        band_counts[index] = (float)calibration_count_bands(fit_batch_get_record(batch, row));
        validation->ids[index] = sample->id[row];
        for (int step = 0; step < CALIBRATION_STEP_COUNT; step++)
            for (int q = 0; q < 3; q++)
                validation->percentiles[step][q][index] = validation->percentiles[step][q][row];
        memmove(batch->redshift_pdfs + index * slice_count,
                batch->redshift_pdfs + row * slice_count, slice_count * sizeof(float));
    }
    if (rows->count > 0)
        calibration->min_band_count = (int64_t)gsl_stats_float_select(
            band_counts, 1, rows->count, (size_t)(BAND_COUNT_QUANTILE * (double)rows->count));
}

/* Local. `batch` is the fit of the corrected templates at free redshifts. */
static bool train_forest(const struct trainer *trainer, const struct calibration_config *config,
                         const struct fit_batch *batch, struct calibration *calibration,
                         struct calibration_validation *validation, struct error *error)
{
    *calibration = (struct calibration){
        .map_fingerprint = fit_compute_map_fingerprint(trainer->map),
        .error_floor = fit_get_error_floor(&config->fit, trainer->map),
        .has_population_prior = trainer->index->prior == TEMPLATE_PRIOR_POPULATION,
        .correction = trainer->correction,
        .tree_count = config->tree_count,
        .seed = (int64_t)config->fit.seed,
    };
    if (!describe_bands(trainer, batch, calibration, error))
        return false;
    copy_percentiles(batch, validation->percentiles[CALIBRATION_STEP_CORRECTED]);
    copy_percentiles(batch, validation->percentiles[CALIBRATION_STEP_FOREST]);
    collect_rows(trainer, batch, calibration, validation);
    if (!check_row_count(trainer->model, calibration->rows.count, error))
        return false;
    struct context serial_context = {.thread_count = trainer->context->thread_count,
                                     .isa = trainer->context->isa};
    calibration_cross_validate(&serial_context, trainer->map, config->fold_count,
                               batch->redshift_pdfs, calibration, validation);
    return true;
}

bool calibration_train(const struct context *context, const struct som_map *map,
                       const struct calibration_config *config, struct photometry_reader *reader,
                       struct calibration *calibration, struct calibration_validation *validation,
                       struct error *error)
{
    /* The result must not depend on the device. */
    struct context cpu_context = *context;
    cpu_context.device = nullptr;
    bool is_root = comm_is_root(context->comm);
    AUTO_CLEANUP(trainer_free) struct trainer trainer = {&cpu_context, map, &config->fit};
    fit_band_mapping_init(&trainer.band_mapping, map, &map->library.bands.names);
    trainer.cell_prior = fit_compute_cell_prior(context, nullptr, map, error);
    if (!trainer.cell_prior || !create_fit(&trainer, FIT_FREE_REDSHIFT_ALL, error))
        return false;
    if (is_root)
        read_spectra(&trainer, reader, error);
    if (!comm_check_error(context->comm, error))
        return false;

    const struct fit_batch *batch = fit_sample(&trainer, FIT_FREE_REDSHIFT_ALL, error);
    if (!batch)
        return false;
    copy_percentiles(batch, validation->percentiles[CALIBRATION_STEP_TEMPLATES]);
    if (!fit_correction(&trainer, error))
        return false;
    batch = fit_sample(&trainer, FIT_FREE_REDSHIFT_ALL, error);
    if (batch && is_root)
        train_forest(&trainer, config, batch, calibration, validation, error);
    return comm_check_error(context->comm, error);
}

void calibration_validation_free(struct calibration_validation *validation)
{
    free(validation->ids);
    for (int step = 0; step < CALIBRATION_STEP_COUNT; step++)
        for (int q = 0; q < 3; q++)
            free(validation->percentiles[step][q]);
    *validation = (struct calibration_validation){};
}
