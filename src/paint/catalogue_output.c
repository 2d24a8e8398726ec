#include "galmap/paint/catalogue_output.h"

#include "catalogue_internal.h"
#include "galmap/core/string.h"
#include "galmap/kernels/simd/scalar_math.h"

static void write_bin_edges(const struct histogram_axis *axis, const char *group, const char *name,
                            struct hdf5_writer *writer)
{
    AUTO_FREE double *edges = NEW(double, axis->bin_count + 1);
    for (int32_t i = 0; i <= axis->bin_count; i++)
        edges[i] = axis->min_value + (double)i / axis->bins_per_unit;
    struct quantity quantity = *quantity_get(galaxy_quantities, name);
    quantity.unit = paint_is_magnitude(axis->column) ? UNIT_MAG : UNIT_DEX;
    hdf5_write_array(writer, group, &quantity, edges, ARRAY_SHAPE(axis->bin_count + 1));
}

/* The extra bins are summed into the attribute Uncounted. */
static void write_histogram(const struct histogram *histogram, const int64_t *accumulators,
                            const char *group, struct hdf5_writer *writer)
{
    const size_t x_count = (size_t)histogram->x.bin_count, y_count = (size_t)histogram->y.bin_count;
    const size_t width = MAX(y_count, 1);
    AUTO_FREE int64_t *counts = NEW(int64_t, x_count * width);
    int64_t out_of_range_count = 0;
    for (size_t x = 0; x <= x_count; x++)
        for (size_t y = 0; y <= y_count; y++)
            if (x < x_count && y < width)
                counts[x * width + y] = *accumulators++;
            else
                out_of_range_count += *accumulators++;
    hdf5_write_array(writer, group, quantity_get(galaxy_quantities, "counts"), counts,
                     y_count ? ARRAY_SHAPE(x_count, y_count) : ARRAY_SHAPE(x_count));
    hdf5_write_int64_attribute(writer, group, "Uncounted", out_of_range_count);
    write_bin_edges(&histogram->x, group, "edges", writer);
    if (y_count)
        write_bin_edges(&histogram->y, group, "y_edges", writer);
}

static void write_slice(const struct histogram_set *set, const int64_t *accumulators,
                        struct hdf5_writer *writer)
{
    const int64_t *counts = accumulators + set->slice_offset,
                  *mass_sums = counts + SLICE_PIXEL_COUNT;
    AUTO_FREE double *masses = NEW(double, SLICE_PIXEL_COUNT);
    for (size_t i = 0; i < SLICE_PIXEL_COUNT; i++)
        masses[i] = (double)mass_sums[i] * SLICE_MIN_STELLAR_MASS;
    const struct array_shape shape = ARRAY_SHAPE(SLICE_IMAGE_WIDTH, SLICE_IMAGE_WIDTH);
    hdf5_write_array(writer, "/Slice", quantity_get(galaxy_quantities, "counts"), counts, shape);
    hdf5_write_array(writer, "/Slice", quantity_get(galaxy_quantities, "slice_mass"), masses,
                     shape);
    hdf5_write_double_attribute(writer, "/Slice", "Depth", MIN(SLICE_DEPTH, set->box_size));
    hdf5_write_double_attribute(writer, "/Slice", "MinStellarMass", SLICE_MIN_STELLAR_MASS);
}

static void write_histogram_set(const struct histogram_set *set, const int64_t *accumulators,
                                const char *parent_group, struct hdf5_writer *writer)
{
    for (size_t i = 0; i < set->count; i++) {
        const struct histogram *histogram = &set->items[i];
        AUTO_FREE char *group = string_format("%s/%s", parent_group, histogram->name);
        write_histogram(histogram, accumulators + histogram->offset, group, writer);
    }
    if (set->slice_column)
        write_slice(set, accumulators, writer);
}

void paint_write_catalogue_histograms(const struct paint_operator *paint,
                                      const int64_t *accumulators, struct hdf5_writer *writer)
{
    write_histogram_set(paint->histograms, accumulators, "/Histograms/Painted", writer);
}

void paint_write_training_histograms(const struct context *context, const struct paint_model *model,
                                     const struct paint_training_metadata *metadata,
                                     struct hdf5_writer *writer)
{
    const char *group = "/Histograms/Training";
    AUTO_CLEANUP(table_free) struct table schema = {};
    if (model->has_mass)
        table_add_column(&schema, quantity_get(halo_quantities, "dm_mass"));
    for (size_t t = 0; t < model->target_count; t++)
        table_add_column(&schema, &(struct quantity){model->targets[t].name, TYPE_FLOAT});
    AUTO_RELEASE(histogram_set_free) struct histogram_set *set = histogram_set_new(&schema, NAN);
    AUTO_FREE int64_t *accumulators = NEW_ZEROED(int64_t, set->accumulator_count);
    histogram_set_accumulate_rows(set, context->isa, &model->training_set, accumulators);
    write_histogram_set(set, accumulators, group, writer);
    hdf5_write_double_attribute(writer, group, "BoxSize", metadata->box_size);
    hdf5_write_double_attribute(writer, group, "HubbleParam", metadata->h);
    hdf5_write_double_attribute(writer, group, "Redshift", metadata->redshift);
    hdf5_write_double_attribute(writer, group, "TrainingShare", metadata->training_fraction);
}

void paint_write_matching(const struct paint_matching *matching, const struct paint_model *model,
                          struct hdf5_writer *writer)
{
    AUTO_CLEANUP(table_free) struct table table = {.row_count = MASS_GRID_SIZE};
    float *masses = table_add_column(&table, quantity_get(halo_quantities, "dm_mass"));
    for (int i = 0; i < MASS_GRID_SIZE; i++)
        masses[i] = portable_exp10f(mass_grid_get_log_mass(i));
    for (size_t i = 0; i < model->input_count; i++)
        if (matching->is_shifted[i]) {
            struct quantity quantity = *quantity_get(galaxy_quantities, "shift");
            quantity.name = model->inputs[i].name;
            memcpy(table_add_column(&table, &quantity), matching->shifts[i],
                   sizeof matching->shifts[i]);
        }
    hdf5_write_int64_attribute(writer, "/Header", "InputsMatched", table.column_count > 1);
    if (matching->complete_log_mass > -INFINITY)
        memcpy(table_add_column(&table, quantity_get(galaxy_quantities, "completeness")),
               matching->completeness, sizeof matching->completeness);
    if (table.column_count > 1)
        hdf5_write_table(writer, "/Matching", &table);
}
