#include "galmap/core/memory.h"
#include "galmap/device/memory.h"

void *device_pool_add_block(struct device_pool *pool, void *block)
{
    RESIZE(pool->blocks, pool->count + 1);
    return pool->blocks[pool->count++] = block;
}

void *device_pool_upload_copy(struct device_pool *pool, const void *source, size_t byte_count,
                              struct error *error)
{
    if (error->status)
        return nullptr;
    return device_pool_add_block(pool, device_upload_copy(pool->device, source, byte_count, error));
}

void device_pool_free(struct device_pool *pool)
{
    for (size_t i = 0; i < pool->count; i++)
        device_deallocate(pool->device, pool->blocks[i]);
    free(pool->blocks);
    *pool = (struct device_pool){};
}
