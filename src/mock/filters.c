#include "filters.h"

#include <math.h>

#include "galmap/core/memory.h"

constexpr int BROAD_BAND_COUNT = 12;
constexpr int POINT_COUNT = 71;

static const char *const band_names[MOCK_FILTER_COUNT] = {
    "u",   "B",   "V",   "r",   "i",   "z",   "Y",   "J",   "H",   "K",
    "ch1", "ch2", "m1",  "m2",  "m3",  "m4",  "m5",  "m6",  "m7",  "m8",
    "m9",  "m10", "m11", "m12", "m13", "m14", "m15", "m16", "m17", "m18"};

/* Centre and full width in Angstrom, similar to those of the COSMOS survey. */
static const double broad_bands[BROAD_BAND_COUNT][2] = {
    {3820, 600},  {4460, 900},   {5480, 950},   {6290, 1380},  {7680, 1500},  {9100, 1370},
    {10210, 930}, {12540, 1720}, {16450, 2910}, {21540, 3090}, {35600, 7400}, {45100, 10100}};

struct filter_set mock_build_filters(size_t filter_count)
{
    struct filter_set filters = {filter_count, band_names, NEW(struct sed_curve, filter_count)};
    for (size_t b = 0; b < filter_count; b++) {
        bool is_broad = b < BROAD_BAND_COUNT;
        double centre = is_broad ? broad_bands[b][0] : 4200 * pow(1.045, b - BROAD_BAND_COUNT);
        double width = is_broad ? broad_bands[b][1] : 0.045 * centre;
        struct sed_curve *curve = &filters.curves[b];
        *curve = (struct sed_curve){POINT_COUNT, NEW(double, POINT_COUNT),
                                    NEW(double, POINT_COUNT)};
        for (int i = 0; i < POINT_COUNT; i++) {
            double x = 1.4 * (2.0 * i / (POINT_COUNT - 1) - 1);
            curve->wavelength[i] = centre + x * width / 2;
            curve->value[i] = 0.8 * exp2(-pow(x, 8));
        }
    }
    return filters;
}
