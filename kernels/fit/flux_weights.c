#include "weight_math.h"

void KERNEL(fit_compute_flux_weights)(const struct fit_photometry *photometry, size_t first,
                                      size_t count, float *records)
{
    int record_size = FIT_RECORD_FLUX + 2 * photometry->band_count;
    vfloat record[record_size];
    for (size_t offset = 0; offset < count; offset += LANE_COUNT) {
        compute_records(photometry, first + offset, record);
        for (size_t lane = 0; lane < LANE_COUNT && offset + lane < count; lane++)
#pragma GCC unroll 4
            for (int i = 0; i < record_size; i++)
                *records++ = record[i][lane];
    }
}
