#include "galmap/io/id_column.h"

#include <ctype.h>

#include "galmap/core/hash_partition.h"
#include "galmap/core/number_text.h"

bool id_column_measure_width(struct id_column *column, bool is_text, struct error *error)
{
    column->text_width = 0;
    if (!column->name || !table_reader_has_column(column->reader, column->name) ||
        (!is_text && table_reader_describe_column(column->reader, column->name).type != TYPE_TEXT))
        return true;
    struct text_profile profile;
    if (!table_reader_measure_text(column->reader, column->name, &profile, error))
        return false;
    if (profile.first_missing_row >= 0)
        return table_reader_set_row_error(column->reader, profile.first_missing_row, error,
                                          "the id in the column '%s' is null; fill it in or "
                                          "remove the row",
                                          column->name);
    /* A few words among integers are more often a summary row or a rounded id than names. */
    if (!is_text && profile.word_count > 0 &&
        2 * profile.word_count < table_reader_get_row_count(column->reader))
        return table_reader_set_row_error(
            column->reader, profile.first_word_row, error,
            "the id in the column '%s' is not an integer, although most are; correct or remove the "
            "row or, if the ids are names, set `id_is_text: true`",
            column->name);
    column->text_width = profile.word_count == 0 && !is_text ? 0 : profile.width;
    return true;
}

int64_t id_compute_key(const char *text, size_t max_length)
{
    const size_t length = strnlen(text, max_length);
    bool is_plain_number =
        length == 1 || (length > 1 && text[0] != '+' && (text[0] != '0' || text[1] == '.'));
    uint64_t hash = hash_id((int64_t)length + 1);
    for (size_t i = 0; i < length; i++) {
        is_plain_number &= !isalpha((unsigned char)text[i]);
        hash = hash_id((int64_t)(hash + (unsigned char)text[i]));
    }
    int64_t value;
    return is_plain_number && parse_int64(text, text + length, &value) ? value : (int64_t)hash;
}

void id_compute_keys(const char *names, size_t text_width, size_t count, int64_t *keys)
{
    for (size_t i = 0; i < count; i++)
        keys[i] = id_compute_key(names + i * text_width, text_width);
}

bool id_column_read_keys(struct id_column column, struct range rows, int64_t *keys,
                         struct error *error)
{
    if (!column.name) {
        for (int64_t i = 0; i < rows.count; i++)
            keys[i] = rows.first + i;
        return true;
    }
    if (column.text_width == 0)
        return table_reader_read_rows(
            column.reader, rows, &(struct column_request){column.name, TYPE_INT64, keys}, 1, error);
    AUTO_FREE char *names = memory_new(rows.count, column.text_width);
    const struct column_request request = {column.name, TYPE_TEXT, names,
                                           .text_width = column.text_width};
    if (!table_reader_read_rows(column.reader, rows, &request, 1, error))
        return false;
    id_compute_keys(names, column.text_width, rows.count, keys);
    return true;
}
