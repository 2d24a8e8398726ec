#include "text_header_dialects.h"

#include <ctype.h>

#include "galmap/core/string.h"

enum ipac_line {
    IPAC_NAMES,
    IPAC_TYPES,
    IPAC_UNITS,
    IPAC_NULLS,
    IPAC_LINE_COUNT
};

bool text_header_check_column_count(const struct table_file *file, size_t column_count,
                                    struct error *error)
{
    return column_count <= MAX_COLUMN_COUNT ||
           error_set(error,
                     "%s: has %zu columns, more than the limit of %d; remove the unused ones",
                     file->path, column_count, MAX_COLUMN_COUNT);
}

static const char *find_row(const char *line, const char *end)
{
    while (line < end && !text_line_is_row(line))
        line = text_line_skip(line);
    return line;
}

static void read_ipac_line(struct table_file *file, const char *line, enum ipac_line kind,
                           size_t *separator_offsets)
{
    const char *bar = line;
    for (size_t i = 0; kind == IPAC_NAMES || i < file->column_names.count; i++) {
        struct text_field field = text_line_get_field(bar + 1, '|');
        bar += 1 + strcspn(bar + 1, "|\n");
        if (*bar != '|')
            break;
        if (kind == IPAC_NAMES) {
            /* Dashes may pad a name. */
            field.begin = MIN(field.begin + strspn(field.begin, "-"), field.end);
            while (field.begin < field.end && field.end[-1] == '-')
                field.end--;
            separator_offsets[i] = bar - line;
            table_file_add_column(
                file, string_format("%.*s", (int)(field.end - field.begin), field.begin));
        } else if (kind == IPAC_UNITS) {
            file_column_set_unit(&file->columns[i], field.begin, field.end);
        } else if (kind == IPAC_NULLS && !field_is_missing(field, nullptr)) {
            file->columns[i].null_text =
                string_format("%.*s", (int)(field.end - field.begin), field.begin);
        }
    }
}

bool text_header_read_ipac(struct table_file *file, const char *begin, const char *end,
                           struct text_layout *layout, const char **row)
{
    while (begin < end && (*begin == '\\' || !text_line_is_row(begin)))
        begin = text_line_skip(begin);
    const char *line = begin;
    int line_count = 0;
    for (; line < end && *line == '|' && line_count < IPAC_LINE_COUNT; line_count++)
        line = text_line_skip(line);
    const char *first_row = find_row(line, end);
    if (line_count == 0 || (first_row < end && *first_row != ' '))
        return false;
    const size_t field_count = text_line_count_fields(file->context->isa, begin, '|');
    if (field_count < 3 || field_count > MAX_COLUMN_COUNT ||
        memchr(begin, '"', text_line_skip(begin) - begin))
        return false;
    layout->delimiter = '|';
    layout->separator_offsets = NEW(size_t, field_count);
    line = begin;
    for (int kind = IPAC_NAMES; kind < line_count; kind++, line = text_line_skip(line))
        read_ipac_line(file, line, kind, layout->separator_offsets);
    *row = first_row;
    return true;
}

struct numbered_comment {
    size_t number; /* 0 if the line is not a numbered comment. */
    struct text_field name, unit;
};

static struct numbered_comment parse_numbered_comment(const char *line)
{
    const char *digits = line + strspn(line, "# \t");
    const char *blank = digits + strspn(digits, "0123456789");
    const char *name = blank + strspn(blank, " \t");
    if (*line != '#' || blank == digits || name == blank || !isalpha((unsigned char)*name))
        return (struct numbered_comment){};
    const char *name_end = name + strcspn(name, " \t\r\n"), *line_end = text_line_skip(line) - 1;
    while (line_end > name_end && text_is_blank(line_end[-1]))
        line_end--;
    const char *bracket =
        line_end[-1] == ']' ? memrchr(name_end, '[', line_end - name_end) : nullptr;
    return (struct numbered_comment){strtoul(digits, nullptr, 10),
                                     {name, name_end},
                                     bracket ? (struct text_field){bracket + 1, line_end - 1}
                                             : (struct text_field){line_end, line_end}};
}

/* Adds the columns of `comment` until the file has `column_count`. */
static void add_numbered_columns(struct table_file *file, const struct numbered_comment *comment,
                                 size_t column_count)
{
    const size_t width = column_count - file->column_names.count;
    for (size_t i = 0; i < width; i++) {
        char *name = string_format("%.*s", (int)(comment->name.end - comment->name.begin),
                                   comment->name.begin);
        if (width > 1)
            string_append(&name, "[%zu]", i);
        file_column_set_unit(table_file_add_column(file, name), comment->unit.begin,
                             comment->unit.end);
    }
}

bool text_header_read_sextractor(struct table_file *file, const char *begin, const char *end,
                                 const char **header_end, const char **row)
{
    const char *first_row = find_row(begin, end);
    struct numbered_comment previous = {};
    for (const char *line = begin; line < first_row; line = text_line_skip(line)) {
        const struct numbered_comment comment = parse_numbered_comment(line);
        if (comment.number == 0 || (previous.number == 0 && comment.number != 1))
            continue;
        if (comment.number <= previous.number || comment.number > MAX_COLUMN_COUNT)
            return false;
        add_numbered_columns(file, &previous, comment.number - 1);
        previous = comment;
        *header_end = text_line_skip(line);
    }
    const size_t field_count = first_row < end
                                   ? text_line_count_fields(file->context->isa, first_row, ' ')
                                   : previous.number;
    if (previous.number < 2 || field_count < previous.number || field_count > MAX_COLUMN_COUNT)
        return false;
    add_numbered_columns(file, &previous, field_count);
    *row = first_row;
    return true;
}
