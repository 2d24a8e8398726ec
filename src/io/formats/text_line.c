#include "text_line.h"

#include <string.h>

#include "galmap/core/memory.h"

/* A spreadsheet's error values start with '#', but are not comments. */
static bool is_spreadsheet_error(const char *text)
{
    static const char *const error_values[] = {"#N/A",  "#DIV/0!", "#NAME?",
                                               "#NUM!", "#REF!",   "#VALUE!"};
    for (size_t i = 0; i < COUNT_OF(error_values) && text[1] <= 'Z'; i++)
        if (!strncmp(text, error_values[i], strlen(error_values[i])))
            return true;
    return false;
}

bool text_line_has_data(const char *line)
{
    while (text_is_blank(*line) || *line == '"')
        line++;
    if (*line == '#')
        return is_spreadsheet_error(line);
    while (text_is_blank(*line) || *line == ',' || *line == ';' || *line == '|' || *line == '"')
        line++;
    return *line != '\n';
}

void text_line_insert_delimiters(const struct text_layout *layout, char *lines, size_t size)
{
    for (char *line = lines; layout->separator_offsets && line < lines + size;) {
        const size_t length = text_line_skip(line) - line;
        for (size_t i = 0; i + 1 < layout->column_count; i++) {
            const size_t offset = layout->separator_offsets[i];
            if (offset < length && line[offset] == ' ')
                line[offset] = layout->delimiter;
        }
        line += length;
    }
}

size_t text_line_count_fields(enum isa isa, const char *line, char delimiter)
{
    return KERNEL_CALL(isa, text_find_fields)(line, &(uint32_t){0}, delimiter, nullptr, 0);
}

static const char *find_field_end(const char *cursor, char delimiter)
{
    while (delimiter == ' ' && text_is_blank(*cursor))
        cursor++;
    for (bool is_quoted = false;
         *cursor != '\n' && (is_quoted || !text_is_field_end(*cursor, delimiter)); cursor++)
        is_quoted ^= *cursor == '"';
    return cursor;
}

const char *text_line_skip_field(const char *start, char delimiter)
{
    const char *end = find_field_end(start, delimiter);
    return end + (*end != '\n');
}

struct text_field text_line_get_field(const char *start, char delimiter)
{
    struct text_field field = {start, find_field_end(start, delimiter)};
    while (field.begin < field.end && (text_is_blank(*field.begin) || *field.begin == '"'))
        field.begin++;
    while (field.begin < field.end && (text_is_blank(field.end[-1]) || field.end[-1] == '"'))
        field.end--;
    return field;
}
