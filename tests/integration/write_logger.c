/* Preloaded into galmap, appends "HOST PATH OFFSET SIZE" to the file $WRITE_LOG for each pwrite of
 * the program itself. Those of HDF5 and MPI-IO, which coordinate their writes, are omitted. */
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
ssize_t pwrite(int descriptor, const void *bytes, size_t size, off_t offset)
{
    Dl_info caller;
    const char *log_path = getenv("WRITE_LOG");
    if (log_path && dladdr(__builtin_return_address(0), &caller) &&
        !strcmp(basename(caller.dli_fname), "galmap")) {
        char link[64], path[PATH_MAX] = {};
        snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
        struct utsname system;
        const int log = open(log_path, O_WRONLY | O_APPEND | O_CREAT, 0600);
        if (log < 0 || readlink(link, path, sizeof path - 1) < 0 || uname(&system) != 0)
            abort();
        dprintf(log, "%s %s %lld %zu\n", system.nodename, basename(path), (long long)offset, size);
        close(log);
    }
    return pwrite64(descriptor, bytes, size, offset);
}
