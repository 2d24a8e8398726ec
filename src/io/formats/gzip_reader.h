/* Reads the decompressed bytes of a gzipped file at any offset, from any thread. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "galmap/core/error.h"

struct gzip_reader;

/* Whether a gzip member starts at `offset`. */
bool gzip_has_magic_number(int descriptor, int64_t offset);

/* Borrows `descriptor` and `path`. */
struct gzip_reader *gzip_reader_new(int descriptor, const char *path, int thread_count);

/* Returns the number of bytes read, which is below `size` only at the end of the file, or -1 on
 * failure. An offset far below those of recent calls decompresses the file again from its start. */
ssize_t gzip_reader_read_bytes(struct gzip_reader *reader, int64_t offset, char *bytes, size_t size,
                               struct error *error);

/* Decompressed bytes per compressed byte, in the longest prefix of the file read so far. */
double gzip_reader_get_ratio(struct gzip_reader *reader);

/* Accepts nullptr. */
void gzip_reader_free(struct gzip_reader *reader);
