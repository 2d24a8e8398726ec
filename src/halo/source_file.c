#include "source_file.h"

#include <math.h>
#include <string.h>

#include "galmap/core/number_text.h"
#include "galmap/core/string.h"
#include "galmap/io/table_scan.h"
#include "galmap/parallel/comm.h"

constexpr int MAX_SAMPLE_BLOCK_COUNT = 32;
constexpr int SAMPLE_BLOCK_LENGTH = 1 << 16; /* bytes of text, or rows */

const char *source_resolve_alias(struct halo_source *source, const struct table_reader *reader,
                                 const char *prefix, const char *aliases)
{
    for (const char *alias = aliases; *alias; alias += strspn(alias, " ")) {
        const int length = (int)strcspn(alias, " ");
        char *name = string_format("%s%.*s", prefix, length, alias);
        if (table_reader_has_column(reader, name))
            return source_adopt_string(source, name);
        free(name);
        alias += length;
    }
    return nullptr;
}

struct file_column source_parse_file_column(struct halo_source *source, const char *name)
{
    const char *prefixed_name =
        source_adopt_string(source, string_format("%s%s", source->prefix, name));
    if (source_has_file_column(source, prefixed_name))
        return (struct file_column){prefixed_name};
    const char *bracket = strrchr(name, '['), *end = strchr(name, '\0');
    int64_t component;
    const bool is_component = bracket && end[-1] == ']' &&
                              parse_int64(bracket + 1, end - 1, &component) && component >= 0;
    const int length = (int)((is_component ? bracket : end) - name);
    return (struct file_column){source_adopt_string(source, string_format("%.*s", length, name)),
                                is_component, is_component ? component : 0};
}

bool source_has_file_column(const struct halo_source *source, const char *name)
{
    return table_reader_has_column(source->reader, name);
}

bool source_check_file_column(const struct halo_source *source, struct file_column column,
                              struct error *error)
{
    const struct column_request request = source_make_request(column, TYPE_DOUBLE);
    return source_has_file_column(source, column.name) ||
           table_reader_read_rows(source->reader, (struct range){0, 0}, &request, 1, error);
}

const char *source_find_nearest_file_column(const struct halo_source *source, const char *name)
{
    const struct string_list *names = table_reader_get_column_names(source->reader);
    const char *nearest = string_find_nearest(name, names->items, names->count);
    return nearest ? nearest : "";
}

bool source_detect_variation(const struct context *context, struct table_reader *reader,
                             const char *name, bool *is_varying, struct error *error)
{
    const int64_t extent = table_scan_get_extent(reader), length = MIN(extent, SAMPLE_BLOCK_LENGTH);
    const int block_count = (int)MIN(extent / SAMPLE_BLOCK_LENGTH + 2, MAX_SAMPLE_BLOCK_COUNT);
    float first_value = NAN;
    *is_varying = false;
    for (int block = 0; block < block_count && !*is_varying; block++) {
        const struct range part = {(extent - length) * block / (block_count - 1),
                                   comm_is_root(context->comm) ? length : 0};
        AUTO_RELEASE(table_scan_free) struct table_scan *scan = table_scan_new(reader, part);
        const size_t column =
            table_scan_add_column(scan, (struct column_request){name, TYPE_FLOAT});
        bool differs = false;
        for (size_t row_count; !differs && (row_count = table_scan_read_batch(scan, error));) {
            const float *values = table_scan_get_values(scan, column);
            first_value = isnan(first_value) ? values[0] : first_value;
            for (size_t i = 0; i < row_count; i++)
                differs |= values[i] != first_value;
        }
        if (!table_scan_check_error(scan, error))
            return false;
        *is_varying = comm_allreduce_sum(context->comm, differs) > 0;
    }
    return true;
}

int64_t halo_source_get_row_count(const struct halo_source *source)
{
    return table_reader_get_row_count(source->reader);
}

void source_close_reader(struct halo_source *source)
{
    table_reader_close(source->reader);
    source->reader = nullptr;
}
