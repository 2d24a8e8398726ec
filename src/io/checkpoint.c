#include "galmap/io/checkpoint.h"

#include <unistd.h>

#include <zlib.h>

#include "galmap/core/log.h"
#include "galmap/core/string.h"
#include "galmap/io/file.h"
#include "galmap/io/provenance.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/stop_monitor.h"
#include "hdf5_writer_internal.h"
#include "journal.h"
#include "output_lock.h"

static const char CHECKPOINT_GROUP[] = "/Checkpoint";
static const struct quantity COMPLETED_RANGES = {"done", TYPE_INT64, UNIT_NONE,
                                                 "First row and row count of each completed range"};
static const struct quantity ACCUMULATORS = {"tallies", TYPE_INT64, UNIT_NONE,
                                             "Sums over the completed rows"};

static int64_t compute_checksum(const struct checkpoint *checkpoint)
{
    const uLong checksum = crc32_z(0, (const Bytef *)checkpoint->completed_ranges,
                                   checkpoint->completed_range_count * sizeof(struct range));
    const size_t size = checkpoint->accumulator_count * sizeof(int64_t);
    return (int64_t)(size ? crc32_z(checksum, (const Bytef *)checkpoint->accumulators, size)
                          : checksum);
}

static bool set_ownership_error(const char *path, struct error *error)
{
    return error_set(error,
                     "%s: another running job writes this checkpoint; wait until that job ends, or "
                     "choose another output",
                     path);
}

/* Starts a change of a checkpoint's metadata, and removes its /Checkpoint group. */
static bool begin_update(struct hdf5_writer *writer, struct error *error)
{
    if (!journal_write(writer, error))
        return false;
    hdf5_writer_delete_object(writer, CHECKPOINT_GROUP);
    return true;
}

static bool save_output(struct hdf5_writer *writer, const struct checkpoint *checkpoint,
                        struct error *error)
{
    const struct context *context = writer->context;
    struct temporary_file *file = &writer->temporary_file;
    if (file->is_persistent && !begin_update(writer, error))
        return false;
    hdf5_write_int64_attribute(writer, CHECKPOINT_GROUP, "Runs",
                               (int64_t)checkpoint->completed_range_count);
    hdf5_write_int64_attribute(writer, CHECKPOINT_GROUP, "Checksum", compute_checksum(checkpoint));
    hdf5_write_array(writer, CHECKPOINT_GROUP, &COMPLETED_RANGES, checkpoint->completed_ranges,
                     ARRAY_SHAPE(checkpoint->completed_range_count, 2));
    hdf5_write_array(writer, CHECKPOINT_GROUP, &ACCUMULATORS, checkpoint->accumulators,
                     ARRAY_SHAPE(checkpoint->accumulator_count));
    if (!hdf5_writer_write_deferred_rows(writer, error) || !hdf5_writer_close_file(writer, error))
        return false;

    AUTO_FREE char *path = provenance_get_checkpoint_path(writer->path);
    if (file->is_persistent)
        return temporary_file_flush(file, error) && journal_remove(context, path, error);
    /* The journal of an earlier job's checkpoint must never be applied to this file. */
    if (checkpoint_needs_recovery(context, path) && comm_is_root(context->comm))
        unlink(path);
    return journal_remove(context, path, error) && temporary_file_persist(file, path, error);
}

bool checkpoint_save(struct hdf5_writer *const *writers, size_t writer_count,
                     const struct checkpoint *checkpoint, bool is_required, struct error *error)
{
    for (size_t i = 0; i < writer_count; i++)
        if (!temporary_file_claim_checkpoint(&writers[i]->temporary_file)) {
            struct error cause = {};
            AUTO_FREE char *path = provenance_get_checkpoint_path(writers[i]->path);
            set_ownership_error(path, is_required ? error : &cause);
            if (!is_required)
                log_warning(writers[i]->context, "skipped a checkpoint: %s", cause.message);
            return false;
        }
    /* A resumed job reads the state of all outputs from the first, so that one is saved last. */
    for (size_t i = writer_count; i-- > 0;)
        if (!save_output(writers[i], checkpoint, error))
            return false;
    return true;
}

