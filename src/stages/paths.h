/* The files that a parameter file names. Calls with a context are collective.
 * `sections` are those that the job runs, in order, and `pending` those that have yet to run. */
#pragma once

#include "galmap/core/context.h"
#include "galmap/core/settings.h"
#include "galmap/io/file_versions.h"

/* Rejects an input that neither exists nor comes from an earlier section, and an output that is
 * not writable by every host or would replace an input or another output. */
bool paths_check_sections(const struct context *context, const struct string_list *sections,
                          const char *parameter_file, struct error *error);

/* Expands the globs of a section, except those that match nothing or that a `pending` section will
 * write. Sets *unavailable_field to the field of the first such input, or to nullptr. `pool` owns
 * the expanded names. */
bool paths_expand_globs(const struct context *context, struct memory_pool *pool,
                        const char *section, const struct string_list *pending,
                        const void **unavailable_field, struct error *error);

/* Whether one of the `pending` sections writes a file that matches one of `patterns`. */
bool paths_are_pending(const struct context *context, struct string_list patterns,
                       const struct string_list *pending);

/* A hash of the version, instruction set and device, the section's parameters, and the name, size
 * and modification time of each input. `dependency_key`, unless nullptr, adds a block of another
 * section, such as "paint.halos". */
int64_t paths_compute_fingerprint(const struct context *context, const char *section,
                                  const char *dependency_key);

/* The bytes of these files, and of a section's expanded inputs. */
double paths_get_total_size(const struct context *context, struct string_list paths);
double paths_get_input_size(const struct context *context, const char *section);

/* The paths that a section writes. Release the list with string_list_free. */
struct string_list paths_get_outputs(const struct settings *settings, const char *section);

/* Local. The section's inputs on the root, and none elsewhere. The caller frees them. */
struct file_versions paths_read_input_versions(const struct context *context, const char *section);
