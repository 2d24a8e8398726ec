#include "paths.h"

#include <fnmatch.h>
#include <glob.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "galmap/core/memory.h"

#include "galmap/core/string.h"
#include "galmap/core/version.h"
#include "galmap/io/file.h"
#include "galmap/io/memory_table.h"
#include "galmap/io/output_directory.h"
#include "galmap/parallel/comm.h"
#include "partitions.h"

/* The output paths of a setting if `is_output`, else its input paths. */
static struct string_list get_setting_paths(const struct setting *setting, bool is_output)
{
    enum param_type type = setting->param->type;
    const char **path = setting->field;
    if (!setting->value || setting_is_block(setting))
        return (struct string_list){};
    if (type == (is_output ? PARAM_OUTPUT_LIST : PARAM_INPUT_LIST))
        return *(struct string_list *)setting->field;
    if (type != (is_output ? PARAM_OUTPUT : PARAM_INPUT))
        return (struct string_list){};
    for (const char *const *choice = setting->param->choices; choice && *choice; choice++)
        if (*choice == *path)
            return (struct string_list){};
    return (struct string_list){1, path};
}

/* Makes `path` absolute, and resolves the symbolic links of its existing part. The caller frees the
 * result. */
static char *canonicalise_path(const char *path)
{
    char *resolved = realpath(path, nullptr);
    if (resolved || !strcmp(path, "."))
        return resolved ? resolved : string_format(".");
    char *directory = string_format("%s", path), *name = string_format("%s", path);
    const char *last_component = basename(name);
    resolved = canonicalise_path(dirname(directory));
    /* An output's missing directories will be created, so '..' cancels the component before it. */
    if (!strcmp(last_component, ".."))
        dirname(resolved);
    else if (strcmp(last_component, ".") != 0)
        string_append(&resolved, "%s%s", strcmp(resolved, "/") ? "/" : "", last_component);
    free(directory);
    free(name);
    return resolved;
}

/* One file of a setting. */
struct output_file {
    const struct setting *setting; /* nullptr if there is none */
    const char *path;
};

/* The section's output that matches the path or glob `path` or, with `includes_contents`, is a
 * directory that contains it. The output stored at `excluded` does not count. */
static struct output_file find_matching_output(const struct settings *settings, const char *section,
                                               const char *path, bool includes_contents,
                                               const char *const *excluded)
{
    AUTO_FREE char *canonical_path = canonicalise_path(path);
    for (const struct setting *s = nullptr; (s = settings_get_next(settings, section, s));) {
        const struct string_list outputs = get_setting_paths(s, true);
        for (size_t i = 0; i < outputs.count; i++) {
            AUTO_FREE char *output = canonicalise_path(outputs.items[i]);
            const size_t length = strlen(output);
            if (&outputs.items[i] != excluded &&
                (!strcmp(canonical_path, output) ||
                 !fnmatch(canonical_path, output, FNM_PATHNAME) ||
                 (includes_contents && !strncmp(canonical_path, output, length) &&
                  canonical_path[length] == '/')))
                return (struct output_file){s, outputs.items[i]};
        }
    }
    return (struct output_file){};
}

static bool is_written_earlier(const struct settings *settings, const struct string_list *sections,
                               size_t section, const char *path)
{
    for (size_t i = 0; i < section; i++)
        if (find_matching_output(settings, sections->items[i], path, true, nullptr).setting)
            return true;
    return false;
}

