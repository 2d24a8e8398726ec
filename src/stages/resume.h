/* Decides which stages --resume may skip. Every call is collective, and concerns the section and
 * fingerprint in context->provenance. */
#pragma once

#include "galmap/core/arrays.h"
#include "galmap/core/context.h"
#include "galmap/core/error.h"

/* Whether the section's outputs exist and came from the current parameters and inputs. */
bool resume_is_finished(const struct context *context);

/* After a crash between the renames of hdf5_writer_commit_all, renames the remaining outputs. */
bool resume_recover_commit(const struct context *context, struct error *error);

/* Removes what a crash just after the commit of the section's outputs has left beside them. */
void resume_remove_stale_files(const struct context *context);

/* `sections` are the current section and the later ones. Fails if the current section's checkpoint
 * has another fingerprint, or if running it would invalidate a later section's checkpoint. */
bool resume_check_checkpoints(const struct context *context, const struct string_list *sections,
                              struct error *error);

/* Text files and directories cannot store a fingerprint, so a stage that writes them stores it in
 * the marker "<first output>.finished". */
void resume_remove_completion_marker(const struct context *context);
bool resume_write_completion_marker(const struct context *context, struct error *error);
