#include "galmap/photometry/residual_statistics.h"

#include "galmap/io/hdf5_writer.h"

void residual_write_statistics(struct hdf5_writer *writer, const char *group,
                               const struct residual_statistics *statistics)
{
    hdf5_write_int64_attribute(writer, group, "count", statistics->count);
    hdf5_write_double_attribute(writer, group, "median", statistics->median);
    hdf5_write_double_attribute(writer, group, "sigma_F", statistics->rms);
    hdf5_write_double_attribute(writer, group, "NMAD", statistics->nmad);
    hdf5_write_double_attribute(writer, group, "sigma_O", statistics->inlier_rms);
    hdf5_write_double_attribute(writer, group, "outlier_fraction", statistics->outlier_fraction);
    hdf5_write_double_attribute(writer, group, "coverage", statistics->coverage);
}
