/* Opens a halo source, and decides which columns it can provide. */
#include "galmap/halo/source.h"

#include <math.h>
#include <string.h>

#include "environment_columns.h"
#include "formats/formats.h"
#include "galmap/core/log.h"
#include "galmap/core/string.h"
#include "merger_tree/tree_file.h"
#include "source_file.h"
#include "transforms.h"

constexpr double PLANCK_DM_FRACTION = 0.843;

static bool is_rockstar_family(enum halo_format format)
{
    return format == HALO_FORMAT_ROCKSTAR || format == HALO_FORMAT_CONSISTENT_TREES ||
           format == HALO_FORMAT_COSMOSIM;
}

static bool open_format(struct halo_source *source, struct error *error)
{
    const enum halo_format format = source->options->format;
    if (is_rockstar_family(format))
        return format_open_rockstar(source, error);
    if (format == HALO_FORMAT_SUBFIND)
        return format_open_subfind(source, error);
    if (format == HALO_FORMAT_TABLE)
        return format_open_table(source, error);
    return format_open_galmap(source, error);
}

/* Without all of x, y and z, none is a coordinate: a single `z` may be the redshift. */
static void remove_incomplete_position(struct halo_source *source)
{
    if (source_find_transform(source, "x") && source_find_transform(source, "y") &&
        source_find_transform(source, "z"))
        return;
    source_remove_transform(source, "x");
    source_remove_transform(source, "y");
    source_remove_transform(source, "z");
}

/* Replaces the header's *value by `specified_value`, unless that is NaN. Warns if the two, each
 * plus `offset`, differ by more than 1%. */
static void override_header_value(const struct context *context, const char *key, double *value,
                                  double specified_value, double offset)
{
    if (isnan(specified_value))
        return;
    if (fabs((specified_value + offset) / (*value + offset) - 1) > 0.01)
        log_warning(context, "using the specified %s = %g, although the file headers have %g", key,
                    specified_value, *value);
    *value = specified_value;
}

static double resolve_dm_fraction(const struct halo_source *source, double training_dm_fraction)
{
    if (!isnan(source->options->dm_fraction))
        return source->options->dm_fraction;
    if (source->options->format == HALO_FORMAT_GALMAP || !source->info.is_dark_matter_only)
        return source->applied_dm_fraction;
    const double header_value = 1 - source->info.omega_b / source->info.omega_m;
    if (header_value > 0 && header_value < 1)
        return header_value;
    return training_dm_fraction < 1 ? training_dm_fraction : PLANCK_DM_FRACTION;
}

static bool resolve_info(struct halo_source *source, double training_dm_fraction,
                         struct error *error)
{
    const struct context *context = source->context;
    const struct halo_options *options = source->options;
    struct halo_info *info = &source->info;
    override_header_value(context, "h", &info->h, options->h, 0);
    override_header_value(context, "box_size", &info->box_size, options->box_size, 0);
    override_header_value(context, "particle_mass", &info->particle_mass, options->particle_mass,
                          0);
    override_header_value(context, "redshift", &info->redshift, options->redshift, 1);
    if (info->h < 0.1 || info->h > 2 || info->box_size <= 0 || isinf(info->box_size) ||
        info->redshift <= -1)
        return error_set(error,
                         "%s: one of h = %g, box size %g Mpc/h and redshift %g is out of range; "
                         "specify `h`, `box_size` or `redshift`",
                         source_get_path(source), info->h, info->box_size, info->redshift);

    info->dm_fraction = resolve_dm_fraction(source, training_dm_fraction);
    if (options->format == HALO_FORMAT_TABLE)
        info->is_dark_matter_only = info->dm_fraction < 1;
    return true;
}

struct halo_source *halo_source_open(const struct context *context,
                                     const struct halo_options *options, int64_t snapshot,
                                     double training_dm_fraction, struct error *error)
{
    AUTO_RELEASE(halo_source_close) struct halo_source *source = NEW(struct halo_source, 1);
    *source = (struct halo_source){
        .context = context,
        .options = options,
        .paths = {options->path.count, NEW(const char *, options->path.count)},
        .prefix = "",
        .info = {NAN, NAN, NAN, NAN, NAN, NAN, NAN, NAN},
        .applied_dm_fraction = 1,
        .snapshot = HALO_DEFAULT_SNAPSHOT,
        .stored_definitions = {{NAN, NAN}, {NAN, NAN}},
    };
    memcpy(source->paths.items, options->path.items, options->path.count * sizeof(char *));

    if (!open_format(source, error) || !source_apply_column_options(source, error))
        return nullptr;
    if (snapshot != HALO_DEFAULT_SNAPSHOT)
        source->snapshot = snapshot;
    remove_incomplete_position(source);
    if (is_rockstar_family(options->format) && !source_find_transform(source, "dm_mass")) {
        error_set(error,
                  "%s: the header has no Mvir column; check `format`, or map dm_mass under "
                  "`columns`",
                  source_get_path(source));
        return nullptr;
    }
    if (options->format == HALO_FORMAT_SUBFIND && !source_find_transform(source, "dm_mass")) {
        error_set(error,
                  "%s: has no SubhaloMassType; download that field too or, for a dark-matter-only "
                  "run, set `columns: {dm_mass: SubhaloMass}`",
                  source_get_path(source));
        return nullptr;
    }
    if (!merger_tree_open_files(source, error) ||
        !resolve_info(source, training_dm_fraction, error))
        return nullptr;
    return MOVE_POINTER(source);
}

