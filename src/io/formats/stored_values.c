#include "stored_values.h"

#include <math.h>
#include <string.h>

#include "field_value.h"
#include "galmap/core/number_text.h"

constexpr uint64_t SIGN_BIT = 1ULL << 63;

/* FITS stores unsigned integers as signed ones with an offset. */
static bool is_offset_integer(const struct stored_type *type)
{
    return type->is_scaled && type->scale == 1 &&
           (type->zero == 0x1p63
                ? type->size == 8
                : type->size < 8 && fabs(type->zero) <= 0x1p32 && type->zero == rint(type->zero));
}

enum value_type stored_type_get_value_type(const struct stored_type *type)
{
    switch (type->kind) {
    case STORED_FLOAT:
        return type->size < sizeof(double) ? TYPE_FLOAT : TYPE_DOUBLE;
    case STORED_SIGNED:
    case STORED_UNSIGNED:
        return !type->is_scaled || is_offset_integer(type) ? TYPE_INT64 : TYPE_DOUBLE;
    case STORED_INTEGER_TEXT:
        return type->is_scaled ? TYPE_DOUBLE : TYPE_INT64;
    case STORED_BOOLEAN:
    case STORED_FITS_LOGICAL:
        return TYPE_UINT8;
    case STORED_STRING:
        return TYPE_TEXT;
    default:
        return TYPE_DOUBLE;
    }
}

/* The type of the stored bytes, apart from their order, if a request can have it; else TYPE_TEXT.
 */
static enum value_type get_plain_type(const struct stored_type *type)
{
    if (type->is_scaled || type->has_null_integer)
        return TYPE_TEXT;
    if (type->kind == STORED_FLOAT && type->size >= sizeof(float))
        return type->size == sizeof(float) ? TYPE_FLOAT : TYPE_DOUBLE;
    return type->kind == STORED_SIGNED && type->size == sizeof(int64_t) ? TYPE_INT64 : TYPE_TEXT;
}

bool stored_type_is_native(const struct stored_type *type, enum value_type value_type)
{
    return !type->is_byte_swapped && value_type != TYPE_TEXT && get_plain_type(type) == value_type;
}

[[gnu::always_inline]] static inline uint64_t load_bits(const char *bytes, size_t size,
                                                        bool is_byte_swapped)
{
    uint16_t bits16;
    uint32_t bits32;
    uint64_t bits64;
    switch (size) {
    case 1:
        return (unsigned char)*bytes;
    case 2:
        memcpy(&bits16, bytes, sizeof bits16);
        return is_byte_swapped ? __builtin_bswap16(bits16) : bits16;
    case 4:
        memcpy(&bits32, bytes, sizeof bits32);
        return is_byte_swapped ? __builtin_bswap32(bits32) : bits32;
    default:
        memcpy(&bits64, bytes, sizeof bits64);
        return is_byte_swapped ? __builtin_bswap64(bits64) : bits64;
    }
}

[[gnu::always_inline]] static inline double convert_float_bits(uint64_t bits, size_t size)
{
    union {
        uint16_t bits16;
        uint32_t bits32;
        uint64_t bits64;
        _Float16 float16;
        float float32;
        double float64;
    } value;
    if (size == 2) {
        value.bits16 = (uint16_t)bits;
        return (double)value.float16;
    }
    if (size == 4) {
        value.bits32 = (uint32_t)bits;
        return value.float32;
    }
    value.bits64 = bits;
    return value.float64;
}

/* Inlined with a constant `size`, so that the loops have no branch on it. */
[[gnu::always_inline]] static inline void decode_floats(const char *bytes, size_t stride,
                                                        size_t count, size_t size,
                                                        bool is_byte_swapped, enum value_type type,
                                                        void *data)
{
    if (type == TYPE_FLOAT)
        for (size_t i = 0; i < count; i++)
            ((float *)data)[i] = (float)convert_float_bits(
                load_bits(bytes + i * stride, size, is_byte_swapped), size);
    else
        for (size_t i = 0; i < count; i++)
            ((double *)data)[i] =
                convert_float_bits(load_bits(bytes + i * stride, size, is_byte_swapped), size);
}

