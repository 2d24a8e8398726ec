/* The representation of one value in a binary format. C++ includes this header too. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum stored_kind {
    STORED_UNSUPPORTED,
    STORED_FLOAT, /* IEEE 754, of 2, 4 or 8 bytes */
    STORED_SIGNED,
    STORED_UNSIGNED,
    STORED_BOOLEAN,      /* one byte, 0 or 1 */
    STORED_FITS_LOGICAL, /* 'T', 'F', or else null */
    STORED_STRING,       /* padded with NULs or blanks */
    STORED_INTEGER_TEXT, /* of a FITS ASCII table, like the next */
    STORED_REAL_TEXT,
};

struct stored_type {
    enum stored_kind kind;
    size_t size; /* bytes */
    bool is_byte_swapped;
    bool has_null_integer, is_scaled;
    int64_t null_integer;      /* compared before scaling */
    double scale, zero;        /* value = zero + scale * stored value */
    int implied_decimal_count; /* of STORED_REAL_TEXT without a decimal point */
};
