/* An external hash join. Each table is spilled in runs, whose records are grouped by the hash
 * bucket of their ids. One bucket of the right table fits in memory as a hash table, which supplies
 * the values of the left table's records in that bucket. Each left run is then restored to row
 * order.
 *
 * The temporary file holds the result, float[column][left row]; the left runs; the right runs; and
 * the values found for each left run's records. A run is the int32_t index of each bucket's first
 * record, their total, and the records.
 *
 * Only one rank writes to each page, because a network file system can lose concurrent writes to
 * one page: a gap of one page follows each run, and each rank's values of a run. */
#include "galmap/io/join.h"

#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "galmap/core/hash_partition.h"
#include "galmap/core/log.h"
#include "galmap/io/file.h"
#include "galmap/io/temporary_file.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/node.h"

constexpr int RUN_ROW_COUNT = 1 << 20; /* Also the mean size of the right table's buckets. */

struct record {
    int64_t id;
    int32_t row_number; /* Within its run, from 1. In a hash table, 0 marks an empty slot. */
    float values[];
};

struct spilled_table {
    struct id_column key;
    size_t column_count; /* The number of value columns that are read from the table. */
    int64_t row_count;
    off_t file_offset; /* Of its first run. */
};

struct join {
    const struct context *context;
    struct spilled_table left, right;
    struct column_request *requests;  /* For the right table: the id, then the value columns. */
    struct temporary_file spill_file; /* Not created if the tables are aligned. */
    int descriptor;                   /* Of the spill file; negative if it is closed. */
    int64_t bucket_count;
    size_t record_size;
    off_t page_size;
    off_t values_offset; /* Of the first left run's values. */
};

struct join *join_open(const struct context *context, const struct string_list *paths,
                       const char *id_name, const char *const *column_names, size_t column_count,
                       struct error *error)
{
    const size_t request_count = column_count + 1;
    AUTO_RELEASE(join_close) struct join *join = NEW(struct join, 1);
    *join = (struct join){
        .context = context,
        .right = {.key.name = id_name, .column_count = column_count},
        .requests = NEW(struct column_request, request_count),
        .descriptor = -1,
    };
    AUTO_FREE const char **names = NEW(const char *, request_count);
    for (size_t i = 0; i < request_count; i++) {
        names[i] = i == 0 ? id_name : column_names[i - 1];
        join->requests[i] = (struct column_request){names[i], i == 0 ? TYPE_INT64 : TYPE_FLOAT};
    }
    join->right.key.reader = table_reader_open(
        context, paths, &(struct table_reader_options){names, request_count}, error);
    if (!join->right.key.reader)
        return nullptr;
    table_reader_read_rows(join->right.key.reader, (struct range){}, join->requests, request_count,
                           error);
    return comm_check_error(context->comm, error) ? MOVE_POINTER(join) : nullptr;
}

static int64_t count_runs(int64_t row_count)
{
    return (row_count + RUN_ROW_COUNT - 1) / RUN_ROW_COUNT;
}

static struct range get_run_rows(int64_t run, int64_t row_count)
{
    const int64_t first_row = run * RUN_ROW_COUNT;
    return (struct range){first_row, MIN(RUN_ROW_COUNT, row_count - first_row)};
}

/* Collective. The tables are aligned if the left table's ids are a prefix of the right table's. */
static bool test_alignment(const struct join *join, bool *is_aligned, struct error *error)
{
    const struct comm *comm = join->context->comm;
    *is_aligned = false;
    if (join->right.row_count < join->left.row_count)
        return true;
    const struct range local_rows = comm_get_local_range(comm, join->left.row_count);
    AUTO_FREE int64_t *left_ids = NEW(int64_t, RUN_ROW_COUNT);
    AUTO_FREE int64_t *right_ids = NEW(int64_t, RUN_ROW_COUNT);
    bool is_equal = true;
    for (int64_t run = 0; is_equal && run < count_runs(local_rows.count); run++) {
        struct range rows = get_run_rows(run, local_rows.count);
        rows.first += local_rows.first;
        is_equal = id_column_read_keys(join->left.key, rows, left_ids, error) &&
                   id_column_read_keys(join->right.key, rows, right_ids, error) &&
                   memcmp(left_ids, right_ids, rows.count * sizeof *left_ids) == 0;
    }
    *is_aligned = comm_allreduce_sum(comm, !is_equal) == 0;
    return comm_check_error(comm, error);
}

