#include "galmap/som/redshift_slices.h"

#include <math.h>

#include "galmap/core/memory.h"
#include "galmap/core/range.h"
#include "galmap/kernels/sed/interpolation.h"

constexpr int MODELS_PER_CHUNK = 64;

static_assert(SED_FLUX_TILE_SIZE == FIT_TILE_SIZE);

static size_t count_steps(double low_redshift, double high_redshift)
{
    return (size_t)fmax(1, ceil((log1p(high_redshift) - log1p(low_redshift)) / SOM_MAX_SLICE_STEP));
}

struct double_array som_refine_redshifts(const struct double_array *redshifts)
{
    const double *z = redshifts->items;
    size_t slice_count = 1;
    for (size_t i = 1; i < redshifts->count; i++)
        slice_count += count_steps(z[i - 1], z[i]);

    struct double_array slices = {0, NEW(double, slice_count)};
    slices.items[slices.count++] = z[0];
    for (size_t i = 1; i < redshifts->count; i++) {
        size_t step_count = count_steps(z[i - 1], z[i]);
        double low = log1p(z[i - 1]), step = (log1p(z[i]) - low) / (double)step_count;
        for (size_t j = 1; j < step_count; j++)
            slices.items[slices.count++] = expm1(low + (double)j * step);
        slices.items[slices.count++] = z[i];
    }
    return slices;
}

size_t som_find_nearest_redshift(const struct double_array *redshifts, double redshift)
{
    size_t nearest = 0;
    while (nearest + 1 < redshifts->count &&
           redshifts->items[nearest + 1] - redshift < redshift - redshifts->items[nearest])
        nearest++;
    return nearest;
}

struct som_slice som_make_slice(const struct context *context, const struct library *library,
                                const struct som_properties *properties,
                                const struct som_model_values *values, double redshift)
{
    const double *grid = library->redshifts.items;
    size_t lower = 0, last = library->redshifts.count - 1;
    while (lower < last && grid[lower + 1] <= redshift)
        lower++;
    size_t upper = redshift > grid[lower] ? MIN(lower + 1, last) : lower;
    double low = log1p(grid[lower]);
    double weight = upper > lower ? (log1p(redshift) - low) / (log1p(grid[upper]) - low) : 0;

    const struct cosmology *cosmology = &library->cosmology;
    size_t stride = library->models.count * library->bands.names.count;
    return (struct som_slice){
        .isa = context->isa,
        .library = library,
        .properties = properties,
        .values = values,
        .lower_magnitudes = library->magnitude + lower * stride,
        .upper_magnitudes = library->magnitude + upper * stride,
        .upper_weight = weight,
        .distance_modulus =
            (1 - weight) * cosmology_compute_distance_modulus(cosmology, grid[lower]) +
            weight * cosmology_compute_distance_modulus(cosmology, grid[upper]),
        .universe_age = cosmology_compute_age(cosmology, redshift),
    };
}

static struct sed_interpolation make_interpolation(const struct som_slice *slice)
{
    return (struct sed_interpolation){
        .lower_magnitudes = slice->lower_magnitudes,
        .upper_magnitudes = slice->upper_magnitudes,
        .band_count = (int)slice->library->bands.names.count,
        .fraction = (float)slice->upper_weight,
        .zero_point = (float)(LIBRARY_MICROJANSKY_ZERO_POINT + slice->distance_modulus),
    };
}

void som_slice_interpolate_tiles(const struct som_slice *slice, const int32_t *models,
                                 size_t model_count, float *flux, float *log_mean_flux)
{
    struct sed_interpolation interpolation = make_interpolation(slice);
    KERNEL_CALL(slice->isa, sed_interpolate_flux_tiles)
    (&interpolation, models, model_count, flux, log_mean_flux);
}

void som_slice_interpolate_models(const struct som_slice *slice, const int32_t *models,
                                  size_t model_count, float *flux, float *centre)
{
    size_t band_count = slice->library->bands.names.count;
    size_t property_count = slice->properties->count;
    uint64_t scaled_mask = slice->properties->scaled_mask;
    struct sed_interpolation interpolation = make_interpolation(slice);
    for (size_t first = 0; first < model_count; first += MODELS_PER_CHUNK) {
        size_t count = MIN(MODELS_PER_CHUNK, model_count - first);
        float log_mean_flux[MODELS_PER_CHUNK];
        KERNEL_CALL(slice->isa, sed_interpolate_fluxes)
        (&interpolation, models + first, count, flux + first * band_count, log_mean_flux);
        for (size_t i = 0; centre && i < count; i++) {
            const float *per_msun = slice->values->centre + models[first + i] * property_count;
            for (size_t p = 0; p < property_count; p++)
                *centre++ = per_msun[p] - (scaled_mask >> p & 1 ? log_mean_flux[i] : 0);
        }
    }
}
