#include "tree_file.h"

#include <string.h>

#include "../formats/formats.h"
#include "../source_file.h"
#include "../transforms.h"
#include "galmap/core/string.h"
#include "galmap/io/table_scan.h"

constexpr double SUBLINK_MASS_UNIT = 1e10;  /* Msun/h */
constexpr size_t DARK_MATTER_COMPONENT = 1; /* of SubhaloMassType */

static const struct {
    const char *rockstar, *sublink; /* space-separated aliases */
    bool is_required;               /* in a format that has an alias for it */
} column_aliases[NODE_COLUMN_COUNT] = {
    [NODE_ID] = {"rockstarId id", "SubhaloID", true},
    [NODE_DESCENDANT] = {"desc_id descId", "DescendantID", true},
    [NODE_FIRST_PROGENITOR] = {"", "FirstProgenitorID", true},
    [NODE_NEXT_PROGENITOR] = {"", "NextProgenitorID", true},
    [NODE_ROOT_ID] = {"Tree_root_ID treeRootId forestId", "RootDescendantID TreeID"},
    [NODE_FINDER_ID] = {"Orig_halo_ID origHaloId", "SubfindID"},
    [NODE_TIME] = {"scale", "SnapNum", true},
    [NODE_MASS] = {"Mvir", "SubhaloMassType Mass", true},
    [NODE_VMAX] = {"Vmax", "SubhaloVmax"},
    [NODE_IS_MAIN_PROGENITOR] = {"mmp? mmp", ""},
    [NODE_PROGENITOR_COUNT] = {"num_prog nprog", ""},
    [NODE_IS_PHANTOM] = {"phantom", ""},
};

static bool resolve_columns(struct halo_source *source, const char *prefix, struct error *error)
{
    struct merger_tree_files *files = source->trees;
    for (int column = 0; column < NODE_COLUMN_COUNT; column++) {
        const char *aliases =
            files->is_sublink ? column_aliases[column].sublink : column_aliases[column].rockstar;
        if (column == NODE_MASS && !files->is_sublink)
            aliases = source_adopt_string(
                source, string_format("%s M%s", aliases,
                                      format_find_mass_definition(files->reader, prefix)));
        const char *name = source_resolve_alias(source, files->reader, prefix, aliases);
        const bool is_required = (column_aliases[column].is_required && *aliases) ||
                                 (column == NODE_FINDER_ID && files->is_sublink);
        if (!name && is_required)
            return error_set(error, "%s: the merger trees have no column %.*s", files->path,
                             (int)strcspn(aliases, " "), aliases);
        if (!name ||
            (files->is_catalogue && (column == NODE_FINDER_ID || column == NODE_IS_PHANTOM)))
            continue;
        files->columns[column] = strcmp(name, "SubhaloMassType") == 0
                                     ? (struct file_column){name, true, DARK_MATTER_COMPONENT}
                                     : (struct file_column){name};
    }
    return true;
}

/* Collective. An hlist, or a query for one snapshot, has the columns of trees but no history. */
static bool detect_several_snapshots(const struct halo_source *source, struct table_reader *reader,
                                     const char *scale_column, bool *has_several,
                                     struct error *error)
{
    *has_several = source->header_tree_count > 0;
    return *has_several ||
           source_detect_variation(source->context, reader, scale_column, has_several, error);
}

/* Collective. Uses the catalogue's files as the merger trees, if they have links and history. */
static bool open_catalogue_trees(struct halo_source *source, struct error *error)
{
    const enum halo_format format = source->options->format;
    const bool has_tree_columns =
        (format == HALO_FORMAT_CONSISTENT_TREES || format == HALO_FORMAT_COSMOSIM) &&
        source->scale_column && source_find_transform(source, "id") &&
        source_resolve_alias(source, source->reader, source->prefix,
                             column_aliases[NODE_DESCENDANT].rockstar);
    bool has_history = false;
    if (has_tree_columns && !detect_several_snapshots(source, source->reader, source->scale_column,
                                                      &has_history, error))
        return false;
    if (!has_history)
        return true;
    source->trees = NEW(struct merger_tree_files, 1);
    *source->trees = (struct merger_tree_files){source, source_get_path(source), source->reader,
                                                .is_catalogue = true};
    return resolve_columns(source, source->prefix, error);
}

