#include "halo_model.h"

#include <math.h>

#include "galmap/core/memory.h"
#include "galmap/core/range.h"
#include "galmap/kernels/random.h"

constexpr int HALOS_PER_PATCH = 4096;

/* The mass function is n(>M) = MDPL2_DENSITY (M / MDPL2_MIN_MASS)^-MASS_SLOPE, with an exponential
 * cutoff above CLUSTER_MASS. */
constexpr double MDPL2_DENSITY = 0.127; /* (Mpc/h)^-3 */
constexpr double MDPL2_MIN_MASS = 3e10; /* Msun/h */
constexpr float MASS_SLOPE = 0.9f;
constexpr float CLUSTER_MASS = 1.5e14f; /* Msun/h */
constexpr double HYDRO_DENSITY = 0.5;   /* (Mpc/h)^-3 */

constexpr float FILAMENT_SPACING = 12; /* Mpc/h */
constexpr float FILAMENT_LENGTH = 6;   /* Mpc/h */
constexpr float FILAMENT_WIDTH = 0.5f; /* Mpc/h */

constexpr float GRAVITATIONAL_CONSTANT = 4.301e-6f; /* kpc (km/s)^2 / Msun */
constexpr float VIRIAL_DENSITY = 2.831e4f;          /* (Msun/h) / (kpc/h)^3 */

struct mock_box mock_create_box(uint64_t seed, bool is_hydro, int64_t halo_count, double size,
                                double redshift)
{
    if (isnan(size))
        size = ceil(cbrt((double)halo_count / (is_hydro ? HYDRO_DENSITY : MDPL2_DENSITY)) - 1e-9);
    const double density = (double)halo_count / (size * size * size);
    const double min_mass =
        fmin(MDPL2_MIN_MASS * pow(density / MDPL2_DENSITY, -1 / MASS_SLOPE), 1e13);
    const int patches_per_side = (int)fmax(round(cbrt((double)halo_count / HALOS_PER_PATCH)), 1);
    return (struct mock_box){seed,
                             is_hydro,
                             halo_count,
                             size,
                             min_mass,
                             min_mass / 20,
                             patches_per_side,
                             (int64_t)patches_per_side * patches_per_side * patches_per_side,
                             redshift,
                             (float)(1 + redshift)};
}

int64_t mock_get_first_halo_id(const struct mock_box *box, int64_t patch)
{
    return range_get_part(box->halo_count, patch, box->patch_count).first;
}

struct mock_deviates mock_draw_deviates(const struct mock_box *box, enum mock_stream stream,
                                        int64_t id, uint32_t counter)
{
    const uint32_t purpose = RANDOM_MOCK_HALOS + 2 * stream + box->is_hydro;
    const struct random_bits uniform_bits =
        random_generate_bits(box->seed, purpose, (uint64_t)id, 2 * counter);
    const struct random_bits normal_bits =
        random_generate_bits(box->seed, purpose, (uint64_t)id, 2 * counter + 1);
    struct mock_deviates deviates;
    for (int i = 0; i < 4; i++)
        deviates.uniform[i] = random_get_uniform(uniform_bits.word[i]);
    for (int i = 0; i < 4; i += 2) {
        const float radius = sqrtf(-2 * logf(random_get_uniform(normal_bits.word[i])));
        const float angle = 6.2831853f * random_get_uniform(normal_bits.word[i + 1]);
        deviates.normal[i] = radius * cosf(angle);
        deviates.normal[i + 1] = radius * sinf(angle);
    }
    return deviates;
}

static float convert_from_dex(float exponent)
{
    return expf(2.3025851f * exponent);
}

static float wrap_position(double position, double size)
{
    const float wrapped = (float)(position - size * floor(position / size));
    return wrapped < size ? wrapped : 0;
}

float mock_compute_virial_radius(float mass)
{
    return cbrtf(mass / (4.18879f * VIRIAL_DENSITY));
}

/* The physical virial radius of a given mass, relative to that at redshift 0. */
static float compute_radius_ratio(const struct mock_box *box)
{
    return powf(box->expansion, -0.75f);
}

/* Vmax is that of an NFW profile at peak_mass, times (mass / peak_mass)^0.3 for stripping. */
static void add_structure(const struct mock_box *box, struct mock_halo *halo)
{
    const struct mock_deviates deviates =
        mock_draw_deviates(box, MOCK_STREAM_STRUCTURE, halo->id, 0);
    halo->formation_deviate = deviates.normal[0];
    const float concentration = 10 * powf(halo->peak_mass / 1e12f, -0.1f) *
                                convert_from_dex(0.12f * halo->formation_deviate) /
                                sqrtf(box->expansion);
    const float virial_speed =
        sqrtf(GRAVITATIONAL_CONSTANT * halo->peak_mass /
              mock_compute_virial_radius(halo->peak_mass) / compute_radius_ratio(box));
    halo->radius = mock_compute_virial_radius(halo->mass);
    halo->vmax = virial_speed *
                 sqrtf(0.216f * concentration /
                       (log1pf(concentration) - concentration / (1 + concentration))) *
                 powf(halo->mass / halo->peak_mass, 0.3f);
    if (box->is_hydro) { /* baryonic contraction, strongest at 1e12 Msun/h */
        const float log_mass_offset = log10f(halo->peak_mass) - 12;
        halo->vmax *= 1.03f + 0.15f * expf(-log_mass_offset * log_mass_offset);
    }
    halo->dispersion = 0.55f * halo->vmax * convert_from_dex(0.03f * deviates.normal[1]);
    halo->spin = 0.035f * convert_from_dex(0.25f * deviates.normal[2]);
}

