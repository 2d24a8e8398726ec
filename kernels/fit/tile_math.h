/* chi2 of one galaxy against a tile of templates, and its lower bound for a block of boxes. Shared
 * by the CPU and GPU kernels. */
#pragma once

#include <float.h>

#include "galmap/kernels/fit/bvh.h"
#include "galmap/kernels/fit/galaxy.h"
#include "galmap/kernels/fit/prior.h"

#include "simd/elementwise.h"

constexpr int VECTORS_PER_TILE = FIT_TILE_SIZE / LANE_COUNT;
/* Tiles that are scored together, to reuse the loads of the galaxy's values. */
constexpr int TILES_PER_STEP = LANE_COUNT == 16 ? 2 : 1;
constexpr int VECTORS_PER_STEP = TILES_PER_STEP * VECTORS_PER_TILE;

/* Above this squared norm, cancellation in squared_norm - dot^2 / square exceeds 0.01 in chi2. */
constexpr float MAX_EXPANDED_SQUARED_NORM = 1e4f;

/* Weighted inner products of templates or box centres. */
struct inner_products {
    vfloat dot[VECTORS_PER_STEP];            /* with the galaxy */
    vfloat square[VECTORS_PER_STEP];         /* with themselves */
    vfloat squared_radius[VECTORS_PER_STEP]; /* for boxes only */
};

/* For `tile_count` tiles or blocks. Each band has `band_stride` values: 16 fluxes and, in a block,
 * 16 squared half-widths. */
INLINE struct inner_products compute_inner_products(const float *const *flux, int tile_count,
                                                    int band_count, int band_stride,
                                                    const struct fit_galaxy *galaxy)
{
    struct inner_products sums = {};
    for (int b = 0; b < band_count; b++) {
        vfloat weight = vfloat_splat(galaxy->weight[b]), observed = vfloat_splat(galaxy->flux[b]);
        UNROLL
        for (int v = 0; v < tile_count * VECTORS_PER_TILE; v++) {
            const float *source = flux[v / VECTORS_PER_TILE] + (size_t)b * band_stride +
                                  (size_t)(v % VECTORS_PER_TILE * LANE_COUNT);
            vfloat model = vfloat_load_once(source), weighted = weight * model;
            sums.dot[v] = vfloat_fma(weighted, observed, sums.dot[v]);
            sums.square[v] = vfloat_fma(weighted, model, sums.square[v]);
            if (band_stride > FIT_TILE_SIZE)
                sums.squared_radius[v] =
                    vfloat_fma(weight, vfloat_load(source + FIT_TILE_SIZE), sums.squared_radius[v]);
        }
    }
    return sums;
}

INLINE struct inner_products compute_block_products(const struct fit_bvh *bvh, int level,
                                                    int32_t block, const struct fit_galaxy *galaxy)
{
    const float *boxes = bvh->boxes[level] + (size_t)block * bvh->band_count * 2 * FIT_TILE_SIZE;
    return compute_inner_products(&boxes, 1, bvh->band_count, 2 * FIT_TILE_SIZE, galaxy);
}

/* Minimises chi2 with the hinge terms by Newton's method. Upper limits can only lower the
 * amplitude, so from the unconstrained `amplitude` each step deactivates at least one hinge until
 * the solution is exact. */
STATIC_FUNCTION vfloat solve_amplitude_with_limits(const float *flux,
                                                   const struct fit_galaxy *galaxy, vfloat dot,
                                                   vfloat square, vfloat amplitude)
{
    const vfloat zero = {};
    for (int step = 0; step < galaxy->hinge_count; step++) {
        vfloat numerator = dot, denominator = square;
        for (int h = 0; h < galaxy->hinge_count; h++) {
            struct fit_hinge hinge = galaxy->hinges[h];
            vfloat model = vfloat_load(flux + (size_t)hinge.band * FIT_TILE_SIZE);
            vfloat weighted =
                vfloat_select(amplitude * model > hinge.threshold, hinge.weight * model, zero);
            numerator = vfloat_fma(weighted, vfloat_splat(hinge.threshold), numerator);
            denominator = vfloat_fma(weighted, model, denominator);
        }
        vfloat previous = amplitude;
        amplitude = vfloat_max(zero, numerator / denominator);
        if (!vfloat_compare_le(amplitude, previous * 0.999999f - 1e-30f))
            break;
    }
    return amplitude;
}

STATIC_FUNCTION vfloat compute_chi2_from_residuals(const float *flux, int band_count,
                                                   const struct fit_galaxy *galaxy,
                                                   vfloat amplitude)
{
    vfloat chi2 = {};
    for (int b = 0; b < band_count; b++) {
        vfloat model = vfloat_load(flux + (size_t)b * FIT_TILE_SIZE);
        vfloat residual = vfloat_fma(amplitude, model, vfloat_splat(-galaxy->flux[b]));
        chi2 = vfloat_fma(residual * galaxy->weight[b], residual, chi2);
    }
    for (int h = 0; h < galaxy->hinge_count; h++) {
        struct fit_hinge hinge = galaxy->hinges[h];
        vfloat model = vfloat_load(flux + (size_t)hinge.band * FIT_TILE_SIZE);
        vfloat excess = vfloat_max(vfloat_splat(0), amplitude * model - hinge.threshold);
        chi2 = vfloat_fma(excess * hinge.weight, excess, chi2);
    }
    return chi2;
}

