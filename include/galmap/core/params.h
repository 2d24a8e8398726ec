/* The parameter schema. It drives parsing, validation, --help, the reference page and the record
 * in each output. Each stage, and each block that stages share, declares its rows:
 *
 *     #define OFFSET(field) offsetof(struct train_options, field)
 *     static const struct param params[] = {
 *         {"halos", PARAM_BLOCK, OFFSET(halos), "The training run", .block = &halo_source_block,
 *          .is_required = true},
 *         {"trees", PARAM_INTEGER, OFFSET(tree_count), "Trees to grow", "100", .min = 1,
 *          .max = 1e4},
 *         {},
 *     };
 *     static const struct param_block block = {params, sizeof(struct train_options)};
 *
 * Parsed values belong to the struct settings that parsed them.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "galmap/core/arrays.h"
#include "galmap/core/error.h"

struct block_list {
    size_t count;
    void *items;        /* an array of the block's struct */
    const char **names; /* for PARAM_NAMED_BLOCKS; nullptr if one number stands for all names */
};

/* Each comment gives the field's type, then its value if neither the user nor a default sets it.
 * A single value is accepted as a list of one. */
enum param_type {
    PARAM_BOOL,           /* bool; false */
    PARAM_INTEGER,        /* int64_t; 0 */
    PARAM_DOUBLE,         /* double; NaN */
    PARAM_STRING,         /* const char *; nullptr */
    PARAM_CHOICE,         /* int or enum, an index into `choices`; -1 */
    PARAM_INTEGER_LIST,   /* struct int64_array; empty */
    PARAM_DOUBLE_LIST,    /* struct double_array; empty */
    PARAM_STRING_LIST,    /* struct string_list, distinct, from `choices` if set; empty */
    PARAM_GRID,           /* ascending struct double_array, from a list or from
                             {min, max, count, spacing}; empty */
    PARAM_INPUT,          /* const char *: a file that exists when the stage starts, or one of
                             `choices`; nullptr */
    PARAM_INPUT_LIST,     /* struct string_list: files or globs, expanded when the stage starts,
                             each glob in natural order (2 before 10); empty */
    PARAM_OUTPUT,         /* const char *: a writable file that is not an input; nullptr */
    PARAM_OUTPUT_LIST,    /* struct string_list: distinct files, each as for PARAM_OUTPUT; empty */
    PARAM_BLOCK,          /* the block's struct; its defaults */
    PARAM_OPTIONAL_BLOCK, /* a pointer to the block's struct; nullptr */
    PARAM_BLOCK_LIST,     /* struct block_list, from a list of blocks; empty */
    PARAM_NAMED_BLOCKS,   /* struct block_list, from a mapping with the user's keys; empty */
};

struct param {
    const char *key;
    enum param_type type;
    size_t offset;
    const char *help;          /* one phrase, without a full stop */
    const char *default_value; /* as YAML */
    const char *unit;
    bool is_required;
    bool allows_repeats;        /* for PARAM_STRING_LIST */
    bool is_directory;          /* for PARAM_OUTPUT */
    double min, max;            /* inclusive bounds of each number; unchecked if both are 0 */
    const char *const *choices; /* ends with nullptr; matched ignoring case */
    const struct param_block *block;
};

struct param_block {
    const struct param *params; /* ends with {} */
    size_t size;                /* of its struct */
    /* The number of leading keys that may be positional. With 1, `u: u.res` means
     * `u: {file: u.res}`; with 2, `u: [f_u, e_u]` means `u: {flux: f_u, error: e_u}`. */
    int positional_count;
};

/* A parameter is identified by the address of its field in the parsed options, not in a copy. */
struct settings;

/* Whether the user set it. For stages only. The size distinguishes a block from its first field. */
#define param_is_specified(settings, field) settings_is_specified(settings, field, sizeof *(field))
bool settings_is_specified(const struct settings *settings, const void *field, size_t size);

/* As error_set, with the prefix "FILE:LINE: section.key: " if `settings` is non-null and has the
 * field. If a block and its first field share an address, this names the field if the user set it,
 * else the block. */
bool param_set_error(const struct settings *settings, const void *field, struct error *error,
                     const char *format, ...) PRINTF_LIKE(4, 5);
