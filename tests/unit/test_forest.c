/* Training and prediction on synthetic rows, compared with scalar reference implementations. */
#include "unit.h"

#include <gsl/gsl_sort_float.h>

#include "forest/tree_view.h"
#include "galmap/forest/predictor.h"
#include "galmap/kernels/forest/target_values.h"
#include "galmap/kernels/simd/scalar_math.h"

constexpr int ROW_COUNT = 700;
constexpr int QUERY_COUNT = 2100; /* more than one row block */
constexpr int TREE_COUNT = 7;

struct shape {
    size_t input_count, target_count;
    int32_t min_leaf_size;
};

/* Counts on both sides of each vector width and of each number of targets per pass. */
static const struct shape shapes[] = {{1, 1, 1},  {3, 2, 5},   {8, 13, 5}, {11, 1, 5},
                                      {16, 4, 2}, {19, 9, 20}, {63, 1, 3}, {4, 3, ROW_COUNT}};

static float draw_uniform(uint64_t row, uint32_t column)
{
    return random_get_uniform(random_generate_bits(1, 0, row, column).word[0]);
}

static struct context make_context(enum isa isa)
{
    return (struct context){.thread_count = 2, .isa = isa};
}

struct dataset {
    struct forest_training_data training;
    struct forest_batch queries;
    const float *target_values[FOREST_MAX_TARGETS];
    float *storage;
};

/* Input 1 has three distinct values, which causes ties. Target 1 is -infinity in 80% of the rows.
 */
static struct dataset make_dataset(const struct shape *shape)
{
    struct dataset dataset = {{ROW_COUNT, shape->input_count, shape->target_count}, {QUERY_COUNT}};
    float *column = dataset.storage =
        NEW(float, (shape->input_count + shape->target_count) * (ROW_COUNT + QUERY_COUNT));
    for (uint32_t i = 0; i < shape->input_count; i++, column += ROW_COUNT + QUERY_COUNT) {
        for (size_t row = 0; row < ROW_COUNT + QUERY_COUNT; row++)
            column[row] = i == 1 ? floorf(3 * draw_uniform(row, i)) : draw_uniform(row, i);
        dataset.training.inputs[i] = column;
        dataset.queries.inputs[i] = column + ROW_COUNT;
    }
    for (uint32_t k = 0; k < shape->target_count; k++, column += 2 * ROW_COUNT) {
        for (size_t row = 0; row < ROW_COUNT; row++) {
            column[row] = 4 * draw_uniform(row, 0) + draw_uniform(row, 100 + k);
            column[ROW_COUNT + row] =
                k == 1 && draw_uniform(row, 200) < 0.8f ? -INFINITY : column[row];
        }
        dataset.training.split_targets[k] = column;
        dataset.target_values[k] = column + ROW_COUNT;
    }
    return dataset;
}

static struct forest train_forest(enum isa isa, const struct forest_training_data *data,
                                  size_t tree_count, int32_t min_leaf_size)
{
    const struct context context = make_context(isa);
    return forest_train(&context, data, &(struct forest_config){tree_count, min_leaf_size, 5},
                        nullptr, 0);
}

static struct forest_predictor *create_predictor(enum isa isa, const struct forest *forest,
                                                 const struct dataset *dataset,
                                                 enum forest_predictor_mode mode)
{
    const struct context context = make_context(isa);
    return forest_predictor_new(&context, forest, dataset->target_values,
                                dataset->training.split_target_count, mode);
}

static int32_t get_child(const struct decision_tree *tree, int32_t node, const float *const *inputs,
                         size_t row)
{
    return tree->children[node][inputs[tree->inputs[node]][row] > tree->thresholds[node]];
}

static int32_t find_leaf(const struct decision_tree *tree, const float *const *inputs, size_t row)
{
    int32_t node = tree->leaf_count > 1 ? 0 : ~0;
    while (node >= 0)
        node = get_child(tree, node, inputs, row);
    return ~node;
}

