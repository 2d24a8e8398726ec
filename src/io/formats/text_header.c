#include "text_header.h"

#include <ctype.h>
#include <string.h>

#include "astropy_metadata.h"
#include "galmap/core/number_text.h"
#include "galmap/core/string.h"
#include "text_header_dialects.h"

/* In descending order of preference. */
static const char DELIMITERS[] = ",;\t| ";

struct header_search {
    enum isa isa;
    /* Without column numbers, which a row of numbers would match; with FLUX for FLUX[0]. */
    struct string_list expected_names;
    size_t max_column_number; /* Among the expected names, or 0. */
    const char *begin, *end;  /* Whole lines. */
};

/* The result of splitting one line at one delimiter. */
struct delimiter_candidate {
    const char *line; /* After any leading comment marker. */
    char delimiter;
    size_t field_count, expected_name_count, number_count;
};

/* Removes a leading comment marker and a trailing column number: "#mvir(10)" gives "mvir". */
static struct text_field get_column_name(const char *start, char delimiter)
{
    struct text_field name = text_line_get_field(start, delimiter);
    while (name.begin < name.end && (*name.begin == '#' || *name.begin == ' '))
        name.begin++;
    if (name.end - name.begin < 4 || name.end[-1] != ')')
        return name;
    const char *cursor = name.end - 2;
    while (cursor > name.begin && isdigit((unsigned char)*cursor))
        cursor--;
    if (*cursor == '(' && cursor > name.begin && cursor < name.end - 2)
        name.end = cursor;
    return name;
}

static struct delimiter_candidate split_line(const struct header_search *search, const char *line,
                                             char delimiter)
{
    const struct string_list *expected = &search->expected_names;
    if (!text_line_is_row(line) && line[strspn(line, " \t")] == '#')
        line += strspn(line, "# \t");
    struct delimiter_candidate candidate = {line, delimiter,
                                            text_line_count_fields(search->isa, line, delimiter)};
    const size_t field_count = MIN(candidate.field_count, (size_t)MAX_COLUMN_COUNT);
    for (size_t i = 0; i < field_count; i++, line = text_line_skip_field(line, delimiter)) {
        const struct text_field name = get_column_name(line, delimiter);
        bool is_expected = false;
        for (size_t k = 0; k < expected->count && !is_expected; k++)
            is_expected = is_equivalent_column_name(name.begin, name.end, expected->items[k]);
        candidate.expected_name_count += is_expected;
        candidate.number_count += !is_expected && parse_double(name.begin, name.end, &(double){0});
    }
    return candidate;
}

/* Whether some delimiter gives numbers in at least half of the fields, and no expected name. */
static bool is_numeric_line(const struct header_search *search, const char *line)
{
    for (const char *delimiter = DELIMITERS; *delimiter; delimiter++) {
        const struct delimiter_candidate candidate = split_line(search, line, *delimiter);
        if (candidate.number_count && 2 * candidate.number_count >= candidate.field_count &&
            !candidate.expected_name_count)
            return true;
    }
    return false;
}

/* The delimiter that gives `row` as many fields as the header, or 0. */
static char find_row_delimiter(const struct header_search *search, const char *row,
                               const struct delimiter_candidate *header)
{
    const char delimiters[] = {header->delimiter, ' ', ',', ';', '\t'};
    for (size_t i = 0; i < sizeof delimiters; i++)
        if (text_line_count_fields(search->isa, row, delimiters[i]) == header->field_count)
            return delimiters[i];
    return 0;
}

static bool is_horizontal_rule(const char *line)
{
    return line[strspn(line, "-=+| \t\r")] == '\n' && strspn(line, "-=+| ") > 2;
}

/* Consistent Trees writes a lone integer, its tree count, before the comment that starts the first
 * tree. If nothing follows, the count is 0. */
static bool is_tree_count(const char *line, const char *end)
{
    const char *cursor = line + strspn(line, " \t");
    cursor += strspn(cursor, "0123456789");
    if (cursor[strspn(cursor, " \t\r")] != '\n')
        return false;
    const char *next_line = text_line_skip(line);
    while (next_line < end && (*next_line == '\n' || *next_line == '\r'))
        next_line++;
    return next_line < end ? *next_line == '#' : line[strspn(line, " \t0\r")] == '\n';
}

/* Skips comments, horizontal rules and at most one tree count after the header. */
static const char *find_first_row(const struct delimiter_candidate *header, const char *end)
{
    const char *line = text_line_skip(header->line);
    for (bool allows_tree_count = header->field_count > 1; line < end;
         line = text_line_skip(line)) {
        if (!text_line_is_row(line) || is_horizontal_rule(line))
            continue;
        if (!allows_tree_count || !is_tree_count(line, end))
            break;
        allows_tree_count = false;
    }
    return line;
}

/* A comment may also mention the columns. The number of expected names dominates the score; ties go
 * to a line with as many fields as `row`, which may be nullptr, and then to an uncommented line. */
