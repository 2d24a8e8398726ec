#include "text_chunk.h"

#include <math.h>
#include <string.h>

#include "galmap/core/number_text.h"

constexpr int MAX_INT64_DIGIT_COUNT = 19;

/* Skips blanks and quotes, and adds the quotes to *quote_count. */
static const char *skip_padding(const char *cursor, char delimiter, int *quote_count)
{
    for (; *cursor == '"' || (text_is_blank(*cursor) && !text_is_field_end(*cursor, delimiter));
         cursor++)
        *quote_count += *cursor == '"';
    return cursor;
}

/* As parse_double_prefix. */
static const char *parse_int64_prefix(const char *begin, int64_t *value)
{
    const char *digits = begin + (*begin == '-'), *cursor = digits;
    uint64_t magnitude = 0;
    for (; cursor < digits + MAX_INT64_DIGIT_COUNT && *cursor >= '0' && *cursor <= '9'; cursor++)
        magnitude = 10 * magnitude + (uint64_t)(*cursor - '0');
    *value = (int64_t)(digits == begin ? magnitude : -magnitude);
    return cursor > digits && magnitude <= INT64_MAX ? cursor : nullptr;
}

/* Parses a padded or long number, which the kernel does not, into element `index` of the data. */
static bool parse_plain_number(const char *start, const char *limit, char delimiter,
                               const struct column_request *request, size_t index)
{
    int64_t *integer = request->type == TYPE_INT64 ? (int64_t *)request->data + index : nullptr;
    double value = NAN;
    int quote_count = 0;
    const char *begin = skip_padding(start, delimiter, &quote_count);
    const char *end =
        integer ? parse_int64_prefix(begin, integer) : parse_double_prefix(begin, limit, &value);
    if (!end || !text_is_field_end(*skip_padding(end, delimiter, &quote_count), delimiter) ||
        quote_count % 2)
        return false;
    if (!integer)
        field_store_double(request, index, value);
    return true;
}

/* Narrows a list such as [1.5,2] or [1.5 2] to the requested element. */
static bool select_list_element(struct text_field *field, const struct column_request *request,
                                struct error *error)
{
    const bool is_list = field->end - field->begin > 1 && *field->begin == '[';
    const char *end = field->end - 1, *cursor = field->begin + 1;
    for (size_t i = 0; is_list && *end == ']' && (cursor += strspn(cursor, ", ")) < end; i++) {
        const char *element = cursor;
        cursor += strcspn(cursor, ", ]");
        if (i == request->component) {
            *field = (struct text_field){element, cursor};
            return true;
        }
    }
    return field_is_missing(*field, nullptr) ||
           error_set(error, "the column '%s' has no list with an element [%zu]; check the index",
                     request->name, request->component);
}

/* Rows whose fields have been located, and are parsed one column at a time. */
struct row_block {
    enum isa isa;
    const struct file_column_info *columns;
    const char *text, *text_end;
    char delimiter;
    size_t field_count;      /* The leading fields of each row that are located. */
    uint32_t *field_offsets; /* [field][TEXT_BLOCK_ROW_COUNT], into `text`. */
    int64_t output_index;    /* Of the first row, in each request's data. */
    size_t row_count;
    uint64_t blank_separated_mask; /* Bit i: row i of a tab-separated file has blanks instead. */
    int64_t line_numbers[TEXT_BLOCK_ROW_COUNT]; /* Within the chunk, from 1. */
};

static void store_values(const struct column_request *request, const struct row_block *block,
                         const double *values, uint64_t unparsed_mask)
{
    if (request->type == TYPE_FLOAT)
        for (size_t i = 0; i < block->row_count; i++)
            ((float *)request->data)[block->output_index + i] = (float)values[i];
    else if (request->type == TYPE_DOUBLE)
        memcpy((double *)request->data + block->output_index, values,
               block->row_count * sizeof *values);
    else
        for (size_t i = 0; i < block->row_count; i++)
            ((int64_t *)request->data)[block->output_index + i] =
                unparsed_mask >> i & 1 ? 0 : (int64_t)values[i];
}

/* As text_parse_fields, for quoted fields. */
static uint64_t parse_quoted_fields(const struct row_block *block, const uint32_t *offsets,
                                    enum text_precision precision, double *values)
{
    uint32_t content_offsets[TEXT_BLOCK_ROW_COUNT];
    for (size_t i = 0; i < TEXT_BLOCK_ROW_COUNT; i++)
        content_offsets[i] = offsets[i] + (block->text[offsets[i]] == '"');
    uint64_t unparsed_mask = KERNEL_CALL(block->isa, text_parse_fields)(
        block->text, '"', content_offsets, precision, values);
    for (size_t i = 0; i < block->row_count; i++) {
        const char *content = block->text + content_offsets[i];
        const char *quote =
            memchr(content, '"', MIN(block->text_end - content, TEXT_PADDING_BYTES));
        const bool is_fully_quoted =
            content_offsets[i] > offsets[i] && quote &&
            text_is_field_end(quote[1 + (quote[1] == '\r')], block->delimiter);
        unparsed_mask |= (uint64_t)!is_fully_quoted << i;
    }
    return unparsed_mask;
}

