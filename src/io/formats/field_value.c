#include "field_value.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <strings.h>

#include "galmap/core/number_text.h"

constexpr int MAX_QUOTED_FIELD_LENGTH = 60; /* In an error message. */
constexpr int64_t MIN_INEXACT_DOUBLE = 1LL << 53;
constexpr int DEFAULT_SIGNIFICANT_DIGIT_COUNT = 6; /* Of printf's %g, and of spreadsheets. */

static bool is_equal(struct text_field field, const char *text)
{
    const size_t length = field.end - field.begin;
    return length == strlen(text) && !strncasecmp(field.begin, text, length);
}

bool field_is_missing(struct text_field field, const char *null_text)
{
    static const char *const markers[] = {"", "NA", "N/A", "#N/A", "null", "none", "--"};
    for (size_t i = 0; i < COUNT_OF(markers); i++)
        if (is_equal(field, markers[i]))
            return true;
    return null_text && is_equal(field, null_text);
}

bool field_parse_boolean(struct text_field field, bool *value)
{
    *value = is_equal(field, "true") || is_equal(field, "t");
    return *value || is_equal(field, "false") || is_equal(field, "f");
}

static int get_quoted_length(struct text_field field)
{
    return (int)MIN(field.end - field.begin, MAX_QUOTED_FIELD_LENGTH);
}

static bool set_syntax_error(struct text_field field, const struct column_request *request,
                             struct error *error)
{
    const int length = get_quoted_length(field);
    bool is_numeric = true;
    for (int i = 0; i < length; i++)
        is_numeric &= strchr("+-0123456789.,eE", field.begin[i]) != nullptr;
    if (is_numeric && memchr(field.begin, ',', length))
        return error_set(error,
                         "'%.*s' in the column '%s' has a decimal comma or a thousands "
                         "separator; write numbers as 1234.5",
                         length, field.begin, request->name);
    return error_set(error, "'%.*s' in the column '%s' is not a %s; correct it or remove the row",
                     length, field.begin, request->name,
                     request->type == TYPE_INT64 ? "64-bit integer" : "number");
}

/* Whether the integer `value` was written in floating-point notation that may have dropped digits:
 * beyond the exact range of a double, or as 1.23457e+11. */
static bool is_rounded_integer(struct text_field field, int64_t value)
{
    int mantissa_digit_count = 0;
    bool is_floating_point = false;
    for (const char *cursor = field.begin; cursor < field.end; cursor++) {
        is_floating_point |= *cursor == '.' || isalpha((unsigned char)*cursor);
        if (isalpha((unsigned char)*cursor))
            break;
        mantissa_digit_count += isdigit((unsigned char)*cursor) != 0;
    }
    const double magnitude = fabs((double)value);
    return is_floating_point && (magnitude >= (double)MIN_INEXACT_DOUBLE ||
                                 (mantissa_digit_count >= DEFAULT_SIGNIFICANT_DIGIT_COUNT &&
                                  magnitude >= pow(10, mantissa_digit_count)));
}

static bool store_text(struct text_field field, const struct column_request *request, size_t index,
                       struct error *error)
{
    const size_t length = field.end - field.begin;
    if (length > request->text_width)
        return error_set(error,
                         "'%.*s' in the column '%s' is longer than the limit of %zu bytes; "
                         "shorten it",
                         get_quoted_length(field), field.begin, request->name, request->text_width);
    char *text = (char *)request->data + index * request->text_width;
    memset(mempcpy(text, field.begin, length), 0, request->text_width - length);
    return true;
}

bool field_store_null(const struct column_request *request, size_t index, struct error *error)
{
    if (request->type == TYPE_INT64)
        return error_set(error,
                         "the column '%s' has a null or masked value where an integer is "
                         "required; fill it in or remove the row",
                         request->name);
    if (request->type == TYPE_TEXT)
        memset((char *)request->data + index * request->text_width, 0, request->text_width);
    else
        field_store_double(request, index, NAN);
    return true;
}

bool field_store_value(struct text_field field, const struct file_column_info *column,
                       const struct column_request *request, size_t index, struct error *error)
{
    if (column->null_text && is_equal(field, column->null_text))
        return field_store_null(request, index, error);
    if (request->type == TYPE_TEXT)
        return store_text(field, request, index, error);
    int64_t *integer = request->type == TYPE_INT64 ? (int64_t *)request->data + index : nullptr;
    double value = 0;
    bool boolean;
    if (integer ? parse_int64(field.begin, field.end, integer)
                : parse_double(field.begin, field.end, &value)) {
        if (integer && is_rounded_integer(field, *integer))
            return error_set(error,
                             "'%.*s' in the column '%s' is a floating-point number whose precision "
                             "is too low for an exact integer; write it with all its digits",
                             get_quoted_length(field), field.begin, request->name);
    } else if (field_is_missing(field, nullptr)) {
        return field_store_null(request, index, error);
    } else if (column->has_fractions || !field_parse_boolean(field, &boolean)) {
        return set_syntax_error(field, request, error);
    } else if (integer) {
        *integer = boolean;
    } else {
        value = boolean;
    }
    if (!integer)
        field_store_double(request, index, value);
    return true;
}
