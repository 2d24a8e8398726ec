#include "galmap/calibration/calibration.h"

void calibration_free(struct calibration *calibration)
{
    free(calibration->band_names.items);
    free(calibration->zero_point_factors);
    free(calibration->softening);
    free(calibration->rows.inputs);
    free(calibration->rows.redshifts);
    free(calibration->rows.cells);
    *calibration = (struct calibration){};
}
