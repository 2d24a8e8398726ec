/* Parquet tables, if the build has Apache Arrow. */
#include "table_file.h"

#ifdef HAVE_PARQUET

#include <stdatomic.h>
#include <string.h>

#include "arrow.h"
#include "astropy_metadata.h"
#include "galmap/core/number_text.h"
#include "galmap/core/string.h"
#include "galmap/core/yaml_document.h"
#include "stored_values.h"

/* The cached rows on each side of a read, in reads per thread. */
constexpr int WINDOW_READ_COUNT_PER_THREAD = 2;

struct parquet_table {
    struct arrow_file *arrow;
    /* pandas stores a range index in the metadata. It becomes a last column. */
    int64_t index_start, index_step;
    _Atomic int64_t max_read_row_count;
};

static bool get_integer(const struct yaml_value *mapping, const char *key, int64_t *value)
{
    const struct yaml_entry *entry = yaml_find_entry(mapping, key);
    const char *text = entry ? entry->value->text : nullptr;
    return text && parse_int64(text, strchr(text, '\0'), value);
}

/* The metadata are JSON, which is a subset of YAML. */
static void add_pandas_index(struct table_file *file, struct parquet_table *table)
{
    const char *metadata = arrow_get_metadata(table->arrow, "pandas");
    const char *key = metadata ? strstr(metadata, "\"index_columns\"") : nullptr;
    const char *begin = key ? strchr(key, '[') : nullptr;
    if (!begin || begin[1] != '{' || !strstr(begin, "}]"))
        return;
    AUTO_CLEANUP(memory_pool_free) struct memory_pool pool = {};
    const struct yaml_value *index = yaml_parse_text(&pool, begin + 1, strstr(begin, "}]") - begin,
                                                     "pandas", false, &(struct error){});
    const struct yaml_entry *name = index ? yaml_find_entry(index, "name") : nullptr;
    int64_t stop;
    if (!name || name->value->kind != YAML_KIND_SCALAR ||
        string_list_contains(&file->column_names, name->value->text) ||
        !get_integer(index, "start", &table->index_start) || !get_integer(index, "stop", &stop) ||
        !get_integer(index, "step", &table->index_step))
        return;
    struct file_column_info *column =
        table_file_add_column(file, string_format("%s", name->value->text));
    column->type = TYPE_INT64;
    const __int128 step = table->index_step, length = (__int128)stop - table->index_start;
    if (step == 0 || MAX((length + step + (step > 0 ? -1 : 1)) / step, 0) != file->row_count)
        column->defect = string_format("is pandas' index of a table with another row count; write "
                                       "the file with index=True");
}

static bool open_parquet_table(struct table_file *file, const struct table_reader_options *options,
                               struct error *error)
{
    struct parquet_table *table = file->state = NEW_ZEROED(struct parquet_table, 1);
    struct arrow_error cause;
    table->arrow = arrow_open_file(file->path, MAX_TEXT_WIDTH + 1, &cause);
    if (!table->arrow)
        return error_set(error,
                         "%s: the Parquet file is truncated or corrupt (%s); download it again",
                         file->path, cause.message);
    file->row_count = arrow_get_row_count(table->arrow);
    for (size_t i = 0; i < arrow_get_column_count(table->arrow); i++) {
        const struct arrow_column column = arrow_get_column(table->arrow, i);
        struct file_column_info *info =
            table_file_add_column(file, string_format("%s", column.name));
        info->type = stored_type_get_value_type(&column.type);
        info->width = column.is_list ? VARIABLE_WIDTH : 1;
        file_column_set_unit(info, column.unit, strchr(column.unit, '\0'));
        if (column.type.kind == STORED_UNSUPPORTED)
            info->defect = string_format("does not contain floats, integers, booleans or strings, "
                                         "or lists of them; convert it to one of those");
    }
    add_pandas_index(file, table);
    const char *yaml = arrow_get_metadata(table->arrow, "table_meta_yaml");
    return (!yaml || astropy_metadata_set_units(file, yaml, "", error)) &&
           (table_file_count_expected_columns(file, options) > 0 ||
            table_file_set_missing_columns_error(file, options, error));
}

static bool read_index(const struct table_file *file, const struct row_selection *selection,
                       size_t request_index, struct error *error)
{
    const struct parquet_table *table = file->state;
    const struct range rows = selection->rows;
    int64_t *indices = scratch_reserve(selection->scratch, rows.count, sizeof *indices);
    for (int64_t i = 0; i < rows.count; i++)
        indices[i] = (int64_t)(table->index_start + (__int128)(rows.first + i) * table->index_step);
    const struct stored_values values = {&(struct stored_type){STORED_SIGNED, sizeof *indices},
                                         indices, sizeof *indices, rows};
    return stored_values_decode(file, &values, selection, request_index, error);
}

