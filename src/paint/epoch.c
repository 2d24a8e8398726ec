#include "galmap/paint/epoch.h"

#include "evolution.h"
#include "galmap/core/range.h"
#include "galmap/kernels/simd/column_math.h"
#include "model_forests.h"
#include "sample.h"
#include "scaling.h"

static float convert_to_scale_factor(double redshift)
{
    return (float)(1 / (1 + redshift));
}

static void fill_scale_factors(float *scale_factors, size_t row_count, double redshift)
{
    const float scale_factor = convert_to_scale_factor(redshift);
    for (size_t row = 0; row < row_count; row++)
        scale_factors[row] = scale_factor;
}

void paint_add_scale_factors(struct table *halos, double redshift)
{
    fill_scale_factors(table_add_column(halos, quantity_get(galaxy_quantities, PAINT_TIME_INPUT)),
                       halos->row_count, redshift);
}

bool *paint_mark_snapshot_rows(const struct table *halos, double redshift)
{
    const float *scale_factors = table_get_floats(halos, PAINT_TIME_INPUT);
    bool *is_selected = NEW(bool, halos->row_count);
    for (size_t row = 0; row < halos->row_count; row++)
        is_selected[row] = scale_factors[row] == convert_to_scale_factor(redshift);
    return is_selected;
}

struct table paint_copy_snapshot_rows(const struct context *context, const struct table *halos,
                                      double redshift)
{
    AUTO_FREE bool *is_selected = paint_mark_snapshot_rows(halos, redshift);
    return sample_copy_rows(context, halos, is_selected);
}

/* Computes the shifts of `values`, which it overwrites. Rows whose `scaled` value is the minimum of
 * `range` are left out, since tables often hold a placeholder for zero. */
static void replace_by_shifts(const struct evolution *evolution, const struct training_range *range,
                              const float *scaled, float *values)
{
    for (size_t row = 0; row < evolution->row_count; row++)
        values[row] = scaled[row] > range->min ? values[row] : NAN;
    evolution_compute_shifts(evolution, values, values);
}

static void shift_linear_column(const struct evolution *evolution,
                                const struct training_range *range, const float *scaled,
                                float *linear)
{
    AUTO_FREE float *shifts = NEW(float, evolution->row_count);
    memcpy(shifts, scaled, evolution->row_count * sizeof *shifts);
    replace_by_shifts(evolution, range, scaled, shifts);
    for (size_t row = 0; row < evolution->row_count; row++)
        linear[row] = range->is_logarithmic ? linear[row] * portable_exp10f(shifts[row])
                                            : linear[row] + shifts[row];
}

/* The forest predicts residuals from the trend, and the painted halo's inputs have evolved already,
 * so the shift is that of the residuals. The caller frees the result. */
static float *shift_scaled_target(const struct context *context, const struct paint_model *model,
                                  const struct evolution *evolution,
                                  const struct paint_target *target)
{
    const size_t row_count = evolution->row_count;
    float *values = NEW_ZEROED(float, row_count);
    if (model->has_trends) {
        model_compute_residuals(context->isa, model, target, values);
        replace_by_shifts(evolution, &target->range, target->values, values);
    }
    KERNEL_CALL(context->isa, column_add_scaled)(1, target->values, row_count, values);
    return values;
}

static void shift_columns(const struct context *context, const struct paint_model *model,
                          const struct evolution *evolution, struct paint_epoch *epoch)
{
    const struct table *table = &epoch->model.training_set;
#pragma omp parallel for schedule(dynamic) num_threads(context->thread_count)
    for (size_t t = 0; t < model->target_count; t++) {
        const struct paint_target *target = &model->targets[t];
        epoch->model.targets[t].values = shift_scaled_target(context, model, evolution, target);
        shift_linear_column(evolution, &target->range, target->values,
                            table_get_floats(table, target->name));
    }
    for (size_t i = 0; i < model->input_count; i++) {
        const struct paint_input *input = &model->inputs[i];
        if (scaling_is_structural_input(input->name))
            shift_linear_column(evolution, &input->range, input->values,
                                table_get_floats(table, input->name));
    }
    fill_scale_factors(table_get_floats(table, PAINT_TIME_INPUT), table->row_count,
                       epoch->redshift);
}

