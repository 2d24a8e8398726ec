#include "free_search.h"

#include "redshift_posterior.h"
#include "redshift_prior.h"
#include "slice_tables.h"
#include "tile_percentiles.h"

constexpr int MAX_SCAN_TILES = FIT_MAX_FREE_SAMPLES / FIT_TILE_SIZE;
constexpr int ROWS_PER_MASK_WORD = 64;

struct redshift_search_state {
    struct fit_row row;
    struct fit_best_match best;
    struct slice_quadrature quadrature;
    bool is_converged; /* the quadrature needs no more nodes */
    struct fit_weighted_tiles tiles;
    size_t tile_capacity;
    double reference_score; /* the score at which a template has its prior weight */
    float *penalties;       /* [slice] */
};

/* A bit for each state of the group. */
struct row_mask {
    uint64_t words[FREE_SEARCH_MAX_ROWS / ROWS_PER_MASK_WORD];
};

struct free_search {
    size_t row_count;
    struct fit_hinge *hinges;
    float *slice_arrays;           /* the three per-slice float arrays of each state */
    uint8_t *slice_steps;          /* [state][slice] */
    struct row_mask *pending_rows; /* [slice], the states that the next scan evaluates there */
    uint32_t *nodes;               /* scratch, [slice] */
    float *quadrature_factors;     /* scratch, [slice] */
    struct redshift_search_state states[FREE_SEARCH_MAX_ROWS];
    struct redshift_search_state *sorted_states[FREE_SEARCH_MAX_ROWS];
};

static size_t get_max_tile_count(const struct fit_model *model)
{
    return MAX_SCAN_TILES + model->index->max_template_count / FIT_TILE_SIZE + 1;
}

size_t free_search_get_max_row_bytes(const struct fit_model *model)
{
    if (!model->slice_tables || !model->search.computes_posterior)
        return 0;
    return get_max_tile_count(model) * sizeof(struct fit_weighted_tile);
}

struct free_search *free_search_new(const struct fit_model *model)
{
    struct free_search *group = NEW_ZEROED(struct free_search, 1);
    group->hinges = NEW(struct fit_hinge, FREE_SEARCH_MAX_ROWS * fit_get_hinge_capacity(model));
    size_t slice_count = model->index->slice_count;
    group->slice_arrays = NEW(float, FREE_SEARCH_MAX_ROWS * slice_count * 3);
    group->slice_steps = NEW(uint8_t, FREE_SEARCH_MAX_ROWS * slice_count);
    group->pending_rows = NEW(struct row_mask, slice_count);
    group->nodes = NEW(uint32_t, slice_count);
    group->quadrature_factors = NEW(float, slice_count);
    return group;
}

void free_search_free(struct free_search *group)
{
    if (!group)
        return;
    for (size_t i = 0; i < FREE_SEARCH_MAX_ROWS; i++)
        free(group->states[i].tiles.items);
    free(group->hinges);
    free(group->slice_arrays);
    free(group->slice_steps);
    free(group->pending_rows);
    free(group->nodes);
    free(group->quadrature_factors);
    free(group);
}

static inline const struct fit_bvh *get_slice_bvh(const struct fit_task *task, size_t slice)
{
    return &task->model->slice_tables->bvhs[slice];
}

/* Adds a state to the next scan of the first `node_count` slices of group->nodes. */
static void schedule_nodes(struct free_search *group, size_t state_index, size_t node_count)
{
    for (size_t i = 0; i < node_count; i++)
        group->pending_rows[group->nodes[i]].words[state_index / ROWS_PER_MASK_WORD] |=
            (uint64_t)1 << state_index % ROWS_PER_MASK_WORD;
}

static void init_state(const struct fit_task *task, size_t state_index, size_t row)
{
    const struct fit_model *model = task->model;
    struct free_search *group = task->workspace->free_search;
    struct redshift_search_state *state = &group->states[state_index];
    size_t slice_count = model->index->slice_count;
    struct range slices = fit_get_slice_range(model, task->batch, row);
    float *arrays = group->slice_arrays + 3 * slice_count * state_index;
    group->sorted_states[state_index] = state;
    *state = (struct redshift_search_state){
        .row = fit_get_row(task, row, group->hinges + state_index * fit_get_hinge_capacity(model)),
        .best = {INFINITY, slices.first, {INFINITY, 0, -1}},
        .quadrature = {.tables = &model->slice_tables->quadrature,
                       .weights = arrays + slice_count,
                       .flux_changes = arrays + 2 * slice_count,
                       .steps = group->slice_steps + slice_count * state_index},
        .tiles = {.items = state->tiles.items},
        .tile_capacity = state->tile_capacity,
        .penalties = arrays,
    };
    double *penalties = task->workspace->slice_penalties;
    fit_compute_row_penalties(model, task->batch, row, penalties);
    for (int64_t s = slices.first; s < slices.first + slices.count; s++)
        state->penalties[s] = (float)penalties[s];
    schedule_nodes(group, state_index,
                   slice_quadrature_init(&state->quadrature, &state->row.galaxy,
                                         model->index->bands.count, slices,
                                         task->search->max_slice_step, group->nodes));
}

