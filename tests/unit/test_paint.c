/* Painting of plain arrays in memory, with a serial context. */
#include "unit.h"

#include "galmap/kernels/paint/transforms.h"
#include "galmap/paint/painter.h"
#include "galmap/paint/training.h"

constexpr size_t TRAINING_ROW_COUNT = 1000;
constexpr size_t ROW_COUNT = 5000; /* more than one chunk of draws */

struct halo_arrays {
    int64_t ids[ROW_COUNT];
    float dm_mass[ROW_COUNT];
};

struct galaxy_arrays {
    uint32_t flags[ROW_COUNT];
    float draws[ROW_COUNT], means[ROW_COUNT];
};

/* Trains on dm_mass from 1e10 to 1e13 Msun, with stellar_mass = 0.01 * dm_mass. */
static struct paint_model *train_test_model(const struct context *context,
                                            enum paint_method_id method)
{
    AUTO_CLEANUP(table_free) struct table halos = {.row_count = TRAINING_ROW_COUNT};
    int64_t *ids = table_add_column(&halos, quantity_get(halo_quantities, "id"));
    float *dm_mass = table_add_column(&halos, quantity_get(halo_quantities, "dm_mass"));
    float *stellar_mass = table_add_column(&halos, quantity_get(halo_quantities, "stellar_mass"));
    for (size_t i = 0; i < TRAINING_ROW_COUNT; i++) {
        ids[i] = (int64_t)i;
        dm_mass[i] = powf(10, 10 + 3 * (float)i / TRAINING_ROW_COUNT);
        stellar_mass[i] = 0.01f * dm_mass[i];
    }
    const struct paint_training_config config = {
        .inputs = {1, (const char *[]){"dm_mass"}},
        .targets = {1, (const char *[]){"stellar_mass"}},
        .forest = {.tree_count = 8, .min_leaf_size = 5, .seed = 1},
    };
    struct paint_model *model = paint_train_model(context, paint_methods[method], &halos, &config);
    paint_model_allgather_forests(context, model);
    return model;
}

/* Paints all rows in batches of `batch_size`, with one workspace. The caller frees the result. */
static struct galaxy_arrays *paint_in_batches(const struct painter *painter, bool has_means,
                                              const struct halo_arrays *halos, size_t batch_size)
{
    struct galaxy_arrays *galaxies = NEW_ZEROED(struct galaxy_arrays, 1);
    AUTO_RELEASE(paint_workspace_free) struct paint_workspace *workspace = paint_workspace_new();
    for (size_t first = 0; first < ROW_COUNT; first += batch_size) {
        const struct paint_batch batch = {
            .row_count = batch_size,
            .ids = halos->ids + first,
            .dm_mass = halos->dm_mass + first,
            .inputs = {halos->dm_mass + first},
            .flags = galaxies->flags + first,
            .estimates = {{[PAINT_ESTIMATE_DRAW] = galaxies->draws + first,
                           [PAINT_ESTIMATE_MEAN] = has_means ? galaxies->means + first : nullptr}},
        };
        painter_process_batch(painter, workspace, &batch);
    }
    return galaxies;
}

static void check_painted_arrays(const struct painter *painter, bool has_means,
                                 const struct halo_arrays *halos)
{
    AUTO_FREE struct galaxy_arrays *expected =
        paint_in_batches(painter, has_means, halos, ROW_COUNT);
    AUTO_FREE struct galaxy_arrays *actual = paint_in_batches(painter, has_means, halos, 8);
    assert_memory_equal(actual, expected, sizeof *expected);
    assert_int_equal(actual->flags[0], PAINT_FLAG_ABOVE_MASS_RANGE);
    for (size_t i = 1; i < ROW_COUNT; i++) {
        assert_int_equal(actual->flags[i], 0);
        const float estimate = has_means ? actual->means[i] : actual->draws[i];
        assert_true(fabsf(log10f(estimate / halos->dm_mass[i]) + 2) < 0.1f);
    }
}

static void test_arrays_are_painted_independently_of_the_batch_size(void **)
{
    const struct context context = {.thread_count = 1, .isa = isa_detect_widest()};
    AUTO_FREE struct halo_arrays *halos = NEW(struct halo_arrays, 1);
    for (size_t i = 0; i < ROW_COUNT; i++) {
        halos->ids[i] = (int64_t)i;
        halos->dm_mass[i] = i == 0 ? 1e14f : powf(10, 11 + (float)i / ROW_COUNT);
    }
    for (enum paint_method_id method = 0; method < PAINT_METHOD_COUNT; method++) {
        AUTO_RELEASE(paint_model_free)
        struct paint_model *model = train_test_model(&context, method);
        for (int has_means = 0; has_means < 2; has_means++) {
            const struct painter_options options = {
                .has_draws = true, .has_means = has_means, .seed = 2};
            AUTO_RELEASE(painter_free)
            struct painter *painter = painter_new(&context, model, &options);
            check_painted_arrays(painter, has_means, halos);
        }
    }
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_arrays_are_painted_independently_of_the_batch_size),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
