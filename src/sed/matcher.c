#include "matcher.h"

#include <gsl/gsl_sort.h>

#include "galmap/core/log.h"
#include "galmap/core/string.h"
#include "galmap/kernels/sed/galaxy_features.h"

static_assert(SED_PAINTED_BAND_COUNT == STANDARD_BAND_COUNT);

/* In mag, in the order of standard_band_names. They are larger where the curves and zero points in
 * use differ more, and where population models do. */
static const double colour_tolerances[STANDARD_BAND_COUNT] = {0.08, 0.05, 0.02, 0.05,
                                                              0.02, 0.02, 0.02, 0.15};

/* The cells are about one tolerance wide. */
constexpr int MAX_METALLICITY_BIN_COUNT = 8;
constexpr int MAX_SSFR_BIN_COUNT = 24;
constexpr int MAX_PHOTOMETRIC_BIN_COUNT = 64;
constexpr int MAX_AGE_CLASS_COUNT = 64;

/* A table of models may have a metallicity of 0. */
constexpr float MIN_METALLICITY = 1e-6f;

/* The dust relation's E(B-V) applies at this log10(sSFR yr). */
constexpr double DUST_PIVOT_LOG_SSFR = -10;

/* The models of one history, and those of them that have the selected dust law. */
struct dust_grid {
    size_t screen_count;
    struct range screens; /* in order of increasing E(B-V) */
};

static bool has_same_history(const struct library_models *models, size_t a, size_t b)
{
    return models->sfh[a] == models->sfh[b] && models->tau[a] == models->tau[b] &&
           models->age[a] == models->age[b] && models->metallicity[a] == models->metallicity[b];
}

/* Returns 1 unless every history has the same dust screens, as in a library built from spectra. */
static size_t count_screens(const struct library_models *models)
{
    size_t screen_count = 1;
    while (screen_count < models->count && has_same_history(models, 0, screen_count))
        screen_count++;
    if (models->count % screen_count != 0)
        return 1;
    for (size_t model = screen_count; model < models->count; model++) {
        const size_t screen = model % screen_count;
        if (models->ebv[model] != models->ebv[screen] ||
            models->dust[model] != models->dust[screen] ||
            !has_same_history(models, model, model - screen))
            return 1;
    }
    return screen_count;
}

static bool select_dust_grid(const struct context *context, const struct survey_dust *dust,
                             const struct library *library, struct dust_grid *grid,
                             struct error *error)
{
    const struct string_list *names = &library->dust_names;
    size_t law = string_list_find(names, dust->law ? dust->law : "calzetti");
    if (dust->law && law == names->count) {
        AUTO_FREE char *known_names = string_join(names->items, names->count);
        return param_set_error(context->settings, &dust->law, error,
                               "the library has no dust law `%s`; it has %s", dust->law,
                               known_names);
    }
    law = law < names->count ? law : 0;
    *grid = (struct dust_grid){count_screens(&library->models)};
    for (size_t screen = grid->screen_count; screen-- > 0;)
        if (grid->screen_count == 1 || library->models.dust[screen] == (int32_t)law)
            grid->screens = (struct range){(int64_t)screen, grid->screens.count + 1};
    if (grid->screen_count == 1)
        log_info(context, "the library has no grid of E(B-V), so each model keeps its own dust");
    else if (dust->ebv == 0 && library->models.ebv[grid->screens.first] > 0)
        log_warning(context, "dust.ebv is 0, but the library's lowest E(B-V), %g, is applied",
                    library->models.ebv[grid->screens.first]);
    return true;
}