static struct record *get_record(const struct join *join, void *records, size_t index)
{
    return (struct record *)((char *)records + index * join->record_size);
}

static off_t get_run_header_size(const struct join *join)
{
    return (join->bucket_count + 1) * (off_t)sizeof(int32_t);
}

static off_t get_run_offset(const struct join *join, const struct spilled_table *table, int64_t run)
{
    return table->file_offset + run * (get_run_header_size(join) +
                                       RUN_ROW_COUNT * (off_t)join->record_size + join->page_size);
}

static off_t get_record_offset(const struct join *join, const struct spilled_table *table,
                               int64_t run, int64_t index)
{
    return get_run_offset(join, table, run) + get_run_header_size(join) +
           index * (off_t)join->record_size;
}

/* Of the values of record `index` of a left run, if `rank` joins that record's bucket. */
static off_t get_values_offset(const struct join *join, int64_t run, int rank, int64_t index)
{
    const off_t row_size = (off_t)(join->right.column_count * sizeof(float));
    const int rank_count = comm_get_size(join->context->comm);
    return join->values_offset + (run * RUN_ROW_COUNT + index) * row_size +
           (run * rank_count + rank) * join->page_size;
}

/* Each column, and so each run of it, starts at a page boundary. */
static off_t get_result_offset(const struct join *join, size_t column, int64_t row)
{
    const off_t page_count = join->left.row_count * (off_t)sizeof(float) / join->page_size + 1;
    return (off_t)column * page_count * join->page_size + row * (off_t)sizeof(float);
}

static bool write_spill_file(const struct join *join, const void *bytes, size_t size, off_t offset,
                             struct error *error)
{
    return file_write_bytes(join->descriptor, bytes, size, offset) ||
           file_set_write_error(join->spill_file.path, error);
}

static bool read_spill_file(const struct join *join, void *bytes, size_t size, off_t offset,
                            struct error *error)
{
    const char *path = join->spill_file.temporary_path;
    const ssize_t read_size = file_read_bytes(join->descriptor, path, bytes, size, offset, error);
    if (read_size >= 0 && read_size < (ssize_t)size)
        error_set(error,
                  "%s: the temporary file is truncated: read %zd of %zu bytes at offset %lld", path,
                  read_size, size, (long long)offset);
    return read_size == (ssize_t)size;
}

/* Returns the records of `rows` in row order, for the caller to free, or nullptr on failure. */
static void *read_records(struct join *join, const struct spilled_table *table, struct range rows,
                          struct error *error)
{
    AUTO_FREE int64_t *ids = NEW(int64_t, rows.count);
    AUTO_FREE float *values = NEW(float, rows.count * table->column_count);
    join->requests[0].data = ids;
    for (size_t column = 0; column < table->column_count; column++)
        join->requests[1 + column].data = values + column * rows.count;
    /* Integer ids are read in the same pass as the values. */
    const size_t first_request = table->column_count == 0 || table->key.text_width > 0;
    if ((first_request > 0 && !id_column_read_keys(table->key, rows, ids, error)) ||
        (table->column_count > 0 &&
         !table_reader_read_rows(table->key.reader, rows, join->requests + first_request,
                                 1 + table->column_count - first_request, error)))
        return nullptr;
    void *records = memory_new_zeroed(rows.count, join->record_size);
    for (int64_t i = 0; i < rows.count; i++) {
        struct record *record = get_record(join, records, i);
        record->id = ids[i];
        record->row_number = (int32_t)i + 1;
        for (size_t column = 0; column < table->column_count; column++)
            record->values[column] = values[column * rows.count + i];
    }
    return records;
}

