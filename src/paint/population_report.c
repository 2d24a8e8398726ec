#include "galmap/paint/population_report.h"

#include "epoch_table.h"
#include "galmap/clustering/output.h"
#include "galmap/core/log.h"
#include "galmap/core/string.h"
#include "galmap/paint/epoch.h"
#include "galmap/parallel/comm.h"
#include "sample.h"

constexpr double MIN_STELLAR_MASS = 1e9;    /* Msun */
constexpr double MAX_QUENCHED_SSFR = 1e-11; /* per year */
constexpr double MIN_RED_COLOUR = 0.6;      /* g - r */
constexpr int MASS_BIN_COUNT = 5;           /* of 0.5 dex; the last has no upper limit */
constexpr int XI_REGION_COUNT = 27;

enum {
    TRUE_GALAXIES,
    PAINTED_GALAXIES,
    VERSION_COUNT
};
static const char *const version_groups[] = {"/Population/True", "/Population/Painted"};

enum galaxy_state {
    STATE_STAR_FORMING,
    STATE_QUENCHED,
    STATE_BELOW_LIMIT
};

struct galaxy_columns {
    const float *stellar_mass, *sfr, *mag_g, *mag_r;
};

static struct galaxy_columns get_galaxy_columns(const struct table *galaxies)
{
    return (struct galaxy_columns){
        table_get_floats(galaxies, "stellar_mass"), table_get_floats(galaxies, "sfr"),
        table_get_floats(galaxies, "mag_g"), table_get_floats(galaxies, "mag_r")};
}

static enum galaxy_state get_state(const struct galaxy_columns *galaxies, size_t row)
{
    if (!(galaxies->stellar_mass[row] >= MIN_STELLAR_MASS))
        return STATE_BELOW_LIMIT;
    return galaxies->sfr[row] < MAX_QUENCHED_SSFR * galaxies->stellar_mass[row]
               ? STATE_QUENCHED
               : STATE_STAR_FORMING;
}

struct host_record {
    int64_t id;
    enum galaxy_state states[VERSION_COUNT];
};

struct host_index {
    size_t count;
    struct host_record *records; /* sorted by id */
};

static int compare_hosts(const void *a, const void *b)
{
    const int64_t first = ((const struct host_record *)a)->id;
    const int64_t second = ((const struct host_record *)b)->id;
    return (first > second) - (first < second);
}

static struct host_record *find_host(const struct host_index *hosts, int64_t id)
{
    return bsearch(&(struct host_record){id}, hosts->records, hosts->count, sizeof *hosts->records,
                   compare_hosts);
}

static void record_host_states(const struct host_index *hosts, const struct table *halos,
                               const struct table *predictions)
{
    const int64_t *ids = table_get_int64s(halos, "id");
    const struct galaxy_columns versions[] = {get_galaxy_columns(halos),
                                              get_galaxy_columns(predictions)};
    for (size_t row = 0; row < halos->row_count; row++) {
        struct host_record *host = find_host(hosts, ids[row]);
        for (int version = 0; version < VERSION_COUNT && host; version++)
            host->states[version] = get_state(&versions[version], row);
    }
}

/* Collective. Most hosts of held-out satellites are training rows, so those are painted too. The
 * caller frees the records. */
static struct host_index index_hosts(const struct context *context, const struct paint_study *study,
                                     struct paint_model *model, const struct table *predictions)
{
    const struct table *test_set = study->test_set, *training_set = study->training_set;
    const int64_t *ids = table_get_int64s(test_set, "id");
    const int64_t *host_ids = table_get_int64s(test_set, "host_id");
    struct host_index hosts = {0, NEW(struct host_record, test_set->row_count)};
    for (size_t row = 0; row < test_set->row_count; row++)
        if (host_ids[row] != ids[row])
            hosts.records[hosts.count++] =
                (struct host_record){host_ids[row], {STATE_BELOW_LIMIT, STATE_BELOW_LIMIT}};
    /* Of repeated ids, bsearch always returns the same record. */
    qsort(hosts.records, hosts.count, sizeof *hosts.records, compare_hosts);
    record_host_states(&hosts, test_set, predictions);

    const int64_t *training_ids = table_get_int64s(training_set, "id");
    AUTO_FREE bool *is_host = NEW(bool, training_set->row_count);
    for (size_t row = 0; row < training_set->row_count; row++)
        is_host[row] = find_host(&hosts, training_ids[row]);
    AUTO_CLEANUP(table_free)
    struct table training_hosts = sample_copy_rows(context, training_set, is_host);
    const struct painter_options options = {.has_draws = true, .seed = study->config.forest.seed};
    AUTO_CLEANUP(table_free)
    struct table painted_hosts = epoch_predict_table(context, model, &options, &training_hosts);
    record_host_states(&hosts, &training_hosts, &painted_hosts);
    return hosts;
}

