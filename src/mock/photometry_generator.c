#include "photometry_generator.h"

#include <math.h>

#include "galmap/kernels/random.h"
#include "galmap/sed/observer.h"

constexpr int SAMPLING_TABLE_SIZE = 1 << 19;

/* A model in the redshift interval between `slice` and the next slice. */
struct model_bin {
    int32_t slice, model;
};

struct mock_photometry_generator {
    const struct mock_photometry_options *options;
    const struct library *library;
    struct mock_interval redshift;
    uint64_t seed;
    enum isa isa;
    struct sed_observer observer;
    struct model_bin *sampling_table; /* each bin, repeated in proportion to its probability */
};

static size_t get_next_slice(const struct library *library, size_t slice)
{
    return MIN(slice + 1, library->redshifts.count - 1);
}

/* The redshift interval from `slice` to the next slice, clipped to the generator's interval. */
static struct mock_interval get_slice_interval(const struct mock_photometry_generator *generator,
                                               size_t slice)
{
    const double *z = generator->library->redshifts.items;
    return (struct mock_interval){
        fmax(z[slice], generator->redshift.min),
        fmin(z[get_next_slice(generator->library, slice)], generator->redshift.max)};
}

static bool is_quenched(const struct library_models *models, size_t model)
{
    return models->sfr[model] < 3e-11 * models->stellar_mass[model];
}

static double compute_gaussian(double x, double sigma)
{
    return exp(-0.5 * x * x / (sigma * sigma));
}

/* Ages are lognormal about half the age of the Universe. Star-forming models are weighted towards
 * the main sequence and E(B-V) = 0.12, and quenched models towards E(B-V) = 0. */
static double compute_realistic_weight(const struct library_models *models, size_t model, double z,
                                       double universe_age)
{
    double age_weight = compute_gaussian(log10(models->age[model] / (0.5 * universe_age)), 0.35);
    if (is_quenched(models, model))
        return 2.5 * age_weight * exp(-models->ebv[model] / 0.07);
    double main_sequence_ssfr = 1.3e-10 * pow(1 + z, 2.5);
    double ssfr = models->sfr[model] / models->stellar_mass[model];
    return age_weight * (0.02 + compute_gaussian(log10(ssfr / main_sequence_ssfr), 0.35)) *
           compute_gaussian(models->ebv[model] - 0.12, 0.18);
}

/* Returns the total weight of all bins. If `total_weight`, the result of an earlier call, is
 * positive, also fills the sampling table by systematic sampling. */
static double sum_bin_weights(const struct context *context,
                              struct mock_photometry_generator *generator, double total_weight)
{
    const struct library *library = generator->library;
    const struct library_models *models = &library->models;
    bool is_realistic = generator->options->population == MOCK_POPULATION_REALISTIC;
    bool is_single_redshift = generator->redshift.min == generator->redshift.max;
    double sum = 0;
    size_t entry_count = 0;
    AUTO_FREE double *weights = NEW(double, models->count);
    for (size_t slice = 0; slice < library->redshifts.count; slice++) {
        struct mock_interval interval = get_slice_interval(generator, slice);
        if (interval.max < interval.min)
            continue;
        double universe_age = cosmology_compute_age(&library->cosmology, interval.max);
        double z = (interval.min + interval.max) / 2;
        double slice_weight = (is_single_redshift ? 1 : interval.max - interval.min) *
                              (is_realistic ? z * z * exp(-z / 0.55) : 1);
#pragma omp parallel for num_threads(context->thread_count)
        for (size_t model = 0; model < models->count; model++)
            weights[model] = is_realistic && models->age[model] <= universe_age
                                 ? compute_realistic_weight(models, model, z, universe_age)
                                 : 1;
        for (size_t model = 0; model < models->count; model++) {
            if (models->age[model] > universe_age)
                continue;
            sum += slice_weight * weights[model];
            while (total_weight > 0 && entry_count < SAMPLING_TABLE_SIZE &&
                   (entry_count + 0.5) / SAMPLING_TABLE_SIZE * total_weight <= sum)
                generator->sampling_table[entry_count++] =
                    (struct model_bin){(int32_t)slice, (int32_t)model};
        }
    }
    return sum;
}

