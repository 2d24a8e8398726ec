/* A halo catalogue in galmap's column names and units, distributed over the ranks.
 *
 *     AUTO_RELEASE(halo_source_close) struct halo_source *source = halo_source_open(...);
 *     ... select columns with halo_source_has_column ...
 *     AUTO_CLEANUP(halo_catalogue_free) struct halo_catalogue catalogue = {};
 *     if (!halo_catalogue_load(source, &request, &catalogue, error))
 *         return false;
 *
 * Functions that take a source use the context that it was opened with.
 */
#pragma once

#include "galmap/core/table.h"
#include "galmap/halo/source.h"
#include "galmap/spatial/domain.h"
#include "galmap/spatial/migration.h"

struct halo_request {
    /* Inputs and targets, by standard name or by file column name. They are loaded as linear floats
     * in the units of halo_quantities. Standard columns are finite, except for the magnitudes of
     * halos without stars, which are NaN. */
    struct string_list columns;
    /* Columns to pass through. User-defined ones are loaded as doubles or as exact integers. */
    struct string_list carried_columns;
    struct halo_definitions definitions;
    /* Whether host columns, and those that are only read, may be left to
     * halo_catalogue_load_deferred. */
    bool allow_deferred_columns;
    /* A parsed `select` block that applies as well as the source's, or nullptr. */
    const struct block_list *further_select;
    /* Whether the rows that `select` rejects stay until halo_catalogue_apply_selection. */
    bool keep_unselected_rows;
    /* Whether any row order will do, and dm_mass is optional. */
    bool is_point_set;
    /* Whether to prepare for halo_catalogue_restore_file_order. */
    bool records_file_order;
};

/* A bit of the `flags` column. Painting uses the higher bits. */
constexpr int HALO_FLAG_NO_TREE = 1;

struct halo_catalogue {
    /* This rank's halos: `id`, `flags` (uint32), `x`, `y`, `z` and `dm_mass` if available, and the
     * requested columns. The global row order does not depend on the rank count: it is by domain
     * cell and then by id if the positions and the box size are known, and else the file order. */
    struct table halos;
    struct range local_rows; /* the global row indices of `halos` */
    int64_t total_row_count;
    struct halo_info info;
    struct halo_definitions definitions;
    struct domain domain;                     /* cell_count is 0 without positions or a box size */
    struct table deferred_columns;            /* the columns not yet loaded, with no rows */
    struct string_list deferred_host_columns; /* not yet computed */
    struct migration migration;               /* reorders the deferred columns */
    bool *is_selected; /* by `select`, for each row that is yet to be filtered; else nullptr */
};

/* Collective. Reads, validates and converts the requested columns, and computes the history and
 * environment inputs that the files do not store with the same definitions. The caller frees
 * `catalogue`, which is zeroed on failure. */
bool halo_catalogue_load(struct halo_source *source, const struct halo_request *request,
                         struct halo_catalogue *catalogue, struct error *error);

/* Collective. Restores the spatial order and the row counts after rows were added. */
bool halo_catalogue_sort_rows(const struct context *context, struct halo_catalogue *catalogue,
                              struct error *error);

/* For a single rank; needs request.records_file_order. Undoes the spatial sort. Added rows, whose
 * unknown integer columns are -1, come last. */
void halo_catalogue_restore_file_order(const struct context *context,
                                       struct halo_catalogue *catalogue);

/* Collective. Removes the rows that request.keep_unselected_rows kept. */
void halo_catalogue_apply_selection(const struct context *context,
                                    struct halo_catalogue *catalogue);

/* Local. */
static inline bool halo_catalogue_has_deferred_columns(const struct halo_catalogue *catalogue)
{
    return catalogue->deferred_columns.column_count + catalogue->deferred_host_columns.count > 0;
}

/* Collective. Replaces catalogue->halos by the next group of deferred columns. */
bool halo_catalogue_load_deferred(struct halo_source *source, struct halo_catalogue *catalogue,
                                  struct error *error);

/* Totals over all ranks; upper bounds for merger trees read as a catalogue. */
struct halo_size_estimate {
    double column_bytes; /* of all requested columns */
    double peak_bytes;   /* while loading */
};

/* Validates `request` and estimates its memory use, without reading rows or communicating. Fails on
 * all ranks identically. */
bool halo_catalogue_estimate_size(struct halo_source *source, const struct halo_request *request,
                                  struct halo_size_estimate *estimate, struct error *error);

/* Local. */
void halo_catalogue_free(struct halo_catalogue *catalogue);

/* Local. Returns the `flags` column of `halos`, adding it with zeros if it is absent. */
uint32_t *halo_ensure_flags(const struct context *context, struct table *halos);

/* Local. The radius that defines hosts, in comoving Mpc/h, at the virial overdensity of Bryan and
 * Norman (1998). `dm_mass` is in Msun. An unknown redshift counts as 0. */
double halo_compute_virial_radius(const struct halo_info *info, double dm_mass);

/* Local. The positions and ids of `halos`, weighted by dm_mass. */
static inline struct domain_points halo_get_points(const struct table *halos)
{
    return (struct domain_points){
        .count = halos->row_count,
        .position = {table_get_floats(halos, "x"), table_get_floats(halos, "y"),
                     table_get_floats(halos, "z")},
        .weight = table_get_floats(halos, "dm_mass"),
        .id = table_get_int64s(halos, "id"),
    };
}
