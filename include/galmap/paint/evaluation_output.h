/* The test scores and studies in a forest file. All functions are collective. */
#pragma once

#include "galmap/io/hdf5_writer.h"
#include "galmap/paint/study.h"

/* Writes /Scores, with one dataset [target] per score, and the rows that they were computed from to
 * /Test. */
void paint_write_test_results(const struct paint_study *study, const struct table *predictions,
                              const struct paint_scores *scores, struct hdf5_writer *writer);

/* Writes /Studies/<name>, with one dataset [model][target] per score of the means. */
void paint_write_comparison(const struct paint_comparison *comparison, struct hdf5_writer *writer);

/* Writes /Studies/Importances. */
void paint_write_importances(const struct paint_importances *importances,
                             struct hdf5_writer *writer);
