#include "galmap/io/file_versions.h"

#include <string.h>
#include <sys/stat.h>

#include "galmap/core/memory.h"
#include "galmap/core/string.h"

struct versioned_path {
    char *path;
    struct file_version version;
};

struct file_version file_get_version(const struct stat *status)
{
    return (struct file_version){
        status->st_size,
        (int64_t)((uint64_t)status->st_mtim.tv_sec * 1'000'000'000 + status->st_mtim.tv_nsec)};
}

bool file_set_modified_error(const char *path, struct error *error)
{
    return error_set(
        error, "%s: changed while it was being read; run again when nothing writes to it", path);
}

/* All zero for a missing file or a directory. */
static struct file_version read_version(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) ? file_get_version(&status)
                                                               : (struct file_version){};
}

void file_versions_add(struct file_versions *versions, const char *path)
{
    RESIZE(versions->items, versions->count + 1);
    versions->items[versions->count++] =
        (struct versioned_path){string_format("%s", path), read_version(path)};
}

bool file_versions_contain(const struct file_versions *versions, const char *path)
{
    for (size_t i = 0; i < versions->count; i++)
        if (!strcmp(versions->items[i].path, path))
            return true;
    return false;
}

bool file_versions_check(const struct file_versions *versions, struct error *error)
{
    for (size_t i = 0; i < versions->count; i++) {
        const struct file_version version = read_version(versions->items[i].path);
        if (memcmp(&version, &versions->items[i].version, sizeof version) != 0)
            return file_set_modified_error(versions->items[i].path, error);
    }
    return true;
}

void file_versions_free(struct file_versions *versions)
{
    for (size_t i = 0; i < versions->count; i++)
        free(versions->items[i].path);
    free(versions->items);
    *versions = (struct file_versions){};
}
