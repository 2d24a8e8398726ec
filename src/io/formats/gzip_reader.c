/* A gzip stream cannot seek, so the reader keeps a pool of decompressors at recent offsets. A read
 * continues the nearest one before it. If it must skip bytes it continues a copy, and leaves the
 * original to the thread that reads those bytes. */
#include "gzip_reader.h"

#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include <zlib.h>

#include "galmap/core/memory.h"
#include "galmap/core/range.h"
#include "galmap/io/file.h"

constexpr int INPUT_BUFFER_BYTES = 64 << 10;
constexpr int CHECKPOINT_INTERVAL_BYTES = 2 << 20; /* Bounds the cost of a short step backwards. */
constexpr int MIN_POOL_SIZE = 16;
constexpr int POOL_SIZE_PER_THREAD = 4;
constexpr int GZIP_WINDOW_BITS = 16 + MAX_WBITS;

struct decompressor {
    /* Guarded by the reader's mutex. */
    bool is_valid, is_busy;
    int64_t last_use;
    int64_t offset; /* Of the last read, and of `buffer`. */

    z_stream stream;
    unsigned char *input;
    int64_t input_offset, output_offset; /* Of the next byte to load, and to decompress. */
    bool is_at_end;
    char *buffer; /* Consecutive reads overlap, so the last one is kept. */
    size_t buffered_size, capacity;
};

struct gzip_reader {
    int descriptor;
    const char *path;
    pthread_mutex_t mutex;
    pthread_cond_t released;
    struct decompressor *pool;
    size_t pool_size;
    int64_t use_count;
    int64_t max_output_offset;
    double compression_ratio;
};

bool gzip_has_magic_number(int descriptor, int64_t offset)
{
    char magic[2];
    return pread(descriptor, magic, 2, offset) == 2 && !memcmp(magic, "\x1f\x8b", 2);
}

struct gzip_reader *gzip_reader_new(int descriptor, const char *path, int thread_count)
{
    const size_t pool_size = MIN_POOL_SIZE + POOL_SIZE_PER_THREAD * (size_t)thread_count;
    struct gzip_reader *reader = NEW(struct gzip_reader, 1);
    *reader = (struct gzip_reader){descriptor,
                                   path,
                                   PTHREAD_MUTEX_INITIALIZER,
                                   PTHREAD_COND_INITIALIZER,
                                   NEW_ZEROED(struct decompressor, pool_size),
                                   pool_size};
    return reader;
}

static void clear_decompressor(struct decompressor *decompressor)
{
    inflateEnd(&decompressor->stream);
    free(decompressor->input);
    free(decompressor->buffer);
    *decompressor = (struct decompressor){};
}

static int64_t get_consumed_size(const struct decompressor *decompressor)
{
    return decompressor->input_offset - decompressor->stream.avail_in;
}

/* Replaces the least recently used decompressor by a copy of `source`, or by one at the start of
 * the file if that is nullptr. Returns nullptr if all are busy. */
static struct decompressor *add_decompressor(struct gzip_reader *reader,
                                             struct decompressor *source)
{
    struct decompressor *added = nullptr;
    for (struct decompressor *other = reader->pool; other < reader->pool + reader->pool_size;
         other++)
        if (!other->is_busy && other != source && (!added || other->last_use < added->last_use))
            added = other;
    if (!added)
        return nullptr;
    clear_decompressor(added);
    if ((source ? inflateCopy(&added->stream, &source->stream)
                : inflateInit2(&added->stream, GZIP_WINDOW_BITS)) != Z_OK)
        fatal("%s: cannot allocate a gzip decompressor", reader->path);
    if (source) {
        added->input_offset = get_consumed_size(source);
        added->offset = added->output_offset = source->output_offset;
        added->is_at_end = source->is_at_end;
        added->stream.avail_in = 0;
    }
    added->input = NEW(unsigned char, INPUT_BUFFER_BYTES);
    added->is_valid = true;
    added->last_use = ++reader->use_count;
    return added;
}

/* Returns nullptr if the caller must wait for a busy decompressor. */
static struct decompressor *select_decompressor(struct gzip_reader *reader, int64_t offset)
{
    struct decompressor *nearest = nullptr;
    for (struct decompressor *other = reader->pool; other < reader->pool + reader->pool_size;
         other++)
        if (other->is_valid && other->offset <= offset &&
            (!nearest || other->offset > nearest->offset))
            nearest = other;
    if (nearest && nearest->is_busy)
        return nullptr;
    if (!nearest || offset > nearest->output_offset)
        return add_decompressor(reader, nearest);
    if (nearest->offset / CHECKPOINT_INTERVAL_BYTES != offset / CHECKPOINT_INTERVAL_BYTES)
        add_decompressor(reader, nearest);
    return nearest;
}