static const int32_t *get_leaf_members(const struct decision_tree *tree, int32_t leaf)
{
    const int32_t *members = tree->members;
    for (int32_t i = 0; i < leaf; i++)
        members += tree->leaf_sizes[i];
    return members;
}

static void check_members(const struct forest *forest, const struct forest_training_data *data,
                          size_t splittable_row_count)
{
    assert_true(forest_validate(forest, 2, &(struct error){}));
    for (size_t tree_index = 0; tree_index < forest->tree_count; tree_index++) {
        const struct decision_tree tree = forest_get_tree(forest, tree_index);
        bool *is_listed = NEW_ZEROED(bool, data->row_count);
        const int32_t *member = tree.members;
        for (int32_t leaf = 0; leaf < tree.leaf_count; leaf++) {
            assert_true(tree.leaf_sizes[leaf] >= forest->min_leaf_size);
            for (int32_t i = 0; i < tree.leaf_sizes[leaf]; i++, member++) {
                assert_int_equal(find_leaf(&tree, data->inputs, *member), leaf);
                assert_false(is_listed[*member]);
                is_listed[*member] = true;
            }
        }
        assert_true(2 * tree.leaf_count * forest->min_leaf_size > (int32_t)splittable_row_count);
        free(is_listed);
    }
}

static void test_leaf_members_match_traversal(void **)
{
    for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
        struct dataset dataset = make_dataset(shape);
        struct forest forest =
            train_forest(isa_detect_widest(), &dataset.training, TREE_COUNT, shape->min_leaf_size);
        check_members(&forest, &dataset.training, ROW_COUNT);
        if (shape->min_leaf_size < ROW_COUNT)
            assert_true(forest.importances[0] > 0.8);
        forest_free(&forest);
        free(dataset.storage);
    }
}

/* With a descending input, the partition swaps every row of the smaller child. */
static void test_leaf_members_match_traversal_with_chunked_partition(void **)
{
    const size_t row_count = 40001;
    float *descending = NEW(float, 3 * row_count);
    float *unordered = descending + row_count, *target = unordered + row_count;
    for (size_t row = 0; row < row_count; row++) {
        descending[row] = 1 - (float)row / (float)row_count;
        unordered[row] = draw_uniform(row, 0);
        target[row] = descending[row] + unordered[row];
    }
    const struct forest_training_data data = {row_count, 2, 1, {descending, unordered}, {target}};
    struct forest forest = train_forest(isa_detect_widest(), &data, TREE_COUNT, 5);
    check_members(&forest, &data, row_count);
    forest_free(&forest);
    free(descending);
}

/* Input 0's fraction of the reduction in the sum of squares in tree 0, for two inputs. */
static double compute_reference_importance(const struct forest *forest,
                                           const struct forest_training_data *data)
{
    const struct decision_tree tree = forest_get_tree(forest, 0);
    struct moments {
        double count, sum;
    } *children = NEW_ZEROED(struct moments, 2 * (size_t)tree.leaf_count);
    for (size_t row = 0; row < data->row_count; row++)
        for (int32_t node = 0, next; node >= 0; node = next) {
            next = get_child(&tree, node, data->inputs, row);
            struct moments *child = &children[2 * node + (next == tree.children[node][1])];
            child->count++;
            child->sum += data->split_targets[0][row];
        }
    double gains[2] = {};
    for (size_t node = 0; node < (size_t)tree.leaf_count - 1; node++) {
        const struct moments left = children[2 * node], right = children[2 * node + 1];
        gains[tree.inputs[node]] += pow(left.sum / left.count - right.sum / right.count, 2) *
                                    left.count * right.count / (left.count + right.count);
    }
    free(children);
    return gains[0] / (gains[0] + gains[1]);
}

/* The target is constant in half of the rows, which therefore form one large leaf. With the larger
 * min_leaf_size, the top tree has no split. */
