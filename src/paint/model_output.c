/* Writes a forest file. */
#include "galmap/paint/model_file.h"

#include "galmap/core/string.h"
#include "galmap/parallel/comm.h"
#include "model_format.h"

struct hdf5_writer *paint_model_create_file(const struct context *context, const char *path,
                                            const struct paint_training_metadata *metadata,
                                            struct error *error)
{
    struct hdf5_writer *writer =
        hdf5_writer_create(context, path, MODEL_FILE_KIND, PAINT_MODEL_FORMAT_VERSION, error);
    if (!writer)
        return nullptr;
    for (size_t i = 0; i < COUNT_OF(metadata_attributes); i++) {
        const struct metadata_attribute *attribute = &metadata_attributes[i];
        const double *value = (const double *)((const char *)metadata + attribute->offset);
        hdf5_write_double_attribute(writer, attribute->group, attribute->name, *value);
    }
    hdf5_write_int64_attribute(writer, "/Header", "Synthetic", metadata->is_synthetic);
    return writer;
}

static void write_array(struct hdf5_writer *writer, const char *group, const char *name,
                        const void *data, struct array_shape shape)
{
    hdf5_write_array(writer, group, quantity_get(galaxy_quantities, name), data, shape);
}

static void write_distributed_array(struct hdf5_writer *writer, const char *group, const char *name,
                                    const void *data, struct array_shape local_shape)
{
    hdf5_write_distributed_array(writer, group, quantity_get(galaxy_quantities, name), data,
                                 local_shape);
}

/* Writes names[indices[i]] for i < count. */
static void write_selected_names(struct hdf5_writer *writer, const char *group, const char *dataset,
                                 const char *const *names, const int32_t *indices, size_t count)
{
    const char *selected[FOREST_MAX_INPUTS];
    for (size_t i = 0; i < count; i++)
        selected[i] = names[indices[i]];
    hdf5_write_strings(writer, group, dataset, &(struct string_list){count, selected});
}

/* Each rank writes its trees of a distributed forest; the root writes all of any other. */
static void write_trees(const struct context *context, struct hdf5_writer *writer,
                        const char *group, const struct forest *forest)
{
    const size_t tree_count =
        forest->is_distributed || comm_is_root(context->comm) ? forest->tree_count : 0;
    const size_t leaf_count = (size_t)forest->leaf_offsets[tree_count],
                 split_count = leaf_count - tree_count;
    AUTO_FREE int64_t *leaf_counts = NEW(int64_t, tree_count);
    for (size_t tree = 0; tree < tree_count; tree++)
        leaf_counts[tree] = forest_get_leaf_count(forest, tree);
    write_distributed_array(writer, group, "leaf_counts", leaf_counts, ARRAY_SHAPE(tree_count));
    write_distributed_array(writer, group, "split_inputs", forest->split_inputs,
                            ARRAY_SHAPE(split_count));
    write_distributed_array(writer, group, "split_thresholds", forest->split_thresholds,
                            ARRAY_SHAPE(split_count));
    write_distributed_array(writer, group, "split_children", forest->split_children,
                            ARRAY_SHAPE(split_count, 2));
    write_distributed_array(writer, group, "leaf_sizes", forest->leaf_sizes,
                            ARRAY_SHAPE(leaf_count));
    write_distributed_array(writer, group, "members", forest->members,
                            ARRAY_SHAPE(tree_count, forest->row_count));
    write_array(writer, group, "importances", forest->importances,
                ARRAY_SHAPE(forest->input_count));
    hdf5_write_int64_attribute(writer, group, "MinLeaf", forest->min_leaf_size);
}

static void write_trends(struct hdf5_writer *writer, const struct paint_model *model)
{
    const size_t input_count = model->input_count, target_count = model->target_count;
    float trends[PAINT_MAX_TARGETS * PAINT_MAX_INPUTS], slopes[PAINT_MAX_TARGETS][2];
    float levels[PAINT_MAX_TARGETS][PAINT_QUANTILE_COUNT];
    for (size_t t = 0; t < target_count; t++) {
        const struct paint_target *target = &model->targets[t];
        memcpy(trends + t * input_count, target->trend, input_count * sizeof *trends);
        memcpy(levels[t], target->calibrated_levels, sizeof levels[t]);
        slopes[t][0] = target->slope_below;
        slopes[t][1] = target->slope_above;
    }
    write_array(writer, "/Model", "trend", trends, ARRAY_SHAPE(target_count, input_count));
    write_array(writer, "/Model", "outer_slopes", slopes, ARRAY_SHAPE(target_count, 2));
    write_array(writer, "/Model", "levels", levels,
                ARRAY_SHAPE(target_count, PAINT_QUANTILE_COUNT));
    hdf5_write_int64_attribute(writer, "/Model", "FollowsTrends", model->has_trends);
}

void paint_model_write_file(const struct context *context, const struct paint_model *model,
                            struct hdf5_writer *writer)
{
    struct feature_names names = list_feature_names(model);
    const char **target_names = names.items + model->input_count;
    hdf5_write_table(writer, "/Training", &model->training_set);
    hdf5_write_strings(writer, "/Model", "inputs",
                       &(struct string_list){model->input_count, names.items});
    hdf5_write_strings(writer, "/Model", "targets",
                       &(struct string_list){model->target_count, target_names});
    hdf5_write_int64_attribute(writer, "/Model", "PaintedTargets",
                               (int64_t)model->painted_target_count);
    hdf5_write_int64_attribute(writer, "/Model", "Forests", (int64_t)model->forest_count);
    write_trends(writer, model);
    if (model->snapshots.count > 0) {
        write_array(writer, "/Snapshots", "redshift", model->snapshots.redshifts,
                    ARRAY_SHAPE(model->snapshots.count));
        hdf5_write_int64_attribute(writer, "/Snapshots", "SourceIdStride",
                                   model->snapshots.source_id_stride);
    }
    for (size_t f = 0; f < model->forest_count; f++) {
        const struct paint_forest *forest = &model->forests[f];
        AUTO_FREE char *group = string_format("/Forests/%zu", f);
        write_selected_names(writer, group, "inputs", names.items, forest->input_indices,
                             forest->input_count);
        write_selected_names(writer, group, "targets", target_names, forest->target_indices,
                             forest->target_count);
        hdf5_write_int64_attribute(writer, group, "Linear", forest->is_linear);
        hdf5_write_int64_attribute(writer, group, "Intermediate", forest->is_intermediate);
        write_trees(context, writer, group, &forest->forest);
    }
}