/* The common conversions, which cannot fail. Returns false if it has none for these types. */
static bool decode_plain_values(const struct stored_values *values, const char *bytes,
                                enum value_type type, void *data)
{
    const enum value_type plain_type = get_plain_type(values->type);
    const size_t stride = values->stride, count = values->rows.count;
    const bool is_byte_swapped = values->type->is_byte_swapped;
    if (type == TYPE_INT64 && values->type->kind == STORED_SIGNED &&
        values->type->size == sizeof(int32_t) && !values->type->is_scaled &&
        !values->type->has_null_integer) {
        for (size_t i = 0; i < count; i++)
            ((int64_t *)data)[i] = (int32_t)load_bits(bytes + i * stride, 4, is_byte_swapped);
        return true;
    }
    if (plain_type == TYPE_TEXT || type == TYPE_TEXT ||
        (plain_type == TYPE_INT64) != (type == TYPE_INT64))
        return false;
    if (plain_type == type && !is_byte_swapped && stride == values->type->size)
        memcpy(data, bytes, count * stride);
    else if (plain_type == TYPE_FLOAT)
        decode_floats(bytes, stride, count, sizeof(float), is_byte_swapped, type, data);
    else if (plain_type == TYPE_DOUBLE)
        decode_floats(bytes, stride, count, sizeof(double), is_byte_swapped, type, data);
    else
        for (size_t i = 0; i < count; i++)
            ((int64_t *)data)[i] = (int64_t)load_bits(bytes + i * stride, 8, is_byte_swapped);
    return true;
}

/* The destination of one value. */
struct value_target {
    const struct file_column_info *column;
    const struct column_request *request;
    size_t index;
};

static bool store_text(const struct value_target *target, const char *begin, const char *end,
                       struct error *error)
{
    return field_store_value((struct text_field){begin, end}, target->column, target->request,
                             target->index, error);
}

static inline bool store_integer(const struct value_target *target, int64_t value,
                                 struct error *error)
{
    const struct column_request *request = target->request;
    char text[MAX_FORMATTED_NUMBER_LENGTH];
    if (request->type == TYPE_TEXT)
        return store_text(target, text, format_int64(text, value), error);
    if (request->type == TYPE_INT64)
        ((int64_t *)request->data)[target->index] = value;
    else
        field_store_double(request, target->index, (double)value);
    return true;
}

/* `size` is that of the floating-point type in which the value was stored. */
static bool store_real(const struct value_target *target, double value, size_t size,
                       struct error *error)
{
    const struct column_request *request = target->request;
    if (request->type == TYPE_FLOAT || request->type == TYPE_DOUBLE) {
        field_store_double(request, target->index, value);
        return true;
    }
    if (isnan(value))
        return field_store_null(request, target->index, error);
    const double min_inexact_value = size == 2 ? 0x1p11 : size == 4 ? 0x1p24 : 0x1p53;
    if (fabs(value) < min_inexact_value && value == rint(value))
        return store_integer(target, (int64_t)value, error);
    char text[MAX_FORMATTED_NUMBER_LENGTH];
    if (request->type == TYPE_TEXT)
        return store_text(target, text, format_double(text, value), error);
    if (value != rint(value))
        return error_set(error,
                         "the column '%s' contains %.17g, which is not an exact integer; store it "
                         "as 64-bit integers",
                         request->name, value);
    return error_set(error,
                     "the column '%s' contains %.17g, but the precision of its %zu-bit floats "
                     "keeps integers exact only below %.0f; store it as 64-bit integers",
                     request->name, value, 8 * size, min_inexact_value);
}

static bool store_unsigned(const struct value_target *target, uint64_t value, struct error *error)
{
    const struct column_request *request = target->request;
    if (value <= INT64_MAX)
        return store_integer(target, (int64_t)value, error);
    if (request->type == TYPE_INT64 || request->type == TYPE_TEXT)
        return error_set(error,
                         "the column '%s' contains a value that overflows a signed 64-bit "
                         "integer; renumber it",
                         request->name);
    return store_real(target, (double)value, sizeof(double), error);
}

