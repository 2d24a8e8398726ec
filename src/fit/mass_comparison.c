#include "mass_comparison.h"

#include <math.h>

void mass_comparison_accumulate_batch(const struct table *first, const struct table *other,
                                      int64_t *histogram)
{
    const float *first_masses = table_get_floats(first, "log_stellar_mass");
    const float *other_masses = table_get_floats(other, "log_stellar_mass");
    for (size_t row = 0; row < first->row_count; row++)
        fit_accumulate_mass_difference(other_masses[row] - first_masses[row], histogram);
}

double mass_comparison_compute_quantile(const int64_t *histogram, int64_t total_count, double level)
{
    int bin = 0;
    for (int64_t cumulative = histogram[0]; (double)cumulative < level * (double)total_count;
         cumulative += histogram[bin])
        bin++;
    return total_count ? mass_comparison_get_bin_centre(bin) : NAN;
}
