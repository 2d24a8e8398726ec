#include "galmap/sed/library_config.h"

#include "galmap/core/log.h"
#include "galmap/core/memory.h"

static bool check_wavelength_coverage(const struct filter_set *filters, double z,
                                      const struct ssp *ssp, const char *path, struct error *error)
{
    double spectrum_end = ssp->wavelength[ssp->wavelength_count - 1] * (1 + z);
    for (size_t i = 0; i < filters->count; i++) {
        const struct sed_curve *curve = &filters->curves[i];
        double filter_end = curve->wavelength[curve->point_count - 1];
        if (filter_end > spectrum_end)
            return error_set(error,
                             "%s: at z = %g the spectra end at %g Angstrom, but the filter `%s` "
                             "extends to %g",
                             path, z, spectrum_end, filters->names[i], filter_end);
    }
    return true;
}

bool library_config_check_ssp(const struct library_config *config, const struct ssp *ssp,
                              const char *path, struct error *error)
{
    double max_age = config->age.items[config->age.count - 1];
    double max_ssp_age = ssp->age[ssp->age_count - 1];
    if (max_age > max_ssp_age)
        return error_set(error, "%s: the age %g yr exceeds the file's maximum age, %g yr", path,
                         max_age, max_ssp_age);
    return check_wavelength_coverage(&config->filters, config->redshifts.items[0], ssp, path,
                                     error) &&
           check_wavelength_coverage(&config->rest_filters, 0, ssp, path, error);
}

void library_config_warn_about_units(const struct context *context,
                                     const struct library_config *config)
{
    /* A near-infrared curve in nm is also a valid ultraviolet curve in Angstrom. */
    AUTO_CLEANUP(library_bands_free)
    struct library_bands bands = filter_set_compute_bands(&config->filters);
    for (size_t b = 1; b < bands.names.count; b++)
        if (bands.wavelength[b] < 2500 && bands.wavelength[b - 1] > 2 * bands.wavelength[b])
            log_warning(context,
                        "the filter `%s` has a pivot wavelength of %.0f Angstrom, less than half "
                        "that of the preceding filter `%s`; if its wavelengths are in nm, add "
                        "`unit: nm`",
                        bands.names.items[b], bands.wavelength[b], bands.names.items[b - 1]);

    for (size_t i = 0; i < config->dust_names.count; i++) {
        const struct dust_law *law = &config->dust_laws[i];
        double colour_excess = dust_evaluate_law(law, 4400) - dust_evaluate_law(law, 5500);
        if (colour_excess < 0.5 || colour_excess > 2)
            log_warning(context,
                        "%s: k(B) - k(V) is %.2f instead of 1, so `ebv` will not be E(B-V); "
                        "specify A / E(B-V), not A / A(V)",
                        config->dust_names.items[i], colour_excess);
    }
}

void library_config_free(struct library_config *config)
{
    if (!config)
        return;
    for (size_t i = 0; i < config->ssp_count; i++)
        ssp_free(&config->ssps[i]);
    for (size_t i = 0; i < config->dust_names.count; i++)
        dust_law_free(&config->dust_laws[i]);
    free(config->ssps);
    free(config->dust_laws);
    filter_set_free(&config->filters);
    filter_set_free(&config->rest_filters);
    *config = (struct library_config){};
}
