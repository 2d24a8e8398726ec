#include "galmap/paint/matching.h"

#include <gsl/gsl_sort_float.h>
#include <gsl/gsl_statistics_float.h>

#include "completeness.h"
#include "galmap/core/range.h"
#include "galmap/kernels/simd/column_math.h"
#include "galmap/parallel/comm.h"
#include "inclusion.h"
#include "sample.h"
#include "scaling.h"

constexpr int MAX_SAMPLE_ROWS_PER_BIN = 1500;
constexpr int MIN_ROWS_PER_KNOT = 30;   /* for a stable median */
constexpr int MIN_ROWS_FOR_SHIFTS = 10; /* with fewer, the shifts would remove real scatter */
constexpr int MAX_KNOTS = 512;
constexpr float MIN_KNOT_SPACING = 0.2f; /* dex */
/* In dex, at equal redshift. A sample of stripped satellites comes close to it. */
constexpr float MAX_VELOCITY_EXCESS = 0.1f;

constexpr float MAX_LINE_RANGE = 1.5f; /* dex above the first knot */
constexpr float MIN_MEASURED_LOG_MASS = 11;
constexpr int MIN_ROWS_FOR_LINE = 200; /* above that mass; with fewer, lighter halos are used too */
constexpr int MIN_ROWS_FOR_PRECISE_KNOT = 1000;

/* A subsample sorted by mass and divided into bins, each of which gives one knot of a curve. */
struct binned_sample {
    struct table halos;
    size_t *sorted_rows;
    float *log_masses; /* [row]; all 0 if either catalogue has no dm_mass */
    size_t bin_count;
    size_t bin_offsets[MAX_KNOTS + 1]; /* into sorted_rows */
};

/* The median of an input against mass, divided by its virial scaling so that it varies slowly. */
struct median_curve {
    size_t knot_count;
    float log_masses[MAX_KNOTS];
    float log_nonzero_fractions[MAX_KNOTS];
    float log_medians[MAX_KNOTS]; /* of the non-zero absolute values; all NaN if there are none */
};

/* Views from divide_sample. */
struct sample_pair {
    struct binned_sample training, catalogue;
    bool has_masses;
    /* If it has bins, `catalogue` omits light halos that may be a biased sample, and this does not.
     */
    struct binned_sample untruncated;
    struct median_curve *training_curves; /* [input]; a curve without knots is not yet measured */
};

/* Divides the sorted rows from `first_index` on, so that no bin depends on the lighter halos. */
static void divide_from_heavy_end(struct binned_sample *sample, size_t first_index)
{
    size_t offsets[MAX_KNOTS + 1] = {sample->halos.row_count}, count = 0;
    for (size_t index = offsets[0]; index > first_index; offsets[++count] = index) {
        const float end_log_mass =
            sample->log_masses[sample->sorted_rows[index - 1]] - MIN_KNOT_SPACING;
        index -= MIN(index - first_index, MIN_ROWS_PER_KNOT);
        while (index > first_index &&
               sample->log_masses[sample->sorted_rows[index - 1]] > end_log_mass)
            index--;
        if (index < first_index + MIN_ROWS_PER_KNOT)
            index = first_index;
    }
    sample->bin_count = count;
    for (size_t bin = 0; bin <= count; bin++)
        sample->bin_offsets[bin] = offsets[count - bin];
}

/* The division of format version 1. */
static void divide_from_light_end(struct binned_sample *sample, size_t index)
{
    const size_t row_count = sample->halos.row_count;
    while (index < row_count) {
        sample->bin_offsets[sample->bin_count++] = index;
        const float end_log_mass =
            sample->log_masses[sample->sorted_rows[index]] + MIN_KNOT_SPACING;
        index += MIN_ROWS_PER_KNOT;
        while (index < row_count && sample->log_masses[sample->sorted_rows[index]] < end_log_mass)
            index++;
        if (index + MIN_ROWS_PER_KNOT > row_count)
            index = row_count;
    }
    sample->bin_offsets[sample->bin_count] = row_count;
}

