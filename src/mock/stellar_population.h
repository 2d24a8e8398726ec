/* A synthetic stellar population for demonstrations and tests. It is not valid for science. */
#pragma once

#include "galmap/sed/ssp.h"

/* Local. Black bodies with the main spectral breaks, summed over a Chabrier IMF. Release the result
 * with ssp_free. */
struct ssp mock_build_ssp(double metallicity);
