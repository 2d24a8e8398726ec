#include <charconv>

#include <fast_float/fast_float.h>

extern "C" {
#include "galmap/core/number_text.h"
}

[[gnu::flatten]] const char *parse_double_prefix(const char *begin, const char *limit,
                                                 double *value)
{
    auto result = fast_float::from_chars(begin, limit, *value);
    return result.ec == std::errc() ? result.ptr : nullptr;
}

char *format_float(char *buffer, float value)
{
    return std::to_chars(buffer, buffer + MAX_FORMATTED_NUMBER_LENGTH, value).ptr;
}

char *format_double(char *buffer, double value)
{
    return std::to_chars(buffer, buffer + MAX_FORMATTED_NUMBER_LENGTH, value).ptr;
}

char *format_int64(char *buffer, int64_t value)
{
    return std::to_chars(buffer, buffer + MAX_FORMATTED_NUMBER_LENGTH, value).ptr;
}
