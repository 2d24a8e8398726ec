/* Reads and validates a forest file. All ranks read the same values, and so fail alike. */
#include "galmap/paint/model_file.h"

#include "galmap/core/range.h"
#include "galmap/core/string.h"
#include "galmap/io/hdf5_reader.h"
#include "model_format.h"

constexpr int MAX_FORESTS = 2 * PAINT_MAX_TARGETS;

static bool read_flag(struct hdf5_reader *reader, const char *group, const char *name, bool *flag,
                      struct error *error)
{
    int64_t value;
    if (!hdf5_read_int64_attribute(reader, group, name, &value, error))
        return false;
    *flag = value != 0;
    return true;
}

/* Returns an integer attribute in [1, max_count], or 0 on failure. */
static size_t read_count(struct hdf5_reader *reader, const char *group, const char *name,
                         size_t max_count, struct error *error)
{
    int64_t count;
    if (!hdf5_read_int64_attribute(reader, group, name, &count, error))
        return 0;
    if (count >= 1 && count <= (int64_t)max_count)
        return (size_t)count;
    hdf5_reader_set_corruption_error(reader, error,
                                     "attribute %s of %s is %lld, but must be 1 to %zu", name,
                                     group, (long long)count, max_count);
    return 0;
}

/* Returns the length, in [1, max_length], of a one-dimensional dataset, or 0 on failure. */
static size_t read_length(struct hdf5_reader *reader, const char *group, const char *name,
                          size_t max_length, struct error *error)
{
    struct array_shape shape;
    if (!hdf5_read_shape(reader, group, name, &shape, error))
        return 0;
    if (shape.dimension_count == 1 && shape.extents[0] >= 1 && shape.extents[0] <= max_length)
        return shape.extents[0];
    hdf5_reader_set_corruption_error(
        reader, error,
        "%s/%s has the wrong shape: it must be one-dimensional, with 1 to %zu elements", group,
        name, max_length);
    return 0;
}

static bool read_names(struct hdf5_reader *reader, const char *group, const char *dataset,
                       size_t max_count, struct string_list *names, struct error *error)
{
    return read_length(reader, group, dataset, max_count, error) &&
           hdf5_read_strings(reader, group, dataset, names, error);
}

static void *read_array(struct hdf5_reader *reader, const char *group, const char *name,
                        struct array_shape shape, struct error *error)
{
    return hdf5_read_array(reader, group, quantity_get(galaxy_quantities, name), shape, error);
}

static bool read_metadata(struct hdf5_reader *reader, struct paint_training_metadata *metadata,
                          struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(metadata_attributes); i++) {
        const struct metadata_attribute *attribute = &metadata_attributes[i];
        double *value = (double *)((char *)metadata + attribute->offset);
        if (!hdf5_read_double_attribute(reader, attribute->group, attribute->name, value, error))
            return false;
    }
    if (!read_flag(reader, "/Header", "Synthetic", &metadata->is_synthetic, error))
        return false;
    const struct halo_environment_definition *environment = &metadata->definitions.environment;
    const struct halo_history_definition *history = &metadata->definitions.history;
    if (!(environment->side > 0 && isfinite(environment->side) && environment->min_mass >= 0 &&
          history->major_ratio >= 0 && history->min_mass >= 0))
        return hdf5_reader_set_corruption_error(
            reader, error,
            "/Definitions has an invalid value (EnvironmentSide %g, EnvironmentMinMass %g, "
            "HistoryMajorRatio %g, HistoryMinMass %g)",
            environment->side, environment->min_mass, history->major_ratio, history->min_mass);
    return true;
}

static bool read_training_column(struct hdf5_reader *reader, const struct quantity *quantity,
                                 struct table *table, struct error *error)
{
    if (table_find_column(table, quantity->name))
        return hdf5_reader_set_corruption_error(reader, error, "/Model lists the column %s twice",
                                                quantity->name);
    AUTO_FREE void *values =
        hdf5_read_array(reader, "/Training", quantity, ARRAY_SHAPE(table->row_count), error);
    if (!values)
        return false;
    memcpy(table_add_column(table, quantity), values,
           table->row_count * type_get_size(quantity->type));
    return true;
}

