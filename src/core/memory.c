#include "galmap/core/memory.h"

#include <malloc.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "galmap/core/error.h"

constexpr int VECTOR_BYTES = 64;
constexpr int PAGE_BYTES = 4096;
constexpr int HUGE_PAGE_BYTES = 2 << 20;

static size_t compute_block_size(size_t count, size_t item_size)
{
    if (item_size && count > (SIZE_MAX / 2) / item_size)
        fatal("cannot allocate %zu elements of %zu bytes", count, item_size);
    return count * item_size + MEMORY_PADDING;
}

static void *check_allocation(void *block, size_t byte_count)
{
    if (!block)
        fatal("out of memory allocating %.3g GB; use more nodes, or fewer ranks per node",
              (double)byte_count * 1e-9);
    /* Page faults on small pages can cost more than the computation on the block. */
    if (byte_count >= 2 * (size_t)HUGE_PAGE_BYTES) {
        size_t page_offset = (uintptr_t)block % PAGE_BYTES;
        madvise((char *)block - page_offset, byte_count + page_offset, MADV_HUGEPAGE);
    }
    return block;
}

void *memory_new(size_t count, size_t item_size)
{
    size_t byte_count = compute_block_size(count, item_size);
    void *block = nullptr;
    return check_allocation(posix_memalign(&block, VECTOR_BYTES, byte_count) ? nullptr : block,
                            byte_count);
}

void *memory_new_zeroed(size_t count, size_t item_size)
{
    size_t byte_count = compute_block_size(count, item_size);
    return check_allocation(calloc(1, byte_count), byte_count);
}

void *memory_resize(void *block, size_t count, size_t item_size)
{
    size_t byte_count = compute_block_size(count, item_size);
    return check_allocation(realloc(block, byte_count), byte_count);
}

void *memory_pool_add_block(struct memory_pool *pool, void *block)
{
    /* The array grows whenever `count` is a power of two. */
    if (!(pool->count & (pool->count - 1)))
        RESIZE(pool->blocks, 2 * pool->count + 1);
    return pool->blocks[pool->count++] = block;
}

void memory_pool_free(struct memory_pool *pool)
{
    for (size_t i = 0; i < pool->count; i++)
        free(pool->blocks[i]);
    free(pool->blocks);
    *pool = (struct memory_pool){};
}

void memory_trim_heap()
{
#ifdef __GLIBC__
    malloc_trim(0);
#endif
}

size_t memory_get_peak_usage()
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (size_t)usage.ru_maxrss * 1024;
}