static bool spill_run(struct join *join, const struct spilled_table *table, int64_t run,
                      struct error *error)
{
    const struct range rows = get_run_rows(run, table->row_count);
    AUTO_FREE void *records = read_records(join, table, rows, error);
    if (!records)
        return false;
    AUTO_FREE size_t *bucket_offsets = NEW(size_t, join->bucket_count + 1);
    AUTO_FREE void *partitioned_records = hash_partition_records(
        (struct keyed_records){records, rows.count, join->record_size, offsetof(struct record, id)},
        HASH_FIELD_HIGH, join->bucket_count, bucket_offsets, join->context->thread_count);
    AUTO_FREE int32_t *header = NEW(int32_t, join->bucket_count + 1);
    for (int64_t bucket = 0; bucket <= join->bucket_count; bucket++)
        header[bucket] = (int32_t)bucket_offsets[bucket];
    return write_spill_file(join, header, get_run_header_size(join),
                            get_run_offset(join, table, run), error) &&
           write_spill_file(join, partitioned_records, rows.count * join->record_size,
                            get_record_offset(join, table, run, 0), error);
}

static bool spill_left_run(struct join *join, int64_t run, struct error *error)
{
    return spill_run(join, &join->left, run, error);
}

static bool spill_right_run(struct join *join, int64_t run, struct error *error)
{
    return spill_run(join, &join->right, run, error);
}

/* The records of one bucket in one run. */
struct bucket_segment {
    int64_t first_record;
    size_t record_count;
};

/* Locates a segment and, unless `records` is nullptr, reads it. */
static bool read_segment(const struct join *join, const struct spilled_table *table, int64_t run,
                         int64_t bucket, struct bucket_segment *segment, void *records,
                         struct error *error)
{
    int32_t bounds[2];
    const off_t offset = get_run_offset(join, table, run) + bucket * (off_t)sizeof *bounds;
    if (!read_spill_file(join, bounds, sizeof bounds, offset, error))
        return false;
    *segment = (struct bucket_segment){bounds[0], bounds[1] - bounds[0]};
    return !records || read_spill_file(join, records, segment->record_count * join->record_size,
                                       get_record_offset(join, table, run, bounds[0]), error);
}

/* One bucket of the right table, with linear probing. */
struct hash_table {
    void *slots;
    size_t slot_count;
};

/* The slot that has this id, or else the empty slot for it. */
static struct record *find_slot(const struct join *join, struct hash_table table, int64_t id)
{
    for (size_t index = hash_id(id) % table.slot_count;;
         index = index + 1 < table.slot_count ? index + 1 : 0) {
        struct record *slot = get_record(join, table.slots, index);
        if (!slot->row_number || slot->id == id)
            return slot;
    }
}

/* An id that is repeated with different values gets NaN. */
static void insert_record(const struct join *join, struct hash_table table,
                          const struct record *record)
{
    const size_t column_count = join->right.column_count;
    struct record *slot = find_slot(join, table, record->id);
    if (!slot->row_number)
        memcpy(slot, record, join->record_size);
    else if (memcmp(slot->values, record->values, column_count * sizeof(float)) != 0)
        for (size_t column = 0; column < column_count; column++)
            slot->values[column] = NAN;
}

static void look_up_values(const struct join *join, struct hash_table table, int64_t id,
                           float *values)
{
    const struct record *slot = find_slot(join, table, id);
    for (size_t column = 0; column < join->right.column_count; column++)
        values[column] = slot->row_number ? slot->values[column] : NAN;
}

