#include "galmap/core/yaml_document.h"

#include <ctype.h>
#include <string.h>

#include <yaml.h>

#include "galmap/core/memory.h"
#include "galmap/core/string.h"

constexpr int MAX_DEPTH = 32;
constexpr int MAX_NODES = 200000;
constexpr int MAX_KEYS = 2000;
constexpr int MAX_ANCHORS = 256;

static const char MERGE_KEY[] = "<<";

struct document_builder {
    yaml_parser_t parser;
    struct memory_pool *pool;
    const char *text, *source;
    bool is_file;
    struct error *error;
    size_t anchor_count;
    struct {
        const char *name;
        const struct yaml_value *node;
    } anchors[MAX_ANCHORS];
};

static struct yaml_value *create_node(struct memory_pool *pool, struct yaml_value contents)
{
    struct yaml_value *node = memory_pool_add_block(pool, NEW(struct yaml_value, 1));
    *node = contents;
    return node;
}

static char *copy_string(struct memory_pool *pool, const void *string)
{
    return memory_pool_add_block(pool, string_format("%s", (const char *)string));
}

static const char *format_location(const struct document_builder *builder, yaml_mark_t mark)
{
    return builder->is_file
               ? memory_pool_add_block(builder->pool,
                                       string_format("%s:%zu", builder->source, mark.line + 1))
               : builder->source;
}

static bool read_event(struct document_builder *builder, yaml_event_t *event)
{
    const yaml_parser_t *parser = &builder->parser;
    if (yaml_parser_parse(&builder->parser, event))
        return true;
    if (parser->error == YAML_READER_ERROR) {
        yaml_mark_t mark = {};
        for (size_t i = 0; i < parser->problem_offset; i++)
            mark.line += builder->text[i] == '\n';
        return error_set(builder->error, "%s: not plain text: %s; save the parameters as UTF-8",
                         format_location(builder, mark), parser->problem);
    }
    return error_set(builder->error,
                     "%s: not valid YAML: %s%s%s; check the indentation (spaces, "
                     "not tabs), brackets and quotes",
                     format_location(builder, parser->problem_mark), parser->problem,
                     parser->context ? " " : "", parser->context ? parser->context : "");
}

const struct yaml_entry *yaml_find_entry(const struct yaml_value *mapping, const char *key)
{
    for (size_t i = 0; mapping->kind == YAML_KIND_MAPPING && i < mapping->entry_count; i++)
        if (!strcmp(mapping->entries[i].key->text, key))
            return &mapping->entries[i];
    return nullptr;
}

static bool add_entry(struct yaml_value *node, struct yaml_entry entry, struct error *error)
{
    const struct yaml_value *key = entry.key;
    if (key && key->kind != YAML_KIND_SCALAR)
        return error_set(error, "%s: a key must be a plain name", key->location);
    if (key && yaml_find_entry(node, key->text))
        return error_set(error, "%s: the key '%s' is given twice; keep one", key->location,
                         key->text);
    node->expanded_node_count += entry.value->expanded_node_count;
    if (node->expanded_node_count > MAX_NODES || (key && node->entry_count == MAX_KEYS))
        return error_set(error,
                         "%s: too large: the limits are %d values, aliases expanded, and %d "
                         "keys in a block",
                         node->location, MAX_NODES, MAX_KEYS);
    if (!(node->entry_count & (node->entry_count - 1)))
        RESIZE(node->entries, 2 * node->entry_count + 1);
    node->entries[node->entry_count++] = entry;
    return true;
}

static const struct yaml_value *resolve_alias(struct document_builder *builder,
                                              const yaml_event_t *event)
{
    const char *name = (const char *)event->data.alias.anchor;
    for (size_t i = builder->anchor_count; i-- > 0;)
        if (!strcmp(builder->anchors[i].name, name))
            return builder->anchors[i].node;
    error_set(builder->error, "%s: the alias *%s has no anchor above it; if it is a glob, quote it",
              format_location(builder, event->start_mark), name);
    return nullptr;
}

static void register_anchor(struct document_builder *builder, const yaml_char_t *anchor,
                            const struct yaml_value *node)
{
    if (builder->anchor_count == MAX_ANCHORS) {
        error_set(builder->error, "%s: more than the limit of %d anchors", node->location,
                  MAX_ANCHORS);
        return;
    }
    builder->anchors[builder->anchor_count].name = copy_string(builder->pool, anchor);
    builder->anchors[builder->anchor_count++].node = node;
}

static bool is_null_literal(const char *text)
{
    return !*text || !strcmp(text, "~") || !strcmp(text, "null");
}