/* Indexed last by enum galaxy_state. */
struct quenching_counts {
    int64_t by_mass[2][MASS_BIN_COUNT][2]; /* centrals, then satellites */
    int64_t totals[2][2];
    int64_t by_host_state[2][2]; /* of satellites */
};

static struct quenching_counts count_states(const struct table *halos,
                                            const struct galaxy_columns *galaxies,
                                            const struct host_index *hosts, int version)
{
    const int64_t *ids = table_get_int64s(halos, "id");
    const int64_t *host_ids = table_get_int64s(halos, "host_id");
    struct quenching_counts counts = {};
    for (size_t row = 0; row < halos->row_count; row++) {
        const enum galaxy_state state = get_state(galaxies, row);
        if (state == STATE_BELOW_LIMIT)
            continue;
        const bool is_satellite = host_ids[row] != ids[row];
        const double bin = 2 * log10(galaxies->stellar_mass[row] / MIN_STELLAR_MASS);
        counts.by_mass[is_satellite][(int)fmin(bin, MASS_BIN_COUNT - 1)][state]++;
        counts.totals[is_satellite][state]++;
        const enum galaxy_state host_state =
            is_satellite ? find_host(hosts, host_ids[row])->states[version] : STATE_BELOW_LIMIT;
        if (host_state != STATE_BELOW_LIMIT)
            counts.by_host_state[host_state][state]++;
    }
    return counts;
}

static double compute_quenched_fraction(const int64_t counts[2])
{
    const int64_t total = counts[STATE_QUENCHED] + counts[STATE_STAR_FORMING];
    return total ? (double)counts[STATE_QUENCHED] / (double)total : NAN;
}

static void write_fractions(struct hdf5_writer *writer, int version, const char *name,
                            const int64_t (*counts)[2], size_t bin_count)
{
    AUTO_FREE char *group = string_format("%s/%s", version_groups[version], name);
    AUTO_CLEANUP(table_free) struct table table = {.row_count = bin_count};
    int64_t *totals = table_add_column(&table, quantity_get(galaxy_quantities, "galaxy_count"));
    double *fractions =
        table_add_column(&table, quantity_get(galaxy_quantities, "quenched_fraction"));
    for (size_t bin = 0; bin < bin_count; bin++) {
        totals[bin] = counts[bin][STATE_QUENCHED] + counts[bin][STATE_STAR_FORMING];
        fractions[bin] = compute_quenched_fraction(counts[bin]);
    }
    hdf5_write_table(writer, group, &table);
}

static void log_fractions(const struct context *context, const char *name,
                          const int64_t true_counts[2], const int64_t painted_counts[2])
{
    log_info(context, "quenched fraction of %s: %.3f true, %.3f painted", name,
             compute_quenched_fraction(true_counts), compute_quenched_fraction(painted_counts));
}

static void report_quenching(const struct context *context, const struct paint_study *study,
                             struct paint_model *model, const struct table *predictions,
                             const struct galaxy_columns *versions, struct hdf5_writer *writer)
{
    const struct host_index hosts = index_hosts(context, study, model, predictions);
    struct quenching_counts counts[VERSION_COUNT];
    for (int version = 0; version < VERSION_COUNT; version++) {
        counts[version] = count_states(study->test_set, &versions[version], &hosts, version);
        write_fractions(writer, version, "Centrals", counts[version].by_mass[0], MASS_BIN_COUNT);
        write_fractions(writer, version, "Satellites", counts[version].by_mass[1], MASS_BIN_COUNT);
        write_fractions(writer, version, "Conformity", counts[version].by_host_state, 2);
    }
    free(hosts.records);
    double min_masses[MASS_BIN_COUNT];
    for (int bin = 0; bin < MASS_BIN_COUNT; bin++)
        min_masses[bin] = MIN_STELLAR_MASS * pow(10, bin / 2.0);
    hdf5_write_array(writer, "/Population", quantity_get(galaxy_quantities, "min_stellar_mass"),
                     min_masses, ARRAY_SHAPE(MASS_BIN_COUNT));
    log_fractions(context, "centrals", counts[0].totals[0], counts[1].totals[0]);
    log_fractions(context, "satellites", counts[0].totals[1], counts[1].totals[1]);
    log_fractions(context, "satellites of star-forming centrals", counts[0].by_host_state[0],
                  counts[1].by_host_state[0]);
    log_fractions(context, "satellites of quenched centrals", counts[0].by_host_state[1],
                  counts[1].by_host_state[1]);
}

enum colour_class {
    COLOUR_ALL,
    COLOUR_RED,
    COLOUR_BLUE,
    COLOUR_CLASS_COUNT
};
static const char *const colour_names[] = {"All", "Red", "Blue"};

