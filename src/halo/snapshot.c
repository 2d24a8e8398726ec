#include "snapshot.h"

#include <math.h>

#include "galmap/core/memory.h"
#include "galmap/parallel/comm.h"

constexpr double SCALE_FACTOR_TOLERANCE = 0.05; /* relative */

bool snapshot_update_choice(struct snapshot_choice *choice, double time)
{
    if (time == choice->selected_time || isnan(time))
        return false;
    /* Either distance may be NaN, in which case the later time is selected. */
    const double distance = fabs(time - choice->requested_time);
    const double selected_distance = fabs(choice->selected_time - choice->requested_time);
    if (distance > selected_distance ||
        (!(distance < selected_distance) && time < choice->selected_time))
        return false;
    choice->selected_time = time;
    return true;
}

bool snapshot_update_choice_strided(struct snapshot_choice *choice, const float *times,
                                    size_t count, size_t stride)
{
    bool has_changed = false;
    for (size_t i = 0; i < count; i++)
        has_changed |=
            snapshot_update_choice(choice, *(const float *)((const char *)times + i * stride));
    return has_changed;
}

bool snapshot_reduce_choice(const struct context *context, struct snapshot_choice *choice)
{
    const double local_time = choice->selected_time;
    size_t rank_count;
    AUTO_FREE double *times =
        comm_allgather(context->comm, &local_time, 1, sizeof local_time, &rank_count);
    for (size_t rank = 0; rank < rank_count; rank++)
        snapshot_update_choice(choice, times[rank]);
    return choice->selected_time == local_time;
}

bool snapshot_check_scale_factor(const struct snapshot_choice *choice, const char *path,
                                 struct error *error)
{
    if (fabs(choice->selected_time / choice->requested_time - 1) > SCALE_FACTOR_TOLERANCE)
        return error_set(error, "%s: there is no snapshot at redshift %.3g; the nearest is at %.3g",
                         path, 1 / choice->requested_time - 1, 1 / choice->selected_time - 1);
    return true;
}
