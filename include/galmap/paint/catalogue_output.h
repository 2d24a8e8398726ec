/* The summary groups of a galaxy catalogue file. All functions are collective. */
#pragma once

#include "galmap/io/hdf5_writer.h"
#include "galmap/paint/catalogue.h"

/* Writes /Histograms/Painted and /Slice from the accumulators' totals. */
void paint_write_catalogue_histograms(const struct paint_operator *paint,
                                      const int64_t *accumulators, struct hdf5_writer *writer);

/* Writes /Histograms/Training, so that plots can show the training set without the forest file. */
void paint_write_training_histograms(const struct context *context, const struct paint_model *model,
                                     const struct paint_training_metadata *metadata,
                                     struct hdf5_writer *writer);

/* Writes the shifts and the completeness to /Matching, and InputsMatched to /Header. */
void paint_write_matching(const struct paint_matching *matching, const struct paint_model *model,
                          struct hdf5_writer *writer);
