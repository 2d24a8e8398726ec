#include "galmap/io/tokenizer.h"

#include <math.h>
#include <string.h>

#include "galmap/core/memory.h"
#include "galmap/core/number_text.h"

struct tokenizer tokenizer_create(const char *path, const char *text, size_t size)
{
    const size_t bom_size = size >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    return (struct tokenizer){path, text + bom_size, text + size, 1};
}

static bool is_line_ending(char character)
{
    return character == '\n' || character == '\r';
}

static bool is_separator(char character)
{
    return character == ' ' || character == '\t' || character == ',' || character == ';' ||
           character == '"' || character == '|';
}

static bool is_token_character(char character)
{
    return !is_line_ending(character) && !is_separator(character) && character != '#';
}

const char *tokenizer_read_line_token(struct tokenizer *tokenizer)
{
    while (tokenizer->cursor < tokenizer->end && is_separator(*tokenizer->cursor))
        tokenizer->cursor++;
    const char *token = tokenizer->cursor;
    while (tokenizer->cursor < tokenizer->end && is_token_character(*tokenizer->cursor))
        tokenizer->cursor++;
    return tokenizer->cursor > token ? token : nullptr;
}

const char *tokenizer_read_token(struct tokenizer *tokenizer)
{
    const char *token = tokenizer_read_line_token(tokenizer);
    while (!token && tokenizer_advance_line(tokenizer))
        token = tokenizer_read_line_token(tokenizer);
    return token;
}

bool tokenizer_advance_line(struct tokenizer *tokenizer)
{
    while (tokenizer->cursor < tokenizer->end && !is_line_ending(*tokenizer->cursor))
        tokenizer->cursor++;
    if (tokenizer->cursor == tokenizer->end)
        return false;
    const char line_ending = *tokenizer->cursor++;
    if (line_ending == '\r' && tokenizer->cursor < tokenizer->end && *tokenizer->cursor == '\n')
        tokenizer->cursor++;
    tokenizer->line_number++;
    return true;
}

struct tokenizer_row tokenizer_read_row(struct tokenizer *tokenizer)
{
    struct tokenizer_row row = {};
    bool has_bare_comma = false, has_other_separator = false;
    const char *gap = nullptr;
    for (const char *token; (token = tokenizer_read_line_token(tokenizer)); row.token_count++) {
        has_bare_comma |= gap && token == gap + 1 && *gap == ',';
        has_other_separator |= gap && !memchr(gap, ',', token - gap);
        gap = tokenizer->cursor;
        double value;
        if (!parse_double(token, tokenizer->cursor, &value) || !isfinite(value))
            continue;
        if (row.number_count < (int)COUNT_OF(row.values))
            row.values[row.number_count] = value;
        row.number_count++;
    }
    row.has_decimal_comma = has_bare_comma && has_other_separator;
    return row;
}