/* Collective. Opens the files of the `merger_trees` parameter. */
static bool open_separate_trees(struct halo_source *source, struct error *error)
{
    const struct string_list *paths = &source->options->merger_trees;
    const char *prefix;
    struct table_reader *reader =
        format_open_rockstar_files(source, paths, "SubhaloID", &prefix, error);
    if (!reader)
        return false;
    struct merger_tree_files *files = source->trees = NEW(struct merger_tree_files, 1);
    *files = (struct merger_tree_files){source, paths->items[0], reader,
                                        .is_sublink = table_reader_has_column(reader, "SubhaloID")};
    if (!resolve_columns(source, prefix, error))
        return false;
    bool has_history = true;
    if (!files->is_sublink &&
        !detect_several_snapshots(source, reader, files->columns[NODE_TIME].name, &has_history,
                                  error))
        return false;
    if (!has_history)
        return error_set(error,
                         "%s: has a single snapshot, and so no history; set `merger_trees` to the "
                         "tree files",
                         files->path);
    return true;
}

bool merger_tree_open_files(struct halo_source *source, struct error *error)
{
    return source->options->merger_trees.count > 0 ? open_separate_trees(source, error)
                                                   : open_catalogue_trees(source, error);
}

void merger_tree_close_files(struct merger_tree_files *files)
{
    if (files && !files->is_catalogue)
        table_reader_close(files->reader);
    free(files);
}

const char *merger_tree_get_missing_reason(const struct merger_tree_files *files, const char *name)
{
    if (strcmp(name, "peak_vmax") == 0 && !files->columns[NODE_VMAX].name)
        return "the merger trees have no Vmax column";
    if (strcmp(name, "formation_scale") == 0 && files->is_sublink &&
        files->source->options->scale_factors.count == 0)
        return "SubLink trees have snapshot numbers only; specify `scale_factors`";
    return nullptr;
}

struct node_scan node_scan_attach(const struct merger_tree_files *files, struct table_scan *scan)
{
    struct node_scan node_scan = {files, scan};
    for (int column = 0; column < NODE_COLUMN_COUNT; column++) {
        const enum value_type type = column < NODE_TIME ? TYPE_INT64 : TYPE_FLOAT;
        if (files->columns[column].name)
            node_scan.scan_columns[column] =
                table_scan_add_column(scan, source_make_request(files->columns[column], type));
    }
    return node_scan;
}

static int64_t get_integer(const int64_t *values, size_t row, int64_t default_value)
{
    return values ? values[row] : default_value;
}

static float get_float_or_zero(const float *values, size_t row)
{
    return values ? values[row] : 0;
}

void node_scan_build_nodes(const struct node_scan *scan, size_t row_count,
                           struct merger_tree_node *nodes)
{
    const struct merger_tree_files *files = scan->files;
    const void *values[NODE_COLUMN_COUNT] = {};
    for (int column = 0; column < NODE_COLUMN_COUNT; column++)
        if (files->columns[column].name)
            values[column] = table_scan_get_values(scan->scan, scan->scan_columns[column]);
    const struct halo_info *info = &files->source->info;
    const double mass_factor =
        (files->is_sublink ? SUBLINK_MASS_UNIT : 1) / info->h * info->dm_fraction;
#pragma omp parallel for num_threads(files->source->context->thread_count)
    for (size_t i = 0; i < row_count; i++) {
        /* A phantom is interpolated between snapshots, so it has no halo finder id. */
        const bool is_phantom = get_float_or_zero(values[NODE_IS_PHANTOM], i) != 0;
        const float progenitor_count = get_float_or_zero(values[NODE_PROGENITOR_COUNT], i);
        nodes[i] = (struct merger_tree_node){
            .tree_id = get_integer(values[NODE_ROOT_ID], i, 0),
            .id = get_integer(values[NODE_ID], i, 0),
            .descendant = get_integer(values[NODE_DESCENDANT], i, MERGER_TREE_NO_LINK),
            .first_progenitor = get_integer(values[NODE_FIRST_PROGENITOR], i, MERGER_TREE_NO_LINK),
            .next_progenitor = get_integer(values[NODE_NEXT_PROGENITOR], i, MERGER_TREE_NO_LINK),
            .finder_id = is_phantom ? MERGER_TREE_NO_LINK
                                    : get_integer(values[NODE_FINDER_ID], i, MERGER_TREE_NO_LINK),
            .time = get_float_or_zero(values[NODE_TIME], i),
            .mass = (float)(get_float_or_zero(values[NODE_MASS], i) * mass_factor),
            .vmax = get_float_or_zero(values[NODE_VMAX], i),
            .is_main_progenitor = get_float_or_zero(values[NODE_IS_MAIN_PROGENITOR], i) != 0,
            .progenitor_count =
                progenitor_count > 0 && progenitor_count < 1e9f ? (uint32_t)progenitor_count : 0,
        };
    }
}