/* Returns a sample without bins. Collective unless `halos` is the model's training set. */
static struct binned_sample binned_sample_new(const struct context *context,
                                              const struct paint_model *model,
                                              const struct table *halos, bool has_masses)
{
    const bool is_distributed = halos != &model->training_set;
    struct binned_sample sample = {
        .halos = sample_stratify_by_mass(context, halos, MAX_SAMPLE_ROWS_PER_BIN, is_distributed)};
    const size_t row_count = sample.halos.row_count;
    size_t *sorted_rows = sample.sorted_rows = NEW(size_t, row_count);
    float *log_masses = sample.log_masses = NEW_ZEROED(float, row_count);
    for (size_t row = 0; row < row_count; row++)
        sorted_rows[row] = row;
    if (has_masses && row_count > 0) {
        const float *masses = table_get_floats(&sample.halos, "dm_mass");
        KERNEL_CALL(context->isa, column_compute_log10)(masses, row_count, log_masses);
        gsl_sort_float_index(sorted_rows, log_masses, 1, row_count);
    }
    return sample;
}

/* Returns a view of `rows` with bins for the halos above `min_log_mass`. */
static struct binned_sample divide_sample(const struct paint_model *model,
                                          const struct binned_sample *rows, float min_log_mass)
{
    struct binned_sample sample = *rows;
    size_t index = 0;
    while (index < sample.halos.row_count &&
           sample.log_masses[sample.sorted_rows[index]] <= min_log_mass)
        index++;
    if (model->format_version > 1)
        divide_from_heavy_end(&sample, index);
    else
        divide_from_light_end(&sample, index);
    return sample;
}

static void binned_sample_free(struct binned_sample *sample)
{
    table_free(&sample->halos);
    free(sample->sorted_rows);
    free(sample->log_masses);
}

static void measure_curve(const struct binned_sample *sample, const char *input_name,
                          struct median_curve *curve)
{
    const float *values = table_get_floats(&sample->halos, input_name);
    const float exponent = scaling_get_virial_exponent(input_name);
    AUTO_FREE float *log_values = NEW(float, sample->halos.row_count);
    float first_median = NAN;
    for (size_t knot = 0; knot < sample->bin_count; knot++) {
        const size_t *rows = sample->sorted_rows + sample->bin_offsets[knot];
        const size_t row_count = sample->bin_offsets[knot + 1] - sample->bin_offsets[knot];
        size_t nonzero_count = 0;
        for (size_t i = 0; i < row_count; i++) {
            log_values[nonzero_count] =
                portable_log10f(fabsf(values[rows[i]])) - exponent * sample->log_masses[rows[i]];
            nonzero_count += isfinite(log_values[nonzero_count]);
        }
        curve->log_masses[knot] = sample->log_masses[rows[row_count / 2]];
        curve->log_medians[knot] =
            nonzero_count ? (float)gsl_stats_float_median(log_values, 1, nonzero_count) : NAN;
        curve->log_nonzero_fractions[knot] =
            portable_log10f((float)(nonzero_count + 1) / (float)(row_count + 1));
        first_median = isnan(first_median) ? curve->log_medians[knot] : first_median;
    }
    /* A bin of only zeros takes the median of the previous bin, or else the first that exists. */
    for (size_t knot = 0; knot < sample->bin_count; knot++)
        if (isnan(curve->log_medians[knot]))
            curve->log_medians[knot] = knot ? curve->log_medians[knot - 1] : first_median;
    curve->knot_count = sample->bin_count;
}

/* Interpolates values[knot] linearly between the knots, and is constant outside them. */
static float interpolate_curve(const struct median_curve *curve, const float *values,
                               float log_mass)
{
    size_t upper = 0;
    while (upper < curve->knot_count && curve->log_masses[upper] < log_mass)
        upper++;
    if (upper == 0 || upper == curve->knot_count)
        return values[upper ? upper - 1 : 0];
    const float *x = curve->log_masses + upper - 1, *y = values + upper - 1;
    return y[0] + (y[1] - y[0]) * (log_mass - x[0]) / (x[1] - x[0]);
}

