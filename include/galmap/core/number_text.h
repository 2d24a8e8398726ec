/* Exact conversion between numbers and text. */
#pragma once

#include <stdint.h>

constexpr int MAX_FORMATTED_NUMBER_LENGTH = 32;

/* Parses the number that starts at `begin`. Returns its end, or nullptr if there is none. */
const char *parse_double_prefix(const char *begin, const char *limit, double *value);

/* True if all of [begin, end) is one number. Accepts +1, 1.0D+12, nan and inf too. */
bool parse_double(const char *begin, const char *end, double *value);

/* True if all of [begin, end) is exactly a 64-bit integer. Accepts 26618.0 and 1e6 too. */
bool parse_int64(const char *begin, const char *end, int64_t *value);

/* Each writes the shortest text that round-trips, without a NUL, and returns its end. */
char *format_float(char *buffer, float value);
char *format_double(char *buffer, double value);
char *format_int64(char *buffer, int64_t value);
