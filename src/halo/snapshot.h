/* Selection of one snapshot from time coordinates (scale factors or snapshot numbers) that are
 * encountered in any order. Functions are local unless marked. */
#pragma once

#include <stddef.h>

#include "galmap/core/context.h"
#include "galmap/core/error.h"

struct snapshot_choice {
    double requested_time; /* NaN requests the last snapshot */
    double selected_time;  /* the nearest so far, the later one in a tie; initially NaN */
};

/* Returns true if `time` becomes the selected time. */
bool snapshot_update_choice(struct snapshot_choice *choice, double time);

/* The same for `count` times that are `stride` bytes apart. Returns true if the choice changed. */
bool snapshot_update_choice_strided(struct snapshot_choice *choice, const float *times,
                                    size_t count, size_t stride);

/* Collective. Selects the best time of all ranks. Returns false if this rank's choice changed. */
bool snapshot_reduce_choice(const struct context *context, struct snapshot_choice *choice);

/* Fails if the selected scale factor is more than 5% from the requested one. */
bool snapshot_check_scale_factor(const struct snapshot_choice *choice, const char *path,
                                 struct error *error);
