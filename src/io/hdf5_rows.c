/* The rows of tables. Their datasets are contiguous and allocated early, so any thread can pwrite
 * them at known offsets. A network file system may lose bytes if two hosts write one page, so a
 * rank does that only for the pages that lie within its own rows. It defers the rest, which the
 * ranks later write through parallel HDF5. */
#include "hdf5_writer_internal.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "checksum.h"
#include "galmap/core/string.h"
#include "galmap/io/file.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/node.h"

/* Frequent write-back slows concurrent writers: at 16 MB, it halved the rate of 16 threads. */
constexpr size_t MIN_WRITE_BACK_BYTES = 16 << 20;
constexpr size_t WRITE_BACK_BYTES_PER_EXTRA_THREAD = 32 << 20;

/* hdf5_write_rows divides a table into parts of this many bytes, on average, in each column. */
constexpr size_t PART_BYTES_PER_COLUMN = 1 << 20;
constexpr size_t MIN_PART_BYTES_PER_COLUMN = 1 << 16;

/* Local. The bytes of a dataset in the file. Fails unless there are `size` contiguous ones. */
static bool locate_dataset(hid_t file, const char *path, int64_t size, int64_t *offset)
{
    const hid_t dataset = H5Dopen2(file, path, H5P_DEFAULT);
    const haddr_t address = size > 0 ? H5Dget_offset(dataset) : 0;
    const bool is_valid =
        dataset >= 0 && address != HADDR_UNDEF && H5Dget_storage_size(dataset) == (hsize_t)size;
    H5Dclose(dataset);
    *offset = (int64_t)address;
    return is_valid;
}

/* Extends the file to its full size, which also detects a full disk before the rows are computed if
 * the file system supports fallocate. */
static void reserve_disk_space(struct hdf5_writer *writer)
{
    hsize_t size = 0;
    H5Fget_filesize(writer->file, &size);
    if (fallocate(writer->descriptor, 0, 0, (off_t)size) != 0 &&
        (errno == ENOSPC || errno == EDQUOT || errno == EFBIG))
        file_set_write_error(writer->path, &writer->error);
}

bool hdf5_writer_open_table(struct hdf5_writer *writer, const char *group,
                            const struct table *schema, int64_t row_count, struct error *error)
{
    const bool is_root = hdf5_writer_begin_root_access(writer);
    AUTO_FREE int64_t *offsets = NEW_ZEROED(int64_t, schema->column_count);
    RESIZE(writer->declared_columns, writer->declared_column_count + schema->column_count);
    struct declared_column *columns = writer->declared_columns + writer->declared_column_count;
    writer->declared_column_count += schema->column_count;
    for (size_t i = 0; i < schema->column_count; i++) {
        const struct column *column = &schema->columns[i];
        char *path = string_format("%s/%s", group, column->quantity.name);
        const int64_t size = row_count * (int64_t)column_get_row_size(column);
        columns[i] = (struct declared_column){path, path + strlen(group) + 1, {0, size}};
        if (is_root && !locate_dataset(writer->file, path, size, &offsets[i]))
            error_set(&writer->error,
                      "%s: the dataset %s is missing or does not have %lld rows; restart without "
                      "--resume",
                      writer->temporary_file.temporary_path, path, (long long)row_count);
    }
    if (!hdf5_writer_check_error(writer, error))
        return false;
    comm_broadcast(writer->context->comm, offsets, schema->column_count * sizeof *offsets);
    for (size_t i = 0; i < schema->column_count; i++)
        columns[i].extent.first = offsets[i];

    writer->page_size = (int64_t)node_get_max_page_size(writer->context->comm);
    if (writer->descriptor >= 0)
        close(writer->descriptor);
    writer->descriptor = open(writer->temporary_file.temporary_path, O_RDWR | O_CLOEXEC);
    if (writer->descriptor < 0)
        file_set_write_error(writer->path, &writer->error);
    else if (is_root)
        reserve_disk_space(writer);
    return hdf5_writer_close_file(writer, error);
}

bool hdf5_writer_declare_table(struct hdf5_writer *writer, const char *group,
                               const struct table *schema, int64_t row_count, struct error *error)
{
    hdf5_writer_create_columns(writer, group, schema, row_count, false);
    return hdf5_writer_open_table(writer, group, schema, row_count, error);
}

/* The latest column of this name. */
static size_t find_declared_column(const struct hdf5_writer *writer, const char *name)
{
    for (size_t i = writer->declared_column_count; i-- > 0;)
        if (!strcmp(writer->declared_columns[i].name, name))
            return i;
    fatal("%s: column '%s' was written without being declared", writer->path, name);
}

void hdf5_writer_keep_page_cache(struct hdf5_writer *writer)
{
    writer->keeps_page_cache = true;
}

/* At intervals, starts write-back of the dirty pages, which shortens the final flush. It
 * also evicts the clean ones: a large output then reuses a few pages, instead of faulting in new
 * ones and evicting the inputs. */
