/* Reading of a map file. doc/fitting-method.md describes the layout. */
#pragma once

#include "galmap/som/map.h"

constexpr int SOM_FORMAT_VERSION = 2;

/* Which large arrays to load. No fit method needs both. */
enum som_load_mode {
    SOM_LOAD_CELLS,  /* the cell summaries */
    SOM_LOAD_MODELS, /* the library's magnitudes */
};

/* Collective. Reads and validates a map; `path` is borrowed. In either mode, map->cells has its
 * redshifts, model counts and resolution. Call som_map_free afterwards, even on failure. */
bool som_map_load(const struct context *context, const char *path, enum som_load_mode mode,
                  struct som_map *map, struct error *error);

/* Local and thread-safe; needs SOM_LOAD_CELLS. Reads one slice's flux[cell][band],
 * centre[cell][property] and half_width[cell][property], skipping any that is nullptr. Fails if
 * the file has changed since it was loaded. */
bool som_map_read_slice(const struct som_map *map, size_t slice, float *flux, float *centre,
                        float *half_width, struct error *error);
