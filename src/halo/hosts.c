#include "hosts.h"

#include <math.h>

#include "galmap/core/log.h"
#include "galmap/kernels/spatial/hosts.h"
#include "galmap/parallel/comm.h"
#include "galmap/parallel/stop_monitor.h"
#include "galmap/spatial/cell_list.h"

/* Planck 2015. They are fixed so that the radius does not depend on what a file's header states. */
constexpr double OMEGA_MATTER = 0.3089;
constexpr double DARK_MATTER_DENSITY = 3.31501e10; /* Msun per cubic comoving Mpc */
/* Galaxies that have passed through a cluster are found out to about this many virial radii. */
constexpr float OUTER_RADIUS_MULTIPLE = 3;

double halo_compute_virial_radius(const struct halo_info *info, double dm_mass)
{
    const double expansion = 1 + fmax(info->redshift, 0);
    const double matter_density = OMEGA_MATTER * expansion * expansion * expansion;
    const double omega = matter_density / (matter_density + 1 - OMEGA_MATTER), x = omega - 1;
    const double overdensity = (18 * M_PI * M_PI + 82 * x - 39 * x * x) / omega;
    return info->h * cbrt(3 * dm_mass / (4 * M_PI * overdensity * DARK_MATTER_DENSITY));
}

/* A sphere must not overlap its periodic image. */
static float get_max_radius(const struct domain *domain)
{
    return (float)(0.49 * domain->box_size);
}

static void convert_labels_to_ids(const struct domain_points *points,
                                  const struct ghost_lists *ghosts, struct cell_task task,
                                  int64_t *labels)
{
    for (int64_t i = task.points.first; i < task.points.first + task.points.count; i++)
        labels[i] = labels[i] >= 0 ? points->id[labels[i]]
                                   : cell_list_get_ghost(ghosts, task.cell, (int32_t)labels[i])->id;
}

static void search_cells(const struct context *context, const struct domain *domain,
                         const struct domain_points *points, const struct ghost_lists *ghosts,
                         float unit_radius, const struct host_results *results)
{
    size_t task_count;
    AUTO_FREE struct cell_task *tasks = cell_list_plan_tasks(context, domain, &task_count);
#pragma omp parallel num_threads(context->thread_count)
    {
        struct cell_list_workspace workspace = {};
        struct scratch radius_buffer = {};
#pragma omp for schedule(dynamic)
        for (size_t task = 0; task < task_count; task++) {
            if (stop_monitor_should_abort_loading(context))
                continue;
            cell_list_build(context, domain, points, ghosts, tasks[task], &workspace);
            const struct labelled_points *neighbours = &workspace.neighbours.points;
            const size_t column_count =
                (size_t)workspace.grid.bin_counts[0] * workspace.grid.bin_counts[1];
            float *radii = scratch_reserve(&radius_buffer, neighbours->count + 2 * column_count,
                                           sizeof(float));
            KERNEL_CALL(context->isa, host_compute_radii)(
                unit_radius, get_max_radius(domain), neighbours->weight, neighbours->count, radii);
            const struct host_search search = {
                workspace.grid,
                workspace.queries,
                workspace.neighbours,
                radii,
                radii + neighbours->count,
                (int32_t *)(radii + neighbours->count + column_count),
                OUTER_RADIUS_MULTIPLE,
                get_max_radius(domain),
                (float)ghost_pad_radius(domain, 0)};
            KERNEL_CALL(context->isa, host_find_heaviest)(&search, results);
            if (results->inner_label)
                convert_labels_to_ids(points, ghosts, tasks[task], results->inner_label);
        }
        free(radius_buffer.data);
        cell_list_workspace_free(&workspace);
    }
}

/* Collective. Fills `radii`, and returns their maximum over all ranks. */
static double compute_radii(const struct context *context, const struct domain *domain,
                            float unit_radius, const struct domain_points *points, float *radii)
{
    constexpr size_t BLOCK_SIZE = 4096;
    double max_radius = 0;
#pragma omp parallel for reduction(max : max_radius) num_threads(context->thread_count)
    for (size_t first = 0; first < points->count; first += BLOCK_SIZE) {
        const size_t count = MIN(BLOCK_SIZE, points->count - first);
        float extent[2];
        KERNEL_CALL(context->isa, host_compute_radii)(unit_radius, get_max_radius(domain),
                                                      points->weight + first, count, radii + first);
        KERNEL_CALL(context->isa, binning_compute_extent)(radii + first, count, extent);
        max_radius = fmax(max_radius, extent[1]);
    }
    comm_allreduce_max_array(context->comm, &max_radius, 1);
    return max_radius;
}

/* Collective. */
static struct ghost_lists exchange_ghosts(const struct context *context,
                                          const struct domain *domain, struct domain_points points,
                                          float unit_radius)
{
    AUTO_FREE float *radii = NEW(float, points.count);
    points.ghost_radius = radii;
    const double max_radius =
        compute_radii(context, domain, OUTER_RADIUS_MULTIPLE * unit_radius, &points, radii);
    return ghost_lists_exchange(context, domain, &points,
                                fmax(max_radius, ghost_pad_radius(domain, 0)), 0);
}

/* Returns the new column `name` if `names` has it, and otherwise nullptr. */
static void *add_requested_column(struct table *halos, const struct string_list *names,
                                  const char *name)
{
    return string_list_contains(names, name)
               ? table_add_column(halos, quantity_get(halo_quantities, name))
               : nullptr;
}

void hosts_add_columns(const struct context *context, struct halo_catalogue *catalogue,
                       const struct string_list *names)
{
    if (names->count == 0)
        return;
    const double start_time = clock_get_seconds();
    struct table *halos = &catalogue->halos;
    const struct domain *domain = &catalogue->domain;
    const struct domain_points points = halo_get_points(halos);
    const float unit_radius = (float)halo_compute_virial_radius(&catalogue->info, 1);
    AUTO_CLEANUP(ghost_lists_free)
    struct ghost_lists ghosts = exchange_ghosts(context, domain, points, unit_radius);

    /* Almost all spheres are far smaller than the largest. */
    ghosts.min_bin_size /= 4;

    struct host_results results = {add_requested_column(halos, names, "host_id")};
    results.weight[HOST_INNER] = add_requested_column(halos, names, "host_mass");
    results.distance[HOST_INNER] = add_requested_column(halos, names, "host_distance");
    results.weight[HOST_OUTER] = add_requested_column(halos, names, "outer_host_mass");
    results.distance[HOST_OUTER] = add_requested_column(halos, names, "outer_host_distance");
    search_cells(context, domain, &points, &ghosts, unit_radius, &results);
    log_info(context, "found the hosts in %.2f s", clock_get_seconds() - start_time);
}
