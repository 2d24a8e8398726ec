/* The indices of the properties that every map has. */
#pragma once

/* Metallicity is a property only if it varies within the library. The rest-frame bands follow,
 * stored as log10 of a luminosity: -0.4 * absolute magnitude. */
enum som_property {
    SOM_PROPERTY_MASS,
    SOM_PROPERTY_FORMED_MASS,
    SOM_PROPERTY_SFR,
    SOM_PROPERTY_SSFR,
    SOM_PROPERTY_AGE,
    SOM_PROPERTY_EBV,
    SOM_PROPERTY_METALLICITY,
};
