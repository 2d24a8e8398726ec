# Makes a synthetic weighted library and map of format version N, with a calibration and a fit. They are never rewritten.
# In an empty directory:
#     galmap run make-calibrated.yml && tar czf calibrated-N.tar.gz *.h5

mock:
  spectra: {output: scratch/spectra}
  photometry: {count: 120, depth: 28, output: survey.h5}

library:
  ssp: scratch/spectra/ssp_0.008.ised
  filters: {u: scratch/spectra/u.res, r: scratch/spectra/r.res, z: scratch/spectra/z.res, J: scratch/spectra/J.res}
  tau: [3.0e8, 3.0e9]
  age: {min: 1.0e8, max: 5.0e9, count: 6, spacing: log}
  ebv: [0, 0.2, 0.4]
  redshift: [0.8, 1.0, 1.2]
  output: library.h5

som:
  library: library.h5
  shape: [6, 4]
  output: som.h5

calibrate:
  som: som.h5
  photometry:
    path: survey.h5
    redshift: redshift
    unit: uJy
    bands: {u: [f_u, e_u], r: [f_r, e_r], z: [f_z, e_z], J: [f_J, e_J]}
  trees: 20
  output: calibration.h5

fit:
  som: som.h5
  calibration: calibration.h5
  photometry:
    path: survey.h5
    unit: uJy
    bands: {u: [f_u, e_u], r: [f_r, e_r], z: [f_z, e_z], J: [f_J, e_J]}
  output: properties.h5
