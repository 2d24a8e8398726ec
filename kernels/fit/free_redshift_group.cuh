/* The shared-memory layout of the 32 rows that a warp of a slice kernel processes together. */
#pragma once

#include "simd/quad.cuh"

#include "free_redshift.cuh"
#include "tile_math.h"

/* A chunk is the tiles under one block of the last level but one. */
constexpr int TILES_PER_CHUNK = FIT_TILE_SIZE * FIT_TILE_SIZE;
constexpr int MASK_WORD_COUNT = TILES_PER_CHUNK / WARP_SIZE;

/* One row of a group, in shared memory. Its fluxes and weights follow. */
struct alignas(16) group_row {
    float squared_norm, mass_scale;
    int hinge_count;
    float reference_chi2;
    union {
        struct {
            float min_chi2, weight;
            int32_t best_tile;
        } scan;
        struct {
            float scale; /* from a template's weight to its expected number of samples */
            int32_t next, end;
            uint32_t accumulator;
        } sample;
    };
    uint32_t tile_mask[MASK_WORD_COUNT]; /* of the current chunk */
};

/* An odd multiple of 16, to spread the rows over the banks. */
ELEMENTWISE size_t get_group_row_size(int band_count)
{
    return (sizeof(group_row) + 2 * band_count * sizeof(float) + 15) / 16 * 16 | 16;
}

ELEMENTWISE size_t get_group_size(int band_count)
{
    return WARP_SIZE * get_group_row_size(band_count) + TILES_PER_CHUNK;
}

/* A warp's rows at one slice. BAND_COUNT is 0 unless the band count is a constant. */
template <int BAND_COUNT> struct row_group {
    const free_search &search;
    const fit_bvh &bvh;
    int slice;
    char *memory;      /* shared: the rows, then the tile list */
    uint32_t position; /* of this thread's row */

    __device__ int get_band_count() const
    {
        return BAND_COUNT ? BAND_COUNT : search.plan.index.band_count;
    }
    __device__ group_row &get_row(int lane) const
    {
        return *(group_row *)(memory + lane * get_group_row_size(get_band_count()));
    }
    __device__ uint8_t *get_tile_list() const
    {
        return (uint8_t *)&get_row(WARP_SIZE);
    }
    __device__ slice_state &get_state() const
    {
        return search.states[(size_t)position * search.plan.index.slice_count + slice];
    }
    __device__ const fit_hinge *get_hinges(uint32_t row_position) const
    {
        const gpu_fit_rows &rows = search.rows;
        return rows.hinges + (size_t)rows.indices[row_position] * rows.hinge_capacity;
    }

    /* The fields that score_tiles and compute_sample_weight read, for registers. */
    __device__ fit_bvh copy_bvh() const
    {
        fit_bvh copy = {get_band_count(), bvh.property_count};
        copy.flux = bvh.flux;
        copy.values = bvh.values;
        copy.prior = bvh.prior;
        return copy;
    }
};

/* A group_row as a fit_galaxy, without its hinges. If BAND_COUNT is positive, the result borrows
 * `values`, which the compiler keeps in registers. */
template <int BAND_COUNT>
INLINE fit_galaxy get_galaxy(const group_row &row, int band_count,
                             float (&values)[2 * BAND_COUNT + 1])
{
    const float *flux = (const float *)(&row + 1);
    UNROLL
    for (int i = 0; i < 2 * BAND_COUNT; i++)
        values[i] = flux[i];
    flux = BAND_COUNT ? values : flux;
    return {flux, flux + band_count, row.squared_norm, row.hinge_count, nullptr, row.mass_scale};
}

/* Copies this thread's row to shared memory, with the slice's model errors. */
template <int BAND_COUNT> INLINE group_row &load_row(const row_group<BAND_COUNT> &group)
{
    const gpu_fit_rows &rows = group.search.rows;
    group_row &row = group.get_row(warp_get_lane());
    float *flux = (float *)(&row + 1), *weight = flux + group.get_band_count();
    fit_galaxy source =
        gpu_fit_get_galaxy(&group.search.plan.index, &rows, rows.indices[group.position]);
    for (int b = 0; b < 2 * group.get_band_count(); b++)
        flux[b] = source.flux[b];
    source.flux = flux;
    source.weight = weight;
    fit_bvh bvh = {group.get_band_count()};
    bvh.model_variances = group.bvh.model_variances;
    row.squared_norm = fit_apply_model_errors(&bvh, &source, weight).squared_norm;
    row.mass_scale = source.mass_scale;
    row.hinge_count = source.hinge_count;
    return row;
}
