#include "galmap/core/quantity.h"

#define SPREAD_DESCRIPTION "Half the distance from the 16th to the 84th percentile of the same"

const struct quantity property_quantities[] = {
    {"id", TYPE_INT64, UNIT_NONE, "The galaxy's id in its catalogue"},
    {"flags", TYPE_UINT32, UNIT_NONE,
     "Sum of 1: too few bands, 2: no redshift, 4: redshift off the grid, 8: no signal "
     "(these four leave NaN), 16: poor fit, 32: at an edge of the grid, 64: several peaks in "
     "redshift, 128: signal-to-noise below 3"},
    {"cell", TYPE_INT32, UNIT_NONE, "Cell of the map, row * columns + column; -1 if unfitted"},
    {"chi2", TYPE_FLOAT, UNIT_NONE, "Chi-square of the best cell or model, not reduced"},
    {"redshift", TYPE_FLOAT, UNIT_NONE, "Redshift, given or fitted"},
    {"log_stellar_mass", TYPE_FLOAT, UNIT_DEX, "log10 of the surviving stellar mass in Msun"},
    {"log_formed_mass", TYPE_FLOAT, UNIT_DEX, "log10 of the mass of all stars ever formed in Msun"},
    {"log_sfr", TYPE_FLOAT, UNIT_DEX, "log10 of the present star formation rate in Msun/yr"},
    {"log_ssfr", TYPE_FLOAT, UNIT_DEX, "log10 of that rate over the surviving mass in 1/yr"},
    {"log_age", TYPE_FLOAT, UNIT_DEX, "log10 of the time since star formation began in yr"},
    {"ebv", TYPE_FLOAT, UNIT_MAG, "Colour excess E(B-V) of the stars"},
    {"metallicity", TYPE_FLOAT, UNIT_NONE, "Mass fraction of metals in the stars"},
    {"rest_mag", TYPE_FLOAT, UNIT_MAG, "Absolute AB magnitude in a rest-frame band, with dust"},
    {"selected", TYPE_UINT8, UNIT_NONE, "1 if the galaxy's cell is one of those selected"},
    {"redshift_probability", TYPE_FLOAT, UNIT_NONE, "Probability of each slice of redshift"},

    {"row", TYPE_INT64, UNIT_NONE, "Row of /Galaxies, from 0"},
    {"flux", TYPE_FLOAT, UNIT_MICROJANSKY, "Flux or upper limit in each band, corrected"},
    {"flux_error", TYPE_FLOAT, UNIT_MICROJANSKY,
     "Its error without the floor; negative for an upper limit, NaN if missing"},
    {"model_flux", TYPE_FLOAT, UNIT_MICROJANSKY, "Flux of the best cell or model in each band"},
    {"cell_probability", TYPE_FLOAT, UNIT_NONE, "Posterior probability of each cell"},
    {"cell_realisations", TYPE_FLOAT, UNIT_NONE,
     "Share of the perturbed realisations in each cell"},
    {"pdf", TYPE_FLOAT, UNIT_NONE, "Probability density, per unit of the property, on its grid"},

    {"galaxies", TYPE_INT64, UNIT_NONE, "Fitted galaxies in the cell or bin"},
    {"poor_fits", TYPE_INT64, UNIT_NONE, "Those of them that are poor fits"},
    {"mean_log_stellar_mass", TYPE_FLOAT, UNIT_DEX, "Mean log_stellar_mass of the cell's galaxies"},
    {"slice_redshift", TYPE_DOUBLE, UNIT_NONE, "Redshift of the slice"},
    {"expected_galaxies", TYPE_DOUBLE, UNIT_NONE,
     "Sum of the galaxies' probabilities of the slice"},
    {"factor", TYPE_FLOAT, UNIT_NONE, "Fitted factor by which each band's fluxes were multiplied"},
    {"mass_shift", TYPE_DOUBLE, UNIT_DEX, "log_stellar_mass less that from the first map"},

    {"colour", TYPE_FLOAT, UNIT_MAG, "The neuron's consecutive colours at the map's redshift"},
    {"models", TYPE_INT32, UNIT_NONE, "The cell's models that are younger than the Universe"},
    {"template", TYPE_FLOAT, UNIT_NONE, "Mean of those models' fluxes, each scaled to a mean of 1"},
    {"centre", TYPE_FLOAT, UNIT_NONE, "Mean of each property, for a mean flux of 1 uJy at 10 pc"},
    {"half_width", TYPE_FLOAT, UNIT_NONE, "Half-width of each property's uniform distribution"},
    {"median", TYPE_FLOAT, UNIT_NONE,
     "Median of each property at the map's redshift, then of log10 stellar mass per uJy in the "
     "band of the mass-to-light ratio"},
    {"log_age_median", TYPE_FLOAT, UNIT_DEX, "Median log_age of the cell's models"},
    {"log_age_spread", TYPE_FLOAT, UNIT_DEX, SPREAD_DESCRIPTION},
    {"log_ssfr_median", TYPE_FLOAT, UNIT_DEX, "Median log_ssfr of the cell's models"},
    {"log_ssfr_spread", TYPE_FLOAT, UNIT_DEX, SPREAD_DESCRIPTION},
    {"ebv_median", TYPE_FLOAT, UNIT_MAG, "Median ebv of the cell's models"},
    {"ebv_spread", TYPE_FLOAT, UNIT_MAG, SPREAD_DESCRIPTION},
    {"log_mass_to_light_median", TYPE_FLOAT, UNIT_DEX,
     "Median log10 of their stellar mass over nu L_nu in one observed band, in Msun/Lsun"},
    {"log_mass_to_light_spread", TYPE_FLOAT, UNIT_DEX, SPREAD_DESCRIPTION},
    {},
};
