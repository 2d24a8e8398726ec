#include "galmap/sed/spectrum_inputs.h"

#include <stdlib.h>

void spectrum_inputs_free(struct spectrum_inputs *inputs)
{
    for (size_t i = 0; i < inputs->ssp_count; i++) {
        ssp_free(&inputs->ssps[i]);
        free(inputs->dust_curves[i]);
    }
    for (size_t i = 0; i < inputs->filter_count; i++)
        sed_curve_free(&inputs->filters[i]);
    free(inputs->ssps);
    free(inputs->dust_curves);
    free(inputs->correction);
    free(inputs->filters);
    *inputs = (struct spectrum_inputs){};
}