/* Maps each bin of log10 E(B-V) to the screen with the nearest E(B-V). */
static int32_t *create_dust_screens(const double *ebv, struct range screens)
{
    int32_t *table = NEW(int32_t, SED_DUST_BIN_COUNT);
    int64_t screen = screens.first;
    for (int bin = 0; bin < SED_DUST_BIN_COUNT; bin++) {
        const double value =
            bin > 0 ? exp10(SED_DUST_MIN_LOG_EBV + (bin + 0.5) / SED_DUST_BINS_PER_DEX) : 0;
        while (screen + 1 < screens.first + screens.count &&
               value > (ebv[screen] + ebv[screen + 1]) / 2)
            screen++;
        table[bin] = (int32_t)screen;
    }
    return table;
}

static void set_band_weights(const struct survey_config *config, struct sed_matcher *matcher)
{
    double weight_sum = 0;
    for (size_t b = 0; b < STANDARD_BAND_COUNT; b++)
        weight_sum += config->has_magnitude[b] * pow(colour_tolerances[b], -2);
    for (size_t b = 0; b < STANDARD_BAND_COUNT; b++)
        if (config->has_magnitude[b]) {
            matcher->colour_scales[b] = (float)(1 / colour_tolerances[b]);
            matcher->band_weights[b] = (float)(pow(colour_tolerances[b], -2) / weight_sum);
        }
}

/* Sets magnitudes[painted band] per Msun of stellar mass, in the painted catalogue's system. A grid
 * that lacks E(B-V) = 0 is extrapolated to it. */
static void compute_dust_free_magnitudes(const struct survey_config *config,
                                         const struct library *library, struct dust_grid grid,
                                         size_t history, float *magnitudes)
{
    const struct string_list *names = &library->standard_bands.names;
    const size_t model = history * grid.screen_count + grid.screens.first;
    const size_t next_model = model + (grid.screens.count > 1);
    const double *ebv = library->models.ebv;
    const double factor =
        ebv[next_model] > ebv[model] ? ebv[model] / (ebv[next_model] - ebv[model]) : 0;
    for (size_t b = 0; b < STANDARD_BAND_COUNT; b++) {
        magnitudes[b] = 0;
        if (!config->has_magnitude[b])
            continue;
        const float *band =
            library->standard_magnitude + string_list_find(names, standard_band_names[b]);
        const double magnitude = band[model * names->count];
        magnitudes[b] = (float)(magnitude - factor * (band[next_model * names->count] - magnitude) +
                                2.5 * log10(library->models.stellar_mass[model]) -
                                (config->is_vega[b] ? standard_band_get_vega_magnitude(b) : 0));
    }
}

/* The histories in feature space. */
struct history_points {
    size_t count;
    float (*features)[SED_FEATURE_COUNT];
    float *penalties;
    double *ages;
    size_t *age_order; /* indices of the histories, from the youngest */
};

static void history_points_free(struct history_points *points)
{
    free(points->features);
    free(points->penalties);
    free(points->ages);
    free(points->age_order);
}

/* Also sets the matcher's histories and its range of metallicity. */
static struct history_points compute_history_points(const struct survey_config *config,
                                                    const struct library *library,
                                                    struct dust_grid grid,
                                                    struct sed_matcher *matcher)
{
    const struct library_models *models = &library->models;
    const size_t count = models->count / grid.screen_count;
    struct history_points points = {count, memory_new(count, sizeof *points.features),
                                    NEW(float, count), NEW(double, count), NEW(size_t, count)};
    matcher->min_metallicity = 1;
    matcher->max_metallicity = MIN_METALLICITY;
    for (size_t h = 0; h < count; h++) {
        const size_t model = h * grid.screen_count;
        const float metallicity = fmaxf((float)models->metallicity[model], MIN_METALLICITY);
        matcher->min_metallicity = fminf(matcher->min_metallicity, metallicity);
        matcher->max_metallicity = fmaxf(matcher->max_metallicity, metallicity);
        points.ages[h] = models->age[model];
    }
    gsl_sort_index(points.age_order, points.ages, 1, count);