static int compare_natural_order(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

/* An existing path is literal, even if it contains glob characters. */
static bool find_files(const char *pattern, bool is_list, glob_t *matches)
{
    *matches = (glob_t){};
    struct stat status;
    if (stat(pattern, &status) == 0) {
        if (!is_list || !S_ISDIR(status.st_mode) || !partitions_find_files(pattern, matches))
            return true;
    } else if (!is_list || glob(pattern, GLOB_NOSORT, nullptr, matches) != 0) {
        return false;
    }
    partitions_remove_auxiliary_files(matches);
    qsort(matches->gl_pathv, matches->gl_pathc, sizeof(char *), compare_natural_order);
    return true;
}

static void check_input(const struct settings *settings, const struct string_list *sections,
                        size_t section, const struct setting *input, const char *path,
                        struct error *error)
{
    glob_t matches;
    if (!find_files(path, input->param->type == PARAM_INPUT_LIST, &matches) &&
        !is_written_earlier(settings, sections, section, path))
        param_set_error(
            settings, input->field, error,
            "there is no file '%s'; check the path, which is relative to the working directory",
            path);
    for (size_t i = section; i < sections->count; i++)
        for (size_t k = 0; k <= matches.gl_pathc; k++) {
            const char *file = k < matches.gl_pathc ? matches.gl_pathv[k] : path;
            const struct output_file output =
                find_matching_output(settings, sections->items[i], file, false, nullptr);
            if (output.setting)
                param_set_error(settings, output.setting->field, error,
                                "'%s' is also an input, %s; choose another name", output.path,
                                input->key);
        }
    globfree(&matches);
}

static void check_output(const struct settings *settings, const struct string_list *sections,
                         size_t section, const struct setting *output, size_t index,
                         struct error *error)
{
    const char *const *entry = get_setting_paths(output, true).items + index, *path = *entry;
    for (size_t i = 0; i <= section; i++) {
        const struct setting *other =
            find_matching_output(settings, sections->items[i], path, false, entry).setting;
        if (other)
            param_set_error(settings, output->field, error, "'%s' is also %s; choose another name",
                            path, other->key);
    }
    struct stat status;
    bool is_directory = output->param->is_directory;
    if (!is_directory &&
        (stat(path, &status) == 0 ? !S_ISREG(status.st_mode) : strchr(path, '\0')[-1] == '/'))
        param_set_error(settings, output->field, error,
                        "'%s' is a directory or a device; name a file to write", path);
}

static bool check_output_directories(const struct context *context,
                                     const struct string_list *sections, struct error *error)
{
    for (size_t i = 0; i < sections->count; i++)
        for (const struct setting *s = nullptr;
             (s = settings_get_next(context->settings, sections->items[i], s));) {
            const struct string_list outputs = get_setting_paths(s, true);
            for (size_t k = 0; k < outputs.count; k++)
                if (!output_directory_check_access(context->comm, outputs.items[k],
                                                   s->param->is_directory, error))
                    return false;
        }
    return true;
}

bool paths_check_sections(const struct context *context, const struct string_list *sections,
                          const char *parameter_file, struct error *error)
{
    const struct settings *settings = context->settings;
    for (size_t i = 0; i < sections->count && comm_is_root(context->comm); i++) {
        const struct setting *s =
            find_matching_output(settings, sections->items[i], parameter_file, false, nullptr)
                .setting;
        if (s)
            param_set_error(settings, s->field, error,
                            "is the parameter file itself; choose another name");
        for (s = nullptr;
             !error->status && (s = settings_get_next(settings, sections->items[i], s));) {
            struct string_list inputs = get_setting_paths(s, false),
                               outputs = get_setting_paths(s, true);
            for (size_t k = 0; k < inputs.count; k++)
                check_input(settings, sections, i, s, inputs.items[k], error);
            for (size_t k = 0; k < outputs.count; k++)
                check_output(settings, sections, i, s, k, error);
        }
    }
    return comm_check_error(context->comm, error) &&
           check_output_directories(context, sections, error);
}

struct name_buffer {
    char *bytes; /* names, each ending with a NUL */
    size_t size;
};

static void append_name(struct name_buffer *list, const char *name)
{
    RESIZE(list->bytes, list->size + strlen(name) + 1);
    list->size = stpcpy(list->bytes + list->size, name) + 1 - list->bytes;
}

static int compare_identities(const void *a, const void *b)
{
    return memcmp(a, b, 2 * sizeof(uint64_t));
}

/* Overlapping globs would count a file's rows twice. */
static void check_duplicate_files(const struct settings *settings, const struct setting *setting,
                                  struct string_list files, struct error *error)
{
    uint64_t (*identities)[3] = memory_new_zeroed(files.count, sizeof *identities);
    for (size_t i = 0; i < files.count; i++) {
        struct stat status = {};
        if (stat(files.items[i], &status) != 0)
            file_set_read_error(files.items[i], error);
        memcpy(identities[i], (uint64_t[]){status.st_dev, status.st_ino, i}, sizeof *identities);
    }
    qsort(identities, files.count, sizeof *identities, compare_identities);
    for (size_t i = 1; i < files.count; i++)
        if (!compare_identities(identities[i - 1], identities[i]))
            param_set_error(settings, setting->field, error, "names the file '%s' twice; keep one",
                            files.items[identities[i][2]]);
    free(identities);
}

/* Only the root lists directories, to limit metadata requests. Returns whether every pattern
 * matched. An error is set on the root alone. */
static bool expand_setting(const struct context *context, struct memory_pool *pool,
                           const struct setting *setting, struct string_list patterns,
                           struct error *error)
{
    bool is_list = setting->param->type == PARAM_INPUT_LIST, is_complete = true;
    struct name_buffer list = {};
    for (size_t i = 0; i < patterns.count && comm_is_root(context->comm); i++) {
        glob_t matches;
        is_complete &= find_files(patterns.items[i], is_list, &matches);
        if (!matches.gl_pathc)
            append_name(&list, patterns.items[i]);
        for (size_t k = 0; k < matches.gl_pathc; k++)
            append_name(&list, matches.gl_pathv[k]);
        globfree(&matches);
    }
    comm_broadcast(context->comm, &is_complete, sizeof is_complete);
    if (is_complete && is_list) {
        struct string_list *files = setting->field;
        char *names = memory_pool_add_block(
            pool, comm_allgather(context->comm, list.bytes, list.size, 1, &list.size));
        *files = (struct string_list){
            0, memory_pool_add_block(pool, NEW(const char *, list.size / 2))};
        for (char *name = names; name < names + list.size; name += strlen(name) + 1)
            files->items[files->count++] = name;
        if (comm_is_root(context->comm))
            check_duplicate_files(context->settings, setting, *files, error);
    }
    free(list.bytes);
    return is_complete;
}

bool paths_are_pending(const struct context *context, struct string_list patterns,
                       const struct string_list *pending)
{
    int64_t pending_count = 0;
    for (size_t i = 0; i < patterns.count && comm_is_root(context->comm); i++)
        pending_count +=
            is_written_earlier(context->settings, pending, pending->count, patterns.items[i]);
    return comm_allreduce_sum(context->comm, pending_count) > 0;
}

bool paths_expand_globs(const struct context *context, struct memory_pool *pool,
                        const char *section, const struct string_list *pending,
                        const void **unavailable_field, struct error *error)
{
    *unavailable_field = nullptr;
    for (const struct setting *s = nullptr;
         (s = settings_get_next(context->settings, section, s));) {
        const struct string_list patterns = get_setting_paths(s, false);
        const bool is_available =
            !patterns.count || (!paths_are_pending(context, patterns, pending) &&
                                expand_setting(context, pool, s, patterns, error));
        if (!is_available && !*unavailable_field)
            *unavailable_field = s->field;
    }
    return comm_check_error(context->comm, error);
}

/* FNV-1a. */
static void hash_bytes(uint64_t *hash, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        *hash = (*hash ^ ((const unsigned char *)bytes)[i]) * 0x100000001b3;
}

static void hash_string(uint64_t *hash, const char *text)
{
    hash_bytes(hash, text, strlen(text) + 1);
}

/* Hashes the settings of `section` whose keys start with `key_prefix`, and their input files. */
static void hash_settings(uint64_t *hash, const struct settings *settings, const char *section,
                          const char *key_prefix)
{
    for (const struct setting *s = nullptr; (s = settings_get_next(settings, section, s));) {
        /* The `stop` keys do not affect the result. */
        if (!s->value || setting_is_block(s) || !strncmp(s->key, "stop.", 5) ||
            strncmp(s->key, key_prefix, strlen(key_prefix)) != 0)
            continue;
        char *text = string_format("%s: ", s->key);
        yaml_append_value(&text, s->value);
        hash_string(hash, text);
        free(text);
        struct string_list inputs = get_setting_paths(s, false);
        for (size_t i = 0; i < inputs.count; i++) {
            struct stat status = {};
            stat(inputs.items[i], &status);
            hash_string(hash, inputs.items[i]);
            hash_bytes(hash, &status.st_size, sizeof status.st_size);
            hash_bytes(hash, &status.st_mtim, sizeof status.st_mtim);
        }
    }
}

int64_t paths_compute_fingerprint(const struct context *context, const char *section,
                                  const char *dependency_key)
{
    uint64_t hash = 0xcbf29ce484222325;
    hash_string(&hash, version_number);
    hash_string(&hash, version_revision);
    hash_bytes(&hash, &context->isa, sizeof context->isa);
    hash_string(&hash, context->device ? "gpu" : "cpu");
    if (comm_is_root(context->comm))
        hash_settings(&hash, context->settings, section, "");
    if (comm_is_root(context->comm) && dependency_key) {
        AUTO_FREE char *other_section =
            string_format("%.*s", (int)strcspn(dependency_key, "."), dependency_key);
        hash_settings(&hash, context->settings, other_section, dependency_key);
    }
    comm_broadcast(context->comm, &hash, sizeof hash);
    return (int64_t)hash;
}

double paths_get_total_size(const struct context *context, struct string_list paths)
{
    double size = 0;
    for (size_t i = 0; i < paths.count; i++) {
        struct stat status;
        if (context->memory_table && !strcmp(paths.items[i], MEMORY_TABLE_PATH))
            size += memory_table_get_size(context->memory_table);
        else if (stat(paths.items[i], &status) == 0)
            size += (double)status.st_size;
    }
    return size;
}

double paths_get_input_size(const struct context *context, const char *section)
{
    double size = 0;
    for (const struct setting *s = nullptr; (s = settings_get_next(context->settings, section, s));)
        size += paths_get_total_size(context, get_setting_paths(s, false));
    return size;
}

struct string_list paths_get_outputs(const struct settings *settings, const char *section)
{
    struct string_list outputs = {};
    for (const struct setting *s = nullptr; (s = settings_get_next(settings, section, s));) {
        const struct string_list paths = get_setting_paths(s, true);
        string_list_add_all(&outputs, &paths);
    }
    return outputs;
}

struct file_versions paths_read_input_versions(const struct context *context, const char *section)
{
    struct file_versions versions = {};
    for (const struct setting *s = nullptr;
         comm_is_root(context->comm) && (s = settings_get_next(context->settings, section, s));) {
        const struct string_list inputs = get_setting_paths(s, false);
        for (size_t i = 0; i < inputs.count; i++)
            file_versions_add(&versions, inputs.items[i]);
    }
    return versions;
}
