/* The shells and replicas of a light cone, which depend on the headers alone. */
#include "plan.h"

#include "galmap/core/log.h"
#include "galmap/cosmology/cosmology.h"

/* A shell's galaxies are of the wrong epoch if 1 + z differs from its snapshot's by this factor. */
constexpr double MAX_SCALE_FACTOR_RATIO = 1.5;

/* Interpolates at the Chebyshev nodes. The relative error of a redshift up to 30 is below 1e-9 if
 * Omega_m > 0.2. */
static struct redshift_series fit_redshift_series(const struct cosmology *cosmology,
                                                  struct value_range redshift, double max_distance)
{
    constexpr int COUNT = REDSHIFT_SERIES_TERM_COUNT;
    struct redshift_series series = {2 / max_distance, .min_redshift = redshift.min,
                                     .max_redshift = nextafter(redshift.max, 0)};
    for (int node = 0; node < COUNT; node++) {
        const double angle = M_PI * (node + 0.5) / COUNT;
        const double distance = (1 + cos(angle)) / series.scale;
        const double value =
            -expm1(-0.5 * log1p(cosmology_find_redshift(cosmology, distance))) / distance;
        for (int i = 0; i < COUNT; i++)
            series.coefficients[i] += value * cos(i * angle) * (i ? 2.0 : 1.0) / COUNT;
    }
    return series;
}

static void find_shell_replicas(const struct lightcone *cone, struct shell *shell)
{
    const double min = -2 * POSITION_TOLERANCE * cone->series->box_size;
    const double max = cone->series->box_size - min;
    const struct bounding_box box = {{min, min, min}, {max, max, max}};
    shell->replicas = NEW(int32_t, cone->replica_count);
    for (size_t i = 0; i < cone->replica_count; i++) {
        /* A shift moves rows within the replica only. */
        struct replica unshifted = cone->replicas[i];
        for (int axis = 0; axis < 3; axis++) {
            unshifted.axes[axis].shift = 0;
            unshifted.axes[axis].period = INFINITY;
        }
        if (replica_classify_box(&unshifted, &shell->region, &box))
            shell->replicas[shell->replica_count++] = (int32_t)i;
    }
    RESIZE(shell->replicas, shell->replica_count);
}

/* Two shells meet midway, in comoving distance, between their snapshots. */
static void create_shells(struct lightcone *cone, const struct cosmology *cosmology,
                          struct value_range cone_distance, double solid_angle)
{
    const struct snapshot_series *series = cone->series;
    const struct lightcone_config *config = &cone->config;
    struct lightcone_header *header = &cone->header;
    cone->shells = NEW_ZEROED(struct shell, series->count);
    struct value_range distance = {.max = cone_distance.min},
                       redshift = {.max = config->redshift.min};
    for (size_t i = 0; i < series->count; i++) {
        const struct snapshot *snapshot = &series->snapshots[i];
        const double edge =
            i + 1 == series->count
                ? INFINITY
                : (cosmology_compute_precise_distance(cosmology, snapshot[0].redshift) +
                   cosmology_compute_precise_distance(cosmology, snapshot[1].redshift)) /
                      2;
        distance =
            (struct value_range){distance.max, MIN(MAX(edge, distance.max), cone_distance.max)};
        redshift =
            (struct value_range){redshift.max, distance.max == distance.min ? redshift.max
                                               : distance.max == cone_distance.max
                                                   ? config->redshift.max
                                                   : cosmology_find_redshift(cosmology, edge)};
        struct shell *shell = &cone->shells[i];
        *shell = (struct shell){
            .redshift = redshift,
            .box_repeats = solid_angle / 3 * (pow(distance.max, 3) - pow(distance.min, 3)) /
                           pow(series->box_size, 3),
            .region = sky_region_create(config->ra, config->dec, distance),
        };
        if (distance.max == distance.min)
            continue;
        find_shell_replicas(cone, shell);
        header->box_repeats += shell->box_repeats;
        const double mass = snapshot->header.complete_stellar_mass;
        if (isnan(mass) || mass > header->complete_stellar_mass)
            header->complete_stellar_mass = mass;
    }
}

