/* Templates can tie, and a percentile can lie anywhere in a gap of the posterior, so chi2 and
 * cumulative probability are compared instead of indices and values. A flag must follow from the
 * result's own values. NaN fails every comparison. */
#include "row_verification.h"

#include <float.h>

#include "method.h"
#include "redshift_prior.h"
#include "row.h"

constexpr float VALUE_TOLERANCE = 1e-3f;
constexpr float CLAMP_TOLERANCE = 1e-4f;
/* In units of the smallest flux error. Rounding can turn a smaller amplitude into 0. */
constexpr float MIN_CERTAIN_AMPLITUDE = 1e-3f;

/* In cumulative probability. A long job verifies a million values, so a tolerance for resampling
 * is about six standard errors. With the population prior, the templates in the far wings depend on
 * the order of the search. */
constexpr double PROBABILITY_TOLERANCE = 0.01;
constexpr double WING_TOLERANCE = 0.03;
constexpr double RESAMPLING_TOLERANCE = 0.07;
constexpr double REDSHIFT_TOLERANCE = 0.05;

/* At a free redshift the GPU ranks templates with a more accurate logarithm in the population
 * prior. The CPU's changes a penalty by up to half of this. */
constexpr double PRIOR_PENALTY_TOLERANCE = 0.02;

static const double levels[3] = {0.16, 0.5, 0.84};

struct row_verifier {
    const struct fit_row_check *check;
    struct fit_task task;
    const struct fit_parameters *parameters;
    struct fit_row row; /* with the CPU's result */
    const struct fit_result *actual;
    bool is_free, has_distribution;
    double chi2_tolerance;
    struct fit_verification_result *verification;
};

/* The single-precision rounding error of chi2, for either way of summing it, and with fluxes that
 * differ by the few ulp of each device's expf. */
static double compute_chi2_tolerance(const struct row_verifier *verifier, double chi2)
{
    const double squared_norm = verifier->row.galaxy.squared_norm;
    const double scale = fmin(squared_norm, 1e4) + sqrt(squared_norm * fabs(chi2)) + fabs(chi2);
    return 2e-3 + 2e-7 * (verifier->parameters->map_band_count + 8) * (scale + 1e-6 * squared_norm);
}

/* `field` points into verifier->actual. */
static void accept_field(const struct row_verifier *verifier, const void *field, bool is_accepted)
{
    verifier->verification
        ->accepts_word[((const char *)field - (const char *)verifier->actual) / 4] |= is_accepted;
}

static bool is_close(float a, float b, double tolerance)
{
    return a == b || fabsf(a - b) <= tolerance || (isnan(a) && isnan(b));
}

/* For a result without a redshift distribution. Leaves percentiles to verify_percentiles. */
static void compare_values(const struct row_verifier *verifier, const struct fit_result *expected)
{
    const struct fit_result *actual = verifier->actual;
    const struct fit_parameters *parameters = verifier->parameters;
    for (int q = 0; q < 3; q++)
        accept_field(verifier, &actual->redshift[q],
                     is_close(actual->redshift[q], expected->redshift[q], 0));
    accept_field(verifier, &actual->redshift_mode,
                 is_close(actual->redshift_mode, expected->redshift_mode, 0));
    const bool has_percentiles = actual->cell >= 0 && parameters->percentile_count > 1;
    for (int i = 0;
         !has_percentiles && i < parameters->property_count * parameters->percentile_count; i++)
        accept_field(verifier, &actual->values[i],
                     is_close(actual->values[i], expected->values[i], VALUE_TOLERANCE));

    bool is_same_pdf = verifier->check->actual_pdf != nullptr;
    for (size_t s = 0; is_same_pdf && s < parameters->grid.count; s++)
        is_same_pdf = is_close(verifier->check->actual_pdf[s],
                               fit_get_output_probability(expected, nullptr, s), 0);
    verifier->verification->accepts_pdf |= is_same_pdf;
}

/* Accepts what a best template of `match` would give. */
static void compare_with_template(const struct row_verifier *verifier, size_t slice,
                                  struct fit_match match)
{
    const struct fit_parameters *parameters = verifier->parameters;
    const struct fit_result *actual = verifier->actual;
    const float tolerance = (float)compute_chi2_tolerance(verifier, match.chi2);
    struct fit_match worse = match, better = match;
    worse.chi2 += tolerance;
    better.chi2 -= tolerance;
    AUTO_FREE struct fit_result *expected = memory_new_zeroed(1, parameters->result_size);
    struct fit_row row = verifier->row;
    row.result = expected;