/* The penalty of prior.h, for the vector of templates that starts at `slot`. */
INLINE vfloat compute_prior_penalty(const struct fit_bvh *bvh, size_t slot,
                                    const struct fit_galaxy *galaxy, vfloat amplitude)
{
    const float *rows = bvh->prior + slot / FIT_TILE_SIZE * FIT_PRIOR_ROW_COUNT * FIT_TILE_SIZE +
                        slot % FIT_TILE_SIZE;
    vfloat mass = amplitude * galaxy->mass_scale *
                  vfloat_load(rows + (size_t)FIT_PRIOR_ROW_MASS * FIT_TILE_SIZE);
    mass = vfloat_max(mass, vfloat_splat(FIT_PRIOR_MIN_MASS));
    vfloat log2_mass = vfloat_log2_approx(mass);
    vfloat tail = vfloat_max(log2_mass - (float)FIT_PRIOR_LOG2_TAIL_MASS, vfloat_splat(0));
    vfloat penalty =
        vfloat_fma(vfloat_load(rows + (size_t)FIT_PRIOR_ROW_SLOPE * FIT_TILE_SIZE), log2_mass,
                   vfloat_load(rows + (size_t)FIT_PRIOR_ROW_CONSTANT * FIT_TILE_SIZE));
    penalty =
        vfloat_fma(vfloat_min(mass, vfloat_splat(FIT_PRIOR_TAIL_MASS)), vfloat_splat(2), penalty);
    return vfloat_fma(tail, vfloat_splat(1.38629436f * FIT_PRIOR_TAIL_MASS), penalty);
}

/* Writes chi2 plus the prior's penalty, and the amplitude, for `tile_count` <= TILES_PER_STEP
 * tiles. Unused slots get NaN, which fails every comparison. */
INLINE void score_tiles(const struct fit_bvh *bvh, const int32_t *tiles, int tile_count,
                        const struct fit_galaxy *galaxy, vfloat *chi2, vfloat *amplitude)
{
    const float *flux[TILES_PER_STEP] = {};
    for (int i = 0; i < tile_count; i++)
        flux[i] = bvh->flux + (size_t)tiles[i] * bvh->band_count * FIT_TILE_SIZE;
    struct inner_products sums =
        compute_inner_products(flux, tile_count, bvh->band_count, FIT_TILE_SIZE, galaxy);
    UNROLL
    for (int v = 0; v < tile_count * VECTORS_PER_TILE; v++) {
        const float *lanes =
            flux[v / VECTORS_PER_TILE] + (size_t)(v % VECTORS_PER_TILE * LANE_COUNT);
        amplitude[v] = vfloat_max(vfloat_splat(0), sums.dot[v] / sums.square[v]);
        if (galaxy->hinge_count)
            amplitude[v] = solve_amplitude_with_limits(lanes, galaxy, sums.dot[v], sums.square[v],
                                                       amplitude[v]);
        if (galaxy->hinge_count || galaxy->squared_norm > MAX_EXPANDED_SQUARED_NORM)
            chi2[v] = compute_chi2_from_residuals(lanes, bvh->band_count, galaxy, amplitude[v]);
        else
            chi2[v] = vfloat_fma(-amplitude[v], sums.dot[v], vfloat_splat(galaxy->squared_norm));
        if (bvh->prior)
            chi2[v] += compute_prior_penalty(bvh,
                                             (size_t)tiles[v / VECTORS_PER_TILE] * FIT_TILE_SIZE +
                                                 (size_t)(v % VECTORS_PER_TILE * LANE_COUNT),
                                             galaxy, amplitude[v]);
    }
}

/* Squared lengths of boxes in a galaxy's inverse-variance norm. */
struct box_projection {
    vfloat parallel; /* of the centre's component along the galaxy; 0 if that is negative */
    vfloat centre, radius;
};

INLINE struct box_projection project_boxes(const struct inner_products *sums, int v,
                                           float inverse_squared_norm)
{
    vfloat dot = vfloat_max(sums->dot[v], vfloat_splat(0));
    return (struct box_projection){dot * (dot * inverse_squared_norm), sums->square[v],
                                   sums->squared_radius[v]};
}

/* Returns a bit for each non-empty box that has a point within angle theta of the galaxy, where
 * max_squared_sine = sin^2(theta). The test is cos(angle to the centre) >= cos(theta + angular
 * radius), squared twice to avoid square roots. */
INLINE unsigned test_box_bounds(struct box_projection box, float max_squared_sine)
{
    vfloat excess =
        vfloat_fma(box.centre, vfloat_splat(1 - max_squared_sine), -(box.parallel + box.radius));
    return vfloat_compare_le(excess * vfloat_abs(excess),
                             4 * max_squared_sine * box.parallel * box.radius) &
           vfloat_compare_le(vfloat_splat(FLT_MIN), box.centre);
}

/* Converts `chi2` to sin^2 of an angle, adding a margin for rounding in chi2 and in the bounds. */
INLINE float compute_max_squared_sine(const struct fit_bvh *bvh, float inverse_squared_norm,
                                      float chi2)
{
    float squared_sine =
        (chi2 > 0 ? chi2 : 0) * inverse_squared_norm + 4e-7f * (float)(bvh->band_count + 8);
    return squared_sine < 1 ? squared_sine : 1;
}
