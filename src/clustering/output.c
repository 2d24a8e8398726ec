#include "galmap/clustering/output.h"

static void write_dataset(struct hdf5_writer *writer, const char *group, const char *name,
                          const char *unit_text, const void *data, struct array_shape shape)
{
    struct quantity quantity = *quantity_get(clustering_quantities, name);
    quantity.unit_text = unit_text;
    quantity.unit = unit_text ? UNIT_NONE : quantity.unit;
    hdf5_write_array(writer, group, &quantity, data, shape);
}

void clustering_write_result(struct hdf5_writer *writer, const char *group,
                             const struct clustering_config *config,
                             const struct clustering_result *result)
{
    const char *name = clustering_statistic_names[config->statistic];
    const size_t bin_count = result->bin_count, value_count = result->value_count;
    const bool is_wp = config->statistic == CLUSTERING_WP;
    write_dataset(writer, group, "bin_edges",
                  config->statistic == CLUSTERING_ANGULAR ? "deg" : nullptr,
                  config->bin_edges.items, ARRAY_SHAPE(bin_count + 1));
    write_dataset(writer, group, "pair_count", nullptr, result->pair_counts,
                  ARRAY_SHAPE(bin_count));
    write_dataset(writer, group, name, nullptr, result->values,
                  value_count > bin_count ? ARRAY_SHAPE(value_count / bin_count, bin_count)
                                          : ARRAY_SHAPE(bin_count));
    write_dataset(writer, group, "covariance", is_wp ? "(Mpc/h)^2" : nullptr, result->covariance,
                  ARRAY_SHAPE(value_count, value_count));
    write_dataset(writer, group, "jackknife_values", is_wp ? "Mpc/h" : nullptr,
                  result->jackknife_values, ARRAY_SHAPE(config->region_count, value_count));

    hdf5_write_string_attribute(writer, group, "Statistic", name);
    hdf5_write_int64_attribute(writer, group, "PointCount", result->first_count);
    if (result->second_count > 0)
        hdf5_write_int64_attribute(writer, group, "CrossPointCount", result->second_count);
    if (result->random_count > 0)
        hdf5_write_int64_attribute(writer, group, "RandomCount", result->random_count);
    if (is_wp)
        hdf5_write_double_attribute(writer, group, "PiMax", config->pi_max);
}
