#include "galmap/io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <zlib.h>

#include "galmap/core/memory.h"
#include "galmap/core/range.h"
#include "galmap/core/string.h"
#include "galmap/parallel/comm.h"

constexpr int READ_BLOCK_BYTES = 1 << 20;

bool file_set_read_error(const char *path, struct error *error)
{
    return error_set(
        error, "%s: cannot read: %s; check the path, which is relative to the working directory",
        path, strerror(errno));
}

bool file_set_write_error(const char *path, struct error *error)
{
    if (errno == ENOSPC || errno == EDQUOT || errno == EFBIG || errno == EIO)
        return error_set_system(error,
                                "%s: cannot write: %s; free some space or choose another disk",
                                path, strerror(errno));
    return error_set(error, "%s: cannot write: %s; choose a writable directory", path,
                     strerror(errno));
}

ssize_t file_read_bytes(int descriptor, const char *path, void *bytes, size_t size, off_t offset,
                        struct error *error)
{
    ssize_t total_size = 0;
    while ((size_t)total_size < size) {
        const ssize_t read_size =
            pread(descriptor, (char *)bytes + total_size, size - total_size, offset + total_size);
        if (read_size < 0) {
            file_set_read_error(path, error);
            return -1;
        }
        if (read_size == 0)
            break;
        total_size += read_size;
    }
    return total_size;
}

bool file_write_bytes(int descriptor, const void *bytes, size_t size, off_t offset)
{
    for (ssize_t total_size = 0; (size_t)total_size < size;) {
        const ssize_t written_size = pwrite(descriptor, (const char *)bytes + total_size,
                                            size - total_size, offset + total_size);
        if (written_size <= 0)
            return false;
        total_size += written_size;
    }
    return true;
}

char *file_get_directory_path(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? string_format("%.*s", (int)(slash + 1 - path), path) : string_format(".");
}

/* A directory that is writable but not readable cannot be flushed, nor any on some file systems. */
bool file_flush_directory_entry(const char *path)
{
    AUTO_FREE char *directory_path = file_get_directory_path(path);
    const int descriptor = open(directory_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0)
        return errno == EACCES;
    const bool is_flushed = fsync(descriptor) == 0 || errno == EINVAL;
    close(descriptor);
    return is_flushed;
}

bool file_has_path(int descriptor, const char *path)
{
    struct stat open_file, named_file;
    return fstat(descriptor, &open_file) == 0 && stat(path, &named_file) == 0 &&
           open_file.st_dev == named_file.st_dev && open_file.st_ino == named_file.st_ino;
}

bool file_exists_on_root(const struct context *context, const char *path)
{
    return comm_allreduce_sum(context->comm,
                              comm_is_root(context->comm) && access(path, F_OK) == 0);
}

/* Returns the number of bytes read, which is below `size` only at the end of the stream, or -1 on
 * failure. */
static ssize_t read_stream(gzFile stream, const char *path, void *bytes, size_t size,
                           struct error *error)
{
    const int read_size = gzread(stream, bytes, (unsigned)size);
    int status;
    gzerror(stream, &status);
    if (status == Z_ERRNO)
        file_set_read_error(path, error);
    else if (status != Z_OK)
        error_set(error, "%s: the gzip data are truncated or corrupt; download the file again",
                  path);
    return status == Z_OK ? read_size : -1;
}

char *file_read_all(const char *path, size_t max_size, size_t *size, struct error *error)
{
    gzFile stream = gzopen(path, "rb");
    if (!stream) {
        file_set_read_error(path, error);
        return nullptr;
    }
    char *bytes = nullptr;
    ssize_t read_size;
    *size = 0;
    do {
        RESIZE(bytes, *size + READ_BLOCK_BYTES + 1);
        read_size = read_stream(stream, path, bytes + *size, READ_BLOCK_BYTES, error);
        *size += MAX(read_size, 0);
    } while (read_size == READ_BLOCK_BYTES && *size <= max_size);
    gzclose(stream);
    if (*size > max_size)
        error_set(error,
                  "%s: larger than the limit of %.3g MB for this kind of file; check the path",
                  path, (double)max_size / (1 << 20));
    if (read_size < 0 || *size > max_size) {
        free(bytes);
        return nullptr;
    }
    bytes[*size] = '\0';
    return bytes;
}