void halo_source_close(struct halo_source *source)
{
    if (!source)
        return;
    merger_tree_close_files(source->trees);
    source_close_reader(source);
    memory_pool_free(&source->strings);
    string_list_free(&source->paths);
    free(source->transforms);
    free(source->format_transforms);
    free(source);
}

const struct halo_info *halo_source_get_info(const struct halo_source *source)
{
    return &source->info;
}

const struct halo_definitions *halo_source_get_stored_definitions(const struct halo_source *source)
{
    return &source->stored_definitions;
}

/* False if `stored` is NaN. */
static bool is_different(double stored, double requested)
{
    return fabs(stored - requested) > 1e-5 * fabs(requested);
}

bool source_is_column_stored(const struct halo_source *source, const char *column,
                             const struct halo_definitions *definitions)
{
    if (!source_find_transform(source, column))
        return false;
    const struct halo_definitions *stored = &source->stored_definitions;
    const bool is_rescaled = source->options->format == HALO_FORMAT_GALMAP &&
                             is_different(source->applied_dm_fraction, source->info.dm_fraction);
    switch (halo_get_column_kind(column)) {
    case HALO_COLUMN_ENVIRONMENT:
        return !is_rescaled &&
               !is_different(stored->environment.min_mass, definitions->environment.min_mass) &&
               !is_different(environment_get_side(column, stored->environment.side),
                             environment_get_side(column, definitions->environment.side));
    case HALO_COLUMN_HOST:
        return !is_rescaled;
    case HALO_COLUMN_MERGERS:
        return !is_rescaled &&
               !is_different(stored->history.min_mass, definitions->history.min_mass) &&
               !is_different(stored->history.major_ratio, definitions->history.major_ratio);
    case HALO_COLUMN_MAIN_BRANCH:
        /* Values from merger trees take precedence: they have one definition for all formats. */
        return !source->trees || merger_tree_get_missing_reason(source->trees, column);
    default:
        return true;
    }
}

static const char *get_environment_missing_reason(const struct halo_source *source,
                                                  const char *name)
{
    if (source->info.is_subset)
        return "it needs every neighbour, but the file has only the rows of a `select` block; "
               "list it in features.carry";
    if (!source_find_transform(source, "x"))
        return "it needs the positions x, y and z; map them under `columns`";
    if (!source_find_transform(source, "dm_mass"))
        return "it needs dm_mass; map that under `columns`";
    if (isnan(source->info.box_size) || isnan(source->info.h))
        return "it needs the box size and h; specify `box_size` and `h`";
    if (environment_get_side(name, 0) >= source->info.box_size / source->info.h)
        return "its cube does not fit in the box; choose a smaller side";
    return nullptr;
}

const char *halo_source_get_missing_reason(struct halo_source *source, const char *name)
{
    if (source_find_transform(source, name) || !strcmp(name, "id") || !strcmp(name, "flags"))
        return nullptr;
    const enum halo_column_kind kind = halo_get_column_kind(name);
    if (kind == HALO_COLUMN_ENVIRONMENT || kind == HALO_COLUMN_HOST)
        return get_environment_missing_reason(source, name);
    if (kind != HALO_COLUMN_INTRINSIC)
        return source->trees ? merger_tree_get_missing_reason(source->trees, name)
                             : "it needs merger trees; specify `merger_trees`";
    const char *missing_input = source_find_missing_input(source, name);
    if (missing_input && strcmp(missing_input, name) != 0)
        return source_adopt_string(source,
                                   string_format("the files have no column %s; if another column "
                                                 "can replace it, map that under `columns`",
                                                 missing_input));
    if (quantity_find(halo_quantities, name))
        return "it is not in the files; if it has another name there, map it under `columns`";

    /* A user-defined column gets its transform on first use. */
    const struct file_column input = source_parse_file_column(source, name);
    if (source_has_file_column(source, input.name)) {
        const char *column = source_adopt_string(source, string_format("%s", name));
        source_set_transform(
            source, (struct column_transform){column, TRANSFORM_SCALE, 1, .inputs = {input}});
        return nullptr;
    }
    return source_adopt_string(
        source, string_format("the files have no such column; the nearest name is '%s'",
                              source_find_nearest_file_column(source, name)));
}