/* Raises the resampling threshold so that at most `max_count` tiles remain. */
static void resample_tiles(struct fit_weighted_tiles *tiles, int max_count)
{
    double total_weight = 0;
    for (size_t i = 0; i < tiles->count; i++)
        total_weight += tiles->items[i].weight;
    struct fit_weighted_tiles kept = {
        .items = tiles->items,
        .threshold = MAX((float)(total_weight / max_count), tiles->threshold),
        .accumulator = 1u << 31,
    };
    for (size_t i = 0; i < tiles->count; i++)
        fit_resample_tile(&kept, tiles->items[i]);
    *tiles = kept;
}

/* Scores the candidates, updates state->best, and returns their minimum chi2. */
static float update_best_match(const struct fit_task *task, struct redshift_search_state *state,
                               size_t slice, const struct fit_galaxy *galaxy,
                               const struct fit_candidates *candidates)
{
    struct fit_match match = KERNEL_CALL(task->model->isa, fit_score_candidates)(
        get_slice_bvh(task, slice), galaxy, candidates, &task->workspace->scores);
    double score = (double)fit_match_get_score(match) + state->penalties[slice];
    if (score < state->best.score)
        state->best = (struct fit_best_match){score, slice, match};
    return fit_match_get_score(match);
}

/* Makes the weights relative to the best match, so that they cannot overflow. */
static void rescale_weights(struct redshift_search_state *state)
{
    if (state->tiles.count > 0 && state->best.score < state->reference_score) {
        float factor = (float)exp((state->best.score - state->reference_score) / 2);
        for (size_t i = 0; i < state->tiles.count; i++)
            state->tiles.items[i].weight *= factor;
        state->tiles.threshold *= factor;
        for (size_t s = state->quadrature.first; s <= state->quadrature.last; s++)
            state->quadrature.weights[s] *= factor;
    }
    state->reference_score = state->best.score;
}

/* The chi2 at which a template of `slice` has the score of the best match. */
static float get_chi2_upper_bound(const struct redshift_search_state *state, size_t slice)
{
    return (float)(state->best.score - state->penalties[slice]);
}

/* Adds a slice's scored candidates, whose minimum chi2 is `min_chi2`, to the posterior. */
static void accumulate_slice(const struct fit_task *task, struct redshift_search_state *state,
                             size_t slice, const struct fit_candidates *candidates, float min_chi2)
{
    float reference_chi2 = MIN(get_chi2_upper_bound(state, slice), min_chi2);
    struct fit_weighting weighting = {reference_chi2,
                                      reference_chi2 + task->search->max_delta_chi2};
    if (!(min_chi2 <= weighting.max_chi2))
        return;
    if (state->tiles.count > MAX_SCAN_TILES)
        resample_tiles(&state->tiles, MAX_SCAN_TILES / 2);
    rescale_weights(state);
    size_t required_capacity = state->tiles.count + candidates->count;
    if (required_capacity > state->tile_capacity) {
        state->tile_capacity = MIN(2 * required_capacity, get_max_tile_count(task->model));
        RESIZE(state->tiles.items, state->tile_capacity);
    }
    state->quadrature.weights[slice] = KERNEL_CALL(task->model->isa, fit_resample_candidates)(
        get_slice_bvh(task, slice), (int32_t)slice, candidates, &task->workspace->scores,
        &weighting, &state->tiles);
}

/* Evaluates one slice for count <= FIT_MAX_GROUP_SIZE states. The greedy pass scores one tile. */
static void evaluate_slice(const struct fit_task *task, size_t slice, const uint32_t *state_indices,
                           int count, bool is_greedy_pass)
{
    const struct fit_search_config *search = task->search;
    enum isa isa = task->model->isa;
    struct fit_candidates *candidates = task->workspace->candidates;
    struct free_search *group = task->workspace->free_search;
    const struct fit_bvh *bvh = get_slice_bvh(task, slice);
    struct fit_galaxy galaxies[FIT_MAX_GROUP_SIZE];
    float chi2_upper_bounds[FIT_MAX_GROUP_SIZE];
    for (int i = 0; i < count; i++) {
        galaxies[i] = fit_get_slice_galaxy(task, &group->states[state_indices[i]].row, bvh, i);
        chi2_upper_bounds[i] = get_chi2_upper_bound(&group->states[state_indices[i]], slice);
    }
    if (is_greedy_pass) {
        KERNEL_CALL(isa, fit_find_greedy_tiles)(bvh, galaxies, count, candidates);
    } else {
        KERNEL_CALL(isa, fit_find_candidate_tiles)
        (bvh, galaxies, count, chi2_upper_bounds, false, search->max_box_delta_chi2, candidates);
    }

    for (int i = 0; i < count; i++) {
        if (candidates[i].count == 0)
            continue;
        struct redshift_search_state *state = &group->states[state_indices[i]];
        float min_chi2 = update_best_match(task, state, slice, &galaxies[i], &candidates[i]);
        if (!is_greedy_pass && search->computes_posterior)
            accumulate_slice(task, state, slice, &candidates[i], min_chi2);
    }
}