/* This rank's part of the galaxies of one class. */
static struct point_set select_points(const struct context *context, const struct table *halos,
                                      const struct galaxy_columns *galaxies,
                                      enum colour_class colour_class)
{
    const float *x = table_get_floats(halos, "x"), *y = table_get_floats(halos, "y");
    const float *z = table_get_floats(halos, "z");
    const struct range rows = comm_get_local_range(context->comm, (int64_t)halos->row_count);
    struct point_set set = point_set_new(rows.count);
    set.count = 0;
    for (int64_t row = rows.first; row < rows.first + rows.count; row++)
        if (galaxies->stellar_mass[row] >= MIN_STELLAR_MASS &&
            (colour_class == COLOUR_ALL || ((double)galaxies->mag_g[row] - galaxies->mag_r[row] >=
                                            MIN_RED_COLOUR) == (colour_class == COLOUR_RED)))
            set.points[set.count++] = (struct clustering_point){{x[row], y[row], z[row]}};
    return set;
}

static void report_clustering(const struct context *context, const struct table *halos,
                              const struct galaxy_columns *versions, enum colour_class colour_class,
                              double box_size, struct hdf5_writer *writer)
{
    double edges[] = {0.1, 0.3, 1, 3, 10};
    struct clustering_config config = {CLUSTERING_XI,
                                       {COUNT_OF(edges), edges},
                                       .box_size = box_size,
                                       .region_count = XI_REGION_COUNT};
    while (edges[config.bin_edges.count - 1] > box_size / 2)
        if (--config.bin_edges.count < 2)
            return;
    AUTO_FREE char *text = nullptr;
    for (int version = 0; version < VERSION_COUNT; version++) {
        struct clustering_samples samples = {
            select_points(context, halos, &versions[version], colour_class)};
        AUTO_CLEANUP(clustering_result_free) struct clustering_result result = {};
        struct error error = {};
        /* On the CPU, the only failure is a rank with more points than a training set may have. */
        struct context cpu_context = *context;
        cpu_context.device = nullptr;
        if (!clustering_measure(&cpu_context, &config, &samples, &result, &error))
            fatal("%s", error.message);
        AUTO_FREE char *group =
            string_format("%s/Clustering/%s", version_groups[version], colour_names[colour_class]);
        clustering_write_result(writer, group, &config, &result);
        for (size_t bin = 0; bin < result.bin_count; bin++)
            string_append(&text, " %.3g", result.values[bin]);
        string_append(&text, "%s", version == TRUE_GALAXIES ? " true;" : " painted");
    }
    log_info(context, "xi from 0.1 to %g Mpc/h (%s):%s", edges[config.bin_edges.count - 1],
             colour_names[colour_class], text);
}

static void report_snapshot(const struct context *context, const struct paint_study *study,
                            struct paint_model *model, const struct table *predictions,
                            double box_size, struct hdf5_writer *writer)
{
    const struct table *halos = study->test_set;
    const struct galaxy_columns versions[] = {get_galaxy_columns(halos),
                                              get_galaxy_columns(predictions)};
    const struct galaxy_columns *painted = &versions[PAINTED_GALAXIES];
    if (!painted->stellar_mass || !table_find_column(halos, "x") || isnan(box_size))
        return;
    log_info(context, "held-out galaxies above %g Msun in stars:", MIN_STELLAR_MASS);
    if (painted->sfr && table_find_column(halos, "host_id"))
        report_quenching(context, study, model, predictions, versions, writer);
    const int class_count = painted->mag_g && painted->mag_r ? COLOUR_CLASS_COUNT : 1;
    for (int colour_class = 0; colour_class < class_count; colour_class++)
        report_clustering(context, halos, versions, colour_class, box_size, writer);
}

void paint_report_population(const struct context *context, const struct paint_study *study,
                             struct paint_model *model, const struct table *predictions,
                             double box_size, struct hdf5_writer *writer)
{
    if (model->snapshots.count == 0) {
        report_snapshot(context, study, model, predictions, box_size, writer);
        return;
    }
    const double redshift = paint_clamp_redshift(&model->snapshots, -INFINITY);
    AUTO_FREE bool *is_selected = paint_mark_snapshot_rows(study->test_set, redshift);
    AUTO_CLEANUP(table_free)
    struct table test_set = sample_copy_rows(context, study->test_set, is_selected);
    AUTO_CLEANUP(table_free)
    struct table draws = sample_copy_rows(context, predictions, is_selected);
    AUTO_CLEANUP(table_free)
    struct table training_set = paint_copy_snapshot_rows(context, study->training_set, redshift);
    const struct paint_study snapshot = {&training_set, &test_set, study->config};
    report_snapshot(context, &snapshot, model, &draws, box_size, writer);
}