static void start_write_back(struct hdf5_writer *writer, size_t size)
{
    const size_t total_size = writer->written_size += size;
    const size_t interval = MIN_WRITE_BACK_BYTES + WRITE_BACK_BYTES_PER_EXTRA_THREAD *
                                                       (size_t)(writer->context->thread_count - 1);
    if (total_size / interval == (total_size - size) / interval)
        return;
    if (writer->keeps_page_cache)
        sync_file_range(writer->descriptor, 0, 0, SYNC_FILE_RANGE_WRITE);
    else
        posix_fadvise(writer->descriptor, 0, 0, POSIX_FADV_DONTNEED);
}

static void defer_values(struct hdf5_writer *writer, size_t column_index, int64_t offset,
                         const char *bytes, int64_t size)
{
    if (size <= 0)
        return;
    struct deferred_write *deferred = memory_new(sizeof *deferred + size, 1);
    *deferred = (struct deferred_write){.column_index = column_index, .extent = {offset, size}};
    memcpy(deferred->bytes, bytes, size);
    writer->deferred_size += size;
    deferred->next = writer->deferred_writes;
    while (!atomic_compare_exchange_weak(&writer->deferred_writes, &deferred->next, deferred))
        ;
}

static int64_t round_down(int64_t value, int64_t unit)
{
    return value / unit * unit;
}

static int64_t round_up(int64_t value, int64_t unit)
{
    return round_down(value + unit - 1, unit);
}

/* `data` holds `rows` of the column. Sets errno on failure. */
static bool write_column(struct hdf5_writer *writer, const struct column *column, const char *data,
                         struct range rows, struct range owned_rows)
{
    const size_t index = find_declared_column(writer, column->quantity.name);
    const int64_t base = writer->declared_columns[index].extent.first;
    const int64_t row_size = (int64_t)column_get_row_size(column);

    /* These offsets are relative to the dataset. [first, end) is written directly. */
    const int64_t data_first = rows.first * row_size, data_end = data_first + rows.count * row_size;
    int64_t first = data_first, end = data_end;
    if (comm_get_size(writer->context->comm) > 1) {
        const int64_t page_size = writer->page_size;
        const int64_t owned_end = MIN((owned_rows.first + owned_rows.count) * row_size,
                                      writer->declared_columns[index].extent.count);
        first = MAX(first, round_up(base + owned_rows.first * row_size, page_size) - base);
        end = MIN(end, round_down(base + owned_end, page_size) - base);
        if (first >= end)
            first = end = data_end;
        /* HDF5 writes whole values, and a text column has one in each row. */
        const int64_t value_size = column->quantity.type == TYPE_TEXT
                                       ? row_size
                                       : (int64_t)type_get_size(column->quantity.type);
        const int64_t head_end = round_up(first, value_size);
        const int64_t tail_first = round_down(end, value_size);
        defer_values(writer, index, data_first, data, head_end - data_first);
        defer_values(writer, index, tail_first, data + (tail_first - data_first),
                     data_end - tail_first);
    }
    if (!file_write_bytes(writer->descriptor, data + (first - data_first), end - first,
                          base + first))
        return false;
    start_write_back(writer, end - first);
    return true;
}

/* Writes the rows `part` of a table whose row 0 is `first_row` in the file. */
static bool write_table_part(struct hdf5_writer *writer, const struct table *table,
                             int64_t first_row, struct range part, struct range owned_rows,
                             struct error *error)
{
    const struct range rows = {first_row + part.first, part.count};
    for (size_t i = 0; i < table->column_count; i++) {
        const struct column *column = &table->columns[i];
        const size_t row_size = column_get_row_size(column);
        if (part.count * row_size > 0 &&
            !write_column(writer, column, (const char *)column->data + part.first * row_size, rows,
                          owned_rows))
            return file_set_write_error(writer->path, error);
    }
    return true;
}

bool hdf5_write_batch(struct hdf5_writer *writer, const struct table *table, int64_t first_row,
                      struct range owned_rows, struct error *error)
{
    return write_table_part(writer, table, first_row, (struct range){0, (int64_t)table->row_count},
                            owned_rows, error);
}

bool hdf5_write_rows(struct hdf5_writer *writer, const struct table *table, int64_t first_row,
                     struct range owned_rows, struct error *error)
{
    const int thread_count = writer->context->thread_count;
    size_t size = 0;
    for (size_t i = 0; i < table->column_count; i++)
        size += table->row_count * column_get_row_size(&table->columns[i]);
    const size_t column_size = size / MAX(table->column_count, 1);
    const int64_t part_count =
        1 + (int64_t)MAX(column_size / PART_BYTES_PER_COLUMN,
                         MIN(column_size / MIN_PART_BYTES_PER_COLUMN, (size_t)thread_count - 1));
    atomic_bool has_failed = false;
#pragma omp parallel for schedule(dynamic) num_threads(thread_count) if (part_count > 1)
    for (int64_t part = 0; part < part_count; part++) {
        struct error cause = {};
        const struct range rows = range_get_part((int64_t)table->row_count, part, part_count);
        if (!has_failed && !write_table_part(writer, table, first_row, rows, owned_rows, &cause) &&
            !atomic_exchange(&has_failed, true))
            error_merge(error, &cause);
    }
    return !has_failed;
}

