/* Fuzzes header detection, row counting and parsing of text tables. The baseline and the widest
 * instruction set must give the same values and errors. */
#include <string.h>

#include "../../src/io/formats/text_table.h"
#include "fuzz.h"

static const char *const COLUMN_NAMES[] = {"id", "mass", "3"};

static void compare_instruction_sets(struct table_file file, const struct text_chunk *counted_chunk)
{
    struct text_buffer buffer = {};
    const size_t column_size = counted_chunk->row_count * sizeof(double);
    char *values[2] = {NEW_ZEROED(char, 2 * column_size), NEW_ZEROED(char, 2 * column_size)};
    struct error errors[2] = {};
    const struct context contexts[2] = {{.thread_count = 1, .isa = ISA_BASELINE},
                                        {.thread_count = 1, .isa = isa_detect_widest()}};
    struct text_chunk chunk = *counted_chunk;
    for (int i = 0; i < 2; i++) {
        file.context = &contexts[i];
        const struct bound_request requests[] = {
            {{COLUMN_NAMES[0], TYPE_INT64, values[i]}, 0},
            {{COLUMN_NAMES[1], TYPE_DOUBLE, values[i] + column_size}, file.column_names.count - 1},
        };
        const struct row_selection selection = {{0, counted_chunk->row_count}, requests, 2};
        text_table_parse_chunk(&file, &chunk, &selection, &buffer, &errors[i]);
    }
    if (strcmp(errors[0].message, errors[1].message) != 0 ||
        (!errors[0].status && (chunk.row_count != counted_chunk->row_count ||
                               memcmp(values[0], values[1], 2 * column_size) != 0)))
        abort();
    free(buffer.bytes);
    free(values[0]);
    free(values[1]);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    const struct context context = {.thread_count = 1, .isa = isa_detect_widest()};
    struct error error = {};
    struct table_file *file = table_file_new(&context, fuzz_write_file(bytes, size), &error);
    file->format = &text_table_format;
    struct text_chunk chunk = {.size = TEXT_CHUNK_BYTES};
    struct text_buffer buffer = {};
    const struct row_selection all_rows = {{0, INT64_MAX}};
    const struct table_reader_options options = {COLUMN_NAMES, COUNT_OF(COLUMN_NAMES)};
    if (text_table_format.open(file, &options, &error) &&
        text_table_parse_chunk(file, &chunk, &all_rows, &buffer, &error))
        compare_instruction_sets(*file, &chunk);
    free(buffer.bytes);
    table_file_close(file);
    return 0;
}
