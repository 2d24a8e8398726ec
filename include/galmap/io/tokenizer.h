/* Splits a small text file in memory into lines and tokens, for formats that are not tables.
 * Spaces, tabs, commas, semicolons, vertical bars and double quotes separate tokens; `#` starts a
 * comment. */
#pragma once

#include <stddef.h>

struct tokenizer {
    const char *path; /* For messages. */
    const char *cursor, *end;
    long line_number; /* Of `cursor`, from 1. */
};

/* Borrows its arguments, and skips a UTF-8 byte-order mark. */
struct tokenizer tokenizer_create(const char *path, const char *text, size_t size);

/* The next token on the current line, or nullptr. It ends at tokenizer->cursor. */
const char *tokenizer_read_line_token(struct tokenizer *tokenizer);

/* The next token on any line, or nullptr at the end of the file. */
const char *tokenizer_read_token(struct tokenizer *tokenizer);

/* Moves to the start of the next line. Returns false at the end of the file. */
bool tokenizer_advance_line(struct tokenizer *tokenizer);

constexpr int TOKENIZER_MAX_VALUES = 64;

struct tokenizer_row {
    int token_count;
    int number_count;                    /* Tokens that are finite numbers. */
    double values[TOKENIZER_MAX_VALUES]; /* The first of those numbers. */
    bool
        has_decimal_comma; /* Some tokens are separated by a comma alone, and others without one. */
};

/* Reads the rest of the current line. */
struct tokenizer_row tokenizer_read_row(struct tokenizer *tokenizer);
