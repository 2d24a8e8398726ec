#include "imposed_redshift.h"

#include "slice_tables.h"
#include "tile_percentiles.h"

constexpr int RESAMPLED_TILE_COUNT = 512;

struct mixture {
    struct fit_weighted_tiles tiles;
    struct fit_weighted_tile *slice_tiles; /* scratch, for all tiles of one slice */
    struct fit_best_match best;
};

/* Appends the posterior of one slice, with a total weight of `probability`. */
static void add_slice(const struct fit_task *task, const struct fit_row *row, size_t slice,
                      float probability, struct mixture *mixture)
{
    enum isa isa = task->model->isa;
    struct fit_workspace *workspace = task->workspace;
    const struct fit_bvh *bvh = &task->model->slice_tables->bvhs[slice];
    struct fit_galaxy galaxy = fit_get_slice_galaxy(task, row, bvh, 0);
    float max_delta_chi2 = task->search->max_delta_chi2;
    KERNEL_CALL(isa, fit_find_candidate_tiles)
    (bvh, &galaxy, 1, &(float){INFINITY}, true, max_delta_chi2, workspace->candidates);
    if (workspace->candidates->count == 0)
        return;
    struct fit_match match = KERNEL_CALL(isa, fit_score_candidates)(
        bvh, &galaxy, workspace->candidates, &workspace->scores);
    if (!fit_is_detected(&galaxy, match))
        return;
    float score = fit_match_get_score(match);
    if (score < mixture->best.score)
        mixture->best = (struct fit_best_match){score, slice, match};

    struct fit_weighted_tiles tiles = {.items = mixture->slice_tiles};
    struct fit_weighting weighting = {score, score + max_delta_chi2};
    float total_weight = KERNEL_CALL(isa, fit_resample_candidates)(
        bvh, (int32_t)slice, workspace->candidates, &workspace->scores, &weighting, &tiles);
    for (size_t i = 0; i < tiles.count && total_weight > 0; i++) {
        tiles.items[i].weight = tiles.items[i].weight / total_weight * probability;
        fit_resample_tile(&mixture->tiles, tiles.items[i]);
    }
}

bool fit_marginalise_over_redshift(const struct fit_task *task, const struct fit_row *row,
                                   const double *probabilities)
{
    const struct fit_model *model = task->model;
    struct fit_workspace *workspace = task->workspace;
    struct fit_weighted_tile items[RESAMPLED_TILE_COUNT + 2];
    AUTO_FREE struct fit_weighted_tile *slice_tiles =
        NEW(struct fit_weighted_tile, model->index->max_template_count / FIT_TILE_SIZE + 2);
    struct mixture mixture = {
        .tiles = {.items = items,
                  .threshold = 1.0f / RESAMPLED_TILE_COUNT,
                  .accumulator = 1u << 31},
        .slice_tiles = slice_tiles,
        .best.score = INFINITY,
    };
    double cumulative = 0;
    for (size_t s = 0, drawn_count = 0; s < model->index->slice_count; s++) {
        cumulative += probabilities[s];
        size_t count =
            MIN((size_t)(cumulative * FIT_SLICE_DRAW_COUNT + 0.5), FIT_SLICE_DRAW_COUNT) -
            drawn_count;
        if (count > 0 && model->index->slices[s].template_count > 0)
            add_slice(task, row, s, (float)count / FIT_SLICE_DRAW_COUNT, &mixture);
        drawn_count += count;
    }
    if (mixture.tiles.count == 0)
        return false;
    workspace->best_match = mixture.best;
    fit_compute_tile_percentiles(task, row, &mixture.tiles);
    return true;
}