static bool join_bucket(struct join *join, int64_t bucket, struct error *error)
{
    const int64_t right_run_count = count_runs(join->right.row_count);
    struct bucket_segment segment;
    size_t slot_count = 1;
    for (int64_t run = 0; run < right_run_count; run++) {
        if (!read_segment(join, &join->right, run, bucket, &segment, nullptr, error))
            return false;
        slot_count += 2 * segment.record_count;
    }
    AUTO_FREE void *slots = memory_new_zeroed(slot_count, join->record_size);
    AUTO_FREE void *records = memory_new(RUN_ROW_COUNT, join->record_size);
    const size_t column_count = join->right.column_count;
    AUTO_FREE float *values = NEW(float, RUN_ROW_COUNT * column_count);
    const int rank = comm_get_rank(join->context->comm);
    const struct hash_table table = {slots, slot_count};

    for (int64_t run = 0; run < right_run_count; run++) {
        if (!read_segment(join, &join->right, run, bucket, &segment, records, error))
            return false;
        for (size_t i = 0; i < segment.record_count; i++)
            insert_record(join, table, get_record(join, records, i));
    }
    for (int64_t run = 0; run < count_runs(join->left.row_count); run++) {
        if (!read_segment(join, &join->left, run, bucket, &segment, records, error))
            return false;
        for (size_t i = 0; i < segment.record_count; i++)
            look_up_values(join, table, get_record(join, records, i)->id,
                           values + i * column_count);
        if (!write_spill_file(join, values, segment.record_count * column_count * sizeof(float),
                              get_values_offset(join, run, rank, segment.first_record), error))
            return false;
    }
    return true;
}

/* Reads the values that all ranks found for a left run, in the order of its records. */
static bool read_run_values(const struct join *join, int64_t run, float *values,
                            struct error *error)
{
    AUTO_FREE int32_t *header = NEW(int32_t, join->bucket_count + 1);
    if (!read_spill_file(join, header, get_run_header_size(join),
                         get_run_offset(join, &join->left, run), error))
        return false;
    const size_t column_count = join->right.column_count;
    const int rank_count = comm_get_size(join->context->comm);
    for (int rank = 0; rank < rank_count; rank++) {
        const struct range buckets = range_get_part(join->bucket_count, rank, rank_count);
        const int32_t first = header[buckets.first], end = header[buckets.first + buckets.count];
        if (!read_spill_file(join, values + first * column_count,
                             (end - first) * column_count * sizeof(float),
                             get_values_offset(join, run, rank, first), error))
            return false;
    }
    return true;
}

/* Scatters one left run into the result columns. */
static bool restore_row_order(struct join *join, int64_t run, struct error *error)
{
    const struct range rows = get_run_rows(run, join->left.row_count);
    AUTO_FREE void *records = memory_new(rows.count, join->record_size);
    const size_t column_count = join->right.column_count;
    AUTO_FREE float *record_values = NEW(float, rows.count * column_count);
    AUTO_FREE float *values = NEW(float, rows.count);
    if (!read_spill_file(join, records, rows.count * join->record_size,
                         get_record_offset(join, &join->left, run, 0), error) ||
        !read_run_values(join, run, record_values, error))
        return false;
    for (size_t column = 0; column < column_count; column++) {
        for (int64_t i = 0; i < rows.count; i++) {
            const struct record *record = get_record(join, records, i);
            values[record->row_number - 1] = record_values[i * column_count + column];
        }
        if (!write_spill_file(join, values, rows.count * sizeof(float),
                              get_result_offset(join, column, rows.first), error))
            return false;
    }
    return true;
}

static bool open_spill_file(struct join *join, struct error *error)
{
    join->descriptor = open(join->spill_file.temporary_path, O_RDWR);
    return join->descriptor >= 0 || file_set_write_error(join->spill_file.path, error);
}

/* Collective. Partitions the tasks [0, task_count) among the ranks. Each rank closes the file
 * afterwards, which makes its writes visible to other nodes. */
