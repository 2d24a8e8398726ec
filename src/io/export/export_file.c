#include "export_writer.h"

#include <fcntl.h>
#include <unistd.h>

#include "galmap/core/log.h"
#include "galmap/io/file.h"

constexpr size_t MIN_WRITE_BACK_BYTES = 256 << 10;

bool export_file_create(const struct export_job *job, struct export_file *file, struct error *error)
{
    if (!temporary_file_create(job->context, &file->temporary_file, job->path, error))
        return false;
    file->descriptor = open(file->temporary_file.temporary_path, O_WRONLY);
    file->is_open = file->descriptor >= 0;
    return file->is_open || file_set_write_error(job->path, error);
}

bool export_file_write_bytes(const struct export_file *file, const void *bytes, size_t size,
                             size_t offset, struct error *error)
{
    if (!file_write_bytes(file->descriptor, bytes, size, (off_t)offset))
        return file_set_write_error(file->temporary_file.path, error);
    /* Each thread starts the write-back of its own bytes, which the final flush would do alone. */
    if (size >= MIN_WRITE_BACK_BYTES)
        sync_file_range(file->descriptor, (off_t)offset, (off_t)size, SYNC_FILE_RANGE_WRITE);
    return true;
}

bool export_file_commit(struct export_file *file, struct error *error)
{
    struct temporary_file *temporary_file = &file->temporary_file;
    file->is_open = false;
    if (close(file->descriptor) != 0)
        return file_set_write_error(temporary_file->path, error);
    if (!temporary_file_commit(temporary_file, error))
        return false;
    log_info(temporary_file->context, "wrote %s", temporary_file->path);
    return true;
}

void export_file_free(struct export_file *file)
{
    if (file->is_open)
        close(file->descriptor);
    temporary_file_free(&file->temporary_file);
}
