/* What libraries of models and synthetic photometric catalogues hold. */
#include "galmap/core/quantity.h"

const struct quantity model_quantities[] = {
    {"Redshifts", TYPE_DOUBLE, UNIT_NONE, "Redshifts at which the library's models are computed"},
    {"wavelength", TYPE_DOUBLE, UNIT_ANGSTROM, "Pivot wavelength of the band"},
    {"milky_way", TYPE_DOUBLE, UNIT_MAG, "Galactic extinction in the band per unit E(B-V)"},
    {"depth", TYPE_DOUBLE, UNIT_MAG, "AB magnitude of a 5-sigma detection; NaN without sky noise"},
    {"magnitude_limit", TYPE_DOUBLE, UNIT_MAG,
     "Faintest AB magnitude that a survey includes; NaN for no limit"},

    {"sfh", TYPE_INT32, UNIT_NONE, "Shape of the star formation history: an index into /Names/sfh"},
    {"tau", TYPE_DOUBLE, UNIT_YEAR, "Time scale of star formation; infinite for a constant rate"},
    {"age", TYPE_DOUBLE, UNIT_YEAR, "Time since the first stars formed"},
    {"dust", TYPE_INT32, UNIT_NONE, "Dust law: an index into /Names/dust"},
    {"ebv", TYPE_DOUBLE, UNIT_MAG, "Reddening E(B-V) of the starlight"},
    {"metallicity", TYPE_DOUBLE, UNIT_NONE, "Mass fraction of metals in the stars"},
    {"stellar_mass", TYPE_DOUBLE, UNIT_NONE, "Surviving stellar mass per unit of mass formed"},
    {"sfr", TYPE_DOUBLE, UNIT_PER_YEAR, "Star formation rate per unit of mass formed"},
    {"weight", TYPE_DOUBLE, UNIT_NONE,
     "Prior probability of the model, divided by the mean of all models"},
    {"magnitude", TYPE_FLOAT, UNIT_MAG,
     "Apparent AB magnitude for 1 Msun formed, indexed [redshift, model, band]"},
    {"rest_magnitude", TYPE_FLOAT, UNIT_MAG,
     "Absolute AB magnitude for 1 Msun formed, dust included, indexed [model, rest-frame band]"},
    {"standard_magnitude", TYPE_FLOAT, UNIT_MAG,
     "Absolute AB magnitude for 1 Msun formed, dust included, indexed [model, band of "
     "/StandardBands]"},
    {"relative_flux", TYPE_FLOAT, UNIT_NONE,
     "Flux of a star or quasar template in each band, scaled to a mean of 1"},

    {"wavelength_grid", TYPE_DOUBLE, UNIT_ANGSTROM,
     "In /SpectrumInputs: the wavelengths of a stellar population or a filter curve"},
    {"luminosity", TYPE_FLOAT, UNIT_NONE,
     "In /SpectrumInputs: the spectrum of 1 Msun formed, with any nebular lines, indexed [age, "
     "wavelength], in units of 3.826e33 erg/s per Angstrom",
     "3.826e33 erg/(s Angstrom)"},
    {"dust_curve", TYPE_DOUBLE, UNIT_NONE,
     "In /SpectrumInputs: attenuation in mag per unit E(B-V), indexed [dust law, wavelength]"},
    {"response", TYPE_DOUBLE, UNIT_NONE, "In /SpectrumInputs: a filter's response to photons"},

    {"id", TYPE_INT64, UNIT_NONE, "Number of the synthetic galaxy, or its id in the painted table"},
    {"redshift", TYPE_FLOAT, UNIT_NONE, "Redshift of the synthetic galaxy, without error"},
    {"f", TYPE_FLOAT, UNIT_MICROJANSKY, "Synthetic flux, with noise (NaN if missing), in one band"},
    {"e", TYPE_FLOAT, UNIT_MICROJANSKY, "Standard deviation of the noise in one band"},
    {"true_model", TYPE_INT32, UNIT_NONE, "Index of the galaxy's model in the library"},
    {"true_log_stellar_mass", TYPE_FLOAT, UNIT_DEX,
     "log10 of the true surviving stellar mass in Msun"},
    {"true_log_sfr", TYPE_FLOAT, UNIT_DEX, "log10 of the true star formation rate in Msun/yr"},
    {"true_log_age", TYPE_FLOAT, UNIT_DEX,
     "log10 of the true time since the first stars formed in yr"},
    {"true_ebv", TYPE_FLOAT, UNIT_MAG, "True reddening E(B-V)"},
    {},
};