static bool read_training_set(struct hdf5_reader *reader, const struct string_list *inputs,
                              const struct string_list *targets, int64_t version,
                              struct table *table, struct error *error)
{
    table->row_count = read_length(reader, "/Training", "id", FOREST_MAX_ROWS, error);
    if (table->row_count == 0 ||
        !read_training_column(reader, quantity_get(halo_quantities, "id"), table, error))
        return false;
    for (size_t i = 0; i < inputs->count; i++)
        if (!read_training_column(reader, &(struct quantity){inputs->items[i], TYPE_FLOAT}, table,
                                  error))
            return false;
    for (size_t t = 0; t < targets->count; t++) {
        const char *name = targets->items[t];
        if (paint_is_reserved_name(name))
            return hdf5_reader_set_corruption_error(
                reader, error, "/Model/targets lists %s, which is not a valid target", name);
        const struct quantity quantity = halo_get_column_quantity(name, TYPE_FLOAT);
        if (!read_training_column(reader, &quantity, table, error))
            return false;
    }
    const struct quantity optional_columns[] = {
        {"dm_mass", TYPE_FLOAT},   {"stellar_mass", TYPE_FLOAT},
        {"source_id", TYPE_INT64}, {"x", TYPE_FLOAT},
        {"y", TYPE_FLOAT},         {"z", TYPE_FLOAT}};
    const size_t optional_count = version > 1 ? COUNT_OF(optional_columns) : 1;
    for (size_t i = 0; i < optional_count; i++) {
        const struct quantity *quantity = &optional_columns[i];
        AUTO_FREE char *path = string_format("/Training/%s", quantity->name);
        if (!table_find_column(table, quantity->name) && hdf5_has_object(reader, path) &&
            !read_training_column(reader, quantity, table, error))
            return false;
    }
    return true;
}

/* Returns /Model/<name>, or nullptr on failure. The caller frees it. */
static float *read_finite_matrix(struct hdf5_reader *reader, const char *name, size_t row_count,
                                 size_t column_count, struct error *error)
{
    AUTO_FREE float *values =
        read_array(reader, "/Model", name, ARRAY_SHAPE(row_count, column_count), error);
    for (size_t i = 0; values && i < row_count * column_count; i++)
        if (!isfinite(values[i])) {
            hdf5_reader_set_corruption_error(reader, error, "/Model/%s[%zu, %zu] is not finite",
                                             name, i / column_count, i % column_count);
            return nullptr;
        }
    return MOVE_POINTER(values);
}

static bool validate_levels(const struct hdf5_reader *reader, const float *levels,
                            size_t target_count, struct error *error)
{
    for (size_t i = 0; i < target_count * PAINT_QUANTILE_COUNT; i++)
        if (levels[i] <= 0 || levels[i] >= 1 ||
            (i % PAINT_QUANTILE_COUNT > 0 && levels[i] < levels[i - 1]))
            return hdf5_reader_set_corruption_error(
                reader, error,
                "/Model/levels[%zu, %zu] is %g, but each row must ascend between 0 and 1",
                i / PAINT_QUANTILE_COUNT, i % PAINT_QUANTILE_COUNT, levels[i]);
    return true;
}

static bool read_trends(struct hdf5_reader *reader, struct paint_model *model, struct error *error)
{
    const size_t input_count = model->input_count, target_count = model->target_count;
    AUTO_FREE float *trends = read_finite_matrix(reader, "trend", target_count, input_count, error);
    if (!trends)
        return false;
    AUTO_FREE float *slopes = read_finite_matrix(reader, "outer_slopes", target_count, 2, error);
    if (!slopes)
        return false;
    AUTO_FREE float *levels =
        read_finite_matrix(reader, "levels", target_count, PAINT_QUANTILE_COUNT, error);
    if (!levels || !validate_levels(reader, levels, target_count, error))
        return false;
    for (size_t t = 0; t < target_count; t++) {
        struct paint_target *target = &model->targets[t];
        memcpy(target->trend, trends + t * input_count, input_count * sizeof *trends);
        memcpy(target->calibrated_levels, levels + t * PAINT_QUANTILE_COUNT,
               sizeof target->calibrated_levels);
        target->slope_below = slopes[2 * t];
        target->slope_above = slopes[2 * t + 1];
    }
    return read_flag(reader, "/Model", "FollowsTrends", &model->has_trends, error);
}

static bool read_snapshots(struct hdf5_reader *reader, const struct string_list *inputs,
                           struct paint_snapshots *snapshots, struct error *error)
{
    const char *group = "/Snapshots";
    if (!hdf5_has_object(reader, group))
        return true;
    const size_t count = read_length(reader, group, "redshift", PAINT_MAX_SNAPSHOTS, error);
    AUTO_FREE double *redshifts =
        count ? read_array(reader, group, "redshift", ARRAY_SHAPE(count), error) : nullptr;
    if (!redshifts)
        return false;
    bool is_valid = count > 1 && string_list_contains(inputs, PAINT_TIME_INPUT);
    for (size_t s = 0; s < count; s++) {
        is_valid &= redshifts[s] > -1 && isfinite(redshifts[s]);
        for (size_t other = 0; other < s; other++)
            is_valid &= redshifts[s] != redshifts[other];
    }
    if (!is_valid)
        return hdf5_reader_set_corruption_error(
            reader, error,
            "/Snapshots needs at least two distinct redshifts above -1, and the input %s",
            PAINT_TIME_INPUT);
    snapshots->count = count;
    memcpy(snapshots->redshifts, redshifts, count * sizeof *redshifts);
    return hdf5_read_int64_attribute(reader, group, "SourceIdStride", &snapshots->source_id_stride,
                                     error);
}