    struct sed_history *histories = NEW(struct sed_history, count);
    for (size_t h = 0; h < count; h++) {
        const size_t model = h * grid.screen_count;
        const float ssfr = (float)(models->sfr[model] / models->stellar_mass[model]);
        float magnitudes[STANDARD_BAND_COUNT];
        compute_dust_free_magnitudes(config, library, grid, h, magnitudes);
        histories[h] = (struct sed_history){
            .log_age = (float)log10(models->age[model]),
            .log_stellar_mass = (float)log10(models->stellar_mass[model]),
            .log_sfr = (float)log10(models->sfr[model]),
            .mean_magnitude =
                sed_compute_features(matcher, 0, ssfr, (float)models->metallicity[model],
                                     magnitudes, points.features[h], 1),
            .dust_term = (float)(log10(config->dust->ebv) +
                                 config->dust->ssfr_slope *
                                     (sed_compute_log_ssfr(ssfr) - DUST_PIVOT_LOG_SSFR)),
            .first_model = (int32_t)model,
        };
        /* A prior proportional to age selects an old model where the features do not decide. */
        points.penalties[h] =
            (float)(1 + 2 * log(points.ages[points.age_order[count - 1]] / points.ages[h]));
    }
    matcher->histories = histories;
    return points;
}

/* The direction in which the photometric features vary with the mass-to-light ratio. The histories
 * are weighted by age, since few galaxies are very young. */
static void set_photometric_direction(const struct history_points *points,
                                      struct sed_matcher *matcher)
{
    double weight_sum = 0, mean = 0, covariances[SED_FEATURE_COUNT] = {}, norm = 0;
    for (size_t h = 0; h < points->count; h++) {
        weight_sum += points->ages[h];
        mean += points->ages[h] * points->features[h][SED_FEATURE_MASS_TO_LIGHT];
    }
    for (int f = SED_FEATURE_MASS_TO_LIGHT; f < SED_FEATURE_COUNT; f++) {
        for (size_t h = 0; h < points->count; h++)
            covariances[f] += points->ages[h] * points->features[h][f] *
                              (points->features[h][SED_FEATURE_MASS_TO_LIGHT] - mean / weight_sum);
        norm = hypot(norm, covariances[f]);
    }
    for (int f = SED_FEATURE_MASS_TO_LIGHT; f < SED_FEATURE_COUNT && norm > 0; f++)
        matcher->photometric_direction[f] = (float)(covariances[f] / norm);
}

enum {
    AXIS_METALLICITY,
    AXIS_SSFR,
    AXIS_PHOTOMETRIC,
    AXIS_COUNT
};

/* A history on the cells' axes. */
struct grid_point {
    float coordinates[AXIS_COUNT], penalty;
};

static struct sed_axis create_axis(const struct grid_point *points, size_t count, int axis,
                                   int max_bin_count)
{
    float min = INFINITY, max = -INFINITY;
    for (size_t i = 0; i < count; i++) {
        min = fminf(min, points[i].coordinates[axis]);
        max = fmaxf(max, points[i].coordinates[axis]);
    }
    const int bin_count = (int)fminf(floorf(max - min) + 1, (float)max_bin_count);
    return (struct sed_axis){min, (float)bin_count / fmaxf(max - min, 1e-3f), bin_count};
}

/* Sets the matcher's axes, and returns the histories' points in order of age. */
static struct grid_point *create_grid(const struct history_points *points,
                                      struct sed_matcher *matcher)
{
    set_photometric_direction(points, matcher);
    struct grid_point *grid = NEW(struct grid_point, points->count);
    for (size_t i = 0; i < points->count; i++) {
        const float *features = points->features[points->age_order[i]];
        grid[i] =
            (struct grid_point){{features[SED_FEATURE_METALLICITY], features[SED_FEATURE_SSFR],
                                 sed_project_features(matcher, features, 1)},
                                points->penalties[points->age_order[i]]};
    }
    matcher->metallicity_axis =
        create_axis(grid, points->count, AXIS_METALLICITY, MAX_METALLICITY_BIN_COUNT);
    matcher->ssfr_axis = create_axis(grid, points->count, AXIS_SSFR, MAX_SSFR_BIN_COUNT);
    matcher->photometric_axis =
        create_axis(grid, points->count, AXIS_PHOTOMETRIC, MAX_PHOTOMETRIC_BIN_COUNT);
    matcher->cells_per_age_class = matcher->metallicity_axis.bin_count *
                                   (matcher->ssfr_axis.bin_count + 1) *
                                   (matcher->photometric_axis.bin_count + 1);
    return grid;
}

