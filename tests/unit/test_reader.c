/* The text table reader, on valid dialects and on invalid rows. */
#include "unit.h"

#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <zlib.h>

#include "galmap/core/number_text.h"
#include "galmap/io/table_scan.h"
#include "galmap/kernels/random.h"
#include "galmap/kernels/text/text_fields.h"

constexpr int THREAD_COUNT = 3;
constexpr int MAX_NUMBER_LENGTH = 40; /* With its newline. */

struct fixture {
    char path[32];
    const char *paths[1];
    struct context context;
};

static int create_fixture(void **state)
{
    struct fixture *fixture = *state = NEW(struct fixture, 1);
    *fixture = (struct fixture){"/tmp/galmap-reader-XXXXXX",
                                {fixture->path},
                                {.thread_count = THREAD_COUNT, .isa = isa_detect_widest()}};
    return close(mkstemp(fixture->path));
}

static int free_fixture(void **state)
{
    struct fixture *fixture = *state;
    unlink(fixture->path);
    free(fixture);
    return 0;
}

static struct table_reader *open_table(struct fixture *fixture)
{
    static const char *const expected_names[] = {"id", "mass"};
    struct error error = {};
    struct table_reader *reader =
        table_reader_open(&fixture->context, &(struct string_list){1, fixture->paths},
                          &(struct table_reader_options){expected_names, 2}, &error);
    assert_string_equal(error.message, "");
    return reader;
}