float mock_compute_angular_momentum(const struct mock_box *box, float spin, float mass)
{
    return spin * sqrtf(2 * GRAVITATIONAL_CONSTANT * mass * mock_compute_virial_radius(mass) *
                        compute_radius_ratio(box));
}

/* A host lies on one of the patch's filaments, or uniformly in the patch with a probability that
 * falls from 0.5 with mass. */
static struct mock_halo generate_host(const struct mock_box *box, int64_t patch, int64_t id)
{
    const struct mock_deviates primary = mock_draw_deviates(box, MOCK_STREAM_HALO, id, 0);
    const struct mock_deviates secondary = mock_draw_deviates(box, MOCK_STREAM_HALO, id, 1);
    const float power_law_mass = (float)box->min_mass * powf(primary.uniform[3], -1 / MASS_SLOPE);
    const float cutoff_mass = CLUSTER_MASS / (box->expansion * box->expansion);
    const float mass =
        MAX(cutoff_mass * log1pf(power_law_mass / cutoff_mass), (float)box->min_mass);
    struct mock_halo halo = {id, -1, .mass = mass, .peak_mass = mass, .infall_scale = 1};

    const double patch_size = box->size / box->patches_per_side;
    const double filament_count =
        fmin(ceil(pow(patch_size / FILAMENT_SPACING, 3)), HALOS_PER_PATCH);
    const struct mock_deviates filament = mock_draw_deviates(
        box, MOCK_STREAM_FILAMENT, patch, (uint32_t)(secondary.uniform[0] * filament_count));
    const bool is_in_field = secondary.uniform[1] < 0.5f / (1 + mass / 3e12f);
    const float axial_offset = 0.5f * FILAMENT_LENGTH * primary.normal[3] / sqrtf(1 + mass / 1e14f);
    for (int axis = 0; axis < 3; axis++, patch /= box->patches_per_side) {
        const double offset = is_in_field ? primary.uniform[axis] * patch_size
                                          : filament.uniform[axis] * patch_size +
                                                axial_offset * filament.normal[axis] +
                                                FILAMENT_WIDTH * primary.normal[axis];
        halo.position[axis] =
            wrap_position((double)(patch % box->patches_per_side) * patch_size + offset, box->size);
        halo.velocity[axis] = 300 * secondary.normal[axis];
    }
    add_structure(box, &halo);
    return halo;
}

static struct mock_halo generate_satellite(const struct mock_box *box, const struct mock_halo *host,
                                           int64_t id)
{
    const struct mock_deviates primary = mock_draw_deviates(box, MOCK_STREAM_HALO, id, 0);
    const struct mock_deviates secondary = mock_draw_deviates(box, MOCK_STREAM_HALO, id, 1);
    const float min_quantile = powf((float)box->min_mass / (0.25f * host->mass), MASS_SLOPE);
    const float orbit_count = fabsf(primary.normal[3]);
    struct mock_halo halo = {
        id,
        host->id,
        .mass = (float)box->min_mass *
                powf(min_quantile + (1 - min_quantile) * primary.uniform[0], -1 / MASS_SLOPE),
        .infall_scale = 1 / (1 + 0.6f * orbit_count),
    };
    halo.peak_mass = MIN(halo.mass * expf(0.8f * orbit_count), 0.5f * host->mass);

    const float *direction = primary.normal;
    const float distance = 1e-3f * host->radius * powf(primary.uniform[1], 0.7f) /
                           (hypotf(hypotf(direction[0], direction[1]), direction[2]) + 1e-6f);
    for (int axis = 0; axis < 3; axis++) {
        halo.position[axis] =
            wrap_position(host->position[axis] + distance * direction[axis], box->size);
        halo.velocity[axis] = host->velocity[axis] + host->dispersion * secondary.normal[axis];
    }
    add_structure(box, &halo);
    return halo;
}

struct mock_halo *mock_generate_patch(const struct mock_box *box, int64_t patch,
                                      int64_t *halo_count)
{
    const int64_t first_id = mock_get_first_halo_id(box, patch);
    const int64_t count = mock_get_first_halo_id(box, patch + 1) - first_id;
    struct mock_halo *halos = NEW(struct mock_halo, count);
    for (int64_t i = 0; i < count;) {
        const struct mock_halo *host = &halos[i];
        halos[i] = generate_host(box, patch, first_id + i);
        i++;

        const float mass_ratio = host->mass / (float)box->min_mass;
        if (mass_ratio < 5)
            continue;
        const float rounding_offset =
            mock_draw_deviates(box, MOCK_STREAM_HALO, host->id, 2).uniform[0];
        const float mean_satellite_count = 0.04f * powf(mass_ratio, MASS_SLOPE);
        const int64_t end =
            i + (int64_t)MIN(mean_satellite_count + rounding_offset, 0.5f * (float)count);
        for (; i < MIN(end, count); i++)
            halos[i] = generate_satellite(box, host, first_id + i);
    }
    *halo_count = count;
    return halos;
}

