/* Text tables, plain or gzipped: from bytes on disk to chunks of whole lines. */
#include "text_table.h"

#include <string.h>

#include "galmap/core/number_text.h"
#include "gzip_reader.h"
#include "text_header.h"

constexpr int MAX_LINE_BYTES = 1 << 20;
constexpr int MAX_HEADER_BYTES = 4 << 20;

constexpr int MIN_READ_AHEAD_BYTES = 2048;
constexpr int MAX_SAMPLED_ROW_COUNT = 1000;

struct text_table {
    bool has_cr_line_endings;
    struct text_layout layout;
    /* Read past the end of a chunk. It usually completes the last line without a second read. */
    int64_t read_ahead_size;
};

/* As file_read_bytes, with line endings converted to '\n'. */
static ssize_t read_text(const struct table_file *file, int64_t offset, char *bytes, size_t size,
                         struct error *error)
{
    const struct text_table *table = file->state;
    const ssize_t read_size = table_file_read_bytes(file, offset, bytes, size, error);
    for (ssize_t i = 0; table->has_cr_line_endings && i < read_size; i++)
        if (bytes[i] == '\r')
            bytes[i] = '\n';
    return read_size;
}

static bool set_line_length_error(const struct table_file *file, struct error *error)
{
    return error_set(error, "%s: has a line longer than the limit of %d MB; is it a text table?",
                     file->path, MAX_LINE_BYTES >> 20);
}

/* The kinds of field in the first rows of a column. */
struct field_kinds {
    bool has_integer, has_real, has_boolean, has_list, has_word;
};

static void classify_field(struct text_field field, struct file_column_info *column,
                           struct field_kinds *kinds)
{
    double value;
    if (field_is_missing(field, column->null_text))
        return;
    if (parse_double(field.begin, field.end, &value)) {
        const char *digits = field.begin + (*field.begin == '-' || *field.begin == '+');
        const bool is_integer = digits + strspn(digits, "0123456789") == field.end;
        *(is_integer ? &kinds->has_integer : &kinds->has_real) = true;
        column->has_fractions |= value != 0 && value != 1 && !is_integer;
    } else if (field_parse_boolean(field, &(bool){})) {
        kinds->has_boolean = true;
    } else {
        *(*field.begin == '[' && field.end[-1] == ']' ? &kinds->has_list : &kinds->has_word) = true;
    }
}

/* Infers the columns' types and the file's row count from whole lines, from the first row on. */
static void sample_rows(struct table_file *file, char *lines, size_t size, bool is_whole_file)
{
    struct text_table *table = file->state;
    const struct text_layout *layout = &table->layout;
    AUTO_FREE struct field_kinds *kinds = NEW_ZEROED(struct field_kinds, layout->column_count);
    text_line_insert_delimiters(layout, lines, size);
    int64_t row_count = 0, max_line_size = 0;
    for (const char *line = lines; line < lines + size; line = text_line_skip(line)) {
        max_line_size = MAX(max_line_size, text_line_skip(line) - line);
        if (!text_line_is_row(line) || ++row_count > MAX_SAMPLED_ROW_COUNT ||
            text_line_count_fields(file->context->isa, line, layout->delimiter) <
                layout->column_count)
            continue;
        const char *start = line;
        for (size_t i = 0; i < layout->column_count; i++) {
            classify_field(text_line_get_field(start, layout->delimiter), &file->columns[i],
                           &kinds[i]);
            start = text_line_skip_field(start, layout->delimiter);
        }
    }
    for (size_t i = 0; i < layout->column_count; i++) {
        struct file_column_info *column = &file->columns[i];
        if (kinds[i].has_word)
            column->type = TYPE_TEXT;
        else if (kinds[i].has_list)
            column->width = VARIABLE_WIDTH;
        else if (!kinds[i].has_real && kinds[i].has_integer != kinds[i].has_boolean)
            column->type = kinds[i].has_integer ? TYPE_INT64 : TYPE_UINT8;
    }
    table->read_ahead_size = MIN(MIN_READ_AHEAD_BYTES + 2 * max_line_size, MAX_LINE_BYTES);
    const double ratio = file->gzip ? gzip_reader_get_ratio(file->gzip) : 1;
    file->header_line_count = layout->header_line_count;
    file->data_size =
        MAX((int64_t)((double)file->version.size * ratio) - (int64_t)layout->header_size, 1);
    file->row_count = is_whole_file ? row_count : (file->data_size / (int64_t)size + 1) * row_count;
}

/* Searches the first `max_size` bytes for the header and one row. If a longer search could succeed,
 * returns false without setting `error`. */