static const struct yaml_value *parse_node(struct document_builder *builder, int depth);

static void parse_entries(struct document_builder *builder, struct yaml_value *node, int depth)
{
    if (depth == MAX_DEPTH) {
        error_set(builder->error, "%s: nested deeper than the limit of %d", node->location,
                  MAX_DEPTH);
        return;
    }
    for (const struct yaml_value *next; (next = parse_node(builder, depth + 1));) {
        struct yaml_entry entry = {nullptr, next};
        if (node->kind == YAML_KIND_MAPPING)
            entry = (struct yaml_entry){next, parse_node(builder, depth + 1)};
        if (!entry.value || !add_entry(node, entry, builder->error))
            return;
    }
}

/* Adds the entries of `source`, a mapping or list of mappings, that `node` does not have. Values in
 * `explicit_keys` take precedence. */
static void inherit_entries(struct yaml_value *node, const struct yaml_value *explicit_keys,
                            const struct yaml_value *source, struct error *error)
{
    if (source->kind != YAML_KIND_MAPPING && source->kind != YAML_KIND_LIST)
        error_set(error, "%s: '<<' takes a block of keys, as in '<<: *name'", source->location);
    for (size_t i = 0; i < source->entry_count && !error->status; i++) {
        const struct yaml_entry *entry = &source->entries[i];
        if (!entry->key || !strcmp(entry->key->text, MERGE_KEY)) {
            inherit_entries(node, explicit_keys, entry->value, error);
        } else if (!yaml_find_entry(node, entry->key->text)) {
            const struct yaml_entry *overriding = yaml_find_entry(explicit_keys, entry->key->text);
            add_entry(node, overriding ? *overriding : *entry, error);
        }
    }
}

/* Merged keys are inserted at the position of '<<', because the order of bands matters. */
static void apply_merge_key(struct yaml_value *node, struct error *error)
{
    const struct yaml_value explicit_keys = *node;
    *node =
        (struct yaml_value){YAML_KIND_MAPPING, explicit_keys.location, .expanded_node_count = 1};
    inherit_entries(node, &explicit_keys, &explicit_keys, error);
    free(explicit_keys.entries);
}

static const struct yaml_value *create_node_from_event(struct document_builder *builder,
                                                       const yaml_event_t *event, int depth)
{
    struct yaml_value *node = create_node(
        builder->pool, (struct yaml_value){.location = format_location(builder, event->start_mark),
                                           .expanded_node_count = 1});
    const yaml_char_t *anchor;
    if (event->type == YAML_SCALAR_EVENT) {
        anchor = event->data.scalar.anchor;
        node->text = copy_string(builder->pool, event->data.scalar.value);
        bool is_empty = event->data.scalar.plain_implicit && is_null_literal(node->text);
        node->kind = is_empty ? YAML_KIND_EMPTY : YAML_KIND_SCALAR;
    } else {
        bool is_list = event->type == YAML_SEQUENCE_START_EVENT;
        anchor = is_list ? event->data.sequence_start.anchor : event->data.mapping_start.anchor;
        node->kind = is_list ? YAML_KIND_LIST : YAML_KIND_MAPPING;
        parse_entries(builder, node, depth);
        if (yaml_find_entry(node, MERGE_KEY))
            apply_merge_key(node, builder->error);
        memory_pool_add_block(builder->pool, node->entries);
    }
    if (anchor)
        register_anchor(builder, anchor, node);
    return node;
}

/* Returns the next node; nullptr at the end of its container, and on failure. */
static const struct yaml_value *parse_node(struct document_builder *builder, int depth)
{
    yaml_event_t event;
    if (!read_event(builder, &event))
        return nullptr;
    const struct yaml_value *node = nullptr;
    switch (event.type) {
    case YAML_STREAM_START_EVENT:
    case YAML_DOCUMENT_START_EVENT:
    case YAML_DOCUMENT_END_EVENT:
        node = parse_node(builder, depth);
        break;
    case YAML_ALIAS_EVENT:
        node = resolve_alias(builder, &event);
        break;
    case YAML_SCALAR_EVENT:
    case YAML_SEQUENCE_START_EVENT:
    case YAML_MAPPING_START_EVENT:
        node = create_node_from_event(builder, &event, depth);
        break;
    default:
        break;
    }
    yaml_event_delete(&event);
    return builder->error->status ? nullptr : node;
}

