#include "histograms.h"

#include "galmap/core/range.h"
#include "galmap/core/string.h"
#include "galmap/kernels/simd/column_math.h"
#include "galmap/paint/model.h"

constexpr int BLOCK_SIZE = 2048;

static_assert(MAX_HISTOGRAMS <= GPU_MAX_HISTOGRAMS);

/* The default bins are those of a mass: 10^3 to 10^17 Msun. */
static struct histogram_axis create_axis(const char *quantity, const char *suffix)
{
    char *column = string_format("%s%s", quantity, suffix);
    if (paint_is_magnitude(quantity))
        return (struct histogram_axis){column, .min_value = -34, .bins_per_unit = 4,
                                       .bin_count = 160};
    if (!strcmp(quantity, "sfr"))
        return (struct histogram_axis){column, .min_value = -7, .bins_per_unit = 10,
                                       .bin_count = 120};
    if (!strcmp(quantity, "metallicity"))
        return (struct histogram_axis){column, .min_value = -7, .bins_per_unit = 20,
                                       .bin_count = 140};
    return (struct histogram_axis){column, .min_value = 3, .bins_per_unit = 10, .bin_count = 140};
}

static void histogram_free(struct histogram *histogram)
{
    free(histogram->name);
    free(histogram->x.column);
    free(histogram->y.column);
    free(histogram->y.divisor);
}

/* Takes ownership of `histogram`, and discards it if `schema` does not have its columns. */
static void add_histogram(struct histogram_set *set, const struct table *schema,
                          struct histogram histogram)
{
    if (!table_find_column(schema, histogram.x.column) ||
        (histogram.y.column && !table_find_column(schema, histogram.y.column))) {
        histogram_free(&histogram);
        return;
    }
    histogram.offset = set->accumulator_count;
    set->accumulator_count +=
        (size_t)(histogram.x.bin_count + 1) * (size_t)(histogram.y.bin_count + 1);
    set->items[set->count++] = histogram;
}

/* Adds the histograms of the target columns whose names end in `suffix`. */
static void add_target_histograms(struct histogram_set *set, const struct table *schema,
                                  const char *suffix)
{
    for (size_t t = 0; t < HALO_TARGET_COUNT; t++)
        add_histogram(set, schema,
                      (struct histogram){string_format("%s%s", halo_targets[t], suffix),
                                         create_axis(halo_targets[t], suffix)});
    add_histogram(set, schema,
                  (struct histogram){string_format("stellar_against_halo%s", suffix),
                                     create_axis("dm_mass", ""),
                                     create_axis("stellar_mass", suffix)});
    const struct histogram_axis ssfr = {.column = string_format("sfr%s", suffix),
                                        .divisor = string_format("stellar_mass%s", suffix),
                                        .min_value = -16,
                                        .bins_per_unit = 10,
                                        .bin_count = 100};
    add_histogram(set, schema,
                  (struct histogram){string_format("ssfr_against_stellar%s", suffix),
                                     create_axis("stellar_mass", suffix), ssfr});
}

struct histogram_set *histogram_set_new(const struct table *schema, double box_size)
{
    struct histogram_set *set = NEW_ZEROED(struct histogram_set, 1);
    add_histogram(set, schema,
                  (struct histogram){string_format("dm_mass"), create_axis("dm_mass", "")});
    add_target_histograms(set, schema, "");
    add_target_histograms(set, schema, "_mean");

    const char *column =
        table_find_column(schema, "stellar_mass") ? "stellar_mass" : "stellar_mass_mean";
    if (box_size > 0 && table_find_column(schema, column) && table_find_column(schema, "x") &&
        table_find_column(schema, "y") && table_find_column(schema, "z")) {
        set->slice_column = column;
        set->box_size = box_size;
        set->slice_offset = set->accumulator_count;
        set->accumulator_count += 2 * SLICE_PIXEL_COUNT;
    }
    return set;
}

void histogram_set_free(struct histogram_set *set)
{
    for (size_t i = 0; set && i < set->count; i++)
        histogram_free(&set->items[i]);
    free(set);
}