static inline bool decode_integer(const struct stored_type *type, const char *bytes,
                                  const struct value_target *target, struct error *error)
{
    const uint64_t bits = load_bits(bytes, type->size, type->is_byte_swapped);
    const int shift = type->kind == STORED_SIGNED ? 64 - 8 * (int)type->size : 0;
    const int64_t value = (int64_t)(bits << shift) >> shift;
    if (type->has_null_integer && value == type->null_integer)
        return field_store_null(target->request, target->index, error);
    if (!type->is_scaled)
        return type->kind == STORED_SIGNED ? store_integer(target, value, error)
                                           : store_unsigned(target, bits, error);
    if (!is_offset_integer(type))
        return store_real(target, type->zero + type->scale * (double)value, sizeof(double), error);
    return type->size == 8 ? store_unsigned(target, bits ^ SIGN_BIT, error)
                           : store_integer(target, value + (int64_t)type->zero, error);
}

static bool decode_text(const struct stored_type *type, const char *bytes,
                        const struct value_target *target, struct error *error)
{
    struct text_field field = {bytes, bytes + strnlen(bytes, type->size)};
    while (field.begin < field.end && *field.begin == ' ')
        field.begin++;
    while (field.begin < field.end && field.end[-1] == ' ')
        field.end--;
    const bool has_implied_point =
        type->implied_decimal_count > 0 && !memchr(field.begin, '.', field.end - field.begin);
    if (!type->is_scaled && !has_implied_point)
        return store_text(target, field.begin, field.end, error);
    double value;
    const struct column_request request = {target->request->name, TYPE_DOUBLE, &value};
    if (!field_store_value(field, target->column, &request, 0, error))
        return false;
    if (has_implied_point)
        value /= pow(10, type->implied_decimal_count);
    return store_real(target, type->is_scaled ? type->zero + type->scale * value : value,
                      sizeof(double), error);
}

static inline bool decode_value(const struct stored_type *type, const char *bytes,
                                const struct value_target *target, struct error *error)
{
    switch (type->kind) {
    case STORED_FLOAT:
        const double value =
            convert_float_bits(load_bits(bytes, type->size, type->is_byte_swapped), type->size);
        return store_real(target, type->is_scaled ? type->zero + type->scale * value : value,
                          type->size, error);
    case STORED_SIGNED:
    case STORED_UNSIGNED:
        return decode_integer(type, bytes, target, error);
    case STORED_BOOLEAN:
        return store_integer(target, *bytes != 0, error);
    case STORED_FITS_LOGICAL:
        return *bytes == 'T' || *bytes == 'F'
                   ? store_integer(target, *bytes == 'T', error)
                   : field_store_null(target->request, target->index, error);
    default:
        return decode_text(type, bytes, target, error);
    }
}

bool stored_values_add_error_location(const struct table_file *file, int64_t row,
                                      struct error *error)
{
    return error_add_prefix(error, "%s, row %lld", file->path, (long long)row + 1);
}

bool stored_values_decode(const struct table_file *file, const struct stored_values *values,
                          const struct row_selection *selection, size_t request_index,
                          struct error *error)
{
    const struct bound_request *bound = &selection->requests[request_index];
    const struct column_request *request = &bound->request;
    const struct stored_type *type = values->type;
    const char *bytes = (const char *)values->bytes + request->component * type->size;
    const size_t first_index = values->rows.first - selection->rows.first;
    const bool is_decoded =
        decode_plain_values(values, bytes, request->type,
                            (char *)request->data + first_index * column_request_get_size(request));
    if (is_decoded && !values->is_null)
        return true;
    const size_t width = values->is_null ? values->stride / type->size : 0;
    for (int64_t i = 0; i < values->rows.count; i++, bytes += values->stride) {
        const struct value_target target = {&file->columns[bound->column_index], request,
                                            first_index + i};
        if (values->is_null && values->is_null[i * width + request->component]
                ? !field_store_null(request, target.index, error)
                : !is_decoded && !decode_value(type, bytes, &target, error))
            return stored_values_add_error_location(file, values->rows.first + i, error);
    }
    return true;
}