/* Decompresses up to `size` more bytes. Returns their number, or -1 on failure. */
static ssize_t decompress_bytes(const struct gzip_reader *reader, struct decompressor *decompressor,
                                char *bytes, size_t size, struct error *error)
{
    z_stream *stream = &decompressor->stream;
    stream->next_out = (unsigned char *)bytes;
    stream->avail_out = (unsigned)size;
    while (stream->avail_out > 0 && !decompressor->is_at_end) {
        if (stream->avail_in == 0) {
            const ssize_t read_size =
                file_read_bytes(reader->descriptor, reader->path, decompressor->input,
                                INPUT_BUFFER_BYTES, decompressor->input_offset, error);
            if (read_size < 0)
                return -1;
            stream->next_in = decompressor->input;
            stream->avail_in = (unsigned)read_size;
            decompressor->input_offset += read_size;
        }
        const int status = inflate(stream, Z_NO_FLUSH);
        if (status == Z_STREAM_END) {
            inflateReset(stream);
            decompressor->is_at_end =
                !gzip_has_magic_number(reader->descriptor, get_consumed_size(decompressor));
        } else if (status != Z_OK) {
            error_set(error, "%s: the gzip data are truncated or corrupt; download the file again",
                      reader->path);
            return -1;
        }
    }
    decompressor->output_offset += (int64_t)(size - stream->avail_out);
    return (ssize_t)(size - stream->avail_out);
}

/* Makes the buffer start at decompressor->offset and hold `size` bytes, unless the file ends. */
static bool fill_buffer(const struct gzip_reader *reader, struct decompressor *decompressor,
                        size_t size, struct error *error)
{
    if (!decompressor->buffer || size > decompressor->capacity) {
        decompressor->capacity = MAX(size, (size_t)INPUT_BUFFER_BYTES);
        RESIZE(decompressor->buffer, decompressor->capacity);
    }
    char *buffer = decompressor->buffer;
    const size_t kept_size = MAX(decompressor->output_offset - decompressor->offset, 0);
    memmove(buffer, buffer + decompressor->buffered_size - kept_size, kept_size);
    for (int64_t gap; (gap = decompressor->offset - decompressor->output_offset) > 0 &&
                      !decompressor->is_at_end;)
        if (decompress_bytes(reader, decompressor, buffer, MIN((size_t)gap, decompressor->capacity),
                             error) < 0)
            return false;
    const ssize_t added_size = decompress_bytes(reader, decompressor, buffer + kept_size,
                                                size - MIN(size, kept_size), error);
    decompressor->buffered_size = kept_size + added_size;
    return added_size >= 0;
}

ssize_t gzip_reader_read_bytes(struct gzip_reader *reader, int64_t offset, char *bytes, size_t size,
                               struct error *error)
{
    pthread_mutex_lock(&reader->mutex);
    struct decompressor *decompressor;
    while (!(decompressor = select_decompressor(reader, offset)))
        pthread_cond_wait(&reader->released, &reader->mutex);
    decompressor->is_busy = true;
    decompressor->offset = offset;
    pthread_mutex_unlock(&reader->mutex);

    const bool succeeded = fill_buffer(reader, decompressor, size, error);
    size = MIN(size, decompressor->buffered_size);
    if (succeeded)
        memcpy(bytes, decompressor->buffer, size);

    pthread_mutex_lock(&reader->mutex);
    if (decompressor->output_offset > reader->max_output_offset) {
        reader->max_output_offset = decompressor->output_offset;
        reader->compression_ratio =
            (double)decompressor->output_offset / (double)get_consumed_size(decompressor);
    }
    decompressor->is_busy = false;
    decompressor->last_use = ++reader->use_count;
    if (!succeeded)
        clear_decompressor(decompressor);
    pthread_cond_broadcast(&reader->released);
    pthread_mutex_unlock(&reader->mutex);
    return succeeded ? (ssize_t)size : -1;
}

double gzip_reader_get_ratio(struct gzip_reader *reader)
{
    pthread_mutex_lock(&reader->mutex);
    const double ratio = reader->compression_ratio;
    pthread_mutex_unlock(&reader->mutex);
    return ratio;
}

void gzip_reader_free(struct gzip_reader *reader)
{
    if (!reader)
        return;
    for (size_t i = 0; i < reader->pool_size; i++)
        clear_decompressor(&reader->pool[i]);
    free(reader->pool);
    free(reader);
}
