#include "hdf5_storage.h"

#include <libgen.h>
#include <limits.h>
#include <string.h>

#include "galmap/core/arrays.h"
#include "galmap/core/memory.h"
#include "galmap/core/string.h"

/* The paths that the library tries for a source file, in order: an absolute name, and then its last
 * component or a relative name under each HDF5_VDS_PREFIX, beside the virtual file, and in the
 * working directory. */
static struct string_list list_source_paths(struct memory_pool *pool, hid_t dataset,
                                            const char *name)
{
    struct string_list paths = {};
    if (*name == '/') {
        string_list_add(&paths, name);
        name = strrchr(name, '/') + 1;
    }
    char path[PATH_MAX] = "", real_path[PATH_MAX] = "";
    H5Fget_name(dataset, path, sizeof path);
    if (!realpath(path, real_path))
        *real_path = '\0';
    const char *origin = dirname(path), *prefixes = getenv("HDF5_VDS_PREFIX");
    char *remainder = memory_pool_add_block(pool, string_format("%s", prefixes ? prefixes : ""));
    for (const char *prefix; (prefix = strsep(&remainder, ":")) && *prefix;)
        string_list_add(
            &paths,
            memory_pool_add_block(pool, strncmp(prefix, "${ORIGIN}", 9)
                                            ? string_format("%s/%s", prefix, name)
                                            : string_format("%s/%s/%s", origin, prefix + 9, name)));
    const char *const directories[] = {origin, ".", dirname(real_path)};
    for (size_t i = 0; i < COUNT_OF(directories); i++)
        string_list_add(&paths,
                        memory_pool_add_block(pool, string_format("%s/%s", directories[i], name)));
    return paths;
}

static void add_linked_file(hid_t object, const char *main_path, struct file_versions *linked_files)
{
    char path[PATH_MAX] = "";
    H5Fget_name(object, path, sizeof path);
    if (*path && strcmp(path, main_path) != 0 && !file_versions_contain(linked_files, path))
        file_versions_add(linked_files, path);
}

static bool has_source(hid_t dataset, const char *path, const char *file_name,
                       const char *dataset_name, struct file_versions *linked_files)
{
    const hid_t virtual_file = H5Iget_file_id(dataset);
    hid_t source_file = H5I_INVALID_HID;
    if (!strcmp(file_name, ".")) {
        source_file = H5Freopen(virtual_file);
    } else {
        AUTO_CLEANUP(memory_pool_free) struct memory_pool pool = {};
        AUTO_CLEANUP(string_list_free)
        struct string_list paths = list_source_paths(&pool, dataset, file_name);
        /* The library may have the source open already, with these properties and no others. */
        const hid_t properties = H5Fget_access_plist(virtual_file);
        for (size_t i = 0; i < paths.count && source_file < 0; i++)
            source_file = H5Fopen(paths.items[i], H5F_ACC_RDONLY, properties);
        H5Pclose(properties);
    }
    const bool has_dataset = source_file >= 0 && h5_has_object(source_file, dataset_name);
    if (has_dataset)
        add_linked_file(source_file, path, linked_files);
    H5Fclose(source_file);
    H5Fclose(virtual_file);
    return has_dataset;
}

static bool check_sources(hid_t dataset, hid_t properties, const char *path, const char *name,
                          struct file_versions *linked_files, struct error *error)
{
    size_t source_count = 0;
    H5Pget_virtual_count(properties, &source_count);
    for (size_t i = 0; i < source_count; i++) {
        char file_name[PATH_MAX] = "", dataset_name[PATH_MAX] = "";
        H5Pget_virtual_filename(properties, i, file_name, sizeof file_name);
        H5Pget_virtual_dsetname(properties, i, dataset_name, sizeof dataset_name);
        /* A name with % is a pattern, and the dataset ends at its first missing match. */
        if (!strchr(file_name, '%') && !strchr(dataset_name, '%') &&
            !has_source(dataset, path, file_name, dataset_name, linked_files))
            return error_set(error,
                             "%s: the virtual dataset '%s' needs the dataset '%s' of the file "
                             "'%s', which is missing or locked; copy that file beside this one",
                             path, name, dataset_name, file_name);
    }
    return true;
}

static bool check_filters(hid_t properties, const char *path, const char *name, struct error *error)
{
    for (int i = 0; i < H5Pget_nfilters(properties); i++) {
        char filter_name[64] = "";
        const H5Z_filter_t filter = H5Pget_filter2(properties, i, nullptr, nullptr, nullptr,
                                                   sizeof filter_name, filter_name, nullptr);
        if (H5Zfilter_avail(filter) <= 0)
            return error_set(error,
                             "%s: the dataset '%s' needs the HDF5 filter '%s' (%d), which is not "
                             "installed; add its plugin's directory to HDF5_PLUGIN_PATH, or write "
                             "the file with compression='gzip'",
                             path, name, filter_name, filter);
    }
    return true;
}

bool hdf5_storage_check_dataset(hid_t dataset, const char *path, const char *name,
                                struct file_versions *linked_files, struct error *error)
{
    add_linked_file(dataset, path, linked_files);
    const hid_t properties = H5Dget_create_plist(dataset);
    const bool succeeded = H5Pget_layout(properties) == H5D_VIRTUAL
                               ? check_sources(dataset, properties, path, name, linked_files, error)
                               : check_filters(properties, path, name, error);
    H5Pclose(properties);
    return succeeded;
}
