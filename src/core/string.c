#include "galmap/core/string.h"

#include <ctype.h>
#include <stdarg.h>

#include <stdio.h>
#include <string.h>

#include "galmap/core/memory.h"
#include "galmap/core/range.h"

constexpr int MAX_COMPARED_LENGTH = 64;

static void append_formatted(char **string, const char *format, va_list arguments)
{
    va_list arguments_copy;
    va_copy(arguments_copy, arguments);
    size_t length = *string ? strlen(*string) : 0;
    size_t added_length = (size_t)vsnprintf(nullptr, 0, format, arguments) + 1;
    RESIZE(*string, length + added_length);
    vsnprintf(*string + length, added_length, format, arguments_copy);
    va_end(arguments_copy);
}

char *string_format(const char *format, ...)
{
    char *string = nullptr;
    va_list arguments;
    va_start(arguments, format);
    append_formatted(&string, format, arguments);
    va_end(arguments);
    return string;
}

void string_append(char **string, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    append_formatted(string, format, arguments);
    va_end(arguments);
}

char *string_join(const char *const *names, size_t count)
{
    char *string = NEW_ZEROED(char, 1);
    for (size_t i = 0; i < count; i++)
        string_append(&string, "%s%s", i ? ", " : "", names[i]);
    return string;
}

/* The number of insertions and deletions, ignoring case. A substitution counts as two, so that an
 * abbreviation is nearest to its full name. */
static int compute_edit_distance(const char *a, const char *b)
{
    size_t length_a = strnlen(a, MAX_COMPARED_LENGTH), length_b = strnlen(b, MAX_COMPARED_LENGTH);
    int row[MAX_COMPARED_LENGTH + 1] = {};
    for (size_t j = 0; j <= length_b; j++)
        row[j] = (int)j;
    for (size_t i = 0; i < length_a; i++) {
        int diagonal = row[0]++;
        for (size_t j = 0; j < length_b; j++) {
            bool is_equal = tolower((unsigned char)a[i]) == tolower((unsigned char)b[j]);
            int distance = is_equal ? diagonal : MIN(row[j], row[j + 1]) + 1;
            diagonal = row[j + 1];
            row[j + 1] = distance;
        }
    }
    return row[length_b];
}

const char *string_find_nearest(const char *word, const char *const *names, size_t count)
{
    const char *nearest = nullptr;
    double min_distance = 2;
    for (size_t i = 0; i < count; i++) {
        double distance =
            compute_edit_distance(word, names[i]) / (double)(strlen(word) + strlen(names[i]) + 1);
        if (distance < min_distance) {
            min_distance = distance;
            nearest = names[i];
        }
    }
    return nearest;
}

bool string_is_misspelling(const char *word, const char *name)
{
    const size_t length = strlen(name), distance = compute_edit_distance(word, name);
    return distance == 0 || (length > 5 && distance == 1 && strlen(word) < length);
}

char *string_make_column_name(const char *prefix, const char *name)
{
    char *column_name = string_format("%s%s", prefix, name);
    for (char *slash = column_name; (slash = strchr(slash, '/'));)
        *slash = '_';
    return column_name;
}