/* Early snapshots have no clusters, so heavier halos must be extrapolated there. */
static void interpolate_mass_range(const struct evolution *evolution, struct paint_model *model)
{
    float minima[] = {INFINITY, INFINITY}, maxima[] = {-INFINITY, -INFINITY};
    for (size_t row = 0; row < evolution->row_count; row++) {
        const size_t side = evolution->snapshot_indices[row] - evolution->lower_index;
        if (side < 2 && isfinite(evolution->log_masses[row])) {
            minima[side] = MIN(minima[side], evolution->log_masses[row]);
            maxima[side] = MAX(maxima[side], evolution->log_masses[row]);
        }
    }
    const float weight = evolution->upper_weight;
    if (!isfinite(minima[0] + minima[1]))
        return;
    model->mass_range.min = (1 - weight) * minima[0] + weight * minima[1];
    model->mass_range.max = (1 - weight) * maxima[0] + weight * maxima[1];
    /* A central is its own host, so these would repeat the extrapolation. */
    for (size_t i = 0; i < model->input_count; i++) {
        struct paint_input *input = &model->inputs[i];
        if (!strcmp(input->name, "host_mass") || !strcmp(input->name, "outer_host_mass"))
            input->range.max = MAX(MIN(input->range.max, model->mass_range.max), input->range.min);
    }
}

/* Rows are sampled by the mass of their host where it is known, so that groups stay whole. */
static void sample_population(const struct context *context, const struct evolution *evolution,
                              struct paint_epoch *epoch)
{
    const struct table *table = &epoch->model.training_set;
    const float *host_masses = table_get_floats(table, "outer_host_mass");
    host_masses = host_masses ? host_masses : table_get_floats(table, "host_mass");
    const int64_t *ids = table_get_int64s(table, "id");
    AUTO_FREE bool *is_selected = NEW(bool, table->row_count);
    epoch->population_rows = NEW(size_t, table->row_count);
    for (size_t row = 0, count = 0; row < table->row_count; row++) {
        uint64_t key = host_masses ? 0 : (uint64_t)ids[row];
        if (host_masses)
            memcpy(&key, &host_masses[row], sizeof *host_masses);
        const struct random_bits bits = random_generate_bits(0, FOREST_RANDOM_EPOCH_ROWS, key, 0);
        const bool takes_upper = random_get_uniform(bits.word[0]) < evolution->upper_weight;
        is_selected[row] = evolution->snapshot_indices[row] == evolution->lower_index + takes_upper;
        if (is_selected[row])
            epoch->population_rows[count++] = row;
    }
    epoch->population = epoch->model;
    epoch->population.training_set = sample_copy_rows(context, table, is_selected);
    for (size_t i = 0; i < epoch->model.input_count; i++)
        epoch->population.inputs[i].values = nullptr;
    for (size_t t = 0; t < epoch->model.target_count; t++)
        epoch->population.targets[t].values = nullptr;
}

struct paint_epoch *paint_epoch_new(const struct context *context, const struct paint_model *model,
                                    double redshift)
{
    struct paint_epoch *epoch = NEW(struct paint_epoch, 1);
    *epoch = (struct paint_epoch){NAN, *model, *model};
    if (model->snapshots.count == 0)
        return epoch;
    epoch->redshift = paint_clamp_redshift(&model->snapshots, redshift);
    AUTO_CLEANUP(evolution_free)
    struct evolution evolution = evolution_new(context, model, epoch->redshift);
    epoch->model.training_set = sample_copy_rows(context, &model->training_set, nullptr);
    shift_columns(context, model, &evolution, epoch);
    if (model->has_mass)
        interpolate_mass_range(&evolution, &epoch->model);
    sample_population(context, &evolution, epoch);
    return epoch;
}

void paint_epoch_free(struct paint_epoch *epoch)
{
    if (epoch && epoch->population_rows) {
        for (size_t t = 0; t < epoch->model.target_count; t++)
            free(epoch->model.targets[t].values);
        table_free(&epoch->model.training_set);
        table_free(&epoch->population.training_set);
        free(epoch->population_rows);
    }
    free(epoch);
}
