/* The C interface of galmap. Link with `pkg-config --libs galmap`; doc/python.md has an example.
 *
 * The functions use the threads and the GPU of this process, and never call MPI_Init. Different
 * threads may use different handles at once. Only exhausted memory ends the process.
 */
#pragma once

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Equal to the command's exit statuses. */
enum galmap_status {
    GALMAP_OK = 0,
    GALMAP_SYSTEM_ERROR = 1,
    GALMAP_INPUT_ERROR = 2,
    GALMAP_STOPPED = 3,
};

const char *galmap_get_version(void);

/* A context receives the log and the error message of its latest call. */
struct galmap_context;

/* A thread_count of 0 selects OMP_NUM_THREADS, or else all cores. */
struct galmap_context *galmap_context_new(int thread_count);
void galmap_context_free(struct galmap_context *context);

/* Both strings are valid until the context's next call. */
const char *galmap_context_get_error(const struct galmap_context *context);
const char *galmap_context_get_log(const struct galmap_context *context);

/* Makes the context's current and later calls return GALMAP_STOPPED as soon as they can. It is safe
 * in another thread and in a signal handler. */
void galmap_context_request_stop(struct galmap_context *context);

/* Runs every stage of a parameter file, as `galmap run` does. */
enum galmap_status galmap_run(struct galmap_context *context, const char *parameter_path);

enum galmap_type {
    GALMAP_FLOAT32,
    GALMAP_FLOAT64,
    GALMAP_UINT8,
    GALMAP_INT32,
    GALMAP_UINT32,
    GALMAP_INT64,
};

struct galmap_column {
    const char *name;
    const char *unit; /* such as "1e10 Msun/h"; in an input, NULL states no unit */
    enum galmap_type type;
    size_t width;  /* values in a row; in an input, 0 or 1 */
    size_t stride; /* bytes from one row to the next; 0 repeats the first row */
    void *data;
};

struct galmap_table {
    size_t row_count, column_count;
    struct galmap_column *columns;
};

/* Frees a result. To keep a column's data, set its pointer to NULL first, and pass the data to
 * galmap_free_data later. */
void galmap_table_free(struct galmap_table *table);
void galmap_free_data(void *data);

/* `options` below is NULL or a YAML mapping, such as "{seed: 2, estimates: [draw]}". Its keys are
 * those of the parameter file's top level, of the stage's section, and of that section's `halos` or
 * `photometry` block. A result has the columns of the stage's /Galaxies, in the input's row order.
 * On failure, a handle is NULL and a result is empty. */

struct galmap_forest;

enum galmap_status galmap_forest_open(struct galmap_context *context, const char *path,
                                      struct galmap_forest **forest);
void galmap_forest_close(struct galmap_forest *forest);

/* The name of a halo column that the forest uses, or NULL after the last. */
const char *galmap_forest_get_input(const struct galmap_forest *forest, size_t index);

enum galmap_status galmap_forest_paint(struct galmap_context *context, struct galmap_forest *forest,
                                       const struct galmap_table *halos, const char *options,
                                       struct galmap_table *galaxies);

struct galmap_map;

enum galmap_status galmap_map_open(struct galmap_context *context, const char *path,
                                   struct galmap_map **map);
void galmap_map_close(struct galmap_map *map);

/* The name of a band, or NULL after the last. */
const char *galmap_map_get_band(const struct galmap_map *map, size_t index);

/* The redshifts at which the map has models. */
const double *galmap_map_get_redshifts(const struct galmap_map *map, size_t *count);

/* `options` must name the columns, as in "{unit: uJy, bands: {u: [f_u, e_u], g: [f_g, e_g]}}". */
enum galmap_status galmap_map_fit(struct galmap_context *context, struct galmap_map *map,
                                  const struct galmap_table *photometry, const char *options,
                                  struct galmap_table *properties);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
