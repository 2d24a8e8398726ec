/* Loads the samples and the randoms of the `clustering` stage. */
#include <inttypes.h>

#include "clustering.h"
#include "galmap/core/log.h"
#include "galmap/halo/catalogue_file.h"
#include "galmap/lightcone/header.h"
#include "galmap/parallel/comm.h"
#include "halo_input.h"

constexpr double MAX_EMPTY_FRACTION = 0.02;
constexpr int MIN_RANDOM_COUNT = 20000;

static const char *const position_names[] = {"x", "y", "z"};
static const char *const velocity_names[] = {"vx", "vy", "vz"};
static const char *const sky_names[] = {"ra", "dec"};

static struct string_list list_coordinate_columns(const struct context *context,
                                                  const struct clustering_options *options)
{
    struct string_list names = {};
    if (options->statistic == CLUSTERING_ANGULAR) {
        for (size_t i = 0; i < COUNT_OF(sky_names); i++)
            string_list_add(&names, sky_names[i]);
        return names;
    }
    for (size_t i = 0; i < COUNT_OF(position_names); i++)
        string_list_add(&names, position_names[i]);
    if (clustering_is_redshift_space(context, options))
        string_list_add(&names, velocity_names[options->line_of_sight]);
    return names;
}

/* Comoving Mpc/h per km/s: (1 + z) / H(z) in a flat universe. NaN if it is unknown. */
static double compute_displacement_factor(const struct clustering_options *options,
                                          const struct halo_info *info)
{
    const double omega_m = isnan(options->omega_m) ? info->omega_m : options->omega_m;
    const double matter_excess = pow(1 + info->redshift, 3) - 1;
    return (1 + info->redshift) /
           (100 * sqrt(1 + (fabs(matter_excess) < 1e-9 ? 0 : omega_m * matter_excess)));
}

/* Collective. Returns false if the catalogue is not a light cone. */
static bool read_lightcone_header(const struct context *context,
                                  const struct halo_options *catalogue,
                                  struct lightcone_header *header)
{
    if (catalogue->format != HALO_FORMAT_GALMAP)
        return false;
    AUTO_RELEASE(hdf5_reader_close)
    struct hdf5_reader *reader = hdf5_reader_open(context, catalogue->path.items[0], LIGHTCONE_KIND,
                                                  LIGHTCONE_VERSION, &(struct error){});
    return reader && lightcone_read_header(reader, header, &(struct error){});
}

struct halo_source *clustering_open_sample(const struct context *context,
                                           const struct clustering_options *options,
                                           struct clustering_sample_options sample,
                                           struct error *error)
{
    AUTO_RELEASE(halo_source_close)
    struct halo_source *source = stage_open_halo_source(context, sample.catalogue, NAN, error);
    if (!source)
        return nullptr;
    const char *path = sample.catalogue->path.items[0];
    if (options->statistic != CLUSTERING_ANGULAR &&
        read_lightcone_header(context, sample.catalogue, &(struct lightcone_header){})) {
        param_set_error(context->settings, &options->statistic, error,
                        "%s needs a periodic box, but %s is a light cone; specify `angular`",
                        clustering_statistic_names[options->statistic], path);
        return nullptr;
    }
    AUTO_CLEANUP(string_list_free)
    struct string_list names = list_coordinate_columns(context, options);
    for (size_t i = 0; i < names.count; i++) {
        const char *reason = halo_source_get_missing_reason(source, names.items[i]);
        if (reason) {
            param_set_error(context->settings, &options->statistic, error,
                            "%s needs the column %s of %s, but %s",
                            clustering_statistic_names[options->statistic], names.items[i], path,
                            reason);
            return nullptr;
        }
    }
    if (options->statistic != CLUSTERING_ANGULAR && isnan(halo_source_get_info(source)->box_size)) {
        param_set_error(context->settings, &sample.catalogue->box_size, error,
                        "%s has no box size; specify the side of its periodic box", path);
        return nullptr;
    }
    return MOVE_POINTER(source);
}

/* Collective. An empty slab usually means positions in Mpc/h with a box in Mpc, or part of a box.
 */