/* Fills the rows of `block` from `row` on. */
static bool decode_block(const struct table_file *file, const struct row_selection *selection,
                         size_t request_index, const struct arrow_block *block, struct range rows,
                         struct error *error)
{
    const struct bound_request *bound = &selection->requests[request_index];
    const struct parquet_table *table = file->state;
    struct stored_type type = arrow_get_column(table->arrow, bound->column_index).type;
    type.size = block->element_size;
    const size_t first_element = (rows.first - block->first_row) * block->width;
    const struct stored_values values = {
        &type, (const char *)block->bytes + first_element * type.size, block->width * type.size,
        rows, block->is_null ? block->is_null + first_element : nullptr};
    if (bound->request.component < block->width)
        return stored_values_decode(file, &values, selection, request_index, error);
    /* A block of only null lists has no width. */
    if (block->width > 1 || !block->is_null || memchr(block->is_null, false, block->row_count))
        return table_file_check_width(file, &bound->request, block->width, error);
    struct bound_request first_component = *bound;
    first_component.request.component = 0;
    return stored_values_decode(
        file, &values, &(struct row_selection){selection->rows, &first_component, 1}, 0, error);
}

/* Fills the next block of request `first_request`, and of each later one for the same column, and
 * advances their `next_rows`. Returns false if the column is busy, or on failure. */
static bool read_next_block(const struct table_file *file, const struct row_selection *selection,
                            size_t first_request, int64_t *next_rows, bool may_wait,
                            struct error *error)
{
    const struct parquet_table *table = file->state;
    const struct bound_request *bound = &selection->requests[first_request];
    const int64_t row = next_rows[first_request];
    const int64_t end_row = selection->rows.first + selection->rows.count;
    if (bound->column_index == arrow_get_column_count(table->arrow)) {
        next_rows[first_request] = end_row;
        return read_index(file, selection, first_request, error);
    }
    const int thread_count = file->context->thread_count;
    const int64_t window_row_count =
        (thread_count > 1 ? thread_count * WINDOW_READ_COUNT_PER_THREAD : 1) *
        table->max_read_row_count;
    struct arrow_block block;
    struct arrow_error cause;
    const enum arrow_status status = arrow_acquire_block(
        table->arrow, bound->column_index, row, window_row_count, may_wait, &block, &cause);
    if (status == ARROW_FAILED)
        error_set(error, "%s: cannot read the column '%s': %s; download the file again", file->path,
                  bound->request.name, cause.message);
    if (status != ARROW_SUCCEEDED)
        return false;
    const struct range rows = {row, MIN(end_row, block.first_row + block.row_count) - row};
    for (size_t i = first_request; i < selection->request_count && !error->status; i++)
        if (selection->requests[i].column_index == bound->column_index && next_rows[i] == row) {
            decode_block(file, selection, i, &block, rows, error);
            next_rows[i] += rows.count;
        }
    arrow_release_block(&block);
    return !error->status;
}

/* A thread passes over the columns that others are decoding, and waits only if no other is left. */
static bool read_parquet_rows(const struct table_file *file, const struct row_selection *selection,
                              struct error *error)
{
    struct parquet_table *table = file->state;
    const struct range rows = selection->rows;
    for (int64_t count = table->max_read_row_count;
         count < rows.count &&
         !atomic_compare_exchange_weak(&table->max_read_row_count, &count, rows.count);)
        continue;
    AUTO_FREE int64_t *next_rows = NEW(int64_t, selection->request_count);
    for (size_t i = 0; i < selection->request_count; i++)
        next_rows[i] = rows.first;
    while (!error->status) {
        size_t pending_index = SIZE_MAX;
        for (size_t i = 0; i < selection->request_count && !error->status; i++)
            while (next_rows[i] < rows.first + rows.count)
                if (!read_next_block(file, selection, i, next_rows, false, error)) {
                    pending_index = MIN(pending_index, i);
                    break;
                }
        if (pending_index == SIZE_MAX || error->status)
            break;
        if (next_rows[pending_index] < rows.first + rows.count)
            read_next_block(file, selection, pending_index, next_rows, true, error);
    }
    return !error->status;
}

static void close_parquet_table(struct table_file *file)
{
    arrow_close_file(((struct parquet_table *)file->state)->arrow);
    free(file->state);
}

const struct table_format parquet_table_format = {open_parquet_table, read_parquet_rows,
                                                  close_parquet_table, .has_column_streams = true};

#else

static bool reject_parquet_table(struct table_file *file, const struct table_reader_options *,
                                 struct error *error)
{
    return error_set(error,
                     "%s: is Parquet, which this galmap was built without; install Apache Arrow "
                     "(conda's libparquet, or pip's pyarrow) and rebuild with "
                     "`make ARROW=<its directory>`",
                     file->path);
}

const struct table_format parquet_table_format = {reject_parquet_table};

#endif