static bool find_header(struct table_file *file, const struct table_reader_options *options,
                        size_t max_size, struct error *error)
{
    struct text_table *table = file->state;
    AUTO_FREE char *text = NEW_ZEROED(char, max_size + 1 + TEXT_PADDING_BYTES);
    ssize_t size = read_text(file, 0, text, max_size, error);
    const bool is_whole_file = size < (ssize_t)max_size;
    if (size > 0 && !memchr(text, '\n', size) && memchr(text, '\r', size)) {
        table->has_cr_line_endings = true;
        size = read_text(file, 0, text, max_size, error);
    }
    if (size < 0)
        return false;
    if (is_whole_file)
        text[size++] = '\n';
    const char *last_newline = memrchr(text, '\n', size);
    const size_t lines_size = last_newline ? last_newline + 1 - text : 0;
    table_file_clear_columns(file);
    free(table->layout.separator_offsets);
    table->layout = (struct text_layout){};
    struct error search_error = {};
    if (!last_newline)
        set_line_length_error(file, &search_error);
    else if (text_header_detect_layout(file, text, lines_size, options, &table->layout,
                                       &search_error) &&
             !is_whole_file && table->layout.header_size == lines_size)
        error_set(&search_error, "%s: has no row within the limit of its first %d MB", file->path,
                  MAX_HEADER_BYTES >> 20);
    if (is_whole_file || max_size == MAX_HEADER_BYTES)
        error_merge(error, &search_error);
    if (search_error.status)
        return false;
    const size_t header_size = table->layout.header_size;
    sample_rows(file, text + header_size, lines_size - header_size, is_whole_file);
    return true;
}

static bool open_text_table(struct table_file *file, const struct table_reader_options *options,
                            struct error *error)
{
    file->state = NEW_ZEROED(struct text_table, 1);
    return find_header(file, options, TEXT_CHUNK_BYTES, error) ||
           (!error->status && find_header(file, options, MAX_HEADER_BYTES, error));
}

static void close_text_table(struct table_file *file)
{
    struct text_table *table = file->state;
    free(table->layout.separator_offsets);
    free(table);
}

const struct table_format text_table_format = {open_text_table, nullptr, close_text_table,
                                               .is_text = true};

/* Reads from the byte before the chunk, which shows whether a line starts at its first byte. */
static bool load_chunk(const struct table_file *file, const struct text_chunk *chunk,
                       struct text_buffer *buffer, struct error *error)
{
    const struct text_table *table = file->state;
    const int64_t offset = (int64_t)table->layout.header_size + chunk->offset - 1;
    if (!buffer->bytes)
        buffer->bytes = NEW(char, TEXT_CHUNK_BYTES + MAX_LINE_BYTES + 3 + TEXT_PADDING_BYTES);
    char *bytes = buffer->bytes;
    buffer->lines = nullptr;
    bytes[0] = '\n';
    const int64_t virtual_size = offset < 0; /* A file without a header has no byte before it. */
    for (int64_t read_ahead = table->read_ahead_size;; read_ahead = MAX_LINE_BYTES + 1) {
        const int64_t requested_size = chunk->size + 1 + read_ahead;
        ssize_t size = read_text(file, offset + virtual_size, bytes + virtual_size,
                                 requested_size - virtual_size, error);
        if (size < 0)
            return false;
        size += virtual_size;
        /* The byte before a first row may belong to a byte-order mark. */
        if (chunk->offset == 0 && size > 0)
            bytes[0] = '\n';
        buffer->is_last = size <= chunk->size + 1;
        if (size < requested_size && (size == 0 || bytes[size - 1] != '\n'))
            bytes[size++] = '\n';
        const ssize_t last_index = MIN(chunk->size, size - 1);
        const char *last_newline = memchr(bytes + last_index, '\n', size - last_index);
        const char *previous_newline = memrchr(bytes, '\n', last_index);
        if (last_newline &&
            (!previous_newline || last_newline - previous_newline <= MAX_LINE_BYTES + 1)) {
            char *lines = bytes + (text_line_skip(bytes) - bytes);
            *buffer = (struct text_buffer){bytes,
                                           lines,
                                           last_newline + 1 - lines,
                                           {chunk->offset, chunk->size},
                                           buffer->is_last};
            text_line_insert_delimiters(&table->layout, lines, buffer->size);
            return true;
        }
        if (read_ahead > MAX_LINE_BYTES)
            return set_line_length_error(file, error);
    }
}

bool text_table_parse_chunk(const struct table_file *file, struct text_chunk *chunk,
                            const struct row_selection *selection, struct text_buffer *buffer,
                            struct error *error)
{
    chunk->row_count = chunk->line_count = 0;
    const bool is_loaded = buffer->lines && buffer->chunk_bytes.first == chunk->offset &&
                           buffer->chunk_bytes.count == chunk->size;
    if (!is_loaded && !load_chunk(file, chunk, buffer, error))
        return false;
    chunk->is_last = buffer->is_last;
    return text_chunk_parse_rows(file, buffer->lines, buffer->size,
                                 &((const struct text_table *)file->state)->layout, selection,
                                 chunk, error);
}

int64_t text_table_find_line(const struct table_file *file, struct text_chunk chunk, int64_t row)
{
    struct text_buffer buffer = {};
    chunk.first_row = 0;
    text_table_parse_chunk(file, &chunk, &(struct row_selection){{0, row + 1}}, &buffer,
                           &(struct error){});
    free(buffer.bytes);
    return chunk.line_count;
}
