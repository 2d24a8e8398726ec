#include "galmap/photometry/band_counts.h"

#include <inttypes.h>

#include "galmap/core/log.h"
#include "galmap/core/string.h"
#include "options_private.h"

constexpr size_t BANDS_PER_LOG_LINE = 8;

size_t photometry_get_band_accumulator_count(size_t band_count)
{
    return band_count * (sizeof(struct photometry_band_counts) / sizeof(int64_t));
}

void photometry_accumulate_band_counts(const struct photometry_batch *batch, size_t band_count,
                                       int64_t *accumulators)
{
    struct photometry_band_counts *counts = (struct photometry_band_counts *)accumulators;
    for (size_t b = 0; b < band_count && batch->row_count > 0; b++) {
        const float *flux_error = batch->flux_error + b * batch->stride;
        uint32_t measurement_count = 0, limit_count = 0;
        for (size_t i = 0; i < batch->row_count; i++) {
            measurement_count += flux_error[i] > 0;
            limit_count += flux_error[i] < 0;
        }
        counts[b].row_count += (int64_t)batch->row_count;
        counts[b].measurement_count += measurement_count;
        counts[b].limit_count += limit_count;
    }
}

void photometry_log_band_counts(const struct context *context,
                                const struct photometry_options *options,
                                const struct string_list *band_names, const int64_t *accumulators)
{
    const struct photometry_band_counts *all_counts =
        (const struct photometry_band_counts *)accumulators;
    const struct photometry_band_options *bands = options->bands.items;
    char *line = nullptr;
    for (size_t i = 0; i < options->bands.count; i++) {
        const char *name = options->bands.names[i];
        const struct photometry_band_counts *counts =
            &all_counts[string_list_find(band_names, name)];
        if (counts->row_count > 0 && counts->measurement_count + counts->limit_count == 0)
            log_warning(context,
                        "the band %s has no usable measurement in any row, so it is not fitted; "
                        "check that `%s` has values other than sentinels and that `%s` is positive",
                        name, bands[i].flux_column, bands[i].error_column);
        string_append(&line, "%s%s %" PRId64, line ? ", " : "", name, counts->measurement_count);
        if (counts->limit_count > 0)
            string_append(&line, " (and %" PRId64 " limits)", counts->limit_count);
        if ((i + 1) % BANDS_PER_LOG_LINE == 0 || i + 1 == options->bands.count) {
            log_info(context, "measurements in %" PRId64 " rows: %s", counts->row_count, line);
            free(MOVE_POINTER(line));
        }
    }
}
