#include "galmap/core/settings.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "galmap/core/string.h"
#include "param_values.h"

static void append_setting(struct settings *settings, const struct setting *setting)
{
    /* The array grows whenever `count` is a power of two. */
    if (!(settings->count & (settings->count - 1)))
        RESIZE(settings->items, 2 * settings->count + 1);
    settings->items[settings->count++] = *setting;
}

static struct setting create_child(struct settings *settings, const struct setting *parent,
                                   const char *name)
{
    char *key = string_format("%s%s%s", parent->key, *parent->key ? "." : "", name);
    return (struct setting){
        .key = memory_pool_add_block(&settings->pool, key),
        .name = name,
        .depth = parent->depth + 1,
        .location = parent->location,
    };
}

static bool add_error_location(const struct setting *setting, struct error *error)
{
    return error_add_prefix(error, "%s%s%s", setting->location, *setting->key ? ": " : "",
                            setting->key);
}

static bool has_nested_key(const struct param_block *block, const char *key)
{
    for (const struct param *param = block->params; param->key; param++)
        if (!strcmp(param->key, key) || (param->block && has_nested_key(param->block, key)))
            return true;
    return false;
}

static bool check_keys(const struct settings *settings, const struct param_block *block,
                       const struct setting *setting, struct error *error)
{
    AUTO_CLEANUP(string_list_free) struct string_list keys = {};
    for (const struct param *param = block->params; param->key; param++)
        string_list_add(&keys, param->key);
    for (size_t i = 0; i < setting->value->entry_count; i++) {
        const struct yaml_value *key = setting->value->entries[i].key;
        if (!string_list_contains(&keys, key->text))
            return error_set(error, "%s: unknown key '%s'%s%s; did you mean '%s'?%s", key->location,
                             key->text, *setting->key ? " in " : "", setting->key,
                             string_find_nearest(key->text, keys.items, keys.count),
                             has_nested_key(settings->root_block, key->text)
                                 ? " If not, check the indentation: another block has that key"
                                 : "");
    }
    return true;
}

static bool check_block_value(const struct settings *settings, const struct param_block *block,
                              const struct setting *setting, struct error *error)
{
    const struct yaml_value *node = setting->value;
    if (!node || node->kind == YAML_KIND_EMPTY)
        return true;
    if (node->kind == YAML_KIND_MAPPING)
        return check_keys(settings, block, setting, error);
    if (block->positional_count == 0)
        error_set(error, "takes a block of keys, such as {%s: ...}", block->params[0].key);
    else if (block->positional_count > 1 && node->entry_count > (size_t)block->positional_count)
        error_set(error, "takes a list of at most %d values, or a block of keys",
                  block->positional_count);
    return !error->status || add_error_location(setting, error);
}

/* The named or positional entry of `node` for block->params[index]; {} if there is none. */
static struct yaml_entry find_param_entry(const struct param_block *block, size_t index,
                                          const struct yaml_value *node)
{
    const struct yaml_entry none = {};
    if (!node || node->kind == YAML_KIND_EMPTY)
        return none;
    if (node->kind == YAML_KIND_MAPPING) {
        const struct yaml_entry *entry = yaml_find_entry(node, block->params[index].key);
        return entry ? *entry : none;
    }
    if (node->kind == YAML_KIND_LIST && block->positional_count > 1)
        return index < node->entry_count ? node->entries[index] : none;
    return index == 0 ? (struct yaml_entry){nullptr, node} : none;
}

static bool parse_setting(struct settings *settings, const struct setting *setting, bool is_in_use,
                          struct error *error);

static bool parse_block(struct settings *settings, const struct param_block *block, char *values,
                        const struct setting *setting, bool is_in_use, struct error *error)
{
    if (!check_block_value(settings, block, setting, error))
        return false;
    for (size_t i = 0; block->params[i].key; i++) {
        const struct param *param = &block->params[i];
        const struct yaml_entry entry = find_param_entry(block, i, setting->value);
        struct setting child = create_child(settings, setting, param->key);
        child.param = param;
        child.field = values + param->offset;
        child.size = param_get_size(param);
        child.value = entry.value;
        child.is_specified = entry.value && setting->is_specified;
        if (child.is_specified)
            child.location = (entry.key ? entry.key : entry.value)->location;
        if (!child.value && param->default_value)
            child.value = yaml_parse_text(&settings->pool, param->default_value,
                                          strlen(param->default_value), "default", false, error);
        child.is_missing = is_in_use && param->is_required && !child.value;
        if (error->status || !parse_setting(settings, &child, is_in_use && child.value, error))
            return false;
    }
    return true;
}

/* Named blocks that each hold a number also accept one number without a name. That may be written
 * as a block, as settings_format_yaml does. */
static bool has_named_entries(const struct setting *setting)
{
    const struct param_block *block = setting->param->block;
    const struct yaml_value *node = setting->value;
    const bool is_single =
        node->kind == YAML_KIND_SCALAR ||
        (node->kind == YAML_KIND_MAPPING && yaml_find_entry(node, block->params[0].key));
    const bool holds_number = block->positional_count == 1 && block->params[0].type == PARAM_DOUBLE;
    return setting->param->type == PARAM_NAMED_BLOCKS && !(is_single && holds_number);
}