struct lightcone *lightcone_new(const struct context *context, const struct snapshot_series *series,
                                const struct lightcone_config *config)
{
    AUTO_RELEASE(lightcone_free) struct lightcone *cone = NEW(struct lightcone, 1);
    *cone = (struct lightcone){series, context->isa, series->header, *config};
    const struct cosmology cosmology = {.h = 1, series->header.omega_m}; /* for Mpc/h */
    const struct value_range distance = {
        cosmology_compute_precise_distance(&cosmology, config->redshift.min),
        cosmology_compute_precise_distance(&cosmology, config->redshift.max)};
    const struct sky_region region = sky_region_create(config->ra, config->dec, distance);
    const struct replica_lattice lattice = {
        series->box_size,
        {config->observer[0], config->observer[1], config->observer[2]},
        config->randomises_replicas,
        config->seed};
    cone->replicas = replica_lattice_find_replicas(&lattice, &region, LIGHTCONE_MAX_REPLICA_COUNT,
                                                   &cone->replica_count);
    if (!cone->replicas)
        return nullptr;
    const double solid_angle =
        region.ra_width * (M_PI / 180) * (region.max_dec.sine - region.min_dec.sine);
    cone->header.ra = config->ra;
    cone->header.dec = config->dec;
    cone->header.redshift = config->redshift;
    cone->header.area = solid_angle * pow(180 / M_PI, 2);
    cone->redshift_series = fit_redshift_series(&cosmology, config->redshift, distance.max);
    create_shells(cone, &cosmology, distance, solid_angle);
    return MOVE_POINTER(cone);
}

void lightcone_free(struct lightcone *cone)
{
    for (size_t i = 0; cone->shells && i < cone->series->count; i++)
        free(cone->shells[i].replicas);
    free(cone->shells);
    free(cone->replicas);
    free(cone->replica_row_counts);
    free(cone->segments);
    free(cone);
}

struct lightcone_estimate lightcone_estimate_size(const struct lightcone *cone)
{
    struct lightcone_estimate estimate = {.plan_bytes = (double)cone->replica_count *
                                                        (sizeof(struct replica) + sizeof(int64_t))};
    for (size_t i = 0; i < cone->series->count; i++) {
        const struct snapshot *snapshot = &cone->series->snapshots[i];
        const struct shell *shell = &cone->shells[i];
        const double group_count = ceil((double)shell->replica_count / SEGMENT_REPLICA_COUNT);
        estimate.row_count +=
            shell->box_repeats * (double)table_reader_get_row_count(snapshot->reader);
        estimate.plan_bytes +=
            (double)snapshot->block_count *
            (sizeof(struct snapshot_block) + 2 * sizeof(struct segment) * group_count);
    }
    return estimate;
}

void lightcone_log_summary(const struct context *context, const struct lightcone *cone)
{
    const struct snapshot_series *series = cone->series;
    for (size_t i = 0; i < series->count; i++) {
        const struct snapshot *snapshot = &series->snapshots[i];
        const struct value_range redshift = cone->shells[i].redshift;
        if (redshift.min == redshift.max) {
            log_info(context, "%s, at redshift %.4g, is unused: others are nearer to the cone",
                     snapshot->path, snapshot->redshift);
            continue;
        }
        log_info(context, "%s, at redshift %.4g, gives %lld galaxies from redshift %.4g to %.4g",
                 snapshot->path, snapshot->redshift, (long long)cone->shells[i].row_count,
                 redshift.min, redshift.max);
        if (fmax((1 + redshift.max) / (1 + snapshot->redshift),
                 (1 + snapshot->redshift) / (1 + redshift.min)) > MAX_SCALE_FACTOR_RATIO)
            log_warning(context,
                        "the galaxies of %s do not evolve across that range; add snapshots",
                        snapshot->path);
    }
    log_info(context,
             "the cone covers %.6g square degrees; the box repeats %.4g times by volume, and %zu "
             "%sreplicas contain galaxies",
             cone->header.area, cone->header.box_repeats, cone->occupied_replica_count,
             cone->config.randomises_replicas ? "randomised " : "");
    if (!series->has_velocities)
        log_warning(context, "the catalogues have no velocities, so `redshift` is cosmological");
    if (cone->segment_count == 0)
        log_warning(context,
                    "the cone has no galaxies; check `select`, `redshift`, `ra` and `dec`");
}