static void warn_if_box_is_unfilled(const struct context *context, const char *path,
                                    const struct halo_catalogue *catalogue)
{
    constexpr int SLAB_COUNT = 100;
    constexpr int MIN_EMPTY_SLAB_COUNT = 8;
    constexpr int MIN_MISSING_ROW_COUNT = 100;
    const double box_size = catalogue->info.box_size;
    for (int axis = 0; axis < 3; axis++) {
        const float *positions = table_get_floats(&catalogue->halos, position_names[axis]);
        int64_t is_occupied[SLAB_COUNT] = {};
#pragma omp parallel for reduction(| : is_occupied) num_threads(context->thread_count)
        for (size_t i = 0; i < catalogue->halos.row_count; i++)
            is_occupied[(uint64_t)(int64_t)(positions[i] * (SLAB_COUNT / box_size)) % SLAB_COUNT] =
                1;
        comm_allreduce_sum_array(context->comm, is_occupied, SLAB_COUNT);
        int max_length = 0;
        for (int slab = 0, length = 0; slab < 2 * SLAB_COUNT; slab++) {
            length = is_occupied[slab % SLAB_COUNT] ? 0 : length + 1;
            max_length = MAX(max_length, length);
        }
        if (max_length >= MIN_EMPTY_SLAB_COUNT &&
            catalogue->total_row_count * max_length >= MIN_MISSING_ROW_COUNT * SLAB_COUNT) {
            log_warning(context,
                        "%s: no row lies in %d%% of the box of %g Mpc/h along %s, but the "
                        "estimator assumes that the sample fills it; check `box_size`, the unit of "
                        "the positions and `select`",
                        path, max_length * 100 / SLAB_COUNT, box_size, position_names[axis]);
            return;
        }
    }
}

static bool convert_box_points(const struct context *context,
                               const struct clustering_options *options, const char *path,
                               const struct halo_catalogue *catalogue, const struct point_set *set,
                               struct error *error)
{
    warn_if_box_is_unfilled(context, path, catalogue);
    const float *positions[3];
    for (int axis = 0; axis < 3; axis++)
        positions[axis] = table_get_floats(&catalogue->halos,
                                           position_names[(options->line_of_sight + 1 + axis) % 3]);
#pragma omp parallel for num_threads(context->thread_count)
    for (size_t i = 0; i < set->count; i++)
        set->points[i] =
            (struct clustering_point){{positions[0][i], positions[1][i], positions[2][i]}};
    if (!clustering_is_redshift_space(context, options))
        return true;
    const double factor = compute_displacement_factor(options, &catalogue->info);
    if (isnan(factor))
        return error_set(error, "%s: redshift space needs %s", path,
                         isnan(catalogue->info.redshift)
                             ? "the catalogue's redshift; specify `redshift` in its block"
                             : "the matter density; specify clustering.omega_m");
    const float *velocities =
        table_get_floats(&catalogue->halos, velocity_names[options->line_of_sight]);
#pragma omp parallel for num_threads(context->thread_count)
    for (size_t i = 0; i < set->count; i++)
        set->points[i].position[2] += factor * velocities[i];
    return true;
}

/* Collective. */
static bool convert_sky_points(const struct context *context, const char *path,
                               const struct table *rows, const struct point_set *set,
                               struct error *error)
{
    AUTO_FREE double *ra = NEW(double, set->count);
    AUTO_FREE double *dec = NEW(double, set->count);
    column_copy_as_doubles(table_find_column(rows, "ra"), 0, set->count, ra);
    column_copy_as_doubles(table_find_column(rows, "dec"), 0, set->count, dec);
    size_t invalid_row = SIZE_MAX;
#pragma omp parallel for reduction(min : invalid_row) num_threads(context->thread_count)
    for (size_t i = 0; i < set->count; i++)
        if (fabs(ra[i]) <= 360 && fabs(dec[i]) <= 90)
            set->points[i] = footprint_make_point(ra[i], dec[i]);
        else
            invalid_row = MIN(invalid_row, i);
    if (invalid_row != SIZE_MAX)
        error_set(error,
                  "%s: the row with id %" PRId64 " has ra = %g and dec = %g, which is not a "
                  "position in degrees; remove such rows with `select`",
                  path, table_get_int64s(rows, "id")[invalid_row], ra[invalid_row],
                  dec[invalid_row]);
    return comm_check_error(context->comm, error);
}

bool clustering_load_sample(const struct context *context, const struct clustering_options *options,
                            struct clustering_sample_options sample, struct halo_source *source,
                            struct point_set *set, struct error *error)
{
    AUTO_CLEANUP(string_list_free)
    struct string_list names = list_coordinate_columns(context, options);
    const struct halo_request request = {
        .carried_columns = names,
        .definitions = stage_resolve_halo_definitions(context, source, &options->definitions),
        .further_select = sample.select,
        .is_point_set = true,
    };
    AUTO_CLEANUP(halo_catalogue_free) struct halo_catalogue catalogue = {};
    if (!halo_catalogue_load(source, &request, &catalogue, error))
        return false;
    const char *path = sample.catalogue->path.items[0];
    if (catalogue.total_row_count < 2)
        return error_set(error, "%s: the sample has %" PRId64 " rows, but at least 2 are required",
                         path, catalogue.total_row_count);
    *set = point_set_new(catalogue.halos.row_count);
    return options->statistic == CLUSTERING_ANGULAR
               ? convert_sky_points(context, path, &catalogue.halos, set, error)
               : convert_box_points(context, options, path, &catalogue, set, error);
}

