/* The BVH search, template merging, percentiles and resampling, on random templates. */
#include "bvh_helpers.h"
#include "unit.h"

#include <math.h>

#include "galmap/core/memory.h"
#include "galmap/kernels/fit/weighted_tiles.h"
#include "galmap/kernels/random.h"

constexpr int MAX_BANDS = 31;
constexpr int MAX_SAMPLES = 256;
constexpr int GALAXY_COUNT = 12;
constexpr int MAX_DELTA_CHI2 = 10;

static uint64_t draw_count;

static float draw_uniform()
{
    return random_get_uniform(random_generate_bits(1, RANDOM_FIT, draw_count++, 0).word[0]);
}

/* Three-parameter spectra. Every fifth is a duplicate, and every seventh has a drop-out band. */
static struct fit_templates make_random_templates(size_t count, int band_count)
{
    struct fit_templates templates = fit_templates_new(count, band_count, 1);
    float slope = 0, curvature = 0, oscillation = 0;
    for (size_t i = 0; i < count; i++) {
        if (i % 5 != 4) {
            slope = 6 * draw_uniform() - 3;
            curvature = 2 * draw_uniform();
            oscillation = 0.3f * draw_uniform();
        }
        for (int b = 0; b < band_count; b++) {
            float x = (float)b / (float)band_count - 0.5f;
            templates.flux[i * band_count + b] =
                expf(slope * x - curvature * x * x + oscillation * sinf(9 * x));
        }
        if (i % 7 == 6)
            templates.flux[i * band_count] = 1e-12f;
        templates.centre[i] = templates.half_width[i] = templates.weight[i] = 1;
        templates.cell[i] = (int32_t)i;
    }
    return templates;
}

static double compute_chi2(const float *model, const struct fit_galaxy *galaxy, int band_count)
{
    double dot = 0, square = 0, chi2 = 0;
    for (int b = 0; b < band_count; b++) {
        dot += (double)galaxy->weight[b] * galaxy->flux[b] * model[b];
        square += (double)galaxy->weight[b] * model[b] * model[b];
    }
    for (int b = 0; b < band_count; b++)
        chi2 += galaxy->weight[b] * pow(galaxy->flux[b] - fmax(dot / square, 0) * model[b], 2);
    return chi2;
}

/* Compares the search with brute force, for a random template times `amplitude` plus noise. */
static void check_search(enum isa isa, const struct fit_templates *templates,
                         const struct fit_bvh *bvh, float amplitude)
{
    int band_count = templates->band_count;
    size_t count = templates->count, capacity = count / 4 + 64;
    const float *true_flux = templates->flux + (size_t)(draw_uniform() * (float)count) * band_count;
    float flux[MAX_BANDS], weight[MAX_BANDS];
    struct fit_galaxy galaxy = {flux, weight};
    for (int b = 0; b < band_count; b++) {
        weight[b] = b > 1 && draw_uniform() < 0.15f ? 0 : powf(draw_uniform(), 3);
        flux[b] = amplitude * true_flux[b] +
                  (weight[b] > 0 ? (4 * draw_uniform() - 2) / sqrtf(weight[b]) : 0);
        galaxy.squared_norm += weight[b] * flux[b] * flux[b];
    }

    struct fit_candidates candidates = {0, NEW(int32_t, capacity), NEW(int32_t, capacity),
                                        NEW(float, capacity)};
    struct fit_scores scores = {NEW(float, count + 32), NEW(float, count + 32)};
    KERNEL_CALL(isa, fit_find_candidate_tiles)
    (bvh, &galaxy, 1, &(float){INFINITY}, true, MAX_DELTA_CHI2, &candidates);
    struct fit_match match =
        KERNEL_CALL(isa, fit_score_candidates)(bvh, &galaxy, &candidates, &scores);
    bool *is_candidate = NEW_ZEROED(bool, count);
    for (size_t i = 0; i < candidates.count * FIT_TILE_SIZE; i++) {
        int32_t slot =
            candidates.tiles[i / FIT_TILE_SIZE] * FIT_TILE_SIZE + (int32_t)(i % FIT_TILE_SIZE);
        is_candidate[(size_t)fit_bvh_get_value(bvh, slot, FIT_ROW_CELL)] = true;
    }

    double min_chi2 = INFINITY, min_pruned_chi2 = INFINITY;
    for (size_t i = 0; i < count; i++) {
        double chi2 = compute_chi2(templates->flux + i * band_count, &galaxy, band_count);
        min_chi2 = fmin(min_chi2, chi2);
        min_pruned_chi2 = is_candidate[i] ? min_pruned_chi2 : fmin(min_pruned_chi2, chi2);
    }
    assert_true(fabs(match.chi2 - min_chi2) < 0.02);
    assert_true(min_pruned_chi2 > min_chi2 + MAX_DELTA_CHI2);
    if (count > 10000 && amplitude > 100)
        assert_true(candidates.count * FIT_TILE_SIZE < count / 2);

    free(is_candidate);
    free(candidates.tiles);
    free(candidates.blocks);
    free(candidates.box_projections);
    free(scores.chi2);
    free(scores.amplitude);
}