/* Interpolates the mass-to-light ratio between a young (age_weight 0) and an old (1) population.
 * `extinction` is A_V in mag. */
static void add_magnitudes(struct mock_galaxy *galaxy, float age_weight, float extinction)
{
    static const float solar_magnitude[MOCK_MAGNITUDE_COUNT] = {5.61f, 5.44f, 4.81f, 3.27f,
                                                                5.11f, 4.65f, 4.53f, 4.50f};
    static const float young_log_ratio[MOCK_MAGNITUDE_COUNT] = {-0.5f,  -0.3f,  -0.2f,  -0.45f,
                                                                -0.25f, -0.15f, -0.15f, -0.2f};
    static const float old_log_ratio[MOCK_MAGNITUDE_COUNT] = {0.7f,  0.6f,  0.5f,  -0.1f,
                                                              0.55f, 0.45f, 0.35f, 0.25f};
    static const float extinction_curve[MOCK_MAGNITUDE_COUNT] = {1.5f, 1.3f, 1,    0.1f,
                                                                 1.2f, 0.9f, 0.7f, 0.5f};
    for (int band = 0; band < MOCK_MAGNITUDE_COUNT; band++) {
        const float log_mass_to_light =
            young_log_ratio[band] +
            age_weight * (old_log_ratio[band] - young_log_ratio[band]); /* dex */
        galaxy->magnitude[band] =
            galaxy->stellar_mass > 0
                ? solar_magnitude[band] -
                      2.5f * (log10f(galaxy->stellar_mass) - log_mass_to_light) +
                      extinction * extinction_curve[band]
                : NAN;
    }
}

struct mock_galaxy mock_generate_galaxy(const struct mock_box *box, const struct mock_halo *halo)
{
    const struct mock_deviates primary = mock_draw_deviates(box, MOCK_STREAM_GALAXY, halo->id, 0);
    const struct mock_deviates secondary = mock_draw_deviates(box, MOCK_STREAM_GALAXY, halo->id, 1);
    const float peak_mass = halo->peak_mass / (float)MOCK_H, scaled_mass = peak_mass / 6e11f;
    const float bound_fraction = halo->mass / halo->peak_mass;
    struct mock_galaxy galaxy = {};

    /* Stellar mass is a double power law in peak mass, with more scatter at low mass. Values below
     * 3e6 Msun are set to 0. */
    const float scatter = 0.1f + 0.25f / (1 + peak_mass / 3e10f);
    const float stellar_mass =
        peak_mass * 0.05f / (powf(scaled_mass, -1.2f) + powf(scaled_mass, 0.45f)) *
        convert_from_dex(0.08f * halo->formation_deviate + scatter * primary.normal[0]) /
        sqrtf(box->expansion);
    galaxy.stellar_mass = stellar_mass > 3e6f ? stellar_mass : 0;
    if (peak_mass * convert_from_dex(0.1f * primary.normal[1]) > 7e10f)
        galaxy.bh_mass = (1.2e6f + 2e8f * powf(stellar_mass / 6e10f, 1.2f)) *
                         convert_from_dex(0.2f * primary.normal[2]);

    /* Stripped satellites have no gas. The quenching probability rises with peak mass and with
     * formation_deviate. */
    const bool is_stripped = primary.uniform[0] > bound_fraction * bound_fraction;
    if (!is_stripped) {
        const float gas_fraction = 0.1f / (1 + powf(peak_mass / 4e10f, -1.5f));
        galaxy.gas_mass = gas_fraction * peak_mass * bound_fraction * bound_fraction *
                          convert_from_dex(0.2f * primary.normal[3]);
        galaxy.metallicity = 0.025f / (1 + powf(stellar_mass / 2e9f, -0.5f)) *
                             convert_from_dex(0.1f * secondary.normal[0]) / sqrtf(box->expansion);
    }
    const bool is_quenched =
        is_stripped ||
        primary.uniform[1] < 1 / (1 + powf(peak_mass / (2e12f * box->expansion), -2) *
                                          convert_from_dex(-0.3f * halo->formation_deviate));
    const float log_sfr_offset =
        2.4f * log10f(box->expansion) +
        (is_quenched ? -1.8f + 0.4f * secondary.normal[1]
                     : 0.25f * secondary.normal[1] - 0.1f * halo->formation_deviate); /* dex */
    if (!is_stripped && !(is_quenched && primary.uniform[2] < 0.5f))
        galaxy.sfr = galaxy.stellar_mass * 1.5e-10f * powf(stellar_mass / 1e9f, -0.15f) *
                     convert_from_dex(log_sfr_offset);

    add_magnitudes(&galaxy, 1 / (1 + 3 * convert_from_dex(log_sfr_offset)),
                   0.15f * fabsf(secondary.normal[2]));
    return galaxy;
}