static size_t score_candidate(const struct header_search *search,
                              const struct delimiter_candidate *candidate, const char *row)
{
    if (!candidate->expected_name_count)
        return 0;
    const bool matches_row = row && find_row_delimiter(search, row, candidate);
    return 4 * candidate->expected_name_count + 2 * (size_t)matches_row +
           text_line_is_row(candidate->line);
}

/* The first numeric row that follows a line with an expected name, or search->end. */
static const char *find_first_numeric_row(const struct header_search *search)
{
    const char *line = search->begin;
    for (bool has_seen_name = false; line < search->end; line = text_line_skip(line)) {
        if (has_seen_name && text_line_is_row(line) && is_numeric_line(search, line))
            break;
        for (const char *delimiter = DELIMITERS; *delimiter && !has_seen_name; delimiter++)
            has_seen_name = split_line(search, line, *delimiter).expected_name_count > 0;
    }
    return line;
}

/* The last candidate of the highest score. Its `line` is nullptr if there is none. */
static struct delimiter_candidate select_header(const struct header_search *search)
{
    const char *row = find_first_numeric_row(search);
    struct delimiter_candidate header = {};
    size_t best_score = 1;
    for (const char *line = search->begin; line < row; line = text_line_skip(line))
        for (size_t i = strlen(DELIMITERS); i-- > 0;) {
            const struct delimiter_candidate candidate = split_line(search, line, DELIMITERS[i]);
            const size_t score =
                score_candidate(search, &candidate, row < search->end ? row : nullptr);
            if (score >= best_score && (candidate.field_count > 1 || DELIMITERS[i] == ' ')) {
                best_score = score;
                header = candidate;
            }
        }
    return header;
}

/* Lines above the header are skipped, so a row among them would be lost. */
static bool has_row_above_header(const struct header_search *search,
                                 const struct delimiter_candidate *header)
{
    for (const char *line = search->begin; line < header->line && header->field_count > 1;
         line = text_line_skip(line)) {
        const struct delimiter_candidate candidate = split_line(search, line, header->delimiter);
        if (text_line_is_row(line) && candidate.field_count == header->field_count &&
            2 * candidate.number_count > candidate.field_count)
            return true;
    }
    return false;
}

static void add_column_names(struct table_file *file, const struct delimiter_candidate *header)
{
    const char *start = header->line;
    for (size_t i = 0; i < header->field_count; i++) {
        const struct text_field name = get_column_name(start, header->delimiter);
        table_file_add_column(file,
                              string_format("%.*s", (int)(name.end - name.begin), name.begin));
        start = text_line_skip_field(start, header->delimiter);
    }
}

static bool apply_header(struct table_file *file, const struct header_search *search,
                         const struct delimiter_candidate *header, struct text_layout *layout,
                         const char **row, struct error *error)
{
    if (has_row_above_header(search, header))
        return error_set(error,
                         "%s: there are rows of numbers above the header; move it to the top",
                         file->path);
    if (!text_header_check_column_count(file, header->field_count, error))
        return false;
    add_column_names(file, header);
    *row = find_first_row(header, search->end);
    layout->delimiter = header->delimiter;
    if (*row < search->end && find_row_delimiter(search, *row, header))
        layout->delimiter = find_row_delimiter(search, *row, header);
    return true;
}

/* The split of `line` that gives the most numbers. */
static struct delimiter_candidate split_row(const struct header_search *search, const char *line)
{
    struct delimiter_candidate best = split_line(search, line, ' ');
    for (size_t i = strlen(DELIMITERS) - 1; i-- > 0;) {
        const struct delimiter_candidate candidate = split_line(search, line, DELIMITERS[i]);
        if (candidate.field_count > 1 && candidate.number_count >= best.number_count)
            best = candidate;
    }
    return best;
}

/* Whether the fields are 0, 1, 2, ... or 1, 2, 3, ..., which pandas writes as default names. The
 * first may be empty, for its index. */
static bool is_numbered_header(const struct delimiter_candidate *line)
{
    const char *start = line->line;
    int64_t previous = -1, number;
    for (size_t i = 0; i < line->field_count; i++) {
        const struct text_field field = text_line_get_field(start, line->delimiter);
        start = text_line_skip_field(start, line->delimiter);
        if (i == 0 && field.begin == field.end)
            continue;
        if (memchr(field.begin, '.', field.end - field.begin) ||
            !parse_int64(field.begin, field.end, &number) ||
            (number != previous + 1 && (i > 0 || number != 1)))
            return false;
        previous = number;
    }
    return line->field_count > 2;
}

/* For columns that are named by number: the first uncommented line that has a number. Its `line`
 * is nullptr if there is none. */
static struct delimiter_candidate find_unnamed_row(const struct header_search *search)
{
    for (const char *line = search->begin; line < search->end; line = text_line_skip(line)) {
        if (!text_line_is_row(line))
            continue;
        const struct delimiter_candidate row = split_row(search, line);
        if (row.number_count > 0)
            return row;
    }
    return (struct delimiter_candidate){};
}

/* A comment in a file without a header may happen to contain an expected name. */
static bool is_header_of_row(const struct delimiter_candidate *header,
                             const struct delimiter_candidate *row)
{
    return header->line < row->line ? header->field_count == row->field_count
                                    : header->line == row->line || header->line[-1] == '\n';
}

