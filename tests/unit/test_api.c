/* galmap.h, as a C program uses it. Under the sanitizers, this also checks the handles' memory.
 * The optional argument is the device. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "galmap/galmap.h"
#include "unit.h"

constexpr int ROW_COUNT = 100;

static const char *device = "cpu";

static const char PARAMETERS[] =
    "mock:\n"
    "  halos: {hydro: {count: 2000, output: hydro.h5}}\n"
    "  spectra: {output: spectra}\n"
    "train:\n"
    "  halos: {path: hydro.h5, format: galmap}\n"
    "  inputs: [dm_mass, local_count]\n"
    "  targets: [stellar_mass]\n"
    "  trees: 5\n"
    "  output: forest.h5\n"
    "library:\n"
    "  preset: paper\n"
    "  ssp: spectra/ssp_0.008.ised\n"
    "  filters: {B: spectra/B.res, i: spectra/i.res, K: spectra/K.res}\n"
    "  tau: [1e9]\n"
    "  redshift: [0.9, 1, 1.1]\n"
    "  output: library.h5\n"
    "som: {library: library.h5, shape: [5, 4], output: som.h5}\n";

static int build_models(void **state)
{
    FILE *file = fopen("params.yml", "w");
    assert_non_null(file);
    fputs(PARAMETERS, file);
    fclose(file);
    struct galmap_context *context = *state = galmap_context_new(2);
    galmap_run(context, "params.yml");
    assert_string_equal(galmap_context_get_error(context), "");
    assert_non_null(strstr(galmap_context_get_log(context), "som: done"));
    return 0;
}

static int free_context(void **state)
{
    galmap_context_free(*state);
    return 0;
}

static void assert_success_on_device(const struct galmap_context *context)
{
    assert_string_equal(galmap_context_get_error(context), "");
    assert_int_equal(strstr(galmap_context_get_log(context), "batches to its GPU") != nullptr,
                     strcmp(device, "gpu") == 0);
}

static void *get_data(const struct galmap_table *table, const char *name)
{
    size_t index = 0;
    while (index < table->column_count && strcmp(table->columns[index].name, name) != 0)
        index++;
    assert_true(index < table->column_count);
    return table->columns[index].data;
}

static void test_painted_rows_keep_their_order(void **state)
{
    struct galmap_context *context = *state;
    struct halo {
        double mass;
        float position[3];
    } halos[ROW_COUNT];
    for (int i = 0; i < ROW_COUNT; i++)
        halos[i] = (struct halo){pow(10, 1 + 0.021 * i),
                                 {(float)(i * 7 % 20), (float)(i * 3 % 19), (float)(i % 17)}};
    struct galmap_column columns[] = {
        {"dm_mass", "1e10 Msun", GALMAP_FLOAT64, 1, sizeof *halos, &halos->mass},
        {"x", nullptr, GALMAP_FLOAT32, 1, sizeof *halos, &halos->position[0]},
        {"y", nullptr, GALMAP_FLOAT32, 1, sizeof *halos, &halos->position[1]},
        {"z", nullptr, GALMAP_FLOAT32, 1, sizeof *halos, &halos->position[2]},
    };
    const struct galmap_table input = {ROW_COUNT, 4, columns};
    struct galmap_forest *forest;
    assert_int_equal(galmap_forest_open(context, "forest.h5", &forest), GALMAP_OK);
    assert_string_equal(galmap_forest_get_input(forest, 1), "local_count");
    assert_null(galmap_forest_get_input(forest, 2));

    struct galmap_table galaxies;
    assert_int_equal(galmap_forest_paint(context, forest, &input, nullptr, &galaxies),
                     GALMAP_INPUT_ERROR);
    assert_non_null(strstr(galmap_context_get_error(context), "box_size"));
    assert_int_equal(galaxies.column_count, 0);

    const char *options[] = {"seed: 1", "seed: 2", "estimates: mean"};
    halos[0].mass = 1;
    for (int call = 0; call < 3; call++) {
        char text[200];
        snprintf(text, sizeof text, "{box_size: 20, h: 0.7, particle_mass: 1e8, device: %s, %s}",
                 device, options[call]);
        galmap_forest_paint(context, forest, &input, text, &galaxies);
        assert_success_on_device(context);
        assert_int_equal(galaxies.row_count, ROW_COUNT);
        const float *masses = get_data(&galaxies, "dm_mass");
        const float *stellar_masses = get_data(&galaxies, "stellar_mass_mean");
        for (int i = 0; i < ROW_COUNT; i++)
            assert_true(fabs(masses[i] / (1e10 * halos[i].mass) - 1) < 1e-6);
        assert_true(stellar_masses[ROW_COUNT - 1] > 10 * stellar_masses[1]);
        galmap_table_free(&galaxies);
    }
    galmap_forest_close(forest);
}

static void test_cached_fits_repeat_their_results(void **state)
{
    struct galmap_context *context = *state;
    float flux[] = {1, 3, 10}, error = 0.1f, redshift = 1;
    struct galmap_column columns[] = {
        {"B", "uJy", GALMAP_FLOAT32, .data = &flux[0]},
        {"i", "uJy", .data = &flux[1]},
        {"K", "uJy", .data = &flux[2]},
        {"error", .data = &error},
        {"z", .data = &redshift},
    };
    const struct galmap_table input = {ROW_COUNT, 5, columns};
    struct galmap_map *map;
    assert_int_equal(galmap_map_open(context, "forest.h5", &map), GALMAP_INPUT_ERROR);
    assert_null(map);
    assert_int_equal(galmap_map_open(context, "som.h5", &map), GALMAP_OK);
    assert_string_equal(galmap_map_get_band(map, 2), "K");

    /* More sets of options than the map caches, twice. */
    const char *options[] = {"redshift: z", "redshift: z, method: best", "method: posterior",
                             "redshift: z, method: exact", "redshift: z, error_floor: 0.2"};
    const int order[] = {0, 0, 1, 0, 2, 3, 4, 1, 2, 0};
    float expected[5] = {};
    char text[200];
    struct galmap_table properties;
    for (size_t call = 0; call < sizeof order / sizeof *order; call++) {
        snprintf(text, sizeof text,
                 "{bands: {B: [B, error], i: [i, error], K: [K, error]}, device: %s, %s}", device,
                 options[order[call]]);
        galmap_map_fit(context, map, &input, text, &properties);
        assert_success_on_device(context);
        const float log_mass = ((float *)get_data(&properties, "log_stellar_mass"))[ROW_COUNT - 1];
        assert_true(log_mass > 9 && log_mass < 11);
        assert_true(!expected[order[call]] || log_mass == expected[order[call]]);
        expected[order[call]] = log_mass;
        galmap_table_free(&properties);
    }

    struct galmap_context *stopped_context = galmap_context_new(1);
    galmap_context_request_stop(stopped_context);
    assert_int_equal(galmap_map_fit(stopped_context, map, &input, text, &properties),
                     GALMAP_STOPPED);
    assert_int_equal(properties.column_count, 0);
    galmap_context_free(stopped_context);
    galmap_map_close(map);
}

int main(int argc, char **argv)
{
    device = argc > 1 ? argv[1] : device;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_painted_rows_keep_their_order),
        cmocka_unit_test(test_cached_fits_repeat_their_results),
    };
    return cmocka_run_group_tests(tests, build_models, free_context);
}
