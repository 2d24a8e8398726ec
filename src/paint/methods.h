/* The implementations of struct paint_method. */
#pragma once

#include "galmap/paint/training.h"

/* method_default.c: one multi-output forest, with trends. */
extern const struct paint_method paint_default_method;

/* method_paper.c: one forest per target, as in Jo and Kim (2019). Both train with
 * config->improvements, and differ in how they tune it. */
extern const struct paint_method paint_paper_method, paint_paper_baseline_method;

/* A copy of `config` in which all targets have the same PAINT_IMPROVE_* bits. */
static inline struct paint_training_config
copy_config_with_improvements(const struct paint_training_config *config, unsigned improvements)
{
    struct paint_training_config copy = *config;
    for (size_t t = 0; t < PAINT_MAX_TARGETS; t++)
        copy.improvements[t] = improvements;
    return copy;
}
