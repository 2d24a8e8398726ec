#include "slice_tables.h"

#include <math.h>

#include "redshift_prior.h"

static float *transpose_flux_changes(const struct template_index *index)
{
    size_t slice_count = index->slice_count, map_band_count = som_map_count_bands(index->map);
    const float *by_slice = index->map->cells.slice_flux_change;
    float *by_band = NEW(float, slice_count * index->bands.count);
    for (size_t b = 0; b < index->bands.count; b++)
        for (size_t s = 0; s < slice_count; s++)
            by_band[b * slice_count + s] = by_slice[s * map_band_count + index->bands.map_bands[b]];
    return by_band;
}

static float *tabulate_model_variances(const struct template_index *index)
{
    float *variances = NEW_ZEROED(float, index->slice_count * index->bands.count);
    for (size_t b = 0; index->has_model_errors && b < index->bands.count; b++)
        for (size_t s = 0; s < index->slice_count; s++)
            variances[b * index->slice_count + s] =
                template_index_compute_model_variance(index, s, b);
    return variances;
}

struct fit_slice_tables *fit_slice_tables_new(const struct fit_model *model)
{
    size_t slice_count = model->index->slice_count;
    struct fit_slice_tables *tables = NEW(struct fit_slice_tables, 1);
    float *widths = NEW(float, slice_count);
    *tables = (struct fit_slice_tables){
        .bvhs = NEW(struct fit_bvh, slice_count),
        .log_distance_factors = NEW(float, slice_count),
        .flat_penalties = NEW(double, slice_count),
        .quadrature = {slice_count, model->map->cells.redshifts.items, widths,
                       .has_population_prior = model->index->prior == TEMPLATE_PRIOR_POPULATION},
    };
    for (size_t s = 0; s < slice_count; s++) {
        tables->bvhs[s] = model->index->slices[s].bvh;
        tables->log_distance_factors[s] =
            (float)log10(fit_compute_slice_distance_factor(&model->parameters, s));
        widths[s] = (float)fit_get_slice_width(&model->map->cells.redshifts, s);
    }
    fit_compute_prior_penalties(&model->parameters, (struct fit_slice_range){0, slice_count}, 0,
                                INFINITY, tables->flat_penalties);
    if (model->search.max_slice_step > 1) {
        tables->quadrature.flux_changes = transpose_flux_changes(model->index);
        tables->quadrature.model_variances = tabulate_model_variances(model->index);
    }
    return tables;
}

void fit_slice_tables_free(struct fit_slice_tables *tables)
{
    if (!tables)
        return;
    free(tables->bvhs);
    free(tables->log_distance_factors);
    free((void *)tables->quadrature.widths);
    free(tables->flat_penalties);
    free((void *)tables->quadrature.flux_changes);
    free((void *)tables->quadrature.model_variances);
    free(tables);
}
