/* A C interface to Apache Arrow's Parquet writer, which encodes into memory. A failure can only be
 * a bug or exhausted memory, and is fatal. */
#pragma once

#include <stddef.h>

#include "galmap/core/table.h"

struct parquet_encoder;

/* The next part of the file. The caller frees `bytes`. */
struct parquet_part {
    char *bytes;
    size_t size, offset;
};

/* `metadata_json` is from metadata_format_json. */
struct parquet_encoder *parquet_encoder_new(const struct table *schema, const char *metadata_json);

/* Returns an empty part unless a row group is complete. */
struct parquet_part parquet_encode_rows(struct parquet_encoder *encoder, const struct table *batch);

/* Frees the encoder, and returns the last part. */
struct parquet_part parquet_encoder_finish(struct parquet_encoder *encoder);
