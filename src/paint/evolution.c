#include "evolution.h"

#include <gsl/gsl_interp.h>
#include <gsl/gsl_sort_double.h>

#include "galmap/core/range.h"
#include "galmap/kernels/paint/mass_grid.h"
#include "galmap/kernels/simd/column_math.h"

constexpr int MIN_ROWS_PER_KNOT = 50;
constexpr int MIN_BINS_PER_KNOT = 2;
constexpr float DEFAULT_LOG_MASS = 12;

struct bin_sums {
    double count, log_mass, value;
};

/* The mean value against mass in one snapshot. */
struct mean_curve {
    size_t knot_count;
    double log_masses[MASS_GRID_SIZE], means[MASS_GRID_SIZE]; /* by descending mass */
};

struct evolution evolution_new(const struct context *context, const struct paint_model *model,
                               double redshift)
{
    const size_t row_count = model->training_set.row_count, count = model->snapshots.count;
    struct evolution evolution = {row_count, count, NEW(uint16_t, row_count),
                                  NEW(float, row_count)};
    double redshifts[PAINT_MAX_SNAPSHOTS];
    gsl_sort(memcpy(redshifts, model->snapshots.redshifts, sizeof redshifts), 1, count);
    const size_t lower = evolution.lower_index =
        gsl_interp_bsearch(redshifts, redshift, 0, count - 1);
    evolution.upper_weight = (float)((log1p(redshift) - log1p(redshifts[lower])) /
                                     (log1p(redshifts[lower + 1]) - log1p(redshifts[lower])));

    const float *scale_factors = table_get_floats(&model->training_set, PAINT_TIME_INPUT);
    const float *masses = table_get_floats(&model->training_set, "dm_mass");
    for (size_t row = 0; row < row_count; row++) {
        const double row_redshift = 1 / (double)scale_factors[row] - 1;
        const size_t index = gsl_interp_bsearch(redshifts, row_redshift, 0, count - 1);
        evolution.snapshot_indices[row] =
            (uint16_t)(index + (2 * row_redshift > redshifts[index] + redshifts[index + 1]));
        evolution.log_masses[row] = DEFAULT_LOG_MASS;
    }
    if (masses)
        KERNEL_CALL(context->isa, column_compute_log10)(masses, row_count, evolution.log_masses);
    return evolution;
}

void evolution_free(struct evolution *evolution)
{
    free(evolution->snapshot_indices);
    free(evolution->log_masses);
}

/* Merges bins from the heavy end, where rows are scarce. */
static void build_curve(const struct bin_sums bins[MASS_GRID_SIZE], struct mean_curve *curve)
{
    curve->knot_count = 0;
    struct bin_sums sums = {};
    for (int bin = MASS_GRID_SIZE - 1, bin_count = 0; bin >= 0; bin--) {
        sums = (struct bin_sums){sums.count + bins[bin].count, sums.log_mass + bins[bin].log_mass,
                                 sums.value + bins[bin].value};
        const bool is_full = ++bin_count >= MIN_BINS_PER_KNOT && sums.count >= MIN_ROWS_PER_KNOT;
        if (is_full || (bin == 0 && curve->knot_count == 0 && sums.count > 0)) {
            curve->log_masses[curve->knot_count] = sums.log_mass / sums.count;
            curve->means[curve->knot_count++] = sums.value / sums.count;
            sums = (struct bin_sums){};
            bin_count = 0;
        }
    }
}

/* `log_mass` is within the knots. */
static double interpolate_mean(const struct mean_curve *curve, double log_mass)
{
    size_t knot = 0;
    while (curve->log_masses[knot] > log_mass)
        knot++;
    if (knot == 0)
        return curve->means[0];
    const double *x = curve->log_masses + knot - 1, *y = curve->means + knot - 1;
    return y[0] + (y[1] - y[0]) * (log_mass - x[0]) / (x[1] - x[0]);
}

/* The mean of `second` minus that of `first`, at the nearest mass that both cover; 0 if there is
 * none. */
static double compute_difference(const struct mean_curve *first, const struct mean_curve *second,
                                 double log_mass)
{
    if (first->knot_count == 0 || second->knot_count == 0)
        return 0;
    const double max_log_mass = MIN(first->log_masses[0], second->log_masses[0]);
    const double min_log_mass =
        MAX(first->log_masses[first->knot_count - 1], second->log_masses[second->knot_count - 1]);
    if (min_log_mass > max_log_mass)
        return 0;
    log_mass = MIN(MAX(log_mass, min_log_mass), max_log_mass);
    return interpolate_mean(second, log_mass) - interpolate_mean(first, log_mass);
}

void evolution_compute_shifts(const struct evolution *evolution, const float *values, float *shifts)
{
    const size_t snapshot_count = evolution->snapshot_count;
    AUTO_FREE struct bin_sums *bins = NEW_ZEROED(struct bin_sums, snapshot_count * MASS_GRID_SIZE);
    for (size_t row = 0; row < evolution->row_count; row++) {
        const float log_mass = evolution->log_masses[row];
        if (!isfinite(values[row] + log_mass))
            continue;
        struct bin_sums *sums =
            &bins[evolution->snapshot_indices[row] * MASS_GRID_SIZE + mass_grid_find_bin(log_mass)];
        *sums = (struct bin_sums){sums->count + 1, sums->log_mass + log_mass,
                                  sums->value + values[row]};
    }

    /* offsets[snapshot][mass] is relative to snapshot 0; the last row is for the new redshift. */
    AUTO_FREE float *offsets = NEW_ZEROED(float, (snapshot_count + 1) * MASS_GRID_SIZE);
    struct mean_curve curves[2];
    build_curve(bins, &curves[0]);
    for (size_t s = 1; s < snapshot_count; s++) {
        build_curve(bins + s * MASS_GRID_SIZE, &curves[s % 2]);
        for (int i = 0; i < MASS_GRID_SIZE; i++)
            offsets[s * MASS_GRID_SIZE + i] =
                offsets[(s - 1) * MASS_GRID_SIZE + i] +
                (float)compute_difference(&curves[(s - 1) % 2], &curves[s % 2],
                                          mass_grid_get_log_mass(i));
    }
    const float *lower = offsets + evolution->lower_index * MASS_GRID_SIZE;
    float *interpolated = offsets + snapshot_count * MASS_GRID_SIZE;
    for (int i = 0; i < MASS_GRID_SIZE; i++)
        interpolated[i] = (1 - evolution->upper_weight) * lower[i] +
                          evolution->upper_weight * lower[MASS_GRID_SIZE + i];
    for (size_t row = 0; row < evolution->row_count; row++) {
        const float *own = offsets + (size_t)evolution->snapshot_indices[row] * MASS_GRID_SIZE;
        const float shift = mass_grid_interpolate_value(interpolated, evolution->log_masses[row]) -
                            mass_grid_interpolate_value(own, evolution->log_masses[row]);
        shifts[row] = isfinite(values[row]) ? shift : 0;
    }
}