    if (actual->cell < 0) {
        if (fit_is_detected(&row.galaxy, worse) && match.amplitude > MIN_CERTAIN_AMPLITUDE)
            return;
        fit_mark_unfitted(parameters, expected, FIT_FLAG_NO_FLUX);
        accept_field(verifier, &actual->flags, actual->flags == expected->flags);
        for (int kind = 0; kind < FIT_POINT_SOURCE_KIND_COUNT; kind++)
            accept_field(verifier, &actual->point_source_chi2[kind],
                         isnan(actual->point_source_chi2[kind]));
    } else if (!fit_is_detected(&row.galaxy, better)) {
        return;
    } else if (verifier->is_free && !verifier->has_distribution) {
        fit_record_free_match(parameters, &row, slice, better, nullptr);
        fit_complete_free_result(parameters, &row, nullptr);
    } else if (!verifier->is_free) {
        fit_finalise_fixed_result(
            parameters, &row, verifier->task.batch->photometry->redshift[row.index], slice, better);
    }
    accept_field(verifier, &actual->cell, actual->cell >= -1);
    accept_field(verifier, &actual->chi2, (actual->cell < 0) == isnan(actual->chi2));
    if (actual->cell < 0 || !verifier->has_distribution)
        compare_values(verifier, expected);
}

/* Finds the templates of `slice` with a score up to `max_score` that have the result's cell and
 * chi2. */
static void match_slice(const struct row_verifier *verifier, size_t slice, double max_score)
{
    const struct fit_result *actual = verifier->actual;
    const enum isa isa = verifier->task.model->isa;
    struct fit_candidates *candidates = verifier->task.workspace->candidates;
    const struct fit_bvh *bvh = &verifier->parameters->bvhs[slice];
    struct fit_bvh bvh_without_prior = *bvh;
    bvh_without_prior.prior = nullptr;
    const struct fit_galaxy galaxy = fit_get_slice_galaxy(&verifier->task, &verifier->row, bvh, 0);
    const double tolerance = compute_chi2_tolerance(verifier, actual->chi2);
    const float max_chi2 = (float)fmin(max_score, actual->chi2 + tolerance);
    KERNEL_CALL(isa, fit_find_candidate_tiles)(bvh, &galaxy, 1, &max_chi2, false, 0, candidates);

    for (size_t t = 0; t < candidates->count; t++) {
        const struct fit_candidates tile = {1, &candidates->tiles[t]};
        float scores[2 * FIT_TILE_SIZE], chi2[2 * FIT_TILE_SIZE], amplitudes[2 * FIT_TILE_SIZE];
        KERNEL_CALL(isa, fit_score_candidates)(bvh, &galaxy, &tile,
                                               &(struct fit_scores){scores, amplitudes});
        KERNEL_CALL(isa, fit_score_candidates)(&bvh_without_prior, &galaxy, &tile,
                                               &(struct fit_scores){chi2, amplitudes});
        for (int i = 0; i < FIT_TILE_SIZE; i++) {
            const int32_t slot = candidates->tiles[t] * FIT_TILE_SIZE + i;
            if (scores[i] <= max_score &&
                (actual->cell < 0 ||
                 (actual->cell == (int32_t)fit_bvh_get_value(bvh, slot, FIT_ROW_CELL) &&
                  fabsf(MAX(chi2[i], 0) - actual->chi2) <= tolerance)))
                compare_with_template(verifier, slice,
                                      (struct fit_match){chi2[i], amplitudes[i], slot});
        }
    }
}

/* A search that skips slices finds only a local minimum, and a refined p(z) may select any slice.
 */
static void match_templates(const struct row_verifier *verifier)
{
    const struct fit_task *task = &verifier->task;
    const size_t row = verifier->row.index;
    double max_score = task->workspace->best_match.score + verifier->chi2_tolerance;
    if (!verifier->is_free) {
        match_slice(verifier, task->batch->row_slices[row], max_score);
        return;
    }
    max_score += verifier->parameters->has_population_prior ? PRIOR_PENALTY_TOLERANCE : 0;
    if (verifier->has_distribution)
        max_score += verifier->check->is_refined ? FLT_MAX / 2 : task->search->max_delta_chi2;
    double *penalties = task->workspace->slice_penalties;
    fit_compute_row_penalties(task->model, task->batch, row, penalties);
    const struct range slices = fit_get_slice_range(task->model, task->batch, row);
    for (int64_t s = slices.first; s < slices.first + slices.count; s++)
        if (isfinite(penalties[s]))
            match_slice(verifier, s, max_score - penalties[s] + 1e-6 * fabs(penalties[s]));
}

