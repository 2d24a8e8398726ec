#include "conversion.h"

#include <math.h>

#include "band_unit.h"
#include "galmap/core/memory.h"
#include "galmap/core/string.h"

/* Rows of one call to photometry_convert_block. */
constexpr size_t BLOCK_ROW_COUNT = 2048;

/* Returns the column's index in struct photometry_raw_columns, or PHOTOMETRY_NO_COLUMN if `name` is
 * nullptr. */
static int add_column(struct photometry_layout *layout, const char *name, enum value_type type)
{
    if (!name)
        return PHOTOMETRY_NO_COLUMN;
    AUTO_FREE char *unique_name = string_format("input_%zu", layout->schema.column_count);
    table_add_column(&layout->schema, &(struct quantity){unique_name, type, UNIT_NONE, name});
    const int column = (int)layout->column_names.count;
    const size_t end = column + type_get_size(type) / sizeof(float);
    RESIZE(layout->column_names.items, end);
    while (layout->column_names.count < end)
        layout->column_names.items[layout->column_names.count++] = name;
    return column;
}

static bool init_band(const struct context *context, const struct photometry_options *options,
                      const struct table_reader *table, size_t option_index,
                      const struct string_list *band_names, const double *milky_way,
                      struct photometry_layout *layout, struct error *error)
{
    const struct photometry_band_options *band_options =
        (const struct photometry_band_options *)options->bands.items + option_index;
    const char *name = options->bands.names[option_index];
    size_t index = string_list_find(band_names, name);
    if (index == band_names->count) {
        AUTO_FREE char *known_names = string_join(band_names->items, band_names->count);
        return param_set_error(context->settings, &options->bands, error,
                               "the library has no band `%s`; it has %s", name, known_names);
    }

    struct photometry_band_unit unit;
    if (!photometry_resolve_band_unit(context, options, band_options, table, &unit, error))
        return false;
    const struct photometry_aperture_options *aperture = options->aperture;
    struct photometry_band_conversion *band = &layout->bands[index];
    *band = (struct photometry_band_conversion){
        .is_magnitude = unit.is_magnitude,
        .has_aperture = aperture && (aperture->band_names.count == 0 ||
                                     string_list_contains(&aperture->band_names, name)),
        .scale = (float)(unit.scale * band_options->factor * exp10(-0.4 * band_options->offset)),
        .milky_way =
            (float)(isnan(band_options->milky_way) ? milky_way[index] : band_options->milky_way),
    };
    band->flux_column = add_column(layout, band_options->flux_column, TYPE_FLOAT);
    band->error_column =
        add_column(layout, band_options->error_column,
                   layout->conversion.has_inverse_variances ? TYPE_DOUBLE : TYPE_FLOAT);
    band->limit_column = add_column(layout, band_options->limit_column, TYPE_FLOAT);
    if (options->ebv_column && isnan(band->milky_way))
        return param_set_error(context->settings, &options->ebv_column, error,
                               "the library has no filter curve for the band `%s`; specify that "
                               "band's `milky_way` coefficient",
                               name);
    return true;
}

bool photometry_init_layout(const struct context *context, const struct photometry_options *options,
                            const struct table_reader *table, const struct string_list *band_names,
                            const double *milky_way, struct photometry_layout *layout,
                            struct error *error)
{
    const struct photometry_redshift_options *redshift = options->redshift;
    const struct photometry_aperture_options *aperture = options->aperture;
    *layout = (struct photometry_layout){
        .bands = NEW(struct photometry_band_conversion, band_names->count)};
    struct photometry_conversion *conversion = &layout->conversion;
    *conversion = (struct photometry_conversion){
        .band_count = band_names->count,
        .bands = layout->bands,
        .is_aperture_factor = aperture && aperture->kind == PHOTOMETRY_APERTURE_FACTOR,
        .has_inverse_variances = options->error_kind == PHOTOMETRY_ERROR_INVERSE_VARIANCE,
        .negative_error_is_limit = options->negative_error_is_limit,
        .limit_sigma = (float)options->limit_sigma,
        .depth_sigma = (float)options->depth_sigma,
    };
    conversion->redshift_column =
        add_column(layout, redshift ? redshift->column : nullptr, TYPE_FLOAT);
    conversion->redshift_error_column =
        add_column(layout, redshift ? redshift->error_column : nullptr, TYPE_FLOAT);
    layout->redshift_column_count = layout->schema.column_count;
    conversion->aperture_column =
        add_column(layout, aperture ? aperture->column : nullptr, TYPE_FLOAT);
    conversion->ebv_column = add_column(layout, options->ebv_column, TYPE_FLOAT);
    for (size_t b = 0; b < band_names->count; b++)
        layout->bands[b] = (struct photometry_band_conversion){PHOTOMETRY_NO_COLUMN};
    for (size_t i = 0; i < options->bands.count; i++)
        if (!init_band(context, options, table, i, band_names, milky_way, layout, error))
            return false;
    return true;
}

void photometry_layout_free(struct photometry_layout *layout)
{
    free(layout->bands);
    table_free(&layout->schema);
    string_list_free(&layout->column_names);
}

void photometry_convert_rows(const struct photometry_conversion *conversion,
                             struct photometry_raw_columns raw, size_t row_count,
                             struct photometry_batch *batch)
{
    photometry_batch_reserve_rows(batch, row_count, conversion->band_count);
    const struct photometry_arrays output = {batch->stride, batch->redshift, batch->redshift_error,
                                             batch->flux, batch->flux_error};
    float aperture[BLOCK_ROW_COUNT], ebv[BLOCK_ROW_COUNT];
    for (size_t first = 0; first < row_count; first += BLOCK_ROW_COUNT) {
        const struct photometry_block block = {raw, first, MIN(BLOCK_ROW_COUNT, row_count - first),
                                               aperture, ebv};
        photometry_convert_block(conversion, &block, &output);
    }
}
