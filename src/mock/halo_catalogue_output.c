/* Synthetic halos as a galmap halo catalogue. */
#include <math.h>

#include "galmap/core/log.h"
#include "galmap/core/memory.h"
#include "galmap/halo/catalogue_file.h"
#include "galmap/io/hdf5_writer.h"
#include "galmap/parallel/comm.h"
#include "halo_output.h"

constexpr int PATCHES_PER_BATCH = 64;

/* The column order is `id`, these, and halo_targets for a hydrodynamic box. */
static const char *const halo_column_names[] = {
    "x",
    "y",
    "z",
    "vx",
    "vy",
    "vz",
    "dm_mass",
    "velocity_dispersion",
    "vmax",
    "spin",
    "is_satellite",
};

static void add_columns(struct table *batch, const struct mock_box *box)
{
    table_add_column(batch, quantity_get(halo_quantities, "id"));
    for (size_t i = 0; i < COUNT_OF(halo_column_names); i++)
        table_add_column(batch, quantity_get(halo_quantities, halo_column_names[i]));
    for (size_t i = 0; box->is_hydro && i < HALO_TARGET_COUNT; i++)
        table_add_column(batch, quantity_get(halo_quantities, halo_targets[i]));
}

static void fill_row(const struct table *batch, size_t row, const struct mock_box *box,
                     const struct mock_halo *halo)
{
    const float halo_values[COUNT_OF(halo_column_names)] = {
        halo->position[0],
        halo->position[1],
        halo->position[2],
        halo->velocity[0],
        halo->velocity[1],
        halo->velocity[2],
        (float)(halo->mass / MOCK_H * MOCK_DM_FRACTION),
        halo->dispersion,
        halo->vmax,
        (float)(mock_compute_angular_momentum(box, halo->spin, halo->mass) / MOCK_H),
        halo->host_id >= 0,
    };
    const struct column *column = batch->columns;
    ((int64_t *)column++->data)[row] = halo->id;
    for (size_t i = 0; i < COUNT_OF(halo_values); i++)
        ((float *)column++->data)[row] = halo_values[i];
    if (!box->is_hydro)
        return;

    const struct mock_galaxy galaxy = mock_generate_galaxy(box, halo);
    const float galaxy_values[HALO_TARGET_COUNT - MOCK_MAGNITUDE_COUNT] = {
        galaxy.gas_mass, galaxy.stellar_mass, galaxy.bh_mass, galaxy.sfr, galaxy.metallicity};
    for (size_t i = 0; i < COUNT_OF(galaxy_values); i++)
        ((float *)column++->data)[row] = galaxy_values[i];
    for (size_t band = 0; band < MOCK_MAGNITUDE_COUNT; band++)
        ((float *)column++->data)[row] = galaxy.magnitude[band];
}

static void fill_batch(const struct context *context, struct table *batch,
                       const struct mock_box *box, struct range patches)
{
    const int64_t end_patch = patches.first + patches.count;
    const int64_t first_id = mock_get_first_halo_id(box, patches.first);
    table_resize(batch, (size_t)(mock_get_first_halo_id(box, end_patch) - first_id));
#pragma omp parallel for schedule(dynamic) num_threads(context->thread_count)
    for (int64_t patch = patches.first; patch < end_patch; patch++) {
        int64_t halo_count;
        struct mock_halo *halos = mock_generate_patch(box, patch, &halo_count);
        for (int64_t i = 0; i < halo_count; i++)
            fill_row(batch, (size_t)(halos[i].id - first_id), box, &halos[i]);
        free(halos);
    }
}

static bool write_rows(const struct context *context, struct hdf5_writer *writer,
                       struct table *batch, const struct mock_box *box, struct error *error)
{
    const struct range local_patches = comm_get_local_range(context->comm, box->patch_count);
    const int64_t first_row = mock_get_first_halo_id(box, local_patches.first);
    const struct range local_rows = {
        first_row,
        mock_get_first_halo_id(box, local_patches.first + local_patches.count) - first_row};
    struct progress progress =
        progress_begin(context, hdf5_writer_get_path(writer), "halos", box->halo_count);
    for (int64_t offset = 0; offset < local_patches.count; offset += PATCHES_PER_BATCH) {
        const struct range patches = {local_patches.first + offset,
                                      MIN(local_patches.count - offset, PATCHES_PER_BATCH)};
        fill_batch(context, batch, box, patches);
        if (!hdf5_write_rows(writer, batch, mock_get_first_halo_id(box, patches.first), local_rows,
                             error))
            break;
        progress_update(&progress,
                        mock_get_first_halo_id(box, offset) * comm_get_size(context->comm));
    }
    if (!comm_check_error(context->comm, error))
        return false;
    progress_end(&progress);
    return true;
}

bool mock_write_halo_catalogue(const struct context *context, const struct mock_box *box,
                               const char *path, struct error *error)
{
    AUTO_CLEANUP(halo_catalogue_free)
    struct halo_catalogue catalogue = {
        .info = {.h = MOCK_H,
                 .box_size = box->size,
                 .redshift = box->redshift,
                 .particle_mass = box->particle_mass * (box->is_hydro ? MOCK_DM_FRACTION : 1),
                 .omega_m = MOCK_OMEGA_M,
                 .omega_b = MOCK_OMEGA_B,
                 .dm_fraction = box->is_hydro ? 1 : MOCK_DM_FRACTION,
                 .is_dark_matter_only = !box->is_hydro,
                 .is_synthetic = true},
        .definitions = {{NAN, NAN}, {NAN, NAN}},
    };
    add_columns(&catalogue.halos, box);

    AUTO_RELEASE(hdf5_writer_free)
    struct hdf5_writer *writer = halo_catalogue_create_file(context, path, &catalogue, error);
    if (!writer)
        return false;
    hdf5_write_string_attribute(writer, "/Header", "Description", HALO_SYNTHETIC_LABEL);
    if (!hdf5_writer_declare_table(writer, "/Halos", &catalogue.halos, box->halo_count, error))
        return false;
    hdf5_writer_keep_page_cache(writer);
    return write_rows(context, writer, &catalogue.halos, box, error) &&
           hdf5_writer_commit(writer, error);
}
