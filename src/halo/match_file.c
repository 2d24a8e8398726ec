#include "match_file.h"

#include "galmap/io/table_reader.h"
#include "galmap/parallel/comm.h"

bool match_read_ids(const struct context *context, const struct halo_match_options *options,
                    struct match_pairs *pairs, struct error *error)
{
    const char *const names[] = {options->dark_id, options->hydro_id};
    const size_t column_count = options->hydro_id ? 2 : 1;
    AUTO_RELEASE(table_reader_close)
    struct table_reader *reader = table_reader_open(
        context, &options->path, &(struct table_reader_options){names, column_count}, error);
    if (!reader)
        return false;
    const struct range rows =
        comm_get_local_range(context->comm, table_reader_get_row_count(reader));

    *pairs = (struct match_pairs){(size_t)rows.count, NEW(int64_t, rows.count),
                                  NEW(int64_t, rows.count)};
    for (int64_t i = 0; i < rows.count; i++)
        pairs->hydro[i] = rows.first + i;
    const struct column_request requests[] = {{options->dark_id, TYPE_INT64, pairs->dark},
                                              {options->hydro_id, TYPE_INT64, pairs->hydro}};
    table_reader_read_rows(reader, rows, requests, column_count, error);
    return comm_check_error(context->comm, error);
}

void match_pairs_free(struct match_pairs *pairs)
{
    free(pairs->hydro);
    free(pairs->dark);
    *pairs = (struct match_pairs){};
}
