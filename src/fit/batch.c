#include "galmap/fit/batch.h"

#include <math.h>
#include <string.h>

#include "galmap/core/counting_sort.h"
#include "method.h"
#include "redshift_prior.h"

constexpr int WEIGHT_BLOCK_ROWS = 256;

void fit_band_mapping_init(struct fit_band_mapping *mapping, const struct som_map *map,
                           const struct string_list *input_band_names)
{
    const struct string_list *names = &map->library.bands.names;
    for (size_t b = 0; b < names->count; b++) {
        mapping->input_bands[b] = string_list_find(input_band_names, names->items[b]);
        mapping->zero_point_factors[b] = 1;
    }
}

void fit_index_mapping_init(struct fit_index_mapping *index_mapping, const struct fit_model *model,
                            const struct fit_band_mapping *band_mapping)
{
    const struct template_index_bands *bands = &model->index->bands;
    for (size_t b = 0; b < bands->count; b++) {
        index_mapping->input_bands[b] = band_mapping->input_bands[bands->map_bands[b]];
        index_mapping->zero_point_factors[b] =
            band_mapping->zero_point_factors[bands->map_bands[b]];
    }
}

void fit_batch_free(struct fit_batch *batch)
{
    free(batch->records);
    free(batch->row_slices);
    free(batch->sorted_rows);
    free(batch->bucket_offsets);
    free(batch->required_slices);
    free(batch->results);
    free(batch->redshift_pdfs);
    free(batch->redshift_distribution);
    *batch = (struct fit_batch){};
}

static void reserve_rows(struct fit_batch *batch, const struct fit_model *model, size_t row_count)
{
    if (batch->records && row_count <= batch->row_capacity)
        return;
    size_t slice_count = model->index->slice_count;
    size_t record_size = FIT_RECORD_FLUX + 2 * model->index->bands.count;
    size_t result_size = model->parameters.result_size;
    fit_batch_free(batch);
    *batch = (struct fit_batch){
        .row_capacity = row_count,
        .record_size = record_size,
        .records = NEW(float, row_count * record_size),
        .row_slices = NEW(int32_t, row_count),
        .sorted_rows = NEW(uint32_t, row_count),
        .bucket_offsets = NEW(size_t, 2 * slice_count + 1),
        .required_slices = NEW(unsigned char, slice_count),
        .result_size = result_size,
        .results = NEW(char, row_count * result_size),
        .redshift_distribution = NEW(int64_t, slice_count),
    };
    if (model->config.stores_redshift_pdfs || model->config.keeps_redshift_pdfs)
        batch->redshift_pdfs = NEW(float, row_count * slice_count);
}

/* Returns the row's sort key: its slice or, for a free redshift, slice_count plus its first allowed
 * slice. Sets the slices that the row needs in `required_slices`. */
static inline size_t assign_bucket(const struct fit_model *model, const struct fit_batch *batch,
                                   size_t row, unsigned char *required_slices)
{
    int32_t slice = batch->row_slices[row];
    if (slice >= 0) {
        required_slices[slice] = 1;
        return slice;
    }
    struct range slices =
        model->method->uses_index ? fit_get_slice_range(model, batch, row) : (struct range){};
    memset(required_slices + slices.first, 1, slices.count);
    return model->index->slice_count + slices.first;
}

/* Computes the records and slices of `rows`, and counts the rows of each bucket. */
static void prepare_rows(const struct fit_model *model, const struct fit_batch *batch,
                         struct range rows, size_t *bucket_counts, unsigned char *required_slices)
{
    for (size_t first = rows.first, end = first + rows.count, count; first < end; first += count) {
        count = MIN(WEIGHT_BLOCK_ROWS, end - first);
        KERNEL_CALL(model->isa, fit_compute_flux_weights)
        (&batch->index_photometry, first, count, batch->records + first * batch->record_size);
        for (size_t row = first; row < first + count; row++) {
            batch->row_slices[row] = fit_select_slice(
                &model->parameters, fit_batch_get_record(batch, row),
                batch->photometry->redshift[row], fit_get_redshift_error(model, batch, row),
                fit_batch_get_result(batch, row));
            if (batch->row_slices[row] != FIT_SLICE_NONE)
                bucket_counts[assign_bucket(model, batch, row, required_slices)]++;
        }
    }
}

/* A counting sort by slice keeps each slice's BVH in cache while its rows are fitted. */
void fit_batch_prepare(const struct context *context, struct fit_batch *batch,
                       const struct fit_model *model, const struct photometry_batch *photometry,
                       const struct fit_band_mapping *band_mapping)
{
    size_t slice_count = model->index->slice_count, bucket_count = 2 * slice_count;
    int64_t row_count = (int64_t)photometry->row_count;
    int part_count = context->thread_count;
    reserve_rows(batch, model, row_count);
    batch->photometry = photometry;
    batch->band_mapping = band_mapping;
    fit_index_mapping_init(&batch->index_mapping, model, band_mapping);
    batch->index_photometry = (struct fit_photometry){
        .flux = photometry->flux,
        .flux_error = photometry->flux_error,
        .stride = photometry->stride,
        .band_count = model->parameters.band_count,
        .band_rows = batch->index_mapping.input_bands,
        .zero_point_factors = batch->index_mapping.zero_point_factors,
        .error_floor = model->error_floor,
    };
    memset(batch->redshift_distribution, 0, slice_count * sizeof(int64_t));
    unsigned char *required_slices = memset(batch->required_slices, 0, slice_count);
    AUTO_FREE size_t *counts = NEW_ZEROED(size_t, part_count * bucket_count);

#pragma omp parallel num_threads(part_count) reduction(| : required_slices[ : slice_count])
    {
#pragma omp for schedule(static)
        for (int part = 0; part < part_count; part++)
            prepare_rows(model, batch, range_get_part(row_count, part, part_count),
                         counts + part * bucket_count, required_slices);
#pragma omp single
        compute_bucket_offsets(counts, part_count, bucket_count, batch->bucket_offsets);
#pragma omp for schedule(static)
        for (int part = 0; part < part_count; part++) {
            struct range rows = range_get_part(row_count, part, part_count);
            size_t *offsets = counts + part * bucket_count;
            for (int64_t row = rows.first; row < rows.first + rows.count; row++)
                if (batch->row_slices[row] != FIT_SLICE_NONE) {
                    size_t bucket = assign_bucket(model, batch, row, required_slices);
                    batch->sorted_rows[offsets[bucket]++] = (uint32_t)row;
                }
        }
    }
    batch->fixed_row_count = batch->bucket_offsets[slice_count];
    batch->sorted_row_count = batch->bucket_offsets[bucket_count];
}
