#include "galmap/halo/match.h"

#include <inttypes.h>

#include "galmap/core/log.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/id_lookup.h"
#include "join_quality.h"
#include "match_file.h"

constexpr float MAX_MASS_RATIO = 2; /* at least half of the pairs must be within it */

/* Collective. Frees `ids`, and returns their global rows in `halos`. A negative id is absent. */
static int64_t *convert_ids_to_rows(const struct context *context, int64_t *ids, size_t count,
                                    const struct table *halos)
{
    int64_t *rows =
        id_lookup_find_rows(context, ids, count, table_get_int64s(halos, "id"), halos->row_count);
    for (size_t i = 0; i < count; i++)
        rows[i] = ids[i] < 0 ? ID_ABSENT : rows[i];
    free(ids);
    return rows;
}

static void remove_incomplete_pairs(struct match_pairs *pairs)
{
    size_t count = 0;
    for (size_t i = 0; i < pairs->count; i++)
        if (pairs->hydro[i] != ID_ABSENT && pairs->dark[i] != ID_ABSENT) {
            pairs->hydro[count] = pairs->hydro[i];
            pairs->dark[count++] = pairs->dark[i];
        }
    pairs->count = count;
}

/* Collective. Adds the columns of `source` that `destination` does not have, from global `rows`. */
static void fetch_columns(const struct context *context, struct table *destination,
                          const int64_t *rows, const struct table *source)
{
    for (size_t i = 0; i < source->column_count; i++) {
        const struct column *column = &source->columns[i];
        if (!table_find_column(destination, column->quantity.name))
            id_lookup_fetch_values(context, table_add_column(destination, &column->quantity), rows,
                                   destination->row_count, column, source->row_count);
    }
}

static bool check_match_quality(const char *path, struct join_quality quality, struct error *error)
{
    if (quality.joined_count == 0)
        return error_set(
            error, "%s: no pair has its ids in both catalogues; check `hydro_id` and `dark_id`",
            path);
    if (2 * quality.similar_count < quality.joined_count)
        return error_set(error,
                         "%s: only %" PRId64 " of %" PRId64 " pairs agree in mass within a factor "
                         "of %g; check the snapshot, and that `hydro_id` and `dark_id` are not "
                         "swapped",
                         path, quality.similar_count, quality.joined_count, MAX_MASS_RATIO);
    return true;
}

bool halo_match_catalogues(const struct context *context, struct halo_catalogue *dark,
                           const struct halo_catalogue *hydro,
                           const struct halo_match_options *options, struct error *error)
{
    const char *path = options->path.items[0];
    AUTO_CLEANUP(match_pairs_free) struct match_pairs pairs = {};
    if (!match_read_ids(context, options, &pairs, error))
        return false;
    pairs.hydro = convert_ids_to_rows(context, pairs.hydro, pairs.count, &hydro->halos);
    pairs.dark = convert_ids_to_rows(context, pairs.dark, pairs.count, &dark->halos);
    remove_incomplete_pairs(&pairs);
    int64_t duplicate_row;
    if (id_lookup_find_duplicate(context, pairs.hydro, pairs.count, &duplicate_row))
        return error_set(error,
                         "%s: a galaxy of the hydrodynamic run is in two pairs; each `hydro_id` "
                         "must be matched at most once",
                         path);

    struct table matched = {.row_count = pairs.count};
    fetch_columns(context, &matched, pairs.dark, &dark->halos);
    const struct join_quality quality =
        halo_measure_join_quality(context, pairs.hydro, &matched, &hydro->halos, MAX_MASS_RATIO);
    if (!check_match_quality(path, quality, error)) {
        table_free(&matched);
        return false;
    }
    fetch_columns(context, &matched, pairs.hydro, &hydro->halos);
    log_info(context,
             "matched %" PRId64 " of %" PRId64 " galaxies to the %" PRId64
             " dark-matter-only halos",
             quality.joined_count, hydro->total_row_count, dark->total_row_count);

    halo_catalogue_free(dark);
    const int64_t row_count = (int64_t)matched.row_count;
    dark->halos = matched;
    dark->total_row_count = quality.joined_count;
    dark->local_rows = (struct range){comm_exscan_sum(context->comm, row_count), row_count};
    return true;
}
