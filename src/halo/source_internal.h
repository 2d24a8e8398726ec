/* The state of a halo source. A format's open function fills in the metadata, and registers a
 * transform for each standard column in its files. halo_reader then applies the transforms. */
#pragma once

#include "galmap/halo/source.h"

constexpr int MAX_TRANSFORM_INPUTS = 4;

/* A column of the files, or one component of a vector column. */
struct file_column {
    const char *name;
    bool is_component;
    size_t component;
};

enum transform_kind {
    TRANSFORM_SCALE,           /* factor * input */
    TRANSFORM_POWER_OF_TEN,    /* factor * 10^input */
    TRANSFORM_NORM,            /* factor * norm of inputs 0 to 2 */
    TRANSFORM_NORM_RATIO,      /* factor * norm of inputs 0 to 2, divided by input 3 */
    TRANSFORM_THRESHOLD,       /* input >= factor ? 1 : 0 */
    TRANSFORM_EQUALS_PREVIOUS, /* input == input of the previous row ? 1 : 0 */
};

/* Computes one galmap column from file columns. */
struct column_transform {
    const char *column;
    enum transform_kind kind;
    double factor; /* further multiplied by h^h_exponent * a^a_exponent */
    int h_exponent, a_exponent;
    struct file_column inputs[MAX_TRANSFORM_INPUTS]; /* unused ones have no name */
    const struct halo_column_option *option; /* the entry of `columns` that defines it, if any */
};

struct halo_source {
    const struct context *context;
    const struct halo_options *options;
    struct string_list paths; /* options->path, in reading order */
    struct table_reader *reader;
    const char *prefix; /* of the file column names */
    struct halo_info info;
    double applied_dm_fraction; /* the factor that the masses in the files include */

    size_t transform_count;
    struct column_transform *transforms;
    /* Every transform that the format defines. The files may lack their inputs. */
    size_t format_transform_count;
    struct column_transform *format_transforms;

    const char *scale_column; /* set if the files may have several snapshots */
    int64_t snapshot;         /* its number, or HALO_DEFAULT_SNAPSHOT */
    bool has_finder_ids;      /* ids are unique within a snapshot only, unlike tree node ids */
    bool is_incomplete;       /* some chunks are missing */
    struct halo_definitions stored_definitions; /* of a features file; otherwise NaN */

    struct merger_tree_files *trees; /* nullptr if there are none */
    int64_t header_tree_count;       /* the tree count in their headers, or 0 */

    struct memory_pool strings;
};

/* The path that identifies the source in messages. */
static inline const char *source_get_path(const struct halo_source *source)
{
    return source->paths.items[0];
}

/* Transfers ownership of `string` to the source, and returns it. */
static inline const char *source_adopt_string(struct halo_source *source, char *string)
{
    return memory_pool_add_block(&source->strings, string);
}

/* Whether `column` is read from the files instead of computed, under these `definitions`. */
bool source_is_column_stored(const struct halo_source *source, const char *column,
                             const struct halo_definitions *definitions);
