#include "param_values.h"

#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "galmap/core/memory.h"
#include "galmap/core/number_text.h"
#include "galmap/core/string.h"

constexpr int MAX_GRID_POINTS = 100000;

static bool check_scalar(const struct yaml_value *node, struct error *error)
{
    if (node->kind == YAML_KIND_EMPTY)
        return error_set(error, "has no value; give one, or remove the key");
    return node->kind == YAML_KIND_SCALAR ||
           error_set(error, "takes a single value here, not a %s",
                     node->kind == YAML_KIND_LIST ? "list" : "block of keys");
}

static bool check_range(const struct param *param, double value, struct error *error)
{
    if ((param->min == 0 && param->max == 0) || (value >= param->min && value <= param->max))
        return true;
    return error_set(error, "%.10g is out of range; give a value from %g to %g", value, param->min,
                     param->max);
}

static bool convert_double(struct memory_pool *, const struct param *param,
                           const struct yaml_value *node, void *field, struct error *error)
{
    double *value = field;
    if (!check_scalar(node, error))
        return false;
    if (!parse_double(node->text, strchr(node->text, '\0'), value) || !isfinite(*value))
        return error_set(error, "'%s' is not a number; write one such as 0.5 or 5e10", node->text);
    return check_range(param, *value, error);
}

static bool convert_integer(struct memory_pool *, const struct param *param,
                            const struct yaml_value *node, void *field, struct error *error)
{
    int64_t *value = field;
    if (!check_scalar(node, error))
        return false;
    if (!parse_int64(node->text, strchr(node->text, '\0'), value))
        return error_set(error, "'%s' is not an integer; write one such as 100", node->text);
    return check_range(param, (double)*value, error);
}

static int find_choice(const char *const *choices, const char *word)
{
    int match = -1;
    for (int i = 0; choices && choices[i]; i++)
        if (!strcmp(choices[i], word) || (match < 0 && !strcasecmp(choices[i], word)))
            match = i;
    return match;
}

static bool convert_choice(const struct param *param, const struct yaml_value *node, int *choice,
                           struct error *error)
{
    if (!check_scalar(node, error))
        return false;
    *choice = find_choice(param->choices, node->text);
    if (*choice >= 0)
        return true;
    size_t count = 0;
    while (param->choices[count])
        count++;
    char *choice_list = string_join(param->choices, count);
    error_set(error, "'%s' is not a choice; did you mean '%s'? The choices are %s", node->text,
              string_find_nearest(node->text, param->choices, count), choice_list);
    free(choice_list);
    return false;
}

static bool convert_bool(const struct yaml_value *node, bool *value, struct error *error)
{
    static const char *const words[] = {"false", "true", "no", "yes", "off", "on", nullptr};
    if (!check_scalar(node, error))
        return false;
    int index = find_choice(words, node->text);
    *value = index % 2 == 1;
    return index >= 0 || error_set(error, "'%s' is neither true nor false", node->text);
}

/* Expands a leading ~/, $NAME/ or ${NAME}/. Elsewhere those characters are literal. */
static bool expand_path(struct memory_pool *pool, const char *text, const char **path,
                        struct error *error)
{
    char name[64] = "HOME";
    int length = strncmp(text, "~/", 2) ? 0 : 2;
    if (!length && sscanf(text, "$%63[A-Za-z0-9_]/%n", name, &length) < 1)
        sscanf(text, "${%63[A-Za-z0-9_]}/%n", name, &length);
    const char *prefix = length ? getenv(name) : "";
    if (length && (!prefix || !*prefix))
        return error_set(error, "the variable %s is not set; export it to every rank", name);
    *path =
        length ? memory_pool_add_block(pool, string_format("%s/%s", prefix, text + length)) : text;
    return *text || error_set(error, "is empty; give a path");
}

static bool convert_string(struct memory_pool *pool, const struct param *param,
                           const struct yaml_value *node, void *field, struct error *error)
{
    const char **text = field;
    if (!check_scalar(node, error))
        return false;
    bool is_path = param->type == PARAM_INPUT || param->type == PARAM_INPUT_LIST ||
                   param->type == PARAM_OUTPUT || param->type == PARAM_OUTPUT_LIST;
    int choice = find_choice(param->choices, node->text);
    if (choice >= 0)
        *text = param->choices[choice];
    else if (param->choices && !is_path)
        return convert_choice(param, node, &choice, error);
    else if (is_path)
        return expand_path(pool, node->text, text, error);
    else
        *text = node->text;
    return true;
}

typedef bool value_converter(struct memory_pool *, const struct param *, const struct yaml_value *,
                             void *, struct error *);

static void *convert_list(struct memory_pool *pool, const struct param *param,
                          const struct yaml_value *node, value_converter *convert, size_t item_size,
                          size_t *count, struct error *error)
{
    bool is_list = node->kind == YAML_KIND_LIST;
    *count = is_list ? node->entry_count : 1;
    char *items = memory_pool_add_block(pool, memory_new_zeroed(*count, item_size));
    if (*count == 0 && param->is_required)
        error_set(error, "is an empty list; give at least one value");
    for (size_t i = 0; i < *count && !error->status; i++)
        convert(pool, param, is_list ? node->entries[i].value : node, items + i * item_size, error);
    return items;
}

