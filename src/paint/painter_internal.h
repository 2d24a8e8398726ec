/* The state that the steps of painting share. */
#pragma once

#include "galmap/kernels/paint/transforms.h"
#include "galmap/paint/painter.h"

struct painter {
    const struct paint_model *model;
    struct painter_options options;
    enum isa isa;
    size_t quantile_count;
    struct paint_transform transform;
    struct forest_predictor **predictors; /* [forest] */
};

/* Intermediate per-halo arrays, in a thread's workspace or a GPU's scratch memory. */
struct paint_buffers {
    struct paint_rows rows;
    /* Words 0 and 1 select a galaxy, and word 2 tests for no galaxy. nullptr without draws. */
    struct random_bits *draw_bits;
    float *empty_probability; /* that a halo has no galaxy, from its low mass */
    int32_t *drawn_rows;      /* of the training set */
    float *trend;
    /* The scaled inputs, then the means of the intermediate targets. */
    float *features[PAINT_MAX_INPUTS + PAINT_MAX_TARGETS];
    uint32_t *corrected_rows;           /* the rows that are extrapolated or may be empty */
    uint32_t *rescaled_rows;            /* the rows whose rescaling has a weight */
    struct paint_rescaling *rescalings; /* of those rows */
};

/* The bytes that painter_map_buffers needs. */
size_t painter_get_buffer_size(const struct painter *painter, size_t max_row_count);
struct paint_buffers painter_map_buffers(const struct painter *painter, void *memory,
                                         size_t max_row_count);

struct forest_call {
    struct forest_batch batch;
    struct forest_request request;
};

/* The call writes the forest's scaled predictions to batch->estimates, or to buffers->features if
 * the forest is intermediate. */
struct forest_call painter_prepare_forest_call(const struct painter *painter, size_t forest_index,
                                               const struct paint_batch *batch,
                                               const struct paint_buffers *buffers);

/* transform_parameters.c: fills the zeroed painter->transform from the painter's other fields. */
void painter_resolve_transform(struct painter *painter);

/* input_transform.c: fills buffers->rows, empty_probability and the scaled inputs. */
void painter_transform_inputs(const struct painter *painter, const struct paint_batch *batch,
                              const struct paint_buffers *buffers);

/* output_transform.c: converts batch->estimates from the forests' residuals to linear values. */
void painter_transform_outputs(const struct painter *painter, const struct paint_batch *batch,
                               const struct paint_buffers *buffers);
