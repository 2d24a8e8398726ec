#include "galmap/io/output_directory.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "galmap/core/memory.h"
#include "galmap/core/string.h"
#include "galmap/io/file.h"
#include "galmap/parallel/node.h"

/* Returns its path, which the caller frees, or nullptr on failure. The name is random, so no
 * network file system has cached its absence. */
static char *create_probe_file(const char *path, bool is_directory, struct error *error)
{
    AUTO_FREE char *copy = string_format("%s", path);
    char *directory = is_directory ? copy : dirname(copy);
    while (stat(directory, &(struct stat){}) != 0 && errno == ENOENT && strcmp(directory, ".") != 0)
        directory = dirname(directory);
    AUTO_FREE char *probe_path = string_format("%s/.galmap-XXXXXX", directory);
    const int descriptor = mkstemp(probe_path);
    if (descriptor < 0) {
        file_set_write_error(path, error);
        return nullptr;
    }
    close(descriptor);
    return MOVE_POINTER(probe_path);
}

static void open_probe_file(const char *probe_path, const char *path, const char *root_host_name,
                            struct error *error)
{
    const int descriptor = open(probe_path, O_WRONLY);
    if (descriptor >= 0) {
        close(descriptor);
        return;
    }
    const char *cause = strerror(errno);
    AUTO_FREE char *host_name = node_get_host_name();
    error_set(error,
              "%s: host %s cannot write to a file that host %s created in this output's directory "
              "(%s); choose a directory on a file system that all hosts share",
              path, host_name, root_host_name, cause);
}

/* Collective. The caller frees the result. */
static char *broadcast_string(const struct comm *comm, const char *text)
{
    return comm_allgather(comm, text, comm_is_root(comm) ? strlen(text) + 1 : 0, 1, &(size_t){0});
}

bool output_directory_check_access(const struct comm *comm, const char *path, bool is_directory,
                                   struct error *error)
{
    AUTO_FREE char *root_probe_path =
        comm_is_root(comm) ? create_probe_file(path, is_directory, error) : nullptr;
    if (!comm_check_error(comm, error))
        return false;
    AUTO_FREE char *host_name = node_get_host_name();
    AUTO_FREE char *root_host_name = broadcast_string(comm, host_name);
    AUTO_FREE char *probe_path = broadcast_string(comm, root_probe_path);
    if (node_get_rank(comm) == 0)
        open_probe_file(probe_path, path, root_host_name, error);
    const bool succeeded = comm_check_error(comm, error);
    if (root_probe_path)
        unlink(root_probe_path);
    return succeeded;
}