static int compare_strings(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool convert_string_list(struct memory_pool *pool, const struct param *param,
                                const struct yaml_value *node, struct string_list *list,
                                struct error *error)
{
    list->items =
        convert_list(pool, param, node, convert_string, sizeof(char *), &list->count, error);
    if (error->status)
        return false;
    if (param->allows_repeats)
        return true;
    const char **sorted = NEW(const char *, list->count);
    memcpy(sorted, list->items, list->count * sizeof *sorted);
    qsort(sorted, list->count, sizeof *sorted, compare_strings);
    for (size_t i = 1; i < list->count; i++)
        if (!strcmp(sorted[i - 1], sorted[i]))
            error_set(error, "lists '%s' twice; keep one", sorted[i]);
    free(sorted);
    return !error->status;
}

static bool convert_spaced_grid(struct memory_pool *pool, const struct param *param,
                                const struct yaml_value *node, struct double_array *grid,
                                struct error *error)
{
    static const char *const keys[] = {"min", "max", "count", "spacing"};
    static const char *const spacings[] = {"linear", "log", nullptr};
    for (size_t i = 0; i < node->entry_count; i++) {
        const char *key = node->entries[i].key->text;
        const char *nearest = string_find_nearest(key, keys, COUNT_OF(keys));
        if (strcmp(key, nearest) != 0)
            return error_set(error, "unknown key '%s'; did you mean '%s'?", key, nearest);
    }
    const struct yaml_entry *min = yaml_find_entry(node, "min"),
                            *max = yaml_find_entry(node, "max"),
                            *count = yaml_find_entry(node, "count"),
                            *spacing = yaml_find_entry(node, "spacing");
    if (!min || !max || !count)
        return error_set(error, "a grid needs min, max and count, or is a list");
    double low = 0, high = 0;
    int64_t point_count = 0;
    int is_log = 0;
    if (!convert_double(pool, param, min->value, &low, error) ||
        !convert_double(pool, param, max->value, &high, error) ||
        (spacing &&
         !convert_choice(&(struct param){.choices = spacings}, spacing->value, &is_log, error)))
        return false;
    if (!convert_integer(pool, &(struct param){.min = 1, .max = MAX_GRID_POINTS}, count->value,
                         &point_count, error))
        return error_add_prefix(error, "count");
    if (point_count == 1 ? low != high : low >= high)
        return error_set(error, "max (%g) must be above min (%g), or equal to it if count is 1",
                         high, low);
    if (is_log && low <= 0)
        return error_set(error, "logarithmic spacing needs a min above 0, but min is %g", low);

    *grid = (struct double_array){point_count,
                                  memory_pool_add_block(pool, NEW(double, point_count))};
    for (int64_t i = 0; i < point_count - 1; i++) {
        double fraction = (double)i / (double)(point_count - 1);
        grid->items[i] = is_log ? low * pow(high / low, fraction) : low + (high - low) * fraction;
    }
    grid->items[point_count - 1] = high;
    return true;
}

static int compare_doubles(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static bool convert_grid(struct memory_pool *pool, const struct param *param,
                         const struct yaml_value *node, struct double_array *grid,
                         struct error *error)
{
    if (node->kind == YAML_KIND_MAPPING)
        return convert_spaced_grid(pool, param, node, grid, error);
    grid->items =
        convert_list(pool, param, node, convert_double, sizeof(double), &grid->count, error);
    if (error->status)
        return false;
    qsort(grid->items, grid->count, sizeof(double), compare_doubles);
    for (size_t i = 1; i < grid->count; i++)
        if (grid->items[i - 1] == grid->items[i])
            return error_set(error, "lists %g twice; keep one", grid->items[i]);
    return grid->count > 0 || error_set(error, "is an empty list; give at least one value");
}

bool param_convert_value(struct memory_pool *pool, const struct param *param,
                         const struct yaml_value *node, void *field, struct error *error)
{
    if (!node) {
        if (param->type == PARAM_DOUBLE)
            *(double *)field = NAN;
        if (param->type == PARAM_CHOICE)
            *(int *)field = -1;
        return true;
    }
    struct int64_array *integers = field;
    struct double_array *doubles = field;
    switch (param->type) {
    case PARAM_BOOL:
        return convert_bool(node, field, error);
    case PARAM_INTEGER:
        return convert_integer(pool, param, node, field, error);
    case PARAM_DOUBLE:
        return convert_double(pool, param, node, field, error);
    case PARAM_CHOICE:
        return convert_choice(param, node, field, error);
    case PARAM_INTEGER_LIST:
        integers->items = convert_list(pool, param, node, convert_integer, sizeof(int64_t),
                                       &integers->count, error);
        return !error->status;
    case PARAM_DOUBLE_LIST:
        doubles->items =
            convert_list(pool, param, node, convert_double, sizeof(double), &doubles->count, error);
        return !error->status;
    case PARAM_GRID:
        return convert_grid(pool, param, node, field, error);
    case PARAM_STRING_LIST:
    case PARAM_INPUT_LIST:
    case PARAM_OUTPUT_LIST:
        return convert_string_list(pool, param, node, field, error);
    default:
        return convert_string(pool, param, node, field, error);
    }
}

size_t param_get_size(const struct param *param)
{
    switch (param->type) {
    case PARAM_BOOL:
        return sizeof(bool);
    case PARAM_CHOICE:
        return sizeof(int);
    case PARAM_INTEGER_LIST:
    case PARAM_DOUBLE_LIST:
    case PARAM_STRING_LIST:
    case PARAM_GRID:
    case PARAM_INPUT_LIST:
    case PARAM_OUTPUT_LIST:
        return sizeof(struct string_list);
    case PARAM_BLOCK:
        return param->block->size;
    case PARAM_BLOCK_LIST:
    case PARAM_NAMED_BLOCKS:
        return sizeof(struct block_list);
    default:
        return sizeof(int64_t);
    }
}