/* log10 of the ratio of (non-zero fraction * median) in the catalogue to that in the training set,
 * as the median over the knots within `mass_range`, or over all knots if it is nullptr. If no knot
 * is within it, only an input with a virial scaling can be compared; others give 0. */
static float compute_median_offset(const struct median_curve *training,
                                   const struct median_curve *catalogue,
                                   const struct training_range *mass_range, bool has_virial_scaling)
{
    float offsets[MAX_KNOTS], in_range_offsets[MAX_KNOTS];
    size_t in_range_count = 0;
    for (size_t knot = 0; knot < catalogue->knot_count; knot++) {
        const float log_mass = catalogue->log_masses[knot];
        const float median_offset = catalogue->log_medians[knot] -
                                    interpolate_curve(training, training->log_medians, log_mass);
        offsets[knot] = catalogue->log_nonzero_fractions[knot] -
                        interpolate_curve(training, training->log_nonzero_fractions, log_mass);
        offsets[knot] += isnan(median_offset) ? 0 : median_offset;
        if (!mass_range || !training_range_excludes_value(mass_range, log_mass))
            in_range_offsets[in_range_count++] = offsets[knot];
    }
    if (in_range_count > 0)
        return (float)gsl_stats_float_median(in_range_offsets, 1, in_range_count);
    return has_virial_scaling ? (float)gsl_stats_float_median(offsets, 1, catalogue->knot_count)
                              : 0;
}

/* A straight line in log10(dm_mass). */
struct median_line {
    float log_mass, log_median, slope;
};

/* Without baryons, the medians are close to power laws. The prior on the slope matters for a few
 * noisy knots; that of Vmax reflects the lower concentration of heavier halos. */
static struct median_line fit_median_line(const struct binned_sample *sample,
                                          const struct median_curve *curve, const char *input_name)
{
    const double scatter = strcmp(input_name, "spin") ? 0.06 : 0.3; /* dex, among halos */
    const double curvature = 0.005;                                 /* dex, of a knot */
    const double prior_slope = strstr(input_name, "vmax") ? -0.015 : 0, prior_width = 0.006;
    double weights[MAX_KNOTS], weight_sum = 0, x = 0, y = 0;
    for (size_t knot = 0; knot < curve->knot_count; knot++) {
        const double count = (double)(sample->bin_offsets[knot + 1] - sample->bin_offsets[knot]);
        const bool is_near = curve->log_masses[knot] < curve->log_masses[0] + MAX_LINE_RANGE;
        weights[knot] = is_near / (scatter * scatter / count + curvature * curvature);
        weight_sum += weights[knot];
        x += weights[knot] * curve->log_masses[knot];
        y += weights[knot] * curve->log_medians[knot];
    }
    x /= weight_sum;
    y /= weight_sum;
    double variance = 1 / (prior_width * prior_width), covariance = prior_slope * variance;
    for (size_t knot = 0; knot < curve->knot_count; knot++) {
        const double dx = curve->log_masses[knot] - x;
        variance += weights[knot] * dx * dx;
        covariance += weights[knot] * dx * (curve->log_medians[knot] - y);
    }
    return (struct median_line){(float)x, (float)y, (float)(covariance / variance)};
}

/* Extends the curve of a catalogue that lacks light halos down to `min_log_mass`, along the line.
 */
static void extend_curve(const struct binned_sample *sample, const char *input_name,
                         float min_log_mass, struct median_curve *curve)
{
    struct median_line line = fit_median_line(sample, curve, input_name);
    if (sample->bin_offsets[1] - sample->bin_offsets[0] >= MIN_ROWS_FOR_PRECISE_KNOT)
        line = (struct median_line){curve->log_masses[0], curve->log_medians[0], line.slope};
    memmove(curve->log_masses + 1, curve->log_masses, curve->knot_count * sizeof(float));
    memmove(curve->log_medians + 1, curve->log_medians, curve->knot_count * sizeof(float));
    curve->knot_count++;
    curve->log_masses[0] = MIN(curve->log_masses[1] - MIN_KNOT_SPACING, min_log_mass);
    for (size_t knot = 0; knot < 2; knot++)
        curve->log_medians[knot] =
            line.log_median + line.slope * (curve->log_masses[knot] - line.log_mass);
}

