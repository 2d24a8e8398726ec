#include "transforms.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#include "galmap/core/string.h"
#include "source_file.h"

constexpr double UNIT_TOLERANCE = 1e-3; /* relative */

const struct column_transform *source_find_transform(const struct halo_source *source,
                                                     const char *column)
{
    for (size_t i = 0; i < source->transform_count; i++)
        if (strcmp(source->transforms[i].column, column) == 0)
            return &source->transforms[i];
    return nullptr;
}

void source_set_transform(struct halo_source *source, struct column_transform transform)
{
    const struct column_transform *existing = source_find_transform(source, transform.column);
    const size_t index =
        existing ? (size_t)(existing - source->transforms) : source->transform_count++;
    RESIZE(source->transforms, source->transform_count);
    source->transforms[index] = transform;
}

void source_remove_transform(struct halo_source *source, const char *column)
{
    const struct column_transform *transform = source_find_transform(source, column);
    if (transform)
        source->transforms[transform - source->transforms] =
            source->transforms[--source->transform_count];
}

static const struct column_transform *find_format_transform(const struct halo_source *source,
                                                            const char *column)
{
    for (size_t i = 0; i < source->format_transform_count; i++)
        if (strcmp(source->format_transforms[i].column, column) == 0)
            return &source->format_transforms[i];
    return nullptr;
}

void source_register_transform(struct halo_source *source, struct column_transform transform)
{
    if (source_find_transform(source, transform.column))
        return;
    RESIZE(source->format_transforms, source->format_transform_count + 1);
    source->format_transforms[source->format_transform_count++] = transform;
    for (int i = 0; i < MAX_TRANSFORM_INPUTS && transform.inputs[i].name; i++) {
        struct file_column *input = &transform.inputs[i];
        input->name = source_resolve_alias(source, source->reader, source->prefix, input->name);
        if (!input->name)
            return;
    }
    source_set_transform(source, transform);
}

const char *source_find_missing_input(struct halo_source *source, const char *column)
{
    const struct column_transform *transform = find_format_transform(source, column);
    for (int i = 0; transform && i < MAX_TRANSFORM_INPUTS && transform->inputs[i].name; i++) {
        const char *aliases = transform->inputs[i].name;
        if (!source_resolve_alias(source, source->reader, source->prefix, aliases))
            return source_adopt_string(source,
                                       string_format("%.*s", (int)strcspn(aliases, " "), aliases));
    }
    return nullptr;
}

void source_register_identity(struct halo_source *source, const char *column, const char *aliases)
{
    source_register_transform(
        source, (struct column_transform){column, TRANSFORM_SCALE, 1, .inputs = {{aliases}}});
}

double source_compute_factor(const struct halo_source *source,
                             const struct column_transform *transform)
{
    const struct halo_info *info = &source->info;
    double factor = transform->factor * pow(info->h, transform->h_exponent) *
                    pow(1 + info->redshift, -transform->a_exponent);
    if (transform->option && !isnan(transform->option->factor))
        factor *= transform->option->factor;
    if (strcmp(transform->column, "dm_mass") == 0 || strcmp(transform->column, "peak_mass") == 0)
        factor *= info->dm_fraction / source->applied_dm_fraction;
    return factor;
}

/* Returns the standard column of which `name` is a misspelling, or nullptr. User-defined names are
 * allowed, so a misspelt standard column would otherwise be omitted silently. */
static const char *find_intended_column(const char *name)
{
    if (halo_find_quantity(name) || !strncmp(name, "mag_", strlen("mag_")))
        return nullptr;
    for (const struct quantity *quantity = halo_quantities; quantity->name; quantity++)
        if (quantity->type == TYPE_FLOAT && string_is_misspelling(name, quantity->name))
            return quantity->name;
    return nullptr;
}

