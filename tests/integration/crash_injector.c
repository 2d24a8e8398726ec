/* A preloaded library that appends each call that changes a file to $CALL_LOG, as "NAME PATH". It
 * kills the process at call number $CRASH_INDEX, of which a write completes its first half, or
 * before a rename to $CRASH_DESTINATION. It sleeps $WRITE_DELAY microseconds before each write of
 * 64 KiB or more. */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NEXT(name) ((typeof(&(name)))dlsym(RTLD_NEXT, #name))

static atomic_long call_count;

static long get_variable(const char *name, long default_value)
{
    const char *text = getenv(name);
    return text ? strtol(text, nullptr, 10) : default_value;
}

/* Returns whether the process must crash at this call. */
static bool record_call(const char *name, const char *path, const char *new_path)
{
    const char *log_path = getenv("CALL_LOG");
    if (log_path) {
        const int log = open(log_path, O_WRONLY | O_APPEND | O_CREAT, 0666);
        dprintf(log, "%s %s %s\n", name, basename(path), basename(new_path));
        close(log);
    }
    return call_count++ == get_variable("CRASH_INDEX", -1);
}

static bool record_descriptor_call(const char *name, int descriptor)
{
    char link[64], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    return readlink(link, path, sizeof path - 1) > 0 && record_call(name, path, "");
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
ssize_t pwrite(int descriptor, const void *bytes, size_t size, off_t offset)
{
    if (size >= 1 << 16)
        usleep(get_variable("WRITE_DELAY", 0));
    if (record_descriptor_call("pwrite", descriptor)) {
        NEXT(pwrite)(descriptor, bytes, size / 2, offset);
        raise(SIGKILL);
    }
    return NEXT(pwrite)(descriptor, bytes, size, offset);
}

ssize_t pwrite64(int descriptor, const void *bytes, size_t size, off64_t offset)
{
    return pwrite(descriptor, bytes, size, offset);
}

int fsync(int descriptor)
{
    if (record_descriptor_call("fsync", descriptor))
        raise(SIGKILL);
    return NEXT(fsync)(descriptor);
}

int rename(const char *path, const char *new_path)
{
    const char *destination = getenv("CRASH_DESTINATION");
    if (record_call("rename", path, new_path) || (destination && !strcmp(new_path, destination)))
        raise(SIGKILL);
    return NEXT(rename)(path, new_path);
}

int unlink(const char *path)
{
    if (record_call("unlink", path, ""))
        raise(SIGKILL);
    return NEXT(unlink)(path);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
