/* Hosts cache a network file in pages, so two that write parts of one page can undo each other's
 * bytes. Each rank therefore writes only its whole pages, and the root writes all fragments. */
#include "galmap/io/temporary_file.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "galmap/core/memory.h"
#include "galmap/io/file.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/node.h"

/* Its bytes follow it in a message. */
struct fragment {
    off_t offset;
    size_t size;
};

/* Returns the end of the message. */
static char *pack_fragment(char *message, struct fragment fragment, const char *bytes)
{
    if (fragment.size == 0)
        return message;
    return mempcpy(mempcpy(message, &fragment, sizeof fragment), bytes, fragment.size);
}

/* Sets errno on failure. */
static bool write_fragments(int descriptor, const char *message, size_t message_size)
{
    struct fragment fragment;
    for (size_t i = 0; i < message_size; i += sizeof fragment + fragment.size) {
        memcpy(&fragment, message + i, sizeof fragment);
        if (!file_write_bytes(descriptor, message + i + sizeof fragment, fragment.size,
                              fragment.offset))
            return false;
    }
    return true;
}

bool temporary_file_append(struct temporary_file *file, const void *bytes, size_t size,
                           struct error *error)
{
    const struct comm *comm = file->context->comm;
    const size_t page_size = node_get_max_page_size(comm);
    const size_t offset = file->size + comm_exscan_sum(comm, (int64_t)size);
    file->size += comm_allreduce_sum(comm, (int64_t)size);
    const size_t head_size = MIN(size, -offset % page_size);
    const size_t tail_size = (size - head_size) % page_size, tail_start = size - tail_size;

    const char *data = size ? bytes : "";
    AUTO_FREE char *message = NEW(char, 2 * sizeof(struct fragment) + head_size + tail_size);
    char *end = pack_fragment(message, (struct fragment){(off_t)offset, head_size}, data);
    end = pack_fragment(end, (struct fragment){(off_t)(offset + tail_start), tail_size},
                        data + tail_start);
    AUTO_FREE size_t *send_sizes = NEW_ZEROED(size_t, comm_get_size(comm));
    send_sizes[0] = end - message;
    size_t received_size;
    AUTO_FREE char *received =
        comm_alltoallv(comm, message, send_sizes, 1, &received_size, nullptr);

    if (tail_start > head_size || received_size > 0) {
        const int descriptor = open(file->temporary_path, O_WRONLY);
        if (descriptor < 0 ||
            !file_write_bytes(descriptor, data + head_size, tail_start - head_size,
                              (off_t)(offset + head_size)) ||
            !write_fragments(descriptor, received, received_size))
            file_set_write_error(file->path, error);
        if (descriptor >= 0 && close(descriptor) != 0)
            file_set_write_error(file->path, error);
    }
    return comm_check_error(comm, error);
}