/* Evaluates the pending rows of every slice. */
static void scan_slices(const struct fit_task *task, bool is_greedy_pass)
{
    const struct row_mask *masks = task->workspace->free_search->pending_rows;
    for (size_t s = 0; s < task->model->index->slice_count && !fit_batch_is_cancelled(task->batch);
         s++) {
        uint32_t state_indices[FREE_SEARCH_MAX_ROWS];
        size_t count = 0;
        for (uint32_t w = 0; w < COUNT_OF(masks[s].words); w++)
            for (uint64_t bits = masks[s].words[w]; bits; bits &= bits - 1)
                state_indices[count++] = w * ROWS_PER_MASK_WORD + __builtin_ctzll(bits);
        for (size_t i = 0; i < count; i += FIT_MAX_GROUP_SIZE)
            evaluate_slice(task, s, state_indices + i, (int)MIN(FIT_MAX_GROUP_SIZE, count - i),
                           is_greedy_pass);
    }
}

static void clear_pending_rows(const struct fit_task *task)
{
    for (size_t s = 0; s < task->model->index->slice_count; s++)
        task->workspace->free_search->pending_rows[s] = (struct row_mask){};
}

/* Schedules the next scan. Returns false if no row needs one. */
static bool refine_quadratures(const struct fit_task *task)
{
    struct free_search *group = task->workspace->free_search;
    bool is_pending = false;
    clear_pending_rows(task);
    for (size_t i = 0; i < group->row_count; i++) {
        struct redshift_search_state *state = &group->states[i];
        if (state->is_converged)
            continue;
        size_t count = slice_quadrature_refine(&state->quadrature, state->best.slice,
                                               state->best.match.chi2, group->nodes);
        schedule_nodes(group, i, count);
        state->is_converged = count == 0;
        is_pending |= count > 0;
    }
    return is_pending;
}

static int compare_best_slices(const void *a, const void *b)
{
    size_t x = (*(struct redshift_search_state *const *)a)->best.slice;
    size_t y = (*(struct redshift_search_state *const *)b)->best.slice;
    return (x > y) - (x < y);
}

/* The greedy pass gives an upper bound on chi2, with which the later scans prune most slices at the
 * root. The states are sorted by best slice before the per-row steps, for cache locality. */
void free_search_scan_rows(const struct fit_task *task, const uint32_t *rows, size_t row_count)
{
    struct free_search *group = task->workspace->free_search;
    group->row_count = row_count;
    clear_pending_rows(task);
    for (size_t i = 0; i < row_count; i++)
        init_state(task, i, rows[i]);
    scan_slices(task, true);
    do
        scan_slices(task, false);
    while (!fit_batch_is_cancelled(task->batch) && refine_quadratures(task));
    qsort(group->sorted_states, row_count, sizeof(struct redshift_search_state *),
          compare_best_slices);
}

size_t free_search_finalise_row(const struct fit_task *task, size_t position)
{
    const struct fit_search_config *search = task->search;
    struct fit_workspace *workspace = task->workspace;
    struct redshift_search_state *state = workspace->free_search->sorted_states[position];
    const struct slice_quadrature *quadrature = &state->quadrature;
    const struct fit_row *row = &state->row;
    if (quadrature->max_step > 1) {
        float *factors = workspace->free_search->quadrature_factors;
        slice_quadrature_interpolate(quadrature, factors);
        for (size_t i = 0; i < state->tiles.count; i++)
            state->tiles.items[i].weight *= factors[state->tiles.items[i].bvh_index];
    }
    if (search->resampled_tile_count > 0 &&
        state->tiles.count > (size_t)search->resampling_threshold)
        resample_tiles(&state->tiles, search->resampled_tile_count);
    workspace->best_match = state->best;
    for (size_t s = 0; s < task->model->index->slice_count; s++)
        workspace->slice_probabilities[s] =
            s >= quadrature->first && s <= quadrature->last ? quadrature->weights[s] : 0;

    fit_compute_tile_percentiles(task, row, &state->tiles);
    fit_finalise_free_result(task, row);
    return row->index;
}
