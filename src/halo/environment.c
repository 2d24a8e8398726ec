#include "environment.h"

#include <math.h>
#include <omp.h>

#include "environment_columns.h"
#include "galmap/core/log.h"
#include "galmap/core/string.h"
#include "galmap/kernels/spatial/neighbours.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/stop_monitor.h"
#include "galmap/spatial/cell_list.h"
#include "neighbour_queue.h"

constexpr double MIN_DISTANCE = 0.001; /* Mpc */
/* local_count includes the neighbours whose mass exceeds this fraction of the halo's. */
constexpr double MIN_COUNTED_MASS_RATIO = 0.8;

/* The search parameters for cubes of half-side `radius` in comoving Mpc/h, with sums per Mpc. */
static struct neighbour_search configure_search(const struct domain *domain, double radius,
                                                double h)
{
    const double side = 2 * radius / h;
    float half_side = (float)radius;
    if (half_side > radius)
        half_side = nextafterf(half_side, 0);
    return (struct neighbour_search){
        .half_side = half_side,
        .padded_half_side = (float)ghost_pad_radius(domain, radius),
        .min_distance = (float)(MIN_DISTANCE * h),
        .min_weight_ratio = MIN_COUNTED_MASS_RATIO,
        .density_factor = 1 / (side * side * side),
        .potential_factor = h,
    };
}

static void compute_sums(const struct context *context, const struct halo_catalogue *catalogue,
                         const struct domain_points *points, const struct ghost_lists *ghosts,
                         const struct neighbour_sums *sums, struct error *error)
{
    const struct domain *domain = &catalogue->domain;
    size_t task_count;
    AUTO_FREE struct cell_task *tasks = cell_list_plan_tasks(context, domain, &task_count);
    struct progress progress = progress_begin(context, "environment", "cells", (int64_t)task_count);
#pragma omp parallel num_threads(context->thread_count)
    {
        struct neighbour_search search =
            configure_search(domain, ghosts->search_radius, catalogue->info.h);
        struct cell_list_workspace workspace = {};
        struct neighbour_queue *queue =
            context->device ? neighbour_queue_new(context, sums) : nullptr;
        struct error thread_error = {};
#pragma omp for schedule(dynamic) nowait
        for (size_t task = 0; task < task_count; task++) {
            if (thread_error.status || stop_monitor_should_abort_loading(context))
                continue;
            cell_list_build(context, domain, points, ghosts, tasks[task], &workspace);
            search.grid = workspace.grid;
            search.queries = workspace.queries;
            search.neighbours = workspace.neighbours;
            if (queue)
                neighbour_queue_add_search(queue, &search, &thread_error);
            else
                KERNEL_CALL(context->isa, neighbour_compute_sums)(&search, sums);
            if (omp_get_thread_num() == 0)
                progress_update(&progress, (int64_t)task);
        }
        if (queue)
            neighbour_queue_flush(queue, &thread_error);
        neighbour_queue_free(queue);
        cell_list_workspace_free(&workspace);
#pragma omp critical(environment_error)
        error_merge(error, &thread_error);
    }
}

/* Collective. The load imbalance is the maximum of `sum_seconds` over its mean. */
static void log_timings(const struct context *context, double side, size_t halo_count,
                        size_t imported_count, double exchange_seconds, double sum_seconds)
{
    int64_t totals[] = {(int64_t)halo_count, (int64_t)imported_count,
                        (int64_t)(1e6 * sum_seconds) + 1};
    double max_seconds[] = {exchange_seconds, sum_seconds};
    comm_allreduce_sum_array(context->comm, totals, COUNT_OF(totals));
    comm_allreduce_max_array(context->comm, max_seconds, COUNT_OF(max_seconds));
    log_info(context,
             "environment in cubes of %g Mpc: ghosts %.2f s, neighbours %.2f s; "
             "load imbalance %.2f, ghost fraction %.2f%%",
             side, max_seconds[0], max_seconds[1],
             1e6 * max_seconds[1] * comm_get_size(context->comm) / (double)totals[2],
             100.0 * (double)totals[1] / (double)MAX(totals[0], 1));
}

static float *add_column(struct table *halos, const char *name, double side)
{
    struct quantity quantity = *halo_find_quantity(name);
    AUTO_FREE char *description =
        string_format("%s, in a cube of side %g Mpc", quantity.description, side);
    quantity.name = name;
    quantity.description = description;
    return table_add_column(halos, &quantity);
}

/* Adds the columns among `names` that have this `side`, and returns their data. The inputs that are
 * not requested are nullptr. */
static struct neighbour_sums add_output_columns(struct halo_catalogue *catalogue,
                                                const struct string_list *names, double side)
{
    float *columns[ENVIRONMENT_INPUT_COUNT] = {};
    for (size_t i = 0; i < names->count; i++) {
        const char *name = names->items[i];
        const int input = environment_find_input(name);
        if (environment_get_side(name, catalogue->definitions.environment.side) == side &&
            !table_find_column(&catalogue->halos, name) && !columns[input])
            columns[input] = add_column(&catalogue->halos, name, side);
    }
    return (struct neighbour_sums){
        .density = columns[ENVIRONMENT_DENSITY],
        .count = columns[ENVIRONMENT_COUNT],
        .potential = columns[ENVIRONMENT_POTENTIAL],
        .max_potential = columns[ENVIRONMENT_MAX_POTENTIAL],
    };
}

/* Collective. Computes all columns among `names` that have this `side`, in one pass. */
static bool compute_columns(const struct context *context, struct halo_catalogue *catalogue,
                            const struct string_list *names, double side, struct error *error)
{
    const struct domain_points points = halo_get_points(&catalogue->halos);
    const double start_time = clock_get_seconds();
    AUTO_CLEANUP(ghost_lists_free)
    struct ghost_lists ghosts =
        ghost_lists_exchange(context, &catalogue->domain, &points,
                             environment_get_search_radius(side, catalogue->info.h),
                             (float)catalogue->definitions.environment.min_mass);
    memory_trim_heap();
    const double exchange_end_time = clock_get_seconds();

    const struct neighbour_sums sums = add_output_columns(catalogue, names, side);
    compute_sums(context, catalogue, &points, &ghosts, &sums, error);
    const double sum_seconds = clock_get_seconds() - exchange_end_time;
    if (!comm_check_error(context->comm, error))
        return false;
    log_timings(context, side, points.count, ghosts.imported_count, exchange_end_time - start_time,
                sum_seconds);
    return true;
}

bool environment_add_columns(const struct context *context, struct halo_catalogue *catalogue,
                             const struct string_list *names, struct error *error)
{
    const double default_side = catalogue->definitions.environment.side;
    /* The largest cubes have the most ghosts, so they are computed while there are few columns. */
    for (;;) {
        double max_side = 0;
        for (size_t i = 0; i < names->count; i++)
            if (!table_find_column(&catalogue->halos, names->items[i]))
                max_side = fmax(max_side, environment_get_side(names->items[i], default_side));
        if (max_side == 0)
            return true;
        if (!compute_columns(context, catalogue, names, max_side, error))
            return false;
    }
}
