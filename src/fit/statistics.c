#include "statistics.h"

constexpr size_t ACCUMULATORS_PER_CELL = sizeof(struct fit_cell_statistics) / sizeof(int64_t);

size_t fit_statistics_get_accumulator_count(const struct som_map *map)
{
    return FIT_FLAG_COUNT + ACCUMULATORS_PER_CELL * som_map_count_cells(map) +
           map->cells.redshifts.count;
}

struct fit_statistics fit_statistics_view_accumulators(const struct som_map *map,
                                                       int64_t *accumulators)
{
    int64_t *cells = accumulators + FIT_FLAG_COUNT;
    return (struct fit_statistics){accumulators, (struct fit_cell_statistics *)cells,
                                   cells + ACCUMULATORS_PER_CELL * som_map_count_cells(map)};
}

void fit_statistics_accumulate_batch(const struct fit_model *model, const struct fit_batch *batch,
                                     int64_t *accumulators)
{
    struct fit_statistics statistics = fit_statistics_view_accumulators(model->map, accumulators);
    for (size_t row = 0; row < batch->photometry->row_count; row++) {
        const struct fit_result *result = fit_batch_get_result(batch, row);
        for (int flag = 0; flag < FIT_FLAG_COUNT; flag++)
            statistics.flag_counts[flag] += result->flags >> flag & 1;
        fit_accumulate_occupancy(&model->parameters, result, &statistics);
    }
    for (size_t s = 0; s < model->index->slice_count; s++)
        statistics.redshift_distribution[s] += batch->redshift_distribution[s];
}
