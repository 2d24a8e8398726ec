/* Edge cases of the CUDA kernels, compared with the CPU. The tests are skipped without a GPU; this
 * file is also linked with the CUDA emulator. */
#include "bvh_helpers.h"
#include "unit.h"

#include "device/gpu.h"
#include "forest/tree_view.h"
#include "galmap/device/device.h"
#include "galmap/device/memory.h"
#include "galmap/forest/predictor_gpu.h"
#include "galmap/kernels/fit/gpu_free_redshift.h"
#include "galmap/kernels/fit/warp_search.h"
#include "som/nearest_gpu.h"

/* Zero, and counts on both sides of a warp, a thread block and two batches. */
static const size_t row_counts[] = {0, 1, 31, 33, 127, 129, 257, 1000};
constexpr int MAX_ROW_COUNT = 1024;

static int open_device(void **state)
{
    struct context *context = *state = NEW(struct context, 1);
    *context = (struct context){.thread_count = 1, .isa = isa_detect_widest()};
    return !device_open(context, &(enum device_choice){DEVICE_AUTO}, &context->device,
                        &(struct error){});
}

static int close_device(void **state)
{
    struct context *context = *state;
    device_free(context->device);
    free(context);
    return 0;
}

/* Skips the calling test if there is no GPU. */
static const struct context *require_gpu_context(void **state)
{
    const struct context *context = *state;
    if (!context->device)
        skip();
    return context;
}

static float draw_uniform(uint64_t row, uint32_t column)
{
    return random_get_uniform(random_generate_bits(1, 0, row, column).word[0]);
}

/* Even rows get values equal to a threshold or 1 ulp above it, and some get NaN or an infinity. */
static void make_queries(const struct forest *forest, float (*queries)[MAX_ROW_COUNT])
{
    for (size_t i = 0; i < forest->input_count; i++)
        for (size_t row = 0; row < MAX_ROW_COUNT; row++)
            queries[i][row] = draw_uniform(row, 300 + i);
    for (size_t row = 0; row < MAX_ROW_COUNT; row += 2) {
        const struct decision_tree tree = forest_get_tree(forest, row % forest->tree_count);
        for (int32_t split = MIN(tree.leaf_count - 2, 6); split >= 0; split--)
            queries[tree.inputs[split]][row] =
                row % 4 ? tree.thresholds[split] : nextafterf(tree.thresholds[split], 2);
        if (row % 5 == 0)
            queries[random_get_index(row * 0x9e3779b9u, forest->input_count)][row] =
                (float[]){NAN, INFINITY, -INFINITY}[row % 3];
    }
}

constexpr int QUANTILE_COUNT = GPU_FOREST_MAX_QUANTILES;

/* The columns of a prediction, as one block that can be copied to and from the GPU. */
struct forest_columns {
    struct random_bits draw_bits[MAX_ROW_COUNT];
    float inputs[FOREST_MAX_INPUTS][MAX_ROW_COUNT];
    float outputs[FOREST_MAX_TARGETS][2 + QUANTILE_COUNT][MAX_ROW_COUNT];
    int32_t drawn_rows[MAX_ROW_COUNT];
};

static void map_forest_columns(struct forest_columns *columns, bool has_quantiles,
                               struct forest_batch *batch, struct forest_request *request)
{
    for (size_t i = 0; i < FOREST_MAX_INPUTS; i++)
        batch->inputs[i] = columns->inputs[i];
    *request = (struct forest_request){columns->draw_bits, .drawn_rows = columns->drawn_rows,
                                       .quantile_count = has_quantiles ? QUANTILE_COUNT : 0};
    for (size_t k = 0; k < FOREST_MAX_TARGETS; k++) {
        request->draws[k] = columns->outputs[k][0];
        request->means[k] = columns->outputs[k][1];
        for (size_t q = 0; q < QUANTILE_COUNT; q++) {
            request->quantiles[k][q] = columns->outputs[k][2 + q];
            request->quantile_levels[k][q] = (float[]){0.001f, 0.2f + 0.04f * k, 0.999f}[q];
        }
    }
}

static void compare_predictions(const struct context *context, const struct forest *forest,
                                const struct forest_predictor *predictor)
{
    struct device *device = context->device;
    static struct forest_columns expected, actual;
    struct error error = {};
    struct device_pool pool = {device};
    struct gpu_forest_predictor gpu_predictor;
    assert_true(forest_upload_predictor(context, predictor, &pool, &gpu_predictor, &error));
    for (size_t i = 0; i < COUNT_OF(row_counts); i++) {
        memset(&expected, 0, sizeof expected);
        make_queries(forest, expected.inputs);
        for (size_t row = 0; row < MAX_ROW_COUNT; row++)
            expected.draw_bits[row] = random_generate_bits(3, 0, row, 0);
        const bool has_quantiles = row_counts[i] <= 33;
        struct forest_columns *columns =
            device_upload_copy(device, &expected, sizeof expected, &error);
        void *scratch = device_allocate(
            device, gpu_forest_get_scratch_size(row_counts[i], has_quantiles), &error);
        assert_string_equal(error.message, "");

        struct forest_batch batch = {row_counts[i]};
        struct forest_request request;
        map_forest_columns(&expected, has_quantiles, &batch, &request);
        forest_predict(predictor, nullptr, &batch, &request);
        map_forest_columns(columns, has_quantiles, &batch, &request);
        assert_int_equal(
            forest_launch_prediction(&gpu_predictor, &batch, &request, scratch, nullptr), 0);
        assert_true(device_download(device, &actual, columns, sizeof actual, &error));
        assert_memory_equal(&actual, &expected, sizeof expected);
        device_deallocate(device, scratch);
        device_deallocate(device, columns);
    }
    device_pool_free(&pool);
}