/* Sets the columns, the delimiter and the first row of a file with one header line or none. */
static bool apply_generic_header(struct table_file *file, const struct header_search *search,
                                 const struct delimiter_candidate *header,
                                 const struct table_reader_options *options,
                                 struct text_layout *layout, const char **row, struct error *error)
{
    const struct delimiter_candidate unnamed =
        search->max_column_number ? find_unnamed_row(search) : (struct delimiter_candidate){};
    if (header->line && (!unnamed.line || is_header_of_row(header, &unnamed)))
        return apply_header(file, search, header, layout, row, error);
    if (!unnamed.line)
        return table_file_set_missing_columns_error(file, options, error);
    /* A number beyond the last column can only be a name, such as a wavelength. */
    if (is_numbered_header(&unnamed) || search->max_column_number > unnamed.field_count)
        return apply_header(file, search, &unnamed, layout, row, error);
    if (!text_header_check_column_count(file, unnamed.field_count, error))
        return false;
    for (size_t i = 0; i < unnamed.field_count; i++)
        table_file_add_column(file, string_format("%zu", i + 1));
    layout->delimiter = unnamed.delimiter;
    *row = unnamed.line;
    return true;
}

static bool read_ecsv_units(struct table_file *file, const char *begin, const char *end,
                            struct error *error)
{
    AUTO_FREE char *yaml = NEW(char, end - begin + 1);
    char *cursor = yaml;
    for (const char *line = begin; line < end; line = text_line_skip(line))
        if (!strncmp(line, "# ", 2))
            cursor = mempcpy(cursor, line + 2, text_line_skip(line) - line - 2);
    *cursor = '\0';
    return astropy_metadata_set_units(file, yaml, "", error);
}

/* The first uncommented line has the names, and the YAML above it has the units. */
static bool apply_ecsv_header(struct table_file *file, struct header_search search,
                              const struct table_reader_options *options,
                              struct text_layout *layout, const char **row, struct error *error)
{
    const char *begin = search.begin;
    while (search.begin < search.end && !text_line_is_row(search.begin))
        search.begin = text_line_skip(search.begin);
    if (search.begin < search.end) {
        const bool has_commas = text_line_count_fields(search.isa, search.begin, ',') > 1;
        const struct delimiter_candidate header =
            split_line(&search, search.begin, has_commas ? ',' : ' ');
        if (!apply_header(file, &search, &header, layout, row, error))
            return false;
    }
    return table_file_count_expected_columns(file, options) > 0
               ? read_ecsv_units(file, begin, search.begin, error)
               : table_file_set_missing_columns_error(file, options, error);
}

static bool apply_any_header(struct table_file *file, struct header_search search,
                             const struct table_reader_options *options, struct text_layout *layout,
                             const char **row, struct error *error)
{
    if (text_header_read_ipac(file, search.begin, search.end, layout, row))
        return table_file_count_expected_columns(file, options) > 0 ||
               table_file_set_missing_columns_error(file, options, error);
    if (!strncmp(search.begin, "# %ECSV", 7))
        return apply_ecsv_header(file, search, options, layout, row, error);
    const struct delimiter_candidate header = select_header(&search);

    /* Numbered comments may also just describe the columns of an ordinary header. */
    const char *numbered_end;
    if (text_header_read_sextractor(file, search.begin, search.end, &numbered_end, row) &&
        table_file_count_expected_columns(file, options) > 0 &&
        (!header.line || header.line < numbered_end ||
         header.field_count != file->column_names.count)) {
        layout->delimiter = ' ';
        return true;
    }
    table_file_clear_columns(file);
    return apply_generic_header(file, &search, &header, options, layout, row, error);
}

bool text_header_detect_layout(struct table_file *file, const char *text, size_t size,
                               const struct table_reader_options *options,
                               struct text_layout *layout, struct error *error)
{
    const size_t bom_size = strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3;
    AUTO_CLEANUP(memory_pool_free) struct memory_pool pool = {};
    const char **names =
        memory_pool_add_block(&pool, NEW(const char *, 2 * options->expected_name_count));
    struct header_search search = {file->context->isa, {0, names}, 0, text + bom_size, text + size};
    for (size_t i = 0; i < options->expected_name_count; i++) {
        const char *name = options->expected_names[i], *bracket = find_component_suffix(name);
        if (bracket) {
            names[search.expected_names.count++] = name;
            name = memory_pool_add_block(&pool, string_format("%.*s", (int)(bracket - name), name));
        }
        search.max_column_number = MAX(search.max_column_number, parse_column_number(name));
        if (!parse_column_number(name))
            names[search.expected_names.count++] = name;
    }
    const char *row = search.end;
    if (!apply_any_header(file, search, options, layout, &row, error))
        return false;
    layout->column_count = file->column_names.count;
    layout->header_size = row - text;
    for (const char *cursor = text; cursor < row; cursor++)
        layout->header_line_count += *cursor == '\n';
    return true;
}
