/* The row kernels of the adaptive quadrature over redshift: they select the slices to scan, and
 * write the best match and the slice weights. */
#pragma once

#include "free_redshift_row.cuh"

/* Of the slices whose scores are equal to within the margin, the most that are scored again. */
constexpr int MAX_TIED_SLICE_COUNT = 8;

INLINE double get_slice_score(const warp_row &row, int slice)
{
    return (double)row.states[slice].min_chi2 + row.penalties[slice];
}

struct best_slice {
    double score; /* INFINITY if no slice has a template */
    int index;
};

INLINE best_slice find_best_slice(const warp_row &row)
{
    best_slice best = {INFINITY, 0};
    for (int slice = warp_get_lane(); slice < row.slice_count; slice += WARP_SIZE)
        if (const double score = get_slice_score(row, slice); score < best.score)
            best = {score, slice};
    double score = best.score;
    for (int distance = WARP_SIZE / 2; distance > 0; distance /= 2)
        score = fmin(score, __shfl_xor_sync(FULL_WARP_MASK, score, distance));
    return {score, (int)warp_reduce_min(best.score == score ? best.index : ~0u)};
}

INLINE slice_quadrature get_quadrature(const warp_row &row)
{
    const free_search &search = row.search;
    const size_t offset = row.position * row.slice_count;
    const gpu_fit_row &range = search.rows.rows[row.index];
    slice_quadrature quadrature = {&search.plan.quadrature};
    quadrature_set_range(&quadrature, range.first_slice, range.slice_count,
                         search.plan.max_slice_step);
    quadrature.weights = search.weights + offset;
    quadrature.flux_changes = search.flux_changes + offset;
    quadrature.steps = search.steps + offset;
    return quadrature;
}

/* Calls visit(first node, end node) for this thread's share of the initial intervals: those of
 * index `offset` modulo `stride`. */
template <class Visitor>
INLINE void visit_initial_intervals(const slice_quadrature &quadrature, int offset, int stride,
                                    Visitor visit)
{
    for (size_t i = quadrature.first / FIT_MAX_SLICE_STEP + offset + stride * warp_get_lane();;
         i += stride * WARP_SIZE) {
        const size_t first =
            i * FIT_MAX_SLICE_STEP > quadrature.first ? i * FIT_MAX_SLICE_STEP : quadrature.first;
        if (first >= quadrature.last)
            return;
        visit(first, first + quadrature_get_initial_step(&quadrature, first));
    }
}

INLINE bool is_initial_node(const slice_quadrature &quadrature, size_t slice)
{
    return slice == quadrature.first || slice == quadrature.last ||
           (slice % FIT_MAX_SLICE_STEP == 0 && slice > quadrature.first && slice < quadrature.last);
}

INLINE void compute_flux_changes(const warp_row &row, const slice_quadrature &quadrature)
{
    const gpu_fit_index &index = row.search.plan.index;
    const fit_galaxy galaxy = gpu_fit_get_galaxy(&index, &row.search.rows, row.index);
    float total = 0;
    for (size_t first = quadrature.first; first <= quadrature.last; first += WARP_SIZE) {
        const size_t slice = first + warp_get_lane();
        float change = 0;
        if (slice > quadrature.first && slice <= quadrature.last) {
            for (int b = 0; b < index.band_count; b++)
                change += quadrature_compute_band_change(quadrature.tables, &galaxy, b, slice - 1);
            change = quadrature_compute_flux_change(quadrature.tables, slice - 1, change);
        }
        change = total + warp_scan_add(change);
        total = warp_read_lane(change, WARP_SIZE - 1);
        if (slice <= quadrature.last)
            quadrature.flux_changes[slice] = change;
    }
}

/* Resets the row, and lists its initial nodes for the greedy descent. */
struct init_search {
    static __device__ void run(const warp_row &row)
    {
        const slice_quadrature quadrature = get_quadrature(row);
        for (int slice = warp_get_lane(); slice < row.slice_count; slice += WARP_SIZE) {
            row.states[slice] = {INFINITY, row.search.plan.index.max_box_delta_chi2, INFINITY};
            const bool is_node = is_initial_node(quadrature, slice);
            quadrature.steps[slice] =
                is_node ? (uint8_t)quadrature_get_initial_step(&quadrature, slice) : 0;
            if (is_node && row.penalties[slice] < INFINITY)
                append_to_list(row, slice);
        }
        if (warp_get_lane() == 0)
            row.search.is_converged[row.position] = false;
        if (quadrature.max_step > 1)
            compute_flux_changes(row, quadrature);
    }
};

/* Lists a node for the next scan, unless its penalty alone puts it outside the window. */
INLINE void schedule_node(const warp_row &row, int slice, double best_score)
{
    slice_state &state = row.states[slice];
    if (!(row.penalties[slice] < INFINITY))
        return;
    state.reference_chi2 = (float)(best_score - row.penalties[slice]);
    if (state.reference_chi2 + state.max_box_delta_chi2 >= -1)
        append_to_list(row, slice);
}

