/* Batch training of a self-organising map. */
#pragma once

#include "galmap/som/map.h"

struct som_training_config {
    size_t epoch_count;
    double final_radius;     /* sigma of the last epoch's Gaussian neighbourhood, cells */
    bool is_single_redshift; /* train on the colours at map->redshift only */
};

/* Collective. From the map's library, shape and redshift, computes its colours, quantisation and
 * topographic errors, and model_cells. Fails only on a GPU error. */
bool som_train_map(const struct context *context, struct som_map *map,
                   const struct som_training_config *config, struct error *error);