/* Collective. Removes the points outside `footprint`, checks that the others fill it, and stores
 * their count. */
static bool restrict_to_footprint(const struct context *context,
                                  const struct clustering_options *options,
                                  const struct footprint *footprint, struct point_set *set,
                                  int64_t *count, struct error *error)
{
    const int64_t initial_count = comm_allreduce_sum(context->comm, (int64_t)set->count);
    footprint_filter_points(footprint, set);
    *count = comm_allreduce_sum(context->comm, (int64_t)set->count);
    if (*count < initial_count)
        log_info(context, "the footprint has %" PRId64 " of %" PRId64 " rows", *count,
                 initial_count);
    const double empty_fraction =
        *count < 2 ? 1 : footprint_measure_empty_fraction(context, footprint, set);
    return empty_fraction <= MAX_EMPTY_FRACTION ||
           param_set_error(
               context->settings, &options->statistic, error,
               "%.0f%% of the footprint (ra %g to %g, dec %g to %g) has no row; specify "
               "`ra` and `dec` ranges that the catalogue fills, or a catalogue of "
               "`randoms`",
               100 * empty_fraction, footprint->ra.min, footprint->ra.max, footprint->dec.min,
               footprint->dec.max);
}

static bool has_condition(const struct block_list *select, const char *column_name)
{
    return string_list_contains(&(struct string_list){select->count, select->names}, column_name);
}

/* Collective. Replaces the NaN bounds of `footprint` by those of a light cone's header, unless
 * `select` narrows that coordinate. */
static void apply_lightcone_footprint(const struct context *context,
                                      const struct clustering_options *options,
                                      struct footprint *footprint)
{
    struct lightcone_header header;
    if (!read_lightcone_header(context, &options->catalogue, &header))
        return;
    const struct block_list *selects[] = {&options->select, &options->catalogue.select};
    for (size_t i = 0; i < COUNT_OF(selects); i++) {
        if (has_condition(selects[i], "ra"))
            header.ra = (struct value_range){NAN, NAN};
        if (has_condition(selects[i], "dec"))
            header.dec = (struct value_range){NAN, NAN};
    }
    if (isnan(footprint->ra.min))
        footprint->ra = header.ra;
    if (isnan(footprint->dec.min))
        footprint->dec.min = header.dec.min;
    if (isnan(footprint->dec.max))
        footprint->dec.max = header.dec.max;
}

bool clustering_prepare_randoms(const struct context *context,
                                const struct clustering_options *options, uint64_t seed,
                                struct clustering_samples *samples, struct footprint *footprint,
                                struct error *error)
{
    *footprint = options->footprint;
    if (options->randoms) {
        const struct clustering_sample_options sample = {options->randoms};
        AUTO_RELEASE(halo_source_close)
        struct halo_source *source = clustering_open_sample(context, options, sample, error);
        return source &&
               clustering_load_sample(context, options, sample, source, &samples->randoms, error);
    }
    apply_lightcone_footprint(context, options, footprint);
    const bool is_inferred = isnan(footprint->ra.min + footprint->dec.min + footprint->dec.max);
    const bool is_second_larger =
        comm_allreduce_sum(context->comm,
                           (int64_t)samples->second.count - (int64_t)samples->first.count) > 0;
    footprint_infer_bounds(context, is_second_larger ? &samples->second : &samples->first,
                           footprint);
    if (is_inferred)
        log_warning(context,
                    "assuming that the catalogue fills ra %g to %g and dec %g to %g; if it has "
                    "masks or varies in depth, specify `randoms`",
                    footprint->ra.min, footprint->ra.max, footprint->dec.min, footprint->dec.max);
    int64_t first_count, second_count = 0;
    if (!restrict_to_footprint(context, options, footprint, &samples->first, &first_count, error) ||
        (samples->has_second && !restrict_to_footprint(context, options, footprint,
                                                       &samples->second, &second_count, error)))
        return false;
    const double count = options->random_factor * (double)MAX(first_count, second_count);
    samples->randoms =
        footprint_generate_randoms(context, footprint, MAX((int64_t)count, MIN_RANDOM_COUNT), seed);
    return true;
}