static bool read_leaf_offsets(struct hdf5_reader *reader, const char *group, struct forest *forest,
                              struct error *error)
{
    forest->tree_count = read_length(reader, group, "leaf_counts", FOREST_MAX_TREES, error);
    if (forest->tree_count == 0)
        return false;
    AUTO_FREE int64_t *leaf_counts =
        read_array(reader, group, "leaf_counts", ARRAY_SHAPE(forest->tree_count), error);
    if (!leaf_counts)
        return false;
    forest->leaf_offsets = NEW_ZEROED(int64_t, forest->tree_count + 1);
    for (size_t tree = 0; tree < forest->tree_count; tree++) {
        const int64_t count = leaf_counts[tree], offset = forest->leaf_offsets[tree];
        const int64_t max_count = MIN((int64_t)forest->row_count, FOREST_MAX_LEAVES - offset);
        if (count < 1 || count > max_count)
            return hdf5_reader_set_corruption_error(
                reader, error, "tree %zu of %s has %lld leaves, but must have 1 to %lld", tree,
                group, (long long)count, (long long)max_count);
        forest->leaf_offsets[tree + 1] = offset + count;
    }
    return true;
}

/* `forest` has its row_count and input_count. The caller frees it, also on failure. */
static bool read_trees(struct hdf5_reader *reader, const char *group, struct forest *forest,
                       struct error *error)
{
    forest->min_leaf_size = (int32_t)read_count(reader, group, "MinLeaf", FOREST_MAX_ROWS, error);
    if (forest->min_leaf_size == 0 || !read_leaf_offsets(reader, group, forest, error))
        return false;
    const size_t tree_count = forest->tree_count;
    const size_t leaf_count = (size_t)forest->leaf_offsets[tree_count],
                 split_count = leaf_count - tree_count;
    forest->split_inputs =
        read_array(reader, group, "split_inputs", ARRAY_SHAPE(split_count), error);
    if (!forest->split_inputs)
        return false;
    forest->split_thresholds =
        read_array(reader, group, "split_thresholds", ARRAY_SHAPE(split_count), error);
    if (!forest->split_thresholds)
        return false;
    forest->split_children =
        read_array(reader, group, "split_children", ARRAY_SHAPE(split_count, 2), error);
    if (!forest->split_children)
        return false;
    forest->leaf_sizes = read_array(reader, group, "leaf_sizes", ARRAY_SHAPE(leaf_count), error);
    if (!forest->leaf_sizes)
        return false;
    forest->members =
        read_array(reader, group, "members", ARRAY_SHAPE(tree_count, forest->row_count), error);
    if (!forest->members)
        return false;
    struct error validation_error = {};
    if (!forest_validate(forest, hdf5_reader_get_thread_count(reader), &validation_error))
        return hdf5_reader_set_corruption_error(reader, error, "in %s, %s", group,
                                                validation_error.message);
    return true;
}

/* Converts a dataset of names to their indices in `known_names`. Returns the count, or 0 on
 * failure. */
static size_t read_indices(struct hdf5_reader *reader, const char *group, const char *dataset,
                           const struct string_list *known_names, size_t max_count,
                           int32_t *indices, struct error *error)
{
    AUTO_CLEANUP(string_list_free) struct string_list names = {};
    if (!read_names(reader, group, dataset, max_count, &names, error))
        return 0;
    for (size_t i = 0; i < names.count; i++) {
        indices[i] = (int32_t)string_list_find(known_names, names.items[i]);
        if ((size_t)indices[i] == known_names->count) {
            hdf5_reader_set_corruption_error(reader, error,
                                             "%s/%s lists %s, which is not in /Model", group,
                                             dataset, names.items[i]);
            return 0;
        }
    }
    return names.count;
}

