#include "galmap/halo/catalogue.h"

uint32_t *halo_ensure_flags(const struct context *context, struct table *halos)
{
    const struct column *column = table_find_column(halos, "flags");
    if (column)
        return column->data;
    uint32_t *flags = table_add_column(halos, quantity_get(halo_quantities, "flags"));
#pragma omp parallel for num_threads(context->thread_count)
    for (size_t i = 0; i < halos->row_count; i++)
        flags[i] = 0;
    return flags;
}