static void append_bin_indices(const struct histogram_axis *axis, enum isa isa,
                               const struct table *table, size_t first_row, size_t count,
                               int32_t *indices)
{
    float logarithms[BLOCK_SIZE], log_divisors[BLOCK_SIZE];
    const float *values = table_get_floats(table, axis->column) + first_row;
    if (!paint_is_magnitude(axis->column)) {
        KERNEL_CALL(isa, column_compute_log10)(values, count, logarithms);
        values = logarithms;
    }
    if (axis->divisor) {
        const float *divisors = table_get_floats(table, axis->divisor) + first_row;
        KERNEL_CALL(isa, column_compute_log10)(divisors, count, log_divisors);
        KERNEL_CALL(isa, column_add_scaled)(-1, log_divisors, count, logarithms);
    }
    KERNEL_CALL(isa, column_append_bin_indices)(values, count, axis->min_value, axis->bins_per_unit,
                                                axis->bin_count, indices);
}

static void accumulate_histogram(const struct histogram *histogram, enum isa isa,
                                 const struct table *table, int64_t *counts)
{
    for (size_t first_row = 0; first_row < table->row_count; first_row += BLOCK_SIZE) {
        const size_t count = MIN(BLOCK_SIZE, table->row_count - first_row);
        int32_t indices[BLOCK_SIZE] = {};
        append_bin_indices(&histogram->x, isa, table, first_row, count, indices);
        if (histogram->y.column)
            append_bin_indices(&histogram->y, isa, table, first_row, count, indices);
        for (size_t i = 0; i < count; i++)
            counts[indices[i]]++;
    }
}

static struct slice_columns get_slice_columns(const struct histogram_set *set,
                                              const struct table *table)
{
    return (struct slice_columns){
        table_get_floats(table, "x"), table_get_floats(table, "y"), table_get_floats(table, "z"),
        table_get_floats(table, set->slice_column), SLICE_IMAGE_WIDTH / set->box_size};
}

static void accumulate_slice(const struct histogram_set *set, const struct table *table,
                             int64_t *accumulators)
{
    const struct slice_columns columns = get_slice_columns(set, table);
    int64_t *counts = accumulators + set->slice_offset, *mass_sums = counts + SLICE_PIXEL_COUNT;
    for (size_t i = 0; i < table->row_count; i++)
        if (slice_includes_row(&columns, i)) {
            const size_t pixel = slice_find_pixel(&columns, i);
            counts[pixel]++;
            mass_sums[pixel] += slice_get_fixed_point_mass(&columns, i);
        }
}

void histogram_set_accumulate_rows(const struct histogram_set *set, enum isa isa,
                                   const struct table *table, int64_t *accumulators)
{
    for (size_t i = 0; i < set->count; i++)
        accumulate_histogram(&set->items[i], isa, table, accumulators + set->items[i].offset);
    if (set->slice_column)
        accumulate_slice(set, table, accumulators);
}

static struct gpu_histogram_axis resolve_axis(const struct histogram_axis *axis,
                                              const struct table *table)
{
    if (!axis->column)
        return (struct gpu_histogram_axis){};
    return (struct gpu_histogram_axis){
        .values = table_get_floats(table, axis->column),
        .divisors = axis->divisor ? table_get_floats(table, axis->divisor) : nullptr,
        .is_logarithmic = !paint_is_magnitude(axis->column),
        .min_value = axis->min_value,
        .bins_per_unit = axis->bins_per_unit,
        .bin_count = axis->bin_count,
    };
}

int histogram_set_launch_rows(const struct histogram_set *set, const struct table *table,
                              int64_t *accumulators, void *stream)
{
    struct gpu_histogram_set gpu_set = {table->row_count, (int)set->count};
    for (size_t i = 0; i < set->count; i++) {
        const struct histogram *histogram = &set->items[i];
        gpu_set.items[i] = (struct gpu_histogram){resolve_axis(&histogram->x, table),
                                                  resolve_axis(&histogram->y, table),
                                                  accumulators + histogram->offset};
    }
    if (set->slice_column) {
        gpu_set.slice = get_slice_columns(set, table);
        gpu_set.slice_sums = accumulators + set->slice_offset;
    }
    return gpu_launch_histograms(&gpu_set, stream);
}