static bool check_column_option(const struct settings *settings, const char *column,
                                const struct halo_column_option *option, struct error *error)
{
    const char *intended_column = find_intended_column(column);
    if (intended_column)
        return param_set_error(settings, &option->name, error,
                               "'%s' is not a standard column; did you mean '%s'? If not, choose a "
                               "less similar name",
                               column, intended_column);
    const bool is_id = strcmp(column, "id") == 0;
    if (is_id && !isnan(option->factor))
        return param_set_error(settings, &option->factor, error,
                               "ids cannot be scaled; remove `factor`");
    if (option->name.count != 1 && (option->name.count != 3 || is_id))
        return param_set_error(settings, &option->name, error,
                               "has %zu names; specify one column%s", option->name.count,
                               is_id ? "" : ", or the three components of a vector");
    return true;
}

static void set_conversion(struct column_transform *transform, struct unit_conversion conversion)
{
    if (conversion.is_logarithmic)
        transform->kind = TRANSFORM_POWER_OF_TEN;
    transform->factor = conversion.factor;
    transform->h_exponent = conversion.h_exponent;
    transform->a_exponent = conversion.a_exponent;
}

/* Sets the conversion of `transform` from option->unit. */
static bool apply_unit(const struct settings *settings, const struct halo_column_option *option,
                       struct column_transform *transform, struct error *error)
{
    const struct quantity *quantity = halo_find_quantity(transform->column);
    if (!quantity || strcmp(transform->column, "id") == 0)
        return param_set_error(settings, &option->unit, error,
                               "'%s' is not a standard physical column, so it has no unit to "
                               "convert to; check its spelling",
                               transform->column);
    struct error cause = {};
    struct unit_conversion conversion;
    if (!unit_parse_conversion(option->unit, quantity->unit, &conversion, &cause))
        return param_set_error(settings, &option->unit, error, "%s", cause.message);
    if (conversion.is_logarithmic && transform->kind == TRANSFORM_NORM)
        return param_set_error(settings, &option->unit, error,
                               "the components of a vector cannot have the logarithmic unit '%s'",
                               option->unit);
    set_conversion(transform, conversion);
    return true;
}

/* Whether a file is comoving or physical is not compared, since standard units cannot express it.
 */
static bool has_conversion(const struct column_transform *transform,
                           struct unit_conversion conversion)
{
    return (transform->kind == TRANSFORM_POWER_OF_TEN) == conversion.is_logarithmic &&
           fabs(transform->factor / conversion.factor - 1) < UNIT_TOLERANCE &&
           transform->h_exponent == conversion.h_exponent;
}

/* The columns `ra` and `dec` are in degrees. */
static bool apply_angle_unit(const struct halo_source *source, struct column_transform *transform,
                             struct error *error)
{
    const char *name = transform->inputs[0].name;
    const char *unit = table_reader_describe_column(source->reader, name).unit;
    if (unit_is_blank(unit) || strncasecmp(unit, "deg", strlen("deg")) == 0 ||
        (transform->option && !isnan(transform->option->factor)))
        return true;
    transform->factor = 180 / M_PI;
    return strncasecmp(unit, "rad", strlen("rad")) == 0 ||
           error_set(error,
                     "%s: the file states the unit '%s' for the column '%s', but %s must be in "
                     "degrees or radians; specify its `factor` to degrees under `columns`",
                     source_get_path(source), unit, name, transform->column);
}

