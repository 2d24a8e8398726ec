/* String formatting, and approximate matching of names. */
#pragma once

#include <stddef.h>

#include "galmap/core/error.h"

/* Returns a new string, which the caller frees. */
char *string_format(const char *format, ...) PRINTF_LIKE(1, 2);

/* Extends *string, which may be nullptr. */
void string_append(char **string, const char *format, ...) PRINTF_LIKE(2, 3);

/* Returns the names joined by ", "; the caller frees the result. */
char *string_join(const char *const *names, size_t count);

/* Returns `prefix` and `name` with each slash, which separates HDF5 groups, replaced by an
 * underscore. The caller frees the result. */
char *string_make_column_name(const char *prefix, const char *name);

/* The name with the smallest edit distance to `word`, ignoring case; nullptr if `count` is 0. */
const char *string_find_nearest(const char *word, const char *const *names, size_t count);

/* Whether `word` is `name` in another case or, if `name` has over five letters, with one missing.
 */
bool string_is_misspelling(const char *word, const char *name);
