/* A journal is a header, and then segments: each a struct range of bytes, followed by them. */
#include "journal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <zlib.h>

#include "galmap/core/string.h"
#include "galmap/io/file.h"
#include "galmap/io/provenance.h"
#include "galmap/parallel/comm.h"
#include "hdf5_writer_internal.h"
#include "output_lock.h"

constexpr size_t MAX_JOURNAL_BYTES = (size_t)1 << 32;

struct journal_header {
    char signature[16];
    uint64_t checksum; /* Of all later bytes. */
    int64_t file_size;
};

static uint64_t compute_checksum(const char *journal, size_t size)
{
    const size_t offset = offsetof(struct journal_header, file_size);
    return crc32_z(0, (const Bytef *)journal + offset, size - offset);
}

char *journal_get_path(const char *checkpoint_path)
{
    return string_format("%s.journal", checkpoint_path);
}

/* The bytes from `offset` to the next column, or to `file_size`. Sets *next_offset past them both.
 */
static struct range find_segment(const struct hdf5_writer *writer, int64_t offset,
                                 int64_t file_size, int64_t *next_offset)
{
    struct range nearest = {file_size, 0};
    for (size_t i = 0; i < writer->declared_column_count; i++) {
        const struct range extent = writer->declared_columns[i].extent;
        if (extent.count > 0 && extent.first >= offset && extent.first < nearest.first)
            nearest = extent;
    }
    *next_offset = nearest.first + nearest.count;
    return (struct range){offset, nearest.first - offset};
}

/* Local. The caller frees the result, also on failure. */
static char *create_journal(const struct hdf5_writer *writer, size_t *size, struct error *error)
{
    const char *path = writer->temporary_file.temporary_path;
    struct stat status = {};
    if (fstat(writer->descriptor, &status) != 0)
        file_set_read_error(path, error);
    *size = sizeof(struct journal_header);
    char *journal = NEW(char, *size);
    for (int64_t offset = 0; offset < status.st_size && !error->status;) {
        const struct range segment = find_segment(writer, offset, status.st_size, &offset);
        RESIZE(journal, *size + sizeof segment + segment.count);
        char *bytes = mempcpy(journal + *size, &segment, sizeof segment);
        file_read_bytes(writer->descriptor, path, bytes, segment.count, segment.first, error);
        *size += sizeof segment + segment.count;
    }
    struct journal_header *header = (struct journal_header *)journal;
    *header = (struct journal_header){"galmap journal", .file_size = status.st_size};
    header->checksum = compute_checksum(journal, *size);
    return journal;
}

bool journal_write(const struct hdf5_writer *writer, struct error *error)
{
    const struct comm *comm = writer->context->comm;
    size_t size = 0;
    AUTO_FREE char *journal = comm_is_root(comm) ? create_journal(writer, &size, error) : nullptr;
    AUTO_FREE char *path = journal_get_path(writer->temporary_file.temporary_path);
    return comm_check_error(comm, error) &&
           temporary_file_write_atomically(writer->context, path, journal, size, error);
}

bool journal_remove(const struct context *context, const char *checkpoint_path, struct error *error)
{
    AUTO_FREE char *path = journal_get_path(checkpoint_path);
    if (comm_is_root(context->comm) &&
        (unlink(path) == 0 ? !file_flush_directory_entry(path) : errno != ENOENT))
        file_set_write_error(path, error);
    return comm_check_error(context->comm, error);
}

/* Sets errno on failure. */
static bool write_segments(int descriptor, const char *journal, size_t size)
{
    struct range segment;
    for (size_t offset = sizeof(struct journal_header); offset < size; offset += segment.count) {
        memcpy(&segment, journal + offset, sizeof segment);
        offset += sizeof segment;
        segment.count = (int64_t)MIN((size_t)segment.count, size - MIN(offset, size));
        if (!file_write_bytes(descriptor, journal + offset, segment.count, segment.first))
            return false;
    }
    return ftruncate(descriptor, ((const struct journal_header *)journal)->file_size) == 0 &&
           fsync(descriptor) == 0;
}

/* Local. */
static void apply_journal(const char *path, const char *checkpoint_path, struct error *error)
{
    size_t size;
    AUTO_FREE char *journal = file_read_all(path, MAX_JOURNAL_BYTES, &size, error);
    if (!journal)
        return;
    if (size < sizeof(struct journal_header) ||
        ((const struct journal_header *)journal)->checksum != compute_checksum(journal, size)) {
        error_set(error, "%s: is corrupt; restart without --resume", path);
        return;
    }
    const int descriptor = open(checkpoint_path, O_WRONLY);
    if (descriptor < 0 || !write_segments(descriptor, journal, size))
        file_set_write_error(checkpoint_path, error);
    if (descriptor >= 0)
        close(descriptor);
}

bool journal_roll_back(const struct context *context, const char *checkpoint_path,
                       struct error *error)
{
    AUTO_FREE char *path = journal_get_path(checkpoint_path);
    if (comm_is_root(context->comm) && access(path, F_OK) == 0)
        apply_journal(path, checkpoint_path, error);
    return comm_check_error(context->comm, error) &&
           journal_remove(context, checkpoint_path, error);
}

bool journal_remove_obsolete_checkpoint(const struct temporary_file *file, struct error *error)
{
    const struct context *context = file->context;
    AUTO_FREE char *path = provenance_get_checkpoint_path(file->path);
    if (!temporary_file_claim_checkpoint(file) ||
        (file_exists_on_root(context, path) && !provenance_matches_checkpoint(context, path)))
        return true;
    if (comm_is_root(context->comm)) {
        unlink(path);
        /* Taking the lock removes what a crash during journal_write has left. */
        AUTO_FREE char *journal_path = journal_get_path(path);
        AUTO_FREE char *lock_path = output_lock_get_path(journal_path);
        if (access(lock_path, F_OK) == 0)
            output_lock_release(output_lock_acquire(journal_path, context->temporary_files));
    }
    return journal_remove(context, path, error);
}
