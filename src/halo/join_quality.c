#include "join_quality.h"

#include "galmap/core/memory.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/id_lookup.h"

struct join_quality halo_measure_join_quality(const struct context *context, const int64_t *rows,
                                              const struct table *halos, const struct table *other,
                                              float max_ratio)
{
    const struct column *other_column = table_find_column(other, "dm_mass");
    const float *masses = other_column ? table_get_floats(halos, "dm_mass") : nullptr;
    AUTO_FREE float *other_masses = NEW(float, halos->row_count);
    if (masses)
        id_lookup_fetch_values(context, other_masses, rows, halos->row_count, other_column,
                               other->row_count);
    int64_t joined_count = 0, similar_count = 0;
    for (size_t i = 0; i < halos->row_count; i++) {
        if (rows[i] == ID_ABSENT)
            continue;
        joined_count++;
        similar_count += !masses || (masses[i] <= max_ratio * other_masses[i] &&
                                     other_masses[i] <= max_ratio * masses[i]);
    }
    int64_t totals[] = {joined_count, similar_count};
    comm_allreduce_sum_array(context->comm, totals, COUNT_OF(totals));
    return (struct join_quality){totals[0], totals[1]};
}