bool checkpoint_finish(struct hdf5_writer *writer, struct error *error)
{
    if (!writer->temporary_file.is_persistent)
        return true;
    if (!begin_update(writer, error))
        return false;
    hdf5_writer_delete_object(writer, "/Parameters");
    hdf5_writer_write_provenance(writer);
    return true;
}

bool checkpoint_needs_recovery(const struct context *context, const char *checkpoint_path)
{
    AUTO_FREE char *path = journal_get_path(checkpoint_path);
    return file_exists_on_root(context, path);
}

/* Reads a dataset of /Checkpoint, unless it has other than `value_count` values. If *values is
 * nullptr, it is allocated. */
static bool read_values(hid_t file, const char *name, size_t value_count, void **values)
{
    AUTO_FREE char *path = string_format("%s/%s", CHECKPOINT_GROUP, name);
    const hid_t dataset = H5Dopen2(file, path, H5P_DEFAULT), space = H5Dget_space(dataset);
    bool is_valid = H5Sget_simple_extent_npoints(space) == (hssize_t)value_count &&
                    H5Dget_storage_size(dataset) == value_count * sizeof(int64_t);
    if (is_valid && value_count > 0) {
        if (!*values)
            *values = NEW(int64_t, value_count);
        is_valid = H5Dread(dataset, H5T_NATIVE_INT64, H5S_ALL, H5S_ALL, H5P_DEFAULT, *values) >= 0;
    }
    H5Sclose(space);
    H5Dclose(dataset);
    return is_valid;
}

/* Fails unless the ranges are ascending, disjoint and within [0, row_count). */
static bool read_ranges(hid_t file, int64_t row_count, struct checkpoint *checkpoint)
{
    int64_t range_count = -1, end_row = 0;
    h5_read_int64_attribute(file, CHECKPOINT_GROUP, "Runs", &range_count);
    if (range_count < 0 || range_count > row_count)
        return false;
    void *values = nullptr;
    const bool is_read = read_values(file, COMPLETED_RANGES.name, 2 * (size_t)range_count, &values);
    checkpoint->completed_ranges = values;
    for (int64_t i = 0; is_read && i < range_count; i++) {
        const struct range range = checkpoint->completed_ranges[i];
        if (range.first < end_row || range.count <= 0 || range.count > row_count - range.first)
            return false;
        end_row = range.first + range.count;
    }
    checkpoint->completed_range_count = is_read ? (size_t)range_count : 0;
    return is_read;
}

static bool read_accumulators(hid_t file, const struct checkpoint *checkpoint)
{
    int64_t checksum;
    return read_values(file, ACCUMULATORS.name, checkpoint->accumulator_count,
                       &(void *){checkpoint->accumulators}) &&
           h5_read_int64_attribute(file, CHECKPOINT_GROUP, "Checksum", &checksum) &&
           checksum == compute_checksum(checkpoint);
}

/* Whether each completed range of `inner` lies within one of `outer`. */
static bool contains_ranges(const struct checkpoint *outer, const struct checkpoint *inner)
{
    size_t contained_count = 0;
    for (size_t i = 0; i < outer->completed_range_count; i++) {
        const struct range stored = outer->completed_ranges[i];
        for (; contained_count < inner->completed_range_count; contained_count++) {
            const struct range required = inner->completed_ranges[contained_count];
            if (required.first < stored.first ||
                required.first + required.count > stored.first + stored.count)
                break;
        }
    }
    return contained_count == inner->completed_range_count;
}

/* Local. The first output fills `checkpoint`; the others must contain its rows. */
static bool read_state(const struct checkpoint_tables *tables, size_t output_index,
                       const char *path, struct checkpoint *checkpoint, struct error *error)
{
    const hid_t file = h5_open_file(path, &(struct error){});
    struct checkpoint other = {};
    int64_t fingerprint = 0;
    const bool is_valid =
        h5_read_int64_attribute(file, "/Header", "Fingerprint", &fingerprint) &&
        read_ranges(file, tables->row_count, output_index == 0 ? checkpoint : &other) &&
        (output_index > 0 || read_accumulators(file, checkpoint));
    if (!is_valid)
        error_set(error, "%s: is missing or corrupt; restart without --resume", path);
    else if (fingerprint != tables->writers[0]->context->provenance->fingerprint ||
             (output_index > 0 && !contains_ranges(&other, checkpoint)))
        error_set(
            error,
            "%s: another job has replaced it, or the parameters or inputs have changed since; "
            "restart without --resume",
            path);
    free(other.completed_ranges);
    H5Fclose(file);
    return !error->status;
}