static void test_search_prunes_no_template_within_max_delta_chi2(void **)
{
    const size_t template_counts[] = {1, 16, 17, 257, 1024, 1025, 4097, 20000};
    const int band_counts[] = {2, 12, MAX_BANDS, 5};
    for (size_t c = 0; c < COUNT_OF(template_counts); c++) {
        size_t count = template_counts[c];
        int band_count = band_counts[c % COUNT_OF(band_counts)];
        struct fit_templates templates = make_random_templates(count, band_count);
        /* The layout of unrelated templates must also give a correct BVH. */
        struct fit_templates unrelated = make_random_templates(count, band_count);
        float *memory =
            build_bvh(isa_detect_widest(), &templates, count == 1025 ? &unrelated : &templates);
        fit_templates_free(&unrelated);
        struct fit_bvh bvh = view_bvh(memory, &templates);
        for (int isa = ISA_BASELINE; isa <= (int)isa_detect_widest(); isa++)
            for (int i = 0; i < GALAXY_COUNT; i++)
                check_search(isa, &templates, &bvh, powf(1e4f, (float)i / (GALAXY_COUNT - 1)));
        free(memory);
        fit_templates_free(&templates);
    }
}

static double evaluate_cdf(const struct fit_samples *samples, int property, double x)
{
    double sum = 0, total_weight = 0;
    for (size_t i = 0; i < samples->tile_count * FIT_TILE_SIZE; i++) {
        struct fit_interval interval = fit_samples_get_interval(samples, i, property);
        sum += samples->weight[i] * fmin(fmax((x - interval.low) / interval.width, 0), 1);
        total_weight += samples->weight[i];
    }
    return sum / total_weight;
}

/* The mixtures range from smooth to nearly discrete, and 5% of the samples are outliers. */
static void test_percentiles_match_the_cdf(void **)
{
    const double levels[] = {0.16, 0.5, 0.84};
    for (int trial = 0; trial < 120; trial++) {
        enum isa isa = trial % (isa_detect_widest() + 1);
        size_t tile_count = 1 << trial % 5, sample_count = tile_count * FIT_TILE_SIZE;
        int property_count = 1 + trial % FIT_MAX_PROPERTIES;
        size_t row_count = fit_count_tile_rows(property_count);
        float *values = NEW(float, sample_count * row_count);
        float weight[MAX_SAMPLES], log_amplitude[MAX_SAMPLES];
        const float *tile_values[MAX_SAMPLES / FIT_TILE_SIZE];
        struct fit_samples samples = {
            .tile_count = tile_count,
            .property_count = property_count,
            .scaled_mask = 0x2222222222222222,
            .amplitude_width_squared = 1e-3f,
            .values = tile_values,
            .weight = weight,
            .log_amplitude = log_amplitude,
            .scratch = NEW(float, sample_count * row_count),
        };
        for (size_t i = 0; i < sample_count; i++) {
            float *tile = values + i / FIT_TILE_SIZE * row_count * FIT_TILE_SIZE;
            tile_values[i / FIT_TILE_SIZE] = tile;
            weight[i] = i % 3 == 2 ? 0 : powf(draw_uniform(), 8);
            log_amplitude[i] = draw_uniform();
            for (size_t p = 0; p < (size_t)property_count; p++) {
                float *centre =
                    tile + (FIT_ROW_PROPERTIES + 2 * p) * FIT_TILE_SIZE + i % FIT_TILE_SIZE;
                *centre = draw_uniform() < 0.05f ? -99 : 10 + powf(draw_uniform(), 3);
                centre[FIT_TILE_SIZE] =
                    samples.scaled_mask >> p & 1 ? 0.01f : powf(10, (float)(p % 4));
            }
        }
        float percentiles[FIT_MAX_PROPERTIES][3];
        KERNEL_CALL(isa, fit_compute_percentiles)(&samples, 1, 2e-4f, &(float *){percentiles[0]});
        for (int p = 0; p < property_count; p++)
            for (int q = 0; q < 3; q++) {
                assert_true(evaluate_cdf(&samples, p, percentiles[p][q] - 5e-4) < levels[q] + 1e-3);
                assert_true(evaluate_cdf(&samples, p, percentiles[p][q] + 5e-4) > levels[q] - 1e-3);
            }
        free(values);
        free(samples.scratch);
    }
}

static void test_resampling_preserves_total_weight(void **)
{
    constexpr int TILE_COUNT = 1000;
    struct fit_weighted_tile items[TILE_COUNT];
    struct fit_weighted_tiles tiles = {.items = items, .threshold = 0.25f, .accumulator = 1u << 31};
    double input_weight = 0, output_weight = 0;
    for (int32_t i = 0; i < TILE_COUNT; i++) {
        float weight = i % 9 ? powf(draw_uniform(), 8) : 0;
        size_t previous_count = tiles.count;
        fit_resample_tile(&tiles, (struct fit_weighted_tile){0, i, weight});
        bool is_kept = tiles.count > previous_count;
        input_weight += weight;
        output_weight += is_kept ? items[previous_count].weight : 0;
        assert_true(is_kept ? weight > 0 : weight < tiles.threshold);
        assert_true(fabs(output_weight - input_weight) < 0.501 * tiles.threshold);
    }
    assert_true(tiles.count < TILE_COUNT / 2);
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_search_prunes_no_template_within_max_delta_chi2),
        cmocka_unit_test(test_percentiles_match_the_cdf),
        cmocka_unit_test(test_resampling_preserves_total_weight),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