static const char *get_field_start(const struct row_block *block, size_t column_index, size_t row)
{
    return block->text + block->field_offsets[column_index * TEXT_BLOCK_ROW_COUNT + row];
}

/* Whether the kernel and parse_plain_number can be tried. */
static bool is_plain_column(const struct row_block *block, const struct bound_request *bound)
{
    const struct file_column_info *column = &block->columns[bound->column_index];
    return bound->request.type != TYPE_TEXT && !bound->has_mask && !column->null_text &&
           column->width == 1;
}

/* `field` has had all its outer quotes trimmed, and begins after `start`. Only one pair encloses
 * the value, in which two consecutive quotes denote one. */
static bool store_quoted_text(struct text_field field, const char *start,
                              const struct file_column_info *column,
                              const struct column_request *request, size_t index,
                              struct error *error)
{
    while (field.begin > start && field.begin[-1] == '"')
        field.begin--;
    while (*field.end == '"')
        field.end++;
    AUTO_FREE char *text = NEW(char, field.end - field.begin);
    size_t length = 0;
    const char *end = field.end - (field.end[-1] == '"');
    for (const char *cursor = field.begin + 1; cursor < end; cursor++) {
        text[length++] = *cursor;
        cursor += cursor[0] == '"' && cursor[1] == '"';
    }
    text[length] = '\0';
    return field_store_value((struct text_field){text, text + length}, column, request, index,
                             error);
}

/* The scalar fallback for a field that the kernel did not parse. */
static bool parse_field(const struct row_block *block, const struct bound_request *bound,
                        size_t row, struct error *error)
{
    const struct column_request *request = &bound->request;
    const struct file_column_info *column = &block->columns[bound->column_index];
    const char delimiter = (char)(block->blank_separated_mask >> row & 1 ? ' ' : block->delimiter);
    const char *start = get_field_start(block, bound->column_index, row);
    const size_t index = block->output_index + row;
    if (is_plain_column(block, bound) &&
        parse_plain_number(start, block->text_end, delimiter, request, index))
        return true;
    const bool is_list = column->width == VARIABLE_WIDTH;
    if (bound->has_mask) {
        struct text_field mask =
            text_line_get_field(get_field_start(block, bound->mask_column_index, row), delimiter);
        bool is_masked;
        if (is_list && !select_list_element(&mask, request, error))
            return false;
        if ((field_parse_boolean(mask, &is_masked) && is_masked) || *mask.begin == '1')
            return field_store_null(request, index, error);
    }
    struct text_field field = text_line_get_field(start, delimiter);
    if (request->type == TYPE_TEXT && !is_list && field.begin > start && field.begin[-1] == '"')
        return store_quoted_text(field, start, column, request, index, error);
    return (!is_list || select_list_element(&field, request, error)) &&
           field_store_value(field, column, request, index, error);
}

/* Returns a mask of the rows that the kernel did not parse. */
static uint64_t parse_with_kernel(const struct row_block *block, const struct bound_request *bound)
{
    const struct column_request *request = &bound->request;
    const enum text_precision precision = request->type == TYPE_FLOAT    ? TEXT_PRECISION_FLOAT
                                          : request->type == TYPE_DOUBLE ? TEXT_PRECISION_DOUBLE
                                                                         : TEXT_PRECISION_INTEGER;
    const uint32_t *offsets = block->field_offsets + bound->column_index * TEXT_BLOCK_ROW_COUNT;
    double values[TEXT_BLOCK_ROW_COUNT];
    const uint64_t unparsed_mask =
        block->text[offsets[0]] == '"'
            ? parse_quoted_fields(block, offsets, precision, values)
            : KERNEL_CALL(block->isa, text_parse_fields)(block->text, block->delimiter, offsets,
                                                         precision, values);
    store_values(request, block, values, unparsed_mask);
    return unparsed_mask | block->blank_separated_mask;
}

/* An invalid field truncates the block at its row, and replaces the error of any later row. */
static void parse_column(struct row_block *block, const struct bound_request *bound,
                         struct error *error)
{
    uint64_t unparsed_mask =
        is_plain_column(block, bound) ? parse_with_kernel(block, bound) : UINT64_MAX;
    struct error field_error; /* Its message buffer is too large to clear for every block. */
    field_error.status = STATUS_DONE;
    for (size_t i; unparsed_mask && (i = __builtin_ctzll(unparsed_mask)) < block->row_count;
         unparsed_mask &= unparsed_mask - 1)
        if (!parse_field(block, bound, i, &field_error)) {
            block->row_count = i;
            *error = field_error;
        }
}

