#include "slice_quadrature.h"

static void compute_flux_changes(const struct slice_quadrature *quadrature,
                                 const struct fit_galaxy *galaxy, size_t band_count)
{
    const struct quadrature_tables tables = *quadrature->tables;
    size_t first = quadrature->first, last = quadrature->last;
    float *restrict changes = quadrature->flux_changes;
    for (size_t s = first; s <= last; s++)
        changes[s] = 0;
    for (size_t b = 0; b < band_count; b++)
        for (size_t s = first; s < last; s++)
            changes[s + 1] += quadrature_compute_band_change(&tables, galaxy, b, s);
    for (size_t s = first; s < last; s++)
        changes[s + 1] = quadrature_compute_flux_change(&tables, s, changes[s + 1]);
    for (size_t s = first; s < last; s++)
        changes[s + 1] += changes[s];
}

size_t slice_quadrature_init(struct slice_quadrature *quadrature, const struct fit_galaxy *galaxy,
                             size_t band_count, struct range slices, size_t max_step,
                             uint32_t *nodes)
{
    quadrature_set_range(quadrature, slices.first, slices.count, max_step);
    size_t last = quadrature->last, count = 0;
    for (size_t s = slices.first; s <= last; s++)
        quadrature->weights[s] = 0;
    for (size_t s = slices.first; s < last; s += quadrature->steps[s]) {
        quadrature->steps[s] = (uint8_t)quadrature_get_initial_step(quadrature, s);
        nodes[count++] = (uint32_t)s;
    }
    quadrature->steps[last] = 0;
    nodes[count++] = (uint32_t)last;
    if (quadrature->max_step > 1)
        compute_flux_changes(quadrature, galaxy, band_count);
    return count;
}

size_t slice_quadrature_refine(const struct slice_quadrature *quadrature, size_t best_slice,
                               float best_chi2, uint32_t *nodes)
{
    size_t first = quadrature->first, last = quadrature->last;
    const struct quadrature_progress progress = {
        best_slice, best_chi2, quadrature_estimate_weight(quadrature, first, last)};
    return quadrature_refine_intervals(quadrature, first, last, progress, nodes);
}

void slice_quadrature_interpolate(const struct slice_quadrature *quadrature, float *factors)
{
    size_t first = quadrature->first, last = quadrature->last;
    for (size_t s = first; s <= last; s++)
        factors[s] = 1;
    quadrature_interpolate_weights(quadrature, first, first, last, factors);
}
