#include "galmap/kernels/text/text_fields.h"

#include <float.h>
#include <math.h>

#include "simd/simd.h"

constexpr int VECTOR_BYTES = 4 * LANE_COUNT;
constexpr int OFFSETS_PER_ITERATION = 4;
constexpr int SEGMENT_LENGTH = 16; /* Characters of each field per load. */
constexpr int MAX_FIELD_LENGTH = 2 * SEGMENT_LENGTH;
constexpr int EXPONENT_LENGTH = 4;     /* A sign, two digits and a terminator. */
constexpr int MAX_EXACT_DIGITS = 15;   /* Decimal digits that a double represents exactly. */
constexpr int MAX_EXACT_EXPONENT = 22; /* The largest power of ten that is exact as a double. */
constexpr int POWER_COUNT = 40;

/* A comparison gives bytes of 255 or 0. */
typedef uint8_t vbyte __attribute__((vector_size(VECTOR_BYTES * sizeof(uint8_t))));
typedef uint16_t vshort __attribute__((vector_size(sizeof(vbyte))));

static inline vbyte vbyte_load(const void *source)
{
    vbyte bytes;
    memcpy(&bytes, source, sizeof bytes);
    return bytes;
}

static inline vbyte vbyte_compare_equal(vbyte bytes, char character)
{
    return (vbyte)(bytes == (uint8_t)character);
}

static inline vbyte vbyte_compare_range(vbyte bytes, char low, char high)
{
    return (vbyte)(bytes - (uint8_t)low <= (uint8_t)(high - low));
}

static inline vbyte vbyte_select(vbyte mask, vbyte if_set, vbyte if_clear)
{
    return (mask & if_set) | (~mask & if_clear);
}

static inline uint64_t vbyte_get_mask(vbyte mask)
{
#if LANE_COUNT == 16
    return _mm512_movepi8_mask((__m512i)mask);
#elif LANE_COUNT == 8
    return (uint32_t)_mm256_movemask_epi8((__m256i)mask);
#else
    uint64_t halves[2], bits = 0;
    memcpy(halves, &mask, sizeof halves);
    for (size_t i = 0; i < 2; i++) /* The product gathers one bit from each byte. */
        bits |= ((halves[i] & 0x0101010101010101) * 0x0102040810204080 >> 56) << 8 * i;
    return bits;
#endif
}

/* Bit i is set if low <= text[i] <= high, for i < 64. */
static inline uint64_t match_byte_range(const char *text, char low, char high)
{
#if LANE_COUNT == 16
    return _mm512_cmple_epu8_mask((__m512i)(vbyte_load(text) - (uint8_t)low),
                                  _mm512_set1_epi8((char)(high - low)));
#else
    uint64_t bits = 0;
    for (size_t offset = 0; offset < 64; offset += VECTOR_BYTES)
        bits |= vbyte_get_mask(vbyte_compare_range(vbyte_load(text + offset), low, high)) << offset;
    return bits;
#endif
}

/* Bit i of the result is the XOR of bits 0 to i. */
static inline uint64_t compute_prefix_xor(uint64_t bits)
{
    for (int shift = 1; shift < 64; shift *= 2)
        bits ^= bits << shift;
    return bits;
}

/* Stores the position of each set bit, in groups of OFFSETS_PER_ITERATION. Storing surplus entries
 * is cheaper than a mispredicted branch on the bit count. */
static inline void store_field_offsets(uint32_t *field_offsets, uint32_t base_offset,
                                       uint64_t start_bits)
{
    for (; start_bits; field_offsets += OFFSETS_PER_ITERATION * TEXT_BLOCK_ROW_COUNT)
        for (int i = 0; i < OFFSETS_PER_ITERATION; i++, start_bits &= start_bits - 1)
            field_offsets[i * TEXT_BLOCK_ROW_COUNT] =
                base_offset + (start_bits ? __builtin_ctzll(start_bits) : 64);
}