static bool read_next_forest(struct hdf5_reader *reader, struct paint_model *model,
                             struct error *error)
{
    struct feature_names names = list_feature_names(model);
    const struct string_list features = {model->input_count + model->target_count, names.items};
    const struct string_list targets = {model->target_count, names.items + model->input_count};
    AUTO_FREE char *group = string_format("/Forests/%zu", model->forest_count);
    struct paint_forest *forest = paint_model_add_forest(model);
    forest->input_count = read_indices(reader, group, "inputs", &features, FOREST_MAX_INPUTS,
                                       forest->input_indices, error);
    if (forest->input_count == 0)
        return false;
    forest->target_count = read_indices(reader, group, "targets", &targets, PAINT_MAX_TARGETS,
                                        forest->target_indices, error);
    forest->forest = (struct forest){.row_count = model->training_set.row_count,
                                     .input_count = forest->input_count};
    return forest->target_count > 0 &&
           read_flag(reader, group, "Linear", &forest->is_linear, error) &&
           read_flag(reader, group, "Intermediate", &forest->is_intermediate, error) &&
           read_trees(reader, group, &forest->forest, error);
}

/* Each intermediate mean must be predicted before it is used, and each painted target by exactly
 * one forest. Neither an intermediate forest nor one of magnitudes may be linear. */
static bool validate_forest_order(const struct hdf5_reader *reader, const struct paint_model *model,
                                  struct error *error)
{
    bool has_intermediate[PAINT_MAX_TARGETS] = {};
    size_t source_counts[PAINT_MAX_TARGETS] = {};
    for (size_t f = 0; f < model->forest_count; f++) {
        const struct paint_forest *forest = &model->forests[f];
        for (size_t i = 0; i < forest->input_count; i++) {
            const size_t index = (size_t)forest->input_indices[i];
            if (index >= model->input_count && !has_intermediate[index - model->input_count])
                return hdf5_reader_set_corruption_error(
                    reader, error,
                    "/Forests/%zu has the input %s, which no earlier intermediate forest predicts",
                    f, model->targets[index - model->input_count].name);
        }
        for (size_t k = 0; k < forest->target_count; k++) {
            const int32_t t = forest->target_indices[k];
            has_intermediate[t] |= forest->is_intermediate;
            source_counts[t] += !forest->is_intermediate;
            if (forest->is_linear &&
                (forest->is_intermediate || !model->targets[t].range.is_logarithmic))
                return hdf5_reader_set_corruption_error(
                    reader, error,
                    "/Forests/%zu is linear, but its target %s is intermediate or a magnitude", f,
                    model->targets[t].name);
        }
    }
    for (size_t t = 0; t < model->target_count; t++) {
        const size_t expected_count = t < model->painted_target_count;
        if (source_counts[t] != expected_count)
            return hdf5_reader_set_corruption_error(
                reader, error, "the target %s is painted by %zu forests instead of %zu",
                model->targets[t].name, source_counts[t], expected_count);
    }
    return true;
}

static bool read_forests(struct hdf5_reader *reader, struct paint_model *model, struct error *error)
{
    const size_t forest_count = read_count(reader, "/Model", "Forests", MAX_FORESTS, error);
    for (size_t f = 0; f < forest_count; f++)
        if (!read_next_forest(reader, model, error))
            return false;
    return forest_count > 0 && validate_forest_order(reader, model, error);
}

struct paint_model *paint_model_read_file(const struct context *context, const char *path,
                                          struct paint_training_metadata *metadata,
                                          struct error *error)
{
    AUTO_RELEASE(hdf5_reader_close)
    struct hdf5_reader *reader =
        hdf5_reader_open(context, path, MODEL_FILE_KIND, PAINT_MODEL_FORMAT_VERSION, error);
    AUTO_CLEANUP(string_list_free) struct string_list inputs = {};
    AUTO_CLEANUP(string_list_free) struct string_list targets = {};
    AUTO_CLEANUP(table_free) struct table training_set = {};
    int64_t version;
    if (!reader ||
        !hdf5_read_int64_attribute(reader, "/Header", "FormatVersion", &version, error) ||
        !read_metadata(reader, metadata, error) ||
        !read_names(reader, "/Model", "inputs", PAINT_MAX_INPUTS, &inputs, error) ||
        !read_names(reader, "/Model", "targets", PAINT_MAX_TARGETS, &targets, error) ||
        !read_training_set(reader, &inputs, &targets, version, &training_set, error))
        return nullptr;

    AUTO_RELEASE(paint_model_free)
    struct paint_model *model = paint_model_new(context, &training_set, &inputs, &targets);
    model->format_version = (int)version;
    model->painted_target_count =
        read_count(reader, "/Model", "PaintedTargets", model->target_count, error);
    if (model->painted_target_count == 0 || !read_trends(reader, model, error) ||
        !read_snapshots(reader, &inputs, &model->snapshots, error) ||
        !read_forests(reader, model, error))
        return nullptr;
    return MOVE_POINTER(model);
}
