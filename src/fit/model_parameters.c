#include "model_parameters.h"

#include "galmap/fit/redshift_pdf.h"
#include "galmap/som/redshift_slices.h"
#include "method.h"

static_assert(FIT_POINT_SOURCE_KIND_COUNT == POINT_SOURCE_KIND_COUNT && POINT_SOURCE_STAR == 0);

/* In dex, for the tolerance of the percentiles. */
constexpr float SSFR_MARGIN = 0.02f;

/* On a grid of two values every value is nearest to an end, so such an axis has no thresholds. */
static struct fit_axis convert_axis(const struct som_axis *axis)
{
    if (axis->count <= 2)
        return (struct fit_axis){axis->min, axis->max, -INFINITY, INFINITY};
    return (struct fit_axis){axis->min, axis->max, (axis->min + axis->values[1]) / 2,
                             (axis->max + axis->values[axis->count - 2]) / 2};
}

struct fit_parameters fit_create_parameters(const struct fit_model *model,
                                            const float *index_memory)
{
    const struct template_index *index = model->index;
    const struct som_properties *properties = &model->map->properties;
    const struct fit_config *config = &model->config;
    struct fit_bvh *bvhs = NEW(struct fit_bvh, index->slice_count);
    struct fit_slice_parameters *slices = NEW(struct fit_slice_parameters, index->slice_count);
    for (size_t s = 0; s < index->slice_count; s++) {
        const struct template_index_slice *slice = &index->slices[s];
        bvhs[s] = template_index_view_bvh(index, s, index_memory);
        slices[s] = (struct fit_slice_parameters){slice->template_count, slice->total_weight,
                                                  slice->distance_factor,
                                                  index_memory + slice->prior_offset};
    }
    struct fit_parameters parameters = {
        .band_count = (int)index->bands.count,
        .map_band_count = (int)som_map_count_bands(model->map),
        .map_bands = index->bands.map_bands,
        .property_count = properties->count,
        .first_rest_band = properties->first_rest_band,
        .percentile_count = model->percentile_count,
        .result_size =
            sizeof(struct fit_result) + sizeof(float) * model->percentile_count * properties->count,
        .grid = fit_view_redshift_grid(&model->map->cells.redshifts),
        .bvhs = bvhs,
        .slices = slices,
        .distances = model->distances,
        .uses_index = model->method->uses_index,
        .has_population_prior = index->prior == TEMPLATE_PRIOR_POPULATION,
        .uses_catalogue_redshifts = config->free_redshift != FIT_FREE_REDSHIFT_ALL,
        .has_redshift_errors = config->has_redshift_errors && index->slice_count > 1,
        .fits_redshifts = config->free_redshift != FIT_FREE_REDSHIFT_NONE,
        .min_redshift = model->min_redshift,
        .max_redshift = model->max_redshift,
        .min_redshift_error = SOM_MAX_SLICE_STEP / 4,
        .min_band_count = (float)config->min_band_count,
        .poor_fit_chi2 = (float)config->poor_fit_chi2,
        .log_age = convert_axis(&properties->log_age),
        .ebv = convert_axis(&properties->ebv),
        .metallicity = convert_axis(&properties->metallicity),
        .max_log_ssfr = (float)properties->max_log_ssfr + SSFR_MARGIN,
    };
    for (int kind = 0; kind < POINT_SOURCE_KIND_COUNT; kind++) {
        const struct point_source_templates *templates = &model->map->library.point_sources[kind];
        parameters.point_sources[kind] =
            (struct fit_point_sources){templates->count, templates->flux};
    }
    return parameters;
}

void fit_parameters_free(struct fit_parameters *parameters)
{
    free((void *)parameters->bvhs);
    free((void *)parameters->slices);
}
