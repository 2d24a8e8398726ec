#include "conversion.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "galmap/parallel/comm.h"
#include "transforms.h"

/* The magnitude of a halo without stars is 1e37 in TNG, and 99 or -99 elsewhere. */
constexpr float MIN_SENTINEL_MAGNITUDE = 90;
/* As a fraction of the box size. Halo finders report positions slightly outside the box. */
constexpr double POSITION_TOLERANCE = 0.05;
/* As a fraction of the box size, for a box that is centred on zero. */
constexpr double MIN_POSITION = -0.5 - POSITION_TOLERANCE;
/* With a factor beyond this or its inverse, as from grams, the inputs may not fit in a float. */
constexpr double MAX_FLOAT_FACTOR = 1e18;
/* The fraction of a column's non-zero values that may be rounded to zero, as in a far tail. */
constexpr double MAX_UNDERFLOW_FRACTION = 0.1;

static enum value_constraint select_constraint(const char *name, double box_size)
{
    const struct quantity *quantity = halo_find_quantity(name);
    if (!quantity)
        return CONSTRAINT_NONE;
    if (quantity->unit == UNIT_MAG)
        return CONSTRAINT_MAGNITUDE;
    if (quantity->unit == UNIT_COMOVING_MPC_PER_H)
        return isnan(box_size) ? CONSTRAINT_FINITE : CONSTRAINT_POSITION;
    const bool is_velocity = !strcmp(name, "vx") || !strcmp(name, "vy") || !strcmp(name, "vz");
    return is_velocity ? CONSTRAINT_FINITE : CONSTRAINT_NON_NEGATIVE;
}

bool converter_init(struct column_converter *converter, const struct halo_source *source,
                    const struct column_transform *transform, struct error *error)
{
    *converter = (struct column_converter){
        .transform = *transform,
        .constraint = select_constraint(transform->column, source->info.box_size),
        .box_size = source->info.box_size,
        .previous_input = -1,
        .range.min = INFINITY,
    };
    if (!source_apply_file_unit(source, &converter->transform, error))
        return false;
    transform = &converter->transform;
    converter->factor = source_compute_factor(source, transform);
    converter->has_double_inputs =
        (transform->kind == TRANSFORM_SCALE || transform->kind == TRANSFORM_NORM) &&
        (!halo_find_quantity(transform->column) || converter->factor > MAX_FLOAT_FACTOR ||
         converter->factor < 1 / MAX_FLOAT_FACTOR);
    if (isnan(converter->factor))
        return error_set(error,
                         "%s: converting %s needs %s, which is not in the file headers; specify it "
                         "in the `halos` block",
                         source_get_path(source), transform->column,
                         transform->h_exponent && isnan(source->info.h) ? "`h`" : "`redshift`");
    return true;
}

static void compute_norms(const void *const *inputs, double factor, float *results, size_t count)
{
    const float *x = inputs[0], *y = inputs[1], *z = inputs[2], *divisors = inputs[3];
    for (size_t i = 0; i < count; i++) {
        const double norm = sqrt((double)x[i] * x[i] + (double)y[i] * y[i] + (double)z[i] * z[i]);
        const double divisor = divisors ? divisors[i] : 1;
        results[i] = divisor != 0 ? (float)(factor * norm / divisor) : 0;
    }
}

static void transform_doubles(struct column_converter *converter, const void *const *inputs,
                              float *results, size_t count)
{
    const double *x = inputs[0], *y = inputs[1], *z = inputs[2];
    struct magnitude_range range = converter->range;
    for (size_t i = 0; i < count; i++) {
        const double value = converter->factor * (y ? hypot(hypot(x[i], y[i]), z[i]) : x[i]);
        const double magnitude = fabs(value);
        results[i] = (float)value;
        if (magnitude > 0 && magnitude <= DBL_MAX)
            range = (struct magnitude_range){MIN(range.min, magnitude), MAX(range.max, magnitude),
                                             range.count + 1,
                                             range.underflow_count + (magnitude < FLT_MIN)};
    }
    converter->range = range;
}

static void apply_transform(struct column_converter *converter, const void *const *inputs,
                            float *results, size_t count)
{
    const float *values = inputs[0];
    const int64_t *labels = inputs[0];
    const double factor = converter->factor;
    switch (converter->transform.kind) {
    case TRANSFORM_SCALE:
        for (size_t i = 0; i < count; i++)
            results[i] = (float)(values[i] * factor);
        break;
    case TRANSFORM_POWER_OF_TEN:
        for (size_t i = 0; i < count; i++)
            results[i] = (float)(pow(10, values[i]) * factor);
        break;
    case TRANSFORM_NORM:
    case TRANSFORM_NORM_RATIO:
        compute_norms(inputs, factor, results, count);
        break;
    case TRANSFORM_THRESHOLD:
        for (size_t i = 0; i < count; i++)
            results[i] = isnan(values[i]) ? NAN : (float)(values[i] >= factor);
        break;
    case TRANSFORM_EQUALS_PREVIOUS:
        for (size_t i = 0; i < count; converter->previous_input = labels[i++])
            results[i] = (float)(labels[i] == converter->previous_input);
        break;
    }
}