size_t hdf5_writer_get_deferred_size(const struct hdf5_writer *writer)
{
    return writer->deferred_size;
}

/* The values are consecutive in the file, but need not form a hyperslab. */
static void write_deferred_values(struct hdf5_writer *writer, hid_t dataset,
                                  const struct deferred_write *deferred)
{
    const hid_t type = H5Dget_type(dataset), file_space = H5Dget_space(dataset);
    hsize_t extents[H5S_MAX_RANK];
    const int dimension_count = MAX(H5Sget_simple_extent_dims(file_space, extents, nullptr), 0);
    const size_t value_size = MAX(H5Tget_size(type), 1);
    const hsize_t first = deferred->extent.first / value_size;
    const hsize_t count = deferred->extent.count / value_size;
    if (dimension_count == 1) {
        H5Sselect_hyperslab(file_space, H5S_SELECT_SET, &first, nullptr, &count, nullptr);
    } else {
        AUTO_FREE hsize_t *coordinates = NEW(hsize_t, count * dimension_count);
        for (hsize_t i = 0; i < count; i++)
            for (hsize_t axis = dimension_count, index = first + i; axis-- > 0;
                 index /= extents[axis])
                coordinates[i * dimension_count + axis] = index % extents[axis];
        H5Sselect_elements(file_space, H5S_SELECT_SET, count, coordinates);
    }
    const hid_t memory_space = H5Screate_simple(1, &count, nullptr);
    hdf5_writer_check_result(
        writer, H5Dwrite(dataset, type, memory_space, file_space, H5P_DEFAULT, deferred->bytes));
    H5Sclose(memory_space);
    H5Sclose(file_space);
    H5Tclose(type);
}

/* Collective. Each rank writes independently, so they need not have equal numbers of writes. */
static bool write_in_parallel(struct hdf5_writer *writer, const struct deferred_write *list,
                              struct error *error)
{
    if (!hdf5_writer_open_in_parallel(writer, error))
        return false;
    AUTO_FREE hid_t *datasets = NEW(hid_t, writer->declared_column_count);
    for (size_t i = 0; i < writer->declared_column_count; i++)
        datasets[i] = hdf5_writer_check_result(
            writer, H5Dopen2(writer->file, writer->declared_columns[i].path, H5P_DEFAULT));
    for (; list && !writer->error.status; list = list->next)
        write_deferred_values(writer, datasets[list->column_index], list);
    if (!hdf5_writer_check_error(writer, error))
        return false;
    for (size_t i = 0; i < writer->declared_column_count; i++)
        hdf5_writer_check_result(writer, H5Dclose(datasets[i]));
    return hdf5_writer_close_file(writer, error);
}

bool hdf5_writer_write_deferred_rows(struct hdf5_writer *writer, struct error *error)
{
    writer->deferred_size = 0;
    struct deferred_write *list = atomic_exchange(&writer->deferred_writes, nullptr);
    const bool is_written = !comm_allreduce_sum(writer->context->comm, list != nullptr) ||
                            write_in_parallel(writer, list, error);
    deferred_writes_free(list);
    return is_written;
}

/* Collective. Fills the datasets that the root has just created with all ranks' rows. */
static void write_distributed_rows(struct hdf5_writer *writer, const char *group,
                                   const struct table *table, int64_t total_row_count)
{
    const int64_t row_count = (int64_t)table->row_count;
    const struct range rows = {comm_exscan_sum(writer->context->comm, row_count), row_count};
    if (hdf5_writer_open_table(writer, group, table, total_row_count, &(struct error){}))
        hdf5_write_rows(writer, table, rows.first, rows, &writer->error);
}

void hdf5_write_distributed_table(struct hdf5_writer *writer, const char *group,
                                  const struct table *table)
{
    const int64_t row_count = comm_allreduce_sum(writer->context->comm, (int64_t)table->row_count);
    hdf5_writer_create_columns(writer, group, table, row_count, false);
    write_distributed_rows(writer, group, table, row_count);
}

void hdf5_write_distributed_array(struct hdf5_writer *writer, const char *group,
                                  const struct quantity *quantity, const void *data,
                                  struct array_shape local_shape)
{
    struct column column = {*quantity, 1, (void *)data};
    for (int i = 1; i < local_shape.dimension_count; i++)
        column.width *= local_shape.extents[i];
    struct array_shape shape = local_shape;
    shape.extents[0] = comm_allreduce_sum(writer->context->comm, (int64_t)local_shape.extents[0]);
    hdf5_write_array(writer, group, quantity, nullptr, shape);
    AUTO_CLEANUP(checksums_free)
    struct checksums checksums =
        checksums_compute(writer->context->comm, data, type_get_size(quantity->type), local_shape,
                          writer->context->thread_count);
    AUTO_FREE char *path = string_format("%s/%s", group, quantity->name);
    if (hdf5_writer_begin_root_access(writer))
        hdf5_writer_check_result(writer, checksums_write_attribute(writer->file, path, &checksums));
    write_distributed_rows(writer, group, &(struct table){local_shape.extents[0], 1, &column},
                           (int64_t)shape.extents[0]);
}
