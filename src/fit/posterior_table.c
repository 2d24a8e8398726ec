#include "posterior_table.h"

#include <math.h>
#include <string.h>

#include "galmap/core/string.h"
#include "method.h"
#include "template_spectrum.h"

constexpr int PDF_BIN_COUNT = 200;
/* A PDF's range covers the samples that have at least this fraction of the maximum weight. */
constexpr float MIN_RELATIVE_WEIGHT = 1e-4f;

static void add_nan_column(struct table *table, const struct quantity *quantity, size_t width)
{
    float *values = table_add_vector_column(table, quantity, width);
    for (size_t i = 0; i < table->row_count * width; i++)
        values[i] = NAN;
}

struct table fit_create_posterior_table(const struct fit_model *model, size_t row_count)
{
    size_t band_count = som_map_count_bands(model->map);
    size_t cell_count = som_map_count_cells(model->map);
    bool has_spectra = model->map->library.spectrum_inputs.ssp_count > 0;
    struct table table = {.row_count = row_count};
    table_add_column(&table, quantity_get(property_quantities, "id"));
    table_add_column(&table, quantity_get(property_quantities, "row"));
    const struct {
        const char *name;
        size_t width;
    } columns[] = {
        {"flux", band_count},
        {"flux_error", band_count},
        {"model_flux", band_count},
        {"model_redshift", 1},
        {"model_wavelength", has_spectra ? SPECTRUM_BIN_COUNT : 0},
        {"model_spectrum", has_spectra ? SPECTRUM_BIN_COUNT : 0},
        {"cell_probability", cell_count},
        {"cell_realisations", model->method->sample_cell_posterior ? cell_count : 0},
        {"redshift_probability", model->index->slice_count},
    };
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        if (columns[i].width > 0)
            add_nan_column(&table, quantity_get(property_quantities, columns[i].name),
                           columns[i].width);

    /* The last columns are a grid and a PDF for each property. */
    for (int p = 0; p < model->map->properties.count; p++) {
        struct quantity grid = som_properties_get_quantity(&model->map->properties, p);
        struct quantity pdf = *quantity_get(property_quantities, "pdf");
        AUTO_FREE char *grid_name = string_format("%s_grid", grid.name);
        AUTO_FREE char *pdf_name = string_format("%s_pdf", grid.name);
        grid.name = grid_name;
        pdf.name = pdf_name;
        add_nan_column(&table, &grid, PDF_BIN_COUNT);
        add_nan_column(&table, &pdf, PDF_BIN_COUNT);
    }
    return table;
}

static float *get_vector(const struct table *table, const char *name, size_t row)
{
    const struct column *column = table_find_column(table, name);
    return (float *)column->data + row * column->width;
}

static double sum_weights(const struct fit_samples *samples)
{
    double total = 0;
    for (size_t i = 0; i < samples->tile_count * FIT_TILE_SIZE; i++)
        total += samples->weight[i];
    return total;
}

static void compute_cell_probabilities(const struct fit_samples *samples, size_t cell_count,
                                       float *probabilities)
{
    double total_weight = sum_weights(samples);
    memset(probabilities, 0, cell_count * sizeof *probabilities);
    for (size_t i = 0; i < samples->tile_count * FIT_TILE_SIZE; i++)
        probabilities[(size_t)fit_samples_get_value(samples, i, FIT_ROW_CELL)] +=
            (float)(samples->weight[i] / total_weight);
}

/* Returns nullptr if the property is not a parameter of the library's grid. */
static const struct som_axis *find_axis(const struct som_properties *properties, int property)
{
    return property >= properties->first_rest_band ? nullptr
           : property == SOM_PROPERTY_AGE          ? &properties->log_age
           : property == SOM_PROPERTY_EBV          ? &properties->ebv
           : property == SOM_PROPERTY_METALLICITY  ? &properties->metallicity
                                                   : nullptr;
}

/* The range of the significant samples, clipped to that of the library. */
static struct fit_interval compute_pdf_range(const struct fit_samples *samples,
                                             const struct som_properties *properties, int property)
{
    size_t sample_count = samples->tile_count * FIT_TILE_SIZE;
    double low = INFINITY, high = -INFINITY, max_weight = 0;
    for (size_t i = 0; i < sample_count; i++)
        max_weight = MAX(max_weight, samples->weight[i]);
    for (size_t i = 0; i < sample_count; i++)
        if (samples->weight[i] >= MIN_RELATIVE_WEIGHT * max_weight) {
            struct fit_interval interval = fit_samples_get_interval(samples, i, property);
            low = MIN(low, interval.low);
            high = MAX(high, interval.low + interval.width);
        }
    const struct som_axis *axis = find_axis(properties, property);
    if (axis && MAX(low, axis->min) < MIN(high, axis->max)) {
        low = MAX(low, axis->min);
        high = MIN(high, axis->max);
    }
    return (struct fit_interval){low, high - low};
}

