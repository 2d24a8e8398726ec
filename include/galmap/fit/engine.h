/* Fits a sample in memory with all of a rank's threads. */
#pragma once

#include "galmap/fit/process.h"

/* Owns a batch, and one workspace per thread. */
struct fit_engine;

/* Local. `index` is the model's; the engine builds its slices. All arguments are borrowed, and
 * `band_mapping` may change between batches. */
struct fit_engine *fit_engine_new(const struct context *context, const struct fit_model *model,
                                  struct template_index *index,
                                  const struct fit_band_mapping *band_mapping);

/* Local. Accepts nullptr. */
void fit_engine_free(struct fit_engine *engine);
DEFINE_AUTO_RELEASE(struct fit_engine, fit_engine_free);

/* Collective over the node, but a failure is local: the caller exchanges it. Fits `photometry`,
 * which may be empty and is borrowed until the next call. */
bool fit_engine_process_batch(struct fit_engine *engine, const struct photometry_batch *photometry,
                              struct error *error);

/* Holds the results of the latest call. */
const struct fit_batch *fit_engine_get_batch(const struct fit_engine *engine);