static float compute_shift(const struct median_curve *training,
                           const struct median_curve *catalogue, float log_mass)
{
    return interpolate_curve(training, training->log_medians, log_mass) -
           interpolate_curve(catalogue, catalogue->log_medians, log_mass);
}

static void tabulate_shifts(const struct context *context, const char *input_name,
                            const struct median_curve *training,
                            const struct median_curve *catalogue, float *shifts)
{
    for (int i = 0; i < MASS_GRID_SIZE; i++)
        shifts[i] = compute_shift(training, catalogue, mass_grid_get_log_mass(i));
    float min_shift = INFINITY, max_shift = -INFINITY;
    for (size_t knot = 0; knot < catalogue->knot_count; knot++) {
        const float shift = mass_grid_interpolate_value(shifts, catalogue->log_masses[knot]);
        min_shift = MIN(min_shift, shift);
        max_shift = MAX(max_shift, shift);
    }
    log_info(context, "matching %s to the training set at fixed mass: shifts of %+.3f to %+.3f dex",
             input_name, min_shift, max_shift);
}

/* Below the resolution, an input is a numerical artefact that no extended curve predicts, so its
 * measured median is matched instead. */
static void shift_unresolved_halos(const struct binned_sample *sample, const char *input_name,
                                   const struct median_curve *training, double resolution,
                                   float *shifts)
{
    const float max_log_mass = portable_log10f((float)resolution);
    struct median_curve catalogue;
    measure_curve(sample, input_name, &catalogue);
    if (catalogue.knot_count == 0 || !(catalogue.log_masses[0] < max_log_mass) ||
        isnan(catalogue.log_medians[0]))
        return;
    for (int i = 0; i < MASS_GRID_SIZE && mass_grid_get_log_mass(i) < max_log_mass; i++)
        shifts[i] = compute_shift(training, &catalogue, mass_grid_get_log_mass(i));
}

static bool check_mass_unit(const struct training_range *range, const struct binned_sample *sample,
                            const char *catalogue_name, struct error *error)
{
    const float max_offset_dex = 4; /* more than the resolutions of simulations differ */
    const size_t median_index = (sample->bin_offsets[0] + sample->halos.row_count) / 2;
    const float log_median = sample->log_masses[sample->sorted_rows[median_index]];
    if (log_median < range->min - max_offset_dex || log_median > range->max + max_offset_dex)
        return error_set(
            error,
            "%s: a typical dm_mass is %.3g Msun, but the forest's training set has %.3g to "
            "%.3g Msun; check the units of both",
            catalogue_name, portable_exp10f(log_median), portable_exp10f(range->min),
            portable_exp10f(range->max));
    return true;
}