struct mock_photometry_generator *
mock_photometry_generator_new(const struct context *context,
                              const struct mock_photometry_options *options,
                              const struct library *library, struct mock_interval redshift,
                              uint64_t seed, struct error *error)
{
    double depths[LIBRARY_MAX_BANDS];
    for (size_t b = 0; b < library->bands.names.count; b++)
        depths[b] = options->depth;
    const struct survey_noise noise = {depths, options->calibration_error,
                                       options->missing_probability};
    AUTO_RELEASE(mock_photometry_generator_free)
    struct mock_photometry_generator *generator = NEW(struct mock_photometry_generator, 1);
    *generator = (struct mock_photometry_generator){
        .options = options,
        .library = library,
        .redshift = redshift,
        .seed = seed,
        .isa = context->isa,
        .observer = observer_create(library, &library->cosmology, redshift.max, &noise, seed),
        .sampling_table = NEW(struct model_bin, SAMPLING_TABLE_SIZE),
    };
    double total_weight = sum_bin_weights(context, generator, 0);
    if (!(total_weight > 0)) {
        param_set_error(context->settings, &options->redshift, error,
                        "no model is younger than the Universe at redshifts %g to %g", redshift.min,
                        redshift.max);
        return nullptr;
    }
    sum_bin_weights(context, generator, total_weight);
    return MOVE_POINTER(generator);
}

void mock_photometry_generator_free(struct mock_photometry_generator *generator)
{
    if (!generator)
        return;
    observer_free(&generator->observer);
    free(generator->sampling_table);
    free(generator);
}

/* Returns log10 of the mass formed. */
static float draw_galaxy(const struct mock_photometry_generator *generator, int64_t id,
                         const struct sed_survey_columns *galaxies, size_t row)
{
    const struct library_models *models = &generator->library->models;
    struct random_bits bits = random_generate_bits(generator->seed, RANDOM_MOCK_PHOTOMETRY, id, 0);
    struct model_bin bin =
        generator->sampling_table[random_get_index(bits.word[0], SAMPLING_TABLE_SIZE)];
    struct mock_interval z = get_slice_interval(generator, bin.slice);
    size_t model = bin.model;

    /* In the realistic population, quenched and dusty galaxies have higher mean masses. */
    double deviate = random_get_normal(bits.word[2], bits.word[3]);
    double log_mass = generator->options->population == MOCK_POPULATION_UNIFORM ? 10 + 0.5 * deviate
                      : is_quenched(models, model)
                          ? 10.6 + 0.35 * deviate
                          : 9.3 + 1.8 * models->ebv[model] + 0.45 * deviate;
    double log_formed_mass = log_mass - log10(models->stellar_mass[model]);

    galaxies->redshift[row] = (float)(z.min + (z.max - z.min) * random_get_uniform(bits.word[1]));
    galaxies->model[row] = bin.model;
    galaxies->log_stellar_mass[row] = (float)log_mass;
    galaxies->log_sfr[row] = (float)(log_formed_mass + log10(models->sfr[model]));
    galaxies->log_age[row] = (float)log10(models->age[model]);
    galaxies->ebv[row] = (float)models->ebv[model];
    return (float)log_formed_mass;
}

static bool draw_batch(const void *model, void *, struct batch *batch, struct error *)
{
    const struct mock_photometry_generator *generator = model;
    const struct sed_survey_columns galaxies =
        survey_view_columns(batch->outputs, generator->observer.band_count);
    int64_t *ids = table_get_int64s(batch->outputs, "id");
    AUTO_FREE float *log_formed_masses = NEW(float, batch->rows.count);
    for (int64_t i = 0; i < batch->rows.count; i++) {
        ids[i] = batch->rows.first + i;
        log_formed_masses[i] = draw_galaxy(generator, ids[i], &galaxies, i);
    }
    const struct sed_source_columns sources = {ids, galaxies.redshift, galaxies.redshift,
                                               galaxies.model, log_formed_masses};
    KERNEL_CALL(generator->isa, sed_observe_sources)
    (&generator->observer, &sources, batch->rows.count, galaxies.fluxes, galaxies.stride);
    return true;
}

const struct batch_operator mock_photometry_operator = {.process_batch = draw_batch};