const struct yaml_value *yaml_parse_text(struct memory_pool *pool, const char *text, size_t size,
                                         const char *source, bool is_file, struct error *error)
{
    struct document_builder builder = {
        .pool = pool, .text = text, .source = source, .is_file = is_file, .error = error};
    yaml_parser_initialize(&builder.parser);
    yaml_parser_set_input_string(&builder.parser, (const unsigned char *)text, size);
    const struct yaml_value *root = parse_node(&builder, 0);
    const struct yaml_value *second = root ? parse_node(&builder, 0) : nullptr;
    if (second && second->kind != YAML_KIND_EMPTY)
        error_set(error, "%s: a second document starts here; remove the '---'", second->location);
    yaml_parser_delete(&builder.parser);
    if (error->status)
        return nullptr;
    return root ? root
                : create_node(
                      pool, (struct yaml_value){YAML_KIND_EMPTY, source, .expanded_node_count = 1});
}

/* Copies the nodes along the path, because an alias may share them. */
static const struct yaml_value *copy_with_value(struct memory_pool *pool,
                                                const struct yaml_value *node, char *path,
                                                const struct yaml_value *value, struct error *error)
{
    if (!path)
        return value;
    struct yaml_value *key = create_node(
        pool, (struct yaml_value){YAML_KIND_SCALAR, value->location, strsep(&path, ".")});
    struct yaml_value *copy = create_node(
        pool, (struct yaml_value){YAML_KIND_MAPPING, node ? node->location : value->location});
    if (node && node->kind != YAML_KIND_MAPPING && node->kind != YAML_KIND_EMPTY) {
        error_set(error, "%s: '%s' is not inside a block of keys; set the whole value instead",
                  value->location, key->text);
        return nullptr;
    }
    const struct yaml_entry *existing = node ? yaml_find_entry(node, key->text) : nullptr;
    struct yaml_entry changed = {
        key, copy_with_value(pool, existing ? existing->value : nullptr, path, value, error)};
    if (!changed.value)
        return nullptr;
    for (size_t i = 0; node && i < node->entry_count; i++)
        add_entry(copy, &node->entries[i] == existing ? changed : node->entries[i], error);
    if (!existing)
        add_entry(copy, changed, error);
    memory_pool_add_block(pool, copy->entries);
    return error->status ? nullptr : copy;
}

const struct yaml_value *yaml_set_value(struct memory_pool *pool, const struct yaml_value *root,
                                        const char *path, const struct yaml_value *value,
                                        struct error *error)
{
    return copy_with_value(pool, root, copy_string(pool, path), value, error);
}

const struct yaml_value *yaml_apply_override(struct memory_pool *pool,
                                             const struct yaml_value *root, const char *assignment,
                                             struct error *error)
{
    char *path = copy_string(pool, assignment), *equals = strchr(path, '=');
    if (!equals || equals == path || equals - path > 8L * MAX_DEPTH) {

        error_set(error, "--set %s: write it as section.key=value", assignment);
        return nullptr;
    }
    *equals = '\0';
    const struct yaml_value *value =
        yaml_parse_text(pool, equals + 1, strlen(equals + 1), "--set", false, error);
    return value ? copy_with_value(pool, root, path, value, error) : nullptr;
}

static void print_scalar(const char *value, FILE *stream)
{
    static const char plain_characters[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
        "_./+-";
    if (!value[strspn(value, plain_characters)] && !is_null_literal(value) &&
        strcmp(value, "-") != 0) {
        fputs(value, stream);
        return;
    }
    fputc('"', stream);
    for (const unsigned char *c = (const unsigned char *)value; *c; c++)
        fprintf(stream, iscntrl(*c) ? "\\x%02x" : *c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
    fputc('"', stream);
}

static void print_node(const struct yaml_value *node, FILE *stream)
{
    if (node->kind == YAML_KIND_EMPTY || node->kind == YAML_KIND_SCALAR) {
        if (node->kind == YAML_KIND_SCALAR)
            print_scalar(node->text, stream);
        return;
    }
    fputc(node->kind == YAML_KIND_LIST ? '[' : '{', stream);
    for (size_t i = 0; i < node->entry_count; i++) {
        fputs(i ? ", " : "", stream);
        if (node->entries[i].key) {
            print_node(node->entries[i].key, stream);
            fputs(": ", stream);
        }
        print_node(node->entries[i].value, stream);
    }
    fputc(node->kind == YAML_KIND_LIST ? ']' : '}', stream);
}

void yaml_append_value(char **text, const struct yaml_value *value)
{
    char *line = nullptr;
    size_t size = 0;
    FILE *stream = open_memstream(&line, &size);
    if (!stream)
        fatal("open_memstream failed: out of memory");
    print_node(value, stream);
    fclose(stream);
    string_append(text, "%s", line);
    free(line);
}
