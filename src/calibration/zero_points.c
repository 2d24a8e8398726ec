#include "galmap/calibration/zero_points.h"

#include <math.h>

#include <gsl/gsl_statistics_float.h>

#include "galmap/core/log.h"
#include "galmap/fit/engine.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/stop_monitor.h"
#include "sample.h"

/* The sample is the first usable rows of the catalogue. */
constexpr int MAX_SAMPLE_ROWS = 20000;
constexpr int MIN_SAMPLE_ROWS = 20; /* also per band */
constexpr float MIN_SNR = 5;

/* This many iterations remove the error of a single band. More would fit the models' errors with a
 * smooth tilt, which is nearly degenerate with dust and biases the masses. */
constexpr int MAX_ITERATIONS = 16;
constexpr double CONVERGENCE_TOLERANCE = 2e-4; /* in ln(factor) */

/* Local. */
static bool read_sample(const struct fit_model *model, struct photometry_reader *reader,
                        size_t band_count, struct photometry_batch *sample, struct error *error)
{
    struct sample_selection selection = {band_count, MIN_SNR, MAX_SAMPLE_ROWS, 1};
    if (!calibration_read_sample(model, reader, &selection, sample, nullptr, error))
        return false;
    if (sample->row_count < MIN_SAMPLE_ROWS)
        return error_set(
            error,
            "fit.zero_points: only %zu galaxies have a redshift within the map's range "
            "and %lld bands with a signal-to-noise ratio above %g, but %d are needed; "
            "use a larger catalogue, or set `zero_points: false`",
            sample->row_count, (long long)model->config.min_band_count, MIN_SNR, MIN_SAMPLE_ROWS);
    return true;
}

/* The median of ln(template flux / measured flux) in one band of the index, or NaN if too few rows
 * contribute. `ratios` is scratch for one value per row. */
static double compute_median_residual(const struct fit_model *model, const struct fit_batch *batch,
                                      size_t index_band, float *ratios)
{
    size_t map_band = model->index->bands.map_bands[index_band], count = 0;
    for (size_t row = 0; row < batch->photometry->row_count; row++) {
        const struct fit_result *result = fit_batch_get_result(batch, row);
        struct fit_measurement measurement = fit_batch_get_measurement(batch, row, map_band);
        if (result->cell < 0 || !(measurement.flux_error > 0))
            continue;
        /* A cut on the measured flux would favour positive noise. */
        float template_flux = fit_result_get_template_flux(model, result, index_band);
        if (template_flux > MIN_SNR * measurement.flux_error)
            ratios[count++] = measurement.flux / template_flux;
    }
    float ratio = count < MIN_SAMPLE_ROWS ? NAN : (float)gsl_stats_float_median(ratios, 1, count);
    return ratio > 0 ? -logf(ratio) : NAN;
}

/* Returns the maximum change of ln(factor). */
static double update_factors(const struct fit_model *model, const struct fit_batch *batch,
                             float *factors)
{
    const struct template_index_bands *bands = &model->index->bands;
    AUTO_FREE float *ratios = NEW(float, batch->photometry->row_count);
    double residuals[LIBRARY_MAX_BANDS], sum = 0, max_change = 0;
    size_t valid_count = 0;
    for (size_t b = 0; b < bands->count; b++) {
        residuals[b] = compute_median_residual(model, batch, b, ratios);
        valid_count += !isnan(residuals[b]);
        sum += isnan(residuals[b]) ? 0 : residuals[b];
    }
    for (size_t b = 0; b < bands->count; b++)
        if (!isnan(residuals[b])) {
            double change = residuals[b] - sum / (double)valid_count;
            factors[bands->map_bands[b]] *= (float)exp(change);
            max_change = fmax(max_change, fabs(change));
        }
    return max_change;
}

/* Only the root has rows. The other ranks of its node take part in building the index. */
bool calibration_fit_zero_points(const struct context *context, struct template_index *index,
                                 const struct fit_config *config, struct photometry_reader *reader,
                                 size_t input_band_count, struct fit_band_mapping *band_mapping,
                                 struct error *error)
{
    struct fit_config best_config = {
        .method = FIT_METHOD_BEST,
        .free_redshift = FIT_FREE_REDSHIFT_NONE,
        .error_floor = config->error_floor,
        .min_band_count = config->min_band_count,
    };
    AUTO_RELEASE(fit_model_free)
    struct fit_model *model = fit_model_new(context, index, &best_config, error);
    AUTO_RELEASE(fit_engine_free)
    struct fit_engine *engine =
        model ? fit_engine_new(context, model, index, band_mapping) : nullptr;
    AUTO_CLEANUP(photometry_batch_free) struct photometry_batch sample = {};
    if (engine && comm_is_root(context->comm))
        read_sample(model, reader, input_band_count, &sample, error);
    if (!comm_check_error(context->comm, error))
        return false;

    float *factors = band_mapping->zero_point_factors;
    double change = INFINITY;
    for (int i = 0; i < MAX_ITERATIONS && change > CONVERGENCE_TOLERANCE; i++) {
        fit_engine_process_batch(engine, &sample, error);
        if (!comm_check_error(context->comm, error) ||
            !stop_monitor_check_loading(context, 0, error))
            return false;
        change = update_factors(model, fit_engine_get_batch(engine), factors);
        comm_broadcast(context->comm, &change, sizeof change);
    }
    comm_broadcast(context->comm, factors, som_map_count_bands(index->map) * sizeof *factors);
    log_info(context, "fitted zero points to %zu galaxies", sample.row_count);
    return true;
}
