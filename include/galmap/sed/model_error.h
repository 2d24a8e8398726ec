/* The uncertainty of stellar population models, by rest-frame wavelength. */
#pragma once

/* The fractional error of a model's flux in a band of this rest-frame pivot wavelength, in
 * Angstrom. It adds in quadrature to the error floor. */
double sed_compute_model_error(double wavelength);
