#include "history_join.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "../join_quality.h"
#include "galmap/core/log.h"
#include "galmap/halo/catalogue.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/id_lookup.h"
#include "tree_file.h"

constexpr float MAX_MASS_RATIO = 1.3f; /* between a halo's masses in the catalogue and the tree */

struct history_join {
    int64_t *rows; /* for each local halo, its global row in the histories, or ID_ABSENT */
    struct join_quality quality;
};

/* Collective. Joins the halo ids to the column `key` of `histories`, and removes that column. */
static struct history_join join_by_key(const struct context *context, const struct table *halos,
                                       struct table *histories, const char *key)
{
    int64_t *rows = id_lookup_find_rows(context, table_get_int64s(halos, "id"), halos->row_count,
                                        table_get_int64s(histories, key), histories->row_count);
    table_remove_column(histories, key);
    memory_trim_heap();
    return (struct history_join){
        rows, halo_measure_join_quality(context, rows, halos, histories, MAX_MASS_RATIO)};
}

/* Collective. A catalogue has either node ids or halo finder ids. Its format determines the first
 * key to try; if fewer than half of the masses are similar, the other key is tried too. */
static struct history_join join_by_best_key(const struct halo_source *source,
                                            const struct table *halos, int64_t total_halo_count,
                                            struct table *histories)
{
    const bool is_sublink = source->trees->is_sublink;
    const bool prefers_finder_id =
        table_find_column(histories, "finder_id") && (is_sublink || source->has_finder_ids);
    const char *second_key = prefers_finder_id ? "id" : "finder_id";
    struct history_join join =
        join_by_key(source->context, halos, histories, prefers_finder_id ? "finder_id" : "id");
    if (2 * join.quality.similar_count < total_halo_count && !is_sublink &&
        table_find_column(histories, second_key)) {
        const struct history_join second =
            join_by_key(source->context, halos, histories, second_key);
        const bool is_better = second.quality.similar_count > join.quality.similar_count;
        free(is_better ? join.rows : second.rows);
        join = is_better ? second : join;
    }
    table_remove_column(histories, second_key);
    return join;
}

static bool check_join_quality(const struct halo_source *source, struct join_quality quality,
                               int64_t total_halo_count, struct error *error)
{
    const char *tree_path = source->trees->path;
    if (quality.joined_count == 0 && total_halo_count > 0)
        return error_set(error,
                         "%s: no halo of %s has a tree; check that the files are of the same "
                         "simulation and snapshot",
                         tree_path, source_get_path(source));
    if (2 * quality.similar_count < quality.joined_count)
        return error_set(error,
                         "%s: the trees do not match %s: only %" PRId64 " of %" PRId64
                         " halos with the same id agree in mass within a factor of %g; check the "
                         "snapshot, and that no chunk is missing",
                         tree_path, source_get_path(source), quality.similar_count,
                         quality.joined_count, MAX_MASS_RATIO);
    if (quality.joined_count < total_halo_count)
        log_warning(source->context,
                    "%" PRId64 " of %" PRId64 " halos have no merger tree, and are flagged",
                    total_halo_count - quality.joined_count, total_halo_count);
    return true;
}

/* Fills the history column `name` with the values of halos that have no progenitors. */
static void fill_default_history(const struct table *halos, const char *name, double redshift,
                                 float *values)
{
    const float *current_values = !strcmp(name, "peak_mass")   ? table_get_floats(halos, "dm_mass")
                                  : !strcmp(name, "peak_vmax") ? table_get_floats(halos, "vmax")
                                                               : nullptr;
    const float scale_factor = isnan(redshift) ? 1 : (float)(1 / (1 + redshift));
    const float default_value = strcmp(name, "formation_scale") == 0 ? scale_factor : 0;
    for (size_t i = 0; i < halos->row_count; i++)
        values[i] = current_values ? current_values[i] : default_value;
}

bool history_join_columns(const struct halo_source *source, const struct string_list *names,
                          struct table *histories, struct table *halos, struct error *error)
{
    const struct context *context = source->context;
    const double start_time = clock_get_seconds();
    const int64_t total_halo_count = comm_allreduce_sum(context->comm, (int64_t)halos->row_count);
    const struct history_join join = join_by_best_key(source, halos, total_halo_count, histories);
    AUTO_FREE int64_t *rows = join.rows;
    if (!check_join_quality(source, join.quality, total_halo_count, error))
        return false;

    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        float *values = table_add_column(halos, quantity_get(halo_quantities, name));
        fill_default_history(halos, name, source->info.redshift, values);
        id_lookup_fetch_values(context, values, rows, halos->row_count,
                               table_find_column(histories, name), histories->row_count);
        table_remove_column(histories, name);
        memory_trim_heap();
    }
    uint32_t *flags = halo_ensure_flags(context, halos);
    for (size_t i = 0; i < halos->row_count; i++)
        flags[i] |= rows[i] == ID_ABSENT ? HALO_FLAG_NO_TREE : 0;
    log_info(context, "joined the histories to the halos in %.2f s",
             clock_get_seconds() - start_time);
    return true;
}