static void test_leaf_members_match_traversal_with_subsampled_top_tree(void **)
{
    const size_t row_count = (1 << 18) + 3;
    float *step = NEW(float, 3 * row_count), *slope = step + row_count,
          *target = slope + row_count;
    for (size_t row = 0; row < row_count; row++) {
        step[row] = (float)(draw_uniform(row, 0) < 0.5f);
        slope[row] = draw_uniform(row, 1);
        target[row] = step[row] * (slope[row] - 0.25f);
    }
    const struct forest_training_data data = {row_count, 2, 1, {step, slope}, {target}};
    for (int32_t min_leaf_size = 50; min_leaf_size <= 50000; min_leaf_size *= 1000) {
        struct forest forest = train_forest(isa_detect_widest(), &data, 1, min_leaf_size);
        check_members(&forest, &data, row_count / 2 - 1000);
        assert_float_equal(forest.importances[0], compute_reference_importance(&forest, &data),
                           0.01);
        forest_free(&forest);
    }
    free(step);
}

static void test_trees_are_identical_for_all_instruction_sets(void **)
{
    for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
        struct dataset dataset = make_dataset(shape);
        struct forest expected =
            train_forest(ISA_BASELINE, &dataset.training, TREE_COUNT, shape->min_leaf_size);
        for (enum isa isa = ISA_AVX2; isa <= isa_detect_widest(); isa++) {
            struct forest actual =
                train_forest(isa, &dataset.training, TREE_COUNT, shape->min_leaf_size);
            assert_memory_equal(actual.leaf_offsets, expected.leaf_offsets,
                                (TREE_COUNT + 1) * sizeof(int64_t));
            assert_memory_equal(actual.split_thresholds, expected.split_thresholds,
                                (expected.leaf_offsets[TREE_COUNT] - TREE_COUNT) * sizeof(float));
            assert_memory_equal(actual.members, expected.members,
                                sizeof(int32_t[TREE_COUNT][ROW_COUNT]));
            forest_free(&actual);
        }
        forest_free(&expected);
        free(dataset.storage);
    }
}

static void test_validation_rejects_leaves_not_in_depth_first_order(void **)
{
    int32_t children[2][2] = {{1, ~0}, {~2, ~1}};
    const struct forest forest = {
        .tree_count = 1,
        .row_count = 3,
        .input_count = 1,
        .leaf_offsets = (int64_t[]){0, 3},
        .split_inputs = (uint8_t[]){0, 0},
        .split_thresholds = (float[]){2, 1},
        .split_children = children,
        .leaf_sizes = (int32_t[]){1, 1, 1},
        .members = (int32_t[]){0, 1, 2},
    };
    struct error error = {};
    assert_true(forest_validate(&forest, 2, &error));
    children[0][1] = ~1, children[1][1] = ~0;
    assert_false(forest_validate(&forest, 2, &error));
    assert_int_equal(error.status, STATUS_BAD_INPUT);
    assert_non_null(strstr(error.message, "tree 0: the leaves are not numbered depth first"));
}

/* Follows one query down the tree, and averages the training rows that take the same path. */
static double compute_reference_mean(const struct dataset *dataset,
                                     const struct decision_tree *tree, int32_t min_leaf_size,
                                     size_t target, size_t query)
{
    bool is_excluded[ROW_COUNT] = {};
    double mean = NAN;
    for (int32_t node = tree->leaf_count > 1 ? 0 : ~0;;) {
        double sum = 0, count = 0;
        for (size_t row = 0; row < ROW_COUNT; row++)
            if (!is_excluded[row] && isfinite(dataset->target_values[target][row]))
                sum += dataset->target_values[target][row], count++;
        mean = isnan(mean) || count >= min_leaf_size
                   ? sum / count
                   : (sum + (min_leaf_size - count) * mean) / min_leaf_size;
        if (node < 0)
            return mean;
        const int32_t child = get_child(tree, node, dataset->queries.inputs, query);
        for (size_t row = 0; row < ROW_COUNT; row++)
            is_excluded[row] |= get_child(tree, node, dataset->training.inputs, row) != child;
        node = child;
    }
}

