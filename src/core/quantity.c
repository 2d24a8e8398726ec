#include "galmap/core/quantity.h"

#include <string.h>

#include "galmap/core/error.h"

size_t type_get_size(enum value_type type)
{
    static const size_t sizes[] = {[TYPE_FLOAT] = 4, [TYPE_DOUBLE] = 8, [TYPE_UINT8] = 1,
                                   [TYPE_INT32] = 4, [TYPE_UINT32] = 4, [TYPE_INT64] = 8,
                                   [TYPE_TEXT] = 1};
    return sizes[type];
}

const struct quantity *quantity_find(const struct quantity *list, const char *name)
{
    for (const struct quantity *quantity = list; quantity->name; quantity++)
        if (!strcmp(quantity->name, name))
            return quantity;
    return nullptr;
}

const struct quantity *quantity_get(const struct quantity *list, const char *name)
{
    const struct quantity *quantity = quantity_find(list, name);
    if (!quantity)
        fatal("the list of quantities has no column '%s'", name);
    return quantity;
}

const char *type_get_name(enum value_type type)
{
    static const char *const names[] = {[TYPE_FLOAT] = "float32", [TYPE_DOUBLE] = "float64",
                                        [TYPE_UINT8] = "uint8",   [TYPE_INT32] = "int32",
                                        [TYPE_UINT32] = "uint32", [TYPE_INT64] = "int64",
                                        [TYPE_TEXT] = "str"};
    return names[type];
}
