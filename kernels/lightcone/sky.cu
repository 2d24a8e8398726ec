/* Projects a light cone's rows onto the sky, with one thread for each row. */
#include "lightcone/sky_math.h"
#include "simd/launch.cuh"

static __global__ void project_rows(redshift_series series, sky_vectors vectors, size_t row_count,
                                    sky_coordinates coordinates)
{
    const size_t row = get_global_thread_index();
    if (row < row_count)
        project_row(&series, &vectors, row, &coordinates);
}

int gpu_launch_lightcone_projection(const redshift_series *series, const sky_vectors *vectors,
                                    size_t row_count, const sky_coordinates *coordinates,
                                    void *stream)
{
    return launch_kernel(project_rows, get_launch_config(row_count, stream), *series, *vectors,
                         row_count, *coordinates);
}