static void check_means_and_quantiles(const struct dataset *dataset, const struct forest *forest,
                                      const struct forest_predictor *predictor, float *results)
{
    const size_t target_count = dataset->training.split_target_count;
    struct forest_request request = {.quantile_count = 2};
    for (size_t k = 0; k < target_count; k++) {
        request.means[k] = results + 3 * k * QUERY_COUNT;
        for (size_t q = 0; q < 2; q++) {
            request.quantile_levels[k][q] = (float)(q ? 100 : 20) / (FOREST_SAMPLE_COUNT + 1);
            request.quantiles[k][q] = request.means[k] + (1 + q) * QUERY_COUNT;
        }
    }
    forest_predict(predictor, nullptr, &dataset->queries, &request);
    for (size_t query = 0; query < QUERY_COUNT; query += 131)
        for (size_t k = 0; k < target_count; k++) {
            double expected_mean = 0;
            float samples[FOREST_SAMPLE_COUNT];
            for (uint32_t s = 0; s < FOREST_SAMPLE_COUNT; s++) {
                const struct decision_tree tree = forest_get_tree(forest, s % TREE_COUNT);
                const int32_t leaf = find_leaf(&tree, dataset->queries.inputs, query);
                const uint32_t index =
                    random_get_index((s + 1) * 0x9e3779b9u, tree.leaf_sizes[leaf]);
                samples[s] =
                    fmaxf(dataset->target_values[k][get_leaf_members(&tree, leaf)[index]], -1);
                if (s < TREE_COUNT)
                    expected_mean +=
                        compute_reference_mean(dataset, &tree, forest->min_leaf_size, k, query) /
                        TREE_COUNT;
            }
            gsl_sort_float(samples, 1, FOREST_SAMPLE_COUNT);
            assert_float_equal(request.means[k][query], expected_mean, 1e-5);
            assert_float_equal(fmaxf(request.quantiles[k][0][query], -1), samples[19], 1e-4);
            assert_float_equal(fmaxf(request.quantiles[k][1][query], -1), samples[99], 1e-4);
        }
}

static struct random_bits *make_draw_bits()
{
    struct random_bits *bits = NEW(struct random_bits, QUERY_COUNT);
    for (size_t query = 0; query < QUERY_COUNT; query++)
        bits[query] = random_generate_bits(2, 0, query, 0);
    return bits;
}

static void check_draws(const struct dataset *dataset, const struct forest *forest,
                        const struct forest_predictor *predictor, float *results)
{
    const size_t target_count = dataset->training.split_target_count;
    AUTO_FREE struct random_bits *bits = make_draw_bits();
    struct forest_request request = {.draw_bits = bits};
    for (size_t k = 0; k < target_count; k++)
        request.draws[k] = results + k * QUERY_COUNT;
    forest_predict(predictor, nullptr, &dataset->queries, &request);
    for (size_t query = 0; query < QUERY_COUNT; query++) {
        const struct decision_tree tree =
            forest_get_tree(forest, random_get_index(bits[query].word[0], TREE_COUNT));
        const int32_t leaf = find_leaf(&tree, dataset->queries.inputs, query);
        const uint32_t index = random_get_index(bits[query].word[1], tree.leaf_sizes[leaf]);
        const int32_t row = get_leaf_members(&tree, leaf)[index];
        for (size_t k = 0; k < target_count; k++)
            assert_true(request.draws[k][query] == dataset->target_values[k][row]);
    }
}