/* For a row whose field count differs from the header's. Accepts a trailing delimiter or comment,
 * and blanks for some of the tabs. */
static bool check_field_count(struct row_block *block, const char *line, size_t field_count,
                              const struct text_layout *layout, struct error *error)
{
    if (field_count > layout->column_count) {
        const char *remainder = line;
        for (size_t i = 0; i < layout->column_count; i++)
            remainder = text_line_skip_field(remainder, layout->delimiter);
        if (!text_line_is_row(remainder))
            return true;
    }
    if (layout->delimiter == '\t' &&
        KERNEL_CALL(block->isa, text_find_fields)(block->text, &(uint32_t){line - block->text}, ' ',
                                                  block->field_offsets + block->row_count,
                                                  block->field_count) == layout->column_count) {
        block->blank_separated_mask |= 1ULL << block->row_count;
        return true;
    }
    return error_set(error, "the row has %zu field%s, but the header has %zu; %s", field_count,
                     field_count == 1 ? "" : "s", layout->column_count,
                     field_count < layout->column_count ? "is the line or the file truncated?"
                     : layout->delimiter == ',' ? "is there a decimal comma or an unquoted comma?"
                                                : "is a name missing from the header?");
}

/* Locates the fields of up to `max_row_count` rows from text[*offset] on, and stops at an invalid
 * row. */
static void fill_block(struct row_block *block, uint32_t *offset, size_t max_row_count,
                       const struct text_layout *layout, struct text_chunk *chunk,
                       struct error *error)
{
    block->row_count = block->blank_separated_mask = 0;
    while (block->row_count < max_row_count && block->text + *offset < block->text_end) {
        const char *line = block->text + *offset;
        const size_t field_count = KERNEL_CALL(block->isa, text_find_fields)(
            block->text, offset, block->delimiter, block->field_offsets + block->row_count,
            block->field_count);
        block->line_numbers[block->row_count] = ++chunk->line_count;
        if (!text_line_is_row(line))
            continue;
        if (field_count != layout->column_count &&
            !check_field_count(block, line, field_count, layout, error))
            return;
        block->row_count++;
    }
}

/* Skips lines until chunk->row_count reaches `row_count`. Returns the offset of the next line. */
static uint32_t skip_rows(const char *text, size_t size, int64_t row_count,
                          struct text_chunk *chunk)
{
    const char *line = text;
    for (; chunk->row_count < row_count && line < text + size; chunk->line_count++) {
        chunk->row_count += text_line_is_row(line);
        line = text_line_skip(line);
    }
    return (uint32_t)(line - text);
}

bool text_chunk_parse_rows(const struct table_file *file, const char *text, size_t size,
                           const struct text_layout *layout, const struct row_selection *selection,
                           struct text_chunk *chunk, struct error *error)
{
    /* The output index of the chunk's row 0, and the chunk's row at which the selection ends. */
    const int64_t output_index = chunk->first_row - selection->rows.first;
    const int64_t end_row = selection->rows.count - output_index;
    if (selection->request_count == 0) {
        skip_rows(text, size, end_row, chunk);
        return true;
    }
    uint32_t offset = skip_rows(text, size, -output_index, chunk);

    struct row_block block = {file->context->isa, file->columns, text, text + size,
                              layout->delimiter};
    for (size_t i = 0; i < selection->request_count; i++) {
        const struct bound_request *bound = &selection->requests[i];
        block.field_count =
            MAX(block.field_count, MAX(bound->column_index, bound->mask_column_index) + 1);
    }
    block.field_offsets =
        NEW(uint32_t, (block.field_count + TEXT_EXTRA_FIELD_COUNT) * TEXT_BLOCK_ROW_COUNT);
    memset(block.field_offsets, 0, block.field_count * TEXT_BLOCK_ROW_COUNT * sizeof(uint32_t));
    while (offset < size && chunk->row_count < end_row && !error->status) {
        block.output_index = output_index + chunk->row_count;
        fill_block(&block, &offset, (size_t)MIN(end_row - chunk->row_count, TEXT_BLOCK_ROW_COUNT),
                   layout, chunk, error);
        for (size_t i = 0; i < selection->request_count; i++)
            parse_column(&block, &selection->requests[i], error);
        chunk->row_count += (int64_t)block.row_count;
    }
    if (error->status)
        chunk->line_count = block.line_numbers[block.row_count];
    free(block.field_offsets);
    return !error->status;
}