/* A class is a number of youngest histories. They are listed from the highest redshift. */
struct age_classes {
    size_t count;
    size_t history_counts[MAX_AGE_CLASS_COUNT + 1];
};

/* Sets matcher->age_classes, for the nodes within `redshifts`. The first class is empty if no
 * history is younger than the Universe. */
static struct age_classes classify_ages(const struct history_points *points,
                                        const struct cosmology *cosmologies[2],
                                        struct value_range redshifts, struct sed_matcher *matcher)
{
    size_t distinct_age_count = 1;
    for (size_t i = 1; i < points->count; i++)
        distinct_age_count +=
            points->ages[points->age_order[i]] > points->ages[points->age_order[i - 1]];
    /* With many distinct ages, each class adds at least this many histories. */
    const size_t min_step =
        distinct_age_count > MAX_AGE_CLASS_COUNT ? points->count / MAX_AGE_CLASS_COUNT + 1 : 1;

    int32_t *node_classes = NEW_ZEROED(int32_t, SED_NODE_COUNT);
    struct age_classes classes = {};
    size_t young_count = 0;
    const double steps = matcher->steps_per_redshift;
    for (int node = (int)(redshifts.max * steps); node >= (int)(fmax(redshifts.min, 0) * steps);
         node--) {
        const double z = (node + 1) / steps;
        const double max_age = fmin(cosmology_compute_age(cosmologies[0], z),
                                    cosmology_compute_age(cosmologies[1], z));
        while (young_count < points->count &&
               points->ages[points->age_order[young_count]] <= max_age)
            young_count++;
        if (classes.count == 0 ||
            young_count >= classes.history_counts[classes.count - 1] + min_step)
            classes.history_counts[classes.count++] = young_count;
        node_classes[node] = (int32_t)classes.count - 1;
    }
    matcher->age_classes = node_classes;
    return classes;
}

/* The nearest histories so far, in order of distance. */
struct neighbour_list {
    float distances[SED_CANDIDATE_COUNT];
    size_t histories[SED_CANDIDATE_COUNT];
};

static void insert_neighbour(struct neighbour_list *list, float distance, size_t history)
{
    int index = SED_CANDIDATE_COUNT - 1;
    for (; index > 0 && list->distances[index - 1] > distance; index--) {
        list->distances[index] = list->distances[index - 1];
        list->histories[index] = list->histories[index - 1];
    }
    list->distances[index] = distance;
    list->histories[index] = history;
}

static void write_candidates(const struct history_points *points, const struct neighbour_list *list,
                             struct sed_candidates *candidates)
{
    for (int i = 0; i < SED_CANDIDATE_COUNT; i++) {
        const size_t history = list->histories[isinf(list->distances[i]) ? 0 : i];
        for (int f = 0; f < SED_FEATURE_COUNT; f++)
            candidates->features[f][i] = points->features[history][f];
        candidates->penalties[i] = points->penalties[history];
        candidates->histories[i] = (int32_t)history;
    }
}