bool source_apply_file_unit(const struct halo_source *source, struct column_transform *transform,
                            struct error *error)
{
    const struct quantity *quantity = halo_find_quantity(transform->column);
    if (source->options->format != HALO_FORMAT_TABLE || source->options->ignores_file_units)
        return true;
    if (strcmp(transform->column, "ra") == 0 || strcmp(transform->column, "dec") == 0)
        return apply_angle_unit(source, transform, error);
    if (!quantity || quantity->type != TYPE_FLOAT)
        return true;
    const char *specified_unit = transform->option ? transform->option->unit : nullptr;
    const char *previous_unit = specified_unit;
    for (int i = 0; i < MAX_TRANSFORM_INPUTS && transform->inputs[i].name; i++) {
        const char *name = transform->inputs[i].name;
        const char *unit = table_reader_describe_column(source->reader, name).unit;
        if (unit_is_blank(unit) || (quantity->unit == UNIT_MAG && unit_is_magnitude(unit)) ||
            (specified_unit && !unit_is_recognised(unit)))
            continue;
        struct unit_conversion conversion;
        struct error cause = {};
        const bool is_convertible =
            unit_parse_conversion(unit, quantity->unit, &conversion, &cause);
        if (previous_unit && !(is_convertible && has_conversion(transform, conversion)))
            return error_set(
                error,
                "%s: the file states the unit '%s' for the column '%s', but %s is %s '%s'; correct "
                "`unit` or, if the file is wrong, set `ignore_file_units: true`",
                source_get_path(source), unit, name, transform->column,
                specified_unit ? "specified in" : "also read from a column in", previous_unit);
        if (!is_convertible || (conversion.is_logarithmic && transform->kind == TRANSFORM_NORM))
            return error_set(error,
                             "%s: the file states the unit '%s' for the column '%s', which cannot "
                             "be converted to that of %s; specify its `unit` under `columns`, or "
                             "set `ignore_file_units: true`",
                             source_get_path(source), unit, name, transform->column);
        if (!previous_unit) {
            set_conversion(transform, conversion);
            previous_unit = unit;
        }
    }
    return true;
}

/* An alternative column of a halo finder, such as M200b for Mvir, has the unit of the standard one.
 */
static bool inherit_format_conversion(struct halo_source *source,
                                      struct column_transform *transform, struct error *error)
{
    const struct column_transform *standard = find_format_transform(source, transform->column);
    if (!standard || standard->kind == TRANSFORM_THRESHOLD ||
        standard->kind == TRANSFORM_EQUALS_PREVIOUS)
        return true;
    if (standard->kind == TRANSFORM_NORM_RATIO) {
        constexpr int DIVISOR = MAX_TRANSFORM_INPUTS - 1;
        const char *divisor = source_resolve_alias(source, source->reader, source->prefix,
                                                   standard->inputs[DIVISOR].name);
        if (transform->kind != TRANSFORM_NORM || !divisor)
            return param_set_error(source->context->settings, &transform->option->name, error,
                                   "%s is angular momentum per unit mass, not the dimensionless "
                                   "spin parameter; specify this column's `unit`, or the three "
                                   "components of J in files that have the main mass",
                                   transform->column);
        transform->kind = TRANSFORM_NORM_RATIO;
        transform->inputs[DIVISOR].name = divisor;
    }
    transform->factor = standard->factor;
    transform->h_exponent = standard->h_exponent;
    return true;
}

static bool apply_column_option(struct halo_source *source, const char *column,
                                const struct halo_column_option *option, struct error *error)
{
    const struct settings *settings = source->context->settings;
    if (!check_column_option(settings, column, option, error))
        return false;
    struct column_transform transform = {column,
                                         option->name.count == 1 ? TRANSFORM_SCALE : TRANSFORM_NORM,
                                         .factor = 1, .option = option};
    for (size_t i = 0; i < option->name.count; i++) {
        transform.inputs[i] = source_parse_file_column(source, option->name.items[i]);
        struct error cause = {};
        if (!source_check_file_column(source, transform.inputs[i], &cause))
            return param_set_error(settings, &option->name, error, "%s", cause.message);
    }
    if (option->unit ? !apply_unit(settings, option, &transform, error)
                     : !inherit_format_conversion(source, &transform, error))
        return false;
    source_set_transform(source, transform);
    return true;
}

bool source_apply_column_options(struct halo_source *source, struct error *error)
{
    const struct block_list *columns = &source->options->columns;
    const struct halo_column_option *options = columns->items;
    for (size_t i = 0; i < columns->count; i++)
        if (!apply_column_option(source, columns->names[i], &options[i], error))
            return false;
    return true;
}