/* Weight outside the range is added to the first or last bin. */
static void compute_pdf(const struct fit_samples *samples, const struct som_properties *properties,
                        int property, float *grid, float *pdf)
{
    struct fit_interval range = compute_pdf_range(samples, properties, property);
    double bin_width = range.width / PDF_BIN_COUNT, histogram[PDF_BIN_COUNT] = {};
    for (size_t i = 0; i < samples->tile_count * FIT_TILE_SIZE; i++) {
        struct fit_interval interval = fit_samples_get_interval(samples, i, property);
        double start = (interval.low - range.low) / bin_width;
        double fraction_per_bin = bin_width / interval.width, cdf = 0;
        float weight = samples->weight[i];
        for (int bin = (int)MIN(MAX(start, 0), PDF_BIN_COUNT - 1); weight > 0 && cdf < 1; bin++) {
            double next_cdf =
                bin + 1 < PDF_BIN_COUNT ? MIN((bin + 1 - start) * fraction_per_bin, 1) : 1;
            histogram[bin] += weight * (next_cdf - cdf);
            cdf = next_cdf;
        }
    }
    /* Rest-frame luminosities become magnitudes, which reverses the grid. */
    double scale = property >= properties->first_rest_band ? -2.5 : 1;
    double total_weight = sum_weights(samples);
    for (int bin = 0; bin < PDF_BIN_COUNT; bin++) {
        int output_bin = scale > 0 ? bin : PDF_BIN_COUNT - 1 - bin;
        grid[output_bin] = (float)(scale * (range.low + (bin + 0.5) * bin_width));
        pdf[output_bin] = (float)(histogram[bin] / (total_weight * bin_width * fabs(scale)));
    }
}

/* An index of cells omits the bands that the catalogue lacks, so those fluxes come from the file.
 */
static bool compute_model_fluxes(const struct fit_model *model, const struct fit_result *result,
                                 float *fluxes, struct error *error)
{
    size_t band_count = som_map_count_bands(model->map);
    if (model->index->has_library_models) {
        for (size_t b = 0; b < band_count; b++)
            fluxes[b] = fit_result_get_template_flux(model, result, b);
        return true;
    }
    AUTO_FREE float *cell_fluxes = NEW(float, som_map_count_cells(model->map) * band_count);
    if (!som_map_read_slice(model->map, result->slice, cell_fluxes, nullptr, nullptr, error))
        return false;
    for (size_t b = 0; b < band_count; b++)
        fluxes[b] = result->amplitude * cell_fluxes[result->cell * band_count + b];
    for (size_t b = 0; model->index->correction && b < model->index->bands.count; b++)
        fluxes[model->index->bands.map_bands[b]] = fit_result_get_template_flux(model, result, b);
    return true;
}

bool fit_fill_posterior_row(const struct fit_task *task, struct table *table, size_t table_row,
                            struct error *error)
{
    const struct fit_model *model = task->model;
    const struct fit_result *result = fit_batch_get_result(task->batch, 0);
    photometry_batch_copy_columns(task->batch->photometry, table, table_row);
    for (size_t b = 0; b < som_map_count_bands(model->map); b++) {
        struct fit_measurement measurement = fit_batch_get_measurement(task->batch, 0, b);
        get_vector(table, "flux", table_row)[b] =
            isnan(measurement.flux_error) ? NAN : measurement.flux;
        get_vector(table, "flux_error", table_row)[b] = measurement.flux_error;
    }
    if (result->cell < 0)
        return true;
    if (!compute_model_fluxes(model, result, get_vector(table, "model_flux", table_row), error))
        return false;
    *get_vector(table, "model_redshift", table_row) =
        (float)model->map->cells.redshifts.items[result->slice];
    if (table_find_column(table, "model_spectrum") &&
        !fit_compute_template_spectrum(model->index, result,
                                       get_vector(table, "model_wavelength", table_row),
                                       get_vector(table, "model_spectrum", table_row), error))
        return false;

    const struct fit_samples *samples = &task->workspace->samples;
    size_t cell_count = som_map_count_cells(model->map);
    if (model->method->sample_cell_posterior) {
        compute_cell_probabilities(samples, cell_count,
                                   get_vector(table, "cell_realisations", table_row));
        model->method->sample_cell_posterior(task);
    }
    compute_cell_probabilities(samples, cell_count,
                               get_vector(table, "cell_probability", table_row));
    float *redshift_pdf = get_vector(table, "redshift_probability", table_row);
    for (size_t s = 0; s < model->index->slice_count; s++)
        redshift_pdf[s] = result->fixed_slice >= 0 ? (float)(s == (size_t)result->fixed_slice)
                                                   : (float)task->workspace->slice_probabilities[s];

    const struct som_properties *properties = &model->map->properties;
    const struct column *pairs =
        table->columns + table->column_count - 2 * (size_t)properties->count;
    for (int p = 0; p < properties->count; p++)
        compute_pdf(samples, properties, p, (float *)pairs[2 * p].data + table_row * PDF_BIN_COUNT,
                    (float *)pairs[2 * p + 1].data + table_row * PDF_BIN_COUNT);
    return true;
}