/* Checks the unit of one input, and tabulates its shifts if they apply. */
static bool match_input(const struct context *context, const struct paint_model *model,
                        size_t input_index, const struct sample_pair *samples,
                        const struct paint_matching_options *options,
                        struct paint_matching *matching, struct error *error)
{
    const struct paint_input *input = &model->inputs[input_index];
    if (!strcmp(input->name, "host_distance") ||
        !strcmp(input->name, "outer_host_distance")) /* it has no unit */
        return true;
    const bool has_virial_scaling = scaling_get_virial_exponent(input->name) > 0;
    if (samples->training_curves[input_index].knot_count == 0)
        measure_curve(&samples->training, input->name, &samples->training_curves[input_index]);
    const struct median_curve training = samples->training_curves[input_index];
    struct median_curve catalogue;
    measure_curve(&samples->catalogue, input->name, &catalogue);
    const float offset = compute_median_offset(&training, &catalogue,
                                               samples->has_masses ? &model->mass_range : nullptr,
                                               has_virial_scaling);
    /* In a small box, one cluster can decide the typical host. */
    const float max_offset = halo_get_column_kind(input->name) == HALO_COLUMN_HOST ? 4 : 1;
    if (fabsf(offset) > max_offset &&
        (has_virial_scaling || samples->catalogue.halos.row_count >= MIN_ROWS_PER_KNOT))
        return error_set(error,
                         "%s: %s is about %.3g times %s than in the forest's training set at the "
                         "same dm_mass; check the units of both, or, if the samples are selected "
                         "differently, retrain without %s in train.inputs",
                         options->catalogue_name, input->name, portable_exp10f(fabsf(offset)),
                         offset > 0 ? "larger" : "smaller", input->name);
    const bool is_velocity =
        !strcmp(input->name, "vmax") || !strcmp(input->name, "velocity_dispersion");
    if (options->is_redshift_assumed && is_velocity && samples->has_masses &&
        offset > MAX_VELOCITY_EXCESS && samples->catalogue.halos.row_count >= MIN_ROWS_PER_KNOT)
        return error_set(error,
                         "%s: states no redshift, and does not seem to be at 0: %s is %.2f dex "
                         "above the training set's at the same dm_mass, as in earlier, denser "
                         "halos; specify paint.halos.redshift",
                         options->catalogue_name, input->name, offset);
    matching->is_shifted[input_index] =
        options->shift_inputs && scaling_is_structural_input(input->name) &&
        input->range.is_logarithmic && !isnan(training.log_medians[0] + catalogue.log_medians[0]);
    if (!matching->is_shifted[input_index])
        return true;
    if (samples->untruncated.bin_count > 0)
        extend_curve(&samples->catalogue, input->name, training.log_masses[0], &catalogue);
    tabulate_shifts(context, input->name, &training, &catalogue, matching->shifts[input_index]);
    shift_unresolved_halos(&samples->untruncated, input->name, &training, options->resolution,
                           matching->shifts[input_index]);
    return true;
}

/* A training set with starless halos was not cut on stellar mass. */
static bool has_starless_halos(const struct table *training_set)
{
    const float *stellar_masses = table_get_floats(training_set, "stellar_mass");
    for (size_t i = 0; i < training_set->row_count && stellar_masses; i++)
        if (stellar_masses[i] == 0)
            return true;
    return false;
}

/* Collective. The log10 mass above which the catalogue's medians are measured. The galaxies of
 * light halos respond to shifts of 0.002 dex, which is below the noise of a median. Those halos are
 * therefore left out whether or not a cut on Vmax has biased them, so that such a cut changes no
 * shift. */
static float find_catalogue_limit(const struct context *context, const struct table *halos)
{
    int64_t counts[MASS_GRID_SIZE] = {}, heavy_count = 0;
    completeness_count_halos(context, halos, counts);
    comm_allreduce_sum_array(context->comm, counts, MASS_GRID_SIZE);
    const int first_bin = mass_grid_find_bin(MIN_MEASURED_LOG_MASS);
    int64_t light_count = 0;
    for (int bin = 1; bin < MASS_GRID_SIZE; bin++)
        *(bin < first_bin ? &light_count : &heavy_count) += counts[bin];
    const bool omits_light_halos = light_count > 0 && heavy_count >= MIN_ROWS_FOR_LINE;
    return fmaxf(completeness_find_unbiased_mass(counts),
                 omits_light_halos ? MIN_MEASURED_LOG_MASS : -INFINITY);
}

struct paint_matching_reference {
    const struct paint_model *model;
    bool is_cut;
    struct training_mass_function mass_function; /* if model->has_mass */
    struct binned_sample samples[2];             /* [has_masses]; each is made on first use */
    struct median_curve *curves; /* [input]; of `curve_sample` above `curve_min_log_mass` */
    const struct binned_sample *curve_sample;
    float curve_min_log_mass;
};

struct paint_matching_reference *paint_matching_reference_new(const struct context *context,
                                                              const struct paint_model *model)
{
    struct paint_matching_reference *reference = NEW(struct paint_matching_reference, 1);
    *reference =
        (struct paint_matching_reference){model, !has_starless_halos(&model->training_set)};
    if (model->has_mass)
        reference->mass_function = completeness_measure_training(context, &model->training_set);
    return reference;
}