static void test_forest_predictions_are_bitwise_identical(void **state)
{
    const struct context *context = require_gpu_context(state);
    /* The second shape has more leaves than sort keys. The third has more trees than samples. The
     * last has no splits. */
    static const struct {
        size_t row_count, input_count, target_count;
        int32_t min_leaf_size;
        size_t tree_count;
    } shapes[] = {{500, 1, 1, 5, 5},
                  {16384, 11, 13, 1, 5},
                  {100, 3, 5, 2, 130},
                  {500, 63, 16, 2, 5},
                  {50, 4, 2, 50, 5}};
    for (size_t s = 0; s < COUNT_OF(shapes); s++) {
        const size_t row_count = shapes[s].row_count, input_count = shapes[s].input_count;
        const size_t target_count = shapes[s].target_count;
        struct forest_training_data data = {row_count, input_count, target_count};
        float *storage = NEW(float, (input_count + target_count) * row_count);
        for (size_t c = 0; c < input_count + target_count; c++) {
            for (size_t row = 0; row < row_count; row++)
                storage[c * row_count + row] = draw_uniform(row, c);
            *(c < input_count ? &data.inputs[c] : &data.split_targets[c - input_count]) =
                storage + c * row_count;
        }
        const struct forest_config config = {.tree_count = shapes[s].tree_count,
                                             .min_leaf_size = shapes[s].min_leaf_size,
                                             .seed = 5};
        struct forest forest = forest_train(context, &data, &config, nullptr, 0);
        for (size_t row = 0; row < row_count; row += 3)
            storage[input_count * row_count + row] = -INFINITY; /* log(0) */
        struct forest_predictor *predictor = forest_predictor_new(
            context, &forest, data.split_targets, target_count, FOREST_PREDICT_MEANS);
        compare_predictions(context, &forest, predictor);
        forest_predictor_free(predictor);
        forest_free(&forest);
        free(storage);
    }
    assert_true(device_end_stage(context, "test", &(struct error){}));
}

/* On a lattice of small integers distances are exact, and most points have several nearest neurons.
 */
static void test_nearest_neuron_ties_select_the_lowest_index(void **state)
{
    const struct context *context = require_gpu_context(state);
    constexpr int DIMENSION_COUNT = 3;
    constexpr int NEURON_COUNT = 101;
    static float points[DIMENSION_COUNT][MAX_ROW_COUNT], neurons[DIMENSION_COUNT + 1][NEURON_COUNT];
    for (int d = 0; d < DIMENSION_COUNT; d++) {
        for (int i = 0; i < MAX_ROW_COUNT; i++)
            points[d][i] = floorf(8 * draw_uniform(i, d));
        for (int n = 0; n < NEURON_COUNT; n++) {
            neurons[d][n] = 2 * floorf(4 * draw_uniform(n, 10 + d));
            neurons[DIMENSION_COUNT][n] += neurons[d][n] * neurons[d][n] / 2;
        }
    }
    for (size_t i = 0; i < COUNT_OF(row_counts); i++) {
        int32_t expected[2][MAX_ROW_COUNT] = {}, actual[MAX_ROW_COUNT] = {};
        struct nearest_task task = {
            .points = points[0],
            .point_count = row_counts[i],
            .point_stride = MAX_ROW_COUNT,
            .neurons = neurons[0],
            .neuron_stride = NEURON_COUNT,
            .neuron_count = NEURON_COUNT,
            .dimension_count = DIMENSION_COUNT,
        };
        float *scratch = NEW(float, nearest_get_scratch_size(&task));
        for (int pass = 0; pass < 2; task.excluded_neurons = expected[pass++]) {
            KERNEL_CALL(context->isa, nearest_find_neurons)(&task, scratch, expected[pass]);
            assert_true(som_find_nearest_on_gpu(context, &task, actual, &(struct error){}));
            assert_memory_equal(actual, expected[pass], row_counts[i] * sizeof *actual);
        }
        free(scratch);
    }
}

constexpr int BAND_COUNT = 3;