static inline size_t find_fields(const char *text, uint32_t *line_offset, char delimiter,
                                 bool splits_at_blanks, uint32_t *field_offsets,
                                 size_t required_field_count)
{
    size_t field_count = 0;
    uint64_t delimiter_carry = 1, quote_carry = 0, newline_bits = 0;
    uint32_t offset = *line_offset;
    for (; !newline_bits; offset += 64) {
        const char *block = text + offset;
        uint64_t delimiter_bits = match_byte_range(block, delimiter, delimiter), line_bits = ~0ULL;
        if ((match_byte_range(block, 0, '"') & ~delimiter_bits) | quote_carry) {
            newline_bits = match_byte_range(block, '\n', '\n');
            /* Up to and including the first newline. */
            line_bits = newline_bits ^ (newline_bits - 1);
            delimiter_bits |= splits_at_blanks ? match_byte_range(block, '\t', '\r') : 0;
            const uint64_t quote_bits = match_byte_range(block, '"', '"') ^ quote_carry;
            const uint64_t quoted_bits = quote_bits ? compute_prefix_xor(quote_bits) : 0;
            delimiter_bits &= ~quoted_bits | newline_bits;
            quote_carry = quoted_bits >> 63;
        }
        const uint64_t start_bits = (delimiter_bits << 1 | delimiter_carry) & line_bits &
                                    (splits_at_blanks ? ~delimiter_bits : ~0ULL);
        delimiter_carry = delimiter_bits >> 63;
        if (field_count < required_field_count)
            store_field_offsets(field_offsets + field_count * TEXT_BLOCK_ROW_COUNT, offset,
                                start_bits);
        field_count += __builtin_popcountll(start_bits);
    }
    *line_offset = offset - 64 + __builtin_ctzll(newline_bits) + 1;
    return field_count;
}

size_t KERNEL(text_find_fields)(const char *text, uint32_t *line_offset, char delimiter,
                                uint32_t *field_offsets, size_t required_field_count)
{
    return delimiter == ' '
               ? find_fields(text, line_offset, ' ', true, field_offsets, required_field_count)
               : find_fields(text, line_offset, delimiter, false, field_offsets,
                             required_field_count);
}

/* Loads one segment from every SEGMENT_LENGTH-th field. */
static inline vbyte load_segments(const char *text, const uint32_t *field_offsets)
{
#define LOAD_SEGMENT(i)                                                                            \
    _mm_loadu_si128((const __m128i *)(text + field_offsets[SEGMENT_LENGTH * (i)]))
#if LANE_COUNT == 16
    return (vbyte)_mm512_inserti64x4(
        _mm512_castsi256_si512(_mm256_set_m128i(LOAD_SEGMENT(1), LOAD_SEGMENT(0))),
        _mm256_set_m128i(LOAD_SEGMENT(3), LOAD_SEGMENT(2)), 1);
#elif LANE_COUNT == 8
    return (vbyte)_mm256_set_m128i(LOAD_SEGMENT(1), LOAD_SEGMENT(0));
#else
    return vbyte_load(text + field_offsets[0]);
#endif
}

/* Interleaves the bytes of each segment of `a` with those of `b`. */
static inline void interleave_segments(vbyte a, vbyte b, vbyte halves[2])
{
#if LANE_COUNT == 16
    halves[0] = (vbyte)_mm512_unpacklo_epi8((__m512i)a, (__m512i)b);
    halves[1] = (vbyte)_mm512_unpackhi_epi8((__m512i)a, (__m512i)b);
#elif LANE_COUNT == 8
    halves[0] = (vbyte)_mm256_unpacklo_epi8((__m256i)a, (__m256i)b);
    halves[1] = (vbyte)_mm256_unpackhi_epi8((__m256i)a, (__m256i)b);
#else
    uint8_t source[2][SEGMENT_LENGTH], destination[2 * SEGMENT_LENGTH];
    memcpy(source[0], &a, SEGMENT_LENGTH);
    memcpy(source[1], &b, SEGMENT_LENGTH);
#pragma GCC unroll 1
    for (size_t i = 0; i < SEGMENT_LENGTH; i++) {
        destination[2 * i] = source[0][i];
        destination[2 * i + 1] = source[1][i];
    }
    memcpy(halves, destination, sizeof destination);
#endif
}

/* Sets characters[j][i] to character j of field i. Four rounds of interleaving transpose a 16 x 16
 * matrix. */
static void transpose_fields(const char *text, const uint32_t *restrict field_offsets,
                             vbyte *restrict characters)
{
    vbyte scratch[SEGMENT_LENGTH];
#pragma GCC unroll 16
    for (size_t i = 0; i < SEGMENT_LENGTH; i++)
        characters[i] = load_segments(text, field_offsets + i);
#pragma GCC unroll 2
    for (int round = 0; round < 2; round++) {
#pragma GCC unroll 8
        for (size_t i = 0; i < SEGMENT_LENGTH / 2; i++)
            interleave_segments(characters[i], characters[i + SEGMENT_LENGTH / 2], scratch + 2 * i);
#pragma GCC unroll 8
        for (size_t i = 0; i < SEGMENT_LENGTH / 2; i++)
            interleave_segments(scratch[i], scratch[i + SEGMENT_LENGTH / 2], characters + 2 * i);
    }
}

/* The state of the mantissa parser. Each byte lane belongs to one field. */
struct mantissa {
    vbyte is_active, has_point; /* Masks. */
    vbyte digit_count, decimal_count;
    vbyte terminator; /* The character that ended the mantissa. */
};

