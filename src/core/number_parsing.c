/* The forms of numbers that Fortran and spreadsheets write. */
#include <ctype.h>
#include <stdckdint.h>
#include <string.h>

#include "galmap/core/number_text.h"

constexpr int MAX_NUMBER_LENGTH = 128;

bool parse_double(const char *begin, const char *end, double *value)
{
    if (end - begin > 1 && begin[0] == '+' && begin[1] != '-')
        begin++;
    const char *number_end = parse_double_prefix(begin, end, value);
    if (!number_end || number_end == end)
        return number_end != nullptr;
    if ((*number_end != 'D' && *number_end != 'd') || end - begin > MAX_NUMBER_LENGTH)
        return false;
    char copy[MAX_NUMBER_LENGTH];
    memcpy(copy, begin, end - begin);
    copy[number_end - begin] = 'e';
    return parse_double_prefix(copy, copy + (end - begin), value) == copy + (end - begin);
}

/* Accumulates the decimal digits, because a double represents only 15 of them exactly. */
bool parse_int64(const char *begin, const char *end, int64_t *value)
{
    double approximate;
    if (!parse_double(begin, end, &approximate) || !(approximate > -1e19 && approximate < 1e19))
        return false;
    int sign = *begin == '-' ? -1 : 1;
    const char *digits_begin = begin + (*begin == '-' || *begin == '+'), *digits_end = digits_begin;
    while (digits_end < end && !isalpha((unsigned char)*digits_end))
        digits_end++;
    const char *point = memchr(digits_begin, '.', digits_end - digits_begin);
    double exponent = 0;
    if (digits_end < end)
        parse_double(digits_end + 1, end, &exponent);
    if (exponent > MAX_NUMBER_LENGTH || exponent < -MAX_NUMBER_LENGTH)
        return false;

    int64_t integer_digit_count = ((point ? point : digits_end) - digits_begin) + (int64_t)exponent,
            total = 0;
    for (const char *c = digits_begin; c < digits_end || integer_digit_count > 0;
         c += c < digits_end) {
        if (c == point)
            continue;
        int digit = c < digits_end ? *c - '0' : 0;
        if (integer_digit_count-- <= 0) {
            if (digit)
                return false;
        } else if (ckd_mul(&total, total, 10) || ckd_add(&total, total, sign * digit)) {
            return false;
        }
    }
    *value = total;
    return true;
}
