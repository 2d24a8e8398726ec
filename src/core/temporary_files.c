#include "galmap/core/temporary_files.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "galmap/core/string.h"

/* The index of `path`, or of an unused entry if `path` is nullptr. Negative if there is none. */
static int find_path(const struct temporary_files *files, const char *path)
{
    for (int i = 0; files && i < MAX_TEMPORARY_FILES; i++)
        if (path && files->paths[i] ? !strcmp(files->paths[i], path) : files->paths[i] == path)
            return i;
    return -1;
}

void temporary_files_add_path(struct temporary_files *files, const char *path)
{
    const int index = find_path(files, nullptr);
    if (index >= 0)
        files->paths[index] = string_format("%s", path);
}

void temporary_files_remove_path(struct temporary_files *files, const char *path)
{
    const int index = find_path(files, path);
    if (index < 0)
        return;
    char *copy = files->paths[index];
    files->paths[index] = nullptr;
    free(copy);
}

bool temporary_files_contain_path(const struct temporary_files *files, const char *path)
{
    return find_path(files, path) >= 0;
}

void temporary_files_unlink_all(const struct temporary_files *files)
{
    for (size_t i = 0; i < MAX_TEMPORARY_FILES; i++) {
        const char *path = files->paths[i];
        if (path)
            unlink(path);
    }
}

void temporary_files_free(struct temporary_files *files)
{
    for (size_t i = 0; i < MAX_TEMPORARY_FILES; i++) {
        char *path = files->paths[i];
        files->paths[i] = nullptr;
        free(path);
    }
}