/* Consecutive digits of a mantissa: their value, and 10 to the power of their count. */
struct digit_group {
    vbyte value, scale;
};

/* Requires bytes below 29, so that no carry crosses a lane. */
static inline vbyte multiply_by_nine(vbyte bytes)
{
    return (vbyte)((vshort)bytes * 9);
}

static inline struct digit_group consume_character(struct mantissa *mantissa, vbyte character,
                                                   struct digit_group group)
{
    const vbyte is_digit = vbyte_compare_range(character, '0', '9') & mantissa->is_active;
    const vbyte is_point =
        vbyte_compare_equal(character, '.') & mantissa->is_active & ~mantissa->has_point;
    mantissa->terminator = vbyte_select(mantissa->is_active, character, mantissa->terminator);
    mantissa->is_active = is_digit | is_point;
    mantissa->digit_count -= is_digit;
    mantissa->decimal_count -= is_digit & mantissa->has_point;
    mantissa->has_point |= is_point;
    return (struct digit_group){group.value +
                                    ((multiply_by_nine(group.value) + character - '0') & is_digit),
                                group.scale + (multiply_by_nine(group.scale) & is_digit)};
}

static inline void consume_four_characters(struct mantissa *mantissa, const vbyte *characters,
                                           double *restrict values, bool is_first)
{
    uint8_t value[2][VECTOR_BYTES], scale[2][VECTOR_BYTES];
#pragma GCC unroll 2
    for (size_t pair = 0; pair < 2; pair++) {
        struct digit_group group = {{}, (vbyte){} + 1};
        group = consume_character(mantissa, characters[2 * pair], group);
        group = consume_character(mantissa, characters[2 * pair + 1], group);
        memcpy(value[pair], &group.value, VECTOR_BYTES);
        memcpy(scale[pair], &group.scale, VECTOR_BYTES);
    }
    for (size_t i = 0; i < VECTOR_BYTES; i++) {
        const double group_value = (uint16_t)(value[0][i] * scale[1][i] + value[1][i]);
        values[i] = is_first ? group_value
                             : values[i] * (uint16_t)(scale[0][i] * scale[1][i]) + group_value;
    }
}

/* Returns the exponents of the fields in `has_marker`, whose marker, such as `e`, is at
 * marker_index < character_count. Updates their terminator, to 0 if the exponent has no digit. */
static inline vbyte parse_exponents(const vbyte *characters, size_t character_count,
                                    vbyte marker_index, vbyte has_marker, vbyte *terminator)
{
    vbyte suffix[EXPONENT_LENGTH] = {{}};
    for (size_t index = 0; index < character_count; index++, marker_index -= 1) {
        const vbyte is_marker = vbyte_compare_equal(marker_index, 0);
#pragma GCC unroll 4
        for (size_t i = 0; i < EXPONENT_LENGTH; i++)
            suffix[i] |= characters[index + 1 + i] & is_marker;
    }
    const vbyte is_negative = vbyte_compare_equal(suffix[0], '-'),
                has_sign = is_negative | vbyte_compare_equal(suffix[0], '+');
    for (size_t i = 0; i + 1 < EXPONENT_LENGTH; i++)
        suffix[i] = vbyte_select(has_sign, suffix[i + 1], suffix[i]);
    const vbyte has_two_digits = vbyte_compare_range(suffix[1], '0', '9'),
                first_digit = suffix[0] & 15;
    const vbyte magnitude =
        first_digit + ((multiply_by_nine(first_digit) + (suffix[1] & 15)) & has_two_digits);
    *terminator = vbyte_select(has_marker,
                               vbyte_select(has_two_digits, suffix[2], suffix[1]) &
                                   vbyte_compare_range(suffix[0], '0', '9'),
                               *terminator);
    return ((magnitude ^ is_negative) - is_negative) & has_marker;
}

/* Multiplies or divides by 10^magnitude and applies the sign. If the mantissa and the power of ten
 * are exact as doubles, the result is correctly rounded (Clinger 1990). */
