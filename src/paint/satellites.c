/* Each host draws a Poisson number of satellites, at the rate per unit mass of the training hosts
 * in its mass bin. A satellite keeps its distance in virial radii, and has a random direction. */
#include "satellites.h"

#include <gsl/gsl_sort_float.h>
#include <inttypes.h>

#include "galmap/core/counting_sort.h"
#include "galmap/core/log.h"
#include "galmap/kernels/paint/transforms.h"
#include "galmap/kernels/random.h"
#include "galmap/paint/resolution.h"
#include "galmap/parallel/comm.h"

constexpr int GRID_BINS_PER_HOST_BIN = 3;
constexpr int HOST_BIN_COUNT = MASS_GRID_SIZE / GRID_BINS_PER_HOST_BIN + 1;
/* A host with this many satellites in the training set is known even if it was held out. */
constexpr size_t MIN_RICH_SATELLITE_COUNT = 5;
constexpr double GRAVITATIONAL_CONSTANT = 4.3009e-9; /* Mpc (km/s)^2 / Msun */
/* The one-dimensional velocity dispersion of satellites, over sqrt(G dm_mass / virial radius). */
constexpr double DISPERSION_FACTOR = 0.7;

enum {
    RANDOM_SATELLITE_CHOICE = RANDOM_SATELLITES,
    RANDOM_SATELLITE_DIRECTION,
    RANDOM_SATELLITE_VELOCITY, /* and the next two, for the three axes */
};

struct satellite_pool {
    int32_t *rows; /* of the training set, sorted by host bin */
    size_t offsets[HOST_BIN_COUNT + 1];
    double host_masses[HOST_BIN_COUNT]; /* the total of all hosts, times the training fraction */
    int source_bins[HOST_BIN_COUNT];    /* the nearest bin that has hosts */
};

struct added_satellite {
    size_t host_row;
    int32_t training_row;
    uint32_t draw_index; /* among those of the host */
};

const char *paint_find_missing_satellite_column(const struct paint_model *model)
{
    static const char *const names[] = {"dm_mass", "stellar_mass", "host_mass", "host_distance"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!table_find_column(&model->training_set, names[i]))
            return names[i];
    return nullptr;
}

static int find_host_bin(float mass)
{
    return satellite_find_mass_bin(mass) / GRID_BINS_PER_HOST_BIN;
}

/* Holding out one cluster would bias its bin's rate, so rich hosts are found by their satellites.
 */
static void sum_host_masses(const struct paint_satellite_config *config,
                            struct satellite_pool *pool)
{
    const struct table *training_set = &config->model->training_set;
    const struct host_columns hosts = satellite_get_host_columns(training_set);
    const size_t row_count = training_set->row_count;
    AUTO_FREE size_t *order = NEW(size_t, row_count);
    gsl_sort_float_index(order, hosts.masses[0], 1, row_count);
    for (size_t first = 0, end = 0; first < row_count; first = end) {
        const float mass = hosts.masses[0][order[first]];
        size_t central_count = 0;
        do
            central_count += hosts.distances[0][order[end++]] == 0;
        while (end < row_count && hosts.masses[0][order[end]] == mass);
        const bool is_rich =
            central_count <= 1 && end - first - central_count >= MIN_RICH_SATELLITE_COUNT;
        pool->host_masses[find_host_bin(mass)] +=
            mass * (is_rich ? config->training_fraction : (double)central_count);
    }
    for (int bin = 0; bin < HOST_BIN_COUNT; bin++)
        for (int other = 0, min_distance = HOST_BIN_COUNT; other < HOST_BIN_COUNT; other++)
            if (pool->host_masses[other] > 0 && abs(other - bin) < min_distance) {
                min_distance = abs(other - bin);
                pool->source_bins[bin] = other;
            }
}

/* The caller frees pool->rows. */
static void build_pool(const struct paint_satellite_config *config, struct satellite_pool *pool)
{
    const struct table *training_set = &config->model->training_set;
    const struct host_columns hosts = satellite_get_host_columns(training_set);
    const float *masses = table_get_floats(training_set, "dm_mass");
    const float *stellar_masses = table_get_floats(training_set, "stellar_mass");
    AUTO_FREE int *bins = NEW(int, training_set->row_count);
    size_t cursors[HOST_BIN_COUNT] = {};
    for (size_t row = 0; row < training_set->row_count; row++) {
        const struct satellite_host host = satellite_get_host(&hosts, row);
        const bool is_candidate =
            host.distance > 0 && stellar_masses[row] >= config->min_stellar_mass &&
            config->resolved_fractions[satellite_find_mass_bin(masses[row])] < 1;
        bins[row] = is_candidate ? find_host_bin(host.mass) : -1;
        if (is_candidate)
            cursors[bins[row]]++;
    }
    compute_bucket_offsets(cursors, 1, HOST_BIN_COUNT, pool->offsets);
    pool->rows = NEW(int32_t, pool->offsets[HOST_BIN_COUNT]);
    for (size_t row = 0; row < training_set->row_count; row++)
        if (bins[row] >= 0)
            pool->rows[cursors[bins[row]]++] = (int32_t)row;
    sum_host_masses(config, pool);
}

