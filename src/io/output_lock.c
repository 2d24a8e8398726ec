#include "output_lock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "galmap/core/memory.h"
#include "galmap/core/string.h"
#include "galmap/io/file.h"

enum lock_byte {
    LOCK_BYTE_JOBS,
    LOCK_BYTE_CHECKPOINT,
};

struct output_lock {
    char *path;
    int descriptor;
    struct temporary_files *registry;
};

/* Returns false only if another lock conflicts. */
static bool lock_byte(int descriptor, enum lock_byte byte, short type, int command)
{
    struct flock request = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    return fcntl(descriptor, command, &request) == 0 || (errno != EAGAIN && errno != EACCES);
}

static void remove_stale_files(const char *path, const struct temporary_files *registry)
{
    const char *name = basename(path);
    const size_t name_length = strlen(name);
    AUTO_FREE char *directory_path = file_get_directory_path(path);
    DIR *directory = opendir(directory_path);
    if (!directory)
        return;
    for (const struct dirent *entry; (entry = readdir(directory));) {
        if (strncmp(entry->d_name, name, name_length) != 0)
            continue;
        const char *suffix = entry->d_name + name_length;
        AUTO_FREE char *stale_path = string_format("%s%s", path, suffix);
        if (fnmatch(".????????.partial", suffix, 0) == 0 &&
            strspn(suffix + 1, "0123456789abcdef") == 8 &&
            !temporary_files_contain_path(registry, stale_path))
            unlink(stale_path);
    }
    closedir(directory);
}

char *output_lock_get_path(const char *path)
{
    return string_format("%s.partial.lock", path);
}

struct output_lock *output_lock_acquire(const char *path, struct temporary_files *registry)
{
    AUTO_FREE char *lock_path = output_lock_get_path(path);
    for (;;) {
        const int descriptor = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
        if (descriptor < 0)
            return nullptr;
        if (lock_byte(descriptor, LOCK_BYTE_JOBS, F_WRLCK, F_OFD_SETLK) &&
            file_has_path(descriptor, lock_path))
            remove_stale_files(path, registry);
        lock_byte(descriptor, LOCK_BYTE_JOBS, F_RDLCK, F_OFD_SETLKW);
        if (file_has_path(descriptor, lock_path)) {
            temporary_files_add_path(registry, lock_path);
            struct output_lock *lock = NEW(struct output_lock, 1);
            *lock = (struct output_lock){MOVE_POINTER(lock_path), descriptor, registry};
            return lock;
        }
        close(descriptor); /* The previous holder has removed the file since it was opened. */
    }
}

bool output_lock_claim_checkpoint(const struct output_lock *lock)
{
    return lock_byte(lock->descriptor, LOCK_BYTE_CHECKPOINT, F_WRLCK, F_OFD_SETLK);
}

void output_lock_release(struct output_lock *lock)
{
    if (!lock)
        return;
    temporary_files_remove_path(lock->registry, lock->path);
    /* Unlocking first ensures that one of two jobs that end together gets the exclusive lock. */
    lock_byte(lock->descriptor, LOCK_BYTE_JOBS, F_UNLCK, F_OFD_SETLK);
    if (lock_byte(lock->descriptor, LOCK_BYTE_JOBS, F_WRLCK, F_OFD_SETLK) &&
        file_has_path(lock->descriptor, lock->path))
        unlink(lock->path);
    close(lock->descriptor);
    free(lock->path);
    free(lock);
}