static inline void scale_values(double *restrict values, vbyte magnitude,
                                vbyte has_negative_exponent, vbyte is_negative)
{
#define TEN_POWERS(sign, tens)                                                                     \
    sign 1e##tens##0, sign 1e##tens##1, sign 1e##tens##2, sign 1e##tens##3, sign 1e##tens##4,      \
        sign 1e##tens##5, sign 1e##tens##6, sign 1e##tens##7, sign 1e##tens##8, sign 1e##tens##9
    static const double powers[2 * POWER_COUNT] = {
        TEN_POWERS(+, 0), TEN_POWERS(+, 1), TEN_POWERS(+, 2), TEN_POWERS(+, 3),
        TEN_POWERS(-, 0), TEN_POWERS(-, 1), TEN_POWERS(-, 2), TEN_POWERS(-, 3)};
    const vbyte index = (magnitude & vbyte_compare_range(magnitude, 0, POWER_COUNT - 1)) +
                        (is_negative & POWER_COUNT);
    uint8_t indices[VECTOR_BYTES], is_division[VECTOR_BYTES];
    memcpy(indices, &index, VECTOR_BYTES);
    memcpy(is_division, &has_negative_exponent, VECTOR_BYTES);
    for (size_t i = 0; i < VECTOR_BYTES; i++) {
        const double scale = powers[indices[i]];
        values[i] = is_division[i] ? values[i] / scale : values[i] * scale;
    }
}

/* Marks the values whose rounding to float could change with an error of `margin` ULPs. */
static inline vbyte find_rounding_ties(const double *values)
{
    const uint64_t discarded_mask = (1 << (DBL_MANT_DIG - FLT_MANT_DIG)) - 1, margin = 64;
    uint8_t is_near_tie[VECTOR_BYTES];
    for (size_t i = 0; i < VECTOR_BYTES; i++) {
        uint64_t bits;
        memcpy(&bits, values + i, sizeof bits);
        is_near_tie[i] = (((bits + discarded_mask / 2 + margin) & discarded_mask) < 2 * margin) |
                         (fabs(values[i]) < FLT_MIN);
    }
    return -vbyte_load(is_near_tie);
}

static inline uint64_t parse_field_vector(const char *text, char delimiter,
                                          const uint32_t *field_offsets,
                                          enum text_precision precision, double *values)
{
    vbyte characters[MAX_FIELD_LENGTH];
    transpose_fields(text, field_offsets, characters);
    const vbyte is_negative = vbyte_compare_equal(characters[0], '-');
    const vbyte has_sign = is_negative | vbyte_compare_equal(characters[0], '+');
    characters[0] = vbyte_select(has_sign, (vbyte){} + '0', characters[0]);

    struct mantissa mantissa = {.is_active = ~(vbyte){}};
    consume_four_characters(&mantissa, characters, values, true);
    size_t character_count = 4;
    for (;
         vbyte_get_mask(mantissa.is_active) && character_count + EXPONENT_LENGTH < MAX_FIELD_LENGTH;
         character_count += 4) {
        if (character_count + EXPONENT_LENGTH == SEGMENT_LENGTH)
            transpose_fields(text + SEGMENT_LENGTH, field_offsets, characters + SEGMENT_LENGTH);
        consume_four_characters(&mantissa, characters + character_count, values, false);
    }
    const vbyte has_marker =
        vbyte_compare_equal(mantissa.terminator | 0x21, 'e'); /* e, E, d or D. */
    vbyte exponent = -mantissa.decimal_count;
    if (vbyte_get_mask(has_marker))
        exponent +=
            parse_exponents(characters, character_count, mantissa.digit_count - mantissa.has_point,
                            has_marker, &mantissa.terminator);

    const vbyte has_negative_exponent = vbyte_compare_range(exponent, -128, -1),
                magnitude = (exponent ^ has_negative_exponent) - has_negative_exponent;
    scale_values(values, magnitude, has_negative_exponent, is_negative);

    const vbyte digit_count = mantissa.digit_count + has_sign;
    vbyte is_exact = vbyte_compare_range(digit_count, 0, MAX_EXACT_DIGITS) &
                     vbyte_compare_range(magnitude, 0, MAX_EXACT_EXPONENT);
    if (precision == TEXT_PRECISION_FLOAT && vbyte_get_mask(~is_exact))
        is_exact |=
            vbyte_compare_range(magnitude, 0, POWER_COUNT - 1) & ~find_rounding_ties(values);
    if (precision == TEXT_PRECISION_INTEGER)
        is_exact &= ~(mantissa.has_point | has_marker);
    const vbyte is_terminated =
        vbyte_compare_equal(mantissa.terminator, delimiter) |
        vbyte_compare_range(mantissa.terminator, delimiter == ' ' ? '\t' : '\n',
                            delimiter == ' ' ? '\r' : '\n');
    return vbyte_get_mask(~(is_exact & is_terminated) | vbyte_compare_equal(digit_count, 0));
}

uint64_t KERNEL(text_parse_fields)(const char *text, char delimiter, const uint32_t *field_offsets,
                                   enum text_precision precision, double *values)
{
    uint64_t unparsed_mask = 0;
    for (size_t row = 0; row < TEXT_BLOCK_ROW_COUNT; row += VECTOR_BYTES)
        unparsed_mask |=
            parse_field_vector(text, delimiter, field_offsets + row, precision, values + row)
            << row;
    return unparsed_mask;
}