/* Returns the satellites of this rank's hosts, which the caller frees. */
static struct added_satellite *draw_satellites(const struct paint_satellite_config *config,
                                               const struct table *halos, size_t *count)
{
    struct satellite_pool pool = {};
    build_pool(config, &pool);
    const float *training_masses = table_get_floats(&config->model->training_set, "dm_mass");
    const float *masses = table_get_floats(halos, "dm_mass");
    const float *distances = table_get_floats(halos, "host_distance");
    const int64_t *ids = table_get_int64s(halos, "id");
    size_t capacity = 1024;
    struct added_satellite *satellites = NEW(struct added_satellite, capacity);
    for (size_t row = 0; row < halos->row_count; row++) {
        const int bin = pool.source_bins[find_host_bin(masses[row])];
        const size_t pool_size = pool.offsets[bin + 1] - pool.offsets[bin];
        if (distances[row] != 0 || pool_size == 0 || pool.host_masses[bin] == 0)
            continue;
        /* The arrivals of a Poisson process, of which the resolved fraction is rejected. */
        double remaining = (double)pool_size * masses[row] / pool.host_masses[bin];
        for (uint32_t index = 0;; index++) {
            const struct random_bits bits =
                random_generate_bits(config->seed, RANDOM_SATELLITE_CHOICE, ids[row], index);
            remaining += log((double)random_get_uniform(bits.word[0]));
            if (remaining <= 0)
                break;
            const int32_t source =
                pool.rows[pool.offsets[bin] + random_get_index(bits.word[1], (uint32_t)pool_size)];
            if (random_get_uniform(bits.word[2]) <
                config->resolved_fractions[satellite_find_mass_bin(training_masses[source])])
                continue;
            if (*count == capacity)
                RESIZE(satellites, capacity *= 2);
            satellites[(*count)++] = (struct added_satellite){row, source, index};
        }
    }
    free(pool.rows);
    return satellites;
}

/* Fills a column for the satellites, from `first_row` on: with the host's value, the training
 * halo's, or else NaN or -1. */
static void fill_column(const struct paint_satellite_config *config, const struct column *column,
                        const struct added_satellite *satellites, size_t count, size_t first_row)
{
    const char *host_names[] = {
        "x", "y", "z", "vx", "vy", "vz", "host_id", "host_mass", "outer_host_mass"};
    const char *name = column->quantity.name;
    const bool is_from_host =
        string_list_contains(&(struct string_list){COUNT_OF(host_names), host_names}, name);
    const struct column *source =
        is_from_host ? column : table_find_column(&config->model->training_set, name);
    const size_t size = column_get_row_size(column);
    char *values = (char *)column->data + first_row * size;
    if (!source || source->quantity.type != column->quantity.type) {
        memset(values, 0xff, count * size);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        const size_t row =
            is_from_host ? satellites[i].host_row : (size_t)satellites[i].training_row;
        copy_value(values + i * size, (const char *)source->data + row * size, size);
    }
}

/* The painter shifts inputs towards the training run, from which these come. */
static void undo_input_shifts(const struct paint_satellite_config *config,
                              const struct table *halos, size_t first_row)
{
    const float *masses = table_get_floats(halos, "dm_mass");
    for (size_t i = 0; i < config->model->input_count; i++) {
        float *values = table_get_floats(halos, config->model->inputs[i].name);
        for (size_t row = first_row; row < halos->row_count && config->matching->is_shifted[i];
             row++)
            values[row] /= portable_exp10f(mass_grid_interpolate_value(
                config->matching->shifts[i], portable_log10f(masses[row])));
    }
}