/* One galaxy at one slice: the arrays of struct gpu_fit_rows. */
struct galaxy_buffers {
    struct fit_bvh bvh;
    uint32_t count, index;
    float record[FIT_RECORD_FLUX + 2 * BAND_COUNT], log_distance_factor, penalty;
    struct gpu_fit_row row;
    struct gpu_fit_match best;
    float percentiles[3], weight;
};

/* Fits templates with identical fluxes, whose one property covers [0, 1] uniformly. */
static struct galaxy_buffers fit_identical_templates(const struct context *context,
                                                     size_t template_count, int sample_capacity,
                                                     bool is_free)
{
    struct fit_templates templates = fit_templates_new(template_count, BAND_COUNT, 1);
    for (size_t i = 0; i < template_count; i++) {
        memcpy(templates.flux + i * BAND_COUNT, (float[]){0.5f, 1, 1.5f},
               sizeof(float[BAND_COUNT]));
        templates.centre[i] = ((float)i + 0.5f) / (float)template_count;
        templates.half_width[i] = 0.5f / (float)template_count;
        templates.weight[i] = 1;
        templates.cell[i] = 0;
    }
    struct device *device = context->device;
    struct error error = {};
    float *memory = build_bvh(context->isa, &templates, &templates);
    float *device_memory = device_upload_copy(
        device, memory, get_bvh_float_count(&templates) * sizeof *memory, &error);
    struct galaxy_buffers buffers = {
        .bvh = view_bvh(device_memory, &templates),
        .count = 1,
        .record = {[FIT_RECORD_SQUARED_NORM] = 14, [FIT_RECORD_FLUX] = 1, 2, 3, 1, 1, 1},
        .row.slice_count = 1,
    };
    struct galaxy_buffers *copy = device_upload_copy(device, &buffers, sizeof buffers, &error);
    const struct gpu_fit_index index = {
        .bvhs = &copy->bvh,
        .log_distance_factors = &copy->log_distance_factor,
        .band_count = BAND_COUNT,
        .slice_count = 1,
        .property_count = 1,
        .max_delta_chi2 = 15,
        .max_box_delta_chi2 = 15,
        .tolerance = 2e-4f,
        .variance_factor = 2.4f,
    };
    const struct gpu_fit_rows rows = {
        .capacity = 1,
        .count = &copy->count,
        .indices = &copy->index,
        .records = copy->record,
        .rows = &copy->row,
        .penalties = &copy->penalty,
        .matches = &copy->best,
        .percentiles = copy->percentiles,
        .slice_weights = &copy->weight,
    };
    const struct gpu_free_plan plan = {index, .max_slice_step = 1, .sample_count = sample_capacity};
    const size_t sample_bytes =
        sizeof(struct gpu_fit_sample) * GPU_SEARCH_WARPS_PER_BLOCK * sample_capacity;
    void *scratch = device_allocate(
        device, is_free ? gpu_free_get_scratch_size(&plan, 1) : sample_bytes, &error);
    assert_string_equal(error.message, "");
    if (is_free) {
        assert_int_equal(gpu_launch_free_search(&plan, &rows, scratch, nullptr), 0);
        assert_int_equal(gpu_launch_free_percentiles(&plan, &rows, nullptr, scratch, nullptr), 0);
    } else {
        const struct gpu_warp_search search = {1, sample_capacity, scratch};
        assert_int_equal(gpu_launch_warp_search(&index, &rows, &search, nullptr), 0);
    }
    assert_true(device_download(device, &buffers, copy, sizeof buffers, &error));
    device_deallocate(device, scratch);
    device_deallocate(device, copy);
    device_deallocate(device, device_memory);
    free(memory);
    fit_templates_free(&templates);
    return buffers;
}

/* BVHs of one to three levels, with partial tiles and root blocks. The last count exceeds the
 * sample capacity. */
static void test_identical_templates_are_each_counted_once(void **state)
{
    const struct context *context = require_gpu_context(state);
    static const size_t template_counts[] = {1, 16, 17, 513, 1024, 1025, 4097, 12289, 16385, 40000};
    for (size_t i = 0; i < 2 * COUNT_OF(template_counts); i++) {
        const size_t template_count = template_counts[i / 2];
        const bool is_free = i % 2;
        const struct galaxy_buffers actual =
            fit_identical_templates(context, template_count, 16385, is_free);
        assert_in_range(actual.best.match.slot, 0, template_count - 1);
        assert_float_equal(actual.best.match.chi2, 0, 1e-5);
        assert_float_equal(actual.best.match.amplitude, 2, 1e-5);
        if (is_free)
            assert_float_equal(actual.weight, template_count, 0.5);
        for (int q = 0; q < 3; q++)
            assert_float_equal(actual.percentiles[q], 0.16 + 0.34 * q, 0.005);
    }
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_forest_predictions_are_bitwise_identical),
        cmocka_unit_test(test_nearest_neuron_ties_select_the_lowest_index),
        cmocka_unit_test(test_identical_templates_are_each_counted_once),
    };
    return cmocka_run_group_tests(tests, open_device, close_device);
}
