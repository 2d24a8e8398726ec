/* Comma-separated values: a header line, then the rows. NaN is written as an empty field. Most
 * readers reject comments, so the metadata go into a second file, PATH.json. */
#include "export_writer.h"

#include <math.h>

#include "galmap/core/number_text.h"
#include "galmap/core/string.h"

struct csv_writer {
    struct export_file file;
    size_t size; /* Of the lines that have an offset so far. */
    size_t max_line_size;
};

/* Includes the separator. */
static size_t get_max_field_size(size_t text_length)
{
    return 2 * text_length + sizeof "\"'\"";
}

/* Returns the end of the field. A leading apostrophe keeps a spreadsheet from evaluating the user's
 * text as a formula. */
static char *format_text(char *end, const char *text, size_t length)
{
    bool needs_quotes = false;
    for (size_t i = 0; i < length; i++)
        needs_quotes |= text[i] == ',' || text[i] == '"' || text[i] == '\r' || text[i] == '\n';
    if (needs_quotes)
        *end++ = '"';
    if (length > 0 && strchr("=+-@\t\r", *text))
        *end++ = '\'';
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '"')
            *end++ = '"';
        *end++ = text[i];
    }
    if (needs_quotes)
        *end++ = '"';
    return end;
}

/* The caller frees it. */
static char *format_header(const struct table *schema)
{
    char *header = string_format("%s", "");
    for (size_t i = 0; i < schema->column_count; i++) {
        const struct column *column = &schema->columns[i];
        const size_t field_count = column->quantity.type == TYPE_TEXT ? 1 : column->width;
        for (size_t k = 0; k < field_count; k++) {
            AUTO_FREE char *name = field_count > 1
                                       ? string_format("%s_%zu", column->quantity.name, k)
                                       : string_format("%s", column->quantity.name);
            AUTO_FREE char *field = NEW(char, get_max_field_size(strlen(name)));
            *format_text(field, name, strlen(name)) = '\0';
            string_append(&header, "%s%s", *header ? "," : "", field);
        }
    }
    string_append(&header, "\n");
    return header;
}

/* Each value is followed by a comma. Returns the end of the text. */
static char *format_values(char *end, const struct column *column, size_t row)
{
    if (column->quantity.type == TYPE_TEXT) {
        const char *text = (const char *)column->data + row * column->width;
        end = format_text(end, text, strnlen(text, column->width));
        *end++ = ',';
        return end;
    }
    for (size_t i = row * column->width; i < (row + 1) * column->width; i++) {
        const double value = table_view_get_value(column, i);
        if (column->quantity.type == TYPE_INT64)
            end = format_int64(end, ((const int64_t *)column->data)[i]);
        else if (!isnan(value))
            end = column->quantity.type == TYPE_FLOAT ? format_float(end, (float)value)
                                                      : format_double(end, value);
        *end++ = ',';
    }
    return end;
}

static bool write_batch(void *state, const struct selected_batch *batch, struct error *error)
{
    struct csv_writer *writer = state;
    char *text = scratch_reserve(batch->scratch, batch->table.row_count, writer->max_line_size),
         *end = text;
    for (size_t row = 0; row < batch->table.row_count; row++) {
        char *line = end;
        for (size_t i = 0; i < batch->table.column_count; i++)
            end = format_values(end, &batch->table.columns[i], row);
        if (end == line + 1) /* Readers would skip a blank line. */
            end = mempcpy(line, "\"\",", 3);
        end[-1] = '\n';
    }
    if (!selected_batch_begin_ordered_section(batch))
        return false;
    const size_t offset = writer->size;
    writer->size += end - text;
    selected_batch_end_ordered_section(batch);
    return export_file_write_bytes(&writer->file, text, end - text, offset, error);
}

static void csv_writer_free(struct csv_writer *writer)
{
    export_file_free(&writer->file);
}

bool csv_write_export(const struct export_job *job, struct error *error)
{
    const struct table *schema = &job->schema;
    AUTO_FREE char *header = format_header(schema);
    AUTO_FREE char *json = metadata_format_json(job->metadata, schema);
    AUTO_FREE char *json_path = string_format("%s.json", job->path);
    AUTO_CLEANUP(csv_writer_free) struct csv_writer writer = {.size = strlen(header)};
    for (size_t i = 0; i < schema->column_count; i++)
        writer.max_line_size += schema->columns[i].quantity.type == TYPE_TEXT
                                    ? get_max_field_size(schema->columns[i].width)
                                    : schema->columns[i].width * (MAX_FORMATTED_NUMBER_LENGTH + 1);
    return export_file_create(job, &writer.file, error) &&
           export_file_write_bytes(&writer.file, header, strlen(header), 0, error) &&
           row_selection_copy_rows(job->selection, schema->column_count, write_batch, &writer,
                                   error) &&
           temporary_file_write_atomically(job->context, json_path, json, strlen(json), error) &&
           export_file_commit(&writer.file, error);
}
