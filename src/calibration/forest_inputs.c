#include "forest_inputs.h"

#include "galmap/core/range.h"
#include "galmap/forest/forest.h"

static_assert(CALIBRATION_MAX_INPUTS == FOREST_MAX_INPUTS);

/* The brightness and the three percentiles. */
constexpr size_t LEADING_INPUT_COUNT = 4;

/* Trees split on one input at a time, so they gain from redundant combinations: the colours of
 * adjacent bands, those of bands two apart, and the differences of adjacent colours. */
size_t calibration_count_inputs(size_t band_count)
{
    return MIN(LEADING_INPUT_COUNT + (band_count - 1) + 2 * (band_count - 2), FOREST_MAX_INPUTS);
}