static bool parse_block_list(struct settings *settings, const struct setting *setting,
                             struct error *error)
{
    const struct yaml_value *node = setting->value;
    const struct param_block *block = setting->param->block;
    const bool is_named = has_named_entries(setting);
    const bool is_single = !is_named && node->kind != YAML_KIND_LIST;
    if (is_named && node->kind != YAML_KIND_MAPPING)
        error_set(error, "takes a block of names, such as {name: ...}");
    else if (!is_single && node->entry_count == 0 && setting->param->is_required)
        error_set(error, "is empty; give at least one entry");
    if (error->status)
        return add_error_location(setting, error);

    struct memory_pool *pool = &settings->pool;
    struct block_list *list = setting->field;
    list->count = is_single ? 1 : node->entry_count;
    list->items = memory_pool_add_block(pool, memory_new_zeroed(list->count, block->size));
    list->names =
        is_named ? memory_pool_add_block(pool, NEW(const char *, list->count)) : nullptr;
    /* The keys of a single block have no index, as in train.halos.path. */
    if (is_single)
        return parse_block(settings, block, list->items, setting, true, error);
    for (size_t i = 0; i < list->count; i++) {
        const struct yaml_entry entry = node->entries[i];
        AUTO_FREE char *number = string_format("%zu", i + 1);
        struct setting item = create_child(settings, setting, is_named ? entry.key->text : number);
        if (is_named)
            list->names[i] = item.name;
        else
            item.name = nullptr;
        item.param = setting->param;
        item.field = (char *)list->items + i * block->size;
        item.size = block->size;
        item.value = entry.value;
        item.is_specified = setting->is_specified;
        item.location = entry.value->location;
        append_setting(settings, &item);
        if (!parse_block(settings, block, item.field, &item, true, error))
            return false;
    }
    return true;
}

static bool parse_setting(struct settings *settings, const struct setting *setting, bool is_in_use,
                          struct error *error)
{
    const struct param *param = setting->param;
    append_setting(settings, setting);
    switch (param->type) {
    case PARAM_BLOCK:
        return parse_block(settings, param->block, setting->field, setting, is_in_use, error);
    case PARAM_OPTIONAL_BLOCK:
        if (!setting->value)
            return true;
        void *values = memory_new_zeroed(1, param->block->size);
        *(void **)setting->field = memory_pool_add_block(&settings->pool, values);
        return parse_block(settings, param->block, values, setting, is_in_use, error);
    case PARAM_BLOCK_LIST:
    case PARAM_NAMED_BLOCKS:
        return !setting->value || parse_block_list(settings, setting, error);
    default:
        return param_convert_value(&settings->pool, param, setting->value, setting->field, error) ||
               add_error_location(setting, error);
    }
}

bool settings_parse_document(struct settings *settings, const struct param_block *root_block,
                             void *values, const struct yaml_value *document, struct error *error)
{
    settings->root_block = root_block;
    memset(values, 0, root_block->size);
    const struct setting root = {.key = "",
                                 .depth = -1,
                                 .location = document->location,
                                 .value = document,
                                 .is_specified = true};
    return parse_block(settings, root_block, values, &root, true, error);
}

void settings_free(struct settings *settings)
{
    memory_pool_free(&settings->pool);
    free(settings->items);
    *settings = (struct settings){};
}

bool setting_is_block(const struct setting *setting)
{
    return setting->param->block != nullptr;
}

/* Sections are the optional blocks of the top level. */
static bool is_other_section(const struct setting *setting, const char *section)
{
    return setting->depth == 0 && setting->param->type == PARAM_OPTIONAL_BLOCK &&
           (!section || strcmp(setting->key, section) != 0);
}

const struct setting *settings_get_next(const struct settings *settings, const char *section,
                                        const struct setting *previous)
{
    if (!settings)
        return nullptr;
    size_t i = previous ? previous - settings->items + 1 : 0;
    while (i < settings->count && is_other_section(&settings->items[i], section))
        for (i++; i < settings->count && settings->items[i].depth > 0;)
            i++;
    return i < settings->count ? &settings->items[i] : nullptr;
}

char *settings_format_yaml(const struct settings *settings, const char *section)
{
    char *text = nullptr;
    for (const struct setting *s = nullptr; (s = settings_get_next(settings, section, s));) {
        if (!s->value && s->param->type != PARAM_BLOCK)
            continue;
        string_append(&text, "%*s%s", 2 * s->depth, "", s->is_specified ? "" : "# ");
        if (s->name)
            yaml_append_value(&text, &(struct yaml_value){YAML_KIND_SCALAR, .text = s->name});
        string_append(&text, s->name ? ":" : "-");
        const bool is_empty =
            s->value && s->value->kind != YAML_KIND_SCALAR && s->value->entry_count == 0;
        if (s->value && (!setting_is_block(s) || is_empty)) {
            string_append(&text, " ");
            yaml_append_value(&text, s->value);
        }
        string_append(&text, "\n");
    }
    return text;
}

bool settings_is_specified(const struct settings *settings, const void *field, size_t size)
{
    const struct setting *match = nullptr;
    for (size_t i = 0; i < settings->count; i++)
        if (settings->items[i].field == field && (!match || match->size != size))
            match = &settings->items[i];
    return match && match->is_specified;
}

bool param_set_error(const struct settings *settings, const void *field, struct error *error,
                     const char *format, ...)
{
    if (error->status)
        return false;
    va_list arguments;
    va_start(arguments, format);
    error->status = STATUS_BAD_INPUT;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);

    const struct setting *match = nullptr;
    for (size_t i = 0; settings && i < settings->count; i++)
        if (settings->items[i].field == field && (!match || settings->items[i].is_specified))
            match = &settings->items[i];
    return match && add_error_location(match, error);
}
