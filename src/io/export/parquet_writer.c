/* Parquet. Batches are encoded in order, and row groups are written concurrently. */
#include "export_writer.h"

#ifdef HAVE_PARQUET
#include "parquet_encoder.h"

struct parquet_writer {
    const struct export_file *file;
    struct parquet_encoder *encoder;
};

static bool write_batch(void *state, const struct selected_batch *batch, struct error *error)
{
    const struct parquet_writer *writer = state;
    if (!selected_batch_begin_ordered_section(batch))
        return false;
    const struct parquet_part part = parquet_encode_rows(writer->encoder, &batch->table);
    selected_batch_end_ordered_section(batch);
    AUTO_FREE char *bytes = part.bytes;
    return export_file_write_bytes(writer->file, bytes, part.size, part.offset, error);
}

bool parquet_write_export(const struct export_job *job, struct error *error)
{
    AUTO_CLEANUP(export_file_free) struct export_file file = {};
    if (!export_file_create(job, &file, error))
        return false;
    AUTO_FREE char *json = metadata_format_json(job->metadata, &job->schema);
    struct parquet_writer writer = {&file, parquet_encoder_new(&job->schema, json)};
    const bool is_copied = row_selection_copy_rows(job->selection, job->schema.column_count,
                                                   write_batch, &writer, error);
    const struct parquet_part part = parquet_encoder_finish(writer.encoder);
    AUTO_FREE char *bytes = part.bytes;
    return is_copied && export_file_write_bytes(&file, bytes, part.size, part.offset, error) &&
           export_file_commit(&file, error);
}

#else

bool parquet_write_export(const struct export_job *, struct error *)
{
    fatal("Parquet output was requested, but export_is_format_available is false");
}

#endif