struct list_initial_nodes {
    static __device__ void run(const warp_row &row)
    {
        const slice_quadrature quadrature = get_quadrature(row);
        const double best_score = find_best_slice(row).score;
        for (int slice = warp_get_lane(); slice < row.slice_count; slice += WARP_SIZE)
            if (is_initial_node(quadrature, slice))
                schedule_node(row, slice, best_score);
    }
};

/* Writes the nodes' weights relative to `best_score`, and 0 for the other slices. */
INLINE void compute_node_weights(const warp_row &row, double best_score, float *weights)
{
    for (int slice = warp_get_lane(); slice < row.slice_count; slice += WARP_SIZE) {
        const slice_state &state = row.states[slice];
        const float excess = (float)(best_score - row.penalties[slice] - state.reference_chi2);
        weights[slice] = state.weight > 0 ? state.weight * expf(excess / 2) : 0;
    }
    __syncwarp();
}

struct refine_quadrature {
    static __device__ void run(const warp_row &row)
    {
        __shared__ uint32_t thread_nodes[THREADS_PER_BLOCK][FIT_MAX_SLICE_STEP / 2];
        if (row.search.is_converged[row.position])
            return;
        const slice_quadrature quadrature = get_quadrature(row);
        const best_slice best = find_best_slice(row);
        quadrature_progress progress = {(size_t)best.index};
        if (quadrature.max_step > 1) {
            fit_galaxy galaxy;
            progress.best_chi2 =
                best.score < INFINITY ? rescore_best_tile(row, best.index, &galaxy).chi2 : INFINITY;
            compute_node_weights(row, best.score, quadrature.weights);
            visit_initial_intervals(quadrature, 0, 1, [&](size_t first, size_t end) {
                progress.total_weight += quadrature_estimate_weight(&quadrature, first, end);
            });
            progress.total_weight = warp_reduce_add(progress.total_weight);
        }
        bool has_new_nodes = false;
        visit_initial_intervals(quadrature, 0, 1, [&](size_t first, size_t end) {
            uint32_t *nodes = thread_nodes[threadIdx.x];
            const size_t count =
                quadrature_refine_intervals(&quadrature, first, end, progress, nodes);
            for (size_t i = 0; i < count; i++)
                schedule_node(row, (int)nodes[i], best.score);
            has_new_nodes |= count > 0;
        });
        if (!warp_ballot(has_new_nodes) && warp_get_lane() == 0)
            row.search.is_converged[row.position] = true;
    }
};

/* Writes the slice weights, and each node's probability. */
INLINE void interpolate_weights(const warp_row &row, double best_score)
{
    slice_quadrature quadrature = get_quadrature(row);
    quadrature.weights = row.search.rows.slice_weights + row.index * row.slice_count;
    float *factors = quadrature.flux_changes; /* which are no longer needed */
    for (int slice = warp_get_lane(); slice < row.slice_count; slice += WARP_SIZE)
        factors[slice] = 1;
    compute_node_weights(row, best_score, quadrature.weights);
    /* Adjacent intervals add to the factor of the node between them. */
    for (int parity = 0; parity < 2 && quadrature.max_step > 1; parity++) {
        visit_initial_intervals(quadrature, parity, 2, [&](size_t first, size_t end) {
            size_t previous = first > quadrature.first ? first - 1 : first;
            while (quadrature.steps[previous] == 0)
                previous--;
            quadrature_interpolate_weights(&quadrature, previous, first, end, factors);
        });
        __syncwarp();
    }
    for (int slice = warp_get_lane(); slice < row.slice_count; slice += WARP_SIZE)
        if (row.states[slice].weight > 0)
            row.states[slice].probability = quadrature.weights[slice] * factors[slice];
}

/* Writes the match and the slice weights. */
struct finalise_search {
    static __device__ void run(const warp_row &row)
    {
        const gpu_fit_rows &rows = row.search.rows;
        const best_slice scanned_best = find_best_slice(row);
        const double max_score = add_score_margin(scanned_best.score);
        gpu_fit_match best = NO_MATCH;
        double best_score = INFINITY;
        int tied_count = 0;
        visit_slices(
            row, [&](int slice) { return get_slice_score(row, slice) < max_score; },
            [&](int slice) {
                if (++tied_count > MAX_TIED_SLICE_COUNT && slice != scanned_best.index)
                    return;
                fit_galaxy galaxy;
                const fit_match match = rescore_best_tile(row, slice, &galaxy);
                const double score = (double)fit_match_get_score(match) + row.penalties[slice];
                if (score < best_score) {
                    best = {slice, match};
                    best_score = score;
                }
            });
        if (warp_get_lane() == 0)
            rows.matches[row.index] = best;
        if (row.search.plan.index.property_count > 0)
            interpolate_weights(row, scanned_best.score);
    }
};
