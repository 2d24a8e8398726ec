#include "row_selection.h"

#include <inttypes.h>

#include "galmap/core/log.h"
#include "galmap/parallel/comm.h"
#include "source_internal.h"

bool row_selection_mark(const struct halo_source *source, const struct load_plan *plan,
                        struct halo_catalogue *catalogue, struct error *error)
{
    if (plan->selection.condition_count == 0)
        return true;
    const struct context *context = source->context;
    struct table *halos = &catalogue->halos;
    catalogue->is_selected = NEW(bool, halos->row_count);
    selection_mark_rows(&plan->selection, halos, catalogue->is_selected);
    for (size_t i = 0; i < plan->selection_only_columns.count; i++)
        table_remove_column(halos, plan->selection_only_columns.items[i]);

    int64_t selected_count = 0;
    for (size_t row = 0; row < halos->row_count; row++)
        selected_count += catalogue->is_selected[row];
    selected_count = comm_allreduce_sum(context->comm, selected_count);
    if (selected_count == 0 && catalogue->total_row_count > 0)
        return param_set_error(context->settings, plan->selection.conditions[0].range, error,
                               "`select` keeps none of the %" PRId64
                               " rows of %s; check the ranges, which "
                               "are in galmap's units",
                               catalogue->total_row_count, source_get_path(source));
    log_info(context, "`select` keeps %" PRId64 " of %" PRId64 " rows", selected_count,
             catalogue->total_row_count);
    return true;
}

/* Collective. Recomputes the offsets of `domain` for the selected points, which keep their rank. */
static void filter_domain(const struct context *context, struct domain *domain,
                          const bool *is_selected)
{
    const size_t cell_count = domain->cell_count;
    AUTO_FREE int64_t *counts = NEW_ZEROED(int64_t, cell_count + domain->rank_count);
    const struct range cells = domain_get_local_cells(domain);
    for (int64_t cell = cells.first; cell < cells.first + cells.count; cell++) {
        const struct range points = domain_get_local_points(domain, cell);
        for (int64_t i = points.first; i < points.first + points.count; i++)
            counts[cell] += is_selected[i];
        counts[cell_count + domain->rank] += counts[cell];
    }
    comm_allreduce_sum_array(context->comm, counts, cell_count + domain->rank_count);
    for (size_t cell = 0; cell < cell_count; cell++)
        domain->cell_offsets[cell + 1] = domain->cell_offsets[cell] + counts[cell];
    for (int rank = 0; rank < domain->rank_count; rank++)
        domain->rank_offsets[rank + 1] = domain->rank_offsets[rank] + counts[cell_count + rank];
}

void halo_catalogue_apply_selection(const struct context *context, struct halo_catalogue *catalogue)
{
    if (!catalogue->is_selected)
        return;
    selection_filter_rows(&catalogue->halos, catalogue->is_selected, context->thread_count);
    if (catalogue->domain.cell_count > 0)
        filter_domain(context, &catalogue->domain, catalogue->is_selected);
    const int64_t row_count = (int64_t)catalogue->halos.row_count;
    catalogue->local_rows = (struct range){comm_exscan_sum(context->comm, row_count), row_count};
    catalogue->total_row_count = comm_allreduce_sum(context->comm, row_count);
    catalogue->info.is_subset = true;
    if (!halo_catalogue_has_deferred_columns(catalogue))
        free(MOVE_POINTER(catalogue->is_selected));
}