/* Adds each satellite's offsets to the position and velocity of its host. */
static void displace_satellites(const struct paint_satellite_config *config,
                                const struct halo_catalogue *catalogue,
                                const struct added_satellite *satellites, size_t first_row)
{
    const struct table *halos = &catalogue->halos;
    const struct halo_info *info = &catalogue->info;
    const struct host_columns hosts = satellite_get_host_columns(&config->model->training_set);
    const float *masses = table_get_floats(halos, "dm_mass");
    const int64_t *ids = table_get_int64s(halos, "id");
    float *positions[] = {table_get_floats(halos, "x"), table_get_floats(halos, "y"),
                          table_get_floats(halos, "z")};
    float *velocities[] = {table_get_floats(halos, "vx"), table_get_floats(halos, "vy"),
                           table_get_floats(halos, "vz")};
    const double mpc_per_length = 1 / info->h / (isnan(info->redshift) ? 1 : 1 + info->redshift);
    for (size_t row = first_row; row < halos->row_count; row++) {
        const struct added_satellite *satellite = &satellites[row - first_row];
        const int64_t host_id = ids[satellite->host_row];
        const double mass = masses[satellite->host_row];
        const double radius = halo_compute_virial_radius(info, mass);
        const double distance =
            radius * satellite_get_host(&hosts, satellite->training_row).distance;
        const double dispersion =
            DISPERSION_FACTOR *
            sqrt(GRAVITATIONAL_CONSTANT * mass / (mpc_per_length * fmax(radius, distance)));
        struct random_bits bits = random_generate_bits(config->seed, RANDOM_SATELLITE_DIRECTION,
                                                       host_id, satellite->draw_index);
        const double cosine = 2 * random_get_uniform(bits.word[0]) - 1;
        const double sine = sqrt(1 - cosine * cosine);
        const double azimuth = 2 * M_PI * random_get_uniform(bits.word[1]);
        const double direction[] = {sine * cos(azimuth), sine * sin(azimuth), cosine};
        for (int axis = 0; axis < 3; axis++) {
            const double position = positions[axis][row] + distance * direction[axis];
            const float wrapped =
                (float)(position - info->box_size * floor(position / info->box_size));
            positions[axis][row] = wrapped < info->box_size ? wrapped : 0;
            bits = random_generate_bits(config->seed, RANDOM_SATELLITE_VELOCITY + axis, host_id,
                                        satellite->draw_index);
            if (velocities[axis])
                velocities[axis][row] +=
                    (float)dispersion * random_get_normal(bits.word[0], bits.word[1]);
        }
    }
}

/* Collective. Gives the rows from `first_row` on consecutive ids below 0 and below every halo's. */
static void assign_ids(const struct context *context, const struct table *halos, size_t first_row)
{
    int64_t *ids = table_get_int64s(halos, "id"), min_id = 0;
    for (size_t row = 0; row < first_row; row++)
        min_id = MIN(min_id, ids[row]);
    size_t rank_count;
    AUTO_FREE int64_t *min_ids =
        comm_allgather(context->comm, &min_id, 1, sizeof min_id, &rank_count);
    for (size_t rank = 0; rank < rank_count; rank++)
        min_id = MIN(min_id, min_ids[rank]);
    uint64_t id = min_id - comm_exscan_sum(context->comm, (int64_t)(halos->row_count - first_row));
    for (size_t row = first_row; row < halos->row_count; row++)
        ids[row] = (int64_t)--id;
}

bool paint_add_satellites(const struct context *context,
                          const struct paint_satellite_config *config,
                          struct halo_catalogue *catalogue, struct error *error)
{
    struct table *halos = &catalogue->halos;
    const size_t first_row = halos->row_count;
    size_t count = 0;
    AUTO_FREE struct added_satellite *satellites = draw_satellites(config, halos, &count);
    table_resize(halos, first_row + count);
    for (size_t i = 0; i < halos->column_count; i++)
        fill_column(config, &halos->columns[i], satellites, count, first_row);
    assign_ids(context, halos, first_row);
    undo_input_shifts(config, halos, first_row);
    displace_satellites(config, catalogue, satellites, first_row);

    uint32_t *flags = halo_ensure_flags(context, halos);
    int32_t *training_rows =
        table_add_column(halos, &(struct quantity){SATELLITE_SOURCE_COLUMN, TYPE_INT32});
    memset(training_rows, 0xff, first_row * sizeof *training_rows);
    for (size_t i = 0; i < count; i++) {
        flags[first_row + i] = PAINT_FLAG_UNRESOLVED_SATELLITE;
        const int32_t row = satellites[i].training_row;
        training_rows[first_row + i] = config->model_rows ? (int32_t)config->model_rows[row] : row;
    }
    log_info(context, "adding %" PRId64 " unresolved satellites above %.3g Msun in stars",
             comm_allreduce_sum(context->comm, (int64_t)count), config->min_stellar_mass);
    return halo_catalogue_sort_rows(context, catalogue, error);
}

void satellite_copy_galaxies(const struct paint_model *model, const struct table *halos,
                             struct range rows, const struct table *galaxies)
{
    const struct column *column = table_find_column(halos, SATELLITE_SOURCE_COLUMN);
    if (!column)
        return;
    const int32_t *training_rows = (const int32_t *)column->data + rows.first;
    const struct table *training_set = &model->training_set;
    for (size_t t = 0; t < model->painted_target_count; t++) {
        float *draws = table_get_floats(galaxies, model->targets[t].name);
        const float *values = table_get_floats(training_set, model->targets[t].name);
        for (int64_t i = 0; i < rows.count && draws; i++)
            if (training_rows[i] >= 0)
                draws[i] = values[training_rows[i]];
    }
    int64_t *source_ids = table_get_int64s(galaxies, "source_id");
    const int64_t *ids = paint_model_get_source_ids(model);
    uint32_t *flags = table_find_column(galaxies, "flags")->data;
    for (int64_t i = 0; i < rows.count; i++)
        if (training_rows[i] >= 0) {
            flags[i] = PAINT_FLAG_UNRESOLVED_SATELLITE;
            if (source_ids)
                source_ids[i] = ids[training_rows[i]];
        }
}
