/* The `mock.halos` block: a hydrodynamic and a dark-matter-only box of synthetic halos. */
#include "galmap/core/log.h"
#include "galmap/mock/mock.h"
#include "halo_output.h"

struct box_options {
    int64_t halo_count;
    double box_size, redshift;
    const char *output_path, *rockstar_path, *trees_path;
    int64_t snapshot_count;
};

struct mock_halos_options {
    struct block_list hydro, dark; /* of struct box_options */
};

#define OFFSET(field) offsetof(struct box_options, field)
static const struct param box_params[] = {
    {"rockstar", PARAM_OUTPUT, OFFSET(rockstar_path),
     "The text catalogue to write; read it with `format: rockstar`"},
    {"output", PARAM_OUTPUT, OFFSET(output_path),
     "The HDF5 catalogue to write; read it with `format: galmap`"},
    {"trees", PARAM_OUTPUT, OFFSET(trees_path),
     "The merger tree file to write, in Consistent Trees format"},
    {"count", PARAM_INTEGER, OFFSET(halo_count), "Number of halos", .is_required = true, .min = 1,
     .max = 1e11},
    {"box_size", PARAM_DOUBLE, OFFSET(box_size),
     "Side of the box; the default gives MDPL2's number density, or four times that for `hydro`",
     nullptr, "comoving Mpc/h", .min = 1, .max = 1e5},
    {"redshift", PARAM_DOUBLE, OFFSET(redshift),
     "Redshift. Boxes with equal `count` and `box_size` are snapshots of one simulation", "0",
     .max = 6},
    {"snapshots", PARAM_INTEGER, OFFSET(snapshot_count), "Number of snapshots in the merger trees",
     "32", .min = 2, .max = 256},
    {},
};
#undef OFFSET
static const struct param_block dark_block = {box_params, sizeof(struct box_options)};
/* Omits `rockstar`, which has no galaxy columns. */
static const struct param_block hydro_block = {box_params + 1, sizeof(struct box_options)};

static const struct param params[] = {
    {"hydro", PARAM_BLOCK_LIST, offsetof(struct mock_halos_options, hydro),
     "A box whose halos have galaxies, for `train`", .block = &hydro_block},
    {"dark", PARAM_BLOCK_LIST, offsetof(struct mock_halos_options, dark),
     "A dark-matter-only box, for `paint`", .block = &dark_block},
    {},
};
const struct param_block mock_halos_block = {params, sizeof(struct mock_halos_options)};

static bool write_box(const struct context *context, const struct box_options *options,
                      bool is_hydro, uint64_t seed, struct error *error)
{
    if (!options->output_path && !options->rockstar_path && !options->trees_path)
        return param_set_error(context->settings, &options->halo_count, error,
                               "no output file is specified; set `output`%s or `trees`",
                               is_hydro ? "" : ", `rockstar`");
    const struct mock_box box =
        mock_create_box(seed, is_hydro, options->halo_count, options->box_size, options->redshift);
    log_info(context, "synthetic %s box of %g Mpc/h at redshift %g, with halos above %.3g Msun/h",
             is_hydro ? "hydrodynamic" : "dark-matter-only", box.size, box.redshift, box.min_mass);
    if (options->output_path &&
        !mock_write_halo_catalogue(context, &box, options->output_path, error))
        return false;
    if (options->rockstar_path &&
        !mock_write_rockstar(context, &box, options->rockstar_path, error))
        return false;
    return !options->trees_path ||
           mock_write_merger_trees(context, &box, (int)options->snapshot_count, options->trees_path,
                                   error);
}

bool mock_write_halos(const struct context *context, const struct mock_halos_options *options,
                      uint64_t seed, struct error *error)
{
    if (options->hydro.count + options->dark.count == 0)
        return error_set(error, "mock.halos: no box is specified; set `hydro`, `dark` or both");
    const struct box_options *hydro = options->hydro.items, *dark = options->dark.items;
    for (size_t i = 0; i < options->hydro.count; i++)
        if (!write_box(context, &hydro[i], true, seed, error))
            return false;
    for (size_t i = 0; i < options->dark.count; i++)
        if (!write_box(context, &dark[i], false, seed, error))
            return false;
    return true;
}