static bool run_phase(struct join *join, bool (*run_task)(struct join *, int64_t, struct error *),
                      int64_t task_count, struct error *error)
{
    const struct range local_tasks = comm_get_local_range(join->context->comm, task_count);
    if (open_spill_file(join, error)) {
        for (int64_t i = 0; i < local_tasks.count; i++)
            if (!run_task(join, local_tasks.first + i, error))
                break;
        if (close(join->descriptor) != 0)
            file_set_write_error(join->spill_file.path, error);
        join->descriptor = -1;
    }
    return comm_check_error(join->context->comm, error);
}

bool join_match_ids(struct join *join, struct id_column left_key, const char *output_path,
                    struct error *error)
{
    const struct context *context = join->context;
    struct spilled_table *left = &join->left, *right = &join->right;
    *left = (struct spilled_table){left_key, 0, table_reader_get_row_count(left_key.reader)};
    right->row_count = table_reader_get_row_count(right->key.reader);
    bool is_aligned;
    if (!id_column_measure_width(&right->key, left_key.text_width > 0, error) ||
        !test_alignment(join, &is_aligned, error))
        return false;
    if (is_aligned)
        return true;

    const int64_t left_run_count = count_runs(left->row_count);
    const int64_t right_run_count = count_runs(right->row_count);
    join->bucket_count = MAX(1, right_run_count);
    /* The first value occupies the padding of struct record. */
    join->record_size = sizeof(struct record) + right->column_count / 2 * sizeof(int64_t);
    join->page_size = (off_t)node_get_max_page_size(context->comm);
    left->file_offset = get_result_offset(join, right->column_count, 0);
    right->file_offset = get_run_offset(join, left, left_run_count);
    join->values_offset = get_run_offset(join, right, right_run_count);
    if (!temporary_file_create(context, &join->spill_file, output_path, error))
        return false;

    log_info(context, "matching %lld ids with the %lld of the table that contains `%s`",
             (long long)left->row_count, (long long)right->row_count, join->requests[1].name);
    if (!run_phase(join, spill_left_run, left_run_count, error) ||
        !run_phase(join, spill_right_run, right_run_count, error) ||
        !run_phase(join, join_bucket, join->bucket_count, error) ||
        !run_phase(join, restore_row_order, left_run_count, error))
        return false;

    /* Keep only the result. */
    if (open_spill_file(join, error) && comm_is_root(context->comm) &&
        ftruncate(join->descriptor, left->file_offset) != 0)
        file_set_write_error(output_path, error);
    return comm_check_error(context->comm, error);
}

static bool read_aligned_rows(const struct join *join, struct range rows, float *const *values,
                              struct error *error)
{
    const size_t column_count = join->right.column_count;
    AUTO_FREE struct column_request *requests = NEW(struct column_request, column_count);
    for (size_t i = 0; i < column_count; i++)
        requests[i] = (struct column_request){join->requests[1 + i].name, TYPE_FLOAT, values[i]};
    AUTO_RELEASE(table_cursor_free)
    struct table_cursor *cursor = table_cursor_new(join->right.key.reader);
    return table_cursor_read_rows(cursor, rows, requests, column_count, error);
}

bool join_read_rows(const struct join *join, struct range rows, float *const *values,
                    struct error *error)
{
    const size_t column_count = join->right.column_count;
    if (!join->spill_file.temporary_path)
        return read_aligned_rows(join, rows, values, error);
    for (size_t column = 0; column < column_count; column++)
        if (!read_spill_file(join, values[column], rows.count * sizeof(float),
                             get_result_offset(join, column, rows.first), error))
            return false;
    return true;
}

void join_close(struct join *join)
{
    if (!join)
        return;
    if (join->descriptor >= 0)
        close(join->descriptor);
    if (join->spill_file.temporary_path)
        comm_barrier(join->context->comm); /* No rank reads the file after this. */
    temporary_file_free(&join->spill_file);
    table_reader_close(join->right.key.reader);
    free(join->requests);
    free(join);
}