size_t converter_find_out_of_range(const float *values, size_t count, float minimum, float maximum)
{
    /* The first pass vectorises; the second runs only for invalid input. */
    int has_invalid = 0;
    for (size_t i = 0; i < count; i++)
        has_invalid |= !(values[i] >= minimum) | !(values[i] <= maximum);
    size_t index = has_invalid ? 0 : count;
    while (index < count && values[index] >= minimum && values[index] <= maximum)
        index++;
    return index;
}

static void wrap_positions(float *values, size_t count, double box_size)
{
    /* Results must be less than box_size in both single and double precision. */
    const float period = (float)box_size;
    const float limit = period <= box_size ? period : nextafterf(period, 0);
    for (size_t i = 0; i < count; i++) {
        const float shift = values[i] < 0 ? period : values[i] >= period ? -period : 0;
        const float wrapped = values[i] + shift;
        values[i] = wrapped < limit ? wrapped : 0;
    }
}

/* Returns the index of the first invalid value, or `count`. */
static size_t apply_constraint(enum value_constraint constraint, float *values, size_t count,
                               double box_size)
{
    size_t valid_count = count;
    switch (constraint) {
    case CONSTRAINT_NONE:
        break;
    case CONSTRAINT_FINITE:
        valid_count = converter_find_out_of_range(values, count, -FLT_MAX, FLT_MAX);
        break;
    case CONSTRAINT_NON_NEGATIVE:
        valid_count = converter_find_out_of_range(values, count, 0, FLT_MAX);
        break;
    case CONSTRAINT_MAGNITUDE:
        for (size_t i = 0; i < count; i++)
            values[i] = fabsf(values[i]) < MIN_SENTINEL_MAGNITUDE ? values[i] : NAN;
        break;
    case CONSTRAINT_POSITION:
        valid_count = converter_find_out_of_range(values, count, (float)(MIN_POSITION * box_size),
                                                  (float)((1 + POSITION_TOLERANCE) * box_size));
        wrap_positions(values, valid_count, box_size);
        break;
    }
    return valid_count;
}

size_t converter_compute_values(struct column_converter *converter,
                                const void *const inputs[MAX_TRANSFORM_INPUTS], float *results,
                                size_t count)
{
    if (converter->has_double_inputs)
        transform_doubles(converter, inputs, results, count);
    else
        apply_transform(converter, inputs, results, count);
    return apply_constraint(converter->constraint, results, count, converter->box_size);
}

bool converter_check_range(const struct column_converter *converter,
                           const struct halo_source *source, struct error *error)
{
    if (!converter->has_double_inputs)
        return true;
    const struct comm *comm = source->context->comm;
    double maxima[] = {-converter->range.min, converter->range.max};
    comm_allreduce_max_array(comm, maxima, COUNT_OF(maxima));
    const int64_t count = comm_allreduce_sum(comm, converter->range.count);
    const int64_t underflow_count = comm_allreduce_sum(comm, converter->range.underflow_count);
    if (maxima[1] <= FLT_MAX && (double)underflow_count <= MAX_UNDERFLOW_FRACTION * (double)count)
        return true;
    const char *column = converter->transform.column;
    return error_set(
        error,
        "%s: the magnitudes of %s range from %.3g to %.3g, but single precision holds only %.2g to "
        "%.2g; rescale it in every catalogue with `columns: {%s: {name: %s, factor: 1e%.0f}}`",
        source_get_path(source), column, -maxima[0], maxima[1], FLT_MIN, FLT_MAX, column,
        converter->transform.inputs[0].name,
        log10(converter->factor) - (log10(-maxima[0]) + log10(maxima[1])) / 2);
}

bool converter_set_error(const struct column_converter *converter, float value, struct error *error)
{
    const char *column = converter->transform.column, *input = converter->transform.inputs[0].name;
    if (converter->constraint == CONSTRAINT_POSITION && isfinite(value))
        return error_set(error,
                         "%s = %g Mpc/h (from %s) is far outside the box of %g Mpc/h; check "
                         "`box_size` and the unit of the positions",
                         column, value, input, converter->box_size);
    return error_set(error, "%s (from %s) is %g, but must be finite%s", column, input, value,
                     converter->constraint == CONSTRAINT_NON_NEGATIVE ? " and non-negative" : "");
}