static void verify_flags(const struct row_verifier *verifier, double log_age)
{
    const struct fit_parameters *parameters = verifier->parameters;
    const struct fit_result *actual = verifier->actual;
    struct fit_row row = verifier->row;
    row.result = verifier->check->actual;
    uint32_t redshift_flags =
        verifier->has_distribution ? actual->flags & FIT_FLAG_SEVERAL_PEAKS : 0;
    if (verifier->is_free && fit_is_at_redshift_edge(parameters, actual->redshift[1]))
        redshift_flags |= FIT_FLAG_GRID_EDGE;
    for (int sign = -1; sign <= 1; sign += 2) {
        float squared_snr = fit_compute_squared_snr(&row.galaxy, actual->chi2) +
                            (float)(sign * verifier->chi2_tolerance);
        accept_field(verifier, &actual->flags,
                     actual->flags ==
                         (redshift_flags |
                          fit_compute_quality_flags(parameters, &row, log_age, squared_snr)));
    }
}

static void verify_point_sources(const struct row_verifier *verifier)
{
    for (int kind = 0; kind < FIT_POINT_SOURCE_KIND_COUNT; kind++) {
        const struct fit_point_sources templates = verifier->parameters->point_sources[kind];
        if (templates.count == 0)
            continue;
        const float *actual = &verifier->actual->point_source_chi2[kind];
        float expected =
            fit_compute_point_source_chi2(verifier->parameters, &verifier->row.galaxy, templates);
        accept_field(verifier, actual,
                     is_close(*actual, expected, compute_chi2_tolerance(verifier, expected)));
    }
}

/* Writes the CDF at x[q] - margin to below[q], and at x[q] + margin to above[q]. */
static void evaluate_cdf(const struct fit_samples *samples, int property, const float *x,
                         double margin, double *below, double *above)
{
    double sums[2][3] = {}, total = 0;
    for (size_t i = 0; i < samples->tile_count * FIT_TILE_SIZE; i++) {
        if (!(samples->weight[i] > 0))
            continue;
        const struct fit_interval interval = fit_samples_get_interval(samples, i, property);
        const double slope = 1 / interval.width;
        for (int side = 0; side < 2; side++)
            for (int q = 0; q < 3; q++) {
                double fraction = (x[q] + (side ? margin : -margin) - interval.low) * slope;
                sums[side][q] += samples->weight[i] * MIN(MAX(fraction, 0), 1);
            }
        total += samples->weight[i];
    }
    for (int q = 0; q < 3; q++) {
        below[q] = sums[0][q] / total;
        above[q] = sums[1][q] / total;
    }
}

/* What fit_clamp_values makes of `extreme` in `property`, given the other values. */
static void find_limits(const struct fit_parameters *parameters, const float *values, int property,
                        float extreme, double log_age, float *limits)
{
    float copy[FIT_MAX_PROPERTIES][3];
    memcpy(copy, values, parameters->property_count * sizeof *copy);
    copy[property][0] = copy[property][1] = copy[property][2] = extreme;
    fit_clamp_values(parameters, copy[0], log_age);
    memcpy(limits, copy[property], sizeof *copy);
}

/* A `tolerance` of 1 tests only the range of each value. */
static void verify_percentiles(const struct row_verifier *verifier, double log_age,
                               double tolerance)
{
    const struct fit_parameters *parameters = verifier->parameters;
    float values[3 * FIT_MAX_PROPERTIES];
    memcpy(values, verifier->actual->values, 3 * sizeof(float) * parameters->property_count);
    fit_scale_rest_bands(parameters, values, -0.4f);
    /* This exceeds the last step of a percentile search, which the search does not check. */
    const double margin = VALUE_TOLERANCE + 2 * verifier->task.search->percentile_tolerance;
    for (int p = 0; p < parameters->property_count; p++) {
        const float *x = values + 3 * p;
        float min[3], max[3];
        find_limits(parameters, values, p, -1e3f, log_age, min);
        find_limits(parameters, values, p, 1e3f, log_age, max);
        double below[3] = {}, above[3] = {};
        if (tolerance < 1)
            evaluate_cdf(&verifier->task.workspace->samples, p, x, margin, below, above);
        for (int q = 0; q < 3; q++) {
            bool is_in_range = x[q] >= min[q] - CLAMP_TOLERANCE && x[q] <= max[q] + CLAMP_TOLERANCE;
            bool is_low_enough =
                below[q] <= levels[q] + tolerance || x[q] <= min[q] + CLAMP_TOLERANCE;
            bool is_high_enough =
                above[q] >= levels[q] - tolerance || x[q] >= max[q] - CLAMP_TOLERANCE;
            accept_field(
                verifier,
                &verifier->actual->values[3 * p + (p < parameters->first_rest_band ? q : 2 - q)],
                is_in_range && is_low_enough && is_high_enough);
        }
    }
}

