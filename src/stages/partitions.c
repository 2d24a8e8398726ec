#include "partitions.h"

#include <string.h>

#include "galmap/core/memory.h"
#include "galmap/core/string.h"
#include "galmap/io/file.h"

constexpr int MAX_PARTITION_DEPTH = 8;
constexpr size_t MAX_PROPERTIES_BYTES = 16 << 20;

static const char *const PARTITION_EXTENSIONS[] = {".parquet", ".parq", ".pq"};

/* Those of HATS: a preview of the rows, and descriptions of the partitions. */
static const char *const AUXILIARY_NAMES[] = {
    "data_thumbnail.parquet", "per_partition_statistics.parquet", "per_pixel_statistics.parquet",
    "_metadata", "_common_metadata"};

/* The value of `key` in a file of key=value lines, or nullptr. The caller frees it. */
static char *read_property(const char *directory, const char *file_name, const char *key)
{
    AUTO_FREE char *path = string_format("%s/%s", directory, file_name);
    AUTO_FREE char *text =
        file_read_all(path, MAX_PROPERTIES_BYTES, &(size_t){0}, &(struct error){});
    char *remainder = text;
    for (const char *line; (line = strsep(&remainder, "\r\n"));) {
        const size_t key_length = strcspn(line, " =");
        const char *value = line + key_length + strspn(line + key_length, " =");
        if (key_length == strlen(key) && !strncmp(line, key, key_length))
            return string_format("%s", value);
    }
    return nullptr;
}

bool partitions_find_files(const char *directory, glob_t *matches)
{
    AUTO_FREE char *primary =
        read_property(directory, "collection.properties", "hats_primary_table_url");
    AUTO_FREE char *root = string_format("%s", directory);
    if (primary)
        string_append(&root, "/%s", primary);
    AUTO_FREE char *pattern = nullptr;
    for (const char *character = root; *character; character++)
        string_append(&pattern, strchr("*?[\\", *character) ? "\\%c" : "%c", *character);
    for (int depth = 0; depth < MAX_PARTITION_DEPTH; depth++) {
        /* Names that start with _ or . are metadata. */
        string_append(&pattern, "/[!_]*");
        for (size_t i = 0; i < COUNT_OF(PARTITION_EXTENSIONS); i++) {
            AUTO_FREE char *files = string_format("%s%s", pattern, PARTITION_EXTENSIONS[i]);
            glob(files, GLOB_NOSORT | (matches->gl_pathc ? GLOB_APPEND : 0), nullptr, matches);
        }
    }
    return matches->gl_pathc > 0;
}

/* The type of the last catalogue that was looked up. Consecutive files usually share it. */
struct catalogue_cache {
    char *directory;
    bool is_auxiliary;
};

static bool has_auxiliary_name(const char *path, struct catalogue_cache *)
{
    const char *slash = strrchr(path, '/');
    for (size_t i = 0; i < COUNT_OF(AUXILIARY_NAMES); i++)
        if (!strcmp(slash ? slash + 1 : path, AUXILIARY_NAMES[i]))
            return true;
    return false;
}

static bool is_in_auxiliary_catalogue(const char *path, struct catalogue_cache *cache)
{
    const char *dataset = nullptr;
    for (const char *next = path; (next = strstr(next, "/dataset/")); next++)
        dataset = next;
    if (!dataset)
        return false;
    AUTO_FREE char *directory = string_format("%.*s", (int)(dataset - path), path);
    if (cache->directory && !strcmp(directory, cache->directory))
        return cache->is_auxiliary;
    /* The file was named `properties` before HATS 0.6. */
    AUTO_FREE char *type = read_property(directory, "hats.properties", "dataproduct_type");
    if (!type)
        type = read_property(directory, "properties", "dataproduct_type");
    free(cache->directory);
    *cache = (struct catalogue_cache){MOVE_POINTER(directory),
                                      type && (!strcmp(type, "margin") || !strcmp(type, "index"))};
    return cache->is_auxiliary;
}

/* Removes nothing if every file would be removed. */
static void remove_files(glob_t *matches,
                         bool (*is_removed)(const char *, struct catalogue_cache *))
{
    struct catalogue_cache cache = {};
    size_t kept_count = 0;
    for (size_t i = 0; i < matches->gl_pathc; i++)
        if (!is_removed(matches->gl_pathv[i], &cache)) {
            char *path = matches->gl_pathv[i];
            matches->gl_pathv[i] = matches->gl_pathv[kept_count];
            matches->gl_pathv[kept_count++] = path;
        }
    free(cache.directory);
    for (; kept_count > 0 && matches->gl_pathc > kept_count; matches->gl_pathc--)
        free(MOVE_POINTER(matches->gl_pathv[matches->gl_pathc - 1]));
}

void partitions_remove_auxiliary_files(glob_t *matches)
{
    remove_files(matches, has_auxiliary_name);
    remove_files(matches, is_in_auxiliary_catalogue);
}
