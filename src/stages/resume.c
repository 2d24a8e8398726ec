#include "resume.h"

#include <unistd.h>

#include "galmap/core/number_text.h"
#include "galmap/core/string.h"
#include "galmap/io/checkpoint.h"
#include "galmap/io/file.h"
#include "galmap/io/provenance.h"
#include "galmap/io/temporary_file.h"
#include "galmap/parallel/comm.h"
#include "paths.h"

constexpr size_t MAX_MARKER_BYTES = 64;

typedef bool path_predicate(const struct context *context, const char *path);

/* Whether any output of the section has one. */
static bool has_checkpoint(const struct context *context, const char *section)
{
    AUTO_CLEANUP(string_list_free)
    struct string_list outputs = paths_get_outputs(context->settings, section);
    for (size_t i = 0; i < outputs.count; i++) {
        AUTO_FREE char *path = provenance_get_checkpoint_path(outputs.items[i]);
        if (file_exists_on_root(context, path))
            return true;
    }
    return false;
}

/* Whether the section has outputs, and `predicate` is true for each. */
static bool test_all_outputs(const struct context *context, const char *section,
                             path_predicate *predicate)
{
    AUTO_CLEANUP(string_list_free)
    struct string_list outputs = paths_get_outputs(context->settings, section);
    bool result = outputs.count > 0;
    for (size_t i = 0; i < outputs.count; i++)
        result &= predicate(context, outputs.items[i]);
    return result;
}

static char *get_marker_path(const struct context *context)
{
    const char *section = context->provenance->section;
    AUTO_CLEANUP(string_list_free)
    struct string_list outputs = paths_get_outputs(context->settings, section);
    return string_format("%s.finished", outputs.count ? outputs.items[0] : section);
}

static bool has_matching_marker(const struct context *context)
{
    AUTO_FREE char *path = get_marker_path(context);
    size_t size = 0;
    AUTO_FREE char *text = comm_is_root(context->comm)
                               ? file_read_all(path, MAX_MARKER_BYTES, &size, &(struct error){})
                               : nullptr;
    int64_t fingerprint;
    return comm_allreduce_sum(context->comm, text && parse_int64(text, text + size, &fingerprint) &&
                                                 fingerprint == context->provenance->fingerprint);
}

bool resume_is_finished(const struct context *context)
{
    const char *section = context->provenance->section;
    return test_all_outputs(context, section, provenance_matches_output) ||
           (test_all_outputs(context, section, file_exists_on_root) &&
            has_matching_marker(context));
}

static bool has_complete_checkpoint(const struct context *context, const char *output_path)
{
    AUTO_FREE char *path = provenance_get_checkpoint_path(output_path);
    return provenance_matches_output(context, path);
}

static bool is_committed(const struct context *context, const char *output_path)
{
    AUTO_FREE char *path = provenance_get_checkpoint_path(output_path);
    return provenance_matches_output(context, output_path) && !file_exists_on_root(context, path);
}

bool resume_recover_commit(const struct context *context, struct error *error)
{
    AUTO_CLEANUP(string_list_free)
    struct string_list outputs = paths_get_outputs(context->settings, context->provenance->section);
    /* Until one output has been renamed, a checkpoint that is marked complete may be unflushed. */
    bool has_renamed_output = false;
    for (size_t i = 0; i < outputs.count; i++)
        has_renamed_output |= is_committed(context, outputs.items[i]);
    for (size_t i = 0; has_renamed_output && i < outputs.count; i++)
        if (has_complete_checkpoint(context, outputs.items[i]) &&
            !checkpoint_commit(context, outputs.items[i], error))
            return false;
    return true;
}

void resume_remove_stale_files(const struct context *context)
{
    AUTO_CLEANUP(string_list_free)
    struct string_list outputs = paths_get_outputs(context->settings, context->provenance->section);
    for (size_t i = 0; i < outputs.count; i++)
        checkpoint_remove_stale_files(context, outputs.items[i]);
}

bool resume_check_checkpoints(const struct context *context, const struct string_list *sections,
                              struct error *error)
{
    AUTO_CLEANUP(string_list_free)
    struct string_list outputs = paths_get_outputs(context->settings, sections->items[0]);
    for (size_t i = 0; i < outputs.count; i++) {
        AUTO_FREE char *path = provenance_get_checkpoint_path(outputs.items[i]);
        if (file_exists_on_root(context, path) && !checkpoint_needs_recovery(context, path) &&
            !provenance_matches_checkpoint(context, path))
            return error_set(
                error,
                "%s: the parameters, inputs, device or galmap itself have changed since this "
                "checkpoint, or it is corrupt; undo the change, or restart without --resume",
                path);
    }
    for (size_t i = 0; i < sections->count; i++)
        if (has_checkpoint(context, sections->items[i]))
            return i == 0 ||
                   error_set(
                       error,
                       "%s: its parameters, inputs or outputs have changed since %s stopped at "
                       "a checkpoint; undo the change, or restart without --resume",
                       sections->items[0], sections->items[i]);
    return true;
}

void resume_remove_completion_marker(const struct context *context)
{
    AUTO_FREE char *path = get_marker_path(context);
    if (comm_is_root(context->comm))
        unlink(path);
}

bool resume_write_completion_marker(const struct context *context, struct error *error)
{
    if (test_all_outputs(context, context->provenance->section, provenance_matches_output))
        return true;
    AUTO_FREE char *path = get_marker_path(context);
    AUTO_FREE char *text = string_format("%lld", (long long)context->provenance->fingerprint);
    return temporary_file_write_atomically(context, path, text, strlen(text), error);
}