static double evaluate_redshift_cdf(struct redshift_grid grid, const double *probabilities,
                                    double z)
{
    double cumulative = 0;
    for (size_t s = 0; s < grid.count; s++)
        cumulative += probabilities[s] * redshift_grid_get_fraction_below(grid, s, z);
    return cumulative;
}

static void verify_distribution(const struct row_verifier *verifier, double tolerance)
{
    const struct redshift_grid grid = verifier->parameters->grid;
    const struct fit_result *actual = verifier->actual;
    const double *expected = verifier->task.workspace->slice_probabilities;
    const bool is_ignored = tolerance >= 1;
    for (int q = 0; q < 3; q++) {
        const double z = actual->redshift[q];
        accept_field(verifier, &actual->redshift[q],
                     is_ignored || (evaluate_redshift_cdf(grid, expected, z - CLAMP_TOLERANCE) <=
                                        levels[q] + tolerance &&
                                    evaluate_redshift_cdf(grid, expected, z + CLAMP_TOLERANCE) >=
                                        levels[q] - tolerance));
    }
    /* Any slice may be the mode if its density is a fifth of the highest, or less with rounding. */
    const double min_density =
        (0.25 - tolerance) *
        redshift_grid_get_density(grid, expected, redshift_grid_find_mode(grid, expected));
    for (size_t s = 0; s < grid.count; s++)
        accept_field(verifier, &actual->redshift_mode,
                     actual->redshift_mode == (float)redshift_grid_get_redshift(grid, s) &&
                         redshift_grid_get_density(grid, expected, s) >= min_density);

    const float *pdf = verifier->check->actual_pdf;
    bool is_accepted = pdf != nullptr;
    double total = 0, expected_total = 0;
    for (size_t s = 0; is_accepted && s < grid.count; s++) {
        total += pdf[s];
        expected_total += expected[s];
        is_accepted = pdf[s] >= 0 && (is_ignored || fabs(total - expected_total) <= tolerance);
    }
    verifier->verification->accepts_pdf |= is_accepted && fabs(total - 1) < 1e-4;
}

static void verify_posterior(const struct row_verifier *verifier, double log_age)
{
    const struct fit_model *model = verifier->task.model;
    /* At the threshold of detection, the CPU may have no posterior. */
    const bool is_ignored = verifier->check->ignores_posterior || verifier->row.result->cell < 0;
    const double rounding = is_ignored ? 1 : verifier->chi2_tolerance / 4;
    double tolerance = PROBABILITY_TOLERANCE + model->search.percentile_tolerance + rounding;
    if (verifier->is_free || model->index->max_template_count > FIT_MAX_FREE_SAMPLES)
        tolerance += RESAMPLING_TOLERANCE;
    else if (model->parameters.has_population_prior)
        tolerance += WING_TOLERANCE;
    const double min_tolerance = verifier->check->min_tolerance;
    verify_percentiles(verifier, log_age, fmax(tolerance, min_tolerance));
    if (verifier->is_free)
        verify_distribution(verifier, fmax(REDSHIFT_TOLERANCE + rounding, min_tolerance));
}

void fit_verify_row(const struct fit_row_check *check, struct fit_verification_result *verification)
{
    struct fit_search_config search = check->search;
    search.skips_refinement = !check->is_refined;
    struct row_verifier verifier = {check, check->task, &check->task.model->parameters,
                                    .actual = check->actual, .verification = verification};
    struct fit_task *task = &verifier.task;
    task->search = &search;
    task->model->method->fit_single_row(task, check->row);
    verifier.row = fit_get_row(task, check->row, task->workspace->hinges);
    verifier.is_free = task->batch->row_slices[check->row] == FIT_SLICE_FREE;
    verifier.has_distribution = verifier.is_free && search.computes_posterior;
    verifier.chi2_tolerance =
        compute_chi2_tolerance(&verifier, fit_match_get_score(task->workspace->best_match.match));
    if (task->workspace->best_match.match.slot < 0)
        return;
    match_templates(&verifier);

    const struct fit_result *actual = check->actual;
    bool is_usable = actual->cell >= 0;
    for (int q = 0; q < 3; q++)
        is_usable &=
            actual->redshift[q] >= 0 && actual->redshift[q] <= verifier.parameters->max_redshift;
    if (!is_usable)
        return;
    const double log_age =
        distance_table_interpolate_value(verifier.parameters->distances, actual->redshift[0])
            .log_age;
    verify_flags(&verifier, log_age);
    verify_point_sources(&verifier);
    if (search.computes_posterior)
        verify_posterior(&verifier, log_age);
}