static bool resume_output(const struct checkpoint_tables *tables, size_t output_index,
                          struct checkpoint *checkpoint, struct error *error)
{
    struct hdf5_writer *writer = tables->writers[output_index];
    const struct context *context = writer->context;
    AUTO_FREE char *path = provenance_get_checkpoint_path(writer->path);
    if (!temporary_file_claim_checkpoint(&writer->temporary_file))
        return set_ownership_error(path, error);
    if (!journal_roll_back(context, path, error))
        return false;
    if (comm_is_root(context->comm))
        read_state(tables, output_index, path, checkpoint, error);
    if (!comm_check_error(context->comm, error) || !hdf5_writer_close_file(writer, error))
        return false;
    temporary_file_adopt(&writer->temporary_file, path);
    return hdf5_writer_open_table(writer, tables->group, &tables->schemas[output_index],
                                  tables->row_count, error);
}

static bool should_resume(const struct checkpoint_tables *tables)
{
    const struct context *context = tables->writers[0]->context;
    AUTO_FREE char *path = provenance_get_checkpoint_path(tables->writers[0]->path);
    if (!file_exists_on_root(context, path))
        return false;
    if (!context->provenance->is_resuming)
        log_warning(context,
                    "starting from the first row, although %s exists; --resume continues from it",
                    path);
    return context->provenance->is_resuming;
}

bool checkpoint_open_tables(const struct checkpoint_tables *tables, struct checkpoint *checkpoint,
                            struct error *error)
{
    const struct context *context = tables->writers[0]->context;
    /* A loop that was aborted since the last check has left incomplete results. */
    if (!stop_monitor_check_loading(context, 0, error))
        return false;
    stop_monitor_end_loading(context);
    /* An input that changed before it was opened would not be the one in the fingerprint. */
    if (context->provenance->inputs)
        file_versions_check(context->provenance->inputs, error);
    if (!comm_check_error(context->comm, error))
        return false;
    const bool is_resuming = should_resume(tables);
    bool is_open = true;
    for (size_t i = 0; is_open && i < tables->output_count; i++)
        is_open = is_resuming
                      ? resume_output(tables, i, checkpoint, error)
                      : hdf5_writer_declare_table(tables->writers[i], tables->group,
                                                  &tables->schemas[i], tables->row_count, error);
    AUTO_FREE struct range *root_ranges = MOVE_POINTER(checkpoint->completed_ranges);
    if (is_open)
        checkpoint->completed_ranges =
            comm_allgather(context->comm, root_ranges, checkpoint->completed_range_count,
                           sizeof *root_ranges, &checkpoint->completed_range_count);
    return is_open;
}

void checkpoint_remove_stale_files(const struct context *context, const char *output_path)
{
    /* A job holds the lock file until it has removed everything else. */
    AUTO_FREE char *lock_path = output_lock_get_path(output_path);
    AUTO_CLEANUP(temporary_file_free) struct temporary_file file = {};
    struct error ignored = {};
    if (file_exists_on_root(context, lock_path) &&
        temporary_file_create(context, &file, output_path, &ignored))
        journal_remove_obsolete_checkpoint(&file, &ignored);
}

bool checkpoint_commit(const struct context *context, const char *output_path, struct error *error)
{
    AUTO_FREE char *path = provenance_get_checkpoint_path(output_path);
    AUTO_CLEANUP(temporary_file_free) struct temporary_file file = {};
    if (!temporary_file_create(context, &file, output_path, error))
        return false;
    if (!temporary_file_claim_checkpoint(&file))
        return set_ownership_error(path, error);
    temporary_file_adopt(&file, path);
    return temporary_file_commit(&file, error) && journal_remove(context, path, error);
}