void paint_matching_reference_free(struct paint_matching_reference *reference)
{
    if (!reference)
        return;
    for (size_t i = 0; i < COUNT_OF(reference->samples); i++)
        binned_sample_free(&reference->samples[i]);
    free(reference->curves);
    free(reference);
}

/* Keeps the curves of the previous catalogue if they describe the same training halos. */
static struct median_curve *select_training_curves(struct paint_matching_reference *reference,
                                                   const struct binned_sample *sample,
                                                   float min_log_mass)
{
    if (reference->curve_sample != sample || reference->curve_min_log_mass != min_log_mass) {
        free(reference->curves);
        reference->curves = NEW_ZEROED(struct median_curve, reference->model->input_count);
        reference->curve_sample = sample;
        reference->curve_min_log_mass = min_log_mass;
    }
    return reference->curves;
}

struct paint_matching *paint_measure_matching(const struct context *context,
                                              struct paint_matching_reference *reference,
                                              const struct table *halos,
                                              const struct paint_matching_options *options,
                                              struct error *error)
{
    const struct paint_model *model = reference->model;
    const struct training_mass_function *mass_function = &reference->mass_function;
    const bool has_masses = model->has_mass && table_find_column(halos, "dm_mass");
    AUTO_FREE struct paint_matching *matching = NEW_ZEROED(struct paint_matching, 1);
    matching->complete_log_mass =
        has_masses && options->measure_completeness
            ? completeness_measure_fractions(context, mass_function, halos, matching->completeness)
            : -INFINITY;

    struct binned_sample *training_rows = &reference->samples[has_masses];
    if (!training_rows->sorted_rows)
        *training_rows = binned_sample_new(context, model, &model->training_set, has_masses);
    AUTO_CLEANUP(binned_sample_free)
    struct binned_sample catalogue_rows = binned_sample_new(context, model, halos, has_masses);
    struct sample_pair samples = {.has_masses = has_masses};
    float training_limit = matching->complete_log_mass, catalogue_limit = training_limit;
    if (has_masses && options->shift_inputs && model->format_version > 1) {
        training_limit = mass_grid_get_log_mass(mass_function->complete_bin);
        if (reference->is_cut)
            training_limit =
                fmaxf(training_limit, completeness_find_unbiased_mass(mass_function->counts));
        catalogue_limit = find_catalogue_limit(context, halos);
        if (catalogue_limit > training_limit)
            samples.untruncated = divide_sample(model, &catalogue_rows, training_limit);
        catalogue_limit = MAX(catalogue_limit, training_limit);
    }
    samples.training = divide_sample(model, training_rows, training_limit);
    samples.training_curves = select_training_curves(reference, training_rows, training_limit);
    samples.catalogue = divide_sample(model, &catalogue_rows, catalogue_limit);
    if (samples.catalogue.bin_count == 0) /* all halos are lighter, possibly from a unit error */
        samples.catalogue = divide_sample(model, &catalogue_rows, -INFINITY);
    if (has_masses && samples.catalogue.bin_count > 0 &&
        !check_mass_unit(&model->mass_range, &samples.catalogue, options->catalogue_name, error))
        return nullptr;

    struct paint_matching_options effective_options = *options;
    if (options->shift_inputs && samples.catalogue.halos.row_count < MIN_ROWS_FOR_SHIFTS) {
        log_warning(context,
                    "%zu halos are too few to match their inputs to the training set; at least %d "
                    "are required",
                    samples.catalogue.halos.row_count, MIN_ROWS_FOR_SHIFTS);
        effective_options.shift_inputs = false;
    }
    if (samples.training.bin_count > 0 && samples.catalogue.bin_count > 0)
        for (size_t i = 0; i < model->input_count; i++)
            if (!match_input(context, model, i, &samples, &effective_options, matching, error))
                return nullptr;
    if (matching->complete_log_mass > -INFINITY && model->format_version > 1 && model->has_trends &&
        reference->is_cut)
        inclusion_fit_probability(context, model, halos, matching);
    return MOVE_POINTER(matching);
}
