/* Checked allocation, which never returns nullptr, even for zero elements. Release with free.
 *
 * Blocks end in MEMORY_PADDING extra bytes, so that a vector loop may read past the last element.
 * NEW aligns them for any vector; NEW_ZEROED and RESIZE do not.
 */
#pragma once

#include <stddef.h>
#include <stdlib.h>

constexpr int MEMORY_PADDING = 64;

#define NEW(type, count) ((type *)memory_new(count, sizeof(type)))
#define NEW_ZEROED(type, count) ((type *)memory_new_zeroed(count, sizeof(type)))
#define RESIZE(pointer, count) ((pointer) = memory_resize(pointer, count, sizeof *(pointer)))

#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

[[gnu::malloc, gnu::returns_nonnull]] void *memory_new(size_t count, size_t item_size);
[[gnu::malloc, gnu::returns_nonnull]] void *memory_new_zeroed(size_t count, size_t item_size);
[[gnu::returns_nonnull]] void *memory_resize(void *block, size_t count, size_t item_size);

/* Scope-bound cleanup, so that error paths can return early:
 *
 *     AUTO_FREE char *path = string_format(...);                 free(path)
 *     AUTO_CLEANUP(table_free) struct table table = {};          table_free(&table)
 *     AUTO_RELEASE(reader_close) struct reader *reader = ...;    reader_close(reader), if non-null
 *
 * AUTO_RELEASE(function) needs DEFINE_AUTO_RELEASE(type, function) after the function's
 * declaration. MOVE_POINTER(pointer) transfers ownership: it yields the value and nulls it.
 */
#define AUTO_CLEANUP(function) __attribute__((cleanup(function)))
#define AUTO_FREE AUTO_CLEANUP(memory_free_indirect)
#define AUTO_RELEASE(function) AUTO_CLEANUP(function##_indirect)
#define DEFINE_AUTO_RELEASE(type, function)                                                        \
    static inline void function##_indirect(type **pointer)                                         \
    {                                                                                              \
        if (*pointer)                                                                              \
            function(*pointer);                                                                    \
    }
#define MOVE_POINTER(pointer)                                                                      \
    ({                                                                                             \
        typeof(pointer) moved_pointer = (pointer);                                                 \
        (pointer) = nullptr;                                                                       \
        moved_pointer;                                                                             \
    })

static inline void memory_free_indirect(const void *pointer_address)
{
    void *block;
    __builtin_memcpy(&block, pointer_address, sizeof block);
    free(block);
}

/* A buffer that is reused between calls, to avoid page faults. Initialise with {}; free `data`. */
struct scratch {
    void *data;
    size_t capacity; /* bytes */
};

/* Returns a buffer of at least count * item_size bytes, with undefined contents. */
static inline void *scratch_reserve(struct scratch *scratch, size_t count, size_t item_size)
{
    if (!scratch->data || count * item_size > scratch->capacity) {
        free(scratch->data);
        *scratch = (struct scratch){memory_new(count, item_size), count * item_size};
    }
    return scratch->data;
}

/* Owns blocks that are freed together. Initialise with {}. */
struct memory_pool {
    size_t count;
    void **blocks;
};

/* Transfers ownership of `block` to the pool, and returns `block`. */
void *memory_pool_add_block(struct memory_pool *pool, void *block);
void memory_pool_free(struct memory_pool *pool);

/* Returns freed pages to the system. glibc retains freed blocks of up to 32 MB and cannot reuse
 * one for an aligned block of the same size, so replacing a table's columns would otherwise double
 * the resident memory. */
void memory_trim_heap();

/* The peak resident memory of this process, in bytes. */
size_t memory_get_peak_usage();
