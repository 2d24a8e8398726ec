/* The validating reader of the files that hdf5_writer.h writes. Functions are collective unless
 * marked local, and give every rank what the root has read. A missing object, an unexpected shape
 * or a dataset that does not match its checksum is an input error. */
#pragma once

#include "galmap/core/arrays.h"
#include "galmap/core/context.h"
#include "galmap/core/error.h"
#include "galmap/core/memory.h"
#include "galmap/core/quantity.h"
#include "galmap/core/range.h"
#include "galmap/io/array_shape.h"

struct hdf5_reader;

/* Rejects a file of another `kind`, an incomplete file, and a version above `format_version`. The
 * strings are borrowed. Returns nullptr on failure. */
struct hdf5_reader *hdf5_reader_open(const struct context *context, const char *path,
                                     const char *kind, int format_version, struct error *error);

/* Local. Accepts nullptr. */
void hdf5_reader_close(struct hdf5_reader *reader);

/* Local. That of the context in which the reader was opened. */
int hdf5_reader_get_thread_count(const struct hdf5_reader *reader);
DEFINE_AUTO_RELEASE(struct hdf5_reader, hdf5_reader_close);

/* Local. Sets the input error "PATH: the KIND is corrupt: CAUSE; ...", for invalid contents such
 * as an index out of range. Returns false. */
PRINTF_LIKE(3, 4)
bool hdf5_reader_set_corruption_error(const struct hdf5_reader *reader, struct error *error,
                                      const char *format, ...);

/* `object` is the path of a group or dataset. */
bool hdf5_has_object(struct hdf5_reader *reader, const char *object);
bool hdf5_has_attribute(struct hdf5_reader *reader, const char *object, const char *name);

bool hdf5_read_double_attribute(struct hdf5_reader *reader, const char *object, const char *name,
                                double *value, struct error *error);
bool hdf5_read_int64_attribute(struct hdf5_reader *reader, const char *object, const char *name,
                               int64_t *value, struct error *error);

/* The caller frees the result. Returns nullptr on failure. */
char *hdf5_read_string_attribute(struct hdf5_reader *reader, const char *object, const char *name,
                                 struct error *error);

/* The strings share one allocation with the list: free strings->items alone. */
bool hdf5_read_strings(struct hdf5_reader *reader, const char *group, const char *name,
                       struct string_list *strings, struct error *error);

bool hdf5_read_shape(struct hdf5_reader *reader, const char *group, const char *name,
                     struct array_shape *shape, struct error *error);

/* Reads the dataset quantity->name as quantity->type. The caller frees the result. Returns nullptr
 * on failure. */
void *hdf5_read_array(struct hdf5_reader *reader, const char *group,
                      const struct quantity *quantity, struct array_shape expected_shape,
                      struct error *error);

/* The same, into memory that a node's ranks share. Release it with node_memory_free. */
void *hdf5_read_node_shared_array(struct hdf5_reader *reader, const char *group,
                                  const struct quantity *quantity,
                                  struct array_shape expected_shape, struct error *error);

/* As hdf5_read_node_shared_array, for a range of the first dimension. */
void *hdf5_read_node_shared_rows(struct hdf5_reader *reader, const char *group,
                                 const struct quantity *quantity, struct array_shape expected_shape,
                                 struct range rows, struct error *error);

/* A dataset that each rank reads independently, one index of its first dimension at a time. It
 * may outlive its reader. */
struct hdf5_dataset;

/* Returns nullptr on failure. */
struct hdf5_dataset *hdf5_dataset_open(struct hdf5_reader *reader, const char *group,
                                       const struct quantity *quantity,
                                       struct array_shape expected_shape, struct error *error);

/* Local. Several threads may call it, but not while another thread uses HDF5 in any other way. */
bool hdf5_dataset_read_rows(const struct hdf5_dataset *dataset, struct range rows, void *data,
                            struct error *error);

/* Local. The maximum size of the chunk cache: 0 unless the dataset is chunked. Accepts nullptr. */
size_t hdf5_dataset_get_cache_bytes(const struct hdf5_dataset *dataset);

/* Local. Accepts nullptr. */
void hdf5_dataset_close(struct hdf5_dataset *dataset);
DEFINE_AUTO_RELEASE(struct hdf5_dataset, hdf5_dataset_close);