/* Fills the cell with this index in each age class. */
static void fill_cell(const struct sed_matcher *matcher, const struct history_points *points,
                      const struct grid_point *grid, const struct age_classes *classes, int cell,
                      struct sed_candidates *cells)
{
    const struct sed_axis axes[AXIS_COUNT] = {matcher->metallicity_axis, matcher->ssfr_axis,
                                              matcher->photometric_axis};
    float centre[AXIS_COUNT], weights[AXIS_COUNT];
    for (int axis = AXIS_COUNT - 1, quotient = cell; axis >= 0; axis--) {
        const int extra_bin_count = axis != AXIS_METALLICITY;
        const int bin = quotient % (axes[axis].bin_count + extra_bin_count) - extra_bin_count;
        quotient /= axes[axis].bin_count + extra_bin_count;
        centre[axis] = axes[axis].min + ((float)bin + 0.5f) / axes[axis].bins_per_unit;
        weights[axis] = bin >= 0;
    }
    struct neighbour_list list = {};
    for (int i = 0; i < SED_CANDIDATE_COUNT; i++)
        list.distances[i] = INFINITY;
    for (size_t class = 0, first = 0; class < classes->count; class++) {
        /* Starting from the oldest, whose penalty is lowest, needs the fewest insertions. */
        for (size_t i = classes->history_counts[class]; i-- > first;) {
            float distance = grid[i].penalty;
            for (int axis = 0; axis < AXIS_COUNT; axis++) {
                const float difference = grid[i].coordinates[axis] - centre[axis];
                distance += weights[axis] * difference * difference;
            }
            if (distance < list.distances[SED_CANDIDATE_COUNT - 1])
                insert_neighbour(&list, distance, points->age_order[i]);
        }
        first = classes->history_counts[class];
        write_candidates(points, &list, &cells[class * matcher->cells_per_age_class + cell]);
    }
}

bool matcher_build_tables(const struct context *context, const struct survey_config *config,
                          const struct library *library, const struct cosmology *cosmology,
                          struct value_range redshifts, struct matcher_tables *tables,
                          struct error *error)
{
    *tables = (struct matcher_tables){{
        .steps_per_redshift = observer_compute_steps_per_redshift(redshifts.max),
        .dust_mass_slope = (float)config->dust->mass_slope,
        .dust_scatter = (float)config->dust->scatter,
        .seed = config->seed,
    }};
    struct sed_matcher *matcher = &tables->matcher;
    struct dust_grid dust_grid = {};
    set_band_weights(config, matcher);
    if (!select_dust_grid(context, config->dust, library, &dust_grid, error))
        return false;
    matcher->dust_screens = create_dust_screens(library->models.ebv, dust_grid.screens);
    float *model_ebv = NEW(float, library->models.count);
    for (size_t model = 0; model < library->models.count; model++)
        model_ebv[model] = (float)library->models.ebv[model];
    matcher->model_ebv = model_ebv;

    AUTO_CLEANUP(history_points_free)
    struct history_points points = compute_history_points(config, library, dust_grid, matcher);
    const struct age_classes classes = classify_ages(
        &points, (const struct cosmology *[]){cosmology, &library->cosmology}, redshifts, matcher);
    if (classes.history_counts[0] == 0)
        return error_set(error,
                         "%s: its youngest model, of %.3g yr, is older than the Universe at the "
                         "galaxies' highest redshift, %.3g; add lower values to library.age",
                         config->library_path, points.ages[points.age_order[0]], redshifts.max);

    AUTO_FREE struct grid_point *grid = create_grid(&points, matcher);
    tables->history_count = points.count;
    tables->cell_count = classes.count * matcher->cells_per_age_class;
    struct sed_candidates *cells = NEW(struct sed_candidates, tables->cell_count);
#pragma omp parallel for num_threads(context->thread_count) schedule(dynamic, 64)
    for (int cell = 0; cell < matcher->cells_per_age_class; cell++)
        fill_cell(matcher, &points, grid, &classes, cell, cells);
    matcher->cells = cells;
    return true;
}

void matcher_tables_free(struct matcher_tables *tables)
{
    const struct sed_matcher *matcher = &tables->matcher;
    free((void *)matcher->cells);
    free((void *)matcher->age_classes);
    free((void *)matcher->histories);
    free((void *)matcher->model_ebv);
    free((void *)matcher->dust_screens);
    *tables = (struct matcher_tables){};
}