static struct table_reader *open_text(struct fixture *fixture, const char *text)
{
    FILE *file = fopen(fixture->path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
    return open_table(fixture);
}

static bool read_rows(struct table_reader *reader, struct range rows, int64_t *ids, double *masses,
                      struct error *error)
{
    const struct column_request requests[] = {{"id", TYPE_INT64, ids},
                                              {"mass", TYPE_DOUBLE, masses}};
    return table_reader_read_rows(reader, rows, requests, COUNT_OF(requests), error);
}

static void test_every_dialect_gives_the_same_table(void **state)
{
    static const char *const dialects[] = {
        "id note mass\n9007199254740993 a 1.5e12\n2 b -3\n",
        "#id(0) note(1) mass(2)\n#h = 0.7\n2\n#tree 1\n9007199254740993 a 1.5e12\n#tree 2\n2 b -3",
        "\xef\xbb\xbfID,NOTE,MASS\r\n9007199254740993,a,1.5D+12\r\n\r\n2.0,b,-3\r\n,,\r\n",
        "id\tnote\tmass\r9007199254740993\t\t1.5e12\r2\tb c\t-3\r",
        "Halo mass in 2024;;\n\nid;note;mass\n 9007199254740993 ; a ; +1.5e12 \n2;b;-3;\n",
        "\"id\",\"note\",\"mass\"\n\"9007199254740993\",\"a, \"\"b\"\"\",\"1.5e12\"\n2,,-3\n",
        "# mass and id follow\n#ID\tnote\tmass\n  9007199254740993  a  1.5e12\n2 b -3 # odd\n",
        "id | note | mass\n---|---|---\n9007199254740993 | a | 1.5e12\n2 | b | -3\n",
    };
    for (size_t i = 0; i < COUNT_OF(dialects); i++) {
        struct table_reader *reader = open_text(*state, dialects[i]);
        int64_t ids[2];
        double masses[2];
        struct error error = {};
        assert_int_equal(table_reader_get_row_count(reader), 2);
        read_rows(reader, (struct range){0, 2}, ids, masses, &error);
        assert_string_equal(error.message, "");
        assert_true(ids[0] == 9007199254740993 && ids[1] == 2);
        assert_true(masses[0] == 1.5e12 && masses[1] == -3);
        table_reader_close(reader);
    }
}

static void test_invalid_row_is_reported_with_its_line(void **state)
{
    static const struct {
        const char *text, *expected_message;
    } cases[] = {
        {"id mass x\n1 2 3\n\n4 5", ":4: the row has 2 fields, but the header has 3"},
        {"id mass\n1 2\n#\n3 heavy\n", ":4: 'heavy' in the column 'mass' is not a number"},
        {"id;mass\n1;2,5\n3;4\n", ":2: '2,5' in the column 'mass' has a decimal comma"},
        {"id,mass\n1,2\n3,4,5\n", ":3: the row has 3 fields, but the header has 2; is there a dec"},
        {"id mass\n1.5 2\n3 4\n", ":2: '1.5' in the column 'id' is not a 64-bit integer"},
        {"id mass\n1 2\n9223372036854775808 4\n", ":3: '9223372036854775808' in the column 'id'"},
        {"id mass\n1 heavy\nx 4\n", ":2: 'heavy' in the column 'mass' is not a number"},
        {"id,mass\n1,2\n3,\"4,5\"\n", ":3: '4,5' in the column 'mass' has a decimal comma"},
        {"id,mass\n1,\"2\"\n3,\"4\"5\n", ":3: '4\"5' in the column 'mass' is not a number"},
        {"id,mass\n1,\"2\"\n3,4\"5\n", ":3: '4\"5' in the column 'mass' is not a number"},
        {"id,mass\n1,2\n#REF!,4\n", ":3: '#REF!' in the column 'id' is not a 64-bit integer"},
        {"id mas x\n1 2 3\n4 5 6\n", "has no column 'mass'; the nearest is 'mas'"},
        {"id Mass MASS\n1 2 3\n4 5 6\n", "2 columns match 'mass'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct table_reader *reader = open_text(*state, cases[i].text);
        struct error error = {};
        assert_false(
            read_rows(reader, (struct range){0, 2}, (int64_t[2]){}, (double[2]){}, &error));
        if (!strstr(error.message, cases[i].expected_message))
            fail_msg("'%s' does not contain '%s'", error.message, cases[i].expected_message);
        table_reader_close(reader);
    }
}

static void test_empty_fields_are_nan(void **state)
{
    struct table_reader *reader = open_text(*state, "mass,id\n,1\n#N/A,2\nnan,3\n");
    int64_t ids[3];
    double masses[3];
    assert_true(read_rows(reader, (struct range){0, 3}, ids, masses, &(struct error){}));
    for (int i = 0; i < 3; i++)
        assert_true(isnan(masses[i]) && ids[i] == i + 1);
    table_reader_close(reader);
}

/* Scans the table in parts of random sizes, some of which lie within one line. */
static void check_partitioned_scans(struct table_reader *reader, int64_t row_count)
{
    int64_t expected_id = 0;
    for (struct range part = {}; part.first < table_scan_get_extent(reader);
         part.first += part.count) {
        const uint32_t word = random_generate_bits(4, 0, part.first, 0).word[0];
        part.count = 1 + (word >> (9 + part.first % 20));
        struct table_scan *scan = table_scan_new(reader, part);
        const size_t column =
            table_scan_add_column(scan, (struct column_request){"id", TYPE_INT64});
        for (size_t count; (count = table_scan_read_batch(scan, &(struct error){}));) {
            const int64_t *ids = table_scan_get_values(scan, column);
            for (size_t i = 0; i < count; i++)
                assert_int_equal(ids[i], expected_id++);
        }
        table_scan_free(scan);
    }
    assert_int_equal(expected_id, row_count);
}

/* Writes lines of random lengths, with a comment after every seventh. `gzip_mode` is gzopen's. */
static void write_random_table(const char *path, const char *gzip_mode, int64_t row_count)
{
    gzFile file = gzopen(path, gzip_mode);
    gzputs(file, "id pad mass\n");
    for (int64_t i = 0; i < row_count; i++) {
        const struct random_bits bits = random_generate_bits(1, 0, i, 0);
        gzprintf(file, "%lld %0*d %lld.5\n%s", (long long)i,
                 random_get_index(bits.word[0], i % 100 ? 400 : 8000), 0, (long long)i,
                 i % 7 ? "" : "# 1 2\n");
        if (i % 3000 == 0)
            gzflush(file, Z_FINISH); /* Starts a new gzip member. */
    }
    gzclose(file);
}

/* `row_count` must be large enough for several batches and many chunks. */
static void check_random_ranges(struct fixture *fixture, const char *gzip_mode, int64_t row_count)
{
    write_random_table(fixture->path, gzip_mode, row_count);
    struct table_reader *reader = open_table(fixture);
    assert_int_equal(table_reader_get_row_count(reader), row_count);
    AUTO_FREE int64_t *ids = NEW(int64_t, row_count);
    AUTO_FREE double *masses = NEW(double, row_count);
    for (struct range rows = {}; rows.first < row_count; rows.first += rows.count) {
        const uint32_t word = random_generate_bits(2, 0, rows.first, 0).word[0];
        rows.count = MIN(1 + random_get_index(word, 5000), row_count - rows.first);
        assert_true(read_rows(reader, rows, ids, masses, &(struct error){}));
        for (int64_t i = 0; i < rows.count; i++)
            assert_true(ids[i] == rows.first + i && masses[i] == (double)ids[i] + 0.5);
    }
    struct error error = {};
    table_reader_set_row_error(reader, 7000, &error, "invalid value");
    assert_non_null(strstr(error.message, ":8002: invalid value"));
    check_partitioned_scans(reader, row_count);
    table_reader_close(reader);
}

static void test_any_row_range_gives_the_same_values(void **state)
{
    struct fixture *fixture = *state;
    for (enum isa isa = ISA_BASELINE; isa <= isa_detect_widest(); isa++) {
        fixture->context.isa = isa;
        check_random_ranges(fixture, "wT", 90000);
    }
    check_random_ranges(fixture, "w1", 20000);
}

static void test_concurrent_cursors_give_the_same_values(void **state)
{
    constexpr int ROW_COUNT = 30000;
    constexpr int BATCH_ROW_COUNT = 750;
    struct fixture *fixture = *state;
    static const char *const gzip_modes[] = {"wT", "w1"};
    for (size_t mode = 0; mode < COUNT_OF(gzip_modes); mode++) {
        write_random_table(fixture->path, gzip_modes[mode], ROW_COUNT);
        AUTO_RELEASE(table_reader_close) struct table_reader *reader = open_table(fixture);
        int correct_count = 0;
#pragma omp parallel num_threads(2 * THREAD_COUNT) reduction(+ : correct_count)
        {
            AUTO_RELEASE(table_cursor_free) struct table_cursor *cursor = table_cursor_new(reader);
#pragma omp for schedule(dynamic)
            for (int64_t first_row = 0; first_row < ROW_COUNT; first_row += BATCH_ROW_COUNT) {
                int64_t ids[BATCH_ROW_COUNT] = {};
                table_cursor_read_rows(cursor, (struct range){first_row, BATCH_ROW_COUNT},
                                       &(struct column_request){"id", TYPE_INT64, ids}, 1,
                                       &(struct error){});
                for (int i = 0; i < BATCH_ROW_COUNT; i++)
                    correct_count += ids[i] == first_row + i;
            }
        }
        assert_int_equal(correct_count, ROW_COUNT);
    }
}

static void write_old_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
    /* Two writes within one clock tick would have the same time. */
    assert_int_equal(utimensat(AT_FDCWD, path, (struct timespec[2]){{1}, {1}}, 0), 0);
}

/* The first file stays open, but the second is opened again when its rows are read. */
static void test_modified_file_is_an_error(void **state)
{
    const struct fixture *fixture = *state;
    char second_path[sizeof fixture->path + 2];
    snprintf(second_path, sizeof second_path, "%s.2", fixture->path);
    const char *paths[] = {fixture->path, second_path};
    for (int i = 0; i < 4; i++) {
        for (size_t k = 0; k < COUNT_OF(paths); k++)
            write_old_file(paths[k], "id mass\n1 2\n3 4\n");
        struct error error = {};
        AUTO_RELEASE(table_reader_close)
        struct table_reader *reader =
            table_reader_open(&fixture->context, &(struct string_list){COUNT_OF(paths), paths},
                              &(struct table_reader_options){(const char *[]){"id"}, 1}, &error);
        const char *path = paths[i % 2];
        const int descriptor = open(path, O_WRONLY);
        assert_true(i < 2 ? pwrite(descriptor, "5", 1, 10) == 1 : ftruncate(descriptor, 12) == 0);
        close(descriptor);
        assert_false(
            read_rows(reader, (struct range){0, 4}, (int64_t[4]){}, (double[4]){}, &error));
        assert_non_null(strstr(error.message, ": changed while it was being read"));
        assert_int_equal(strchr(error.message, ':') - error.message, strlen(path));
    }
    unlink(second_path);
}

/* Writes one line with a number in one of printf's formats, and returns its length. Every fifth
 * number lies midway between two floats, and every third has one character corrupted. */
static int write_random_number(char *text, uint32_t index)
{
    static const char *const formats[] = {"%.*e", "%.*f", "%.*G", "%+.*g"};
    const struct random_bits bits = random_generate_bits(3, 0, index, 0);
    double value = random_get_normal(bits.word[0], bits.word[1]) * pow(10, (int)(index % 97) - 50);
    if (index % 5 == 0)
        value = ((double)(float)value + nextafterf((float)value, 0)) / 2;
    const int full_length =
        snprintf(text, MAX_NUMBER_LENGTH, formats[index % 4], bits.word[2] % 21, value);
    const int length = MIN(full_length, MAX_NUMBER_LENGTH - 1);
    if (index % 3 == 0)
        text[bits.word[3] % length] = "-+.e0x,/"[bits.word[3] >> 29];
    text[length] = '\n';
    return length + 1;
}

/* Compares each field that the kernel parses with strtod's result. Returns their number. */
static int check_parsed_block(enum isa isa, uint32_t block, enum text_precision precision)
{
    char text[TEXT_BLOCK_ROW_COUNT * MAX_NUMBER_LENGTH + TEXT_PADDING_BYTES] = "";
    uint32_t offsets[TEXT_BLOCK_ROW_COUNT + 1] = {};
    for (int i = 0; i < TEXT_BLOCK_ROW_COUNT; i++)
        offsets[i + 1] =
            offsets[i] + write_random_number(text + offsets[i], block * TEXT_BLOCK_ROW_COUNT + i);
    double values[TEXT_BLOCK_ROW_COUNT];
    const uint64_t unparsed_mask =
        KERNEL_CALL(isa, text_parse_fields)(text, ' ', offsets, precision, values);
    for (int i = 0; i < TEXT_BLOCK_ROW_COUNT; i++) {
        if (unparsed_mask >> i & 1)
            continue;
        char *end;
        const double expected = strtod(text + offsets[i], &end);
        assert_ptr_equal(end + 1, text + offsets[i + 1]);
        assert_true(precision == TEXT_PRECISION_FLOAT ? (float)values[i] == (float)expected
                                                      : values[i] == expected);
        assert_true(!signbit(values[i]) == !signbit(expected));
        assert_true(precision != TEXT_PRECISION_INTEGER ||
                    (int64_t)values[i] == strtoll(text + offsets[i], nullptr, 10));
    }
    return TEXT_BLOCK_ROW_COUNT - __builtin_popcountll(unparsed_mask);
}

static void test_kernel_parses_numbers_exactly_or_not_at_all(void **)
{
    constexpr int BLOCK_COUNT = 1000;
    static const int min_parsed_counts[] = {[TEXT_PRECISION_FLOAT] = 25000,
                                            [TEXT_PRECISION_DOUBLE] = 10000,
                                            [TEXT_PRECISION_INTEGER] = 1000};
    for (enum isa isa = ISA_BASELINE; isa <= isa_detect_widest(); isa++)
        for (enum text_precision precision = TEXT_PRECISION_FLOAT;
             precision <= TEXT_PRECISION_INTEGER; precision++) {
            int parsed_count = 0;
            for (uint32_t block = 0; block < BLOCK_COUNT; block++)
                parsed_count += check_parsed_block(isa, BLOCK_COUNT * isa + block, precision);
            assert_in_range(parsed_count, min_parsed_counts[precision],
                            BLOCK_COUNT * TEXT_BLOCK_ROW_COUNT);
        }
}

static void test_integers_are_exact_in_any_notation(void **)
{
    static const struct {
        const char *text;
        int64_t expected;
    } valid_cases[] = {
        {"26618.0", 26618},
        {"1e6", 1000000},
        {"-1.25D2", -125},
        {"1200e-2", 12},
        {"+7", 7},
        {"9.007199254740993e15", 9007199254740993},
        {"-9223372036854775808", INT64_MIN},
    };
    int64_t value;
    for (size_t i = 0; i < COUNT_OF(valid_cases); i++) {
        assert_true(parse_int64(valid_cases[i].text, strchr(valid_cases[i].text, 0), &value));
        assert_true(value == valid_cases[i].expected);
    }
    static const char *const invalid_texts[] = {"",     "1.5", "1e-1", "nan", "inf",
                                                "1e19", "12a", "--1",  "."};
    for (size_t i = 0; i < COUNT_OF(invalid_texts); i++)
        assert_false(parse_int64(invalid_texts[i], strchr(invalid_texts[i], 0), &value));
}

int main()
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_dialect_gives_the_same_table),
        cmocka_unit_test(test_invalid_row_is_reported_with_its_line),
        cmocka_unit_test(test_empty_fields_are_nan),
        cmocka_unit_test(test_any_row_range_gives_the_same_values),
        cmocka_unit_test(test_concurrent_cursors_give_the_same_values),
        cmocka_unit_test(test_modified_file_is_an_error),
        cmocka_unit_test(test_kernel_parses_numbers_exactly_or_not_at_all),
        cmocka_unit_test(test_integers_are_exact_in_any_notation),
    };
    return cmocka_run_group_tests(tests, create_fixture, free_fixture);
}
