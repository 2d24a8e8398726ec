#include "galmap/io/temporary_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "galmap/core/log.h"
#include "galmap/core/memory.h"
#include "galmap/core/string.h"
#include "galmap/core/temporary_files.h"
#include "galmap/io/file.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/node.h"
#include "output_lock.h"

static void create_parent_directories(const char *path)
{
    AUTO_FREE char *prefix = string_format("%s", path);
    for (char *slash = prefix; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (mkdir(prefix, 0777) == 0)
            file_flush_directory_entry(prefix);
        *slash = '/';
    }
}

static bool create_empty_file(struct temporary_file *file, const char *temporary_path,
                              struct error *error)
{
    const char *path = file->path;
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(error, "%s: is a directory or a device; specify a regular file", path);
    create_parent_directories(path);
    file->lock = output_lock_acquire(path, file->context->temporary_files);
    if (!file->lock)
        return file_set_write_error(path, error);
    const int descriptor = open(temporary_path, O_WRONLY | O_CREAT | O_EXCL, 0666);
    return (descriptor >= 0 && close(descriptor) == 0) || file_set_write_error(path, error);
}

bool temporary_file_create(const struct context *context, struct temporary_file *file,
                           const char *path, struct error *error)
{
    *file = (struct temporary_file){context, path};
    /* A random suffix keeps two jobs with the same output path from sharing a file. */
    uint32_t suffix = (uint32_t)getpid();
    getentropy(&suffix, sizeof suffix);
    comm_broadcast(context->comm, &suffix, sizeof suffix);
    AUTO_FREE char *temporary_path = string_format("%s.%08x.partial", path, suffix);
    if (comm_is_root(context->comm))
        create_empty_file(file, temporary_path, error);
    if (!comm_check_error(context->comm, error))
        return false;
    temporary_files_add_path(context->temporary_files, temporary_path);
    file->temporary_path = MOVE_POINTER(temporary_path);
    return true;
}

bool temporary_file_flush(struct temporary_file *file, struct error *error)
{
    const struct comm *comm = file->context->comm;
    comm_barrier(comm);
    const double start_time = clock_get_seconds();
    /* The ranks of a node share its page cache. */
    if (node_get_rank(comm) == 0) {
        const int descriptor = open(file->temporary_path, O_WRONLY | O_CLOEXEC);
        if (descriptor < 0 || fsync(descriptor) != 0)
            file_set_write_error(file->path, error);
        if (descriptor >= 0)
            close(descriptor);
    }
    file->flush_seconds = clock_get_seconds() - start_time;
    return comm_check_error(comm, error);
}

/* `checkpoint_path` may be nullptr. */
static void replace_temporary_path(struct temporary_file *file, const char *checkpoint_path)
{
    temporary_files_remove_path(file->context->temporary_files, file->temporary_path);
    free(file->temporary_path);
    file->temporary_path = checkpoint_path ? string_format("%s", checkpoint_path) : nullptr;
    file->is_persistent = checkpoint_path != nullptr;
}

static bool rename_durably(struct temporary_file *file, const char *path, struct error *error)
{
    const struct comm *comm = file->context->comm;
    if (comm_is_root(comm) &&
        (rename(file->temporary_path, path) != 0 || !file_flush_directory_entry(path)))
        file_set_write_error(path, error);
    return comm_check_error(comm, error);
}

bool temporary_file_publish(struct temporary_file *file, struct error *error)
{
    if (!rename_durably(file, file->path, error))
        return false;
    replace_temporary_path(file, nullptr);
    return true;
}

bool temporary_file_commit(struct temporary_file *file, struct error *error)
{
    return temporary_file_flush(file, error) && temporary_file_publish(file, error);
}

bool temporary_file_claim_checkpoint(const struct temporary_file *file)
{
    return comm_allreduce_sum(file->context->comm,
                              file->lock && output_lock_claim_checkpoint(file->lock));
}

bool temporary_file_persist(struct temporary_file *file, const char *checkpoint_path,
                            struct error *error)
{
    if (!temporary_file_flush(file, error) || !rename_durably(file, checkpoint_path, error))
        return false;
    replace_temporary_path(file, checkpoint_path);
    return true;
}

void temporary_file_adopt(struct temporary_file *file, const char *checkpoint_path)
{
    if (comm_is_root(file->context->comm))
        unlink(file->temporary_path);
    replace_temporary_path(file, checkpoint_path);
}

void temporary_file_free(struct temporary_file *file)
{
    if (file->temporary_path) {
        if (!file->is_persistent && comm_is_root(file->context->comm))
            unlink(file->temporary_path);
        replace_temporary_path(file, nullptr);
    }
    output_lock_release(file->lock);
    *file = (struct temporary_file){};
}

bool temporary_file_write_atomically(const struct context *context, const char *path,
                                     const void *bytes, size_t size, struct error *error)
{
    AUTO_CLEANUP(temporary_file_free) struct temporary_file file = {};
    return temporary_file_create(context, &file, path, error) &&
           temporary_file_append(&file, bytes, comm_is_root(context->comm) ? size : 0, error) &&
           temporary_file_commit(&file, error);
}
