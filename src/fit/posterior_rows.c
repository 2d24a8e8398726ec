#include "posterior_rows.h"

#include "galmap/core/log.h"
#include "galmap/io/id_column.h"

struct id_occurrences {
    int64_t count, row_sum;
};

static int compare_int64s(const void *a, const void *b)
{
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

struct int64_array fit_sort_posterior_ids(const struct string_list *ids)
{
    struct int64_array sorted = {0, NEW(int64_t, ids->count)};
    for (size_t i = 0; i < ids->count; i++)
        sorted.items[i] = id_compute_key(ids->items[i], strlen(ids->items[i]));
    qsort(sorted.items, ids->count, sizeof(int64_t), compare_int64s);
    for (size_t i = 0; i < ids->count; i++)
        if (sorted.count == 0 || sorted.items[i] != sorted.items[sorted.count - 1])
            sorted.items[sorted.count++] = sorted.items[i];
    return sorted;
}

size_t fit_get_posterior_accumulator_count(const struct int64_array *ids)
{
    return ids->count * (sizeof(struct id_occurrences) / sizeof(int64_t));
}

void fit_accumulate_posterior_rows(const struct int64_array *ids, const struct table *table,
                                   int64_t first_row, int64_t *accumulators)
{
    struct id_occurrences *occurrences = (struct id_occurrences *)accumulators;
    if (ids->count == 0)
        return;
    AUTO_FREE int64_t *keys = NEW(int64_t, table->row_count);
    photometry_compute_id_keys(table, keys);
    for (size_t row = 0; row < table->row_count; row++) {
        const int64_t *id = bsearch(keys + row, ids->items, ids->count, sizeof *id, compare_int64s);
        if (id) {
            occurrences[id - ids->items].count++;
            occurrences[id - ids->items].row_sum += first_row + (int64_t)row;
        }
    }
}

static const char *find_name(const struct string_list *names, int64_t key)
{
    size_t i = 0;
    while (id_compute_key(names->items[i], strlen(names->items[i])) != key)
        i++;
    return names->items[i];
}

struct int64_array fit_get_posterior_rows(const struct context *context,
                                          const struct int64_array *ids,
                                          const struct string_list *names,
                                          const int64_t *accumulators)
{
    const struct id_occurrences *occurrences = (const struct id_occurrences *)accumulators;
    struct int64_array rows = {0, NEW(int64_t, ids->count)};
    for (size_t i = 0; i < ids->count; i++) {
        if (occurrences[i].count == 1)
            rows.items[rows.count++] = occurrences[i].row_sum;
        else
            log_warning(context,
                        "fit.pdfs: %lld rows have id %s instead of 1, so its PDFs are not written",
                        (long long)occurrences[i].count, find_name(names, ids->items[i]));
    }
    qsort(rows.items, rows.count, sizeof(int64_t), compare_int64s);
    return rows;
}