static void test_predictions_match_scalar_traversal(void **)
{
    float *results = NEW(float, 3 * FOREST_MAX_TARGETS * QUERY_COUNT);
    for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
        struct dataset dataset = make_dataset(shape);
        struct forest forest =
            train_forest(isa_detect_widest(), &dataset.training, TREE_COUNT, shape->min_leaf_size);
        if (forest_get_leaf_count(&forest, 0) > 1) /* a value equal to the threshold goes left */
            ((float *)dataset.queries.inputs[forest.split_inputs[0]])[0] =
                forest.split_thresholds[0];
        for (enum isa isa = ISA_BASELINE; isa <= isa_detect_widest(); isa++) {
            struct forest_predictor *predictor =
                create_predictor(isa, &forest, &dataset, FOREST_PREDICT_MEANS);
            check_means_and_quantiles(&dataset, &forest, predictor, results);
            check_draws(&dataset, &forest, predictor, results);
            forest_predictor_free(predictor);
            predictor = create_predictor(isa, &forest, &dataset, FOREST_PREDICT_DRAWS);
            check_draws(&dataset, &forest, predictor, results);
            forest_predictor_free(predictor);
        }
        forest_free(&forest);
        free(dataset.storage);
    }
    free(results);
}

static void test_predictions_do_not_depend_on_batch_size(void **)
{
    constexpr size_t SMALL_BATCH_SIZE = 9;
    static float results[2][FOREST_MAX_TARGETS][3][QUERY_COUNT];
    AUTO_FREE struct random_bits *bits = make_draw_bits();
    const enum isa isa = isa_detect_widest();
    for (const struct shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
        struct dataset dataset = make_dataset(shape);
        struct forest forest =
            train_forest(isa, &dataset.training, TREE_COUNT, shape->min_leaf_size);
        struct forest_predictor *predictor =
            create_predictor(isa, &forest, &dataset, FOREST_PREDICT_MEANS);
        for (int pass = 0; pass < 2; pass++) {
            struct forest_request request = {.draw_bits = bits, .quantile_count = 1};
            for (size_t k = 0; k < shape->target_count; k++) {
                request.draws[k] = results[pass][k][0];
                request.means[k] = results[pass][k][1];
                request.quantiles[k][0] = results[pass][k][2];
                request.quantile_levels[k][0] = 0.9f;
            }
            dataset.queries.row_count = pass ? SMALL_BATCH_SIZE : QUERY_COUNT;
            forest_predict(predictor, nullptr, &dataset.queries, &request);
        }
        for (size_t k = 0; k < shape->target_count; k++)
            for (int output = 0; output < 3; output++)
                assert_memory_equal(results[0][k][output], results[1][k][output],
                                    SMALL_BATCH_SIZE * sizeof(float));
        forest_predictor_free(predictor);
        forest_free(&forest);
        free(dataset.storage);
    }
}

static void test_portable_log10_and_exp10_match_the_c_library(void **)
{
    for (size_t i = 0; i < 100000; i++) {
        const float exponent = 72 * draw_uniform(i, 0) - 36, x = (float)pow(10, exponent);
        assert_true(fabs(portable_exp10f(exponent) / pow(10, exponent) - 1) < 4e-7);
        assert_true(fabs(portable_log10f(x) - log10((double)x)) <
                    1.2e-7 * fmaxf(fabsf(exponent), 1));
    }
    assert_true(portable_log10f(0) == -INFINITY && portable_log10f(-1) == -INFINITY &&
                portable_log10f(1) == 0);
    assert_true(isnan(portable_log10f(NAN)) && portable_log10f(INFINITY) == INFINITY);
    assert_true(portable_exp10f(-INFINITY) == 0 && portable_exp10f(-99) > 0 &&
                isfinite(portable_exp10f(99)));
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_leaf_members_match_traversal),
        cmocka_unit_test(test_leaf_members_match_traversal_with_chunked_partition),
        cmocka_unit_test(test_leaf_members_match_traversal_with_subsampled_top_tree),
        cmocka_unit_test(test_trees_are_identical_for_all_instruction_sets),
        cmocka_unit_test(test_validation_rejects_leaves_not_in_depth_first_order),
        cmocka_unit_test(test_predictions_match_scalar_traversal),
        cmocka_unit_test(test_predictions_do_not_depend_on_batch_size),
        cmocka_unit_test(test_portable_log10_and_exp10_match_the_c_library),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
