#include "galmap/core/param_help.h"

#include <math.h>
#include <string.h>

#include "galmap/core/memory.h"

#include "galmap/core/string.h"

constexpr int TERMINAL_WIDTH = 100;
constexpr int HELP_INDENT = 6;

typedef void row_printer(const char *key, const char *type, const char *help, FILE *stream);

static char *format_type(const struct param *param)
{
    static const char *const names[] = {
        [PARAM_BOOL] = "true or false",
        [PARAM_INTEGER] = "integer",
        [PARAM_DOUBLE] = "number",
        [PARAM_STRING] = "text",
        [PARAM_CHOICE] = "choice",
        [PARAM_INTEGER_LIST] = "integers",
        [PARAM_DOUBLE_LIST] = "numbers",
        [PARAM_STRING_LIST] = "names",
        [PARAM_GRID] = "grid",
        [PARAM_INPUT] = "file",
        [PARAM_INPUT_LIST] = "files",
        [PARAM_OUTPUT] = "path",
        [PARAM_OUTPUT_LIST] = "paths",
        [PARAM_BLOCK] = "block",
        [PARAM_OPTIONAL_BLOCK] = "block",
        [PARAM_BLOCK_LIST] = "block, or list of blocks",
        [PARAM_NAMED_BLOCKS] = "named blocks",
    };
    char *text = string_format("%s", names[param->type]);
    if (isinf(param->max))
        string_append(&text, ", at least %g", param->min);
    else if (param->min != 0 || param->max != 0)
        string_append(&text, ", %g to %g", param->min, param->max);
    if (param->unit)
        string_append(&text, " %s%s", param->max != 0 ? "" : "in ", param->unit);
    if (param->default_value)
        string_append(&text, "; default `%s`", param->default_value);
    else if (param->is_required)
        string_append(&text, "; required");
    return text;
}

static char *format_description(const struct param *param)
{
    char *text = string_format("%s.", param->help);
    for (size_t i = 0; param->choices && param->choices[i]; i++)
        string_append(&text, "%s`%s`%s", i ? ", " : " Choices: ", param->choices[i],
                      param->choices[i + 1] ? "" : ".");
    int positional_count = param->block ? param->block->positional_count : 0;
    for (int i = 0; i < positional_count; i++)
        string_append(&text, "%s%s%s",
                      i                      ? ", "
                      : positional_count > 1 ? " Short form: `["
                                             : " Short form: `",
                      param->block->params[i].key,
                      i + 1 < positional_count ? ""
                      : positional_count > 1   ? "]`."
                                               : "` alone.");
    return text;
}

static void print_rows(const struct param_block *block, const char *prefix,
                       const struct shared_block *shared_blocks, row_printer *print_row,
                       FILE *stream)
{
    for (const struct param *param = block->params; param->key; param++) {
        char *key = string_format("%s%s", prefix, param->key);
        char *type = format_type(param), *description = format_description(param);
        const struct shared_block *shared = shared_blocks;
        while (shared->block && shared->block != param->block)
            shared++;
        if (shared->block)
            string_append(&description, " Keys: [`%s` block](#%s-block).", shared->name,
                          shared->name);
        print_row(key, type, description, stream);
        if (param->block && !shared->block) {
            string_append(&key, param->type == PARAM_NAMED_BLOCKS ? ".NAME." : ".");
            print_rows(param->block, key, shared_blocks, print_row, stream);
        }
        free(key);
        free(type);
        free(description);
    }
}

static void print_terminal_row(const char *key, const char *type, const char *help, FILE *stream)
{
    fprintf(stream, "  %s  (%s)\n", key, type);
    while (*help) {
        size_t length = strlen(help);
        if (length > TERMINAL_WIDTH - HELP_INDENT) {
            const char *space = memrchr(help, ' ', TERMINAL_WIDTH - HELP_INDENT);
            length = space ? (size_t)(space - help) : length;
        }
        fprintf(stream, "%*s%.*s\n", HELP_INDENT, "", (int)length, help);
        help += length + (help[length] == ' ');
    }
}

static void print_markdown_row(const char *key, const char *type, const char *help, FILE *stream)
{
    fprintf(stream, "| `%s` | %s | %s |\n", key, type, help);
}

void params_print_help(const struct param_block *block, FILE *stream)
{
    print_rows(block, "", &(const struct shared_block){}, print_terminal_row, stream);
}

void params_print_markdown(const struct param_block *block, const char *key_prefix,
                           const struct shared_block *shared_blocks, FILE *stream)
{
    fputs("| Key | Value | Meaning |\n|---|---|---|\n", stream);
    print_rows(block, key_prefix, shared_blocks, print_markdown_row, stream);
}
